"""The Zarr arrays: a view of the journal that plain ``xarray.open_zarr`` reads.

The view is rebuilt whole. Its metadata are removed first and written last, so a crash leaves a store that does not
open rather than one with misplaced numbers. A seal then records the journal it shows and every file's checksum.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from sure_dist.store.blocks import checksum, digest
from sure_dist.store.grid import tile_shape, tiles
from sure_dist.store.journal import Journal
from sure_dist.store.location import JOURNAL, StorageError
from sure_dist.store.names import PENDING, REPLICATION, STATUS, check_names

if TYPE_CHECKING:
    import xarray as xr

CHUNK_VALUES = 2**17
SEAL = f"{JOURNAL}/seal.jsonl"

_METADATA = "zarr.json"


def load_libraries() -> None:
    """Import now what writing would import later."""
    import dask.array  # noqa: F401  xarray imports it when it first looks at an array.
    import xarray  # noqa: F401
    import zarr  # noqa: F401


def write_arrays(journal: Journal, check: Callable[[], None] = lambda: None) -> None:
    """``check`` is called before each step, and may raise to stop the writing."""
    check()
    remove_arrays(journal)
    try:
        _write(journal, check)
    except StorageError:
        if journal.location.local:  # Half a view is of no use, and on a full disk it leaves no room to say why.
            with suppress(StorageError):
                remove_arrays(journal)
        raise


def _write(journal: Journal, check: Callable[[], None]) -> None:
    from sure_dist.store.dataset import journal_dataset

    dataset, location = journal_dataset(journal), journal.location
    shape = dataset[STATUS].shape
    chunk = tile_shape(shape, CHUNK_VALUES)
    metadata = _metadata(dataset, chunk)
    cells = np.arange(journal.grid.size).reshape(journal.grid.shape)

    def write_tile(tile: tuple[slice, ...]) -> dict[str, str]:
        check()
        found = journal.read(np.ravel(cells[tile[:-1]]).tolist(), tile[-1].start, tile[-1].stop)
        key = "/".join(str(part.start // size) for part, size in zip(tile, chunk, strict=True))
        written = {}
        for name, values in (found.variables | {STATUS: found.status}).items():
            if name != STATUS or (values != PENDING).any():
                content = _encode(values, tile, chunk)
                crc = checksum(content).to_bytes(4, "little")  # Zarr's "crc32c" codec.
                location.write(f"{name}/c/{key}", content, crc, durable=False)
                written[f"{name}/c/{key}"] = (crc + crc).hex()  # What _mark would give.
        return written

    marks = {name: mark for written in journal.each(write_tile, tiles(shape, chunk)) for name, mark in written.items()}
    check()
    for name, content in metadata.items():
        location.write(name, content, durable=False)
        marks[name] = _mark(content)
    body = json.dumps({"journal": _fingerprint(journal), "files": marks}).encode()
    location.write(SEAL, json.dumps(digest(body)).encode(), b"\n", body, durable=False)


def remove_arrays(journal: Journal) -> None:
    """Names come from the store, so they are checked before they are used as paths."""
    coordinates = [*journal.grid.axes, *journal.grid.latest.formulas]
    check_names(coordinates, journal.variables)
    names = [*coordinates, *journal.variables, REPLICATION, STATUS]
    journal.location.delete(SEAL)
    journal.location.delete(_METADATA)
    journal.each(journal.location.delete, [f"{name}/{_METADATA}" for name in names])
    journal.each(journal.location.delete, names)


def arrays_are_current(journal: Journal) -> bool:
    """Whether the arrays were last built, to the end, from what the journal now holds."""
    return _seal(journal).get("journal") == _fingerprint(journal)


def damaged_arrays(journal: Journal) -> list[str]:
    """The files of the view that are no longer as they were written."""
    files = _seal(journal).get("files", {})
    found = journal.each(lambda name: _mark(journal.location.read(name)), files)
    return [name for name, value in zip(files, found, strict=True) if files[name] != value]


def _mark(content: bytes) -> str:
    """The CRC-32C of all but the last four bytes, and those. With its own CRC at its end, every chunk has the same."""
    return (checksum(memoryview(content)[:-4]).to_bytes(4, "little") + content[-4:]).hex()


def _seal(journal: Journal) -> dict[str, Any]:
    """Its first line is the hash of its second. Empty if it is missing or damaged."""
    stated, _, body = journal.location.read(SEAL).partition(b"\n")
    return json.loads(body) if stated == json.dumps(digest(body)).encode() else {}


def _fingerprint(journal: Journal) -> str:
    """Of what the journal holds, not of its files: a task that ran twice may add a block that changes nothing."""
    gaps = [
        (journal.missing(cell, wanted), [(failed.start, failed.stop) for failed in journal.failures(cell, wanted)])
        for cell, wanted in enumerate(journal.grid.wanted.tolist())
    ]
    return digest(json.dumps([list(journal.requests.found), gaps]).encode())


def _encode(values: np.ndarray, tile: tuple[slice, ...], chunk: tuple[int, ...]) -> np.ndarray:
    """Zarr's "bytes" codec. A chunk at an edge is padded to the full shape."""
    values = values.reshape([part.stop - part.start for part in tile])
    if values.shape != chunk:
        values = np.pad(values, [(0, full - size) for full, size in zip(chunk, values.shape, strict=True)])
    return np.ascontiguousarray(values, values.dtype.newbyteorder("<")).ravel()


def _metadata(dataset: "xr.Dataset", chunk: tuple[int, ...]) -> dict[str, bytes]:
    """Every file but the chunks of results, the root's consolidated metadata last."""
    import zarr
    from zarr.codecs import Crc32cCodec, ZstdCodec

    files: dict[str, Any] = {}
    memory = zarr.storage.MemoryStore(files)
    root = zarr.create_group(memory, zarr_format=3)
    for name, variable in dataset.variables.items():
        results = name == STATUS or name in dataset.data_vars
        array = root.create_array(
            str(name),
            shape=variable.shape,
            dtype=variable.dtype if variable.dtype.kind in "bif" else str,
            chunks=chunk if results else variable.shape,
            compressors=[ZstdCodec(level=1), Crc32cCodec()] if name == REPLICATION else [Crc32cCodec()],
            fill_value=np.nan if variable.dtype.kind == "f" else None,
            dimension_names=list(map(str, variable.dims)),
            attributes=variable.attrs,
        )
        if not results:
            array[...] = variable.values
    contents = {name: buffer.to_bytes() for name, buffer in files.items() if name != _METADATA}
    group = {"zarr_format": 3, "node_type": "group"}
    others = " ".join(str(name) for name in dataset.coords if name not in dataset.dims)
    # zarr.consolidate_metadata writes the same, but with a warning that cannot be silenced safely among threads.
    members = {str(name): json.loads(contents[f"{name}/{_METADATA}"]) for name in dataset.variables}
    root_metadata = group | {
        "attributes": dataset.attrs | {"coordinates": others},
        "consolidated_metadata": {"kind": "inline", "must_understand": False, "metadata": members},
    }
    # As a group of its own, the journal is passed over without a warning by readers that list the store.
    contents[f"{JOURNAL}/{_METADATA}"] = json.dumps(group).encode()
    return contents | {_METADATA: json.dumps(root_metadata).encode()}
