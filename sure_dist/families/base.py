"""What a family of estimators provides.

A family sees whitened data, Y_i/σ_i, so its noise has variance 1 and SURE is ``|y - estimate|² + 2 df``. Only
``Fit.tuning`` is in the user's units. Each row of an array is one data set, and what a family returns for a row never
depends, even in its last bit, on the other rows.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple, Protocol

import numpy as np

from sure_dist.families.control import LinearRule
from sure_dist.families.design import Design
from sure_dist.numerics.arrays import Array, Flags, Integers
from sure_dist.numerics.keys import Key
from sure_dist.numerics.rows import row_dot, row_sums
from sure_dist.numerics.sampling import Noise


@dataclass(frozen=True)
class Problem:
    """What is known before the data arrive.

    ``sigmas`` holds the n values σ_i where they differ. The rows of ``design`` are then already multiplied by σ/σ_i.
    No design stands for the identity.
    """

    n: int
    sigma: float = 1.0
    sigmas: Array | None = None
    design: Design | None = None


class Fit(NamedTuple):
    """The tuned estimate of each row (rows × d), its naive df and ŝ. ``detail`` is for the family's own use."""

    estimate: Array
    df: Array
    tuning: Array
    detail: Any = None


class Draws(NamedTuple):
    """For each centre and each draw about it: ŝ, the term whose mean is edf, and the naive df."""

    tuning: Array
    edf: Array
    df: Array

    def sums(self) -> Array:
        return np.array([row_sums(self.edf), row_dot(self.edf, self.edf), row_sums(self.df)])


class Drawn(Protocol):
    """``Draws``, or anything that can make them. A bootstrap needs only their sums."""

    def sums(self) -> Array:
        """Over the draws about each centre (3 × centres): the edf term, its square and the naive df."""

    def __iter__(self) -> Iterator[Array]:
        """The fields of ``Draws``."""


class Tiles(NamedTuple):
    """Draws with one data set in each lane. Every array has tiles on its first axis and lanes on its last.

    Between those lie a centre's d coordinates; its anchor, as floats; its one variance; steps × d values of noise; and
    room for steps × the three fields of ``Draws``.
    """

    centres: Array
    anchors: Array
    variances: Array
    noise: Array
    found: Array


class Family(ABC):
    """Estimators indexed by s, and the choice among them.

    The constructor runs while a job is validated: it raises ``ParameterError`` for a problem that makes no sense, and
    leaves heavy work to cached properties.
    """

    options: ClassVar[tuple[str, ...]] = ()
    """The job parameters that the constructor takes by keyword. Those that the job leaves out are not passed."""

    linear: bool = True
    """Whether the estimate at a fixed s is linear in y, so that its df is right under any noise."""

    tunes: bool = True
    """Whether there is more than one s to choose from. If not, df must not depend on the data."""

    df_shortfall: float = 0.0
    """How far the df at a typical fixed s measurably falls short of the covariance, for a note. No result uses it."""

    typical_rule: LinearRule | None = None
    """How the estimate at a typical s moves with y. Needed only where df may be biased, and the family mixes values."""

    unbounded: bool = False
    """Whether a user's range or grid reaches infinity."""

    projects: bool = True
    """Whether the estimates lie in the span of the design. Rows then hold d = rank coordinates, and otherwise d = n."""

    stein_is_unbiased: ClassVar[bool] = False
    """Whether the tuned estimate is proved to be continuous in y, so that the mean of ``stein`` is edf."""

    needs_design: ClassVar[bool] = False
    """Whether it is meant for regression. ``estimate`` then takes every other column as a predictor."""

    standardized: ClassVar[bool] = False
    """Whether its fits depend on the units of the predictors, so that ``estimate`` standardises them by default."""

    least_norm: ClassVar[bool] = False
    """Whether, of the coefficients that give its fit on collinear columns, its own are those of least norm."""

    weights_rows: ClassVar[bool] = True
    """Whether it makes sense on rows that are divided by their standard errors."""

    sigma_estimate: ClassVar[Literal["full_model", "differences"]] = "full_model"
    """The way of estimating σ that assumes no more of the mean than the family does."""

    rows_in_lanes: bool = False
    """Whether ``tune`` takes as long for one row as for a vector of them, however long they are."""

    values_at_once: int = 2**16
    """About how many values ``tune`` should get in a call. Changing this changes bootstrap results."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    @property
    def design(self) -> Design | None:
        """The design whose span the family works in, if there is one."""
        return self.problem.design if self.projects else None

    @property
    def dimension(self) -> int:
        """d, the length of a row."""
        return self.problem.n if self.design is None else self.design.rank

    @cached_property
    def rotation(self) -> Array | None:
        """An orthogonal d × d matrix: rows are coordinates in ``design.basis @ rotation``. None is the identity."""
        return None

    @cached_property
    def basis(self) -> Array | None:
        """The n × d orthonormal columns that a row gives coordinates in. None is the identity."""
        if self.design is None:
            return None
        return self.design.basis if self.rotation is None else self.design.basis @ self.rotation

    @cached_property
    def basis_rows(self) -> Array | None:
        """The transpose of ``basis``, C-contiguous."""
        return None if self.basis is None else np.ascontiguousarray(self.basis.T)

    @abstractmethod
    def tune(self, y: Array) -> Fit:
        """Choose s for each row of ``y``, which is C-contiguous and must not be changed."""

    @abstractmethod
    def anchor(self, centres: Array, variances: Array) -> Any:
        """For each centre, a fixed s near the one that ``tune`` picks under noise of that variance.

        It sets the bootstrap's control variate. Any s is unbiased there, so this should be quick rather than exact.
        The result goes only to ``fixed``, in whatever form suits it.
        """

    def oracle(self, centre: Array, noise: Noise) -> Any:
        """The fixed s of least risk for the one mean ``centre``, in the form of ``anchor`` for one centre."""
        return self.anchor(centre[None], np.ones(1))

    @abstractmethod
    def fixed(self, y: Array, choice: Any) -> tuple[Array, Array]:
        """The estimates and df at the s that ``choice`` holds for each centre.

        ``y`` and the estimates are centres × draws × d. The df must broadcast to centres × draws.
        """

    def estimates(self, y: Array, choice: Any) -> Array:
        """The estimates of ``fixed``, with NaN for a row that fails. With one centre, ``y`` may be draws × d."""
        return self.fixed(y.reshape(-1, *y.shape[-2:]), choice)[0].reshape(y.shape)

    def df_is_unbiased(self, gaussian: bool) -> bool:
        """Whether that is proved at every fixed s, so that edf may take the term there as its control variate."""
        return gaussian or self.linear

    def stein(self, y: Array, fit: Fit) -> Array | None:
        """The divergence of the tuned estimate less the naive df, for families that have one."""
        return None

    def kept(self, y: Array, fit: Fit) -> Flags | None:
        """Which of the p coefficients each row keeps, for families that select."""
        return None

    def which_shortcut(self, centres: Array, draws: int) -> np.ndarray:
        """For each centre: 0 for plain Gaussian draws, 1 for ``shortcut``, or 2 for another method within that."""
        return np.zeros(len(centres), dtype=bool)

    def shortcut(self, centres: Array, variance: float, key: Key, replications: Integers, draws: int) -> Drawn:
        """What plain Gaussian draws would give, in distribution, control variate included, for centres of one kind.

        ŝ may come in other units, as no bootstrap reports it.
        """
        raise NotImplementedError

    def can_scan(self, centres: Array) -> Flags:
        """For which centres ``scan`` may replace ``tune`` and ``fixed`` in a bootstrap in tiles."""
        return np.zeros(len(centres), dtype=bool)

    def scan(self, tiles: Tiles) -> None:
        """Fill in ``tiles.found`` as the Monte Carlo step would. A linear family subtracts its control variate.

        Any other is given no anchors, and only noise that is not Gaussian. It subtracts ⟨centre, noise⟩/variance.
        """
        raise NotImplementedError

    def scan_rows(self, centres: Array, anchors: Any, variances: Array, noise: Array) -> Draws | None:
        """The step with its control variate for ``noise`` in rows, if that is quicker than forming the estimates."""
        return None

    def cost(self) -> float:
        """Rough seconds to draw and tune one row, for sizing tasks. It must not factorise the design."""
        return 2e-9 * (10 + (self.problem.n if self.design is None else self.design.p))

    def gaussian_cost(self) -> float:
        """The same for one Gaussian bootstrap draw, with whatever shortcut the family has."""
        return self.cost()
