"""From the [sweep] and [[exclude]] tables to validated cells."""

import graphlib
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sure_dist.engine.jobs.formulas import Formula
from sure_dist.engine.jobs.ranges import expand_range
from sure_dist.engine.jobs.settings import SETTINGS, about, shown
from sure_dist.errors import InputError, ParameterError
from sure_dist.inputs.names import advice, choose, spelling
from sure_dist.store.grid import MAX_CELLS
from sure_dist.store.names import check_names, labels, value_key
from sure_dist.studies.base import Study
from sure_dist.studies.parameters import REQUIRED, Parameter, number

MAX_AXES = 24

_LISTED_TABLES = 12
_HELPER = Parameter(number(), "a key that only formulas use")
_FORMS = ("value", "formula", "lin_space", "log_space", "count")


class Sweep:
    """``cells`` runs over the whole grid, the last axis fastest. It holds every key's value, or None if excluded."""

    def __init__(self, study: Study, table: Mapping[str, Any], exclusions: Sequence[Mapping[str, Any]]) -> None:
        self.study = study
        self.axes: dict[str, list[Any]] = {}
        self.fixed: dict[str, Any] = {}
        self.formulas = self._read_formulas(table)
        self._in_formulas = {name for formula in self.formulas.values() for name in formula.names}
        self._given = [self._read(key, value) for key, value in table.items()]
        self._fill_defaults()
        self._check_formulas()
        check_names([*self.axes, *self.formulas], study.variables)
        self.cells = self._expand([self._exclusion(exclusion) for exclusion in exclusions])
        self._check_cells()

    def parameters(self, cell: Mapping[str, Any]) -> dict[str, Any]:
        """What the study is given: ``cell`` without the keys that only formulas use."""
        return {name: value for name, value in cell.items() if self.study.parameter(name)}

    def _declared(self, name: str) -> Parameter:
        return self.study.parameter(name) or _HELPER

    def _name(self, key: str) -> str:
        """The parameter or formula key that ``key`` means."""
        return key if self.study.parameter(key) else spelling(key, self.study.parameters) or key

    def _read_formulas(self, table: Mapping[str, Any]) -> dict[str, Formula]:
        formulas = {}
        for key, value in table.items():
            if isinstance(value, dict) and value.keys() == {"formula"}:
                with about(f"sweep.{key} = {shown(value)}"):
                    formulas[self._name(key)] = Formula(value["formula"])
        return formulas

    def _read(self, key: str, value: Any) -> str:
        """Take one entry of [sweep] as an axis or a fixed value, and return its name."""
        name = key if key in self._in_formulas else self._name(key)
        if not self.study.parameter(name) and name not in self._in_formulas:
            misplaced = f"{key} belongs above [sweep]." if key in SETTINGS else advice(key, self.study.parameters)
            raise InputError(
                f"Unknown key {key!r} in [sweep]: neither {self.study.name} nor a formula uses it. {misplaced}"
            )
        if name in self.axes or name in self.fixed:
            raise InputError(f"sweep.{name} is given twice. Keep one.")
        parameter = self._declared(name)
        with about(f"sweep.{key} = {shown(value)}"):
            if isinstance(value, dict) and value.keys() & {"lin_space", "log_space"}:
                value = expand_range(value, parameter.integer, MAX_CELLS)
            if isinstance(value, list):
                self.axes[name] = _axis(parameter, value)
                self._check_size()
            elif name not in self.formulas:
                self.fixed[name] = parameter.convert(_unwrapped(value))
        return name

    def _check_size(self) -> None:
        if (size := math.prod(map(len, self.axes.values()))) > MAX_CELLS:
            raise InputError(f"That makes {size:,} cells, past the limit of {MAX_CELLS:,}. Split the job.")
        if len(self.axes) > MAX_AXES:
            raise InputError(f"That is past the limit of {MAX_AXES} axes. Give single values without brackets.")

    def _fill_defaults(self) -> None:
        for name, parameter in self.study.parameters.items():
            if name not in self._given:
                if parameter.default is REQUIRED:
                    raise InputError(f"sweep.{name} is missing. Add it: {parameter.description}.")
                self.fixed[name] = parameter.default

    def _check_formulas(self) -> None:
        """Check the keys that formulas use, and put the formulas in an order in which they can be worked out."""
        known = self.axes | {name: [value] for name, value in self.fixed.items() if value is not None}
        for key, formula in self.formulas.items():
            with about(f"sweep.{key} = {shown({'formula': formula.text})}"):
                for name in sorted(formula.names - self.formulas.keys()):
                    if name not in known:
                        raise InputError(f"{name} has no value in [sweep]. {advice(name, known)}")
                    if not all(isinstance(value, int | float) for value in known[name]):
                        raise InputError(f"{name} is not a number, so a formula cannot use it.")
        needs = {key: sorted(formula.names & self.formulas.keys()) for key, formula in self.formulas.items()}
        try:
            self.formulas = {key: self.formulas[key] for key in graphlib.TopologicalSorter(needs).static_order()}
        except graphlib.CycleError as error:
            raise InputError(f"The formulas go in a circle: {' → '.join(error.args[1])}. Give one a value.") from None

    def _exclusion(self, table: Mapping[str, Any]) -> dict[str, set[str]]:
        """The values, by key, that a cell must all have to be dropped."""
        matches = {}
        with about(f"[[exclude]] {shown(dict(table))}"):
            if not table:
                raise InputError("It is empty, and would drop every cell. Remove it.")
            for key, value in table.items():
                name = choose(key, [*self.axes, *self.formulas, *self.fixed], "key")
                values = value if isinstance(value, list) else [value]
                matches[name] = {value_key(self._declared(name).convert(_unwrapped(item))) for item in values}
        return matches

    def _expand(self, exclusions: list[dict[str, set[str]]]) -> list[dict[str, Any] | None]:
        cells: list[dict[str, Any] | None] = []
        for values in itertools.product(*self.axes.values()):
            cell = self.fixed | dict(zip(self.axes, values, strict=True))
            # An excluded cell may be one where a formula has no value.
            for name, formula in self.formulas.items():
                if _excluded(cell, exclusions):
                    break
                cell[name] = self._work_out(name, formula, cell)
            cells.append(None if _excluded(cell, exclusions) else cell)
        if not any(cell is not None for cell in cells):
            raise InputError("The [[exclude]] tables drop every cell. Remove one.")
        return cells

    def _work_out(self, name: str, formula: Formula, cell: Mapping[str, Any]) -> Any:
        parameter = self._declared(name)
        with about(f'sweep.{name} = {{ formula = "{formula.text}" }}'):
            value = formula(cell)
            if parameter.integer and math.isclose(value, round(value), rel_tol=1e-12):
                value = round(value)
            try:
                return parameter.convert(value)
            except InputError as error:
                rounding = " Round it with floor(...)." if parameter.integer and value % 1 else ""
                raise InputError(f"It gives {value} at {_describe(cell, self.axes)}. {error}{rounding}") from None

    def _check_cells(self) -> None:
        unused = set(self._given) - self._in_formulas
        refused: list[tuple[dict[str, Any], ParameterError]] = []
        cells = [cell for cell in self.cells if cell is not None]
        for cell in cells:
            parameters = self.parameters(cell)
            try:
                self.study.check(parameters)
                self._check_formula_inputs(parameters)
            except ParameterError as error:
                refused.append((cell, error.with_traceback(None)))
            else:
                unused = unused and unused & self.study.unused(parameters)
        if refused:
            raise InputError(self._refusal(refused, len(cells)))
        if unused:
            name = min(unused)
            raise InputError(
                f"sweep.{name} has no effect on any cell of this job ({self._declared(name).description}). Remove it."
            )

    def _check_formula_inputs(self, parameters: Mapping[str, Any]) -> None:
        """A formula must not have used a default that a file overrides."""
        ignored = self._in_formulas and self._in_formulas & self.study.unused(parameters)
        if ignored and (names := ignored & self.study.implied(parameters).keys()):
            raise ParameterError(f"{min(names)} comes from a file here, so a formula cannot use it. Write its value.")

    def _refusal(self, refused: list[tuple[dict[str, Any], ParameterError]], cells: int) -> str:
        cell, error = refused[0]
        at_fault = _describe(cell, [key for key in error.keys if cell.get(key) is not None])
        message = f"{at_fault}: {error}" if at_fault else str(error)
        if len(refused) == cells:
            return message
        tables = self._tables_that_drop(refused)
        listed = "\n\n".join(tables[:_LISTED_TABLES])
        if len(tables) > _LISTED_TABLES:
            listed += f"\n\n... and {len(tables) - _LISTED_TABLES} more"
        return f"{message}\nTo drop the {len(refused):,} of {cells:,} cells that have no meaning, add:\n\n{listed}"

    def _tables_that_drop(self, refused: list[tuple[dict[str, Any], ParameterError]]) -> list[str]:
        """[[exclude]] tables on as few axes as will drop all of the refused cells and no other."""
        bad = {id(cell) for cell, _ in refused}
        good = [cell for cell in self.cells if cell is not None and id(cell) not in bad]

        def tables(cells: Iterable[Mapping[str, Any]], axes: list[str]) -> dict[str, None]:
            lines = ([f"{name} = {_as_toml(cell[name])}" for name in axes] for cell in cells)
            return dict.fromkeys("\n".join(["[[exclude]]", *table]) for table in lines)

        axes = list(self.axes)
        for name in reversed(self.axes):
            fewer = [other for other in axes if other != name]
            if not tables(good, fewer).keys() & tables((cell for cell, _ in refused), fewer).keys():
                axes = fewer
        return list(tables((cell for cell, _ in refused), axes))


def _axis(parameter: Parameter, values: list[Any]) -> list[Any]:
    if not values:
        raise InputError("An axis needs at least one value.")
    if len(values) > MAX_CELLS:
        raise InputError(f"{len(values):,} values are past the limit of {MAX_CELLS:,} cells. Split the job.")
    converted = []
    for value in values:
        try:
            converted.append(parameter.convert(_unwrapped(value)))
        except InputError as error:
            whole_list = " For one value that is a list, write { value = [...] }." if isinstance(value, list) else ""
            raise InputError(f"{shown(value)} will not do. {error}{whole_list}") from None
    seen = set()
    for value, label in zip(converted, labels(converted).tolist(), strict=True):
        if label in seen:
            raise InputError(f"{shown(value)} is there twice. Keep each value once.")
        seen.add(label)
    return converted


def _unwrapped(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    if value.keys() == {"value"}:
        return value["value"]
    unknown = next((key for key in value if key not in _FORMS), None)
    raise InputError(
        (f"Unknown key {unknown!r}. {advice(unknown, _FORMS)} " if unknown else "")
        + 'A table is { value = ... }, { formula = "..." }, or lin_space or log_space with a count.'
    )


def _excluded(cell: Mapping[str, Any], exclusions: list[dict[str, set[str]]]) -> bool:
    return any(
        all(name in cell and value_key(cell[name]) in values for name, values in exclusion.items())
        for exclusion in exclusions
    )


def _as_toml(value: Any) -> str:
    return f"{{ value = {value_key(value)} }}" if isinstance(value, list) else value_key(value)


def _describe(cell: Mapping[str, Any], names: Iterable[str]) -> str:
    return ", ".join(f"{name} = {shown(cell[name])}" for name in names)
