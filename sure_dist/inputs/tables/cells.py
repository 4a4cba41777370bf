"""From the text of cells to numbers, under whichever decimal mark the table uses."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from functools import lru_cache
from itertools import compress, islice

import numpy as np
from numpy.typing import NDArray

from sure_dist.inputs.tables.table import Column

Spellings = NDArray[np.int8]
Values = NDArray[np.float64]


class Spelling(IntEnum):
    """What a cell holds, and what that says about the decimal mark."""

    WORD = 0
    MISSING = 1
    UNMARKED = 2  # 1200, TRUE
    POINT = 3  # 1.5, 1,200,000
    COMMA = 4  # 1,5, 1.200.000
    POINT_OR_THOUSANDS = 5  # 1.200
    COMMA_OR_THOUSANDS = 6  # 1,200


_MISSING = frozenset(["", ".", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null"])
_NUMBER_WORDS = re.compile(r"true|false|[-+]?inf(inity)?")
_SPACES = "\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE} '’"
_BLOCK = 2**14  # Cells that are held as text at one time.


def _grammar(mark: str, thousands: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d?\d?([{thousands}{_SPACES}])\d{{3}}(\1\d{{3}})*([{mark}]\d*)?"
    return re.compile(rf"[-+−]?(?:{grouped}|(\d+([{mark}]\d*)?|[{mark}]\d+)([eE][-+−]?\d+)?)")


_GRAMMAR = {".": _grammar(".", ","), ",": _grammar(",", ".")}
_TO_PYTHON = {mark: str.maketrans(mark + "−", ".-", thousands + _SPACES) for mark, thousands in (".,", ",.")}
_SIMPLE = re.compile(rb"[-+]?9*[.,]?9+([eE][-+]?9+)?")
_ALL_NINES = bytes.maketrans(b"012345678", b"9" * 9)


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


def is_number(cell: str) -> bool:
    """Whether it is one under either decimal mark."""
    return bool(_GRAMMAR["."].fullmatch(cell) or _GRAMMAR[","].fullmatch(cell) or _NUMBER_WORDS.fullmatch(cell.lower()))


def parse_columns(names: Sequence[str], cells: Iterable[str], points_group: bool = False) -> list[Column]:
    """Columns from stripped cells, given row after row. A column that could have either mark follows the others.

    Where they do not tell, 1,200 is in doubt, and so is 1.200 if ``points_group``.
    """
    spellings, values, words = _read_all(iter(cells), len(names))
    points, commas = ((spellings == mark).any(axis=1) for mark in (Spelling.POINT, Spelling.COMMA))
    table_marks = "." * bool((points & ~commas).any()) + "," * bool((commas & ~points).any())
    columns = []
    for j, name in enumerate(names):
        doubt: tuple[int, str] | None
        if points[j] and commas[j]:
            row = max(int(np.argmax(spellings[j] == mark)) for mark in (Spelling.POINT, Spelling.COMMA))
            doubt = row, "this number and those above it have different decimal marks. Use one of them."
        else:
            marks = "." if points[j] else "," if commas[j] else table_marks
            doubt = _settle_thousands(spellings[j], values[j], marks, points_group)
        columns.append(Column(name, values[j].copy(), words[j], doubt))
    return columns


def _settle_thousands(spellings: Spellings, values: Values, marks: str, points_group: bool) -> tuple[int, str] | None:
    """Correct the ``values`` such as 1.200 whose mark is not the decimal one, or say which is the first in doubt.

    ``marks`` holds the decimal marks that other numbers show.
    """
    for mark, spelling in ((",", Spelling.COMMA_OR_THOUSANDS), (".", Spelling.POINT_OR_THOUSANDS)):
        rows = np.flatnonzero(spellings == spelling)
        if not len(rows) or marks == mark or (mark == "." and not marks and not points_group):
            continue
        if len(marks) != 1:
            numeral = f"{values[rows[0]]:.3f}".replace(".", mark)
            cure = "Save it as .xlsx, or with commas between columns, decimal points and no thousands separators."
            return int(rows[0]), f"{numeral} could hold a decimal mark or a thousands separator. {cure}"
        values[rows] = np.round(1000 * values[rows])
    return None


@lru_cache(maxsize=4096)
def _read(cell: str) -> tuple[Spelling, float]:
    """The spelling and the value, which is NaN if there is none. A mark that may be the decimal one is taken so."""
    if is_missing(cell):
        return Spelling.MISSING, np.nan
    if _NUMBER_WORDS.fullmatch(word := cell.lower()):
        return Spelling.UNMARKED, float({"true": "1", "false": "0"}.get(word, word))
    match [mark for mark, grammar in _GRAMMAR.items() if grammar.fullmatch(cell)]:
        case []:
            return Spelling.WORD, np.nan
        case [mark]:
            spelling = Spelling.POINT if mark == "." else Spelling.COMMA
        case _ if "," in cell:
            spelling, mark = Spelling.COMMA_OR_THOUSANDS, ","
        case _:
            spelling, mark = Spelling.POINT_OR_THOUSANDS if "." in cell else Spelling.UNMARKED, "."
    return spelling, float(cell.translate(_TO_PYTHON[mark]))


def _read_all(cells: Iterator[str], width: int) -> tuple[Spellings, Values, list[dict[int, str]]]:
    """The spellings and the values as columns × rows, and the words of each column by row."""
    spellings, values = [np.empty(0, np.int8)], [np.empty(0)]
    words: list[dict[int, str]] = [{} for _ in range(width)]
    start = 0
    while block := list(islice(cells, _BLOCK)):
        block_spellings, block_values = _read_block(block)
        spellings.append(block_spellings)
        values.append(block_values)
        for at in np.flatnonzero(block_spellings == Spelling.WORD).tolist():
            row, column = divmod(start + at, width)
            words[column][row] = " ".join(unicodedata.normalize("NFC", block[at]).split())
        start += len(block)
    return np.concatenate(spellings).reshape(-1, width).T, np.concatenate(values).reshape(-1, width).T, words


def _read_block(cells: list[str]) -> tuple[Spellings, Values]:
    """``_read`` for each cell. Simple numbers have few shapes, such as -9.99, so those are looked at in their place."""
    text = "\n".join(cells)
    if text.count("\n") >= len(cells):  # Only a word can hold a line break.
        text = "\n".join("?" if "\n" in cell else cell for cell in cells)
    shapes = text.encode(errors="replace").translate(_ALL_NINES).split(b"\n")
    known = {shape: _read(shape.decode())[0].value if _SIMPLE.fullmatch(shape) else -1 for shape in set(shapes)}
    spellings = np.fromiter(map(known.get, shapes), np.int8, len(cells))
    simple, values = spellings >= 0, np.full(len(cells), np.nan)
    numerals = text.replace(",", ".").split("\n") if "," in text else cells
    values[simple] = np.fromiter(map(float, compress(numerals, simple.tolist())), float)
    below_one = np.abs(values) < 1  # 9.999 could be thousands, but not 0.125.
    spellings[below_one & (spellings == Spelling.POINT_OR_THOUSANDS)] = Spelling.POINT
    spellings[below_one & (spellings == Spelling.COMMA_OR_THOUSANDS)] = Spelling.COMMA
    for at in np.flatnonzero(~simple).tolist():
        spellings[at], values[at] = _read(cells[at])
    return spellings, values
