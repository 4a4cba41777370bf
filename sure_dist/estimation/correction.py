"""Estimate the excess degrees of freedom from one data set."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sure_dist.errors import InputError
from sure_dist.estimation.recipe import Recipe, whole_number
from sure_dist.families.base import Family, Fit
from sure_dist.families.bootstrap import gaussian_bootstrap
from sure_dist.families.limits import MAX_DRAWS
from sure_dist.inputs.names import choose
from sure_dist.numerics.arrays import Array
from sure_dist.numerics.keys import stream_key

METHODS = ("auto", "stein", "bootstrap", "perturbation")


class Correction(NamedTuple):
    """The excess degrees of freedom, and their Monte Carlo standard error, for each data set."""

    edf: Array
    mc_se: Array


@dataclass(frozen=True)
class Method:
    """``stein``, which takes no draws, ``bootstrap`` or ``perturbation``."""

    name: str
    draws: int
    seed: int

    @classmethod
    def chosen(cls, name: str, draws: int, seed: int, recipe: Recipe) -> "Method":
        """Perturbation has a smaller worst-case bias than the parametric bootstrap: see ``benchmarks.correction``."""
        name = choose(str(name), METHODS, "method")
        if name == "auto":
            name = "stein" if recipe.kind.stein_is_unbiased else "perturbation"
        if name == "stein" and not recipe.kind.stein_is_unbiased:
            raise InputError(
                f"Stein's correction misses the jumps that the tuned estimate of {recipe.name} can make, so it would "
                "be too small. Use the method perturbation."
            )
        draws, seed = whole_number("draws", draws, 2, MAX_DRAWS), whole_number("seed", seed, 0)
        return cls(name, 0 if name == "stein" else draws, seed)

    def correct(self, family: Family, y: Array, fit: Fit) -> Correction:
        """``y`` has a data set in each row, in the family's coordinates, and ``fit`` is the family tuned on it."""
        if self.name == "stein":
            edf = family.stein(y, fit)
            assert edf is not None
            return Correction(edf, np.zeros(len(y)))
        centres, variance = (y, _perturbation_scale(y[0])) if self.name == "perturbation" else (fit.estimate, 1.0)
        key = stream_key("estimate", self.seed)
        found = gaussian_bootstrap(family, centres, variance, key, np.arange(len(y)), self.draws)
        return Correction(found.edf, found.edf_se)


def _perturbation_scale(y: Array) -> float:
    """The variance c of the noise that is added to the d values ``y``, as a share of σ².

    The family takes that noise for signal. It adds c·d to a sum of d squares whose own standard deviation is √(2d), so
    c must fall like 1/√d for the tuning to stay as it was. A smaller c only gives a noisier correction. Where the
    values are rounded, the noise must also bridge the steps between them.
    """
    step = float(np.diff(np.unique(y)).min(initial=np.inf))
    return min(0.1, max(0.5 / math.sqrt(len(y)), step**2 / 4))
