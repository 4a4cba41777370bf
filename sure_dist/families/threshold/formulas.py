"""The estimate, df and SURE of both rules, in lanes. ``garrote`` chooses the rule.

With s = t², a coordinate y adds y² to SURE if |y| ≤ t. Otherwise it adds s + 2 under soft thresholding, and
s(s + 2)/y² + 2 under the garrote. Both grow with t, so the minimum lies at t = 0 or at one of the |y|.
"""

import numpy as np

from sure_dist.families.rules import adaptive_soft, soft
from sure_dist.numerics.arrays import Array
from sure_dist.numerics.jit import inline
from sure_dist.numerics.lanes import WIDTH, Lanes, fma, load, maximum, minimum, select, splat, store


@inline
def estimate_and_df(value: Lanes, threshold: Lanes, garrote: bool) -> tuple[Lanes, Lanes]:
    kept = abs(value) > threshold
    if garrote:
        ratio = threshold / value
        return adaptive_soft(value, threshold), select(kept, fma(ratio, ratio, 1.0), 0.0)
    return soft(value, threshold), select(kept, 1.0, 0.0)


@inline
def add_terms(
    sums: tuple[Lanes, Lanes, Lanes], value: Lanes, error: Lanes, threshold: Lanes, anchor: Lanes, garrote: bool
) -> tuple[Lanes, Lanes, Lanes]:
    """Add a coordinate to ⟨estimate at ``threshold`` - estimate at ``anchor``, error⟩, and to the df at each."""
    tuned, tuned_df = estimate_and_df(value, threshold, garrote)
    fixed, fixed_df = estimate_and_df(value, anchor, garrote)
    return fma(tuned - fixed, error, sums[0]), sums[1] + tuned_df, sums[2] + fixed_df


@inline
def inverse_square(size: Lanes) -> Lanes:
    """1/size², small enough for sums of it to stay finite."""
    return 1.0 / maximum(size * size, 1e-290)


@inline
def kept_sure(square: Lanes, count: Lanes, inverses: Lanes, garrote: bool) -> Lanes:
    """What ``count`` kept coordinates add to SURE at t² = ``square``. ``inverses`` is their sum of 1/y²."""
    if garrote:
        return fma(square * (square + 2.0), inverses, 2.0 * count)
    return (square + 2.0) * count


@inline
def best_of_sorted(sizes: Array, count: int, floor: Lanes, garrote: bool, inverses: Array) -> Lanes:
    """In each lane, the threshold of least SURE, among 0 and the ``count`` decreasing ``sizes``, not below ``floor``.

    The sums run upward, so that huge sizes cannot round away the differences that matter. Among tied sizes, all but
    the first are charged for keeping some of the others, which never makes them win. ``inverses`` is work space.
    """
    if garrote:
        above = splat(0.0)
        for line in range(count):
            store(inverses, line * WIDTH, above)
            above += inverse_square(load(sizes, line * WIDTH))
    best, least, below = splat(0.0), select(floor > 0.0, np.inf, 2.0 * count), splat(0.0)
    for line in range(count - 1, -1, -1):
        size = maximum(load(sizes, line * WIDTH), floor)  # Raising a size that is never kept adds a constant.
        square = size * size
        below += square
        sure = below + kept_sure(square, float(line), load(inverses, line * WIDTH), garrote)
        best, least = select(sure < least, size, best), minimum(sure, least)
    return best
