"""Probabilities and moments of g(W, t) for W ~ N(m, 1), m ≥ 0 and a fixed threshold t. All arguments broadcast.

The moments have closed forms, but these cancel: for the adaptive rule by a factor t⁴. Integrals of terms that are all
positive keep their relative accuracy at any m and t.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from sure_dist.numerics.arrays import Array
from sure_dist.theory.normal import normal_density, normal_mass
from sure_dist.theory.thresholding.quadrature import integrate
from sure_dist.theory.thresholding.shapes import Shape


def deletion(mean: Array, threshold: Array) -> Array:
    """P(|W| ≤ t)."""
    return normal_mass(-threshold - mean, 2 * threshold)


def mean_shrinkage(shape: Shape, mean: Array, threshold: Array) -> Array:
    """E[W − g], which is minus the bias."""
    deleted = _partial_mean(lambda w, z, m: w * _unpaired(w, m), mean, 0, threshold, mean)
    kept = _partial_mean(
        lambda w, z, m, t: shape.shrinkage(w, t) * _unpaired(w, m), mean, threshold, np.inf, mean, threshold
    )
    return deleted + kept


def mean_estimate(shape: Shape, mean: Array, threshold: Array) -> Array:
    """E g."""
    return _partial_mean(
        lambda w, z, m, t: shape.value(z - (t - m), t) * _unpaired(w, m), mean, threshold, np.inf, mean, threshold
    )


def mean_square(shape: Shape, mean: Array, threshold: Array, centre: Array, offset: Array) -> Array:
    """E (g − centre)². The caller supplies ``offset`` = m − centre, as either may be tiny beside m."""

    def kept(w: Array, z: Array, m: Array, t: Array, centre: Array, offset: Array) -> Array:
        value = shape.value(z - (t - m), t)
        error = np.where(centre < offset, value - centre, z + (offset - shape.shrinkage(w, t)))
        return error**2 + (value + centre) ** 2 * np.exp(-2 * w * m)

    beyond = _partial_mean(kept, mean, threshold, np.inf, mean, threshold, centre, offset)
    return centre**2 * deletion(mean, threshold) + beyond


def _unpaired(w: Array, mean: Array) -> Array:
    """1 − φ(w + m)/φ(w − m): the share of the density at w that the density at −w does not cancel in an odd moment."""
    return -np.expm1(-2 * w * mean)


def _partial_mean(
    function: Callable[..., Array], mean: Array, start: ArrayLike, stop: ArrayLike, *arguments: Array
) -> Array:
    """E[``function(W, W − m, *arguments)``; start < W < stop]."""
    shape = np.broadcast(mean, start, stop, *arguments).shape
    mean, first, last, *rest = (array.ravel() for array in np.broadcast_arrays(mean, start, stop, *arguments))
    # Steps from the likeliest point of the interval keep both w and w − m accurate.
    peak = np.clip(mean, first, last)
    distance = np.abs(peak - mean)
    reach = np.where(distance < 39, 90 / (np.sqrt(distance**2 + 90) + distance), 0)  # The density falls by exp(−45).
    edges = np.column_stack([np.maximum(first - peak, -reach), np.minimum(last - peak, reach)])

    def integrand(step: Array, w: Array, z: Array, *rest: Array) -> Array:
        return function(w + step, z + step, *rest) * normal_density(z + step)

    return integrate(integrand, edges, [peak, peak - mean, *rest]).reshape(shape)
