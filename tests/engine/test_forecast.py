"""A dry run's time follows what replications cost here, whatever the study guessed. The clock is made up."""

import pytest

from sure_dist import Job
from sure_dist.engine.isolation.simulator import Simulator
from sure_dist.engine.running import forecast, tasks
from sure_dist.studies.base import Block
from tests.stores import ROOT, run


class Machine:
    """A simulator on whose clock a replication takes ``seconds_each(parameters)``."""

    def __init__(self, monkeypatch, seconds_each):
        self.now, self.seconds_each = 0.0, seconds_each
        monkeypatch.setattr(forecast, "simulator_for", lambda work: self)
        for module in (forecast, tasks):
            monkeypatch.setattr(module, "working_seconds", lambda: self.now)

    def prepare(self, parameters):
        self.parameters = parameters

    def run(self, start, stop):
        self.now += (stop - start) * self.seconds_each(self.parameters)
        return Block({})


@pytest.mark.parametrize("slowness", [0.2, 5])
def test_the_time_is_scaled_to_this_machine(tmp_path, monkeypatch, slowness):
    job = Job.load(ROOT / "jobs/paper.toml", {"replications": 10**6})
    machine = Machine(monkeypatch, lambda parameters: slowness * job.study.cost(parameters))
    found = forecast.forecast(job, tmp_path / "store", workers=4)
    assert found.tried
    assert found.seconds == pytest.approx(slowness * 10**6 * job.plan().costs.sum() / 4, rel=0.02)
    assert machine.now < 5


def test_the_trial_meets_both_values_of_the_last_axis(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text("def simulate(rng, k, slow):\n    return {'u': rng.random()}")
    sweep = {"k": list(range(16)), "slow": [False, True]}
    job = Job({"study": f"{tmp_path / 'mine.py'}:simulate", "replications": 10**5, "sweep": sweep})
    Machine(monkeypatch, lambda parameters: 0.01 if parameters["slow"] else 1e-6)
    assert forecast.forecast(job, tmp_path / "store", workers=1).seconds == pytest.approx(16 * 10**5 * 0.01, rel=0.5)


def test_a_very_slow_replication_is_not_tried_and_the_output_says_so(cli, monkeypatch):
    monkeypatch.setattr(Simulator, "prepare", lambda *_: pytest.fail("it was tried"))
    slow = ["family=soft_threshold", "signal=constant", "n=100000", "bootstrap_draws=100000"]
    result = cli("submit", ROOT / "jobs/paper.toml", "--dry-run", *(f"--set={each}" for each in slow))
    assert result.exit_code == 0
    assert "too slow to try" in result.stderr


UNEVEN = """
def simulate(rng, batch, k, spread):
    return {f"x{i}": spread * rng.normal(size=batch) for i in range(k)}
"""


@pytest.mark.parametrize("precision", [{}, {"x0": 0.02}])
def test_the_size_is_right_where_cells_differ_in_variables_and_replications(tmp_path, client, precision):
    (tmp_path / "mine.py").write_text(UNEVEN)
    document = {"study": f"{tmp_path / 'mine.py'}:simulate", "sweep": {"k": [1, 2, 12], "spread": [0.1, 2]}}
    job = Job(document | {"replications": 20_000} | ({"precision": precision} if precision else {}))
    found = forecast.forecast(job, tmp_path / "store", workers=1)
    run(job, tmp_path / "store", client)
    size = sum(path.stat().st_size for path in (tmp_path / "store").rglob("*") if path.is_file())
    if precision:
        assert found.least_bytes < size < found.store_bytes
    else:
        assert found.least_bytes == found.store_bytes == pytest.approx(size, rel=0.15)
