"""The threshold of least SURE for given rows, exactly.

Short rows are sorted, one to a lane. Long rows are split about pivots as in quicksort, but a part is dropped as soon
as a lower bound on SURE within it cannot beat the best value found, so the time is close to linear in n.
"""

from typing import NamedTuple

import numpy as np

from sure_dist.families.threshold.formulas import best_of_sorted, inverse_square, kept_sure
from sure_dist.numerics.arrays import Array
from sure_dist.numerics.jit import inline, kernel
from sure_dist.numerics.lanes import (
    WIDTH,
    any_lane,
    fma,
    lane,
    lane_numbers,
    load,
    load_first,
    maximum,
    minimum,
    select,
    splat,
    store,
    store_first,
    store_selected,
    total,
)
from sure_dist.numerics.sorting import BLOCK, sort_blocks
from sure_dist.numerics.workspace import aligned_lines, borrowing

_SHORT = 320  # The longest row for which a network is the quicker way.
_LEAF = 2 * WIDTH
_HUGE = 1e70  # Larger sizes count as this one, which is always kept, and whose fourth power is finite.


def best_thresholds(y: Array, garrote: bool) -> Array:
    """The threshold for each row of the C-contiguous ``y``."""
    n = y.shape[1]
    return _by_sorting(y, garrote) if n <= _SHORT else _by_splitting(y, garrote, *np.empty((2, n + WIDTH)))


@kernel
def _by_sorting(y: Array, garrote: bool) -> Array:
    rows, n = y.shape
    blocks = -(-n // BLOCK)
    out, sizes, inverses = np.empty(rows), aligned_lines(blocks * BLOCK), aligned_lines(blocks * BLOCK)
    for first in range(0, rows, WIDTH):
        for line in range(n if first + WIDTH <= rows else 0, blocks * BLOCK):
            store(sizes, line * WIDTH, splat(0.0))
        for row in range(min(WIDTH, rows - first)):
            for i in range(n):
                sizes[np.uint64(i * WIDTH + row)] = y[np.uint64(first + row), np.uint64(i)]
        for line in range(n):
            store(sizes, line * WIDTH, minimum(abs(load(sizes, line * WIDTH)), _HUGE))
        sort_blocks(sizes, blocks)
        store_first(out, first, rows - first, best_of_sorted(sizes, n, splat(0.0), garrote, inverses))
    return out


class _Part(NamedTuple):
    """The sizes strictly between ``low`` and ``high``, and the sums over the others that SURE needs there."""

    start: int
    length: int
    low: float
    high: float
    squares_below: float
    squares: float
    count_above: int
    inverses_above: float


@kernel
def _by_splitting(y: Array, garrote: bool, sizes: Array, spare: Array) -> Array:
    rows, n = y.shape
    out = np.empty(rows)
    for row in range(rows):
        for at in range(0, n, WIDTH):
            store(sizes, at, minimum(abs(load_first(y, row * n + at, n - at)), _HUGE))
        out[row] = best_of_unsorted(sizes, n, garrote, spare)
    return out


@inline
def best_of_unsorted(sizes: Array, n: int, garrote: bool, spare: Array) -> float:
    """The best threshold for ``n`` sizes, which are overwritten. Both arrays need room for ``n + WIDTH`` values."""
    waiting = [_Part(0, n, 0.0, np.inf, 0.0, 0.0, 0, 0.0)]
    best, least = 0.0, 2.0 * n
    while waiting:
        part = waiting.pop()
        if part.length == 0 or _bound(part, garrote) >= least:
            continue
        if part.length <= _LEAF:
            best, least = _try_each(sizes, part, garrote, best, least)
            continue
        pivot = _pivot(sizes, part)
        lower, upper, sure = _split(sizes, spare, part, pivot, garrote)
        if sure < least:
            best, least = pivot, sure
        lower_bound, upper_bound = _bound(lower, garrote), _bound(upper, garrote)
        if upper_bound < least:
            for at in range(0, upper.length, WIDTH):
                store_first(sizes, upper.start + at, upper.length - at, load(spare, at))
        lower_first = lower_bound < upper_bound
        waiting.append(upper if lower_first else lower)
        waiting.append(lower if lower_first else upper)
    return best


@inline
def _bound(part: _Part, garrote: bool) -> float:
    """A lower bound on SURE at the sizes in ``part``.

    In a narrow part, a size costs at least ``if_kept`` − ``high`` more if kept than if not. With t² = ``low`` + u, at
    least (``excess`` − length × u)/(``high`` − ``low``) are kept, and the sizes above the part cost ``slope`` × u more.
    The sum is linear in u until the first term is 0, so it is least at one end.
    """
    low, high = part.low * part.low, part.high * part.high
    if_kept = kept_sure(low, 1.0, inverse_square(part.high), garrote)
    inside = part.length * min(low, if_kept)
    if low < high <= if_kept:
        excess = max(part.squares - part.length * low, 0.0)
        slope = 2.0 * (low + 1.0) * part.inverses_above if garrote else float(part.count_above)
        inside = part.squares + excess * min((if_kept - high) / (high - low), slope / max(part.length, 1))
    return part.squares_below + inside + kept_sure(low, part.count_above, part.inverses_above, garrote)


@borrowing
def _pivot(sizes: Array, part: _Part) -> float:
    """Tukey's ninther of a size from each ninth of the part, at an offset that no usual order of data follows."""
    ninth = part.length // 9
    at = part.start + ((((part.length * 0x9E3779B9) & 0xFFFFFFFF) * ninth) >> 32)
    return _median(
        _median(sizes[at], sizes[at + 3 * ninth], sizes[at + 6 * ninth]),
        _median(sizes[at + ninth], sizes[at + 4 * ninth], sizes[at + 7 * ninth]),
        _median(sizes[at + 2 * ninth], sizes[at + 5 * ninth], sizes[at + 8 * ninth]),
    )


@inline
def _median(a: float, b: float, c: float) -> float:
    return maximum(minimum(a, b), minimum(maximum(a, b), c))


@borrowing
def _split(sizes: Array, spare: Array, part: _Part, pivot: float, garrote: bool) -> tuple[_Part, _Part, float]:
    """The parts below and above ``pivot``, and SURE at it. The lower stays in place; the upper goes to ``spare``."""
    lows, highs, low_squares, high_squares, high_inverses = 0, 0, splat(0.0), splat(0.0), splat(0.0)
    next_part = load(sizes, part.start + part.length)  # The stores below may run on into it.
    for at in range(0, part.length, WIDTH):
        left = part.length - at
        size = load(sizes, part.start + at)
        if left < WIDTH:  # The lanes past the end go to neither side.
            size = select(lane_numbers() < left, size, pivot)
        is_low, is_high = size < pivot, size > pivot
        lows += store_selected(sizes, part.start + lows, is_low, size)
        highs += store_selected(spare, highs, is_high, size)
        low_squares = select(is_low, fma(size, size, low_squares), low_squares)
        high_squares = select(is_high, fma(size, size, high_squares), high_squares)
        if garrote:
            high_inverses += select(is_high, inverse_square(size), 0.0)
    store(sizes, part.start + part.length, next_part)
    ties, squares, count = part.length - lows - highs, total(low_squares), part.count_above + highs
    below = part.squares_below + squares + ties * pivot * pivot
    inverses = part.inverses_above + total(high_inverses)
    with_ties = inverses + ties * inverse_square(pivot)
    return (
        _Part(part.start, lows, part.low, pivot, part.squares_below, squares, count + ties, with_ties),
        _Part(part.start + lows, highs, pivot, part.high, below, total(high_squares), *part[-2:]),
        below + kept_sure(pivot * pivot, count, inverses, garrote),
    )


@borrowing
def _try_each(sizes: Array, part: _Part, garrote: bool, best: float, least: float) -> tuple[float, float]:
    stop = part.start + part.length
    for at in range(part.start, stop, WIDTH):
        threshold = load_first(sizes, at, stop - at)
        below, count, inverses = splat(part.squares_below), splat(float(part.count_above)), splat(part.inverses_above)
        for i in range(part.start, stop):
            size = sizes[np.uint64(i)]
            kept = threshold < size
            below, count = select(kept, below, below + size * size), select(kept, count + 1.0, count)
            if garrote:
                inverses = select(kept, inverses + inverse_square(size), inverses)
        sure = below + kept_sure(threshold * threshold, count, inverses, garrote)
        if any_lane((sure < least) & (lane_numbers() < stop - at)):
            for i in range(min(WIDTH, stop - at)):
                if lane(sure, i) < least:
                    best, least = lane(threshold, i), lane(sure, i)
    return best, least
