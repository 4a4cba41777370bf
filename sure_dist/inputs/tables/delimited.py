"""Text with one row to a line, separated by tabs, semicolons, bars, commas or spaces."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice, takewhile

import numpy as np

from sure_dist.errors import InputError
from sure_dist.inputs.tables.cells import is_missing, is_number, needed_mark, parse_columns
from sure_dist.inputs.tables.layout import HEAD, Layout, Row, column_names, find_layout, finish, table_from_rows
from sure_dist.inputs.tables.table import Column, Table

_SEPARATORS = "\t;|,"  # A tie goes to the earlier one: commas also occur inside numbers and names.
_DECIMAL_COMMA = re.compile(r"-?\d+(,\d+)?([eE][-+]?\d+)?")
_COMMENT = re.compile(r"#( |$)")
_NOT_A_ROW = re.compile(r"sep=.|```\w*")  # Excel's hint, and the fence about a table pasted from Markdown.


def read_delimited(source: str, content: bytes, named: bool) -> Table:
    try:
        lines = [line.decode("utf-8-sig") for line in content.splitlines()]
    except UnicodeDecodeError:
        raise InputError(f"{source} is not UTF-8 text. Save it as CSV in UTF-8, or as .xlsx.") from None
    lines = ["" if _NOT_A_ROW.fullmatch(line) else line for line in _without_comments(lines, named)]
    separator = _separator(list(islice(filter(str.strip, lines), HEAD)))
    if separator == " ":
        lines = [line.strip() for line in lines]
    head = list(islice(_rows(source, lines, separator), HEAD))
    layout = find_layout(source, head, named, spelt=True)
    # Semicolons come from countries that write 1.200 for twelve hundred, so a point must show what it is.
    points_group = separator == ";" and layout.width > 1
    points_group = points_group and not any(needed_mark(cell) for row in head[layout.start :] for cell in row.cells)
    if len(head) == HEAD and not points_group and (table := _plain_table(source, lines, separator, head, layout)):
        return table
    return table_from_rows(source, list(_rows(source, lines, separator)), layout, points_group)


def _without_comments(lines: list[str], named: bool) -> list[str]:
    """Blank the comments at the top. Just above numbers, the last one is a header as numpy.savetxt writes it."""
    count = len(list(takewhile(_COMMENT.match, lines)))
    below = re.split(rf"[\s{_SEPARATORS}]", "".join(lines[count : count + 1]))
    if named and count and any(map(is_number, below)):
        return [""] * (count - 1) + [lines[count - 1][2:], *lines[count:]]
    return [""] * count + lines[count:]


def _separator(lines: list[str]) -> str:
    """The one that cuts most lines into the same number of cells."""
    bare = [re.sub(r'"[^"]*"', "q", line).strip(" ") for line in lines]

    def agreement(separator: str) -> int:
        counts = Counter(line.count(separator) for line in bare)
        return max((times for count, times in counts.items() if count), default=0)

    below = [line for line in bare[1:] if not is_missing(line)]
    if below and all(map(_DECIMAL_COMMA.fullmatch, below)) and "," not in bare[0] and not is_number(bare[0]):
        return ";"  # One name above numbers with decimal commas.
    best = max(_SEPARATORS, key=agreement)
    if bare and 2 * agreement(best) >= len(bare):
        return best
    return " " if 2 * sum(" " in line for line in bare) > len(bare) else ";"


def _rows(source: str, lines: Sequence[str], separator: str) -> Iterator[Row]:
    reader = csv.reader((line.rstrip(" ") + "\n" for line in lines), delimiter=separator, skipinitialspace=True)
    number = 1
    try:
        for cells in reader:
            if reader.line_num > number and any(cell.count(separator) > 1 and cell[-1] == "\n" for cell in cells):
                raise csv.Error("a quote is never closed")
            stripped = [cell.strip() for cell in cells]
            if any(stripped) or (cells == [""] and '"' in lines[number - 1]):
                yield Row(number, stripped, lines[number - 1].startswith('"'))
            number = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{source}, row {number}: {error}. Check the quotes in that row.") from None


def _plain_table(source: str, lines: list[str], separator: str, head: list[Row], layout: Layout) -> Table | None:
    """A long table through NumPy's parser, which is as exact and several times as fast. None if it is not plain."""
    first = head[layout.start]
    if len(first.cells) != layout.width:
        return None
    numeric = [is_number(cell) and not cell.isalpha() for cell in first.cells]
    numbers = [number for number in range(first.number, len(lines) + 1) if lines[number - 1]]
    body = [lines[number - 1] for number in numbers]
    if any(not line.strip(separator + ' "') for line in body):
        return None
    if separator != "," and "," in map(needed_mark, first.cells):
        if any("." in line for line in body) or not all(numeric[layout.names is not None and not layout.names[0] :]):
            return None
        body = [line.replace(",", ".") for line in body]
    kinds = [(f"c{j}", float if is_numeric else object) for j, is_numeric in enumerate(numeric)]
    try:
        spelt = (_gaps_as_nan(line, separator) for line in body)
        records = np.loadtxt(
            spelt, kinds, comments=None, delimiter=separator.strip(" ") or None, quotechar='"', ndmin=1
        )
    except ValueError:
        return None
    columns = []
    for name, (field, kind) in zip(column_names(layout), kinds, strict=True):
        if kind is float:
            columns.append(Column(name, records[field].copy()))
            continue
        cells = [cell.strip() for cell in records[field]]
        if any('"' in cell or ("," in cell and is_number(cell)) for cell in set(cells)):
            return None
        columns += parse_columns([name], [cells])
    return finish(source, columns, numbers, layout) if len(records) == len(numbers) else None


def _gaps_as_nan(line: str, separator: str) -> str:
    """The line with its NA and empty cells as NumPy reads them, unless a separator stands inside quotes."""
    if separator == " " or not ("N" in line or 2 * separator in line or separator in (line[0], line[-1])):
        return line
    cells = line.split(separator)
    if '"' in line and any(cell.count('"') % 2 for cell in cells):
        return line
    return separator.join(["nan" if cell in ("", "NA") else cell for cell in cells])
