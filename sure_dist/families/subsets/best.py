"""Best subset, and hard thresholding as its orthogonal case."""

import math
from functools import cached_property
from itertools import combinations
from typing import ClassVar

from sure_dist.errors import ParameterError
from sure_dist.families.base import Problem
from sure_dist.families.subsets.branching import BranchingSearch
from sure_dist.families.subsets.lists.correlated import CorrelatedList
from sure_dist.families.subsets.orthogonal import OrthogonalSearch
from sure_dist.families.subsets.search import Search, SearchedFamily
from sure_dist.families.subsets.spans import ordered_rotation, unit_columns
from sure_dist.numerics.arrays import Array, Integers

MAX_CORRELATED_COLUMNS = 40
_MAX_ENUMERATED = 2**12  # Trying this many models in lanes costs about as much as one branch and bound.


class BestSubset(SearchedFamily):
    """The subset of least RSS + ``penalty`` σ² × size, or of least RSS at one ``size``.

    Its edf is the search degrees of freedom (Tibshirani and Rosset, equation 70).
    """

    needs_design = True
    options: ClassVar[tuple[str, ...]] = ("penalty", "size")

    def __init__(self, problem: Problem, penalty: float | None = None, size: int | None = None) -> None:
        super().__init__(problem)
        if penalty is not None and size is not None:
            raise ParameterError("best_subset takes penalty or size, not both.", "penalty", "size")
        if penalty is not None and not 0 <= penalty < math.inf:
            raise ParameterError(f"penalty is {penalty}. It must be a finite number, 0 or more.", "penalty")
        if size is not None and not 0 <= size <= self.columns:
            message = f"size is {size}. It must lie between 0 and the number of columns, {self.columns}."
            raise ParameterError(message, "size", "n" if self.design is None else "p")
        self.penalty, self.size = 2.0 if penalty is None else float(penalty), size
        self._check_design()

    def _check_design(self) -> None:
        if self.columns > MAX_CORRELATED_COLUMNS and not self.orthogonal:
            message = (
                f"best_subset searches at most {MAX_CORRELATED_COLUMNS} correlated columns, and this design has "
                f"{self.columns}. Use fewer columns, an orthogonal design, or nested_subsets or subsets."
            )
            raise ParameterError(message, "family", "design", "design_file", "p")

    @cached_property
    def search(self) -> Search:
        if self.design is None or self.orthogonal:
            return OrthogonalSearch(self.size)
        if self._prefixes > _MAX_ENUMERATED:
            return BranchingSearch(unit_columns(self.design), self.size)
        sizes = range(self.columns + 1) if self.size is None else [self.size]
        models = [list(model) for size in sizes for model in combinations(range(self.columns), size)]
        return _Enumeration(models, unit_columns(self.design), pay_by_rank=False)

    @cached_property
    def rotation(self) -> Array | None:
        return self.search.rotation if isinstance(self.search, CorrelatedList) else None

    @cached_property
    def full_rank(self) -> int:
        """The rank of the model of all columns. It is below the design's if one all but depends on the others."""
        if self.design is None or self.orthogonal:
            return self.columns
        return len(ordered_rotation(unit_columns(self.design))[1])

    def cost(self) -> float:
        """Branch and bound was seen to slow by a steady factor with each column, and by a larger one past p = n."""
        if self.orthogonal:
            return super().cost()
        if self._prefixes <= _MAX_ENUMERATED:
            return super().cost() + 4e-10 * self._prefixes
        if self.columns > self.problem.n:
            return 1e-7 * 1.52**self.columns
        return 2e-7 * 1.28**self.columns

    @property
    def _prefixes(self) -> int:
        """The number of nodes in the tree of all the models."""
        return 2**self.columns if self.size is None else math.comb(self.columns + 1, self.size)


class HardThreshold(BestSubset):
    """Keeps the coordinates whose square exceeds ``penalty`` σ², on an identity or orthogonal design."""

    needs_design = False
    options = ("penalty",)

    def __init__(self, problem: Problem, penalty: float | None = None) -> None:
        super().__init__(problem, penalty)

    def _check_design(self) -> None:
        if not self.orthogonal:
            cause = "" if self.problem.sigmas is None else " once its rows are weighted for the unequal variances"
            message = (
                f"hard_threshold needs nonzero, orthogonal columns, and this design lacks them{cause}. "
                "Use best_subset, which is the same rule on any design."
            )
            raise ParameterError(message, "family", "design", "design_file", *(["sigma_ratio"] if cause else []))


class _Enumeration(CorrelatedList):
    """A list search that reports the size of a model in place of its position."""

    def tuning(self, choice: Integers, ranks: Array) -> Array:
        return self.lengths.astype(float)[choice]
