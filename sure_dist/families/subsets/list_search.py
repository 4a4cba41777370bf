"""The search through a list of models, on correlated columns and on orthogonal ones."""

from abc import abstractmethod
from functools import cached_property, partial

import numpy as np

from sure_dist.families.base import Draws, Tiles
from sure_dist.families.resampling import gaussian_noise
from sure_dist.families.subsets.orthogonal import mask
from sure_dist.families.subsets.search import Search, anchor_penalty
from sure_dist.families.subsets.spans import ordered_rotation
from sure_dist.families.subsets.tree import Tree, choose_in_tree, grow, project_in_tree, scan_tree
from sure_dist.families.tiles import draw_in_tiles
from sure_dist.numerics.arrays import Array, Flags, Integers
from sure_dist.numerics.jit import kernel
from sure_dist.numerics.keys import Key
from sure_dist.numerics.lanes import WIDTH, fma, load_first, splat, store_first
from sure_dist.numerics.rows import row_dot

_LONG_RUN = 16  # One χ² costs about as much as this many normals.
_HAT_VALUES = 2**16  # Up to this many, the hat matrices of a short list are kept.
_LOUD = 1e8  # Past this |y|², rounding in the fitted sums of squares could decide between models.


class ListSearch(Search):
    """Tries every model. A choice is a position in the list, from 0.

    The ``tree`` sees the data as ``reduce`` gives them. ``leaves`` are the nodes at which the ``models`` end. Its
    coordinates are those at ``places`` in a row, unless some are ``gathered``: each the length across so many others.
    """

    models: list[list[int]]
    columns: int
    tree: Tree
    leaves: Integers
    places: Integers
    gathered: dict[int, float]
    rotation: Array | None = None

    @abstractmethod
    def reduce(self, y: Array) -> Array:
        """The coordinates of each row that bear on the choice."""

    def choose(self, y: Array, penalties: Array) -> Integers:
        y = self.reduce(y)
        choice = choose_in_tree(tuple(self.tree), y, penalties)
        if (loud := row_dot(y, y) > _LOUD).any():
            choice[loud] = self._choose_by_residuals(y[loud], penalties[loud])
        return choice

    def tuning(self, choice: Integers, ranks: Array) -> Array:
        return choice.astype(float) + 1

    def members(self, choice: Integers) -> Flags:
        present = np.flatnonzero(np.bincount(choice))
        table = np.zeros((len(present), self.columns), dtype=bool)
        for row, position in zip(table, present, strict=True):
            row[self.models[position]] = True
        rows = np.empty(len(self.models), np.int64)
        rows[present] = np.arange(len(present))
        return table.take(rows[choice], axis=0)

    def can_scan(self, centres: Array) -> Flags:
        return self.can_draw(centres) & (not self.gathered)

    def scan(self, tiles: Tiles, penalty: float) -> None:
        self._scan(tiles, self.places, penalty)

    def can_draw(self, centres: Array) -> Flags:
        centres = self.reduce(centres)
        return row_dot(centres, centres) <= _LOUD

    def draw(
        self, centres: Array, penalty: float, variance: float, key: Key, replications: Integers, draws: int
    ) -> Draws:
        anchors = self.choose(centres, np.full(len(centres), anchor_penalty(penalty, variance)))
        centres = self.reduce(centres)
        count, size = centres.shape
        scan = partial(self._scan, places=np.arange(size), penalty=penalty)
        noise = gaussian_noise(key, replications, variance, size, self.gathered)
        return draw_in_tiles(scan, centres, anchors, np.full(count, variance), noise, draws)

    def _scan(self, tiles: Tiles, places: Integers, penalty: float) -> None:
        scan_tree(*tiles, tuple(self.tree), places, *self._labels_and_ranks, penalty)

    @cached_property
    def _labels_and_ranks(self) -> tuple[Array, Array]:
        ranks = self.tree.ranks[self.leaves]
        return self.tuning(np.arange(len(ranks)), ranks), ranks

    def _choose_by_residuals(self, y: Array, penalties: Array) -> Integers:
        least, choice = np.full(len(y), np.inf), np.zeros(len(y), np.int64)
        for position, leaf in enumerate(self.leaves):
            residuals = y - project_in_tree(tuple(self.tree), y[None], np.array([leaf]))[0]
            cost = row_dot(residuals, residuals) + penalties * self.tree.weights[leaf]
            choice[cost < least] = position
            least = np.minimum(cost, least)
        return choice


class CorrelatedList(ListSearch):
    """Rows must be in the basis ``rotation``, where the columns that the models use span the leading coordinates."""

    def __init__(self, models: list[list[int]], unit: Array, pay_by_rank: bool) -> None:
        """``models`` hold sorted numbers, from 0, of the ``unit`` columns."""
        self.models, self.columns = models, len(unit)
        used = sorted({0}.union(*models))  # Never empty, which would mean orthogonal to the tree.
        self.rotation = ordered_rotation(unit[used])[0]
        unit = np.ascontiguousarray((unit[used] @ self.rotation)[:, : len(used)])
        number = {column: k for k, column in enumerate(used)}
        self.tree, self.leaves = grow([[number[column] for column in model] for model in models], unit)
        self.places, self.gathered = np.arange(unit.shape[1]), {}
        if pay_by_rank:
            self.tree = self.tree._replace(weights=self.tree.ranks)

    def reduce(self, y: Array) -> Array:
        return np.ascontiguousarray(y[..., : self.tree.directions.shape[1]])

    def project(self, y: Array, choice: Integers) -> tuple[Array, Array]:
        y, nodes = np.ascontiguousarray(y), self.leaves[choice]
        if self._hats is None:
            return project_in_tree(tuple(self.tree), y, nodes), self.tree.ranks[nodes]
        return _apply_hats(self._hats, choice, y), self.tree.ranks[nodes]

    @cached_property
    def _hats(self) -> Array | None:
        count, size = len(self.models), len(self.places)
        if size > WIDTH or count * size * size > _HAT_VALUES:
            return None
        return project_in_tree(tuple(self.tree), np.tile(np.eye(size), (count, 1, 1)), self.leaves)


class OrthogonalList(ListSearch):
    """Columns that belong to just the same models count only through the length of y across them.

    A long run of such columns takes two coordinates. The first lies along the centre, and in the second the noise of
    all the other directions is gathered as the root of a χ².
    """

    def __init__(self, models: list[list[int]], columns: int) -> None:
        self.models, self.columns = models, columns
        self.places = np.array(sorted(set().union(*models)), dtype=np.int64)
        places = [np.searchsorted(self.places, model) for model in models]
        labels, fresh = np.zeros(len(self.places), np.int64), 1
        for place in places:  # Each model splits the runs that it cuts.
            labels[place] = fresh + np.unique(labels[place], return_inverse=True)[1]
            fresh += len(place)
        _, leaders, run, lengths = np.unique(labels, return_index=True, return_inverse=True, return_counts=True)
        long = lengths >= _LONG_RUN
        widths = np.where(long[run], 0, 1)
        widths[leaders[long]] = 2
        starts = np.cumsum(widths) - widths
        self._slots, self._size = np.where(long[run], starts[leaders[run]], starts), int(widths.sum())
        self.gathered = dict(zip(starts[leaders[long]] + 1, lengths[long] - 1.0, strict=True))

        slots = [np.union1d(starts[at[widths[at] > 0]], starts[at[widths[at] > 1]] + 1).tolist() for at in places]
        self.tree, self.leaves = grow(slots, None)
        self.tree.ranks[self.leaves] = self.tree.weights[self.leaves] = [len(model) for model in models]

    def reduce(self, y: Array) -> Array:
        return _lengths(y, self.places, self._slots, self._size)

    def project(self, y: Array, choice: Integers) -> tuple[Array, Array]:
        held = project_in_tree(tuple(self.tree), np.ones((len(choice), 1, self._size)), self.leaves[choice])
        return mask(y, _spread(held[:, 0], self.places, self._slots, self.columns))


@kernel
def _apply_hats(hats: Array, choice: Integers, y: Array) -> Array:
    """The leading coordinates of ``y`` (choices × draws × d) times the chosen matrices, and 0 for the others."""
    (count, draws, dimension), size = y.shape, hats.shape[1]
    out = np.zeros(y.shape)
    for index in range(count):
        for draw in range(draws):
            sums = splat(0.0)
            for k in range(size):
                sums = fma(y[index, draw, k], load_first(hats, (choice[index] * size + k) * size, size), sums)
            store_first(out, (index * draws + draw) * dimension, size, sums)
    return out


@kernel
def _lengths(y: Array, columns: Integers, slots: Integers, size: int) -> Array:
    """For each row, the length of the ``columns`` that go to each slot."""
    out = np.zeros((len(y), size))
    for i in range(len(columns)):
        for row in range(len(y)):
            out[row, np.uint64(slots[i])] += y[row, np.uint64(columns[i])] ** 2
    return np.sqrt(out, out)


@kernel
def _spread(values: Array, columns: Integers, slots: Integers, size: int) -> Array:
    """For each row, the value of each column's slot, and 0 for the other columns."""
    out = np.zeros((len(values), size))
    for row in range(len(values)):
        for i in range(len(columns)):
            out[row, np.uint64(columns[i])] = values[row, np.uint64(slots[i])]
    return out
