"""The search through a list of models on correlated columns."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from sure_dist.families.subsets.lists.base import ListSearch
from sure_dist.families.subsets.lists.plan import correlated_plan, touched
from sure_dist.families.subsets.lists.tree import grow, node_directions, project_on_paths
from sure_dist.families.subsets.spans import dual_columns, ordered_rotation
from sure_dist.numerics.arrays import Array, Integers
from sure_dist.numerics.jit import kernel
from sure_dist.numerics.keys import stream_key
from sure_dist.numerics.lanes import PAIR, WIDTH, fma, load_pair, store
from sure_dist.numerics.rows import row_product
from sure_dist.numerics.sampling import GAUSSIAN

_HAT_VALUES = 2**17  # Up to this many, the hat matrices of a short list are kept.
_WIDEST_HAT = 64  # A wider one would not stay in the first-level cache.
_FEW_MODELS = 64  # Up to this many, enough rows choose each for matrix products to pay.
_SPAN_DECIMALS = 10  # Projections that agree this far come from one span.


class CorrelatedList(ListSearch):
    """Rows must be in the basis ``rotation``: that of Gram–Schmidt on the columns that the models use.

    The largest model's come first, so it keeps leading coordinates and needs no sums. So do any that nest within it.
    """

    def __init__(self, models: list[list[int]], unit: Array, pay_by_rank: bool) -> None:
        """``models`` hold numbers of the ``unit`` columns. They pay a penalty for each, or else for their rank."""
        super().__init__(models, len(unit))
        used = self._used_columns()
        self.rotation = ordered_rotation(unit[used])[0]
        unit = np.ascontiguousarray((unit[used] @ self.rotation)[:, : len(used)])
        self.size, self.places, self.gathered = unit.shape[1], np.arange(unit.shape[1]), {}

        number, duals = {column: k for k, column in enumerate(used.tolist())}, dual_columns(unit)
        renumbered = [sorted(number[column] for column in model) for model in models]
        self.tree = grow(renumbered, len(used), may_drop=duals is not None)
        self._directions, ranks = node_directions(self.tree, unit, duals)
        self.ranks = ranks[self.tree.leaves]
        self.penalties = self.ranks if pay_by_rank else self.lengths.astype(float)
        if duals is None and ((firsts := self._first_equals()) != np.arange(self.count)).any():
            self.tree = grow([renumbered[first] for first in firsts], len(used), may_drop=False)
            self._directions = node_directions(self.tree, unit, duals)[0]
        self.plan = correlated_plan(self.tree, self.penalties, unit, duals, self._directions)
        self._projectors: dict[int, Callable[[Array], Array]] = {}

    def reduce(self, y: Array) -> Array:
        return np.ascontiguousarray(y[:, : self.size])

    def residuals(self, reduced: Array, position: int) -> Array:
        return reduced - self._project(reduced[None], np.array([position]))[0]

    def project(self, y: Array, choice: Integers) -> tuple[Array, Array]:
        y = np.ascontiguousarray(y)
        if self._hats is not None:
            return _apply_hats(self._hats, choice, y), self.ranks[choice]
        project = self._project_by_model if self.count <= _FEW_MODELS else self._project
        return project(y, choice), self.ranks[choice]

    def _used_columns(self) -> Integers:
        """Those of the largest model come first. Ties go by the next largest, and so on."""
        used, places = np.unique(self.entries, return_inverse=True)
        lacks = np.ones((self.count, len(used)), dtype=bool)
        lacks[np.arange(self.count).repeat(self.lengths), places] = False
        return used[np.lexsort(lacks[np.argsort(-self.lengths, kind="stable")][::-1])]

    def _first_equals(self) -> Integers:
        """For each model, the first with its span and penalty. It stands in, or rounding would choose between them.

        Two spans are the same if they give a random vector the same projection.
        """
        probe = GAUSSIAN.draw(stream_key("spans"), np.arange(1), self.size)
        fitted = self._project(np.tile(probe, (self.count, 1, 1)), np.arange(self.count))[:, 0]
        marks = np.column_stack([self.penalties, self.ranks, fitted.round(_SPAN_DECIMALS)])
        _, firsts, groups = np.unique(marks, axis=0, return_index=True, return_inverse=True)
        return firsts[groups.ravel()]

    def _project(self, y: Array, choice: Integers) -> Array:
        return project_on_paths(self.tree.parents, self.tree.adding, self._directions, y, self.tree.leaves[choice])

    def _project_by_model(self, y: Array, choice: Integers) -> Array:
        """The same by matrix products, each on all the rows that chose one model."""
        out = np.zeros(y.shape)
        for position in np.flatnonzero(np.bincount(choice)).tolist():
            if position not in self._projectors:
                path = self.tree.path(position)
                self._projectors[position] = _projector(self._directions[path], bool(self.tree.full[path].any()))
            rows = np.flatnonzero(choice == position)
            given = y[rows, :, : self.size]
            fitted = self._projectors[position](given.reshape(len(rows) * y.shape[1], self.size))
            out[rows, :, : self.size] = fitted.reshape(given.shape)
        return out

    @cached_property
    def _hats(self) -> Array | None:
        """The projection matrix of each model, where they are small and few."""
        width = self.size + -self.size % WIDTH
        if self.size > _WIDEST_HAT or self.count * self.size * width > _HAT_VALUES:
            return None
        return self._project(np.tile(np.eye(self.size, width), (self.count, 1, 1)), np.arange(self.count))


def _projector(directions: Array, dropped: bool) -> Callable[[Array], Array]:
    """Projects rows on the ``directions``, or on all that is at right angles to them if they are ``dropped``."""
    directions, size = directions[directions.any(axis=1)], directions.shape[1]
    if (coordinates := touched(directions).any(axis=0)).sum() == len(directions):
        return partial(np.multiply, 1.0 * (coordinates != dropped))
    columns = np.ascontiguousarray(directions.T)
    if dropped or 2 * len(directions) <= size:
        return partial(_there_and_back, columns, directions, dropped)
    return partial(row_product, matrix=row_product(columns, directions))


def _there_and_back(columns: Array, directions: Array, dropped: bool, y: Array) -> Array:
    along = row_product(row_product(y, columns), directions)
    return np.subtract(y, along, out=along) if dropped else along


@kernel
def _apply_hats(hats: Array, choice: Integers, y: Array) -> Array:
    """The leading coordinates of ``y`` (choices × draws × d) times the chosen matrices, and 0 for the others.

    The rows of ``hats`` are padded with zeros to whole vectors. What they spill into the next row is written over.
    """
    (count, draws, dimension), (_, size, width) = y.shape, hats.shape
    out = np.zeros(y.size + WIDTH)
    for index in range(count):
        for draw in range(draws):
            for part in range(0, size, PAIR):
                at = choice[index] * size * width + part
                sums = y[index, draw, 0] * load_pair(hats, at)
                for k in range(1, size):
                    sums = fma(y[index, draw, np.uint64(k)], load_pair(hats, at + k * width), sums)
                store(out, (index * draws + draw) * dimension + part, sums)
    return out[: y.size].reshape(y.shape)
