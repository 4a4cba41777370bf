"""The Zarr arrays: their size, their replacement, and what users do with them."""

import itertools
import json
import pickle
import shutil
import warnings

import numpy as np
import pytest
import xarray as xr
import zarr

import sure_dist
from sure_dist.errors import InputError
from sure_dist.store import arrays
from sure_dist.store.dataset import journal_dataset
from sure_dist.store.journal import Journal
from sure_dist.store.location import Location, StorageError
from sure_dist.store.names import check_names, name_on_windows
from tests.stores import assert_same_values, chunk_files, contents, made_up_store, opened, run, small_job

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata is currently not part")


def noise(cell, count):
    return {"x": np.random.default_rng(cell["k"]).normal(size=count)}


def patchy(cell, count):
    rng = np.random.default_rng(cell["k"])
    return {f"x{i}": rng.normal(size=count) for i in range(6) if cell["k"] % 6 == i}


@pytest.mark.parametrize(
    ("wanted", "values"),
    [([1000] * 199 + [400_000], noise), ([100, 9000, 0, 30] * 50, noise), ([2000] * 200, patchy)],
    ids=["one long cell", "many lengths", "cells that lack variables"],
)
def test_disk_follows_the_values_that_are_present(tmp_path, wanted, values):
    journal = made_up_store(tmp_path, wanted, values)
    arrays.write_arrays(journal)
    whole_pages = sum(-(-path.stat().st_size // 4096) * 4096 for path in tmp_path.rglob("*"))
    assert whole_pages < 19 * sum(wanted)
    for part in ({"k": slice(-4, None)}, {"replication": slice(1500)}):
        assert_same_values(xr.open_zarr(tmp_path, chunks=None).isel(part), journal_dataset(journal).isel(part))


@pytest.mark.filterwarnings("ignore:Object at")
def test_a_rewrite_that_fails_at_any_step_leaves_the_old_arrays_or_the_new(tmp_path, monkeypatch):
    """The axis is turned round, so that new chunks under old labels would be wrong numbers of the right shape."""
    arrays.write_arrays(made_up_store(tmp_path / "old", [3, 3], noise, {"k": [1, 2]}))
    old = opened(tmp_path / "old")
    new = journal_dataset(made_up_store(tmp_path / "old", [3, 3], noise, {"k": [2, 1]})).load()
    seen, steps = [], itertools.count()

    def failing(method):
        def call(location, name, *parts, **options):
            if next(steps) >= last:
                raise StorageError("full")
            method(location, name, *parts, **options)

        return call

    for last in itertools.count():
        store, steps = shutil.copytree(tmp_path / "old", tmp_path / str(last)), itertools.count()
        with monkeypatch.context() as patch:
            patch.setattr(Location, "write", failing(Location.write))
            patch.setattr(Location, "delete", failing(Location.delete))
            try:
                arrays.write_arrays(Journal(Location(store)))
                break
            except StorageError:
                seen.append(opened(store).equals(old))
        expected = old if seen[-1] else new
        assert_same_values(opened(store), expected)
        for name, values in xr.open_zarr(store, consolidated=False, chunks=None).variables.items():
            np.testing.assert_array_equal(values, expected[name])
        if last % 5 == 0:
            arrays.write_arrays(Journal(Location(store)))
            assert_same_values(opened(store), new)
            assert (sure_dist.status(store).state, len(chunk_files(store, "x"))) == ("complete", 1)
    assert seen == sorted(seen, reverse=True)
    assert set(seen) == {True, False}


@pytest.fixture(scope="module")
def sound(client, tmp_path_factory):
    store = tmp_path_factory.mktemp("sound")
    run(small_job(10, sigma={"formula": "n / n"}) | {"seed": 2**40}, store, client)
    return store


@pytest.fixture
def store(sound, tmp_path):
    return shutil.copytree(sound, tmp_path / "store")


def grow(store, client, replications=10, **sweep):
    return run(small_job(replications, 2**40, sigma={"formula": "n / n"}, **sweep), store, client)


def test_an_added_variable_is_not_damage_and_is_kept_while_it_fits(store, client):
    results = xr.open_zarr(store)
    means = results["edf"].mean("replication").load()
    results.assign(mean_edf=means)[["mean_edf"]].to_zarr(store, mode="a")
    xr.Dataset({"note": ("line", [1.5, 2.5])}).to_zarr(store, mode="a", group="notes/2")
    assert sure_dist.status(store).state == "complete"
    grow(store, client, 12)
    assert sure_dist.status(store).state == "complete"
    assert_same_values(opened(store)["mean_edf"], means)
    assert xr.open_zarr(store, group="notes/2", consolidated=False)["note"].values.tolist() == [1.5, 2.5]
    assert "notes/2/note" in dict(zarr.open_consolidated(store).members(None))


@pytest.mark.parametrize("change", [{"replications": 12}, {"n": [5, 12, 40]}, {"n": [40, 5]}])
def test_a_job_that_an_added_variable_would_not_fit_is_refused_untouched(store, client, change):
    xr.Dataset({"twice": 2 * xr.open_zarr(store, chunks=None)["edf"].drop_vars("family")}).to_zarr(store, mode="a")
    assert sure_dist.status(store).state == "complete"
    before = contents(store)
    with pytest.raises(InputError, match=r"added twice .* remove .*store/twice"):
        grow(store, client, **change)
    assert contents(store) == before
    shutil.rmtree(store / "twice")
    assert_same_values(grow(store, client, **change), opened(store))


def test_submitting_again_restores_the_attributes_that_xarray_replaced(store, client):
    attributes = opened(store).attrs
    xr.Dataset({"mine": 7.0}).to_zarr(store, mode="a")
    assert "exact" not in opened(store).attrs
    grow(store, client)
    assert (opened(store).attrs, opened(store)["mine"]) == (attributes, 7)


def test_a_new_result_does_not_overwrite_an_added_variable_of_its_name(tmp_path):
    arrays.write_arrays(made_up_store(tmp_path, [3], patchy))
    xr.Dataset({"x1": 7.0}).to_zarr(tmp_path, mode="a")
    with pytest.raises(InputError, match="added x1"):
        arrays.write_arrays(made_up_store(tmp_path, [3, 3], patchy))
    assert opened(tmp_path)["x1"] == 7


def test_damage_is_still_found_beside_an_added_variable(store):
    xr.Dataset({"mine": 7.0}).to_zarr(store, mode="a")
    metadata = store / "edf/zarr.json"
    metadata.write_text(metadata.read_text().replace("10", "11"))
    (chunk,) = chunk_files(store, "loss")
    chunk.unlink()
    assert sure_dist.status(store).damaged == ["edf/zarr.json", f"loss/{chunk.name}"]


def test_zarr_does_not_warn_of_the_journal(store):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert "edf" in dict(zarr.open_group(store, use_consolidated=False).members(None))
    assert not caught


@pytest.mark.filterwarnings("ignore:numpy.ndarray size changed")
@pytest.mark.parametrize("opener", [xr.open_zarr, sure_dist.open_store])
def test_results_can_be_saved_as_netcdf(sound, tmp_path, opener):
    results = opener(sound).rename(loss="σ²")
    results.to_netcdf(tmp_path / "results.nc")
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "results.nc"), results.load())


def test_an_opened_store_pickles_without_its_values(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    made_up_store("store", [10_000], noise)
    results = sure_dist.open_store("store")
    results["x"][0, :5].load()
    pickled = pickle.dumps(results)
    monkeypatch.chdir("/")
    assert len(pickled) < 10_000
    xr.testing.assert_identical(pickle.loads(pickled).load(), results.load())


def test_names_that_windows_forbids_are_stored_there_under_others(tmp_path, monkeypatch):
    monkeypatch.setattr(arrays, "WINDOWS", True)
    names = ["p<0.05", "aux", "Nul.x", "COM1", 'a:"b"|c?*', "auxiliary"]
    journal = made_up_store(tmp_path, [4], lambda _, count: dict.fromkeys(names, np.arange(count)), {"con": [1]})
    arrays.write_arrays(journal)
    folders = {"p%3C0.05", "%61ux", "%4Eul.x", "%43OM1", "a%3A%22b%22%7Cc%3F%2A", "auxiliary", "%63on"}
    others = {"replication", "replication_status", "sure-dist-journal", "zarr.json"}
    assert {path.name for path in tmp_path.iterdir()} == folders | others
    plain = xr.open_zarr(tmp_path)
    assert json.loads(plain.attrs["renamed"])["%61ux"] == "aux"
    assert_same_values(sure_dist.summarize(plain), sure_dist.summarize(tmp_path))
    assert list(sure_dist.summarize(plain)) == names
    monkeypatch.setattr(arrays, "WINDOWS", False)
    arrays.write_arrays(journal)
    assert_same_values(opened(tmp_path), journal_dataset(journal))
    assert not (tmp_path / "%61ux").exists()


@pytest.mark.parametrize("names", [("se", "SE"), ("caf\u00e9", "cafe\u0301"), ("aux", name_on_windows("aux"))])
def test_names_that_some_disk_cannot_tell_apart_are_refused_on_all(names):
    with pytest.raises(InputError, match="Rename one"):
        check_names([], names)
