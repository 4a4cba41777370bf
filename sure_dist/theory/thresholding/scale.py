"""Means over S = σ̂/σ, which is √(χ²_d/d) for d residual degrees of freedom, or 1 if the variance is known.

All of them come from quadrature on the density. SciPy's χ² and noncentral t distribution functions would serve for
some, but the first loses digits at millions of degrees of freedom, and the second can be NaN in the tails.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaln

from sure_dist.numerics.arrays import Array
from sure_dist.theory.thresholding.quadrature import integrate

_BULK, _WHOLE = 36.0, 730.0  # Each tail beyond the bulk has a mass below exp(−36); beyond the whole, it underflows.
_CLIFF = np.array([-38.5, -8.5, 8.5, 38.5])  # The same two ranges for a standard normal.
_POINTS_AT_ONCE = 4096


class Scale:
    """The law of S. ``degrees`` is None for known variance."""

    def __init__(self, degrees: Array | None) -> None:
        self.degrees = degrees
        self.least = self.low = self.high = self.most = np.ones(())
        if degrees is not None:
            (self.low, self.high), (self.least, self.most) = _range(degrees, _BULK), _range(degrees, _WHOLE)
            self._log_peak = _log_density_at_one(degrees)

    def mean(
        self,
        function: Callable[..., Array],
        *arguments: ArrayLike,
        breaks: Sequence[ArrayLike] = (),
        ceiling: ArrayLike = 1.0,
    ) -> Array:
        """E ``function(S, *arguments)``, for a function between 0 and about ``ceiling``. All arrays broadcast.

        ``breaks`` are the values of S at its kinks and around its cliffs.
        """
        if self.degrees is None:
            return function(np.ones(()), *np.broadcast_arrays(*arguments))

        def weighted(s: Array, degrees: Array, log_peak: Array, *rest: Array) -> Array:
            excess = s - 1
            density = np.exp((degrees - 1) * np.log(s) - degrees * excess * (1 + excess / 2) + log_peak)
            return density * function(s, *rest)

        def edges(start: Array, stop: Array, marks: Array) -> Array:
            return np.sort(np.clip(np.vstack([start, marks, stop]), start, stop).T)

        ranges = (self.least, self.low, self.high, self.most)
        arrays = np.broadcast_arrays(*ranges, ceiling, *breaks, self.degrees, self._log_peak, *arguments)
        result = np.empty(arrays[0].size)
        for at in range(0, len(result), _POINTS_AT_ONCE):
            part = slice(at, at + _POINTS_AT_ONCE)
            table = np.array([array.flat[part] for array in arrays])
            (least, low, high, most, top), marks, columns = np.split(table, [5, 5 + len(breaks)])
            total = integrate(weighted, edges(low, high, marks), list(columns))
            if (small := total < 1e11 * math.exp(-_BULK) * top).any():  # Only then do the tails of S show.
                gap = np.full((len(total), 1), np.nan)
                tails = np.hstack([edges(least, low, marks), gap, edges(high, most, marks)])
                total[small] = integrate(weighted, tails[small], list(columns[:, small]), total[small])
            result[part] = total
        return result.reshape(arrays[0].shape)

    def cliff(self, threshold: Array, reaching: Callable[[float], Array]) -> list[Array]:
        """Breaks for a function of Φ(z) or φ(z), where z grows with t = τS, at most as fast, and t = ``reaching(z)``.

        They are needed only where z can sweep past in a small part of the range of S; elsewhere they are 0.
        """
        steep = threshold * (self.high - self.low) > 30
        if not steep.any():
            return []
        return [np.where(steep, reaching(z) / np.where(steep, threshold, 1), 0) for z in _CLIFF]


def _range(degrees: Array, exponent: float) -> tuple[Array, Array]:
    """The two s at which Chernoff's bound on a tail, exp(−d(s² − 1 − log s²)/2), is exp(−exponent)."""
    level = 2 * exponent / degrees
    reach = level + np.sqrt(2 * level)
    log_square = np.array([-reach, np.log1p(reach)])
    for _ in range(4):  # Newton's steps approach both roots from outside.
        slope = np.expm1(log_square)
        log_square -= (slope - log_square - level) / slope
    low, high = np.maximum(np.exp(log_square / 2), 1e-300)
    return low, high


def _log_density_at_one(degrees: Array) -> Array:
    """log(2·a^a·exp(−a)/Γ(a)) for a = d/2. Stirling's series takes over where these terms would cancel."""
    a = degrees / 2
    series = np.log(a / (2 * np.pi)) / 2 - (1 / 12 - (1 / 360 - 1 / (1260 * a**2)) / a**2) / a
    return math.log(2) + np.where(a < 50, a * np.log(a) - a - gammaln(a), series)
