"""Have Zarr turn a journal into the files of a Zarr group. It does so in memory, and ``arrays`` writes them."""

import json
import math
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import zarr
from zarr.buffer.cpu import Buffer
from zarr.codecs import Crc32cCodec, ZstdCodec

from sure_dist.store import blocks, requests, runs, seal
from sure_dist.store.dataset import journal_dataset
from sure_dist.store.grid import tile_shape, tiles
from sure_dist.store.journal import Journal
from sure_dist.store.location import JOURNAL
from sure_dist.store.names import NOT_WANTED, PENDING, STATUS

CHUNK_VALUES = 2**17

_SHORTEST_RUN = 2**10  # Of replications in a chunk, unless no cell has so many.


class Encoder:
    """``folders`` has each array's folder by its name, and ``key_encoding`` is Zarr's scheme for naming chunks."""

    def __init__(self, journal: Journal, folders: Mapping[str, str], key_encoding: Any) -> None:
        self._journal, grid = journal, journal.grid
        self._cells = np.arange(grid.size).reshape(grid.shape)
        self._wanted = grid.wanted.reshape(grid.shape)
        self._chunk = chunk_shape(self._wanted)
        # A chunk that holds only its array's fill value takes no file.
        self._usual_status = PENDING if 2 * grid.wanted.mean() >= grid.replications else NOT_WANTED

        self._files: dict[str, Any] = {}
        dataset = journal_dataset(journal)
        others = " ".join(folders[str(name)] for name in dataset.coords if name not in dataset.dims)
        renamed = {folder: name for name, folder in folders.items() if folder != name}
        attributes = dataset.attrs | {"coordinates": others} | ({"renamed": json.dumps(renamed)} if renamed else {})
        root = zarr.create_group(zarr.storage.MemoryStore(self._files), zarr_format=3, attributes=attributes)
        self._arrays, full = {}, _without_gaps(journal, self._chunk)
        for name, variable in dataset.variables.items():
            results = name == STATUS or name in dataset.data_vars
            # Below 0, Zstandard only looks for repeats, such as runs of NaN. It still takes longer than writing does.
            compressors = [] if name in full else [ZstdCodec(level=-1 if name in dataset.data_vars else 1)]
            self._arrays[name] = root.create_array(
                folders[str(name)],
                shape=variable.shape,
                dtype=variable.dtype if variable.dtype.kind in "bif" else str,
                chunks=self._chunk if results else variable.shape,
                chunk_key_encoding=key_encoding,
                compressors=[*compressors, Crc32cCodec()],
                fill_value=self._usual_status if name == STATUS else np.nan if variable.dtype.kind == "f" else None,
                dimension_names=[folders.get(str(axis), str(axis)) for axis in variable.dims],
                attributes=variable.attrs,
            )
        self._metadata = {path: self._files.pop(path) for path in list(self._files)}
        for name, variable in dataset.coords.variables.items():
            if name != STATUS:
                self._arrays[name][...] = variable.values

    def tiles(self) -> list[tuple[slice, ...]]:
        """The places of the chunks of results, but for those that are sure to hold only fill values."""
        return [
            tile
            for tile in tiles((*self._wanted.shape, int(self._wanted.max())), self._chunk)
            if self._usual_status == PENDING or tile[-1].start < self._wanted[tile[:-1]].max()
        ]

    def chunks(self, tile: tuple[slice, ...]) -> Iterator[tuple[str, np.ndarray]]:
        """Paths and contents. Over all the tiles, on any threads, each chunk comes once, the coordinates' too."""
        found = self._journal.read(np.ravel(self._cells[tile[:-1]]).tolist(), tile[-1].start, tile[-1].stop)
        status = {STATUS: found.status} if (found.status != self._usual_status).any() else {}
        yield from self._encoded()
        for name, values in (found.variables | status).items():
            self._arrays[name][tile] = values.reshape([part.stop - part.start for part in tile])
            yield from self._encoded()

    def metadata(self, added: Mapping[str, bytes]) -> dict[str, bytes]:
        """Our metadata by path. The root's repeat them all, and those of what the user has ``added``."""
        files = self._metadata | {path: Buffer.from_bytes(content) for path, content in added.items()}
        with warnings.catch_warnings():  # xarray warns of a store without them.
            warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")
            zarr.consolidate_metadata(zarr.storage.MemoryStore(files), zarr_format=3)
        return {path: files[path].to_bytes() for path in self._metadata}

    def _encoded(self) -> Iterator[tuple[str, np.ndarray]]:
        with suppress(KeyError):
            while True:
                path, buffer = self._files.popitem()
                yield path, buffer.as_numpy_array()


def journal_metadata() -> dict[str, bytes]:
    """Zarr warns of whatever else it finds in a group, and does not look inside an array. So the folders are arrays."""
    files: dict[str, Any] = {}
    group = zarr.create_group(zarr.storage.MemoryStore(files), zarr_format=3)
    for folder in (blocks.FOLDER, *requests.FOLDERS, runs.FOLDER, seal.FOLDER):
        group.create_array(folder.removeprefix(f"{JOURNAL}/"), shape=(), dtype="int8", compressors=None)
    return {f"{JOURNAL}/{path}": buffer.to_bytes() for path, buffer in files.items()}


def chunk_shape(wanted: np.ndarray) -> tuple[int, ...]:
    """As many replications of few cells as can be, unless the cells' lengths differ so much that most would be NaN."""
    lengths = [int(wanted.max())]
    while lengths[-1] >= 2 * _SHORTEST_RUN and wanted.min() < wanted.max():
        lengths.append(math.ceil(lengths[-1] / 2))
    shapes = [tile_shape((*wanted.shape, length), CHUNK_VALUES) for length in lengths]
    counts = [_chunks_in_use(wanted, shape) for shape in shapes]
    return next(shape for shape, count in zip(shapes, counts, strict=True) if count <= 2 * min(counts))


def _without_gaps(journal: Journal, chunk: tuple[int, ...]) -> set[str]:
    """The variables whose values all but fill their chunks."""
    grid, present = journal.grid, Counter[str]()
    for cell in journal.entries:
        wanted = int(grid.wanted[cell])
        done = wanted - sum(stop - start for start, stop in journal.missing(cell, wanted))
        for name in journal.variables_of(cell):
            present[name] += done
    room = np.prod(np.ceil(np.divide((*grid.shape, grid.replications), chunk)) * chunk)
    return {name for name, count in present.items() if count >= 0.97 * room}


def _chunks_in_use(wanted: np.ndarray, chunk: tuple[int, ...]) -> int:
    for axis, size in enumerate(chunk[:-1]):
        wanted = np.maximum.reduceat(wanted, np.arange(0, wanted.shape[axis], size), axis)
    return int(np.ceil(wanted / chunk[-1]).sum())
