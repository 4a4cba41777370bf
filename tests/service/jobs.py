"""Jobs that last long enough to be disturbed, and ways to follow them from outside."""

import json
from contextlib import suppress
from pathlib import Path

import numpy as np

import sure_dist
from tests.service.processes import wait_for
from tests.stores import opened

BUSY = """
seed = 5
replications = 150000
[sweep]
family = ["shrinkage", "james_stein"]
signal = "weak_sparsity"
n = [5, 12]
bootstrap_draws = 200
"""
"""A second or two of computing, and arrays that take a while to write."""

GATED = """
study = "gated.py:simulate"
seed = 5
replications = 400
[sweep]
k = [1, 2]
"""
"""While a file called ``gate`` exists, it is so slow that it never ends. Its values do not depend on that."""

_GATED_SOURCE = """
import os, time

def simulate(rng, k):
    time.sleep(0.4 if os.path.exists("gate") else 0.001)
    return {"x": k * rng.random(), "y": rng.normal()}
"""


KILL_WORKER = "psutil.Process().parent().parent().kill()"
"""For a study, whose parent is the supervisor that its worker started."""


def write_jobs(folder):
    for name, text in {"busy.toml": BUSY, "gated.toml": GATED, "gated.py": _GATED_SOURCE}.items():
        Path(folder, name).write_text(text)


def blocks(store):
    return {path.name for path in Path(store).glob("sure-dist-journal/blocks/*/*") if not path.suffix}


def wait_for_more_blocks(store, count=1):
    before = len(blocks(store))
    wait_for(lambda: len(blocks(store)) >= before + count)


def wait_for_arrays_being_written(store):
    """Their chunks are named in the other way than those of the arrays that can be read."""

    def begun():
        with suppress(FileNotFoundError):
            scheme = json.loads(Path(store, "edf/zarr.json").read_text())["chunk_key_encoding"]["name"]
            return any(Path(store, "edf").glob("c.*" if scheme == "v2" else "0.*"))
        return any(Path(store, "edf").glob("[c0].*"))

    wait_for(begun, pause=0.001)


def wait_for_state(store, state, message=""):
    def reached():
        now = sure_dist.status(store)
        return now if now.state == state and message in now.message else None

    wait_for(lambda: any(Path(store).glob("sure-dist-journal/requests-copy/*.json")))
    return wait_for(reached, pause=0.1)


def assert_complete(store, expected):
    """Plain xarray reads ``expected`` from ``store``, bit for bit."""
    assert sure_dist.status(store).state == "complete"
    found = opened(store)
    assert list(found.sizes.items()) == list(expected.sizes.items())
    assert list(found.data_vars) == list(expected.data_vars)
    for name, values in expected.data_vars.items():
        assert np.array_equal(found[name].values.view(np.int64), values.values.view(np.int64)), name


def assert_ended(result, code, message=""):
    assert (result.returncode, message in result.stderr) == (code, True), result
    assert "Traceback" not in result.stderr, result.stderr
