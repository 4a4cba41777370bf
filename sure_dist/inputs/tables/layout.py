"""Find the header, the row names and the data among the rows of a file."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from sure_dist.errors import InputError
from sure_dist.inputs.tables.cells import is_missing, is_number, parse_columns
from sure_dist.inputs.tables.table import Column, Table

HEAD = 200
"""How many rows decide the layout."""

_NO_NAME = re.compile(r"|Unnamed: \d+|\.\.\.\d+")  # The last two are what pandas and readr call an unnamed column.
_TOTALS = frozenset(["total", "totals", "grand total", "sum", "average", "mean"])


class Row(NamedTuple):
    """The stripped cells of a row that is not empty, and its number in the file. ``quoted`` is about its first cell."""

    number: int
    cells: list[str]
    quoted: bool = False


class Layout(NamedTuple):
    """The data start at ``rows[start]``. ``names`` is None without a header, and "" for an unnamed column."""

    start: int
    names: list[str] | None
    width: int


def find_layout(source: str, head: Sequence[Row], named: bool, spelt: bool) -> Layout:
    """``named`` says that a header is required, and ``spelt`` that 1 and 1.0 are as the author wrote them."""
    if not any(map(_filled, head)):
        raise InputError(f"{source} is empty.")
    later = [row.cells for row in head[len(head) // 2 :]]
    widths = Counter(len(row.cells) for row in head)
    width = max(Counter(map(len, later)).items(), key=lambda pair: (pair[1], widths[pair[0]]))[0]
    numeric = [j for j, cells in enumerate(zip_longest(*later, fillvalue="")) if _mostly_numbers(cells)]
    first = next((at for at, row in enumerate(head) if _is_data(row.cells, numeric, width)), min(1, len(head)))
    at = _header_above(source, head, first, numeric)
    if at is None and first < len(head) and _is_header_of_numbers(source, head[first:], named, spelt):
        at = first
    elif at is not None and not named:
        _refuse_data_as_header(source, head[at])
    if at is None and named:
        raise InputError(f"{source} has no header above row {head[first].number}. Add a row of column names.")
    start = first if at is None else at + 1
    if start == len(head):
        raise InputError(f"{source} has no rows of numbers below row {head[-1].number}.")
    if at is None:
        width, labels = min(width, max(_extent(row.cells) for row in head[start:])), [r.cells[0] for r in head[start:]]
        if width > 1 and len(labels) > 3 and _are_row_names(labels):
            raise InputError(
                f"{source}: column 1 ({', '.join(labels[:3])[:60]}, ...) could be data or the names of the rows. "
                "Delete it or, if it is data, add a row of column names."
            )
        return Layout(start, None, width)
    names = ["" if _NO_NAME.fullmatch(cell) else " ".join(cell.split()) for cell in head[at].cells]
    if len(names) == width - 1 and any(row.cells[-1] for row in head[start:]):
        _require_row_names(source, head[at], head[start:])
        names.insert(0, "")
    return Layout(start, names, _extent(names))


def table_from_rows(source: str, rows: Sequence[Row], layout: Layout, points_group: bool = False) -> Table:
    rows = rows[layout.start :]
    for number, cells, _ in rows:
        if len(cells) < layout.width or any(cells[layout.width :]):
            raise InputError(
                f"{source}, row {number} has {len(cells)} values ({', '.join(cells)[:60]!r}) for {layout.width} "
                "columns. Name every column, quote text that holds the separator, and delete notes below the table."
            )
    columns = list(zip(*(row.cells for row in rows), strict=False))[: layout.width]
    parsed = parse_columns(column_names(layout), columns, points_group)
    return finish(source, parsed, [row.number for row in rows], layout)


def column_names(layout: Layout) -> list[str]:
    return [str(j + 1) for j in range(layout.width)] if layout.names is None else layout.names[: layout.width]


def finish(source: str, columns: list[Column], numbers: Sequence[int], layout: Layout) -> Table:
    """The table without its row names and its empty unnamed columns."""
    for column in columns:
        last = column.words.get(len(numbers) - 1, "")
        if last.lower().rstrip(":") in _TOTALS and list(column.words.values()).count(last) == 1:
            raise InputError(f"{source}, row {numbers[-1]} is a summary ({last!r}), not an observation. Delete it.")
    if layout.names is None:
        return Table(source, columns, numbers)
    used = [(j, column) for j, column in enumerate(columns) if column.name or not column.missing.all()]
    while len(used) > 1 and not used[0][1].name and _could_label_rows(used[0][1]):
        del used[0]
    for j, column in used:
        if not column.name:
            raise InputError(f"{source}: column {j + 1} has no name. Name it in the header, or delete it.")
    if not used:
        raise InputError(f"{source} holds no values.")
    return Table(source, [column for _, column in used], numbers)


def _could_label_rows(column: Column) -> bool:
    values = column.values[~np.isnan(column.values)]
    return bool(column.words) or bool((values == np.round(values)).all())


def _mostly_numbers(cells: Sequence[str]) -> bool:
    present = [cell for cell in cells[-20:] if not is_missing(cell)]
    return 2 * sum(map(is_number, present)) >= len(present) > 0


def _is_data(cells: list[str], numeric: list[int], width: int) -> bool:
    """Whether numbers outweigh words where the numbers belong. A short row counts only if it opens with one."""
    filled = [cells[j] for j in numeric if j < len(cells) and cells[j]]
    if len(cells) < width and not is_number(cells[0]):
        return False
    return 2 * sum(is_number(cell) or is_missing(cell) for cell in filled) > len(filled)


def _extent(cells: list[str]) -> int:
    """The length without the empty cells at the end."""
    return max((j + 1 for j, cell in enumerate(cells) if cell), default=1)


def _filled(row: Row) -> int:
    return sum(map(bool, row.cells))


def _header_above(source: str, head: Sequence[Row], first: int, numeric: list[int]) -> int | None:
    """The fullest row above the data, unless it is so bare that it is a title."""
    most = max(map(_filled, head[:first]), default=0)
    if not most or (first < len(head) and 2 * most < _filled(head[first])):
        return None
    *earlier, at = (at for at in range(first) if _filled(head[at]) == most)
    if earlier and head[at].number - head[earlier[-1]].number == sum(any(row.cells) for row in head[earlier[-1] : at]):
        names, below = head[earlier[-1]], head[at]
        pairs = (pair for j, pair in enumerate(zip(names.cells, below.cells, strict=False)) if j in numeric)
        name, word = next(
            (pair for pair in pairs if pair[1] and not is_number(pair[1])), (names.cells[0], below.cells[0])
        )
        raise InputError(
            f"{source}, row {below.number}, column {name[:60]}: {word[:60]!r} is not a number, so either of rows "
            f"{names.number} and {below.number} could be the header. Keep one row of names, with only data below it."
        )
    return at


def _counts_from_zero(cells: Sequence[str]) -> bool:
    return list(cells) == [str(j) for j in range(len(cells))]


def _is_header_of_numbers(source: str, rows: Sequence[Row], named: bool, spelt: bool) -> bool:
    """Whether the first row, though mostly numbers, names the columns: years, or the 0, 1, 2 that pandas writes."""
    cells, below = rows[0].cells, [row.cells for row in rows[1:]]
    numbers = [cell for cell in cells if is_number(cell)]
    if not below:
        return False
    labels = [row[0] for row in below]
    if not cells[0] and all(cells[1:]) and all(labels) and (_counts_from_zero(numbers) or _are_row_names(labels)):
        return True
    if any(not is_number(cell) and not is_missing(cell) for cell in cells):
        return named or _counts_from_zero(numbers)
    if not _counts_from_zero(cells):
        return False
    whole = [[cell.lstrip("-").isdigit() for cell in column if cell] for column in zip(*below, strict=False)]
    if named or (len(cells) > 2 and not all(map(all, whole))):
        return True
    if spelt and any(any(column) and not all(column) for column in whole):
        return False  # pandas would not write both 1 and 0.5 in one column.
    raise InputError(
        f"{source}, row {rows[0].number} ({', '.join(cells[:5])}) could be data or the column numbers that pandas "
        "writes. Put column names in its place, or above it if it is data."
    )


def _refuse_data_as_header(source: str, header: Row) -> None:
    """Where a header is optional, a first row with a slip of the keyboard must not pass for one."""
    numbers = [cell for cell in header.cells if is_number(cell)]
    words = [(j, cell) for j, cell in enumerate(header.cells) if cell and not is_number(cell)]
    slips = [(j, word) for j, word in words if re.search(r"^[-+(]?\d|\d\.\d|\s-?\d+\.|^#\w+.*[!?]$", word)]
    if words and (len(numbers) == 1 or not _counts_from_zero(numbers) or len(slips) == len(words)):
        j, word = (slips or words)[0]
        raise InputError(
            f"{source}, row {header.number}, column {j + 1}: {word[:60]!r} is not a number. "
            "Correct it or, if this row is a header, start every name with a letter."
        )


def _are_row_names(labels: Sequence[str]) -> bool:
    """Distinct words, or whole numbers that count up from 0 or 1."""
    if all(label.isdecimal() for label in labels):
        return labels[0] in "01" and [int(label) - int(labels[0]) for label in labels] == list(range(len(labels)))
    return len(set(labels)) == len(labels) and not all(map(is_number, labels))


def _require_row_names(source: str, header: Row, rows: Sequence[Row]) -> None:
    """R's write.table leaves the row names out of the header; anything else with a name too few is a mistake."""
    labels = [row.cells[0] for row in rows]
    if not (_are_row_names(labels) or all(row.quoted and row.cells[0].isdecimal() for row in rows)):
        raise InputError(
            f"{source}, row {header.number} names {len(header.cells)} columns, but the rows below have one value more. "
            "Name every column (or start the header with a separator, if the first column holds row names), and "
            "separate the columns by semicolons if the numbers hold commas."
        )
