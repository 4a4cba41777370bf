"""Cells stop at fixed checkpoints once their standard errors are small enough."""

import math

import numpy as np
import pytest

import sure_dist
from sure_dist import api
from sure_dist.engine.running import sizing
from sure_dist.engine.running.stopping import is_precise
from sure_dist.numerics.moments import Moments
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


def test_results_too_large_to_load_stay_right_when_their_store_grows(client, tmp_path, monkeypatch):
    loaded = run(small_job(), tmp_path, client)
    monkeypatch.setattr(api, "_LOADED_BYTES", 0)
    lazy = run(small_job(), tmp_path, client)
    run(small_job(100, n=[3, 5, 12]), tmp_path, client)
    assert_same_values(lazy, loaded)


def test_an_event_that_has_not_happened_is_not_precise(client, tmp_path):
    sweep = {"rule": "hard", "variance": "known", "n": 100, "k": 1, "eta": 0.1, "theta": [0.1, 0.7]}
    job = {"study": "thresholding", "replications": 3000, "precision": {"deleted": 0.1}, "sweep": sweep}
    assert run(job, tmp_path, client)["deleted"].count("replication").values.tolist() == [1000, 3000]
    assert sure_dist.status(tmp_path).imprecise_cells == 1


def test_a_constant_stops_at_once_if_theory_confirms_it(client, tmp_path):
    job = small_job(5000, family="least_squares", n=[5, 6], bootstrap_draws=0) | {"precision": {"edf": 0.01}}
    assert (run(job, tmp_path, client)["edf"].count("replication") == 1000).all()
    assert sure_dist.status(tmp_path).imprecise_cells == 0


def stopped(draw, target, copies=1000, cap=50_000):
    """The mean, standard error and count of independent cells, each where it stops."""
    moments, rows, done, checkpoint = Moments(copies), np.arange(copies), 0, 1000
    while len(rows) and done < cap:
        moments.add(rows, draw((len(rows), checkpoint - done)))
        rows = rows[~is_precise(moments, target, np.full(copies, np.nan), checkpoint / cap)[rows]]
        done, checkpoint = checkpoint, min(cap, math.ceil(1.5 * checkpoint))
    return moments.mean, moments.se, moments.count


@pytest.mark.parametrize("beside", [0, 0.002])
def test_a_rare_outcome_stops_with_a_right_mean_and_an_interval_that_covers(beside):
    """A fifth of the cells have seen no event at the first checkpoint, and show only the small noise ``beside`` it."""
    rng, rate = np.random.default_rng(0), 0.0015
    mean, se, _ = stopped(lambda shape: (rng.random(shape) < rate) + beside * (rng.random(shape) - 0.5), 0.001)
    assert np.mean(abs(mean - rate) <= 1.96 * se) >= 0.9
    assert mean.mean() == pytest.approx(rate, rel=0.06)  # Stopping at the 30th event adds about 3%.


def test_an_ordinary_skewed_quantity_stops_at_the_first_checkpoint():
    rng = np.random.default_rng(0)
    assert np.mean(stopped(lambda shape: rng.exponential(size=shape), 0.05)[2] == 1000) > 0.97


@pytest.mark.slow
def test_the_rare_excess_of_soft_thresholding_is_covered(client, tmp_path):
    sweep = {"family": "soft_threshold", "signal": "constant", "n": 10, "sigma": (1 + 1e-9 * np.arange(200)).tolist()}
    results = run({"replications": 100_000, "precision": {"edf": 0.001}, "sweep": sweep}, tmp_path, client)
    mean, se = sure_dist.summarize(results[["edf"]])["edf"].sel(statistic=["mean", "se"]).values.T
    assert np.mean(abs(mean - 0.00334) <= 1.96 * se) >= 0.9
    assert mean.mean() == pytest.approx(0.00334, rel=0.08)


@pytest.mark.parametrize(
    ("name", "sweep", "at"),
    [
        ("tuning", {"family": ["soft_threshold", "ridge"]}, 'family = "ridge"'),
        ("loss", {"noise": "student_t", "noise_df": [5, 4]}, "noise_df = 4"),
    ],
)
def test_a_quantity_with_no_standard_error_is_refused_before_the_run(tmp_path, name, sweep, at):
    job = precise_job(**sweep) | {"precision": {name: 0.1}}
    with pytest.raises(sure_dist.InputError, match=f"{name} has no standard error at .*{at}.*quantiles.*remove"):
        run(job, tmp_path / "store", "not a client")
    assert not (tmp_path / "store").exists()


def test_a_quantity_that_no_cell_has_cannot_set_the_precision(client, tmp_path):
    with pytest.raises(sure_dist.InputError, match="edf_bootstrap"):
        run(precise_job() | {"precision": {"edf_bootstrap": 0.1}}, tmp_path, client)
