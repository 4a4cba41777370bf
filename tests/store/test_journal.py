"""The journal against a plain model of it, under random overlaps and failures."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import xarray as xr
import zarr

from sure_dist import InputError
from sure_dist.store import arrays
from sure_dist.store.blocks import SEGMENT_LENGTH, BlockBuilder, Failed, Segment
from sure_dist.store.dataset import journal_dataset
from sure_dist.store.journal import Journal
from sure_dist.store.location import Location
from sure_dist.store.names import DONE, FAILED, NOT_WANTED, PENDING, check_names
from sure_dist.store.requests import Request
from tests.stores import opened

AXES = {"flag": [True, False], "mixed": [1, "a", [2, 3]]}


def random_store(folder, rng):
    """The journal, and what it should read as."""
    wanted = rng.integers(0, 40, 6) + np.eye(6, dtype=int)[0]
    request = Request("made up", 0, AXES, wanted.tolist())
    journal = Journal(Location(folder), request)
    journal.ask_for(request)
    truth, status = rng.normal(size=(6, 40)), np.full((6, 40), PENDING)
    for _ in range(8):
        builder = BlockBuilder(request.identity)
        for cell in rng.integers(0, 6, 3):
            start, first, last, stop = sorted(rng.choice(41, 4).tolist())
            failures = [Failed(first, last, f"error {first}", "")] if first < last else []
            segment = Segment(journal.grid.cell(cell), start, stop, ["x"], failures)
            builder.add(segment, {"x": truth[cell, start:stop]})
            status[cell, first:last] = np.where(status[cell, first:last] == DONE, DONE, FAILED)
            status[cell, start:first] = status[cell, last:stop] = DONE
        path, parts = builder.finish()
        journal.location.write(path, *parts)
    journal.refresh()
    status = np.where(np.arange(40) < wanted[:, None], status, NOT_WANTED)[:, : wanted.max()]
    return journal, np.where(status == DONE, truth[:, : wanted.max()], np.nan), status


@pytest.mark.parametrize("seed", range(12))
def test_overlapping_blocks_count_once_and_a_success_outranks_a_failure(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(arrays, "CHUNK_VALUES", [7, 50, 100][seed % 3])
    journal, values, status = random_store(tmp_path, np.random.default_rng(seed))
    assert journal.tally(journal.grid.wanted)[:3] == (
        np.sum(status == DONE),
        np.sum(status == FAILED),
        np.sum(status != NOT_WANTED),
    )
    arrays.write_arrays(journal)
    lazy, plain = journal_dataset(journal), opened(tmp_path)
    np.testing.assert_array_equal(plain["x"].values.reshape(values.shape), values)
    np.testing.assert_array_equal(plain["replication_status"].values.reshape(status.shape), status)
    assert plain["mixed"].values.tolist() == ["1", "a", "[2, 3]"]
    for index in (
        {"replication": 0},
        {"replication": slice(None, None, -3), "flag": 1},
        {"replication": [4, 0, 4], "mixed": [2, 0, 2]},
        {"replication": slice(3, 3)},
        {},
    ):
        xr.testing.assert_identical(lazy.isel(index).compute(), plain.isel(index))


def test_consecutive_slices_share_a_segment_up_to_its_limit(tmp_path):
    third, cell = SEGMENT_LENGTH // 3, {}
    request, values = Request("made up", 0, {}, [5 * third]), np.arange(5.0 * third)
    journal, builder = Journal(Location(tmp_path), request), BlockBuilder(request.identity)
    for start in range(0, 5 * third, third):
        failures = [Failed(start + 1, start + 2, "error", "")]
        builder.add(Segment(cell, start, start + third, ["x"], failures), {"x": values[start : start + third]})
    path, parts = builder.finish()
    journal.location.write(path, *parts)
    journal.ask_for(request)
    assert [entry.segment.stop for entry in journal.entries[0]] == [3 * third, 5 * third]
    values[1::third] = np.nan
    for start in (0, 3 * third - 1, 3 * third):
        np.testing.assert_array_equal(journal.read([0], start, 5 * third).variables["x"][0], values[start:])


@pytest.mark.filterwarnings("ignore:Consolidated metadata is currently not part")
def test_the_consolidated_metadata_are_those_that_zarr_would_write(tmp_path):
    arrays.write_arrays(random_store(tmp_path, np.random.default_rng(0))[0])
    ours = json.loads((tmp_path / "zarr.json").read_text())["consolidated_metadata"]
    shutil.rmtree(tmp_path / "sure-dist-journal")
    zarr.consolidate_metadata(tmp_path)
    assert ours == json.loads((tmp_path / "zarr.json").read_text())["consolidated_metadata"]


def test_a_store_of_a_later_format_is_refused(tmp_path):
    request = Request("made up", 0, {}, [1])
    with pytest.raises(InputError, match="Upgrade"):
        Journal(Location(tmp_path), request).ask_for(replace(request, format_version=3))


def test_jobs_that_are_each_within_the_limits_cannot_together_pass_them(tmp_path):
    long = list(range(1000))
    first, second = (Request("made up", 0, axes, [1] * 1000) for axes in ({"a": long, "b": [0]}, {"a": [0], "b": long}))
    Journal(Location(tmp_path), first).ask_for(first)
    with pytest.raises(InputError, match="1,000,000 cells"):
        Journal(Location(tmp_path), second)


def test_of_two_experiments_that_race_for_a_new_store_the_later_is_refused(tmp_path):
    requests = [Request("made up", seed, {}, [1]) for seed in (1, 2)]
    first, second = (Journal(Location(tmp_path), request) for request in requests)
    first.ask_for(requests[0])
    with pytest.raises(InputError, match="seed"):
        second.ask_for(requests[1])
    assert list(Journal(Location(tmp_path)).requests.found.values()) == requests[:1]


@pytest.mark.parametrize("name", ["", "..", "../x", "a/b", "a\\b", "a\n", "zarr.json", "replication", "N", "x" * 300])
def test_a_name_cannot_leave_its_folder_or_take_anothers(name):
    with pytest.raises(InputError):
        check_names(["n"], [name])


@pytest.mark.parametrize(
    "url", ["s3://key:hunter2@bucket/x", "s3://key:hun/ter2@bucket/x", "https://host/x?sig=hunter2"]
)
def test_a_url_with_a_credential_is_refused_without_repeating_it(url):
    with pytest.raises(InputError, match="credential") as refusal:
        Location(url)
    assert "ter2" not in str(refusal.value)
