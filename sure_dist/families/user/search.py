"""The global minimum over a range, for many rows at once.

The criterion is a sum of two parts, such as the training error and 2 df. Where each only rises or only falls, the sum
of their least values at two positions bounds it from below in between, and most of the range is ruled out unseen.
"""

import math
from collections import deque
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from sure_dist.families.user.brent import Brackets, refine
from sure_dist.numerics.arrays import Array, Integers

Criterion: TypeAlias = Callable[[Integers, Array], Array]
"""The two parts (2 × rows) for the given rows, each at its own position."""

_SLACK = 1e-8  # In units of σ²: an interval is dropped once it cannot hold a value lower by this much.
_NEAR = 0.02  # Several times as far as branch and bound stays from a smooth minimum.
_FURTHEST = 650.0  # exp overflows soon after.


class Plan(NamedTuple):
    """``knots`` are positions from −∞ to ∞, close enough to show each local minimum of a smooth criterion.

    ``jump`` is a position at which the criterion was seen to jump, if there is any. It is ``rough`` if it has a jump
    or a kink, either of which can make a minimum between knots. ``smooth`` is the user's word that it has neither.
    """

    knots: Array
    monotone: bool
    jump: float | None = None
    rough: bool = False
    smooth: bool = False


def midpoints(low: Array, high: Array) -> Array:
    """Halfway, or a stride that doubles each time towards an infinite end."""
    finite = np.where(np.isinf(low), high, low)
    stride = np.maximum(1, np.abs(finite) / 2)
    beyond = np.clip(np.where(np.isinf(low), finite - stride, finite + stride), -_FURTHEST, _FURTHEST)
    return np.where(np.isinf(low) | np.isinf(high), beyond, (low + high) / 2)


def minimise(criterion: Criterion, count: int, plan: Plan, n: int) -> Array:
    """The position of the least value for each of ``count`` rows of length ``n``; the lowest one, in a tie."""
    if plan.rough and plan.monotone:  # The bound alone finds the minimum, row by row, from any knots.
        plan = plan._replace(knots=np.concatenate([plan.knots[:1], plan.knots[1:-1:4], plan.knots[-1:]]))
    knots, parts = _scan(criterion, count, plan)
    table = parts[:, 0] + parts[:, 1]
    best = _Best(table.min(axis=0), knots[table.argmin(axis=0)])
    if plan.rough:
        _branch_and_bound(criterion, knots, parts, best, plan.monotone, n)
        if plan.jump is None:
            _polish(criterion, best)
        return best.position

    # Each knot that is lower than its neighbours gives a bracket.
    lowest = np.ones(table.shape, dtype=bool)
    lowest[1:] &= table[1:] < table[:-1]
    lowest[:-1] &= table[:-1] <= table[1:]
    centre, rows = np.nonzero(lowest)
    around = np.clip(centre + np.arange(-1, 2)[:, None], 0, len(knots) - 1)
    if plan.monotone:
        hopeful = _bound(parts[around[0], :, rows].T, parts[around[2], :, rows].T) < best.value[rows]
        rows, around = rows[hopeful], around[:, hopeful]

    positions = knots[around]
    centres = np.clip(positions[1], knots[1], knots[-2])
    best.refine(criterion, rows, Brackets(centres, positions[::2], positions, table[around, rows]), plan.smooth)
    return best.position


class _Best(NamedTuple):
    """The least value so far of each row, and its position."""

    value: Array
    position: Array

    def refine(self, criterion: Criterion, rows: Integers, brackets: Brackets, smooth: bool) -> None:
        """Take in the minimum of each bracket, which belongs to one of ``rows``."""
        values, positions = refine(lambda which, at: criterion(rows[which], at).sum(axis=0), brackets, smooth)
        self.offer(rows, values, positions)

    def offer(self, rows: Integers, values: Array, positions: Array) -> None:
        """``rows`` may repeat. The lowest position wins a tie."""
        before = self.value.copy()
        np.minimum.at(self.value, rows, values)
        self.position[self.value < before] = math.inf
        least = values == self.value[rows]
        np.minimum.at(self.position, rows[least], positions[least])


def _polish(criterion: Criterion, best: _Best) -> None:
    """Between two kinks a minimum is smooth, so branch and bound comes only near it."""
    rows = np.flatnonzero(np.isfinite(best.position))
    if len(rows):
        starts = best.position[rows] + _NEAR * np.arange(-1, 2)[:, None]
        values = np.array([criterion(rows, positions).sum(axis=0) for positions in starts])
        best.refine(criterion, rows, Brackets(starts[1], starts[::2], starts, values), smooth=False)


def _bound(low: Array, high: Array) -> Array:
    """The least that the criterion can be between two positions with these parts, if each part is monotone."""
    return np.minimum(low[0], high[0]) + np.minimum(low[1], high[1])


def _scan(criterion: Criterion, count: int, plan: Plan) -> tuple[Array, Array]:
    """The knots that some row needs, from coarse to fine, and the parts there (knots × 2 × rows)."""
    last, rows = len(plan.knots) - 1, np.arange(count)
    parts = {index: criterion(rows, np.full(count, plan.knots[index])) for index in (0, last)}
    least = np.minimum(parts[0].sum(axis=0), parts[last].sum(axis=0))
    waiting = deque([(0, last)])
    while waiting:
        low, high = waiting.popleft()
        needed = len(parts) == 2 or not plan.monotone or (_bound(parts[low], parts[high]) < least).any()
        if high - low > 1 and needed:
            middle = (low + high) // 2
            parts[middle] = criterion(rows, np.full(count, plan.knots[middle]))
            np.minimum(least, parts[middle][0] + parts[middle][1], out=least)
            waiting += [(low, middle), (middle, high)]
    order = sorted(parts)
    return plan.knots[order], np.array([parts[index] for index in order])


def _branch_and_bound(criterion: Criterion, knots: Array, parts: Array, best: _Best, monotone: bool, n: int) -> None:
    """Halve every interval that might hold a lower value, until none is left. An end is a position and two parts."""
    count = len(best.value)
    ends = np.concatenate([np.broadcast_to(knots[:, None, None], (len(knots), 1, count)), parts], axis=1).swapaxes(0, 1)
    low, high = ends[:, :-1].reshape(3, -1), ends[:, 1:].reshape(3, -1)
    rows = np.tile(np.arange(count), len(knots) - 1)
    for depth in range(64):
        bound = _bound(low[1:], high[1:])
        if not monotone:  # Rises and falls may cancel unseen, as in a random walk: allow for them, less at each depth.
            bound -= np.abs(high[1:] - low[1:]).sum(axis=0) + (8 * 2 ** (-depth / 2) if depth < 6 else 0)
        kept = np.flatnonzero(bound < (best.value - _SLACK - 1e-14 * np.abs(best.value))[rows])
        kept = kept[high[0, kept] - low[0, kept] > 1e-13]
        # The bound never closes on a smooth minimum, so fewer and fewer intervals may go on once jumps stand apart.
        kept = _lowest_of_each_row(kept, rows, bound, max(4, int(2.0 ** (12 - depth) * math.sqrt(n))))
        if not len(kept):
            return
        rows, low, high = rows[kept], low.take(kept, axis=1), high.take(kept, axis=1)
        positions = midpoints(low[0], high[0])
        middle = np.vstack([positions, criterion(rows, positions)])
        best.offer(rows, middle[1] + middle[2], positions)
        rows, low, high = np.tile(rows, 2), np.hstack([low, middle]), np.hstack([middle, high])


def _lowest_of_each_row(kept: Integers, rows: Integers, bound: Array, most: int) -> Integers:
    """Of the intervals ``kept``, the ``most`` with the lowest bounds in each row."""
    if len(kept) <= most or np.bincount(rows[kept]).max() <= most:
        return kept
    kept = kept[np.lexsort((bound[kept], rows[kept]))]
    return kept[np.arange(len(kept)) - np.searchsorted(rows[kept], rows[kept]) < most]
