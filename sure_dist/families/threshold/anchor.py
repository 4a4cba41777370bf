"""A quick guess at the threshold that SURE will pick about a centre, for the bootstrap's control variate.

If the sizes |y| have mean density f and T(t) of them exceed t, the mean of SURE has the slope 2(tT - f) under soft
thresholding, and 4(t(t² + 1)R - f) under the garrote, with R the integral of f/y² beyond t. Here f is taken on a grid.
"""

import math

import numpy as np

from sure_dist.numerics.arrays import Array
from sure_dist.numerics.jit import inline, kernel
from sure_dist.numerics.lanes import WIDTH, fma, load, store

_STEP = 1 / 16
_THRESHOLDS = 96  # Grid points: for thresholds,
_MEANS = 128  # for means, beyond which a coordinate is always kept,
_SIZES = 192  # and for sizes.


@kernel
def anchors(centres: Array, variances: Array, garrote: bool) -> Array:
    out, weights, density = np.empty(len(centres)), np.empty(_MEANS + 1), np.empty(_SIZES)
    bell, bell_variance = np.empty(_SIZES + 2 * _MEANS), np.nan
    for row in range(len(centres)):
        if variances[row] != bell_variance:
            bell_variance = variances[row]
            spread = max(math.sqrt(bell_variance), _STEP)
            for i in range(len(bell)):
                bell[i] = math.exp(-0.5 * ((i - _MEANS) * _STEP / spread) ** 2) / (spread * math.sqrt(2 * math.pi))
        far = _bin(centres[row], garrote, weights)
        for i in range(_SIZES):
            density[i] = 0.0
        for point in range(_MEANS + 1):
            if weights[point]:
                for at in range(0, _SIZES, WIDTH):
                    folded = load(bell, _MEANS + at - point) + load(bell, _MEANS + at + point)
                    store(density, at, fma(folded, weights[point], load(density, at)))
        out[row] = _least(density, far, garrote)
    return out


@inline
def _bin(centre: Array, garrote: bool, weights: Array) -> float:
    """Share each mean between its two grid points. Returns T or R for the means beyond the grid."""
    for point in range(_MEANS + 1):
        weights[point] = 0.0
    zeros, far = 0, 0.0
    for i in range(len(centre)):
        position = abs(centre[i]) / _STEP
        if position == 0:
            zeros += 1
        elif position < _MEANS:
            point = int(position)
            weights[point] += point + 1 - position
            weights[point + 1] += position - point
        else:
            far += 1 / centre[i] ** 2 if garrote else 1.0
    weights[0] += zeros
    return far


@inline
def _least(density: Array, beyond: float, garrote: bool) -> float:
    """Integrate the slope down from the largest threshold, and take the root of it where the integral is least."""
    best, least, level, slope = 0.0, np.inf, 0.0, 0.0
    for point in range(_SIZES - 2, -1, -1):
        t, mass, last = point * _STEP, (density[point] + density[point + 1]) * _STEP / 2, slope
        beyond += mass / (max(t, 1e-9) * (t + _STEP)) if garrote else mass
        slope = t * (t * t + 1 if garrote else 1.0) * beyond - density[point]
        if point == _THRESHOLDS:
            best, least = t, 0.0
        elif point < _THRESHOLDS:
            if slope <= 0 < last:
                share = last / (last - slope)
                if level - share * last / 2 < least:
                    best, least = t + (1 - share) * _STEP, level - share * last / 2
            level -= (slope + last) / 2
    return best
