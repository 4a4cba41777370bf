"""Shrinkage towards zero by one common factor, and its two classical comparators."""

import numpy as np

from sure_dist.families.base import Drawn, Draws, Family, Fit, Tiles
from sure_dist.families.resampling import gaussian_noise
from sure_dist.families.tiles import TiledDraws, drawn, report
from sure_dist.numerics.arrays import Array, Flags, Integers
from sure_dist.numerics.jit import inline, kernel
from sure_dist.numerics.keys import Key
from sure_dist.numerics.lanes import WIDTH, Lanes, fma, load, load_first, maximum, select, splat, store_first, total
from sure_dist.numerics.rows import row_dot
from sure_dist.numerics.sampling import Noise

_TINY = 1e-300
_FEW_COORDINATES = 8  # So many normals cost no more than one χ².


class Shrinkage(Family):
    """The projection of y on the design, divided by 1 + s.

    With rank r and a = |Py|², SURE is least at the factor (1 - r/a)₊ (Tibshirani and Rosset, equation 27).
    """

    stein_is_unbiased = True

    @property
    def offset(self) -> float:
        """The numerator in the factor (1 - offset/a)₊."""
        return float(self.dimension)

    def tune(self, y: Array) -> Fit:
        fit = Fit(np.empty_like(y), np.empty(len(y)), np.empty(len(y)))
        _tune(y, row_dot(y, y), self.offset, fit.estimate, fit.df, fit.tuning)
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

    def which_shortcut(self, centres: Array, draws: int) -> Flags:
        return np.full(len(centres), self.dimension > _FEW_COORDINATES)

    def shortcut(self, centres: Array, variance: float, key: Key, replications: Integers, draws: int) -> Drawn:
        """A draw enters only through its component along the centre and its length across it."""
        plane, variances = np.zeros((len(centres), 2)), np.full(len(centres), variance)
        plane[:, 0] = np.sqrt(row_dot(centres, centres))
        noise = gaussian_noise(key, replications, variance, 2, gathered={1: self.dimension - 1})
        return TiledDraws(self.scan, plane, self.anchor(plane, variances), variances, noise, draws)

    def can_scan(self, centres: Array) -> Flags:
        return np.ones(len(centres), dtype=bool)

    def scan(self, tiles: Tiles) -> None:
        _scan(*tiles, float(self.dimension), self.offset)

    def scan_rows(self, centres: Array, anchors: Array, variances: Array, noise: Array) -> Draws:
        out = np.empty((3, *noise.shape[:2]))
        _scan_rows(np.ascontiguousarray(centres), anchors, variances, noise, self.offset, out)
        return Draws(*out)

    def gaussian_cost(self) -> float:
        return 8e-9


class JamesStein(Shrinkage):
    """Positive-part James–Stein: the factor (1 - (r - 2)/a)₊, which is least squares for r ≤ 2."""

    @property
    def offset(self) -> float:
        return max(self.dimension - 2.0, 0.0)


class LeastSquares(Shrinkage):
    """The projection of y on the design. Nothing is tuned, so edf is 0."""

    needs_design = True
    tunes = False

    @property
    def offset(self) -> float:
        return 0.0

    def oracle(self, centre: Array, noise: Noise) -> Array:
        return np.ones(1)


@inline
def _factor(energy: Lanes, offset: float) -> tuple[Lanes, Lanes]:
    """The share of y that is kept, and the s that gives it."""
    surplus = maximum(energy - offset, 0.0)
    return select(offset > 0, surplus / maximum(energy, _TINY), 1.0), select(offset > 0, offset / surplus, 0.0)


@inline
def _outcome(energy: Lanes, covariance: Lanes, anchor: Lanes, rank: float, offset: float) -> tuple[Lanes, Lanes, Lanes]:
    """The fields of ``Draws``, from |y|² and ⟨y, noise⟩/variance."""
    factor, tuning = _factor(energy, offset)
    return tuning, (factor - anchor) * (covariance - rank), rank * factor


@kernel
def _tune(y: Array, energies: Array, offset: float, estimate: Array, df: Array, tuning: Array) -> None:
    rows, rank = y.shape
    for at in range(0, rows, WIDTH):
        factors, tunings = _factor(load_first(energies, at, rows - at), offset)
        store_first(df, at, rows - at, factors)
        store_first(tuning, at, rows - at, tunings)
    for row in range(rows):
        factor = df[row]
        df[row] = rank * factor
        for i in range(rank):
            estimate[row, i] = factor * y[row, i]


@kernel
def _scan(
    centres: Array, anchors: Array, variances: Array, noise: Array, found: Array, rank: float, offset: float
) -> None:
    tiles, steps, dimension, _ = noise.shape
    for tile in range(tiles):
        anchor, precision = load(anchors, tile * WIDTH), 1.0 / load(variances, tile * WIDTH)
        for step in range(steps):
            energy = product = splat(0.0)
            for i in range(dimension):
                y, error = drawn(centres, noise, tile, step, i)
                energy, product = fma(y, y, energy), fma(y, error, product)
            tuning, term, df = _outcome(energy, product * precision, anchor, rank, offset)
            report(found, tile, step, tuning, term, df)


@kernel
def _scan_rows(centres: Array, anchors: Array, variances: Array, noise: Array, offset: float, out: Array) -> None:
    count, draws, rank = noise.shape
    for row in range(count):
        for draw in range(draws):
            energy = product = splat(0.0)
            for at in range(0, rank, WIDTH):
                error = load_first(noise, (row * draws + draw) * rank + at, rank - at)
                y = load_first(centres, row * rank + at, rank - at) + error
                energy, product = fma(y, y, energy), fma(y, error, product)
            found = _outcome(total(energy), total(product) / variances[row], anchors[row], float(rank), offset)
            out[0, row, draw], out[1, row, draw], out[2, row, draw] = found
