"""The cells of a store: the union of what its requests asked for."""

import copy
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from sure_dist.errors import InputError
from sure_dist.store.names import value_key
from sure_dist.store.requests import Request

MAX_CELLS = 100_000
MAX_VALUES = 10**11


class Grid:
    """A cell's index counts through the axes, the last one fastest.

    Three things are flat arrays by cell: ``wanted``, the most replications that any request asked for; ``imprecise``,
    whether that request stopped at its cap; and each of ``by_cell``, a parameter that a formula or a file determines.
    """

    def __init__(self, requests: Sequence[Request]) -> None:
        self.latest = requests[-1]
        self.axes = {name: _merged(request.axes[name] for request in requests) for name in self.latest.axes}
        self.shape = tuple(map(len, self.axes.values()))
        self.size = math.prod(self.shape)
        stored = self.size * max(max(request.wanted) for request in requests) * max(1, len(self.latest.variables))
        if self.size > MAX_CELLS or stored > MAX_VALUES:
            raise InputError(
                f"With this job, the store's arrays would span {self.size:,} cells and {stored:,} values, and the "
                f"limits are {MAX_CELLS:,} and {MAX_VALUES:,}. Choose a new store with --out."
            )
        self._positions = {name: {value_key(v): i for i, v in enumerate(values)} for name, values in self.axes.items()}

        self.wanted = np.zeros(self.size, np.int64)
        self.imprecise = np.zeros(self.size, bool)
        self.by_cell: dict[str, np.ndarray] = {}
        for request in requests:
            cells, wanted = self.cells_of(request), np.array(request.wanted)
            asked = wanted > 0
            decides = asked & (wanted >= self.wanted[cells])
            self.wanted[cells[decides]] = wanted[decides]
            self.imprecise[cells[decides]] = np.isin(np.flatnonzero(decides), request.imprecise)
            for name, values in request.by_cell.items():
                column = self.by_cell.setdefault(name, np.full(self.size, None))
                column[cells[asked]] = np.array(values, dtype=object)[asked]

    @property
    def replications(self) -> int:
        return int(self.wanted.max())

    def positions_of(self, request: Request) -> dict[str, list[int]]:
        """Where each value of ``request`` lies on our axes."""
        return {name: [self._positions[name][value_key(v)] for v in values] for name, values in request.axes.items()}

    def cells_of(self, request: Request) -> np.ndarray:
        """Our index for each cell of ``request``, in its order."""
        strides = {name: math.prod(self.shape[i + 1 :]) for i, name in enumerate(self.axes)}
        cells = np.zeros(1, np.int64)
        for name, positions in self.positions_of(request).items():
            cells = np.add.outer(cells, strides[name] * np.array(positions)).ravel()
        return cells

    def index(self, cell: Mapping[str, Any]) -> int | None:
        """The index of the cell with these axis values, if we have it."""
        index = 0
        for name, positions in self._positions.items():
            position = positions.get(value_key(cell.get(name)))
            if position is None:
                return None
            index = index * len(positions) + position
        return index

    def cell(self, index: int) -> dict[str, Any]:
        positions = np.unravel_index(index, self.shape) if self.shape else ()
        return {name: values[i] for (name, values), i in zip(self.axes.items(), positions, strict=True)}

    def only(self, request: Request) -> "Grid":
        """The same cells, wanting no more than ``request`` does."""
        part, cells = copy.copy(self), self.cells_of(request)
        part.wanted, part.imprecise = np.zeros_like(self.wanted), np.zeros_like(self.imprecise)
        part.wanted[cells], part.imprecise[cells[request.imprecise]] = request.wanted, True
        return part

    def same_as(self, other: "Grid") -> bool:
        """Whether both want the same replications of the same cells, in the same order."""
        return (
            list(self._positions.items()) == list(other._positions.items())
            and np.array_equal(self.wanted, other.wanted)
            and np.array_equal(self.imprecise, other.imprecise)
        )


def _merged(versions: Iterable[list[Any]]) -> list[Any]:
    """A version that has every earlier value sets the order, as in a fresh store. Others add their new values."""
    merged: dict[str, Any] = {}
    for values in versions:
        new = {value_key(value): value for value in values}
        merged = new if new.keys() >= merged.keys() else merged | new
    return list(merged.values())


def tile_shape(shape: Sequence[int], values: int) -> tuple[int, ...]:
    """Equal tiles of at most ``values`` elements, which cover the later dimensions first."""
    sizes = []
    for length in reversed(shape):
        count = max(1, math.ceil(length / values))
        sizes.append(max(1, math.ceil(length / count)))
        values //= sizes[-1]
    return tuple(reversed(sizes))


def tiles(shape: Sequence[int], tile: Sequence[int]) -> Iterable[tuple[slice, ...]]:
    """The index of each tile of an array of this ``shape``, the last dimension fastest."""
    return itertools.product(
        *(
            [slice(at, min(at + size, length)) for at in range(0, length, size)]
            for length, size in zip(shape, tile, strict=True)
        )
    )
