"""The one reader of users' tables: delimited text, spreadsheets and NumPy's .npy.

A file gives the numbers that its author meant, to the last bit, or an error that names the place and the cure.
"""

import io
from pathlib import PurePath

import numpy as np
from numpy.typing import NDArray

from sure_dist.errors import InputError
from sure_dist.inputs.tables.delimited import read_delimited
from sure_dist.inputs.tables.sheets import read_sheet
from sure_dist.inputs.tables.table import Column, Options, Table

__all__ = ["Column", "Options", "Table", "read_matrix", "read_table"]


def read_table(name: str, content: bytes, options: Options) -> Table:
    """The table in the file ``name``."""
    suffix = PurePath(name).suffix.lower()
    if suffix in (".xlsx", ".xlsm", ".xls", ".ods"):
        return read_sheet(name, content, options)
    if options.sheet is not None:
        raise InputError(f"{name} is not a spreadsheet, so it has no sheet {options.sheet!r}.")
    if suffix != ".npy":
        return read_delimited(name, content, options)
    if options != Options(response=options.response):
        raise InputError(f"{name} holds only an array, so leave out the options for reading text.")
    return _read_array(name, content)


def read_matrix(name: str, content: bytes) -> NDArray[np.float64]:
    """The finite numbers in a file, less its header and row names. A vector is one column."""
    table = read_table(name, content, Options())
    for column in table.columns:
        if column.is_identifier:
            raise InputError(f"{name}: column {column.name} numbers the rows. Delete it, or rename it if it is data.")
        if fault := table.fault(column):
            raise InputError(fault)
        if len(missing := np.flatnonzero(column.missing)):
            raise InputError(f"{table.place(column, missing[0])}: the value is missing or NaN. Fill it in.")
    return np.column_stack([column.values for column in table.columns])


def _read_array(name: str, content: bytes) -> Table:
    try:
        array = np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)
    except (ValueError, MemoryError, OverflowError) as error:
        raise InputError(f"Cannot read {name} ({error}). Save an array of numbers with numpy.save.") from None
    if array.dtype.kind not in "biuf" or array.ndim not in (1, 2) or not array.size:
        raise InputError(f"{name} holds {array.dtype} of shape {array.shape}; expected a real vector or matrix.")
    columns = array.reshape(len(array), -1).T.astype(np.float64)
    return Table(name, [Column(str(j + 1), values) for j, values in enumerate(columns)], range(1, len(array) + 1))
