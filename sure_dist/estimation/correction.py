"""Estimate the excess degrees of freedom from one data set."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sure_dist.errors import InputError
from sure_dist.estimation.recipe import Recipe, whole_number
from sure_dist.families.base import Family, Fit
from sure_dist.families.bootstrap import gaussian_bootstrap
from sure_dist.families.limits import MAX_DRAWS
from sure_dist.families.shrinkage import Shrinkage
from sure_dist.inputs.names import choose
from sure_dist.numerics.arrays import Array
from sure_dist.numerics.keys import stream_key

METHODS = ("auto", "stein", "bootstrap", "perturbation")
PERTURBATION_SCALE = 0.1
"""The variance of the noise that the perturbation bootstrap adds to the data, as a share of σ²."""


class Correction(NamedTuple):
    """The excess degrees of freedom, and their Monte Carlo standard error."""

    edf: float
    mc_se: float


@dataclass(frozen=True)
class Method:
    """``stein``, which takes no draws, ``bootstrap`` or ``perturbation``."""

    name: str
    draws: int
    seed: int

    @classmethod
    def chosen(cls, name: str, draws: int, seed: int, recipe: Recipe) -> "Method":
        """Stein's formula is unbiased only where the tuned estimate is continuous in y, as is proved for shrinkage."""
        name, continuous = choose(str(name), METHODS, "method"), issubclass(recipe.kind, Shrinkage)
        if name == "auto":
            name = "stein" if continuous else "bootstrap"
        if name == "stein" and not continuous:
            raise InputError(
                f"Stein's correction misses the jumps that the tuned estimate of {recipe.name} can make, so it would "
                "be too small. Use the method bootstrap."
            )
        draws, seed = whole_number("draws", draws, 2, MAX_DRAWS), whole_number("seed", seed, 0)
        return cls(name, 0 if name == "stein" else draws, seed)

    def correct(self, family: Family, y: Array, fit: Fit) -> Correction:
        """``y`` is one row in the family's coordinates, and ``fit`` is the family tuned on it."""
        if self.name == "stein":
            edf = family.stein(y, fit)
            assert edf is not None
            return Correction(float(edf[0]), 0.0)
        centre, variance = (y, PERTURBATION_SCALE) if self.name == "perturbation" else (fit.estimate, 1.0)
        key = stream_key("estimate", self.seed)
        found = gaussian_bootstrap(family, centre, variance, key, np.arange(1), self.draws)
        return Correction(float(found.edf[0]), float(found.edf_se[0]))
