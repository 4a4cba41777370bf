"""Long models on orthogonal columns, summed a stretch of columns at a time, while that is in the first-level cache.

A *piece* is what one step adds from one stretch. The length of y across it takes the place of its coordinates.
"""

from typing import NamedTuple

import numpy as np

from sure_dist.families.subsets.lists.plan import Plan
from sure_dist.numerics.arrays import Array, Integers
from sure_dist.numerics.lanes import WIDTH, fma, load, splat, sqrt, store
from sure_dist.numerics.workspace import borrowing

_STRETCH = 96
_LEAST_MEAN_PIECE = 4  # Over fewer columns, a square root costs more than the cache saves.


class Pieces(NamedTuple):
    """Stretch s has the pieces from ``firsts[s]`` up to the next, and piece i the ``members`` from ``bounds[i]``.

    Each stretch in turn fills the first ``stretch`` lines. The next holds a zero, and the lengths follow it.
    """

    stretch: int
    firsts: Integers
    bounds: Integers
    members: Integers


def one_stretch(size: int) -> Pieces:
    """All ``size`` coordinates at once, with no pieces."""
    return Pieces(size, np.zeros(2, np.int64), np.zeros(1, np.int64), np.zeros(0, np.int64))


def in_pieces(plan: Plan, size: int) -> tuple[Plan, Pieces]:
    """An orthogonal ``plan`` turned to work on the lengths of pieces, or left as it is if that would not pay."""
    steps, (stretches, members) = plan.steps.copy(), np.divmod(plan.runs, _STRETCH * WIDTH)
    names = stretches * len(steps) + plan.owners()
    distinct, counts = np.unique(names, return_counts=True)
    if size <= 2 * _STRETCH or len(names) < _LEAST_MEAN_PIECE * len(distinct):
        return plan, one_stretch(size)
    homes, owners = np.divmod(distinct, len(steps))
    runs = (_STRETCH + 1 + np.argsort(owners, kind="stable")) * WIDTH
    bounds = np.searchsorted(np.sort(owners), np.arange(len(steps) + 1))
    steps["start"], steps["stop"] = bounds[:-1], bounds[1:]
    steps["line"] = np.append(_STRETCH * WIDTH, runs)[bounds[1:]]
    firsts = np.searchsorted(homes, np.arange(-(-size // _STRETCH) + 1))
    pieces = Pieces(_STRETCH, firsts, np.append(0, counts.cumsum()), members[np.argsort(names, kind="stable")])
    return plan._replace(steps=steps, runs=runs), pieces


@borrowing
def measure(bounds: Integers, members: Integers, first: int, end: int, lines: Array, out: int) -> None:
    """Write the length of each piece from ``first`` up to ``end`` to its line, counted from the offset ``out``."""
    for piece in range(np.uint64(first), np.uint64(end)):
        squares = others = splat(0.0)
        k, stop = bounds[piece], bounds[piece + np.uint64(1)]
        while k + 1 < stop:
            one, other = load(lines, members[np.uint64(k)]), load(lines, members[np.uint64(k + 1)])
            squares, others, k = fma(one, one, squares), fma(other, other, others), k + 2
        if k < stop:
            one = load(lines, members[np.uint64(k)])
            squares = fma(one, one, squares)
        store(lines, out + np.int64(piece) * WIDTH, sqrt(squares + others))
