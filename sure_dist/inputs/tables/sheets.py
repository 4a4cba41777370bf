"""Spreadsheets, through calamine."""

import io
from dataclasses import replace
from typing import Any

from sure_dist.errors import InputError
from sure_dist.inputs.names import choose
from sure_dist.inputs.tables.cells import is_number
from sure_dist.inputs.tables.parsing import parse
from sure_dist.inputs.tables.table import Options, Table


def read_sheet(source: str, content: bytes, options: Options) -> Table:
    """The sheet of that name, or else the only visible one that holds numbers."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        names = [found.name for found in book.sheets_metadata if found.visible == SheetVisibleEnum.Visible]
        if options.sheet is not None:
            names = [choose(options.sheet, book.sheet_names, "sheet")]
        opened = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
        sheets = {
            found.name: [list(map(_text, row)) for row in found.to_python(skip_empty_area=False)] for found in opened
        }
    except CalamineError as error:
        raise InputError(f"Cannot read {source} as a spreadsheet ({error}). Save it again, or as CSV.") from None
    filled = [name for name, rows in sheets.items() if any(is_number(cell) for row in rows for cell in row)]
    if len(filled) > 1:
        cure = "Save the one that you mean in a file of its own or, in estimate, choose it with --sheet"
        raise InputError(f"{source} has numbers in several sheets: {', '.join(filled)}. {cure}.")
    sheet = next(iter(filled or names), "")
    rows = sheets.get(sheet, [])
    margin = min((next(j for j, cell in enumerate(row) if cell) for row in rows if any(row)), default=0)
    lines = {number: "\t".join(row[margin:]) for number, row in enumerate(rows, 1) if number > (options.skip or 0)}
    return parse(source, lines, replace(options, sep="\t", sheet=sheet))


def _text(value: Any) -> str:
    """A number is spelt so that it reads back exactly, and only with a decimal point: 1.234 becomes 1.2340."""
    if isinstance(value, float):
        text = repr(value).removesuffix(".0")
        return text + "0" if text[-4:-3] == "." and "e" not in text else text
    text = " ".join(str(value).split())
    return '"' + text.replace('"', '""') + '"' if '"' in text else text
