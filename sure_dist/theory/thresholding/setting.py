"""One coordinate of a Gaussian regression and its tuning: what is valid, and its standard units."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sure_dist.errors import ParameterError
from sure_dist.inputs.names import choose
from sure_dist.numerics.arrays import Array

RULES = ("hard", "soft", "adaptive_soft")
VARIANCES = ("known", "unknown")

MAX_N = 10**15
MAX_STANDARD_UNITS = 1e12  # Beyond this, rounding in θ + noise swallows the noise.
LEAST, MOST = 1e-50, 1e50  # Scales within these keep every square and ratio finite.


@dataclass(frozen=True)
class Setting:
    """Checked parameters, as arrays that broadcast. ``degrees`` is n − k, or None if the variance is known."""

    rule: str
    n: Array
    degrees: Array | None
    theta: Array
    sigma: Array
    xi: Array
    eta: Array
    alpha: Array

    @classmethod
    def of(
        cls, rule: str, variance: str, *, n: Any, k: Any, theta: Any, sigma: Any, xi: Any, eta: Any, alpha: Any
    ) -> "Setting":
        """``alpha`` may be None, for √n/ξ, and so may ``k`` if the variance is known."""
        given = {"n": n, "k": k, "theta": theta, "sigma": sigma, "xi": xi, "eta": eta, "alpha": alpha}
        shapes = {name: numbers(name, value).shape for name, value in given.items() if value is not None}
        try:
            np.broadcast_shapes(*shapes.values())
        except ValueError:
            raise ParameterError(f"The parameters do not broadcast together: their shapes are {shapes}.") from None
        n, xi = count("n", n), positive("xi", xi)
        setting = cls(
            choose(rule, RULES, "rule"),
            n,
            residual_degrees(choose(variance, VARIANCES, "variance"), n, k),
            numbers("theta", theta),
            positive("sigma", sigma),
            xi,
            positive("eta", eta),
            np.sqrt(n) / xi if alpha is None else positive("alpha", alpha),
        )
        lost = f"is past the limit of {MAX_STANDARD_UNITS:g}, where the noise is lost in rounding."
        if (np.abs(setting.theta) > MAX_STANDARD_UNITS * setting.standard_error).any():
            raise ParameterError(f"|θ|·√n/(σξ) {lost} Make theta smaller.", "theta", "n", "sigma", "xi")
        if (setting.threshold > MAX_STANDARD_UNITS).any():
            raise ParameterError(f"√n·η {lost} Make eta smaller.", "eta", "n")
        return setting

    @property
    def standard_error(self) -> Array:
        return self.sigma * self.xi / np.sqrt(self.n)

    @property
    def threshold(self) -> Array:
        """τ = √n·η, the threshold in standard errors."""
        return np.sqrt(self.n) * self.eta

    def scaled_error(self, estimate: ArrayLike) -> Array:
        """α(estimate − θ)/σ. The law's atom and a simulated deletion both come from here, so they are equal."""
        return self.alpha * (np.asarray(estimate) - self.theta) / self.sigma


def residual_degrees(variance: str, n: ArrayLike, k: ArrayLike | None) -> Array | None:
    """n − k, or None if the variance is known."""
    if k is None:
        if variance == "known":
            return None
        raise ParameterError("k is missing. Unknown variance needs the number of regressors, as in k = 5.", "variance")
    degrees = count("n", n) - count("k", k)
    if (degrees < 0).any():
        raise ParameterError("k > n: least squares needs at least as many observations as regressors.", "n", "k")
    if variance == "known":
        return None
    if (degrees == 0).any():
        message = "k = n leaves no residual from which to estimate an unknown variance. Lower k, or use known variance."
        raise ParameterError(message, "n", "k", "variance")
    return degrees


def numbers(name: str, value: ArrayLike, infinite: bool = False) -> Array:
    """``value`` as floats, none of them NaN, and none infinite unless that is allowed."""
    try:
        array = np.asarray(value).astype(np.float64, casting="same_kind" if np.iscomplexobj(value) else "unsafe")
    except (TypeError, ValueError, OverflowError):
        raise ParameterError(f"{name} must hold real numbers.", name) from None
    if (np.isnan(array) if infinite else ~np.isfinite(array)).any():
        raise ParameterError(f"{name} must not be missing{'' if infinite else ' or infinite'}.", name)
    return array


def positive(name: str, value: ArrayLike) -> Array:
    array = numbers(name, value)
    if (wrong := array[(array < LEAST) | (array > MOST)]).size:
        raise ParameterError(f"{name} must be positive, from {LEAST:g} to {MOST:g}; it is {wrong[0]:g}.", name)
    return array


def count(name: str, value: ArrayLike) -> Array:
    array = numbers(name, value)
    if (wrong := array[(array < 1) | (array > MAX_N) | (array != np.floor(array))]).size:
        raise ParameterError(f"{name} must be a whole number from 1 to {MAX_N:.0e}; it is {wrong[0]:g}.", name)
    return array


def limiting_degrees(degrees: float) -> Array | None:
    """Residual degrees of freedom in a limit. Infinitely many are as good as known variance."""
    return None if degrees == math.inf else count("degrees", degrees)
