"""Read results of any size in bounded memory."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, TypeAlias, TypeVar

import numpy as np
import xarray as xr
from xarray.core import indexing

from sure_dist.analysis.results import axes_of
from sure_dist.numerics.memory import keep_freed_memory
from sure_dist.numerics.moments import PIECE
from sure_dist.store.grid import tile_shape, tiles
from sure_dist.store.names import DONE, REPLICATION, STATUS

Box: TypeAlias = tuple[slice, ...]
"""A range on each axis, and last a range of replications."""

Values: TypeAlias = dict[str, np.ndarray]
Found = TypeVar("Found")

_TILE_VALUES = 2**21  # Of all variables together, in one box.
_THREADS = 2


class Stream:
    """The variables of a Dataset and the status of its replications, a box at a time.

    Only ``names`` are read, if they are given. The cells are those of the whole Dataset, whatever a variable's axes.
    """

    def __init__(self, dataset: xr.Dataset, names: Sequence[str] | None = None) -> None:
        sizes = {name: dataset.sizes[name] for name in (*axes_of(dataset), REPLICATION)}
        *self.shape, self.length = sizes.values()
        self._numbers = np.arange(math.prod(self.shape)).reshape(self.shape)
        names = [*map(str, dataset.data_vars), STATUS] if names is None else names
        known = {STATUS: xr.Variable((), np.int8(DONE)), **dataset.variables}
        variables = {name: known[name] for name in names}
        variables = {name: v if v.dims == tuple(sizes) else v.set_dims(sizes) for name, v in variables.items()}
        self._arrays = {name: _without_dask(variable) for name, variable in variables.items()}
        self._graphs = [name for name, array in self._arrays.items() if getattr(array, "chunks", None)]
        self._tile_values = _TILE_VALUES * (2 if self._graphs else 1)  # Each call to Dask has its price.
        self._width = max(1, len(variables.keys() - {STATUS}))

    def boxes(self) -> Iterable[Box]:
        """Boxes that cover everything. They cut the replications at multiples of ``PIECE``, and in order."""
        room = self._tile_values // self._width
        run = max(1, min(self.length, max(1, room // PIECE) * PIECE))
        return tiles([*self.shape, self.length], (*tile_shape(self.shape, max(1, room // run)), run))

    def cells(self, box: Box) -> np.ndarray:
        """The flat numbers of the cells in ``box``."""
        return np.ravel(self._numbers[box[:-1]])

    def read(self, box: Box) -> Values:
        """Arrays of the shape of ``box``: ``STATUS``, and each variable as floats."""
        parts = {name: array[box] for name, array in self._arrays.items()}
        if self._graphs:
            import dask.threaded

            # Here, not on the user's cluster. Naming this scheduler instead would make Dask import distributed.
            found = xr.Dataset({name: parts[name] for name in self._graphs}).compute(scheduler=dask.threaded.get)
            parts |= {name: found.variables[name] for name in self._graphs}
        return {name: np.asarray(part, None if name == STATUS else float) for name, part in parts.items()}

    def map(self, work: Callable[[Box], Found], boxes: Iterable[Box]) -> Iterator[tuple[np.ndarray, Found]]:
        """Each box's cells and what ``work`` gives for it, in order. If boxes are small, threads work ahead."""
        threads = 1 if self._graphs else _THREADS  # Dask has threads of its own, each of which would keep memory.
        if not self._graphs:
            keep_freed_memory()
        ahead = threads if self._width * min(self.length, PIECE) <= 2 * _TILE_VALUES else 0
        waiting: deque[tuple[np.ndarray, Future[Found]]] = deque()
        with ThreadPoolExecutor(max(1, ahead)) as pool:
            for box in boxes:
                waiting.append((self.cells(box), pool.submit(work, box)))
                if len(waiting) > ahead:
                    yield waiting[0][0], waiting.popleft()[1].result()
            yield from ((cells, future.result()) for cells, future in waiting)


def pieces(
    dataset: xr.Dataset, digest: Callable[[str, np.ndarray], Any] = lambda name, rows: rows
) -> Iterator[tuple[np.ndarray, dict[str, Any]]]:
    """Flat cell numbers, and some of the variables and ``STATUS`` as cells × some replications, until all have come.

    Each array is first put through ``digest``, with its name, on the thread that has read it.

    A journal keeps the variables together, so they come together. Chunked arrays come one by one, since a wide box of
    one array cuts through fewer chunks than narrow boxes of many.
    """
    names = list(map(str, dataset.data_vars))
    chunked = any(dataset.variables[name].chunks or dataset.variables[name].encoding.get("chunks") for name in names)
    # The status comes once only, or replications would be counted twice.
    groups = [[names[0], STATUS], *([name] for name in names[1:])] if chunked else [[*names, STATUS]]

    def work(stream: Stream, box: Box) -> dict[str, Any]:
        return {name: digest(name, as_rows(values)) for name, values in stream.read(box).items()}

    for group in groups:
        stream = Stream(dataset, group)
        yield from stream.map(partial(work, stream), stream.boxes())


def as_rows(values: np.ndarray) -> np.ndarray:
    """A box of values as cells × replications."""
    return values.reshape(-1, values.shape[-1])


def _without_dask(variable: xr.Variable) -> Any:
    """The lazy array in a file, if all that Dask would do is fetch its chunks. That takes Dask longer than the reading.

    This is so of what ``open_zarr`` gives, and of nothing that was derived from it, since that has another name.
    """
    if not variable.chunks or not hasattr(variable.data, "dask"):
        return variable
    key = f"original-{variable.data.name}"
    source = getattr(variable.data.dask, "layers", {}).get(key, {}).get(key)
    lazy = getattr(indexing, "ImplicitToExplicitIndexingAdapter", ())  # It is private, and we can do without it.
    return source if isinstance(source, lazy) else variable
