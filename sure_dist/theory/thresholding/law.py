"""The finite-sample laws of the six estimators, in the user's own parameters."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sure_dist.numerics.arrays import Array
from sure_dist.theory.thresholding.quadrature import maximise
from sure_dist.theory.thresholding.scale import Scale
from sure_dist.theory.thresholding.setting import Setting
from sure_dist.theory.thresholding.standard import ErrorLaw

_PARAMETERS = ("rule", "variance", "n", "k", "theta", "sigma", "xi", "eta", "alpha")


class WorstCase(NamedTuple):
    """The greatest mean squared error over θ, and the θ ≥ 0 that gives it: infinite if it is only approached."""

    theta: Array
    mse: Array


class ThresholdingLaw(ErrorLaw):
    """The exact law of the scaled error α(estimate − θ)/σ of one thresholded least-squares coefficient.

    The estimate is g(b, σξη) for ``variance="known"`` and g(b, σ̂ξη) for ``"unknown"``. Here b is least squares on k
    regressors and n observations, ξ² = n·[(X'X)⁻¹]_ii, and g is the ``rule``: hard, soft or adaptive_soft. ``alpha``
    is √n/ξ unless given. The numbers may be arrays that broadcast. Source: Pötscher and Schneider (2011).
    """

    def __init__(
        self,
        rule: str,
        variance: str,
        *,
        n: ArrayLike,
        theta: ArrayLike,
        eta: ArrayLike,
        k: ArrayLike | None = None,
        sigma: ArrayLike = 1.0,
        xi: ArrayLike = 1.0,
        alpha: ArrayLike | None = None,
    ) -> None:
        setting = Setting.of(rule, variance, n=n, k=k, theta=theta, sigma=sigma, xi=xi, eta=eta, alpha=alpha)
        unit = setting.alpha / (np.sqrt(setting.n) / setting.xi)
        mean = setting.theta / setting.standard_error
        super().__init__(setting.rule, mean, setting.threshold, setting.degrees, unit, setting.scaled_error(0.0))
        self.setting = setting

    @classmethod
    def from_parameters(cls, parameters: Mapping[str, Any]) -> "ThresholdingLaw":
        """The law for one cell of the study. Other keys are ignored, and so are values of None.

        A cell with a ``design_file`` needs the n, k and xi that the file implies.
        """
        return cls(**{name: parameters[name] for name in _PARAMETERS if parameters.get(name) is not None})

    def __repr__(self) -> str:
        setting = self.setting
        names = ("n", "theta", "eta", "sigma", "xi", "alpha")
        values = ", ".join(f"{name}={getattr(setting, name).tolist()}" for name in names)
        if setting.degrees is None:
            return f"ThresholdingLaw({self.rule!r}, 'known', {values})"
        return f"ThresholdingLaw({self.rule!r}, 'unknown', {values}, k={(setting.n - setting.degrees).tolist()})"

    def mean_estimate(self) -> Array:
        """E estimate. It keeps its digits where θ + bias would cancel."""
        return self.setting.standard_error * self._mean_estimate

    def bias(self) -> Array:
        """E estimate − θ, in the units of θ."""
        return self.setting.standard_error * self._bias

    def mse(self) -> Array:
        """E (estimate − θ)², in the units of θ²."""
        return self.setting.standard_error**2 * self._risk


def worst_case_risk(
    rule: str,
    variance: str,
    *,
    n: ArrayLike,
    eta: ArrayLike,
    k: ArrayLike | None = None,
    sigma: ArrayLike = 1.0,
    xi: ArrayLike = 1.0,
) -> WorstCase:
    """The supremum over θ of the mean squared error. For comparison, least squares has σ²ξ²/n at every θ."""
    setting = Setting.of(rule, variance, n=n, k=k, theta=0.0, sigma=sigma, xi=xi, eta=eta, alpha=None)
    threshold, one = setting.threshold, np.ones(())

    def risk(mean: Array) -> Array:
        return ErrorLaw(setting.rule, mean, threshold, setting.degrees, one, -mean).mean_square()

    reach = threshold * Scale(setting.degrees).high + 8
    if setting.rule == "soft":  # Its risk grows with |θ|, towards E (Z − τS)².
        mean, worst = np.full_like(reach, np.inf), np.broadcast_to(1 + threshold**2, reach.shape)
    else:
        mean, worst = maximise(risk, np.zeros_like(reach), reach)
    return WorstCase(setting.standard_error * mean, setting.standard_error**2 * worst)
