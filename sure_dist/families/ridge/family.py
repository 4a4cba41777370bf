"""The families that keep the share e_i/(e_i + s) of each coordinate."""

from abc import abstractmethod
from functools import cached_property

import numpy as np

from sure_dist.errors import InputError, ParameterError
from sure_dist.families.base import Drawn, Family, Fit, Problem, Tiles
from sure_dist.families.design import fixed_basis
from sure_dist.families.ridge.jacobi import jacobi_svd
from sure_dist.families.ridge.search import Search
from sure_dist.families.shrinkage import Shrinkage
from sure_dist.families.tiles import drawn, report
from sure_dist.numerics.arrays import Array, Flags, Integers
from sure_dist.numerics.jit import inline, kernel
from sure_dist.numerics.keys import Key
from sure_dist.numerics.lanes import WIDTH, Lanes, fma, load, load_first, splat, store, store_first, total
from sure_dist.numerics.rows import SHORT_ROW

MAX_CONDITION = 1e40
_ORDINARY_CONDITION = 1e5  # Up to this, the usual SVD gives the smallest singular value to ten digits.
_TIE = 1e-8  # Singular values this close leave their vectors to rounding, so they count as equal.


class DiagonalShrinkage(Family):
    """The estimates y_i·e_i/(e_i + s), 0 ≤ s ≤ ∞, with ŝ the global minimiser of SURE.

    ŝ jumps where two local minima tie, and ``stein`` misses those jumps.
    """

    @property
    @abstractmethod
    def singular_values(self) -> Array:
        """√e_i for each coordinate, in the units that ŝ is reported in."""

    @cached_property
    def _unit(self) -> float:
        """The singular value that the kernels count as 1, to stay clear of overflow."""
        least, greatest = float(self.singular_values.min()), float(self.singular_values.max())
        if not least >= greatest / MAX_CONDITION:
            raise InputError(
                f"The scales of the design's columns, or of the noise, run from {least:.3g} to {greatest:.3g}, but may "
                f"differ by a factor of {MAX_CONDITION:g} at most. Put them in comparable units."
            )
        return least**0.5 * greatest**0.5

    @cached_property
    def _eigenvalues(self) -> Array:
        return (self.singular_values / self._unit) ** 2

    @cached_property
    def _search(self) -> Search:
        return Search(self._eigenvalues)

    def tune(self, y: Array) -> Fit:
        s = self._search.minimiser(y)
        return Fit(*self._at(y, s), s * self._unit * self._unit, s)

    def anchor(self, centres: Array, variances: Array) -> Array:
        """The minimum of the mean of SURE. With variance 1 that is the oracle."""
        return self._search.minimiser(np.sqrt(centres * centres + variances[:, None]))

    def fixed(self, y: Array, choice: Array) -> tuple[Array, Array]:
        estimate, df = self._at(y.reshape(-1, y.shape[2]), np.repeat(choice, y.shape[1]))
        return estimate.reshape(y.shape), df.reshape(y.shape[:2])

    def _at(self, y: Array, s: Array) -> tuple[Array, Array]:
        estimate, df = np.empty_like(y), np.empty(len(y))
        _shrink(y, self._eigenvalues, s, estimate, df)
        return estimate, df

    def stein(self, y: Array, fit: Fit) -> Array:
        """By the implicit function theorem (Tibshirani and Rosset, equations 51 and 80), and 0 at ŝ = ∞.

        With w = ŝ/(e + ŝ) and u = 1 - w it is 2 Σ y²w³u² / Σ w²u[y²(1 - 3w) + 2].
        """
        return _stein(y, self._eigenvalues, fit.detail)

    def which_shortcut(self, centres: Array, draws: int) -> Flags:
        """With all eigenvalues equal, this is plain shrinkage."""
        return np.full(len(centres), len(self._search.pooling.nodes) == 1)

    def shortcut(self, centres: Array, variance: float, key: Key, replications: Integers, draws: int) -> Drawn:
        """ŝ comes in units of that eigenvalue."""
        return Shrinkage(Problem(self.dimension)).shortcut(centres, variance, key, replications, draws)

    def can_scan(self, centres: Array) -> Flags:
        return np.ones(len(centres), dtype=bool)

    def scan(self, tiles: Tiles) -> None:
        _scan(*tiles, self._eigenvalues, self._search.minimiser_in_tiles(tiles.centres, tiles.noise), self._unit)

    def cost(self) -> float:
        return 5e-8 + 2 * super().cost()


class Ridge(DiagonalShrinkage):
    """X(XᵀX + sI)⁻¹Xᵀy, in the coordinates of the left singular vectors of X. The columns are taken as they are."""

    needs_design = True
    standardized = True
    least_norm = True

    @cached_property
    def _decomposition(self) -> tuple[Array | None, Array]:
        design = self.design
        if design is None:
            return None, np.ones(self.dimension)
        if design.orthogonal:
            return None, design.column_norms
        left, values, _ = np.linalg.svd(design.coordinates, full_matrices=False)
        if values[0] > _ORDINARY_CONDITION * values[-1]:
            left, values = jacobi_svd(design.coordinates)
        return fixed_basis(left, (np.flatnonzero(values[1:] < (1 - _TIE) * values[:-1]) + 1).tolist()), values

    @cached_property
    def rotation(self) -> Array | None:
        return self._decomposition[0]

    @property
    def singular_values(self) -> Array:
        return self._decomposition[1]


class HeteroskedasticShrinkage(DiagonalShrinkage):
    """Y_i/(1 + σ_i²s), so that noisier coordinates shrink more (Tibshirani and Rosset, equation 76)."""

    def __init__(self, problem: Problem) -> None:
        if problem.design is not None:
            message = 'heteroskedastic_shrinkage takes no design. Leave the design out, or use family = "ridge".'
            raise ParameterError(message, "family", "design", "design_file")
        super().__init__(problem)

    @cached_property
    def singular_values(self) -> Array:
        sigmas = self.problem.sigmas
        return np.full(self.problem.n, 1 / self.problem.sigma) if sigmas is None else 1 / sigmas


@kernel
def _shrink(y: Array, eigenvalues: Array, s: Array, estimate: Array, df: Array) -> None:
    """Fill in the estimate and its df, for each row at its own s."""
    size = len(eigenvalues)
    if size <= SHORT_ROW:
        for row in range(len(y)):
            kept = 0.0
            for i in range(size):
                part = eigenvalues[i] / (eigenvalues[i] + s[row])
                estimate[row, i], kept = part * y[row, i], kept + part
            df[row] = kept
        return
    for row in range(len(y)):
        sums = splat(0.0)
        for at in range(0, size, WIDTH):
            left, here = size - at, row * size + at
            eigenvalue = load_first(eigenvalues, at, left)
            share = eigenvalue / (eigenvalue + s[row])
            store_first(estimate, here, left, share * load_first(y, here, left))
            sums = sums + share
        df[row] = total(sums)


@inline
def _stein_terms(y: Lanes, eigenvalue: Lanes, s: float) -> tuple[Lanes, Lanes]:
    """A term of the numerator and of the denominator, for lanes or a scalar. An eigenvalue of 0 gives zeros."""
    inverse = 1.0 / (eigenvalue + s)
    w, square = s * inverse, y * y
    wu = w * (eigenvalue * inverse)
    return wu * wu * (square * w), wu * w * fma(square, 1.0 - 3.0 * w, 2.0)


@kernel
def _stein(y: Array, eigenvalues: Array, s: Array) -> Array:
    size, out = len(eigenvalues), np.empty(len(y))
    for row in range(len(y)):
        pull = bend = 0.0
        if size <= SHORT_ROW:
            for i in range(size):
                term = _stein_terms(y[row, i], eigenvalues[i], s[row])
                pull, bend = pull + term[0], bend + term[1]
        else:
            pulls = bends = splat(0.0)
            for at in range(0, size, WIDTH):
                left = size - at
                terms = _stein_terms(load_first(y, row * size + at, left), load_first(eigenvalues, at, left), s[row])
                pulls, bends = pulls + terms[0], bends + terms[1]
            pull, bend = total(pulls), total(bends)
        out[row] = 2 * pull / bend if s[row] < np.inf else 0.0
    return out


@kernel
def _scan(
    centres: Array,
    anchors: Array,
    variances: Array,
    noise: Array,
    found: Array,
    eigenvalues: Array,
    minimisers: Array,
    unit: float,
) -> None:
    tiles, steps, dimension, _ = noise.shape
    fixed_shares = np.empty((dimension, WIDTH))
    for tile in range(tiles):
        precision = 1.0 / load(variances, tile * WIDTH)
        for i in range(dimension):
            store(fixed_shares, i * WIDTH, eigenvalues[i] / (eigenvalues[i] + load(anchors, tile * WIDTH)))
        for step in range(steps):
            s, term, df = load(minimisers, (tile * steps + step) * WIDTH), splat(0.0), splat(0.0)
            for i in range(dimension):
                y, error = drawn(centres, noise, tile, step, i)
                share = eigenvalues[i] / (eigenvalues[i] + s)
                term, df = fma(share - load(fixed_shares, i * WIDTH), fma(y * error, precision, -1.0), term), df + share
            report(found, tile, step, s * unit * unit, term, df)
