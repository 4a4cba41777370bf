"""One coordinate of a Gaussian regression and its tuning: what is valid, and its standard units."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sure_dist.errors import ParameterError
from sure_dist.inputs.names import choose
from sure_dist.numerics.arrays import Array
from sure_dist.theory.arguments import MAX_COUNT, number, numbers

RULES = ("hard", "soft", "adaptive_soft")
VARIANCES = ("known", "unknown")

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
        absent = {name for name in ("k", "alpha") if given[name] is None}
        checks: dict[str, Callable[[str, Any], Array]] = {"n": counts, "k": counts, "theta": numbers}
        checked = {name: checks.get(name, positive)(name, value) for name, value in given.items() if name not in absent}
        try:
            np.broadcast(*checked.values())
        except ValueError:
            shapes = {name: value.shape for name, value in checked.items()}
            raise ParameterError(f"The parameters do not broadcast together: their shapes are {shapes}.") from None
        n, xi = checked["n"], checked["xi"]
        setting = cls(
            rule=rule_named(rule),
            degrees=residual_degrees(choose(str(variance), VARIANCES, "variance"), n, checked.pop("k", None)),
            **{"alpha": np.sqrt(n) / xi} | checked,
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


def residual_degrees(variance: str, n: Array | int, k: Array | int | None) -> Array | None:
    """n − k for counts that have been checked, or None if the variance is known."""
    if k is None:
        if variance == "known":
            return None
        raise ParameterError("k is missing. Unknown variance needs the number of regressors, as in k = 5.", "variance")
    degrees = np.subtract(n, k, dtype=float)
    if (degrees < 0).any():
        raise ParameterError("k > n: least squares needs at least as many observations as regressors.", "n", "k")
    if variance == "known":
        return None
    if (degrees == 0).any():
        message = "k = n leaves no residual from which to estimate an unknown variance. Lower k, or use known variance."
        raise ParameterError(message, "n", "k", "variance")
    return degrees


def rule_named(rule: str) -> str:
    return choose(str(rule), RULES, "rule")


def positive(name: str, value: ArrayLike) -> Array:
    return numbers(name, value, LEAST, MOST)


def counts(name: str, value: ArrayLike) -> Array:
    return numbers(name, value, 1, MAX_COUNT, whole=True)


def limiting_degrees(degrees: float) -> Array | None:
    """Residual degrees of freedom in a limit. Infinitely many are as good as known variance."""
    return None if number("degrees", degrees, -math.inf, math.inf) == math.inf else counts("degrees", degrees)
