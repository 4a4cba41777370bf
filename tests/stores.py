"""Small jobs, and ways to compare the stores that they fill."""

import hashlib
from pathlib import Path

import xarray as xr

import sure_dist

ROOT = Path(__file__).parents[1]


def small_job(replications=60, seed=3, **sweep):
    usual = {"family": ["shrinkage", "james_stein"], "signal": "weak_sparsity", "n": [5, 40], "bootstrap_draws": 20}
    return {"seed": seed, "replications": replications, "sweep": usual | sweep}


def run(job, out, client):
    return sure_dist.run(job, out, client=client, progress=False)


def opened(store):
    return xr.open_zarr(store, chunks=None).load()


def assert_same_values(first, second):
    """Bit for bit, coordinates included, but not the attributes."""
    xr.testing.assert_equal(first, second)


def contents(folder):
    """Every file below ``folder``, with a hash of it."""
    files = sorted(path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest() for path in files}


def block_files(store):
    return sorted(Path(store).glob("sure-dist-journal/blocks/*/" + "?" * 32))


def chunk_files(store, name):
    return sorted(Path(store, name).glob("[c0-9]*"))


def stored_replications(store):
    """How many replications the journal holds, counting any that it holds twice."""
    from sure_dist.store.journal import Journal
    from sure_dist.store.location import Location

    headers = Journal(Location(store)).headers.values()
    return sum(segment.stop - segment.start for header in headers for segment in header.segments)


def write_files(folder, texts):
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def made_up_store(place, wanted, values, axes=None):
    """A journal that holds ``values(cell, count)``, a dict of arrays, for each cell. The arrays are not written."""
    from sure_dist.store.blocks import SEGMENT_LENGTH, BlockBuilder, Segment
    from sure_dist.store.journal import Journal
    from sure_dist.store.location import Location
    from sure_dist.store.requests import Request

    request = Request("made up", 0, axes or {"k": list(range(len(wanted)))}, list(wanted))
    journal, builder = Journal(Location(place), request), BlockBuilder(request.identity)
    journal.ask_for(request)
    for cell, count in zip(journal.grid.cells_of(request), wanted, strict=True):
        found = values(journal.grid.cell(cell), count)
        for start in range(0, count, SEGMENT_LENGTH):
            stop = min(count, start + SEGMENT_LENGTH)
            segment = Segment(journal.grid.cell(cell), start, stop, list(found))
            builder.add(segment, {name: column[start:stop] for name, column in found.items()})
    path, parts = builder.finish()
    journal.receive(path, b"".join(parts))
    journal.refresh()
    return journal
