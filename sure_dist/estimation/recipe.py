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
from sure_dist.inputs.plugins import Plugin, is_plugin, load_plugin

_NEED_A_DESIGN = ("least_squares", "nested_subsets", "subsets", "best_subset", "ridge", "nearest_neighbors")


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
            return self.name in _NEED_A_DESIGN
        x = inspect.signature(self.plugin.target).parameters.get("x")
        return x is not None and x.default is x.empty

    def notes(self, regression: Regression) -> list[str]:
        """What the user might not expect of this family on these data."""
        if regression.design is None:
            return [f"There are no predictors, so {self.name} works on the rows in order."] * self.takes_every_column
        if self.plugin is not None:
            return [f"{self.plugin.name} gets the predictors as x. No intercept is added for your own family."]
        if self.name == "nearest_neighbors" and regression.design.p > 1 and not regression.standardize:
            return ["Distances are in the predictors' own units. If those differ, standardize them."]
        return []

    def build(self, regression: Regression, sigma: float, **options: Any) -> Family:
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
        check_number("penalty", penalty, Real, 0, LARGEST)
        options["penalty"] = float(penalty)
    if size is not None:
        check_number("size", size, Integral, 0, math.inf)
        options["size"] = int(size)
    if "models" in kind.options:
        if not (is_list(models) and (models := list(models)) and all(map(is_list, models))):
            raise InputError('subsets needs a list of models: --model A,B --model A, or models=[["A", "B"], ["A"]].')
        options["models"] = [sorted({j for term in model for j in _positions(term, data)}) for model in models]
    return options


def _positions(term: str | int, data: Observations) -> list[int]:
    """The columns of the design, counted from 1, that a predictor became."""
    terms = data.terms or {str(row + 1): [row] for row in range(len(data.y))}
    if str(term) not in terms and str(term).isdecimal() and 1 <= int(term) <= len(terms):
        term = list(terms)[int(term) - 1]
    return [j + 1 for j in terms[choose(str(term), terms, "predictor")]]


def is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str)


def check_number(name: str, value: Any, kind: type, low: float, high: float) -> None:
    number: Any = value if isinstance(value, kind) and not isinstance(value, bool) else math.nan
    if not low <= number <= high:
        wanted = "a whole number" if kind is Integral else "a number"
        span = f"of at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
        raise InputError(f"{name} must be {wanted} {span}, not {value!r:.60}.")
