"""Shrinkage towards zero by one common factor, and its two classical comparators."""

import math

import numpy as np

from sure_dist.families.base import Draws, Family, Fit
from sure_dist.numerics.arrays import Array, Flags, Integers
from sure_dist.numerics.elementary import log
from sure_dist.numerics.jit import inline, kernel
from sure_dist.numerics.keys import Key
from sure_dist.numerics.lanes import WIDTH, Lanes, fma, load, load_first, maximum, splat, store_first, total
from sure_dist.numerics.rows import row_dot
from sure_dist.numerics.sampling import Noise
from sure_dist.numerics.streams import Stream, chi_square, normal_pair, open_stream, uniform

_TINY = 1e-300
_FEW_DEGREES = 32  # Up to here, a χ² comes from one product of uniforms.


class Shrinkage(Family):
    """The projection of y on the design, divided by 1 + s.

    With rank r and a = |Py|², SURE is least at the factor (1 - r/a)₊ (Tibshirani and Rosset, equation 27).
    """

    @property
    def offset(self) -> float:
        """The numerator in the factor (1 - offset/a)₊."""
        return float(self.dimension)

    def tune(self, y: Array) -> Fit:
        fit = Fit(np.empty_like(y), np.empty(len(y)), np.empty(len(y)))
        _tune(y, self.offset, fit.estimate, fit.df, fit.tuning)
        return fit

    def anchor(self, centres: Array, variances: Array) -> Array:
        """The factor at the mean of a."""
        energy = row_dot(centres, centres) + self.dimension * variances
        return 1 - self.offset / np.maximum(energy, max(self.offset, _TINY))

    def oracle(self, centre: Array, noise: Noise) -> Array:
        energy = row_dot(centre[None], centre[None])
        return energy / (energy + self.dimension)

    def fixed(self, y: Array, choice: Array) -> tuple[Array, Array]:
        return (choice[:, None] * y.reshape(len(y), -1)).reshape(y.shape), self.dimension * choice[:, None]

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

    def oracle(self, centre: Array, noise: Noise) -> Array:
        return np.ones(1)

    def shortcut(self, centres: Array, variance: float, key: Key, replications: Integers, draws: int) -> Draws:
        zeros = np.zeros((len(centres), draws))
        return Draws(zeros, zeros, zeros + self.dimension)


@inline
def _factor(energy: Lanes, offset: float) -> tuple[Lanes, Lanes]:
    """The share of y that is kept, and the s that gives it."""
    surplus = maximum(energy - offset, 0.0)
    return surplus / maximum(energy, _TINY), offset / surplus


@kernel
def _tune(y: Array, offset: float, estimate: Array, df: Array, tuning: Array) -> None:
    rows, rank = y.shape
    for row in range(rows):
        sums, stop = splat(0.0), (row + 1) * rank
        for at in range(row * rank, stop, WIDTH):
            values = load_first(y, at, stop - at)
            sums = fma(values, values, sums)
        factor, tuning[row] = _factor(total(sums), offset) if offset else (1.0, 0.0)
        df[row] = rank * factor
        for at in range(row * rank, stop, WIDTH):
            store_first(estimate, at, stop - at, factor * load_first(y, at, stop - at))


@inline
def _squared_length(stream: Stream, spare_normal: Lanes, degrees: float) -> Lanes:
    """χ², without rejection where the degrees are few: each two of them are -2 log U."""
    if degrees > _FEW_DEGREES:
        return chi_square(stream, degrees)
    product = splat(1.0)
    for _ in range(int(degrees) // 2):
        unit, stream = uniform(stream)
        product = product * unit
    return fma(spare_normal * (degrees % 2), spare_normal, -2.0 * log(product))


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
    shape, size, scale = (len(lengths), draws), len(lengths) * draws, math.sqrt(variance)
    tunings, terms, dfs = np.empty(shape), np.empty(shape), np.empty(shape)
    # Each draw has its own stream, so the lanes run on from one centre into the next.
    addresses, settings, row, draw = np.zeros((2, WIDTH), np.int64), np.zeros((2, WIDTH)), 0, 0
    for at in range(0, size, WIDTH):
        for slot in range(min(WIDTH, size - at)):
            addresses[0, slot], addresses[1, slot] = replications[row], draw
            settings[0, slot], settings[1, slot] = lengths[row], anchors[row]
            row, draw = (row, draw + 1) if draw + 1 < draws else (row + 1, 0)
        normal, spare, stream = normal_pair(open_stream(key, load(addresses, 0), 0, load(addresses, WIDTH)))
        along, across = fma(normal, scale, load(settings, 0)), _squared_length(stream, spare, rank - 1)
        factor, tuning = _factor(fma(along, along, variance * across), offset)
        term = (factor - load(settings, WIDTH)) * (fma(along, normal / scale, across) - rank)
        store_first(tunings, at, size - at, tuning)
        store_first(terms, at, size - at, term)
        store_first(dfs, at, size - at, rank * factor)
    return tunings, terms, dfs
