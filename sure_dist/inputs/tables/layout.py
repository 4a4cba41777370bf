"""Find the header and the start of the data among the first rows of a file."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

from sure_dist.errors import InputError
from sure_dist.inputs.tables.cells import is_missing, is_number

HEAD = 200
"""How many rows decide the layout."""

_SAMPLE = 20  # So many cells tell whether a column holds numbers.
_NO_NAME = re.compile(r"|Unnamed: \d+|\.\.\.\d+")  # The last two are what pandas and readr call an unnamed column.
_YEAR = re.compile(r"(18|19|20)\d\d")
_SPOILT_NUMBER = re.compile(
    r"""^[-+(]?\d | \d\.\d | \s-?\d+\.  # 1x, l2.5, about 3.
    | ^[\W\d_]+$                        # no letter: ?, $5
    | ^\#\w+.*[!?]$                     # a spreadsheet's #DIV/0!
    """,
    re.VERBOSE,
)


class Row(NamedTuple):
    """The stripped cells of a row that is not empty, and its number in the file. ``quoted`` is about its first cell."""

    number: int
    cells: list[str]
    quoted: bool = False

    @property
    def filled(self) -> int:
        """How many cells hold something."""
        return len(self.cells) - self.cells.count("")


class Layout(NamedTuple):
    """The data start at ``rows[start]``. ``names`` has "" for an unnamed column, and 1, 2, ... without a header."""

    start: int
    names: list[str]

    @property
    def width(self) -> int:
        return len(self.names)


def find_layout(source: str, head: Sequence[Row], named: bool, spelt: bool) -> Layout:
    """``named`` says that a header is required, and ``spelt`` that 1 and 1.0 are as the author wrote them.

    The later half of ``head`` is taken for data, and shows the width and which columns hold numbers. The data start at
    the first row like those. The header is the fullest row above it or else, where it can be told, that row itself.
    """
    if not any(row.filled for row in head):
        raise InputError(f"{source} is empty.")
    later = [row.cells for row in head[len(head) // 2 :]]
    later_widths, all_widths = Counter(map(len, later)), Counter(len(row.cells) for row in head)
    width = max(later_widths, key=lambda width: (later_widths[width], all_widths[width]))
    numeric = [j for j, cells in enumerate(zip_longest(*later, fillvalue="")) if _mostly_numbers(cells)]
    first = _first_row_of_data(head, numeric, width)

    header = _header_above(source, head, first, numeric)
    if header is not None and not named:
        _refuse_data_as_header(source, head[header])
        if width > 1 and _extent(head[header].cells) == 1 and _blank_row_between(head[header : header + 2]):
            header = None  # A title over two columns, which is too full for _header_above to tell.
    if header is None and first < len(head) and _is_header_of_numbers(source, head[first:], named, spelt):
        header = first
    if header is None and named:
        raise InputError(f"{source} has no header above row {head[first].number}. Add a row of column names.")
    start = first if header is None else header + 1
    if start == len(head):
        raise InputError(f"{source} has no rows of numbers below row {head[-1].number}.")
    if header is None:
        return Layout(start, _numbered_columns(source, head[start:], width))
    return Layout(start, _named_columns(source, head[header], head[start:], width))


def _mostly_numbers(cells: Sequence[str]) -> bool:
    present = [cell for cell in cells[-_SAMPLE:] if not is_missing(cell)]
    return 2 * sum(map(is_number, present)) >= len(present) > 0


def _first_row_of_data(head: Sequence[Row], numeric: list[int], width: int) -> int:
    """Its position in ``head``. With no numbers anywhere, the second row."""
    # One cell above a row of names is a title, even if it is a number such as a year.
    titled = len(head) > 1 and head[0].filled == 1 < head[1].filled and not _is_data(head[1], numeric, width)
    return next((at for at in range(int(titled), len(head)) if _is_data(head[at], numeric, width)), 1)


def _is_data(row: Row, numeric: list[int], width: int) -> bool:
    """Whether numbers outweigh words in the ``numeric`` columns. A short row counts only if it opens with a number."""
    filled = [row.cells[j] for j in numeric if j < len(row.cells) and row.cells[j]]
    if len(row.cells) < width and not is_number(row.cells[0]):
        return False
    return 2 * sum(is_number(cell) or is_missing(cell) for cell in filled) > len(filled)


def _header_above(source: str, head: Sequence[Row], first: int, numeric: list[int]) -> int | None:
    """The last of the fullest rows above the data, unless it is so bare that it is a title."""
    most = max((row.filled for row in head[:first]), default=0)
    if not most or (first < len(head) and 2 * most < head[first].filled):
        return None
    *rivals, at = (at for at in range(first) if head[at].filled == most)
    if rivals and not _blank_row_between(head[rivals[-1] : at + 1]):
        upper, lower = head[rivals[-1]], head[at]
        shared = [j for j in numeric if j < min(len(upper.cells), len(lower.cells))]
        j = next((j for j in shared if lower.cells[j] and not is_number(lower.cells[j])), 0)
        raise InputError(
            f"{source}, row {lower.number}, column {upper.cells[j][:60]}: {lower.cells[j][:60]!r} is not a number, so "
            f"either of rows {upper.number} and {lower.number} could be the header. Keep one row of names, with only "
            "data below it, and leave an empty row below any title."
        )
    return at


def _blank_row_between(rows: Sequence[Row]) -> bool:
    return rows[-1].number - rows[0].number >= sum(row.filled > 0 for row in rows)


def _is_header_of_numbers(source: str, rows: Sequence[Row], named: bool, spelt: bool) -> bool:
    """Whether the first row, though mostly numbers, names the columns: years, or the 0, 1, 2 that pandas writes."""
    cells, below = rows[0].cells, [row.cells for row in rows[1:]]
    if not below:
        return False
    from_pandas = _counts_from(0, [cell for cell in cells if is_number(cell)])
    labels = [row[0] for row in below]
    if not cells[0] and all(cells[1:]) and all(labels) and (from_pandas or _are_row_names(labels)):
        return True
    if any(not is_number(cell) and not is_missing(cell) for cell in cells):
        return named or from_pandas
    if rows[0].quoted and all(map(_is_numeral, cells)) and (not rows[1].quoted or len(cells) < len(below[0])):
        return True  # R quotes names but not numbers, and write.table puts no name above the row names.
    if _are_years(cells) and not any(map(_are_years, below)):
        raise _data_or_header(source, rows[0], "years")
    if not (_is_numeral(cells[0]) and _counts_from(int(cells[0]), cells)):
        return False

    # For each column below, whether its cells are written as whole numbers: all are, none is, or there are both.
    whole = [{_is_numeral(cell.lstrip("-")) for cell in column if cell} for column in zip(*below, strict=False)]
    mixed = spelt and {True, False} in whole  # pandas writes 1.0 beside 0.5, unless it is given a format.
    if not from_pandas:
        if named or len(cells) <= 2 or any(True in column for column in whole):
            return False
    elif named or (len(cells) > 2 and not mixed and any(False in column for column in whole)):
        return True
    elif mixed and len(cells) <= 2:
        return False
    raise _data_or_header(source, rows[0], "column numbers, as pandas writes one")


def _data_or_header(source: str, row: Row, kind: str) -> InputError:
    return InputError(
        f"{source}, row {row.number} ({', '.join(row.cells[:5])}) could be data, or a header of {kind}. If it is data, "
        "add a row of column names above it. If it is a header, replace it by names that start with a letter."
    )


def _are_years(cells: Sequence[str]) -> bool:
    return len(cells) > 1 and all(map(_YEAR.fullmatch, cells))


def _refuse_data_as_header(source: str, header: Row) -> None:
    """Where a header is optional, a first row with a slip of the keyboard must not pass for one."""
    numbers = [cell for cell in header.cells if is_number(cell)]
    words = [(j, cell) for j, cell in enumerate(header.cells) if cell and not is_number(cell)]
    slips = [(j, word) for j, word in words if _SPOILT_NUMBER.search(word)]
    if words and (len(numbers) == 1 or not _counts_from(0, numbers) or len(slips) == len(words)):
        j, word = (slips or words)[0]
        raise InputError(
            f"{source}, row {header.number}, column {j + 1}: {word[:60]!r} is not a number. "
            "Correct it or, if this row is a header, start every name with a letter."
        )


def _numbered_columns(source: str, rows: Sequence[Row], width: int) -> list[str]:
    """The names 1, 2, ... for a table without a header."""
    width, labels = min(width, max(_extent(row.cells) for row in rows)), [row.cells[0] for row in rows]
    if width > 1 and len(labels) > 3 and _are_row_names(labels):
        raise InputError(
            f"{source}: column 1 ({', '.join(labels[:3])[:60]}, ...) could be data or the names of the rows. "
            "Delete it or, if it is data, add a row of column names."
        )
    return [str(j + 1) for j in range(width)]


def _named_columns(source: str, header: Row, rows: Sequence[Row], width: int) -> list[str]:
    """R's write.table leaves the row names out of the header; anything else with a name too few is a mistake."""
    names = ["" if _NO_NAME.fullmatch(cell) else " ".join(cell.split()) for cell in header.cells]
    if len(names) == width - 1 and any(row.cells[-1] for row in rows):
        labels = [row.cells[0] for row in rows]
        if not (_are_row_names(labels) or all(row.quoted and _is_numeral(row.cells[0]) for row in rows)):
            raise InputError(
                f"{source}, row {header.number} names {len(names)} columns, but the rows below have one value more. "
                "Name every column (or start the header with a separator, if the first column holds row names), and "
                "separate the columns by semicolons if the numbers hold commas. Below a title, leave an empty row."
            )
        names.insert(0, "")
    return names[: _extent(names)]


def _are_row_names(labels: Sequence[str]) -> bool:
    """Whole numbers that count up from 0 or 1, or distinct labels of which most are words."""
    if all(map(_is_numeral, labels)):
        return _counts_from(0, labels) or _counts_from(1, labels)
    words = sum(not is_number(label) and not is_missing(label) for label in labels)
    return len(set(labels)) == len(labels) and 2 * words > len(labels)


def _is_numeral(cell: str) -> bool:
    """Whether it is only digits, and few enough of them to number something."""
    return cell.isdecimal() and len(cell) < 20


def _counts_from(start: int, cells: Sequence[str]) -> bool:
    return all(_is_numeral(cell) and int(cell) == number for number, cell in enumerate(cells, start))


def _extent(cells: list[str]) -> int:
    """The length without the empty cells at the end."""
    return max((j + 1 for j, cell in enumerate(cells) if cell), default=1)
