"""Text with one row to a line, separated by tabs, semicolons, bars, commas or spaces."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice, takewhile

import numpy as np

from sure_dist.errors import InputError
from sure_dist.inputs.tables.body import observations_only, table_from_rows
from sure_dist.inputs.tables.cells import is_missing, is_number
from sure_dist.inputs.tables.layout import HEAD, Layout, Row, find_layout
from sure_dist.inputs.tables.table import Column, Table

_SEPARATORS = "\t;|,"  # A tie goes to the earlier one: commas also occur inside numbers and names.
_DECIMAL_COMMA = re.compile(r"-?\d+(,\d+)?([eE][-+]?\d+)?")
_UNLIKE_TWO_INTEGERS = re.compile(r"[^,]*|.*,0\d+|-0,.*|.*[eE].*")  # No comma; 1,05; -0,5; an exponent.
_COMMENT = re.compile(r"#( |$)")
_NOT_A_ROW = re.compile(r"(sep=.|```\w*)\n?")  # Excel's hint, and the fence about a table pasted from Markdown.


def read_delimited(source: str, content: bytes, named: bool) -> Table:
    try:
        text = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig")
        lines = ["" if _NOT_A_ROW.fullmatch(line) else line.rstrip(" \n") for line in text]
    except UnicodeDecodeError:
        raise InputError(f"{source} is not UTF-8 text. Save it as CSV in UTF-8, or as .xlsx.") from None
    _blank_comments(lines, named)
    separator = _separator(source, list(islice(filter(str.strip, lines), HEAD)))
    if separator == " ":
        lines = [line.strip() for line in lines]
    head = list(islice(_rows(source, lines, separator), HEAD))
    layout = find_layout(source, head, named, spelt=True)
    # Semicolons come from countries that write 1.200 for twelve hundred, so a point must show what it is.
    points_group = separator == ";" and layout.width > 1
    if not points_group and (table := _plain_numbers(source, lines, separator, head[layout.start], layout)):
        return table
    return table_from_rows(source, _rows(source, lines, separator), layout, points_group)


def _blank_comments(lines: list[str], named: bool) -> None:
    """Blank those at the top. Just above numbers, the last one is a header as numpy.savetxt writes it."""
    comments = list(takewhile(_COMMENT.match, lines))
    count = len(comments)
    lines[:count] = [""] * count
    if named and 0 < count < len(lines) and any(map(is_number, re.split(rf"[\s{_SEPARATORS}]", lines[count]))):
        lines[count - 1] = comments[-1].removeprefix("#").lstrip(" ")


def _separator(source: str, lines: list[str]) -> str:
    """The one that cuts most lines into the same number of cells. For a single column, any that the lines lack."""
    bare = [re.sub(r'"[^"]*"', "q", line).strip(" ") for line in lines]

    def agreement(separator: str) -> int:
        counts = Counter(line.count(separator) for line in bare)
        return max((times for count, times in counts.items() if count), default=0)

    below = [line for line in bare[1:] if not is_missing(line)]
    if below and all(map(_DECIMAL_COMMA.fullmatch, below)):
        if "," not in bare[0] and not is_number(bare[0]):
            return ";"  # One name above numbers with decimal commas.
        numbers = [bare[0], *below]
        with_comma = next((line for line in numbers if "," in line), None)
        if with_comma and _DECIMAL_COMMA.fullmatch(bare[0]) and any(map(_UNLIKE_TWO_INTEGERS.fullmatch, numbers)):
            raise InputError(
                f"{source}: {with_comma[:60]} could be one number with a decimal comma, or two numbers. "
                "Add a first row with a name for each column."
            )
    best = max(_SEPARATORS, key=agreement)
    if bare and 2 * agreement(best) >= len(bare):
        return best
    return " " if 2 * sum(" " in line for line in bare) > len(bare) else ";"


def _rows(source: str, lines: Sequence[str], separator: str) -> Iterator[Row]:
    """The rows that are not empty. A line of just "" is a missing value, as pandas writes it."""
    reader = csv.reader((line + "\n" for line in lines), delimiter=separator, skipinitialspace=True)
    number = 1
    try:
        for cells in reader:
            if reader.line_num > number and any(cell.count(separator) > 1 and cell[-1] == "\n" for cell in cells):
                raise csv.Error("a quote is never closed")
            stripped = list(map(str.strip, cells))
            if any(stripped) or (cells == [""] and '"' in lines[number - 1]):
                yield Row(number, stripped, lines[number - 1].startswith('"'))
            number = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{source}, row {number}: {error}. Check the quotes in that row.") from None


def _plain_numbers(source: str, lines: list[str], separator: str, first: Row, layout: Layout) -> Table | None:
    """The table from the row ``first`` on, if NumPy's parser takes all of it. That is as exact, and faster."""
    body = lines[first.number - 1 :]
    try:
        values = np.loadtxt(body, comments=None, delimiter=separator.strip(" ") or None, quotechar='"', ndmin=2)
    except ValueError:
        return None
    numbers = [number for number, line in enumerate(body, first.number) if line]
    if values.shape != (len(numbers), layout.width):
        return None
    columns = list(map(Column, layout.names, values.T.copy()))
    return observations_only(Table(source, columns, numbers))
