"""Hard, soft and adaptive soft thresholding of least squares: exact laws, their limits, and fits to data."""

from sure_dist.families.thresholded import ThresholdedFit, fit_thresholded
from sure_dist.theory.thresholding.asymptotics import (
    ConsistentLimit,
    Regime,
    conservative_limit,
    oracle_limit,
    tuning_regime,
    uniform_rate,
)
from sure_dist.theory.thresholding.law import ThresholdingLaw, WorstCase, worst_case_risk
from sure_dist.theory.thresholding.setting import RULES, VARIANCES
from sure_dist.theory.thresholding.standard import ErrorLaw

__all__ = [
    "RULES",
    "VARIANCES",
    "ConsistentLimit",
    "ErrorLaw",
    "Regime",
    "ThresholdedFit",
    "ThresholdingLaw",
    "WorstCase",
    "conservative_limit",
    "fit_thresholded",
    "oracle_limit",
    "tuning_regime",
    "uniform_rate",
    "worst_case_risk",
]
