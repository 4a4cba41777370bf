"""From the rows below the header to a table of observations."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain, islice

import numpy as np

from sure_dist.errors import InputError
from sure_dist.inputs.tables.cells import parse_columns
from sure_dist.inputs.tables.layout import Layout, Row
from sure_dist.inputs.tables.table import Column, Table

_TOTALS = frozenset(["total", "totals", "grand total", "sum", "average", "mean"])


def table_from_rows(source: str, rows: Iterable[Row], layout: Layout, points_group: bool = False) -> Table:
    """``rows`` are all those of the file. ``points_group`` says that 1.200 may be twelve hundred."""
    numbers, width = [], layout.width

    def cells_of(row: Row) -> list[str]:
        if len(row.cells) < width or any(row.cells[width:]):
            shown = ", ".join(filter(None, row.cells))[:60]
            raise InputError(
                f"{source}, row {row.number} has {len(row.cells)} cells ({shown!r}) for {width} columns. Name every "
                "column, quote text that holds the separator, and delete notes beside or below the table."
            )
        numbers.append(row.number)
        return row.cells[:width]

    cells = chain.from_iterable(map(cells_of, islice(rows, layout.start, None)))
    return observations_only(Table(source, parse_columns(layout.names, cells, points_group), numbers))


def observations_only(table: Table) -> Table:
    """The table without its row names and its empty unnamed columns. A last row of totals is refused."""
    for column in table.columns:
        last = column.words.get(len(table.rows) - 1, "")
        if last.lower().rstrip(":") in _TOTALS and list(column.words.values()).count(last) == 1:
            raise InputError(
                f"{table.source}, row {table.rows[-1]} looks like a summary ({last!r}). Delete it or, if it is an "
                "observation, move it up."
            )
    used = [(j, column) for j, column in enumerate(table.columns) if column.name or not column.missing.all()]
    while len(used) > 1 and not used[0][1].name and _could_label_rows(used[0][1]):
        del used[0]
    for j, column in used:
        if not column.name:
            raise InputError(f"{table.source}: column {j + 1} has no name. Name it in the header, or delete it.")
    if not used:
        raise InputError(f"{table.source} holds no values.")
    return replace(table, columns=[column for _, column in used])


def _could_label_rows(column: Column) -> bool:
    """Whether it is mostly words, or its numbers are whole."""
    values = column.values[~np.isnan(column.values)]
    return len(column.words) > len(values) or bool((values == np.round(values)).all())
