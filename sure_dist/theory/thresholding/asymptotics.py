"""What happens as n grows: the kind of selection, the uniform rate, and the limit laws when θ may move with n.

In the limits, ``degrees`` is n − k if that stays fixed. Leave it infinite if it grows or if the variance is known.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr

from sure_dist.errors import ParameterError
from sure_dist.numerics.arrays import Array
from sure_dist.theory.arguments import LARGEST, number, numbers
from sure_dist.theory.thresholding.scale import Scale
from sure_dist.theory.thresholding.setting import (
    LEAST,
    MAX_STANDARD_UNITS,
    MOST,
    counts,
    limiting_degrees,
    positive,
    rule_named,
)
from sure_dist.theory.thresholding.shapes import SHAPES
from sure_dist.theory.thresholding.standard import ErrorLaw

_DISTANT = 1e60  # A mean this far out gives the laws for an infinite one, to rounding.


@dataclass(frozen=True)
class Regime:
    """How a sequence of tuning parameters behaves, for all six estimators.

    ``selection`` is "conservative" if a true zero is kept with positive probability in the limit, "consistent" if it
    is not, and "degenerate" if some fixed θ ≠ 0 goes on being deleted. ``threshold_limit`` is the limit of √n·η. The
    error is uniformly of order n^(−``rate_exponent``), and of no smaller order; None if the estimator is inconsistent.
    """

    selection: Literal["conservative", "consistent", "degenerate"]
    threshold_limit: float
    estimator_consistent: bool
    rate_exponent: float | None


def tuning_regime(c: float, a: float, *, xi_exponent: float = 0.0) -> Regime:
    """The regime of η = c·n^(−a), when ξ is of order n^``xi_exponent``."""
    c, a, growth = number("c", c, LEAST, MOST), number("a", a, -LARGEST), number("xi_exponent", xi_exponent, -LARGEST)
    if growth > 0.5:
        raise ParameterError("xi_exponent must be at most 0.5: the theory needs ξ/√n to be bounded.", "xi_exponent")
    vanishes = a > growth  # ξη → 0
    consistent = vanishes and growth < 0.5
    return Regime(
        selection="degenerate" if not vanishes else "consistent" if a < 0.5 else "conservative",
        threshold_limit=math.inf if a < 0.5 else c if a == 0.5 else 0.0,
        estimator_consistent=consistent,
        rate_exponent=min(0.5, a) - growth if consistent else None,
    )


def uniform_rate(n: ArrayLike, eta: ArrayLike, xi: ArrayLike = 1.0) -> Array:
    """min(√n/ξ, 1/(ξη)): the largest α, in order, that keeps the scaled error bounded uniformly in θ."""
    return np.minimum(np.sqrt(counts("n", n)), 1 / positive("eta", eta)) / positive("xi", xi)


def conservative_limit(rule: str, *, e: ArrayLike, nu: ArrayLike, degrees: float = math.inf) -> ErrorLaw:
    """The limit law for α = √n/ξ, when √n·η → ``e`` < ∞ and √n·θ/(σξ) → ``nu``: that of g(ν + Z, eS) − ν.

    At ν = ±∞, which a fixed θ ≠ 0 gives, it is Z − sign(ν)·eS for the soft rule and Z for the others.
    """
    e, nu = numbers("e", e, 0, MAX_STANDARD_UNITS), numbers("nu", nu, -math.inf, math.inf)
    mean = np.clip(nu, -_DISTANT, _DISTANT)
    return ErrorLaw(rule_named(rule), mean, e, limiting_degrees(degrees), np.ones(()), -nu)


def oracle_limit(rule: str, *, omega: ArrayLike = 0.0, degrees: float = math.inf) -> ErrorLaw:
    """The limit law for α = √n/ξ, when √n·η → ∞ and θ/(σξη) → ±∞, as for a fixed θ ≠ 0.

    It is Z for the hard rule, and Z − ωS² for the adaptive soft rule, where √n·η²σξ/θ → ``omega``.
    """
    rule, omega = rule_named(rule), numbers("omega", omega, -MAX_STANDARD_UNITS, MAX_STANDARD_UNITS)
    if rule == "soft":
        raise ParameterError("At this scale the soft rule's error diverges. Use ConsistentLimit.", "rule")
    mean, threshold = np.copysign(_DISTANT, omega), np.sqrt(np.abs(omega) * _DISTANT)
    return ErrorLaw(rule, mean, threshold, limiting_degrees(degrees), np.ones(()), np.copysign(np.inf, -mean))


class ConsistentLimit:
    """The limit law for α = 1/(ξη), when √n·η → ∞ and θ/(σξη) → ``zeta``: that of g(ζ, S) − ζ.

    The noise in least squares has vanished at this scale, so the law is one point unless ``degrees`` is finite. The
    exception is |ζ| = 1, where deletion has the probability Φ(``r``). With τ = √n·η and m = √n·θ/(σξ), r is the limit
    of τ − |m| for known variance, and of (τ − |m|)/√(1 + τ²/(2(n − k))) for unknown variance.
    """

    def __init__(self, rule: str, *, zeta: ArrayLike, degrees: float = math.inf, r: ArrayLike | None = None) -> None:
        self.rule, zeta = rule_named(rule), numbers("zeta", zeta, -math.inf, math.inf)
        self._scale = Scale(limiting_degrees(degrees))
        self._sign, self._size = np.where(zeta < 0, -1.0, 1.0), np.abs(zeta)
        self.atom = 0.0 - zeta
        self._tie = (self._size == 1) & (self._scale.degrees is None)
        if r is None and self._tie.any():
            raise ParameterError("At |zeta| = 1 the limit depends on r, the limit of τ − |m|. Give r.", "zeta", "r")
        self._tie_deleted = ndtr(numbers("r", 0.0 if r is None else r, -math.inf, math.inf))
        deleted = self._scale.mean(lambda s, size: 1.0 * (s >= size), self._size, breaks=[self._size])
        self.deletion_probability = np.where(self._tie, self._tie_deleted, np.minimum(deleted, 1))[()]

    def cdf(self, x: ArrayLike) -> Array:
        x = np.asarray(x, dtype=float)
        edge = SHAPES[self.rule].threshold(*self._inverse_arguments(x))
        below = self._mean(lambda y, x: 1.0 * (y <= x), x, breaks=[edge])
        return np.where(np.isnan(x), np.nan, np.minimum(below, 1))[()]

    def mean(self) -> Array:
        return 0.0 - self._sign * self._mean(np.abs)

    def mean_square(self) -> Array:
        return self._mean(np.square)

    def _inverse_arguments(self, x: Array) -> tuple[Array, Array]:
        """The estimate g and the shrinkage ζ − g at which the error is x, for ζ ≥ 0."""
        size = np.minimum(self._size, _DISTANT)
        shrinkage = np.clip(-self._sign * np.nan_to_num(x), 0, size)
        return size - shrinkage, shrinkage

    def _mean(self, function: Callable[..., Array], *arguments: Array, breaks: Sequence[Array] = ()) -> Array:
        """E ``function(Y, *arguments)``."""

        def given(s: Array, sign: Array, size: Array, tie_deleted: Array, *rest: Array) -> Array:
            deleted = np.where(s == size, tie_deleted, s > size)
            if_deleted = function(-sign * np.minimum(size, s), *rest)
            if_kept = function(-sign * SHAPES[self.rule].shrinkage(np.maximum(size, s), s), *rest)
            return deleted * if_deleted + (1 - deleted) * if_kept

        columns = (self._sign, self._size, self._tie_deleted, *arguments)
        return self._scale.mean(given, *columns, breaks=[self._size, *breaks])[()]
