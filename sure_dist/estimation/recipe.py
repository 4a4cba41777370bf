"""From the name and options that a user gave to a family on their data."""

import inspect
import math
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from sure_dist.errors import InputError, ParameterError
from sure_dist.estimation.observations import LARGEST, Observations
from sure_dist.estimation.regression import Regression
from sure_dist.families.base import Family, Problem
from sure_dist.families.catalogue import FAMILIES, family_class
from sure_dist.inputs.files import Files
from sure_dist.inputs.names import choose
from sure_dist.plugins.loading import Plugin, is_plugin, load_plugin


@dataclass(frozen=True)
class Recipe:
    """A built-in family or, with a ``plugin``, the user's own."""

    name: str
    kind: type[Family]
    plugin: Plugin | None = None

    @classmethod
    def named(cls, name: str) -> "Recipe":
        if not isinstance(name, str):
            raise InputError(f'family must be a name such as "ridge", not {type(name).__name__}.')
        if not is_plugin(name):
            name = choose(name, FAMILIES, "family")
            return cls(name, family_class(name))
        from sure_dist.families.user.family import UserFamily

        return cls(name, UserFamily, load_plugin(Files(), name))

    @property
    def takes_every_column(self) -> bool:
        """Whether it needs a design. A user's family does if its constructor cannot do without x."""
        if self.plugin is None or not inspect.isclass(self.plugin.target):
            return self.kind.needs_design
        x = inspect.signature(self.plugin.target).parameters.get("x")
        return x is not None and x.default is x.empty

    def notes(self, regression: Regression) -> list[str]:
        """What the user might not expect of this family on these data."""
        if regression.design is None:
            note = f"There are no predictors, so {self.name} works on the rows in order."
            return [note] if self.takes_every_column else []
        if self.plugin is not None:
            return [f"{self.plugin.name} gets the predictors as x. No intercept is added for your own family."]
        return []

    def build(self, regression: Regression, sigma: float, **options: Any) -> Family:
        """The family on these data. ``options`` are penalty, size and models, each None unless the user gave it."""
        sigmas = None if regression.intercept else regression.data.se
        problem = Problem(regression.size, sigma, sigmas, regression.design)
        options = _options(self.name, self.kind, regression.data, **options)
        if self.plugin is not None:
            options = {"plugin": self.plugin, "typical": lambda: regression.y / sigma}
        try:
            return self.kind(problem, **options)
        except ParameterError as error:
            if "design" in error.keys and self.plugin is None and not self.takes_every_column:
                raise InputError(
                    f"{self.name} is for noisy means, and cannot use these predictors. Leave them out, or choose a "
                    "family such as ridge or best_subset."
                ) from error
            raise


def _options(name: str, kind: type[Family], data: Observations, penalty: Any, size: Any, models: Any) -> dict[str, Any]:
    options = {"penalty": penalty, "size": size, "models": models}
    options = {option: value for option, value in options.items() if value is not None}
    for option in options:
        if option not in kind.options:
            raise InputError(f"{name} takes no {option}. Leave it out.")
    if penalty is not None:
        options["penalty"] = real_number("penalty", penalty, 0, LARGEST)
    if size is not None:
        options["size"] = whole_number("size", size, 0)
    if "models" in kind.options:
        if not (is_list(models) and (models := list(models)) and all(map(is_list, models))):
            raise InputError('subsets needs a list of models: --model A,B --model A, or models=[["A", "B"], ["A"]].')
        options["models"] = (_rows_in if data.x is None else _columns_in)(models, data)
    return options


def _columns_in(models: list[Iterable[str | int]], data: Observations) -> list[list[int]]:
    """For each model, the columns of the design, counted from 1, that its predictors became."""
    by_position = {str(position): columns for position, columns in enumerate(data.terms.values(), 1)}
    known = by_position | data.terms

    def columns(term: str) -> list[int]:
        return known[term if term in known else choose(term, data.terms, "predictor")]

    return [sorted({j + 1 for term in model for j in columns(str(term))}) for model in models]


def _rows_in(models: list[Iterable[str | int]], data: Observations) -> list[list[int]]:
    """For each model, the positions of its rows among the complete ones, counted from 1."""
    positions = {row: position for position, row in enumerate(data.row_numbers.tolist(), 1)}

    def row(term: str | int) -> int:
        number = int(term) if isinstance(term, str) and term.isdecimal() else term
        return whole_number("With no predictors, each entry of a model is a row, and", number, 1, len(data.complete))

    return [sorted({positions[number] for number in map(row, model) if number in positions}) for model in models]


def is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str)


def whole_number(name: str, value: Any, low: int, high: float = math.inf) -> int:
    if isinstance(value, Integral) and not isinstance(value, bool) and low <= int(value) <= high:
        return int(value)
    span = f"of at least {low}" if high == math.inf else f"from {low} to {high:,}"
    raise InputError(f"{name} must be a whole number {span}, not {value!r:.60}.")


def real_number(name: str, value: Any, low: float, high: float) -> float:
    if isinstance(value, Real) and not isinstance(value, bool) and low <= float(value) <= high:
        return float(value)
    raise InputError(f"{name} must be one number from {low:g} to {high:g}, not {value!r:.60}.")
