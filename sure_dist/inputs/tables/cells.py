"""From the text of cells to numbers, under whichever decimal mark the table uses."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from sure_dist.inputs.tables.table import Column

_MISSING = frozenset(["", ".", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null"])
_SPECIAL = {"true": 1.0, "false": 0.0} | {
    sign + word: float(sign + word) for sign in ("", "+", "-") for word in ("inf", "infinity")
}
_SPACES = "\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE} '’"


def _grammar(mark: str, group: str) -> re.Pattern[str]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{group}{_SPACES}]\d{{3}})+)"
    return re.compile(rf"[-+−]?(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+−]?\d+)?")


_GRAMMAR = {".": _grammar(".", ","), ",": _grammar(",", ".")}
_TO_PLAIN = {mark: str.maketrans(mark + "−", ".-", group + _SPACES) for mark, group in (".,", ",.")}


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


def is_number(cell: str) -> bool:
    """Whether it is one under either decimal mark."""
    return cell.lower() in _SPECIAL or any(grammar.fullmatch(cell) for grammar in _GRAMMAR.values())


def needed_mark(cell: str) -> str | None:
    """The decimal mark, if the cell is a number under only one."""
    marks = [mark for mark, grammar in _GRAMMAR.items() if grammar.fullmatch(cell)]
    return marks[0] if len(marks) == 1 else None


class _Cells(NamedTuple):
    """A column in which the numbers are still text, and for each decimal mark a row that rules it out."""

    column: Column
    rows: Sequence[int]
    numerals: Sequence[str]
    against: dict[str, int]


def parse_columns(names: Sequence[str], columns: Sequence[Sequence[str]], points_group: bool = False) -> list[Column]:
    """Columns from stripped cells. A column that could have either decimal mark follows the others.

    Where they do not tell, 1,200 is in doubt, and so is 1.200 if ``points_group``.
    """
    sorted_cells = [_sort(name, cells) for name, cells in zip(names, columns, strict=True)]
    marks = {mark for cells in sorted_cells if len(cells.against) == 1 for mark in ".," if mark not in cells.against}
    return [_convert(cells, marks, points_group) for cells in sorted_cells]


def _sort(name: str, cells: Sequence[str]) -> _Cells:
    column = Column(name, np.full(len(cells), np.nan))
    point, comma = _GRAMMAR["."].fullmatch, _GRAMMAR[","].fullmatch
    rows = []
    for row, cell in enumerate(cells):
        if point(cell) or comma(cell):
            rows.append(row)
        elif cell.lower() in _SPECIAL:
            column.values[row] = _SPECIAL[cell.lower()]
        elif not is_missing(cell):
            column.words[row] = " ".join(unicodedata.normalize("NFC", cell).split())
    against = {}
    for mark, grammar in _GRAMMAR.items():
        with suppress(StopIteration):
            against[mark] = next(at for at, row in enumerate(rows) if not grammar.fullmatch(cells[row]))
    return _Cells(column, rows, [cells[row] for row in rows], against)


def _convert(cells: _Cells, table_marks: set[str], points_group: bool) -> Column:
    column, rows, numerals, against = cells
    marks = set(".,") - set(against) or {"."}
    doubt = None
    if len(against) == 2:
        first, second = sorted(against.values())
        doubt = rows[second], f"{numerals[second]} and {numerals[first]} have different decimal marks. Use one of them."
    elif len(marks) == 2 and len(table_marks) == 1:
        marks = table_marks
    elif len(marks) == 2:
        marks, doubtful = {"."}, ".," if table_marks or points_group else ","
        for row, numeral in zip(rows, numerals, strict=True):
            if any(mark in numeral for mark in doubtful):
                cure = "Save it as .xlsx, or with commas between columns, decimal points and no thousands separators."
                doubt = row, f"{numeral} could hold a decimal mark or a thousands separator. {cure}"
                break
    (mark,) = marks
    readable = ["0" if doubt else numeral for numeral in numerals]
    column.values[rows] = [float(plain) for plain in "\n".join(readable).translate(_TO_PLAIN[mark]).split()]
    return Column(column.name, column.values, column.words, doubt)
