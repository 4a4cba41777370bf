"""A table in memory, which remembers where each value came from."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from sure_dist.errors import InputError
from sure_dist.inputs.names import choose

_ID = re.compile(r"(?i:(.*[\W_])?id([\W_].*)?)|.*[a-z](Id|ID)")
_COUNTER = re.compile(
    r"(?i)index|idx|obs|no\.?|nr\.?|#"
    r"|(rows?|case|subject|patient|participant|respondent|sample|record)([\W_]?(names?|no|num|number))?"
)


@dataclass(frozen=True)
class Options:
    """What the user says about a file, as in the options of ``estimate``. The rest is guessed."""

    header: bool | None = None
    sep: str | None = None
    decimal: str | None = None
    na: tuple[str, ...] = ()
    skip: int | None = None
    encoding: str | None = None
    sheet: str | None = None
    response: str | None = None

    def __str__(self) -> str:
        """As they would be typed."""
        typed = vars(self) | {"sep": {" ": "space", "\t": "tab"}.get(self.sep or "", self.sep)}
        names = [name for name in ("sheet", "encoding", "sep", "decimal", "skip") if typed[name]]
        header = "--header" if self.header else "--no-header"
        return " ".join([*(f"--{name} {shlex.quote(str(typed[name]))}" for name in names), header])


@dataclass(frozen=True)
class Column:
    """``values`` is NaN where the cell is missing or holds a word; ``words`` holds those words by row.

    ``doubt`` is a row and what is ambiguous about it. It is an error only if the column is used.
    ``categories`` holds the words in their order, if the source itself declared them to be categories.
    """

    name: str
    values: NDArray[np.float64]
    words: dict[int, str] = field(default_factory=dict)
    doubt: tuple[int, str] | None = None
    categories: tuple[str, ...] = ()

    @property
    def is_text(self) -> bool:
        return bool(self.words) and bool(np.isnan(self.values).all())

    @property
    def missing(self) -> NDArray[np.bool_]:
        flags = np.isnan(self.values)
        flags[list(self.words)] = False
        return flags

    @property
    def is_identifier(self) -> bool:
        """Whether it holds whole numbers under a name such as id."""
        values = self._whole_numbers()
        distinct = len(np.unique(values))
        return distinct > 2 and bool(
            _ID.fullmatch(self.name) or (distinct == len(values) and _COUNTER.fullmatch(self.name))
        )

    @property
    def counts_from(self) -> int | None:
        """The least value, if the column holds consecutive whole numbers once each, in any order."""
        values = np.sort(self._whole_numbers())
        return int(values[0]) if len(values) > 2 and (np.diff(values) == 1).all() else None

    def _whole_numbers(self) -> NDArray[np.float64]:
        """The numbers if all of them are whole, and otherwise none."""
        values = self.values[np.isfinite(self.values)]
        return values if (values == np.round(values)).all() else values[:0]


@dataclass(frozen=True)
class Table:
    """``rows`` numbers the rows as the user sees them in ``source``, and ``notes`` say what was guessed.

    ``row_names`` are columns that are used only if they are asked for by name.
    """

    source: str
    columns: list[Column]
    rows: Sequence[int]
    row_names: Sequence[Column] = ()
    notes: Sequence[str] = ()

    def column(self, name: str, role: str) -> Column:
        """The column that the user means by ``name``, whatever its letter case."""
        columns = [*self.columns, *self.row_names]
        found = choose(name, dict.fromkeys(column.name for column in columns), f"{role} column")
        first, *others = (column for column in columns if column.name == found)
        if others:
            raise InputError(f"{self.source} has {len(others) + 1} columns named {found}. Give each its own name.")
        return first

    def place(self, column: Column, row: int | np.integer) -> str:
        return f"{self.source}, row {self.rows[int(row)]}, column {column.name}"

    def fault(self, column: Column) -> str | None:
        """What keeps the column from being used as numbers, if anything. Missing values do not."""
        if column.doubt is not None:
            return f"{self.place(column, column.doubt[0])}: {column.doubt[1]}"
        if column.words:
            row, word = next(iter(column.words.items()))
            cure = f"Correct it or, if it marks a missing value, give estimate --na {shlex.quote(word[:60])}"
            cure = "This column must hold numbers." if column.is_text else cure
            return f"{self.place(column, row)}: {word[:60]!r} is not a number. {cure}"
        if len(infinite := np.flatnonzero(np.isinf(column.values))):
            return f"{self.place(column, infinite[0])}: the value is infinite. Correct or remove it."
        return None
