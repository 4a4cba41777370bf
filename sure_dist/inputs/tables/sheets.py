"""Spreadsheets, through calamine."""

import io
from typing import Any

from sure_dist.errors import InputError
from sure_dist.inputs.names import choose
from sure_dist.inputs.tables.body import table_from_rows
from sure_dist.inputs.tables.cells import is_number
from sure_dist.inputs.tables.layout import HEAD, Row, find_layout
from sure_dist.inputs.tables.table import Table


def read_sheet(source: str, content: bytes, named: bool, sheet: str | None) -> Table:
    """The sheet of that name, or else the only visible one that holds numbers."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        names = [found.name for found in book.sheets_metadata if found.visible == SheetVisibleEnum.Visible]
        if sheet is not None:
            names = [choose(sheet, book.sheet_names, "sheet")]
        opened = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
        sheets = {found.name: _rows(found.to_python(skip_empty_area=False)) for found in opened}
    except CalamineError as error:
        raise InputError(f"Cannot read {source} as a spreadsheet ({error}). Save it again, or as CSV.") from None
    filled = [name for name, rows in sheets.items() if any(is_number(cell) for row in rows for cell in row.cells)]
    if len(filled) > 1:
        cure = "Choose one with --sheet" if named else "Save the one that you mean in a file of its own"
        raise InputError(f"{source} has numbers in several sheets: {', '.join(filled)}. {cure}.")
    rows = sheets[(filled or names)[0]] if names else []
    layout = find_layout(source, rows[:HEAD], named, spelt=False)
    if layout.width == 1:  # An empty row is then an empty cell.
        present = {row.number: row for row in rows}
        span = range(rows[layout.start].number, rows[-1].number + 1)
        rows[layout.start :] = [present.get(number, Row(number, [""])) for number in span]
    return table_from_rows(source, rows, layout)


def _rows(grid: list[list[Any]]) -> list[Row]:
    """The rows that hold something, without the empty margin on the left."""
    used = ((number, values) for number, values in enumerate(grid, 1) if values.count("") < len(values))
    rows = [row for number, values in used if (row := Row(number, list(map(_text, values)))).filled]
    margin = min((next(j for j, cell in enumerate(row.cells) if cell) for row in rows), default=0)
    return [Row(row.number, row.cells[margin:]) for row in rows]


def _text(value: Any) -> str:
    """A number is spelt so that it reads back exactly, and only with a decimal point: 1.234 becomes 1.2340."""
    if not isinstance(value, float):
        return str(value).strip()
    text = repr(value).removesuffix(".0")
    return text + "0" if text[-4:-3] == "." and "e" not in text else text
