"""A journal as an xarray Dataset, read lazily. The Zarr arrays are this Dataset, written out."""

import json
import threading
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from sure_dist.store.blocks import Origin
from sure_dist.store.journal import Journal, Values
from sure_dist.store.names import REPLICATION, STATUS, labels

MAX_NUMBERED = 10**7
"""With more replications than this, their dimension has no coordinate, which xarray would hold in memory."""


def journal_dataset(journal: Journal) -> xr.Dataset:
    """Reading is quickest a tile at a time, with every variable of one tile before the next."""
    grid, reader = journal.grid, _Reader(journal)
    dimensions = (*grid.axes, REPLICATION)

    def lazy(name: str, description: str) -> xr.Variable:
        values = indexing.LazilyIndexedArray(_LazyVariable(reader, name))
        return xr.Variable(dimensions, values, {"description": description or f"{name}, as the study returned it"})

    coordinates: dict[str, Any] = {name: (name, labels(values)) for name, values in grid.axes.items()}
    if grid.replications <= MAX_NUMBERED:
        coordinates[REPLICATION] = (REPLICATION, pd.RangeIndex(grid.replications))
    for name, formula in grid.latest.formulas.items():
        values = xr.Variable(tuple(grid.axes), grid.by_cell[name].astype(float).reshape(grid.shape))
        coordinates[name] = (*_without_constant_dimensions(values), {"formula": formula})
    coordinates[STATUS] = lazy(STATUS, "0 not computed yet, 1 done, 2 failed, 3 not asked for")
    variables = {name: lazy(name, description) for name, description in journal.variables.items()}
    return xr.Dataset(variables, coordinates, _attributes(journal))


def with_true_names(results: xr.Dataset) -> xr.Dataset:
    """Give back their names to the arrays that Windows could not store under them."""
    renamed = json.loads(results.attrs.get("renamed", "{}"))
    present = {stored: name for stored, name in renamed.items() if stored in results.variables}
    return results.rename(present) if present else results


def _attributes(journal: Journal) -> dict[str, Any]:
    """What is not a plain number or text is JSON text, so that the Dataset can also be saved as netCDF."""
    grid, request = journal.grid, journal.grid.latest
    theory: dict[str, dict[str, list[float | None]]] = {"exact": {}, "bound": {}}
    troubled: list[int] = []
    for cell in sorted(journal.entries):
        for entry in journal.entries[cell]:
            if entry.segment.failures and troubled[-1:] != [cell]:
                troubled.append(cell)
            for kind, known in entry.segment.theory.items():
                for name, value in known.items():
                    if name not in theory[kind]:
                        theory[kind][name] = [None] * grid.size
                    theory[kind][name][cell] = value
    origins = journal.origins
    structured = theory | {
        "job": request.job,
        "versions": _libraries(origins) | request.versions,
        "processors": sorted({origin.processor for origin in origins} - {""}),
        "files": journal.requests.files | _inputs(origins),
        "axes": grid.axes,
        "fixed_parameters": request.fixed,
        "cell_parameters": {name: values.tolist() for name, values in grid.by_cell.items()},
        "data_parameters": request.data_parameters,
        "variables": list(journal.variables),
        "headline": request.headline,
        "imprecise_cells": np.flatnonzero(grid.imprecise).tolist(),
        "failures": journal.tally(grid.wanted[troubled], troubled).failures,
    }
    plain = {"format_version": request.format_version, "study": request.study, "seed": request.seed}
    return plain | {name: json.dumps(value) for name, value in structured.items()}


def _libraries(origins: list[Origin]) -> dict[str, str]:
    """All the versions of each that took part."""
    found: dict[str, set[str]] = {}
    for name, version in (pair for origin in origins for pair in origin.libraries.items()):
        found.setdefault(name, set()).add(version)
    return {name: ", ".join(sorted(versions)) for name, versions in sorted(found.items())}


def _inputs(origins: list[Origin]) -> dict[str, str | None]:
    pairs = {pair for origin in origins for pair in origin.inputs.items()}
    written = {name for name, fingerprint in pairs if fingerprint is None}
    return dict(sorted(pair for pair in pairs if pair[0] not in written))


def _without_constant_dimensions(values: xr.Variable) -> tuple[tuple[Any, ...], np.ndarray]:
    """Excluded cells are NaN, and are passed over."""
    for name in values.dims:
        low, high = (values.reduce(extreme.reduce, str(name)) for extreme in (np.fmin, np.fmax))
        if low.equals(high):
            values = low
    return values.dims, values.values


class _Reader:
    """Remembers the last tile that each thread has read, which holds all the variables."""

    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.cells = np.arange(journal.grid.size).reshape(journal.grid.shape)
        self._last = threading.local()

    def __reduce__(self) -> tuple[Any, ...]:
        return _Reader, (self.journal,)

    def read(self, cells: list[int], start: int, stop: int) -> Values:
        last = self._last
        if getattr(last, "tile", None) != (cells, start, stop):
            last.tile = last.values = None  # Frees its memory first.
            last.values = self.journal.read(cells, start, stop)
            last.tile = cells, start, stop
        return last.values


class _LazyVariable(BackendArray):
    def __init__(self, reader: _Reader, name: str) -> None:
        self.reader, self.name = reader, name
        self.shape = (*reader.cells.shape, reader.journal.grid.replications)
        self.dtype = np.dtype(np.int8 if name == STATUS else float)

    def __getitem__(self, key: Any) -> Any:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.OUTER, self._read)

    def __deepcopy__(self, memo: Any) -> "_LazyVariable":
        return self

    def _read(self, key: tuple[Any, ...]) -> np.ndarray:
        cells = self.reader.cells
        for axis in reversed(range(cells.ndim)):
            cells = cells[(slice(None),) * axis + (key[axis],)]
        numbers = range(self.shape[-1])[key[-1]] if isinstance(key[-1], slice) else np.atleast_1d(key[-1])
        start, stop = (int(numbers[0]), int(numbers[-1]) + 1) if len(numbers) else (0, 0)
        found = self.reader.read(np.ravel(cells).tolist(), start, stop)
        values = found.status if self.name == STATUS else found.variables.get(self.name)
        if values is None:
            values = np.full(found.status.shape, np.nan)
        within = slice(None, None, key[-1].step) if isinstance(key[-1], slice) else key[-1] - start
        return values.reshape(*np.shape(cells), stop - start)[..., within]
