"""Propose, from the first rows of a file, where its table starts and whether it has a header."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

from sure_dist.errors import InputError
from sure_dist.inputs.tables.cells import is_number, missing_marks
from sure_dist.inputs.tables.table import Options

HEAD = 200
"""How many rows decide the layout."""

_SAMPLE = 20  # The last so many of those, and at most half, are taken for data.
_NO_NAME = re.compile(r"|Unnamed: \d+|\.\.\.\d+")  # The last two are what pandas and readr call an unnamed column.
_NUMERAL = re.compile(r"\d{1,19}").fullmatch
_YEAR = re.compile(r"(18|19|20)\d\d").fullmatch
_SPOILT_NUMBER = re.compile(r"^[-+(]?\d|\d\.\d|\s-?\d+\.|^[\W\d_]+$|^#\w+.*[!?]$").search  # 1x, l2.5, $5, #DIV/0!
_SAY_WHICH = (
    "Start the table with a row of names that begin with letters or, in estimate, give --header or --no-header."
)


class Row(NamedTuple):
    """The stripped cells of a row, and its number in the file. ``quoted`` is about its first cell."""

    number: int
    cells: list[str]
    quoted: bool

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")

    @property
    def extent(self) -> int:
        """The length without the empty cells at the end."""
        return max((j + 1 for j, cell in enumerate(self.cells) if cell), default=1)


def find_layout(source: str, head: list[Row], options: Options) -> tuple[int, int, list[str]]:
    """Where in ``head`` the table starts, where its data start, and the names of its columns ("" for none).

    The last rows show the width and which columns hold numbers. The data start at the first row like those. The header
    is the fullest row above it or else, where it can be told, that row itself.
    """
    if not any(row.filled for row in head):
        raise InputError(f"{source} is empty.")
    missing = missing_marks(options)
    later = [row.cells for row in head[len(head) // 2 :][-_SAMPLE:]]
    later_widths, all_widths = Counter(map(len, later)), Counter(len(row.cells) for row in head)
    width = max(later_widths, key=lambda width: (later_widths[width], all_widths[width]))
    present = ([cell for cell in cells if cell.lower() not in missing] for cells in zip_longest(*later, fillvalue=""))
    numeric = [j for j, cells in enumerate(present) if 2 * sum(map(is_number, cells)) >= len(cells) > 0]

    def is_data(row: Row) -> bool:
        cells = [row.cells[j] for j in numeric if j < len(row.cells) and row.cells[j]]
        mostly_numbers = 2 * sum(is_number(cell) or cell.lower() in missing for cell in cells) > len(cells)
        return mostly_numbers and (len(row.cells) >= width or is_number(row.cells[0]))

    top = 0
    if options.skip is None:
        # One cell above a row of names is a title, even if it is a number such as a year.
        titled = len(head) > 1 and head[0].filled == 1 < head[1].filled and not is_data(head[1])
        first = next((at for at in range(titled, len(head)) if is_data(head[at])), 1)
        top = _top(source, head, first, width, options)
    header = options.header
    if header is None:
        header = _is_header(source, head[top:], is_data(head[top]), numeric, options)
    rows = head[top + header :]
    if not rows:
        raise InputError(f"{source} has no rows of numbers below row {head[-1].number}.")
    if header:
        return top, top + 1, _names(source, head[top], rows, width)
    width, labels = min(width, max(row.extent for row in rows)), [row.cells[0] for row in rows]
    if options.response is None and width > 1 and len(labels) > 3 and _are_row_names(labels):
        raise InputError(
            f"{source}: column 1 ({', '.join(labels[:3])[:60]}, ...) could be data or the names of the rows. "
            "Delete it or, if it is data, add a row of column names. In estimate, give --response a column's number."
        )
    return top, top, [str(j + 1) for j in range(width)]


def _top(source: str, head: list[Row], first: int, width: int, options: Options) -> int:
    """The last of the fullest rows above the ``first`` of the data, or that one if there are only titles above it."""
    set_apart = 0 < first < len(head) and head[first].number > head[first - 1].number + 1
    # A row wider than the table is prose, unless it touches the data and could be a faulty header or row of them.
    faulty = not set_apart and (options.sep != " " or any(map(is_number, head[first - 1].cells)))
    prose = [at for at in range(first - faulty) if len(_labels(head[at], width)) > width]
    above = range(max(prose, default=-1) + 1, first)
    most = max((head[at].filled for at in above), default=0)
    if not most or (first < len(head) and 2 * most < head[first].filled):
        return first
    *rivals, at = (at for at in above if head[at].filled == most)
    upper, lower = head[max(rivals, default=at)].number, head[at].number
    if rivals and lower - upper == (1 if options.sep == " " else sum(row.filled > 0 for row in head[rivals[-1] : at])):
        raise InputError(
            f"{source}: either of rows {upper} and {lower} could be the header, as {', '.join(head[at].cells)[:60]!r} "
            "is not a row of numbers. Keep one row of names, with only data below it and an empty row below any title. "
            f"In estimate, --skip {upper - 1} starts at the upper row, and --skip {lower - 1} at the lower."
        )
    is_short = head[at].extent < width and (most == 1 or (options.sep == " " and not head[at].quoted))
    return first if set_apart and is_short and not _names_response(head[at].cells, options) else at


def _is_header(source: str, rows: list[Row], like_data: bool, numeric: list[int], options: Options) -> bool:
    """Whether the first row names the columns. If that cannot be told, an error says so."""
    cells, below, missing = rows[0].cells[: rows[0].extent], [row.cells for row in rows[1:]], missing_marks(options)
    numbers = [cell for cell in cells if is_number(cell)]
    words = {j: cell for j, cell in enumerate(cells) if cell.lower() not in missing and not is_number(cell)}
    from_pandas = _counts_from(0, numbers) and len(numbers) != 1
    years = _are_years(cells) and not any(map(_are_years, below))
    asked, labels = _names_response(cells, options), [row[0] for row in below]
    # For each column below, whether its cells are written as whole numbers: all are, none is, or there are both.
    whole = [{bool(_NUMERAL(row[j].lstrip("-"))) for row in below if any(row[j : j + 1])} for j in numeric if numbers]
    unlike_below = not any(True in column for column in whole)

    if below and not cells[0] and all(cells[1:] + labels) and (_counts_from(0, numbers) or _are_row_names(labels)):
        return True
    if misfits := [word for j, word in words.items() if j in numeric]:
        # Words above numbers are names, unless they may be slips of the keyboard in a row of data.
        spoilt = all(map(_SPOILT_NUMBER, misfits))
        if _names_response(misfits, options) or (not spoilt and (from_pandas or (asked and years))):
            return True
        j = cells.index(word := next(filter(_SPOILT_NUMBER, misfits), misfits[0]))
        place = f"{source}, row {rows[0].number}, column {j + 1}"
        raise InputError(f"{place}: {word[:60]!r} is not a number. Correct it, if this row is data. {_SAY_WHICH}")
    if not like_data or not below:
        return not like_data
    if words:  # Above text, so they tell only if they recur there.
        doubtful = asked and not any(row[j : j + 1] == [word] for j, word in words.items() for row in below)
        certain = doubtful and len(numbers) > 1 and (years or (from_pandas and unlike_below))
    elif rows[0].quoted and all(map(_NUMERAL, cells)) and (not rows[1].quoted or rows[0].extent < rows[1].extent):
        return True  # R quotes names but not numbers, and write.table puts no name above the row names.
    elif _counts_from(0, cells):
        mixed = options.sheet is None and {True, False} in whole  # pandas writes 1.0 beside 0.5.
        doubtful = len(cells) > 2 or not mixed or asked
        certain = len(cells) > 2 and not mixed and any(False in column for column in whole)
    else:
        counts = len(cells) > 2 - asked and bool(_NUMERAL(cells[0])) and _counts_from(int(cells[0]), cells)
        doubtful, certain = (years and numbers == cells) or (counts and unlike_below), False
    if doubtful and not certain:
        shown = f"{source}, row {rows[0].number} ({', '.join(cells[:5])[:60]})"
        raise InputError(f"{shown} could be data, or a header of numbers. {_SAY_WHICH}")
    return certain


def _names(source: str, header: Row, rows: list[Row], width: int) -> list[str]:
    """R's write.table leaves the row names out of the header; anything else with a name too few is a mistake."""
    names = ["" if _NO_NAME.fullmatch(cell) else " ".join(cell.split()) for cell in _labels(header, width)]
    if len(header.cells) == width - 1 and any(row.cells[-1] for row in rows):
        labels = [row.cells[0] for row in rows]
        if not (_are_row_names(labels) or all(row.quoted and _NUMERAL(row.cells[0]) for row in rows)):
            raise InputError(
                f"{source}, row {header.number} names {len(names)} columns, but the rows below have one value more. "
                "Name every column (or start the header with a separator, if the first column holds row names), and "
                "separate the columns by semicolons if the numbers hold commas. If that row is a title, delete it or, "
                f"in estimate, give --skip {header.number}."
            )
        names.insert(0, "")
    return names


def _labels(row: Row, width: int) -> list[str]:
    """Its cells up to the last that is filled, without the word that opens a header such as NIST's "Data: y x"."""
    return row.cells[row.extent == width + 1 and row.cells[0].endswith(":") : row.extent]


def _names_response(cells: Sequence[str], options: Options) -> bool:
    return options.response is not None and options.response.strip().casefold() in map(str.casefold, cells)


def _are_years(cells: Sequence[str]) -> bool:
    numbers = [cell for cell in cells if is_number(cell)]
    return len(cells) > 1 and bool(numbers) and all(map(_YEAR, numbers))


def _are_row_names(labels: Sequence[str]) -> bool:
    """Whole numbers that count up from 0 or 1, or distinct labels of which most are words."""
    if all(map(_NUMERAL, labels)):
        return _counts_from(0, labels) or _counts_from(1, labels)
    return len(set(labels)) == len(labels) and 2 * sum(map(is_number, labels)) < len(labels)


def _counts_from(start: int, cells: Sequence[str]) -> bool:
    return all(_NUMERAL(cell) and int(cell) == number for number, cell in enumerate(cells, start))
