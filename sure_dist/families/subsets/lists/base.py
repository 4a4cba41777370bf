"""What the searches through a list share, whatever the columns."""

from abc import abstractmethod
from functools import cached_property, partial
from itertools import chain

import numpy as np

from sure_dist.families.base import Drawn, Tiles
from sure_dist.families.resampling import gaussian_noise
from sure_dist.families.subsets.lists.plan import Plan
from sure_dist.families.subsets.lists.scan import TreeScan
from sure_dist.families.subsets.search import Search, anchor_penalty
from sure_dist.families.tiles import TiledDraws
from sure_dist.numerics.arrays import Array, Flags, Integers
from sure_dist.numerics.jit import kernel
from sure_dist.numerics.keys import Key
from sure_dist.numerics.rows import row_dot

_LOUD = 1e8  # Past this |y|², rounding in the fitted sums of squares could decide between models.
_MOST_FLAGS = 2**22  # Up to this many, the members of every model are kept as flags.


class ListSearch(Search):
    """Tries every one of the ``models``, which hold column numbers from 0. A choice is a position in the list, from 0.

    Only the coordinates at ``places`` in a row bear on the choice. The ``plan`` sees them as ``reduce`` gives them: as
    ``size`` values, of which those in ``gathered`` each stand for the length across so many others. Each model has one
    of the ``ranks``, and pays so many ``penalties``.
    """

    places: Integers
    size: int
    gathered: dict[int, float]
    plan: Plan
    ranks: Array
    penalties: Array
    rotation: Array | None = None

    def __init__(self, models: list[list[int]], columns: int) -> None:
        self.count, self.columns = len(models), columns
        self.lengths = np.array([len(model) for model in models])
        self.entries, self._bounds = np.fromiter(chain(*models), np.int64), np.append(0, np.cumsum(self.lengths))

    @abstractmethod
    def reduce(self, y: Array) -> Array:
        """The ``size`` values of each row that bear on the choice."""

    @abstractmethod
    def residuals(self, reduced: Array, position: int) -> Array:
        """What one model leaves unfitted of each reduced row."""

    def choose(self, y: Array, penalties: Array) -> Integers:
        reduced = self.reduce(y)
        choice = self._scanner.choose(reduced, penalties)
        if (loud := row_dot(reduced, reduced) > _LOUD).any():
            choice[loud] = self._choose_by_residuals(reduced[loud], penalties[loud])
        return choice

    def tuning(self, choice: Integers, ranks: Array) -> Array:
        return choice.astype(float) + 1

    def members(self, choice: Integers) -> Flags:
        if self.count * self.columns <= _MOST_FLAGS:
            return self._all_members.take(choice, axis=0)
        return _members(self.entries, self._bounds, choice, self.columns)

    def can_scan(self, centres: Array) -> Flags:
        return self.can_draw(centres)

    def scan(self, tiles: Tiles, penalty: float) -> None:
        self._column_scanner.scan(tiles, penalty)

    def can_draw(self, centres: Array) -> Flags:
        used = centres if len(self.places) == centres.shape[1] else centres.take(self.places, axis=1)
        return row_dot(used, used) <= _LOUD

    def draw(
        self, centres: Array, penalty: float, variance: float, key: Key, replications: Integers, draws: int
    ) -> Drawn:
        scan = partial(self._scanner.scan, penalty=penalty)
        noise = gaussian_noise(key, replications, variance, self.size, self.gathered)
        reduced, variances = self.reduce(centres), np.full(len(centres), variance)
        anchors = np.zeros(len(centres), np.int64)
        if self._scanner.needs_anchors:
            anchors = self._scanner.choose(reduced, anchor_penalty(penalty, variances))
        return TiledDraws(scan, reduced, anchors, variances, noise, draws)

    @cached_property
    def _all_members(self) -> Flags:
        return _members(self.entries, self._bounds, np.arange(self.count), self.columns)

    @cached_property
    def _scanner(self) -> TreeScan:
        return self._scanner_of(self.plan, np.arange(self.size))

    @cached_property
    def _column_scanner(self) -> TreeScan:
        """For the coordinates at ``places`` as they are. Only Gaussian noise can be gathered."""
        return self._scanner

    def _scanner_of(self, plan: Plan, places: Integers) -> TreeScan:
        return TreeScan(plan, places, self.tuning(np.arange(self.count), self.ranks), self.ranks)

    def _choose_by_residuals(self, reduced: Array, penalties: Array) -> Integers:
        least, choice = np.full(len(reduced), np.inf), np.zeros(len(reduced), np.int64)
        for position in range(self.count):
            residuals = self.residuals(reduced, position)
            cost = row_dot(residuals, residuals) + penalties * self.penalties[position]
            choice[cost < least] = position
            least = np.minimum(cost, least)
        return choice


@kernel
def _members(entries: Integers, bounds: Integers, choice: Integers, columns: int) -> Flags:
    """Mark the columns of each chosen model, which are the ``entries`` between two of the ``bounds``."""
    out = np.zeros((len(choice), columns), np.bool_)
    for row in range(len(choice)):
        for k in range(np.uint64(bounds[choice[row]]), np.uint64(bounds[choice[row] + 1])):
            out[row, np.uint64(entries[k])] = True
    return out
