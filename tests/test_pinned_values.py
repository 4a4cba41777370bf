"""Which numbers a seed gives is part of the product: stores refuse software that changes them.

These values are records of the streams, not independent targets. Other tests show that they follow the right laws.
"""

import json

import pytest

from sure_dist import Job
from sure_dist.engine.isolation.simulator import Simulator
from tests.stores import ROOT

PINNED = json.loads((ROOT / "tests/pinned_values.json").read_text())


def seventh_replication(study, sweep):
    plan = Job({"study": study, "seed": 1, "sweep": sweep}, path=ROOT / "jobs/pinned.toml").plan()
    simulator = Simulator(plan.work)
    simulator.prepare({name: plan.cells[0][name] for name in plan.parameter_names})
    return {name: values[0] for name, values in simulator.run(7, 8).values.items()}


@pytest.mark.parametrize("case", PINNED, ids=lambda case: case["sweep"].get("family", case["study"]))
def test_a_seed_gives_the_numbers_that_it_always_has(case):
    found = seventh_replication(case["study"], case["sweep"])
    # Factorisations and searches may round differently on another platform, but a changed stream moves every digit.
    assert {name: found[name] for name in case["values"]} == pytest.approx(case["values"], rel=1e-6)
