"""An order statistic of the squares in each row, by quickselect in lanes."""

import numpy as np

from sure_dist.numerics.arrays import Array
from sure_dist.numerics.jit import inline, kernel
from sure_dist.numerics.lanes import WIDTH, lane, lane_numbers, load_first, select, splat, store_selected, total

_MARGIN = 0.25  # Rows are often alike, so the first pivots lie this share below and above the last row's answer.
_SAMPLE = 2**10  # For a long first row, this many of its values stand in for the last row.


@kernel
def largest_left_out(y: Array, size: int) -> Array:
    """The largest square in each row that is not among its ``size`` largest, or -1 if there is none.

    One pass piles up the squares between two pivots, and is repeated with wider ones if the answer is not among them.
    """
    count, length = y.shape
    out, piles, last = np.full(count, -1.0), np.empty((2, length + WIDTH)), 0.0
    if count and size < length and length > 4 * _SAMPLE:
        for i in range(_SAMPLE):
            piles[0, i] = y[0, i * length // _SAMPLE] ** 2
        last = _select(piles, _SAMPLE, size * _SAMPLE // length)
    for row in range(count if size < length else 0):
        low, high = last * (1 - _MARGIN), last * (1 + _MARGIN)
        while True:
            counted, left = splat(0.0), 0
            for at in range(0, length, WIDTH):
                value = load_first(y, row * length + at, length - at)
                square = value * value
                inside = (square >= low) & (square <= high) & (lane_numbers() < length - at)
                left += store_selected(piles, left, inside, square)
                counted = counted + select(square > high, 1.0, 0.0)
            above = int(total(counted))
            if above <= size < above + left or (low == 0 and high == np.inf):
                break
            low, high = (high, np.inf) if above > size else (0.0, low if high < np.inf else high)
        out[row] = last = _select(piles, left, size - above)
    return out


@inline
def _select(piles: Array, left: int, place: int) -> float:
    """The value with ``place`` others above it among the first ``left`` of ``piles``, whose two rows it overwrites.

    Each round splits them at a median of three, and the last few are ranked by counting.
    """
    here, there = 0, piles.shape[1]
    while left > WIDTH:
        a, b, c = piles.flat[here], piles.flat[here + left // 2], piles.flat[here + left - 1]
        pivot, larger, smaller = max(min(a, b), min(max(a, b), c)), 0, 0
        for at in range(0, left, WIDTH):
            value = load_first(piles, here + at, left - at)
            larger += store_selected(piles, there + larger, value > pivot, value)
            smaller += store_selected(piles, here + smaller, (value < pivot) & (lane_numbers() < left - at), value)
        if place < larger:
            here, there, left = there, here, larger
        elif place >= left - smaller:
            place, left = place - (left - smaller), smaller
        else:
            return pivot
    values, reached = load_first(piles, here, left), splat(0)
    for i in range(WIDTH):
        reached = select(values <= lane(values, i), reached + 1, reached)
    candidates, found = select(reached > place, values, 0.0), 0.0
    for i in range(WIDTH):
        found = max(found, lane(candidates, i))
    return found
