"""The cells that pandas leaves as text: words, and numbers spelt like 1 200, −5 or TRUE."""

import re
import unicodedata
from collections.abc import Collection, Sequence

import numpy as np

from sure_dist.inputs.tables.table import Column, Options

_MISSING = frozenset(["", ".", "?", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null"])
_SPACES = "\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE} '’"
_OTHER = {".": ",", ",": "."}
_NUMBER = {
    mark: re.compile(
        rf"[-+−]?(?:[1-9]\d?\d?([{thousands}{_SPACES}])\d{{3}}(\1\d{{3}})*([{mark}]\d*)?"
        rf"|(\d+([{mark}]\d*)?|[{mark}]\d+)([eE][-+−]?\d+)?)|(?ai:true|false|[-+]?inf(inity)?)"
    ).fullmatch
    for mark, thousands in _OTHER.items()
}
_TO_PYTHON = {mark: str.maketrans(mark + "−", ".-", thousands + _SPACES) for mark, thousands in _OTHER.items()}


def missing_marks(options: Options) -> frozenset[str]:
    """In lower case."""
    return frozenset(["", *(mark.strip().lower() for mark in options.na)]) if options.na else _MISSING


def is_number(cell: str) -> bool:
    """Whether it is one under either decimal mark."""
    return bool(_NUMBER["."](cell) or _NUMBER[","](cell))


def decimal_marks(cells: Collection[str]) -> set[str]:
    """The marks that some cell needs in order to be a number: 1.5 needs the point, and 1.200 neither."""
    # A comma is needed only by a cell that holds one, or several points.
    candidates = {".": cells, ",": (cell for cell in cells if "," in cell or cell.count(".") > 1)}
    return {mark for mark in ".," if any(_NUMBER[mark](c) and not _NUMBER[_OTHER[mark]](c) for c in candidates[mark])}


def text_column(name: str, cells: Sequence[str], options: Options, marks: Collection[str] = ()) -> Column:
    """A column from stripped cells. If they do not show their decimal mark, it is among the table's ``marks``."""
    distinct, missing = dict.fromkeys(cells), missing_marks(options)
    own = {options.decimal} if options.decimal else decimal_marks(distinct)
    if not own and not marks and not any("," in cell for cell in distinct):
        own = {"."}
    mark, *others = sorted(own or marks or ".,", reverse=True)
    numbers = {cell: _value(cell, mark) for cell in distinct if cell.lower() not in missing and _NUMBER[mark](cell)}
    codes = {_value(cell, mark) for cell in missing if _NUMBER[mark](cell)}  # As in pandas, -999 marks -999.0 too.
    if not numbers and not options.na:
        missing -= {"?"}  # Among words, it may be an answer.
    words = {
        cell: " ".join(unicodedata.normalize("NFC", cell).split())
        for cell in distinct
        if cell not in numbers and cell.lower() not in missing
    }
    doubt = None
    if len(own) > 1:
        cell = next(cell for cell in words if is_number(cell))
        doubt = cells.index(cell), f"{cell} and others in the column have different decimal marks. Use one of them."
    elif cell := next((cell for cell in numbers if others and ("." in cell or "," in cell)), ""):
        cure = "Save it as .xlsx or, in estimate, give --decimal . or --decimal ,"
        doubt = cells.index(cell), f"{cell} could hold a decimal mark or a thousands separator. {cure}"
    values = np.array([numbers.get(cell, np.nan) for cell in cells])
    values[np.isin(values, list(codes))] = np.nan
    return Column(name, values, {row: words[cell] for row, cell in enumerate(cells) if cell in words}, doubt)


def _value(cell: str, mark: str) -> float:
    return float({"true": "1", "false": "0"}.get(cell.lower()) or cell.translate(_TO_PYTHON[mark]))
