"""From a table to the response, its standard errors and the predictors, on the rows that are complete."""

import re
import shlex
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from sure_dist.errors import InputError
from sure_dist.families.limits import MAX_DESIGN_VALUES
from sure_dist.inputs.tables import Column, Table
from sure_dist.numerics.arrays import Array, Flags, Integers

LARGEST = 1e100  # Squares of values up to this, and down to its inverse, stay finite.

_MEASUREMENT = re.compile(
    r"(?!\d+[.)] +[^\W\d])"  # Not a numbered level, such as 1. Yes
    r"[-+(<>~]?[$€£¥]? ?[-+]?\d[\d., ]*\D{0,8}"  # 5%, <0.1, $1,200, (3), 70 kg
    r"|(\d+ days )?\d+[-/.:]\d+[-/.:]\d+.*"  # A date, a time, or pandas' duration.
)


@dataclass(frozen=True)
class Roles:
    """Columns by name. No ``predictors`` means every other column; ``x_given`` says the user passed those as x."""

    response: str
    se: str | None
    predictors: Sequence[str] | None
    ignore: Sequence[str]
    factors: Sequence[str]
    x_given: bool


@dataclass(frozen=True)
class Observations:
    """``terms`` gives the columns of ``x`` that each predictor became. ``complete`` marks the table's rows in use."""

    response: str
    y: Array
    se: Array | None
    x: Array | None
    names: list[str]
    terms: dict[str, list[int]]
    complete: Flags
    missing: dict[str, int]
    notes: list[str]

    @property
    def row_numbers(self) -> Integers:
        """Which of the table's rows each value of ``y`` came from, counted from 1."""
        return np.flatnonzero(self.complete) + 1


def observations(table: Table, roles: Roles, every_column: bool, intercept: bool) -> Observations:
    """``every_column`` says that the family takes all other columns as predictors unless some are named."""
    response = table.column(roles.response, "response")
    se = None if roles.se is None else table.column(roles.se, "standard error")
    if se is response:
        raise InputError(f"{response.name} cannot be both the response and its standard error.")
    measured = [response] if se is None else [response, se]
    predictors = _predictors(table, roles, measured, every_column)
    factors = {table.column(name, "factor").name for name in roles.factors}
    if unused := factors - {column.name for column in predictors}:
        raise InputError(f"{min(unused)} is listed among the factors, but it is not a predictor.")
    predictors = [_as_factor(column) if column.name in factors else column for column in predictors]
    _refuse_doubtful(table, measured, predictors, roles)
    for column in measured + [column for column in predictors if not column.is_text]:
        if len(rows := np.flatnonzero(np.abs(column.values) > LARGEST)):
            raise InputError(f"{table.place(column, rows[0])}: the value is past {LARGEST:g}. Change its units.")
    if se is not None and len(rows := np.flatnonzero(se.values < 1 / LARGEST)):
        raise InputError(f"{table.place(se, rows[0])}: a standard error must be positive, not {se.values[rows[0]]:g}.")

    gaps = {column.name: column.missing for column in measured + predictors}
    complete = ~np.any(list(gaps.values()), axis=0)
    missing = {name: int(flags.sum()) for name, flags in gaps.items() if flags.any()}
    if not complete.any():
        counts = ", ".join(f"{name} lacks {count}" for name, count in Counter(missing).most_common(5))
        raise InputError(f"None of the {len(complete)} rows is complete ({counts}). Fill or leave out those columns.")
    y = response.values[complete]
    x, names, terms = _design(predictors, complete, intercept)
    _refuse_repeats(names, "With its dummies, the design")
    if predictors and x is None:
        raise InputError(f"No predictor varies ({', '.join(terms)}), so there is nothing to tune.")
    notes = list(table.notes)
    notes += [note for column in predictors for note in _notes(column, [names[j] for j in terms[column.name]])]
    if roles.predictors is None and not roles.x_given:
        notes += [
            f"{column.name} counts up from {start}, and is used as a number. If it only labels the rows, ignore it."
            for column in predictors
            if (start := column.counts_from) is not None
        ]
    errors = None if se is None else se.values[complete]
    return Observations(response.name, y, errors, x, names, terms, complete, missing, notes)


def _predictors(table: Table, roles: Roles, measured: list[Column], every_column: bool) -> list[Column]:
    ignored = [table.column(name, "ignored") for name in roles.ignore]
    taken = {id(column) for column in measured + ignored}
    if roles.predictors is not None:
        columns = [table.column(name, "predictor") for name in roles.predictors]
        for column in columns:
            if id(column) in taken:
                raise InputError(f"{column.name} is a predictor twice, or also the response, its error or ignored.")
            taken.add(id(column))
        if not columns:
            raise InputError("The list of predictors is empty. Name some, or leave the option out.")
        return columns
    columns = [column for column in table.columns if id(column) not in taken and (every_column or roles.x_given)]
    _refuse_repeats([column.name for column in columns], table.source)
    return columns


def _refuse_repeats(names: list[str], source: str) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"{source} has {count} columns named {name}. Give each its own name.")


def _as_factor(column: Column) -> Column:
    """Each value as a level: the numbers in their order, and then the words."""
    if column.categories:
        return column
    numbers = {row: value for row, value in enumerate(column.values.tolist()) if not np.isnan(value)}
    levels = {value: repr(value + 0.0).removesuffix(".0") for value in sorted(set(numbers.values()))}
    words = {row: levels[value] for row, value in numbers.items()} | column.words
    categories = (*levels.values(), *sorted(set(column.words.values())))
    return replace(column, values=np.full(len(column.values), np.nan), words=words, doubt=None, categories=categories)


def _refuse_doubtful(table: Table, measured: list[Column], predictors: list[Column], roles: Roles) -> None:
    """One error for all the columns that cannot be used, or that were not named and do not look like predictors."""
    causes, doubtful = [], []
    for at, column in enumerate(measured + predictors):
        is_predictor, cause = at >= len(measured), None
        if is_predictor and roles.predictors is None and (why := _doubt(column, measured[0], roles.x_given)):
            cause = f"{table.source}: column {column.name} {why}."
        elif not (is_predictor and column.is_text):
            cause = table.fault(column)
        if cause:
            causes.append(cause)
            doubtful += [column.name] * is_predictor
    if doubtful:
        causes.append(f"To make each value a level: {_option('--factors', doubtful)} (factors= in Python)")
        if roles.predictors is None:
            causes.append(f"To leave out: {_option('--ignore', doubtful)} (ignore= in Python)")
            causes.append("To use a doubtful column as it is, name it among the predictors.")
    if causes:
        raise InputError("\n".join(causes))


def _option(option: str, names: list[str]) -> str:
    """As it is typed in a shell. A name that holds a comma needs the option to itself."""
    values = names if any("," in name for name in names) else [",".join(names)]
    return " ".join(f"{option} {shlex.quote(value)}" for value in values)


def _doubt(column: Column, response: Column, in_x: bool) -> str | None:
    """Why the column does not look like a predictor, if so. One ``in_x`` may count, as time does."""
    if column.is_identifier or (not in_x and column.counts_from in (0, 1)):
        return "looks like an identifier or a row number"
    if np.array_equal(column.values, response.values, equal_nan=True) and not column.is_text:
        return "is a copy of the response"
    if not column.is_text or column.categories:
        return None
    levels = set(column.words.values())
    if 2 * sum(bool(_MEASUREMENT.fullmatch(level)) for level in levels) > len(levels):
        return f"holds dates or numbers with units, such as {min(levels)[:60]!r}, where plain numbers are needed"
    spellings: dict[str, str] = {}
    for level in sorted(levels):
        if (other := spellings.setdefault(_likeness(level), level)) != level:
            return f"holds both {other!r} and {level!r}, which should be spelt alike"
    if len(levels) > max(2, len(column.words) / 2):
        return f"looks like an identifier: it has {len(levels)} different values in {len(column.words)} rows"
    return None


def _likeness(level: str) -> str:
    """The same for spellings that differ only in letter case, width or a closing mark."""
    return unicodedata.normalize("NFKC", level).casefold().rstrip(".,;:!\0")


def _design(
    predictors: list[Column], complete: Flags, intercept: bool
) -> tuple[Array | None, list[str], dict[str, list[int]]]:
    """Text becomes a dummy for each level but the first. With no intercept, the first such column keeps all.

    Returns the fields ``x``, ``names`` and ``terms`` of ``Observations``. A column that adds nothing is left out.
    """
    rows = np.flatnonzero(complete)
    columns: list[Array] = []
    names: list[str] = []
    terms = {}
    has_baseline = intercept
    for column in predictors:
        start = len(names)
        if column.is_text:
            words = [column.words[row] for row in rows.tolist()]
            present = set(words)
            ordered = (level for level in column.categories or sorted(present) if level in present)
            levels = {level: code for code, level in enumerate(ordered)}
            if (start + len(levels)) * len(rows) > MAX_DESIGN_VALUES:
                limit = f"the limit of {MAX_DESIGN_VALUES:,} values in a design"
                raise InputError(f"The {len(levels):,} levels of {column.name} are past {limit}. Merge some.")
            codes = np.array([levels[word] for word in words])
            for level in list(levels)[has_baseline:]:
                columns.append((codes == levels[level]) * 1.0)
                names.append(f"{column.name}={level}")
            has_baseline = True
        elif (values := column.values[rows]).any() and (np.ptp(values) > 0 or not intercept):
            if np.abs(values).max() < 1 / LARGEST:
                raise InputError(f"The values of {column.name} are all below {1 / LARGEST:g}. Change its units.")
            columns.append(values)
            names.append(column.name)
        terms[column.name] = list(range(start, len(names)))
    return np.array(columns).T if columns else None, names, terms


def _notes(column: Column, names: list[str]) -> Iterator[str]:
    """What became of a predictor, where that is not simply itself."""
    if not names:
        yield f"{column.name} is the same in every row, so it is left out."
    elif column.is_text:
        yield f"{column.name} is text, and enters as the dummies {_some(names)}."
    if once := [repr(level) for level, count in Counter(column.words.values()).items() if count == 1]:
        yield f"{column.name} holds {_some(once)} only once. Check the spelling."


def _some(names: list[str]) -> str:
    shown = ", ".join(name[:60] for name in names[:8])
    return shown if len(names) <= 8 else f"{shown} and {len(names) - 8} more"
