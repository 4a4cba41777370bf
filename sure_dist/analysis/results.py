"""What a Dataset of results says about itself, also after it has been cut down with ``sel``."""

import json
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import xarray as xr

from sure_dist.errors import InputError
from sure_dist.inputs.names import choose
from sure_dist.numerics.moments import PIECE
from sure_dist.store.grid import tile_shape, tiles
from sure_dist.store.names import REPLICATION, STATUS, labels

_TILE_VALUES = 2**21


def recorded(dataset: xr.Dataset, name: str, default: Any) -> Any:
    """One of the attributes that a store writes as JSON."""
    return json.loads(dataset.attrs[name]) if name in dataset.attrs else default


def axes_of(dataset: xr.Dataset) -> list[str]:
    """The dimensions of the sweep, in the job's order."""
    widest = max(dataset.variables.values(), key=lambda variable: variable.ndim, default=None)
    return [str(name) for name in (widest.dims if widest is not None else ()) if name not in (REPLICATION, "statistic")]


def store_cells(dataset: xr.Dataset) -> np.ndarray:
    """For each cell, its index in the store's lists by cell; -1 where the coordinates no longer tell."""
    axes = axes_of(dataset)
    index = xr.Variable(axes, np.zeros([dataset.sizes[name] for name in axes]))
    for name, values in recorded(dataset, "axes", {}).items():
        positions = {label: position for position, label in enumerate(labels(values).tolist())}
        coordinate = dataset[name].variable if name in dataset.coords else xr.Variable((), np.nan)
        found = [positions.get(label, np.nan) for label in np.ravel(coordinate.values).tolist()]
        index = index * len(values) + xr.Variable(coordinate.dims, np.reshape(found, coordinate.shape))
    return np.nan_to_num(index.transpose(*axes).values, nan=-1).astype(np.int64)


def by_cell(values: Sequence[float | None] | None, cells: np.ndarray) -> np.ndarray:
    """A store's list by cell at the indices ``cells``, with NaN where there is nothing."""
    if values is None:
        return np.full(cells.shape, np.nan)
    return np.array([*values, None], dtype=float)[cells]


def pieces(dataset: xr.Dataset) -> Iterator[tuple[np.ndarray, dict[str, np.ndarray]]]:
    """Stream ``dataset`` in bounded memory: flat cell numbers, and each variable as cells × replications."""
    axes = axes_of(dataset)
    shape, length = [dataset.sizes[name] for name in axes], dataset.sizes[REPLICATION]
    names = [*map(str, dataset.data_vars), *([STATUS] if STATUS in dataset.coords else [])]
    sizes = dict(zip([*axes, REPLICATION], [*shape, length], strict=True))
    variables = {name: dataset.variables[name] for name in names}
    variables = {name: v if v.dims == tuple(sizes) else v.set_dims(sizes) for name, v in variables.items()}
    piece = max(1, min(length, PIECE))
    tile = (*tile_shape(shape, max(1, _TILE_VALUES // (piece * len(names)))), piece)
    numbers = np.arange(math.prod(shape)).reshape(shape)
    for box in tiles([*shape, length], tile):
        cells = np.ravel(numbers[box[:-1]])
        part = xr.Dataset({name: variable[box] for name, variable in variables.items()}).compute(scheduler="threads")
        yield cells, {name: np.ascontiguousarray(part.variables[name].values).reshape(len(cells), -1) for name in names}


def select(dataset: xr.Dataset, where: Sequence[str] = (), quantities: Sequence[str] = ()) -> xr.Dataset:
    """Keep the cells that match each AXIS=VALUE in ``where``, and the named quantities. An axis may be repeated."""
    chosen: dict[str, list[int]] = {}
    for condition in where:
        axis, position = locate(dataset, condition)
        chosen.setdefault(axis, []).append(position)
    if quantities:
        valid = list(map(str, dataset.data_vars))
        dataset = dataset[list(dict.fromkeys(choose(name, valid, "quantity") for name in quantities))]
    return dataset.isel({axis: sorted(set(positions)) for axis, positions in chosen.items()})


def locate(dataset: xr.Dataset, condition: str) -> tuple[str, int]:
    """The axis and the position on it that AXIS=VALUE names."""
    key, equals, text = (part.strip() for part in condition.partition("="))
    if not equals:
        raise InputError(f"{condition!r} must have the form AXIS=VALUE, as in n=100.")
    axis = choose(key, axes_of(dataset), "axis")
    values = dataset[axis].values.tolist()
    if dataset[axis].dtype.kind in "if":
        try:
            distances = [abs(value - float(text)) for value in values]
        except ValueError:
            distances = [math.inf]
        if min(distances) <= 1e-5 * abs(values[distances.index(min(distances))]) * (dataset[axis].dtype.kind == "f"):
            return axis, distances.index(min(distances))
    texts = list(map(label_text, values))
    return axis, texts.index(choose(text if text in texts else text.strip("\"'"), texts, f"value of {axis}"))


def label_text(value: Any) -> str:
    """An axis value as a job file would have it, without quotes."""
    if isinstance(value, bool):
        return str(value).lower()
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
