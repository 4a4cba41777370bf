"""A store of format 1, kept as files, which every later version must still read.

Never write it again to make a test pass. A new format gets a new folder beside it.
"""

import json
import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import sure_dist
from tests.stores import contents, opened, run

STORE = Path(__file__).with_name("format_1")
SOURCE = """\
def simulate(rng, shape, k, half):
    if (shape, k) == ("flat", 3):
        raise ValueError("no such shape")
    return {"size": k + half, "ratio": float("inf") if shape == "flat" else 1 / k}
"""
JOB = {
    "study": "shapes.py:simulate",
    "seed": 7,
    "replications": 4,
    "sweep": {"shape": ["flat", "róund"], "k": [1, 2, 3], "half": {"formula": "k / 2"}},
    "exclude": [{"shape": "róund", "k": 1}],
}
SIZE = [[1.5, 3, np.nan], [np.nan, 3, 4.5]]
RATIO = [[np.inf, np.inf, np.nan], [np.nan, 1 / 2, 1 / 3]]


def assert_holds_the_job(results, replications):
    assert dict(results.sizes) == {"shape": 2, "k": 3, "replication": replications}
    assert (results["shape"].values.tolist(), results["half"].values.tolist()) == (["flat", "róund"], [0.5, 1, 1.5])
    for name, values in {"size": SIZE, "ratio": RATIO, "replication_status": [[1, 1, 2], [3, 1, 1]]}.items():
        np.testing.assert_array_equal(results[name], np.dstack([values] * replications))
    assert json.loads(results.attrs["variables"]) == ["size", "ratio"]
    assert (results.attrs["seed"], json.loads(results.attrs["job"])["sweep"]) == (7, JOB["sweep"])


def test_plain_xarray_reads_it():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        results = xr.open_zarr(STORE).load()
    assert_holds_the_job(results, 4)
    assert results.attrs["format_version"] == 1


def test_our_commands_read_it_and_change_nothing(cli):
    before = contents(STORE)
    assert_holds_the_job(sure_dist.open_store(STORE), 4)
    status = json.loads(cli("status", STORE, "--json").stdout)
    assert (status["done"], status["total"], status["damaged"]) == (16, 20, [])
    assert (status["state"], status["failures"]) == ("failed", {"ValueError: no such shape": 4})
    summary = cli("summarize", STORE, "--format", "csv", "--quantity", "size", "--where", "k=2")
    assert (summary.exit_code, summary.stdout.count(",size,3.0,0.0,4,0")) == (0, 2)
    assert contents(STORE) == before


def test_it_can_still_grow(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(STORE, "store")
    Path("shapes.py").write_bytes(SOURCE.encode())
    with pytest.warns(UserWarning, match="6 of 30"):
        run(JOB | {"replications": 6}, "store", client)
    assert_holds_the_job(opened("store"), 6)
