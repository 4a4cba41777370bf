"""Shrinkage towards zero by one common factor, and its two classical comparators."""

import math
from typing import Any

import numpy as np

from sure_dist.families.base import Draws, Family, Fit
from sure_dist.numerics.arrays import Array, Flags, Integers
from sure_dist.numerics.jit import inline, kernel
from sure_dist.numerics.keys import Key
from sure_dist.numerics.lanes import WIDTH, Lanes, fma, lane_numbers, maximum, store_first
from sure_dist.numerics.rows import row_dot
from sure_dist.numerics.sampling import Noise
from sure_dist.numerics.streams import chi_square, normal_pair, open_stream

_TINY = 1e-300


class Shrinkage(Family):
    """The projection of y on the design, divided by 1 + s.

    With rank r and a = |Py|², SURE is least at the factor (1 - r/a)₊ (Tibshirani and Rosset, equation 27).
    """

    @property
    def offset(self) -> float:
        """The numerator in the factor (1 - offset/a)₊."""
        return float(self.dimension)

    def tune(self, y: Array) -> Fit:
        return Fit(*_tune(y, row_dot(y, y), self.offset))

    def anchor(self, centres: Array, variances: Array) -> Array:
        """The factor at the mean of a."""
        energy = row_dot(centres, centres) + self.dimension * variances
        return 1 - self.offset / np.maximum(energy, max(self.offset, _TINY))

    def oracle(self, centre: Array, noise: Noise) -> Array:
        energy = row_dot(centre[None], centre[None])
        return energy / (energy + self.dimension)

    def fixed(self, y: Array, choice: Array) -> tuple[Array, Array]:
        return choice[:, None, None] * y, self.dimension * choice[:, None]

    def stein(self, y: Array, fit: Fit) -> Array:
        """2·offset/a where the factor is positive, and 0 where the estimate is constant at zero."""
        return np.where(fit.df > 0, 2 * self.offset / np.maximum(row_dot(y, y), _TINY), 0.0)

    def has_shortcut(self, centres: Array, variance: float) -> Flags:
        return np.ones(len(centres), dtype=bool)

    def shortcut(self, centres: Array, variance: float, key: Key, replications: Integers, draws: int) -> Draws:
        lengths = np.sqrt(row_dot(centres, centres))
        anchors = self.anchor(centres, np.full(len(centres), variance))
        rank = float(self.dimension)
        return Draws(*_draw_radially(lengths, anchors, variance, rank, self.offset, key, replications, draws))

    def gaussian_cost(self) -> float:
        return 8e-9


class JamesStein(Shrinkage):
    """Positive-part James–Stein: the factor (1 - (r - 2)/a)₊, which is least squares for r ≤ 2."""

    @property
    def offset(self) -> float:
        return max(self.dimension - 2.0, 0.0)


class LeastSquares(Shrinkage):
    """The projection of y on the design. Nothing is tuned, so edf is 0."""

    @property
    def offset(self) -> float:
        return 0.0

    def oracle(self, centre: Array, noise: Noise) -> Any:
        return np.ones(1)


@inline
def _factor(energy: Lanes, offset: float) -> tuple[Lanes, Lanes]:
    """The share of y that is kept, and the s that gives it."""
    surplus = maximum(energy - offset, 0.0)
    return surplus / maximum(energy, _TINY), offset / surplus


@kernel
def _tune(y: Array, energies: Array, offset: float) -> tuple[Array, Array, Array]:
    rows, rank = y.shape
    estimate, df, tuning = np.empty((rows, rank)), np.empty(rows), np.empty(rows)
    for row in range(rows):
        factor, tuning[row] = _factor(energies[row], offset) if offset else (1.0, 0.0)
        df[row] = rank * factor
        for i in range(rank):
            estimate[row, i] = factor * y[row, i]
    return estimate, df, tuning


@kernel
def _draw_radially(
    lengths: Array,
    anchors: Array,
    variance: float,
    rank: float,
    offset: float,
    key: Key,
    replications: Integers,
    draws: int,
) -> tuple[Array, Array, Array]:
    """A draw enters only through its component along the centre and its squared length across it."""
    shape, scale = (len(lengths), draws), math.sqrt(variance)
    tunings, terms, dfs = np.empty(shape), np.empty(shape), np.empty(shape)
    for row in range(len(lengths)):
        for at in range(0, draws, WIDTH):
            normal, _, stream = normal_pair(open_stream(key, replications[row], 0, lane_numbers() + at))
            across = chi_square(stream, rank - 1)
            along = fma(normal, scale, lengths[row])
            factor, tuning = _factor(fma(along, along, variance * across), offset)
            term = (factor - anchors[row]) * (fma(along, normal / scale, across) - rank)
            store_first(tunings, row * draws + at, draws - at, tuning)
            store_first(terms, row * draws + at, draws - at, term)
            store_first(dfs, row * draws + at, draws - at, rank * factor)
    return tunings, terms, dfs
