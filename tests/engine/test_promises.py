"""One seed gives one answer, methods share their data, and a store grows but never mixes."""

import json
import warnings

import numpy as np
import pytest
import xarray as xr

import sure_dist
from sure_dist import InputError
from sure_dist.engine.running import sizing
from sure_dist.families import shrinkage
from tests.simulate import simulate
from tests.stores import ROOT, assert_same_values, block_files, contents, opened, run, small_job, stored_replications


@pytest.fixture(scope="module")
def reference(client, tmp_path_factory):
    return run(small_job(), tmp_path_factory.mktemp("reference") / "store", client)


def test_the_store_holds_what_the_study_computes(reference):
    direct = simulate(60, seed=3, family="james_stein", signal="weak_sparsity", n=40, bootstrap_draws=20)
    cell = reference.sel(family="james_stein", n=40)
    for name in cell.data_vars:
        np.testing.assert_array_equal(cell[name], direct.get(name, np.nan))


def test_plain_xarray_opens_the_store_without_a_warning(client, tmp_path):
    results = run(
        small_job(sigma={"formula": "n / 10"}) | {"exclude": [{"family": "shrinkage", "n": 5}]}, tmp_path, client
    )
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        plain, listed = xr.open_zarr(tmp_path).load(), xr.open_zarr(tmp_path, consolidated=False).load()
    xr.testing.assert_identical(plain, results)
    xr.testing.assert_identical(plain, listed)
    assert plain["edf"].dims == ("family", "n", "replication")
    assert plain["sigma"].to_series().to_dict() == {5: 0.5, 40: 4.0}
    assert plain["edf"].sel(family="shrinkage", n=5).isnull().all()
    assert "excess degrees of freedom" in plain["edf"].attrs["description"]
    assert (plain.attrs["seed"], plain.attrs["format_version"]) == (3, 2)
    assert json.loads(plain.attrs["versions"])["numpy"] == np.__version__
    assert json.loads(plain.attrs["job"])["sweep"]["n"] == [5, 40]


@pytest.mark.parametrize("most", [1, 7, 25])
def test_task_size_does_not_matter(client, tmp_path, monkeypatch, reference, most):
    monkeypatch.setattr(sizing, "MOST_REPLICATIONS", most)
    assert_same_values(run(small_job(), tmp_path, client), reference)
    assert len(block_files(tmp_path)) >= 240 / most


def test_a_cell_alone_with_fewer_replications_gives_the_same_values(client, tmp_path, reference):
    alone = run(small_job(17, family="james_stein", n=40.0, sigma=1, amplitude=4), tmp_path, client)
    assert_same_values(alone, reference.sel(family="james_stein", n=40, drop=True).isel(replication=slice(17)))


def test_methods_share_their_data_and_nothing_else_does(client, tmp_path):
    job = small_job(2000, family=["least_squares", "shrinkage"], n=20, amplitude=[0, 1e-9], bootstrap_draws=[0, 2])
    results, other_seed = run(job, tmp_path / "a", client), run(job | {"seed": 4}, tmp_path / "b", client)
    cell = results.sel(amplitude=0, bootstrap_draws=0)
    energy = cell["loss"].sel(family="least_squares")  # |Y|², from which shrinkage's df follows.
    np.testing.assert_allclose(
        cell["df_naive"].sel(family="shrinkage"), 20 * np.maximum(1 - 20 / energy, 0), atol=1e-12
    )
    np.testing.assert_array_equal(results["test_error"].diff("bootstrap_draws"), 0)
    for independent in (
        results.sel(amplitude=1e-9),
        other_seed.sel(amplitude=0),
        results.sel(amplitude=0).roll(replication=1),
    ):
        correlation = np.corrcoef(energy, independent["loss"].sel(family="least_squares", bootstrap_draws=0))[0, 1]
        assert abs(correlation) < 4 / np.sqrt(2000)


def test_a_grown_store_equals_a_fresh_one_and_computes_only_what_is_new(client, tmp_path, reference):
    run(small_job(25, n=[40]), tmp_path, client)
    run(small_job(25), tmp_path, client)
    run(small_job(), tmp_path, client)
    xr.testing.assert_identical(opened(tmp_path), reference)
    assert stored_replications(tmp_path) == 4 * 60


def test_a_finished_or_smaller_job_touches_nothing_and_needs_no_cluster(client, tmp_path, reference):
    run(small_job(), tmp_path, client)
    before = contents(tmp_path)
    assert_same_values(run(small_job(), tmp_path, "not a client"), reference)
    smaller = run(small_job(10, n=[40]), tmp_path, "not a client")
    assert_same_values(smaller, reference.sel(n=[40]).isel(replication=slice(10)))
    assert contents(tmp_path) == before


def test_jobs_that_overlap_leave_the_cells_that_neither_asked_for_empty(client, tmp_path, reference):
    run(small_job(family=["shrinkage"], n=[5]), tmp_path, client)
    run(small_job(30, family=["james_stein"], n=[40]), tmp_path, client)
    both = opened(tmp_path)
    assert both["edf"].count("replication").values.tolist() == [[60, 0], [0, 30]]
    xr.testing.assert_equal(both["edf"].variable, reference["edf"].variable.where(both["edf"].variable.notnull()))
    assert (sure_dist.status(tmp_path).state, sure_dist.status(tmp_path).total) == ("complete", 90)


@pytest.mark.parametrize(
    ("other", "named"),
    [
        (small_job(seed=4), "seed is 4 here and 3 in the store"),
        (small_job(sigma=2), "sweep.sigma is 2 here and 1 in the store"),
        (small_job(bootstrap_draws=0), "sweep.bootstrap_draws"),
        (small_job(sigma=[1, 2]), "sweep.sigma is an axis here"),
        (small_job(sigma={"formula": "n / 5"}), "the formula n / 5"),
        (ROOT / "jobs/logistic_aic.toml", "study is"),
    ],
)
def test_another_experiment_is_refused_and_the_store_untouched(client, tmp_path, other, named):
    run(small_job(5), tmp_path, client)
    before = contents(tmp_path)
    with pytest.raises(InputError, match=named):
        run(other, tmp_path, client)
    assert contents(tmp_path) == before


def test_a_changed_input_file_is_refused(client, tmp_path):
    job = {"replications": 5, "sweep": {"family": "shrinkage", "signal_file": tmp_path / "means.npy"}}
    np.save(tmp_path / "means.npy", [1.0, 2.0, 3.0])
    run(job, tmp_path / "store", client)
    np.save(tmp_path / "means.npy", [1.0, 2.0, 4.0])
    with pytest.raises(InputError, match=r"means\.npy has changed"):
        run(job, tmp_path / "store", client)


def test_software_that_gives_other_numbers_is_refused(client, tmp_path, monkeypatch):
    run(small_job(5), tmp_path, client)
    before = contents(tmp_path)
    monkeypatch.setattr(shrinkage.JamesStein, "offset", property(lambda self: self.dimension - 2 + 1e-5))
    with pytest.raises(InputError, match=r"no longer reproduces.*james_stein"):
        run(small_job(6), tmp_path, client)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", ["notes.txt", ".git/HEAD", "zarr.json"])
def test_a_folder_that_is_not_a_store_is_left_alone(client, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    before = contents(tmp_path)
    for out in (tmp_path, tmp_path / name, tmp_path / name / "below"):
        with pytest.raises(InputError, match=r"not a sure-dist store|not a writable folder"):
            run(small_job(), out, client)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", ["a b", "x[1]*?", "a::b", "ünï"])
def test_any_folder_name_will_do(client, tmp_path, reference, name):
    assert_same_values(run(small_job(), tmp_path / name, client), reference)
    assert [path.name for path in tmp_path.iterdir()] == [name]
    assert sure_dist.status(tmp_path / name).state == "complete"
