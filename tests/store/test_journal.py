"""The journal against a plain model of it, under random overlaps and failures."""

from dataclasses import replace

import numpy as np
import pytest
import xarray as xr

from sure_dist import InputError
from sure_dist.store import arrays, encoding
from sure_dist.store.blocks import SEGMENT_LENGTH, BlockBuilder, Failed, Segment
from sure_dist.store.dataset import journal_dataset
from sure_dist.store.journal import Journal
from sure_dist.store.location import Location
from sure_dist.store.names import DONE, FAILED, NOT_WANTED, PENDING, check_names
from sure_dist.store.requests import FORMAT_VERSION, Request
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
    monkeypatch.setattr(encoding, "CHUNK_VALUES", [7, 50, 100][seed % 3])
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


def test_a_store_of_a_later_format_is_refused(tmp_path):
    request = Request("made up", 0, {}, [1])
    with pytest.raises(InputError, match="Upgrade"):
        Journal(Location(tmp_path), request).ask_for(replace(request, format_version=FORMAT_VERSION + 1))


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


def journal_of(folder, wanted, *blocks):
    """Each block is a list of segments with their values."""
    request = Request("made up", 0, {"k": list(range(len(wanted)))}, wanted)
    journal = Journal(Location(folder), request)
    journal.ask_for(request)
    for block in blocks:
        builder = BlockBuilder(request.identity)
        for segment, values in block:
            builder.add(segment, values)
        path, parts = builder.finish()
        journal.location.write(path, *parts)
    return Journal(Location(folder))


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_a_vector_has_a_length_or_labels_of_its_cells_own(tmp_path, order):
    rng = np.random.default_rng(0)
    short, long, x = rng.normal(size=(2, 3)), rng.normal(size=(10_000, 3)), rng.normal(size=3)
    labelled = Segment({"k": 0}, 0, 3, ["beta", "x"], [Failed(1, 2, "error", "")], vectors={"beta": ["age", "σ"]})
    numbered = Segment({"k": 1}, 0, 3, ["x", "beta"], vectors={"beta": 10_000})
    journal = journal_of(tmp_path, [3, 2], [(labelled, {"beta": short, "x": x})], [(numbered, {"beta": long, "x": x})])
    assert [journal.entries[cell][0].segment.vectors for cell in (0, 1)] == [{"beta": ["age", "σ"]}, {"beta": 10_000}]
    expected = np.full((2, 10_000, 3), np.nan)
    expected[0, :2, ::2], expected[1, :, :2] = short[:, ::2], long[:, :2]
    found = journal.read(order, 0, 3).variables
    np.testing.assert_array_equal(found["beta"], expected[order])
    np.testing.assert_array_equal(found["x"], np.array([[x[0], np.nan, x[2]], [*x[:2], np.nan]])[order])
    assert journal.size == 8 * 3 * (3 + 10_001)


def test_long_vectors_are_not_joined_into_a_segment_that_is_too_large_to_read(tmp_path):
    cell, values = {"k": 0}, {"beta": np.zeros((10_000, 100))}
    slices = [(Segment(cell, at, at + 100, ["beta"], vectors={"beta": 10_000}), values) for at in (0, 100, 200)]
    assert [entry.segment.stop for entry in journal_of(tmp_path, [300], slices).entries[0]] == [200, 300]


@pytest.mark.parametrize("seed", range(5))
def test_a_replication_that_warned_is_counted_once_for_each_message(tmp_path, seed):
    rng, cell = np.random.default_rng(seed), {"k": 0}
    truth = {message: np.flatnonzero(rng.random(30) < 0.4).tolist() for message in ("slow", "singular")}

    def piece(start, stop):
        warned = {text: [[at, at + 1] for at in numbers if start <= at < stop] for text, numbers in truth.items()}
        return Segment(cell, start, stop, ["x"], warnings=warned), {"x": 0.0}

    journal = journal_of(tmp_path, [30], [piece(0, 9), piece(9, 20)], [piece(15, 30)])
    found = journal.warnings(0, 25)
    assert {text: [at for each in ranges for at in range(*each)] for text, ranges in found.items()} == {
        text: [at for at in numbers if at < 25] for text, numbers in truth.items()
    }


def test_copied_replications_stay_apart_from_those_computed_after_them(tmp_path):
    cell, source = {"k": 0}, {"store": "old.zarr", "identity": "0" * 32, "checked": 3}
    pieces = [Segment(cell, 0, 5, ["x"], copied_from=source), Segment(cell, 5, 8, ["x"])]
    journal = journal_of(tmp_path, [8], [(segment, {"x": 1.0}) for segment in pieces])
    assert [(entry.segment.stop, entry.segment.copied_from) for entry in journal.entries[0]] == [(5, source), (8, {})]
