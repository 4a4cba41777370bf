"""What is proved about each family that shrinks or smooths."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, cast

import numpy as np

from sure_dist.families.base import Family
from sure_dist.numerics.arrays import Array
from sure_dist.studies.excess_optimism.model import Model
from sure_dist.studies.parameters import Cell
from sure_dist.theory import SHRINKAGE_EDF_BOUND, Means, shrinkage_oracle
from sure_dist.theory.shrinkage import positive_part_means
from sure_dist.theory.threshold_risk import total_risk

if TYPE_CHECKING:
    from sure_dist.families.ridge.family import DiagonalShrinkage
    from sure_dist.families.threshold.family import SoftThreshold


@dataclass(frozen=True)
class Setting:
    """A cell, with the quantities that several facts are stated in."""

    cell: Cell
    model: Model
    family: Family

    @cached_property
    def centre(self) -> Array:
        """The whitened mean in the family's coordinates."""
        return self.model.mean if self.family.basis is None else self.model.mean @ self.family.basis

    @cached_property
    def energy(self) -> float:
        """The squared length of ``centre``."""
        return float(self.centre @ self.centre)

    @cached_property
    def oracle_fit(self) -> tuple[float, float]:
        """For a linear family, the oracle's squared bias within the span, and its df."""
        choice = self.family.oracle(self.centre, self.model.noise)
        fitted, df = self.family.fixed(np.array(self.centre[None, None]), choice)
        return float(((fitted - self.centre) ** 2).sum()), float(np.sum(df))

    @property
    def bias_outside(self) -> float:
        """The squared length of the part of the mean that no estimate in the span can fit."""
        rest = None if self.family.design is None else self.model.mean_outside
        return 0.0 if rest is None else float(rest @ rest)

    @property
    def bootstrap(self) -> str | None:
        return self.cell["bootstrap"] if self.cell["bootstrap_draws"] else None


@dataclass
class Facts:
    """Exact means and upper bounds by variable, in units of σ² and within the span of the design.

    Theorem 1 adds its bounds if the tuning ``minimises_sure`` over a family that holds the oracle.
    """

    exact: dict[str, float] = field(default_factory=dict)
    bound: dict[str, float] = field(default_factory=dict)
    minimises_sure: bool = True

    def add(self, means: Means) -> None:
        self.exact |= {
            "edf": means.edf,
            "df_naive": means.df_naive,
            "train_error": means.train_error,
            "loss_oracle": means.oracle_risk,
            "excess_risk": means.excess_risk,
        }


def shrinkage(setting: Setting) -> Facts:
    return _positive_part(setting, setting.family.dimension)


def james_stein(setting: Setting) -> Facts:
    found = _positive_part(setting, max(setting.family.dimension - 2, 0))
    found.minimises_sure = False
    if setting.model.noise.gaussian:
        found.bound["excess_risk"] = 2.0  # Equation 29.
    return found


def least_squares(setting: Setting) -> Facts:
    found = _positive_part(setting, 0)
    found.exact |= {"loss_oracle": setting.family.dimension, "excess_risk": 0.0}
    found.minimises_sure = False  # There is one estimator, and nothing for Theorem 1 to add.
    return found


def _positive_part(setting: Setting, offset: int) -> Facts:
    """The factor (1 - offset/|y|²)₊. It is linear at offset 0, and its means then hold under any noise."""
    rank, energy, gaussian = setting.family.dimension, setting.energy, setting.model.noise.gaussian
    found = Facts({"loss_oracle": shrinkage_oracle(rank, energy).risk})
    if gaussian or offset == 0:
        found.add(positive_part_means(rank, energy, offset))
        found.exact["edf_stein"] = found.exact["edf"]
    if offset == 0:
        found.exact["tuning"] = 0.0
        if setting.bootstrap:
            found.exact |= {"edf_bootstrap": 0.0, "df_bootstrap_naive": rank}
        return found

    # The divergence exceeds the naive df by at most 2 at every point, and Gaussian noise turns that into edf.
    found.bound["edf_stein"] = SHRINKAGE_EDF_BOUND
    if gaussian:
        found.bound["edf"] = SHRINKAGE_EDF_BOUND
    if setting.bootstrap in ("parametric", "perturbation"):
        found.bound["edf_bootstrap"] = SHRINKAGE_EDF_BOUND
    if gaussian and setting.bootstrap == "perturbation":
        variance = 1 + setting.cell["bootstrap_scale"]  # Perturbed data are Gaussian about the true mean.
        perturbed = positive_part_means(rank, energy / variance, offset / variance)
        found.exact |= {"edf_bootstrap": perturbed.edf, "df_bootstrap_naive": perturbed.df_naive}
    return found


def threshold(setting: Setting) -> Facts:
    """Soft thresholding and the garrote. Only the oracle's risk is known, and that needs the law of a coordinate."""
    family, noise = cast("SoftThreshold", setting.family), setting.model.noise
    if not family.keeps_the_law(noise):
        return Facts()
    oracle = family.oracle(setting.centre, noise)[0]
    return Facts({"loss_oracle": total_risk(family.rule, setting.centre, oracle, noise)})


def ridge(setting: Setting) -> Facts:
    """Ridge and heteroskedastic shrinkage. With equal singular values they are shrinkage, but for the units of s."""
    family, centre = cast("DiagonalShrinkage", setting.family), setting.centre
    if np.ptp(family.singular_values) <= 1e-12 * family.singular_values.max():
        return shrinkage(setting)
    shares = family.fixed(np.ones((1, 1, len(centre))), family.oracle(centre, setting.model.noise))[0].ravel()
    return Facts({"loss_oracle": (((1 - shares) * centre) ** 2 + shares**2).sum()})


def projections(setting: Setting) -> Facts:
    """Any family of linear estimates Hy with tr HᵀH = tr H: projections, and means of nearest neighbours."""
    return Facts({"loss_oracle": sum(setting.oracle_fit)})
