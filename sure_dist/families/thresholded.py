"""Least squares, thresholded one coefficient at a time (Pötscher and Schneider, 2011)."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from sure_dist.errors import InputError
from sure_dist.families.design import Design
from sure_dist.families.rules import adaptive_soft, hard, soft
from sure_dist.numerics.arrays import Array, Flags
from sure_dist.numerics.jit import kernel
from sure_dist.theory.arguments import numbers
from sure_dist.theory.thresholding.setting import RULES, positive, residual_degrees


@dataclass(frozen=True)
class ThresholdedFit:
    """One estimator's fit. Each array has a value for each column of X.

    ``thresholds`` are ``sigma``·ξ·η, where ``sigma`` is the given σ or the estimate σ̂.
    """

    coefficients: Array
    thresholds: Array
    deleted: Flags
    least_squares: Array
    xi: Array
    sigma: float


class LeastSquaresMap:
    """The linear map from y to least squares, for an X of full column rank. ``xi`` is √(n·diag (X'X)⁻¹)."""

    def __init__(self, design: Design, name: str = "X") -> None:
        if design.p > design.n:
            raise InputError(
                f"k > n: {name} has {design.p} columns but {design.n} rows, and least squares needs at least as many "
                "observations as regressors."
            )
        lengths = np.where(design.column_norms > 0, design.column_norms, 1)
        unit_columns = design.coordinates / lengths
        if design.rank < design.p:
            spanned = np.square(np.linalg.qr(unit_columns.T)[0]).sum(axis=1)
            columns = [str(j + 1) for j in np.flatnonzero(spanned < 1 - 1e-9)]
            listed = ", ".join(columns[:10]) + ", ..." * (len(columns) > 10)
            raise InputError(
                f"{name} is rank-deficient: its {design.p} columns have rank {design.rank}. Remove "
                f"{design.p - design.rank} of the columns that are zero or depend on others ({listed})."
            )
        self._basis, self._inverse = design.basis, np.linalg.inv(unit_columns) / lengths[:, None]
        self.xi = math.sqrt(design.n) * _lengths(self._inverse)

    def __call__(self, y: Array) -> tuple[Array, Array]:
        """The coefficients and the residuals."""
        rotated = y @ self._basis
        return self._inverse @ rotated, y - self._basis @ rotated


def fit_thresholded(
    x: ArrayLike, y: ArrayLike, *, eta: ArrayLike, sigma: float | None = None
) -> dict[tuple[str, str], ThresholdedFit]:
    """Fit the six estimators, and return them by (rule, variance), as in ``fits["hard", "unknown"]``.

    ``x`` is n × k, of rank k, and is used as it is: no intercept is added. ``eta`` is one number, or one for each
    column. The three known-variance fits need ``sigma``, and the three unknown-variance fits need k < n.
    """
    x, y, eta = numbers("x", x), numbers("y", y), positive("eta", eta)
    if x.ndim != 2 or not x.size:
        raise InputError(f"x has shape {x.shape}; expected (n, k), with a row for each observation.")
    n, k = x.shape
    if y.shape != (n,):
        raise InputError(f"y has shape {y.shape}; expected ({n},), one value for each row of x.")
    if eta.shape not in ((), (k,)):
        raise InputError(f"eta has shape {eta.shape}; expected one number, or {k}, one for each column of x.")
    if sigma is not None and np.ndim(sigma):
        raise InputError("sigma must be one number: the observations share their variance.")

    solve = LeastSquaresMap(Design.of(x), "x")
    least_squares, residuals = solve(y)
    sigmas = {} if sigma is None else {"known": float(positive("sigma", sigma))}
    if k < n or sigma is None:
        residual_degrees("unknown", n, k)  # It refuses k = n.
        sigmas["unknown"] = float(_lengths(residuals)) / math.sqrt(n - k)

    def fit(rule: str, sigma: float) -> ThresholdedFit:
        thresholds = sigma * solve.xi * eta
        coefficients = apply_rule(rule, least_squares, thresholds)
        return ThresholdedFit(coefficients, thresholds, coefficients == 0, least_squares.copy(), solve.xi.copy(), sigma)

    return {(rule, variance): fit(rule, value) for variance, value in sigmas.items() for rule in RULES}


def _lengths(rows: Array) -> Array:
    """Euclidean lengths, without the squares that would overflow or vanish in extreme units."""
    return np.hypot.reduce(rows, axis=-1, initial=0.0)


def apply_rule(rule: str, values: Array, thresholds: Array) -> Array:
    """g(value, threshold) along two vectors of one length."""
    return _apply(rule == "hard", rule == "soft", values, thresholds)


@kernel
def _apply(is_hard: bool, is_soft: bool, values: Array, thresholds: Array) -> Array:
    out = np.empty(len(values))
    for i in range(len(values)):
        w, t = values[i], thresholds[i]
        out[i] = hard(w, t) if is_hard else soft(w, t) if is_soft else adaptive_soft(w, t)
    return out
