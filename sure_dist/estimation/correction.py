"""Estimate the excess degrees of freedom from one data set."""

from typing import NamedTuple

import numpy as np

from sure_dist.errors import InputError
from sure_dist.families.base import Family, Fit
from sure_dist.families.bootstrap import gaussian_bootstrap
from sure_dist.families.shrinkage import Shrinkage
from sure_dist.inputs.names import choose
from sure_dist.numerics.arrays import Array
from sure_dist.numerics.keys import stream_key

METHODS = ("auto", "stein", "bootstrap", "perturbation")
PERTURBATION_SCALE = 0.1
"""The variance of the noise that the perturbation bootstrap adds to the data, as a share of σ²."""


class Correction(NamedTuple):
    edf: float
    mc_se: float


def choose_method(method: str, kind: type[Family], name: str) -> str:
    """Stein's formula is unbiased only where the tuned estimate is continuous in y, which is proved for shrinkage."""
    method, continuous = choose(str(method), METHODS, "method"), issubclass(kind, Shrinkage)
    if method == "auto":
        return "stein" if continuous else "bootstrap"
    if method == "stein" and not continuous:
        raise InputError(
            f"Stein's correction misses the jumps that the tuned estimate of {name} can make, so it would be too "
            "small. Use the method bootstrap."
        )
    return method


def correct(family: Family, y: Array, fit: Fit, method: str, draws: int, seed: int) -> Correction:
    """``y`` is one row in the family's coordinates, and ``fit`` is the family tuned on it."""
    if method == "stein":
        edf = family.stein(y, fit)
        assert edf is not None
        return Correction(float(edf[0]), 0.0)
    centre, variance = (y, PERTURBATION_SCALE) if method == "perturbation" else (fit.estimate, 1.0)
    found = gaussian_bootstrap(family, centre, variance, stream_key("estimate", seed), np.arange(1), draws)
    return Correction(float(found.edf[0]), float(found.edf_se[0]))
