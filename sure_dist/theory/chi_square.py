"""The noncentral χ² law, for any degrees of freedom and noncentrality that a simulation can reach.

SciPy's own density underflows or loses its digits when either is in the millions.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import special

from sure_dist.numerics.arrays import Array

# The root of a χ² is a 1-Lipschitz function of a standard normal vector, so its tails are no heavier than a normal's.
_REACH = 9.5
_NEGLIGIBLE = 14.0

# Debye's polynomials u_k(t) = t^k·(polynomial in t²), highest power first (DLMF 10.41.10).
_DEBYE = (
    np.array([-5, 3]) / 24,
    np.array([385, -462, 81]) / 1152,
    np.array([-425425, 765765, -369603, 30375]) / 414720,
    np.array([185910725, -446185740, 349922430, -94121676, 4465125]) / 39813120,
)
_DEBYE_ORDER = 40


class Quadrature(NamedTuple):
    """Nodes, their distances from the mean (which subtraction would lose), and weights that add up to 1."""

    values: Array
    deviations: Array
    weights: Array


def quadrature(degrees: int, noncentrality: float, kink: float) -> Quadrature:
    """A rule for the mean of any function of a χ² that is smooth on each side of ``kink``.

    It is Gauss–Legendre in the root of the χ², whose density is a Poisson mixture of central ones.
    """
    root = math.sqrt(degrees + noncentrality)
    low = max(-_REACH, -root)
    split = min(max(math.sqrt(kink) - root, low), _REACH)
    nodes, weights = _legendre()
    pieces = [(start, stop - start) for start, stop in ((low, split), (split, _REACH)) if stop > start]
    shifts = np.concatenate([start + length * nodes for start, length in pieces])
    weights = np.concatenate([length * weights for _, length in pieces])
    values, deviations = (root + shifts) ** 2, shifts * (2 * root + shifts)

    counts, surplus, mixture = _poisson_rule(noncentrality / 2)
    shapes = degrees / 2 + counts
    terms = np.exp(_log_poisson(shapes, values[:, None] / 2, deviations[:, None] / 2 - surplus))
    weights *= (terms * (mixture * shapes)).sum(axis=1) / (root + shifts)
    return Quadrature(values, deviations, weights / weights.sum())


def density(value: Array, degrees: Array, noncentrality: Array) -> Array:
    """The density at a positive ``value``, for arrays of one shape. Below about 1e-40 it may be returned as 0."""
    out = np.zeros(value.shape)
    near = np.abs(np.sqrt(value) - np.sqrt(degrees + noncentrality)) < _NEGLIGIBLE
    value, shape, noncentrality = value[near], degrees[near] / 2, noncentrality[near]
    log_central = _log_poisson(shape, value / 2, value / 2 - shape) + np.log(shape / value)
    argument = np.sqrt(value * noncentrality)
    out[near] = np.exp(log_central - noncentrality / 2 + _log_bessel_series(shape - 1, argument))
    return out


def distribution(value: Array, degrees: Array, noncentrality: Array) -> Array:
    """P(χ² ≤ value)."""
    return special.chndtr(value, degrees, np.minimum(noncentrality, (np.sqrt(value) + _NEGLIGIBLE) ** 2))


@cache
def _legendre() -> tuple[Array, Array]:
    nodes, weights = np.polynomial.legendre.leggauss(64)
    return (nodes + 1) / 2, weights / 2


def _poisson_rule(mean: float) -> tuple[Array, Array, Array]:
    """Counts, their excess over ``mean``, and relative weights for a Poisson mean of a smooth function.

    Every count is used for a small mean. For a large one, two to a standard deviation lose less than rounding does.
    """
    if mean < 1e-300:
        return np.zeros(1), np.zeros(1), np.ones(1)
    spread = math.sqrt(mean)
    first = float(max(0, math.floor(mean - _REACH * spread)))
    steps = np.arange(0.0, mean - first + _REACH * spread + 16, max(1, int(spread / 2)) if first else 1)
    counts, surplus = first + steps, (first - mean) + steps
    logs = _log_poisson(counts + 1, np.array(mean), -surplus - 1)
    return counts, surplus, np.exp(logs - logs.max()) * (counts + 1)


def _log_poisson(count: Array, mean: Array, gap: Array) -> Array:
    """log(mean^count·exp(-mean)/count!) for count > 0, without cancellation. ``gap`` is mean - count."""
    ratio = gap / (mean + count)
    square = ratio * ratio
    series = ratio * (gap - 2 * count * square * (1 / 3 + square * (1 / 5 + square / 7)))
    deviance = np.where(square < 1e-4, series, gap - count * np.log(mean / count))
    stirling = 0.5 * np.log(2 * math.pi * count) + (1 - (1 / count) ** 2 / 30) / (12 * count)
    return -deviance - np.where(count > 200, stirling, special.gammaln(count + 1) + count * (1 - np.log(count)))


def _log_bessel_series(order: Array, argument: Array) -> Array:
    """The logarithm of the Bessel function I divided by the first term of its series."""
    out = np.zeros(order.shape)
    large = order >= _DEBYE_ORDER
    small = ~large & (argument > 1e-5)
    tiny = ~large & ~small
    out[tiny] = argument[tiny] ** 2 / (4 * order[tiny] + 4)
    v, z = order[small], argument[small]
    out[small] = np.log(special.ive(v, z)) + z - v * np.log(z / 2) + special.gammaln(v + 1)
    if large.any():
        v, square = order[large], (argument[large] / order[large]) ** 2
        rise = square / (1 + np.sqrt(1 + square))
        correction = _debye(v, 1 / (1 + rise)) / _debye(v, 1.0)
        out[large] = v * (rise - np.log1p(rise / 2)) + np.log(correction / np.sqrt(1 + rise))
    return out


def _debye(order: Array, t: Array | float) -> Array:
    series = np.zeros(order.shape)
    for coefficients in reversed(_DEBYE):
        series = (series + np.polyval(coefficients, t * t)) * (t / order)
    return 1 + series
