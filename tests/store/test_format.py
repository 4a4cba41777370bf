"""A store of each format, kept as files, which every later version must still read.

Never write one again to make a test pass. A new format gets a new folder beside it.
"""

import json
import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import sure_dist
from sure_dist.store.requests import FORMAT_VERSION
from tests.stores import chunk_files, contents, opened, run

SOURCE = """\
def simulate(rng, shape, k, half):
    if (shape, k) == ("flat", 3):
        raise ValueError("no such shape")
    return {"size": k + half, "ratio": float("inf") if shape == "flat" else 1 / k}
"""
SOURCES = {"format_1": SOURCE, "format_2": SOURCE.replace("k + half", "k + half + 0 * rng.random()")}
JOB = {
    "study": "shapes.py:simulate",
    "seed": 7,
    "replications": 4,
    "sweep": {"shape": ["flat", "róund"], "k": [1, 2, 3], "half": {"formula": "k / 2"}},
    "exclude": [{"shape": "róund", "k": 1}],
}
SIZE = [[1.5, 3, np.nan], [np.nan, 3, 4.5]]
RATIO = [[np.inf, np.inf, np.nan], [np.nan, 1 / 2, 1 / 3]]


@pytest.fixture(params=["format_1", "format_2"])
def store(request):
    return Path(__file__).with_name(request.param)


def assert_holds_the_job(results, replications):
    assert dict(results.sizes) == {"shape": 2, "k": 3, "replication": replications}
    assert (results["shape"].values.tolist(), results["half"].values.tolist()) == (["flat", "róund"], [0.5, 1, 1.5])
    for name, values in {"size": SIZE, "ratio": RATIO, "replication_status": [[1, 1, 2], [3, 1, 1]]}.items():
        np.testing.assert_array_equal(results[name], np.dstack([values] * replications))
    assert json.loads(results.attrs["variables"]) == ["size", "ratio"]
    assert (results.attrs["seed"], json.loads(results.attrs["job"])["sweep"]) == (7, JOB["sweep"])


def test_plain_xarray_reads_it(store):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        results = xr.open_zarr(store).load()
    assert_holds_the_job(results, 4)
    assert f"format_{results.attrs['format_version']}" == store.name


def test_our_commands_read_it_and_change_nothing(cli, store, tmp_path):
    before = contents(store)
    assert_holds_the_job(sure_dist.open_store(store), 4)
    status = json.loads(cli("status", store, "--json").stdout)
    assert (status["done"], status["total"], status["damaged"]) == (16, 20, [])
    assert (status["state"], status["failures"]) == ("failed", {"ValueError: no such shape": 4})
    summary = cli("summarize", store, "--format", "csv", "--quantity", "size", "--where", "k=2")
    assert (summary.exit_code, summary.stdout.count(",size,3.0,0.0,4,0")) == (0, 2)
    assert cli("report", store, "--out", "report", "--quantity", "size", "--where", "shape=flat").exit_code == 0
    (tmp_path / "shapes.py").write_bytes(SOURCES[store.name].encode())
    replay = sure_dist.replay(store, {"shape": "flat", "k": 2}, 3, job=tmp_path)
    assert replay.values == replay.stored == {"size": 3, "ratio": np.inf}
    assert contents(store) == before


@pytest.mark.parametrize("replications", [4, 6])
def test_it_can_still_be_retried_or_grow(client, store, tmp_path, monkeypatch, replications):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(store, "store")
    Path("shapes.py").write_bytes(SOURCES[store.name].encode())
    with pytest.warns(UserWarning, match=f"{replications} of {5 * replications}"):
        run(JOB | {"replications": replications}, "store", client)
    assert_holds_the_job(opened("store"), replications)
    assert opened("store").attrs["format_version"] == FORMAT_VERSION
    status = sure_dist.status("store")
    assert (status.state, status.damaged, len(chunk_files("store", "size"))) == ("failed", [], 1)
