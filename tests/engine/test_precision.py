"""Cells stop at fixed checkpoints once their standard errors are small enough."""

import numpy as np
import pytest

import sure_dist
from sure_dist import api
from sure_dist.engine import sizing
from tests.stores import assert_same_values, contents, run, small_job, stored_replications

CHECKPOINTS = [100, 150, 225, 338, 507, 761, 1142, 1500]
TARGET = 0.1


def precise_job(**sweep):
    sweep = {"family": "shrinkage", "n": [1, 3, 10, 400], "bootstrap_draws": 0} | sweep
    return small_job(1500, **sweep) | {"precision": {"loss": TARGET}, "min_replications": 100}


def test_each_cell_stops_at_the_first_checkpoint_that_is_precise_enough(client, tmp_path, monkeypatch):
    results = run(precise_job(), tmp_path / "precise", client)
    full = run(precise_job() | {"precision": {}}, tmp_path / "full", client)
    counts = results["loss"].count("replication").values.tolist()
    capped = 0
    for values, found, count in zip(full["loss"].values, results["loss"].values, counts, strict=True):
        precise = [k for k in CHECKPOINTS if values[:k].std(ddof=1) / np.sqrt(k) <= TARGET]
        assert count == min(precise, default=1500)
        capped += not precise
        np.testing.assert_array_equal(found[:count], values[:count])
    assert len(set(counts)) > 2
    assert capped
    assert stored_replications(tmp_path / "precise") == sum(counts)
    status = sure_dist.status(tmp_path / "precise")
    assert (status.state, status.done, status.imprecise_cells) == ("complete", sum(counts), capped)

    before = contents(tmp_path / "precise")
    assert_same_values(run(precise_job(), tmp_path / "precise", "not a client"), results)
    assert contents(tmp_path / "precise") == before
    monkeypatch.setattr(sizing, "MOST_REPLICATIONS", 97)
    assert_same_values(run(precise_job(), tmp_path / "other tasks", client), results)


@pytest.mark.parametrize("loaded_bytes", [2**28, 0])
def test_a_job_gives_the_same_results_from_a_store_that_holds_more(client, tmp_path, monkeypatch, loaded_bytes):
    monkeypatch.setattr(api, "_LOADED_BYTES", loaded_bytes)
    job = precise_job() | {"exclude": [{"n": 3}]}
    run(precise_job() | {"precision": {"loss": 1e-9}}, tmp_path / "larger", client)
    part, fresh = (run(job, tmp_path / name, client) for name in ("larger", "fresh"))
    assert_same_values(part, fresh)
    assert part.attrs["imprecise_cells"] == fresh.attrs["imprecise_cells"]


def test_an_event_that_has_not_happened_is_not_precise(client, tmp_path):
    sweep = {"rule": "hard", "variance": "known", "n": 100, "k": 1, "eta": 0.1, "theta": [0.1, 5.0]}
    job = {"study": "thresholding", "replications": 3000, "precision": {"deleted": 0.1}, "sweep": sweep}
    assert run(job, tmp_path, client)["deleted"].count("replication").values.tolist() == [1000, 3000]
    assert sure_dist.status(tmp_path).imprecise_cells == 1


def test_a_quantity_that_no_cell_has_cannot_set_the_precision(client, tmp_path):
    with pytest.raises(sure_dist.InputError, match="edf_bootstrap"):
        run(precise_job() | {"precision": {"edf_bootstrap": 0.1}}, tmp_path, client)
