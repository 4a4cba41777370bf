import csv
import io
import json
import shutil
import subprocess
import sys

import pytest
import xarray as xr

from tests.analysis.datasets import troubled_job
from tests.stores import contents, run, small_job


@pytest.fixture(scope="module")
def store(tmp_path_factory, client):
    path = tmp_path_factory.mktemp("summarize") / "store.zarr"
    run(small_job(), path, client)
    return path


def records(done):
    return list(csv.DictReader(io.StringIO(done.stdout)))


def test_where_and_quantity_select_and_nothing_is_written(cli, store):
    before = contents(store)
    done = cli("summarize", store, "--format=csv", "--where=n=40", "--quantity=loss", "--quantity=edf")
    assert (done.exit_code, done.stderr, contents(store)) == (0, "", before)
    found = records(done)
    assert [(line["n"], line["quantity"]) for line in found] == [("40", "loss"), ("40", "edf")] * 2
    values = xr.open_zarr(store)["edf"].sel(n=40, family="james_stein").values
    assert float(found[-1]["mean"]) == pytest.approx(values.mean(), rel=1e-14)


def test_versus_keeps_its_reference_whatever_where_says(cli, store):
    arguments = ("--format=json", "--quantity=loss", "--where=family=shrinkage", "--where=n=5")
    (found,) = json.loads(cli("summarize", store, *arguments, "--versus=family=james_stein").stdout)
    values = xr.open_zarr(store)["loss"].sel(n=5).values
    assert (found["mean"], found["paired"]) == (pytest.approx((values[0] - values[1]).mean()), True)
    assert json.loads(cli("summarize", store, *arguments, "--versus=n=40").stdout)[0]["paired"] is False


def test_a_quantity_that_was_asked_for_does_not_vanish_in_silence(cli, store):
    done = cli("summarize", store, "--quantity=edf", "--quantity=true_positives")
    assert (done.exit_code, done.stderr) == (0, "Note: no line has a value of true_positives.\n")


def test_quantiles_and_manuscript_tables(cli, store):
    found = records(cli("summarize", store, "--format=csv", "--quantity=tuning", "--quantile=0.5"))
    assert float(found[0]["value"]) == sorted(xr.open_zarr(store)["tuning"].values[0, 0])[29]
    assert "| n = 5" in " ".join(cli("summarize", store, "--format=markdown", "--across=n").stdout.split())
    assert r"\toprule" in cli("summarize", store, "--format=latex").stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--where=n=6"], "Choose from: 5, 40"),
        (["--quantity=edff"], "Did you mean edf"),
        (["--versus=family"], "AXIS=VALUE"),
        (["--versus=n=5", "--versus=n=40"], "one value of one axis"),
        (["--versus=n=5", "--quantile=0.5"], "Give one of them"),
        (["--quantile=50"], "between 0 and 1"),
        (["--across=m"], "Choose from: family, n, quantity"),
    ],
)
def test_bad_input_exits_2_with_the_cure(cli, store, arguments, message):
    done = cli("summarize", store, *arguments)
    assert (done.exit_code, done.stdout) == (2, "")
    assert message in done.stderr


def test_a_selection_of_only_excluded_cells_is_refused(cli, tmp_path, client):
    run(small_job(5) | {"exclude": [{"n": 5}]}, tmp_path / "s.zarr", client)
    for command in ("summarize", "report"):
        done = cli(command, "s.zarr", "--where=n=5")
        assert (done.exit_code, "excludes every cell" in done.stderr) == (2, True)


def test_in_a_process_of_its_own_it_prints_the_same(cli, store):
    arguments = ["summarize", str(store), "--format=csv", "--versus=n=5", "--where=family=shrinkage"]
    done = subprocess.run([sys.executable, "-m", "sure_dist", *arguments], capture_output=True)
    assert (done.returncode, done.stdout.decode()) == (0, cli(*arguments).stdout)


def test_a_damaged_store_says_so_and_counts_what_is_lost(cli, store):
    copy = shutil.copytree(store, store.with_name("damaged.zarr"))
    block = next(copy.glob("*/blocks/*/*"))
    content = block.read_bytes()
    block.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    done = cli("summarize", copy, "--format=csv", "--quantity=edf")
    assert (done.exit_code, done.stderr[:8]) == (1, "damaged:")
    assert {int(line["count"]) + int(line["pending"]) for line in records(done)} == {60}
    assert any(int(line["pending"]) for line in records(done))


def test_failures_are_counted_and_named(cli, tmp_path, client):
    with pytest.warns(UserWarning, match="failed"):
        data = run(troubled_job(tmp_path), tmp_path / "s.zarr", client)
    done = cli("summarize", "s.zarr", "--format=csv", "--where=method=_b", "--where=n=1", "--quantity==far")
    (line,) = records(done)
    failed = int((data["_x$y$ <i>"].sel({"method": "a", "n": 1}) > 2).sum())
    assert (line["quantity"], line["mean"], int(line["failed"]), int(line["count"])) == (
        "'=far",
        "inf",
        failed,
        40 - failed,
    )
    assert "ValueError" in done.stderr
