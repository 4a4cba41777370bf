"""The choice by Cp among a given list of models."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from sure_dist.errors import ParameterError
from sure_dist.families.base import Draws, Problem
from sure_dist.families.subsets.search import Search, SearchedFamily, normal_chunks
from sure_dist.families.subsets.spans import ordered_rotation, unit_columns
from sure_dist.families.subsets.tree import choose_in_tree, draw_in_tree, grow, project_in_tree
from sure_dist.numerics.arrays import Array, Flags, Integers
from sure_dist.numerics.keys import Key
from sure_dist.numerics.rows import row_dot

MAX_LIST_VALUES = 3 * 10**7
_LOUD = 1e8  # Past this |y|², rounding in the fitted sums of squares could decide between models.


class ListSearch(Search):
    """Tries every model. A choice is a position in the list, from 0.

    Rows must be in the basis ``rotation``, where the columns that the models use take up the leading coordinates.
    """

    def __init__(self, models: list[list[int]], columns: int, unit: Array | None, pay_by_rank: bool) -> None:
        """``models`` hold sorted columns, from 0. ``unit`` holds all the unit columns, unless they are orthogonal."""
        self.models, self.columns = models, columns
        used = np.array(sorted(set().union(*models)), dtype=np.int64)
        self.rotation: Array | None = None
        self._coordinates: Integers | slice = used
        self._unit = np.empty((0, 0))
        if unit is not None and len(used):
            self.rotation, _ = ordered_rotation(unit[used])
            self._unit = np.ascontiguousarray((unit[used] @ self.rotation)[:, : len(used)])
            self._coordinates = slice(len(used))
        elif len(used) and used[-1] == len(used) - 1:
            self._coordinates = slice(len(used))
        number = {column: k for k, column in enumerate(used.tolist())}
        renumbered = [[number[column] for column in model] for model in models]
        self.tree, self._leaves = grow(renumbered, self._unit if len(self._unit) else None, pay_by_rank)
        self._ranks = self.tree.ranks[self._leaves]

    def choose(self, y: Array, penalties: Array) -> Integers:
        y = self._used(y)
        choice = choose_in_tree(self.tree, self._unit, y, penalties)
        if (loud := row_dot(y, y) > _LOUD).any():
            choice[loud] = self._choose_by_residuals(y[loud], penalties[loud])
        return choice

    def project(self, y: Array, choice: Integers) -> tuple[Array, Array]:
        estimate = project_in_tree(self.tree, self._used(y), self._leaves[choice])
        if estimate.shape != y.shape:
            inside, estimate = estimate, np.zeros(y.shape)
            estimate[..., self._coordinates] = inside
        return estimate, self._ranks[choice]

    def tuning(self, choice: Integers, ranks: Array) -> Array:
        return choice + 1.0

    def members(self, choice: Integers) -> Flags:
        present, inverse = np.unique(choice, return_inverse=True)
        table = np.zeros((len(present), self.columns), dtype=bool)
        for row, position in zip(table, present, strict=True):
            row[self.models[position]] = True
        return table[inverse]

    def can_draw(self, centres: Array) -> Flags:
        centres = self._used(centres)
        return row_dot(centres, centres) <= _LOUD

    def draw(
        self,
        centres: Array,
        anchors: Integers,
        penalty: float,
        variance: float,
        key: Key,
        replications: Integers,
        draws: int,
    ) -> Draws:
        centres, nodes, scale = self._used(centres), self._leaves[anchors], math.sqrt(variance)
        out = np.empty((3, len(centres), draws))
        for rows, first, normals in normal_chunks(key, replications, draws, centres.shape[1]):
            part = (out[0, rows], out[1, rows], out[2, rows])
            draw_in_tree(self.tree, self._unit, centres[rows], nodes[rows], normals, scale, penalty, first, part)
        return Draws(*out)

    def _used(self, y: Array) -> Array:
        return np.ascontiguousarray(y[..., self._coordinates])

    def _choose_by_residuals(self, y: Array, penalties: Array) -> Integers:
        least, choice = np.full(len(y), np.inf), np.zeros(len(y), np.int64)
        for position, leaf in enumerate(self._leaves):
            residuals = y - project_in_tree(self.tree, y[None], np.array([leaf]))[0]
            cost = row_dot(residuals, residuals) + penalties * self.tree.weights[leaf]
            choice[cost < least] = position
            least = np.minimum(cost, least)
        return choice


class Subsets(SearchedFamily):
    """The ``models`` that the user lists, as columns counted from 1. Of models with one span, the first is chosen."""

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
        if self._entries * self._used > MAX_LIST_VALUES and not self.orthogonal:
            message = (
                f"The models hold {self._entries:,} entries from {self._used:,} correlated columns, and the product is "
                f"past the limit of {MAX_LIST_VALUES:,}. List fewer, or use nested_subsets or best_subset."
            )
            raise ParameterError(message, "models")

    @cached_property
    def search(self) -> ListSearch:
        unit = None if self.design is None or self.orthogonal else unit_columns(self.design)
        return ListSearch(self.models, self.columns, unit, pay_by_rank=True)

    @cached_property
    def rotation(self) -> Array | None:
        return self.search.rotation

    def cost(self) -> float:
        return super().cost() + self.gaussian_cost()

    def gaussian_cost(self) -> float:
        links = 0 if self.design is None else sum(len(model) ** 2 for model in self.models) + self._used**2
        return 1e-9 * (5 + self._used + 0.3 * self._entries + 0.03 * links)
