"""The choice by Cp among a given list of models."""

from collections.abc import Sequence
from functools import cached_property

from sure_dist.errors import ParameterError
from sure_dist.families.base import Problem
from sure_dist.families.subsets.lists.base import ListSearch
from sure_dist.families.subsets.lists.correlated import CorrelatedList
from sure_dist.families.subsets.lists.orthogonal import OrthogonalList
from sure_dist.families.subsets.search import SearchedFamily
from sure_dist.families.subsets.spans import unit_columns
from sure_dist.numerics.arrays import Array
from sure_dist.numerics.lanes import WIDTH

MAX_LIST_VALUES = 3 * 10**7
"""On correlated columns, each entry of a model may need a direction with a value for each column that is used."""


class Subsets(SearchedFamily):
    """The ``models`` that the user lists, as columns counted from 1. Of models with one span, the first is chosen."""

    needs_design = True
    options = ("models",)

    def __init__(self, problem: Problem, models: Sequence[Sequence[int]] = ()) -> None:
        super().__init__(problem)
        if not len(models):
            message = "subsets needs a list of models, as in models = { value = [[1], [2], [1, 2]] }."
            raise ParameterError(message, "family")
        self.models = [sorted({column - 1 for column in model}) for model in models]
        for position, model in enumerate(self.models, 1):
            if model and (model[0] < 0 or model[-1] >= self.columns):
                column = (model[0] if model[0] < 0 else model[-1]) + 1
                message = f"Model {position} names column {column}, but the columns are 1 to {self.columns}."
                raise ParameterError(message, "models", "n" if self.design is None else "p")
        self._entries = sum(map(len, self.models))
        self._used = len(set().union(*self.models))
        self.rows_in_lanes = WIDTH * self._entries > self.columns  # Else idle lanes cost less than a pass over a row.
        if self._entries * self._used > MAX_LIST_VALUES and not self.orthogonal:
            message = (
                f"The models hold {self._entries:,} entries from {self._used:,} correlated columns, and the product is "
                f"past the limit of {MAX_LIST_VALUES:,}. List fewer, or use nested_subsets or best_subset."
            )
            raise ParameterError(message, "models")

    @cached_property
    def search(self) -> ListSearch:
        if self.design is None or self.orthogonal:
            return OrthogonalList(self.models, self.columns)
        return CorrelatedList(self.models, unit_columns(self.design), pay_by_rank=True)

    @cached_property
    def rotation(self) -> Array | None:
        return self.search.rotation

    def cost(self) -> float:
        return super().cost() + self.gaussian_cost()

    def gaussian_cost(self) -> float:
        products = 0 if self.design is None else sum(len(model) ** 2 for model in self.models) + self._used**2
        return 1e-9 * (5 + self._used + 0.3 * self._entries + 0.02 * products)
