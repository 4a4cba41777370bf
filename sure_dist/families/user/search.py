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
from sure_dist.families.user.positions import MAX_GAP, midpoints
from sure_dist.numerics.arrays import Array, Flags, Integers
from sure_dist.numerics.jit import kernel

Criterion: TypeAlias = Callable[[Integers, Array], Array]
"""The two parts (2 × rows) for the given rows, each at its own position."""

UNSEEN = 8.0  # In units of σ²: how far rises and falls that cancel, as of a few values' df, can hide a dip.

_SLACK = 1e-8  # In units of σ²: an interval is dropped once it cannot hold a value lower by this much.
_NEAR = 0.02  # Several times as far as branch and bound stays from a smooth minimum.
_SHALLOW = 1e-3  # In units of σ²: a dip that can be no deeper than this gets no points of its own.
_DOUBT = 16  # A dip may be this many times as deep as two parabolas through the points around it are apart.
_FINEST = 1e-3  # The least distance between points that is halved in search of a dip.


class Plan(NamedTuple):
    """``knots`` are positions from −∞ to ∞, close enough to show the local minima of typical smooth criteria.

    ``jump`` is a position at which the criterion was seen to jump, if there is any. It is ``rough`` if it has a jump
    or a kink, either of which can make a minimum between knots. ``smooth`` is the user's word that it has neither.
    """

    knots: Array
    monotone: bool
    jump: float | None = None
    rough: bool = False
    smooth: bool = False


def minimise(criterion: Criterion, count: int, plan: Plan, n: int, typical: bool = False) -> Array:
    """The position of the least value for each of ``count`` rows of length ``n``; the lowest one, in a tie.

    A ``typical`` criterion, such as a mean over many data sets, has no dips but those that show at the knots.
    """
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

    rows, points = np.repeat(np.arange(count), len(knots)), np.empty((3, count * len(knots)))
    points[0], points[1:] = np.tile(knots, count), parts.transpose(1, 2, 0).reshape(2, -1)
    if not typical:
        rows, points = _fill_in(criterion, rows, points, best, plan.monotone)

    # Each point that is lower than its neighbours gives a bracket.
    values, first, last = points[1] + points[2], points[0] == -math.inf, points[0] == math.inf
    centre = np.flatnonzero((first | (values < np.roll(values, 1))) & (last | (values <= np.roll(values, -1))))
    rows, around = rows[centre], np.array([centre - ~first[centre], centre, centre + ~last[centre]])
    if plan.monotone:
        hopeful = _bound(points[1:, around[0]], points[1:, around[2]]) - UNSEEN < best.value[rows]
        rows, around = rows[hopeful], around[:, hopeful]

    positions = points[0, around]
    centres = points[0, around[1] + first[around[1]] - last[around[1]]]
    best.refine(criterion, rows, Brackets(centres, positions[::2], positions, values[around]), plan.smooth)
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


def _fill_in(
    criterion: Criterion, rows: Integers, points: Array, best: _Best, monotone: bool
) -> tuple[Integers, Array]:
    """Add the points that each row needs to show its own dips. They are in order, by row and then by position.

    A point is a position and two parts. The knots suit typical data, but one rare value can make a dip between or
    beyond them. So an interval that might hold a lower value is halved while it is wide and the row moves in it, and
    while the points around it are too far from a parabola to rule that out. Even parts that are ``monotone`` for
    typical data need not be so for a rare value.
    """
    lows = np.flatnonzero(points[0] < math.inf)
    for depth in range(64):
        lows = lows[_unresolved(points, lows, best.value[rows[lows]], monotone, depth == 0)]
        positions = midpoints(points[0, lows], points[0, lows + 1])
        inside = (points[0, lows] < positions) & (positions < points[0, lows + 1])
        if not len(lows := lows[inside]):
            break
        middle = np.vstack([positions[inside], criterion(rows[lows], positions[inside])])
        best.offer(rows[lows], middle[1] + middle[2], middle[0])
        rows, points = np.insert(rows, lows + 1, rows[lows]), np.insert(points, lows + 1, middle, axis=1)
        # The neighbours of the halves are judged again, as they have a new point around them.
        lows = np.unique((lows + np.arange(len(lows)) + np.arange(-1, 3)[:, None]).clip(0, len(rows) - 1))
        lows = lows[points[0, lows] < math.inf]
    return rows, points


@kernel
def _unresolved(points: Array, lows: Integers, least: Array, monotone: bool, at_knots: bool) -> Flags:
    """Whether the interval above each of the points ``lows`` may hide a value below its ``least``."""
    out, x, one, other = np.zeros(len(lows), dtype=np.bool_), points[0], points[1], points[2]
    for index in range(len(lows)):
        low, high = lows[index], lows[index] + 1
        gap, moved = x[high] - x[low], abs(one[high] - one[low]) + abs(other[high] - other[low])
        bound = min(one[low], one[high]) + min(other[low], other[high]) - UNSEEN - (0.0 if monotone else moved)
        if gap < _FINEST or bound > least[index] - _SHALLOW:
            continue
        if gap > 1.001 * MAX_GAP:  # A part that rises and falls may be back where it was, but hardly at two points.
            out[index] = moved > _SHALLOW or at_knots
            continue
        start, end = one[low] + other[low], one[high] + other[high]
        slope = (end - start) / gap
        before = (slope - (start - one[low - 1] - other[low - 1]) / (x[low] - x[low - 1])) / (x[high] - x[low - 1])
        after = ((one[high + 1] + other[high + 1] - end) / (x[high + 1] - x[high]) - slope) / (x[high + 1] - x[low])
        apart = abs(after - before) * gap**2 / 4
        out[index] = apart > _SHALLOW and min(start, end) - _DOUBT * apart < least[index]
    return out


def _branch_and_bound(criterion: Criterion, knots: Array, parts: Array, best: _Best, monotone: bool, n: int) -> None:
    """Halve every interval that might hold a lower value, until none is left. An end is a position and two parts."""
    count = len(best.value)
    ends = np.concatenate([np.broadcast_to(knots[:, None, None], (len(knots), 1, count)), parts], axis=1).swapaxes(0, 1)
    low, high = ends[:, :-1].reshape(3, -1), ends[:, 1:].reshape(3, -1)
    rows = np.tile(np.arange(count), len(knots) - 1)
    for depth in range(64):
        bound = _bound(low[1:], high[1:])
        if not monotone:  # Rises and falls may cancel unseen, as in a random walk: allow for them, less at each depth.
            bound -= np.abs(high[1:] - low[1:]).sum(axis=0) + (UNSEEN * 2 ** (-depth / 2) if depth < 6 else 0)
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
