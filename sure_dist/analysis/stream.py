"""Read results of any size in bounded memory."""

import math
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeAlias, TypeVar

import dask.threaded
import numpy as np
import xarray as xr

from sure_dist.analysis.results import axes_of
from sure_dist.numerics.moments import PIECE
from sure_dist.store.grid import tile_shape, tiles
from sure_dist.store.names import DONE, REPLICATION, STATUS

Box: TypeAlias = tuple[slice, ...]
"""A range on each axis, and last a range of replications."""

Values: TypeAlias = dict[str, np.ndarray]
Read = TypeVar("Read")

_TILE_VALUES = 2**21  # Of all variables together, in one box.


class Stream:
    """The variables of a Dataset and the status of its replications, a box at a time."""

    def __init__(self, dataset: xr.Dataset) -> None:
        sizes = {name: dataset.sizes[name] for name in (*axes_of(dataset), REPLICATION)}
        *self.shape, self.length = sizes.values()
        self._numbers = np.arange(math.prod(self.shape)).reshape(self.shape)
        variables = {str(name): dataset.variables[name] for name in dataset.data_vars}
        variables[STATUS] = dataset.variables.get(STATUS, xr.Variable((), np.int8(DONE)))
        self._variables = {name: v if v.dims == tuple(sizes) else v.set_dims(sizes) for name, v in variables.items()}

        chunked = any(variable.chunks for variable in variables.values())
        self._tile_values = _TILE_VALUES * (2 if chunked else 1)  # Each call to Dask has its price.
        self._width = max(1, len(dataset.data_vars))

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
        part = xr.Dataset({name: variable[box] for name, variable in self._variables.items()})
        # Here, not on the user's cluster. Naming this scheduler instead would make Dask import distributed.
        found = part.compute(scheduler=dask.threaded.get).variables
        return {name: np.asarray(found[name].values, None if name == STATUS else float) for name in self._variables}

    def ahead(self, read: Callable[[Box], Read]) -> Iterator[tuple[np.ndarray, Read]]:
        """Each box's cells and what ``read`` gives for it. If it is small, the next is read in the meantime."""
        boxes_ahead = 1 if self._width * min(self.length, PIECE) <= 2 * _TILE_VALUES else 0
        with ThreadPoolExecutor(1) as pool:
            waiting = []
            for box in self.boxes():
                waiting.append((self.cells(box), pool.submit(read, box)))
                if len(waiting) > boxes_ahead:
                    yield waiting[0][0], waiting.pop(0)[1].result()
            yield from ((cells, future.result()) for cells, future in waiting)


def pieces(dataset: xr.Dataset) -> Iterator[tuple[np.ndarray, Values]]:
    """Flat cell numbers, and some of the variables and ``STATUS`` as cells × some replications, until all have come.

    A journal keeps the variables together, so they come together. Chunked arrays come one by one, since a wide box of
    one array cuts through fewer chunks than narrow boxes of many.
    """
    names = list(dataset.data_vars)
    chunked = any(dataset.variables[name].chunks for name in names)
    for number, group in enumerate([[name] for name in names] if chunked else [names]):
        part = dataset[group] if chunked else dataset
        with_status = number == 0  # Once only, or replications would be counted twice.
        stream = Stream(part if with_status else part.drop_vars(STATUS, errors="ignore"))
        wanted = [*map(str, group), STATUS] if with_status else list(map(str, group))
        for cells, values in stream.ahead(stream.read):
            yield cells, {name: values[name].reshape(len(cells), -1) for name in wanted}
