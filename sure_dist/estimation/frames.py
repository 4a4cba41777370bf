"""Arrays, Series and DataFrames as the same table that a file gives."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sure_dist.errors import InputError
from sure_dist.estimation.observations import Roles
from sure_dist.inputs.tables import Column, Options, Table
from sure_dist.inputs.tables.cells import text_column

_SOURCE = "the data"


def gather(
    y: Any,
    x: Any,
    se: Any,
    response: str | None,
    predictors: Sequence[str] | None,
    ignore: Sequence[str],
    factors: Sequence[str] = (),
) -> tuple[Table, Roles]:
    """One table from the arguments of ``estimate``, and the part that each of its columns plays."""
    if isinstance(y, str) and _is_table(x) and response is None:  # estimate("y", family, frame)
        y, x, response = x, None, y
    if _is_table(y):
        if x is not None and len(y.columns) > 1:
            raise InputError("y is a whole table, so leave x out and name its columns in response and predictors.")
    elif response is not None:
        raise InputError("response names a column, so the first argument must be a DataFrame.")
    indexes = [part.index for part in (y, x, se) if hasattr(part, "iloc")]
    if not all(index.equals(indexes[0]) for index in indexes):
        raise InputError("y, x and se have different indexes. Align them, or pass arrays to match rows by position.")

    others = [] if x is None else _columns(x, "x")
    columns = _columns(y, "y") if _is_table(y) else [_vector(y, "y", others)]
    if response is None:
        if len(columns) != 1:
            raise InputError(f"Name the response: one of {', '.join(column.name for column in columns[:40])}.")
        response = columns[0].name
    columns += others
    if se is not None and not isinstance(se, str):
        columns.append(_vector(se, "se", columns))
        se = columns[-1].name
    size = len(columns[0].values) if columns else 0
    if not size:
        raise InputError("The data have no rows.")
    for column in columns:
        if len(column.values) != size:
            raise InputError(f"{response} has {size} rows, but {column.name} has {len(column.values)}.")
    table = replace(y, columns=columns) if isinstance(y, Table) else Table(_SOURCE, columns, range(1, size + 1))
    return table, Roles(str(response), se, predictors, ignore, factors, x_given=x is not None)


def _is_table(value: Any) -> bool:
    return hasattr(value, "columns")


def _vector(value: Any, name: str, others: list[Column]) -> Column:
    """A single column, under its own name if it has one, and otherwise under one that is free."""
    columns = _columns(value, name)
    if len(columns) != 1:
        raise InputError(f"{name} must be one vector, but it has {len(columns)} columns.")
    (column,) = columns
    taken = {other.name for other in others}
    if (own_name := getattr(value, "name", None)) is not None:
        if str(own_name) in taken:
            raise InputError(f"{own_name} is passed both as {name} and among the other columns. Drop it from those.")
        name = str(own_name)
    while name in taken:
        name += "_"
    return replace(column, name=name)


def _columns(value: Any, name: str) -> list[Column]:
    if isinstance(value, Table):
        return list(value.columns)
    if hasattr(value, "iloc"):
        if value.ndim == 1:
            return [_series(f"{name}1" if value.name is None else str(value.name), value)]
        return [_series(str(label), series) for label, series in value.items()]
    try:
        array = np.ma.array(np.asarray(value), mask=np.ma.getmask(value))
    except ValueError:
        raise InputError(f"The rows of {name} differ in length.") from None
    if array.ndim not in (1, 2) or not array.size:
        found = f"an array of shape {array.shape}" if array.ndim else type(value).__name__
        expected = "a vector, a dense matrix or a pandas DataFrame" if name != "se" else "a vector or a column's name"
        raise InputError(f"{name} must be {expected}, not {found}.")
    columns = array.reshape(len(array), -1).T
    if array.dtype.kind in "biuf":
        return [Column(f"{name}{j}", cells) for j, cells in enumerate(np.ma.filled(columns.astype(float), np.nan), 1)]
    return [_objects(f"{name}{j}", cells.tolist()) for j, cells in enumerate(columns, 1)]


def _series(name: str, series: Any) -> Column:
    if series.dtype.kind in "biuf":
        return Column(name, series.to_numpy(dtype=float, na_value=np.nan))
    cells = [None if missing else cell for cell, missing in zip(series, series.isna(), strict=True)]
    if series.dtype.name != "category":
        return _objects(name, cells)
    words = {row: str(cell) for row, cell in enumerate(cells) if cell is not None}
    return Column(name, np.full(len(cells), np.nan), words, categories=tuple(map(str, series.cat.categories)))


def _objects(name: str, cells: list[Any]) -> Column:
    return text_column(name, ["" if cell is None else str(cell).strip() for cell in cells], Options())
