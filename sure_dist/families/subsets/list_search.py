"""The search through a list of models, on correlated columns and on orthogonal ones."""

import math
from abc import abstractmethod
from collections.abc import Iterator

import numpy as np

from sure_dist.families.base import Draws
from sure_dist.families.subsets.orthogonal import mask
from sure_dist.families.subsets.search import Search, normal_chunks
from sure_dist.families.subsets.spans import ordered_rotation
from sure_dist.families.subsets.tree import Tree, choose_in_tree, draw_in_tree, grow, project_in_tree
from sure_dist.numerics.arrays import Array, Flags, Integers
from sure_dist.numerics.jit import kernel
from sure_dist.numerics.keys import Key
from sure_dist.numerics.lanes import WIDTH, lane_numbers, sqrt, store
from sure_dist.numerics.rows import row_dot
from sure_dist.numerics.streams import chi_square, open_stream

_CHI_PARTS = 2**32  # Stream parts from here on are for lengths. The normals count theirs from 0.
_LONG_RUN = 16  # One χ² costs about as much as this many normals.
_LOUD = 1e8  # Past this |y|², rounding in the fitted sums of squares could decide between models.


class ListSearch(Search):
    """Tries every model. A choice is a position in the list, from 0.

    The ``tree`` sees the data as ``reduce`` gives them. ``leaves`` are the nodes at which the ``models`` end.
    """

    models: list[list[int]]
    columns: int
    tree: Tree
    leaves: Integers
    rotation: Array | None = None

    @abstractmethod
    def reduce(self, y: Array) -> Array:
        """The coordinates of each row that bear on the choice."""

    def normals(self, key: Key, replications: Integers, draws: int, size: int) -> Iterator[tuple[slice, int, Array]]:
        """Standard Gaussian noise as the tree sees it."""
        return normal_chunks(key, replications, draws, size)

    def choose(self, y: Array, penalties: Array) -> Integers:
        y = self.reduce(y)
        choice = choose_in_tree(self.tree, y, penalties)
        if (loud := row_dot(y, y) > _LOUD).any():
            choice[loud] = self._choose_by_residuals(y[loud], penalties[loud])
        return choice

    def tuning(self, choice: Integers, ranks: Array) -> Array:
        return choice.astype(float) + 1

    def members(self, choice: Integers) -> Flags:
        present, inverse = np.unique(choice, return_inverse=True)
        table = np.zeros((len(present), self.columns), dtype=bool)
        for row, position in zip(table, present, strict=True):
            row[self.models[position]] = True
        return table[inverse]

    def can_draw(self, centres: Array) -> Flags:
        centres = self.reduce(centres)
        return row_dot(centres, centres) <= _LOUD

    def draw(
        self,
        centres: Array,
        anchors: Integers,
        penalty: float,
        variance: float,
        key: Key,
        replications: Integers,
        draws: int,
    ) -> Draws:
        centres, nodes, scale = self.reduce(centres), self.leaves[anchors], math.sqrt(variance)
        out = np.empty((3, len(centres), draws))
        for rows, first, normals in self.normals(key, replications, draws, centres.shape[1]):
            part = (out[0, rows], out[1, rows], out[2, rows])
            draw_in_tree(self.tree, centres[rows], nodes[rows], normals, scale, penalty, first, part)
        return Draws(*out)

    def _choose_by_residuals(self, y: Array, penalties: Array) -> Integers:
        least, choice = np.full(len(y), np.inf), np.zeros(len(y), np.int64)
        for position, leaf in enumerate(self.leaves):
            residuals = y - project_in_tree(self.tree, y[None], np.array([leaf]))[0]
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
        if pay_by_rank:
            self.tree = self.tree._replace(weights=self.tree.ranks)

    def reduce(self, y: Array) -> Array:
        return np.ascontiguousarray(y[..., : self.tree.directions.shape[1]])

    def project(self, y: Array, choice: Integers) -> tuple[Array, Array]:
        nodes = self.leaves[choice]
        estimate = project_in_tree(self.tree, self.reduce(y), nodes)
        if unused := y.shape[2] - estimate.shape[2]:
            estimate = np.pad(estimate, ((0, 0), (0, 0), (0, unused)))
        return estimate, self.tree.ranks[nodes]


class OrthogonalList(ListSearch):
    """Columns that belong to just the same models count only through the length of y across them.

    A long run of such columns takes two coordinates. The first lies along the centre, and in the second the noise of
    all the other directions is gathered as the root of a χ².
    """

    def __init__(self, models: list[list[int]], columns: int) -> None:
        self.models, self.columns = models, columns
        self._used = np.array(sorted(set().union(*models)), dtype=np.int64)
        places = [np.searchsorted(self._used, model) for model in models]
        labels, fresh = np.zeros(len(self._used), np.int64), 1
        for place in places:  # Each model splits the runs that it cuts.
            labels[place] = fresh + np.unique(labels[place], return_inverse=True)[1]
            fresh += len(place)
        _, leaders, run, lengths = np.unique(labels, return_index=True, return_inverse=True, return_counts=True)
        long = lengths >= _LONG_RUN
        widths = np.where(long[run], 0, 1)
        widths[leaders[long]] = 2
        starts = np.cumsum(widths) - widths
        self._slots, self._size = np.where(long[run], starts[leaders[run]], starts), int(widths.sum())
        self._gathered, self._degrees = starts[leaders[long]] + 1, lengths[long].astype(float) - 1

        slots = [np.union1d(starts[at[widths[at] > 0]], starts[at[widths[at] > 1]] + 1).tolist() for at in places]
        self.tree, self.leaves = grow(slots, None)
        self.tree.ranks[self.leaves] = self.tree.weights[self.leaves] = [len(model) for model in models]

    def reduce(self, y: Array) -> Array:
        return _lengths(y, self._used, self._slots, self._size)

    def normals(self, key: Key, replications: Integers, draws: int, size: int) -> Iterator[tuple[slice, int, Array]]:
        for rows, first, normals in super().normals(key, replications, draws, size):
            if len(self._gathered):
                _gather_noise(key, replications[rows], first, self._gathered, self._degrees, normals)
            yield rows, first, normals

    def project(self, y: Array, choice: Integers) -> tuple[Array, Array]:
        held = project_in_tree(self.tree, np.ones((len(choice), 1, self._size)), self.leaves[choice])
        return mask(y, _spread(held[:, 0], self._used, self._slots, self.columns))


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


@kernel
def _gather_noise(
    key: Key, replications: Integers, first: int, slots: Integers, degrees: Array, normals: Array
) -> None:
    count, groups, size, _ = normals.shape
    for row in range(count):
        for group in range(groups):
            for k in range(len(slots)):
                stream = open_stream(key, replications[row], _CHI_PARTS + k, lane_numbers() + (first + group * WIDTH))
                store(normals, ((row * groups + group) * size + slots[k]) * WIDTH, sqrt(chi_square(stream, degrees[k])))
