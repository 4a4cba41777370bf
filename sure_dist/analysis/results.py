"""What a Dataset of results says about itself, also after it has been cut down with ``sel``."""

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
import xarray as xr

from sure_dist.errors import InputError
from sure_dist.inputs.names import choose
from sure_dist.store.dataset import journal_dataset, with_true_names
from sure_dist.store.journal import Journal
from sure_dist.store.location import Location
from sure_dist.store.names import REPLICATION, labels
from sure_dist.studies.caveats import Caveats, caveats_of

STATISTIC = "statistic"

Results: TypeAlias = xr.Dataset | xr.DataArray | str | os.PathLike[str]
"""Per-replication values, or the path or URL of their store."""

Columns: TypeAlias = dict[str, np.ndarray]
"""By statistic, a flat array over the cells."""

Conditions: TypeAlias = str | Sequence[str] | Mapping[str, Any]
"""One or more of AXIS=VALUE, or a mapping from axes to a value or a list of them."""


def opened(results: Results) -> xr.Dataset:
    """``results`` as a Dataset. Zarr sorts variables by name, so a store's whole set goes back to the study's order."""
    if isinstance(results, xr.DataArray):
        return results.to_dataset(name=results.name or "value", promote_attrs=True)
    if not isinstance(results, xr.Dataset):
        return journal_dataset(Journal(Location(results)))
    results = with_true_names(results)
    order, names = recorded(results, "variables", []), list(results.data_vars)
    return results[list(dict.fromkeys([*order, *names]))] if order and set(order) <= set(names) else results


def replications(results: Results) -> xr.Dataset:
    """The variables that have a number for each replication."""
    dataset = opened(results)
    if REPLICATION not in dataset.dims:
        raise InputError(f"There is nothing to summarize: the Dataset has no {REPLICATION} dimension.")
    variables = {name: dataset.variables[name] for name in dataset.data_vars}
    return dataset.drop_vars(
        [
            name
            for name, values in variables.items()
            if REPLICATION not in values.dims or values.dtype.kind not in "biuf"
        ]
    )


def recorded(dataset: xr.Dataset, name: str, default: Any) -> Any:
    """One of the attributes that a store writes as JSON."""
    return json.loads(dataset.attrs[name]) if name in dataset.attrs else default


def study_caveats(dataset: xr.Dataset) -> Caveats:
    return caveats_of(dataset.attrs.get("study", ""))


def tested_variables(dataset: xr.Dataset) -> list[str]:
    """Those whose means the study has every summary test, if their replications are here."""
    names = [test.variable for test in study_caveats(dataset).tested]
    return [name for name in names if name in dataset.variables and REPLICATION in dataset.variables[name].dims]


def axes_of(dataset: xr.Dataset) -> list[str]:
    """The dimensions of the sweep, in the job's order."""
    widest_first = sorted(dataset.variables.values(), key=lambda variable: -variable.ndim)
    names = dict.fromkeys(str(name) for variable in widest_first for name in variable.dims)
    return [name for name in names if name not in (REPLICATION, STATISTIC)]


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


def parameter(dataset: xr.Dataset, name: str) -> np.ndarray:
    """Each cell's value of a parameter, be it an axis, worked out or fixed. None where it has none."""
    axes, cells = axes_of(dataset), store_cells(dataset)
    worked_out = recorded(dataset, "cell_parameters", {})
    values = np.full(cells.shape, None)
    if name in worked_out and (name not in dataset.coords or (cells >= 0).all()):
        values[...] = np.array([*worked_out[name], None], dtype=object)[cells]
    elif name in dataset.coords:
        values[...] = dataset[name].variable.set_dims(dict(zip(axes, cells.shape, strict=True))).values
    else:
        values.fill(recorded(dataset, "fixed_parameters", {}).get(name))
    return values


def is_numeric(dataset: xr.Dataset, axis: str) -> bool:
    return dataset[axis].dtype.kind in "iuf"


def select(dataset: xr.Dataset, where: Conditions = (), quantities: str | Sequence[str] = ()) -> xr.Dataset:
    """Keep the cells that match ``where``, and the named quantities. An axis may be given several values.

    A tested variable that is not among the quantities stays as a coordinate.
    """
    chosen: dict[str, list[int]] = {}
    for condition in conditions(where):
        axis, position = locate(dataset, condition)
        chosen.setdefault(axis, []).append(position)
    if quantities:
        valid = list(map(str, dataset.data_vars))
        asked = [quantities] if isinstance(quantities, str) else quantities
        names = list(dict.fromkeys(choose(name, valid, "quantity") for name in asked))
        dataset = dataset.set_coords([name for name in tested_variables(dataset) if name not in names])
        dataset = dataset[names].assign_attrs(variables=json.dumps(names))  # The order asked for outranks the study's.
    return dataset.isel({axis: sorted(set(positions)) for axis, positions in chosen.items()})


def conditions(where: Conditions) -> list[str]:
    """``where`` as a list of AXIS=VALUE."""
    if isinstance(where, Mapping):
        listed = {axis: np.ravel(np.array(values, dtype=object)) for axis, values in where.items()}
        if empty := [axis for axis, values in listed.items() if not len(values)]:
            raise InputError(f"No value is given for {empty[0]}. Give at least one, or leave it out to keep them all.")
        return [f"{axis}={label_text(value)}" for axis, values in listed.items() for value in values]
    return [where] if isinstance(where, str) else list(where)


def locate(dataset: xr.Dataset, condition: str) -> tuple[str, int]:
    """The axis and the position on it that AXIS=VALUE names. Six significant digits will do for a float."""
    key, equals, typed = condition.partition("=")
    if not equals:
        raise InputError(f"{condition!r} must have the form AXIS=VALUE, as in n=100.")
    axis = choose(key.strip(), axes_of(dataset), "axis")
    values = dataset[axis].values
    texts = list(map(label_text, values.tolist()))
    for text in (typed, typed.strip()):
        if text in texts:
            return axis, texts.index(text)
    with suppress(ValueError):
        if not is_numeric(dataset, axis):  # It may hold numbers beside its words.
            return axis, texts.index(label_text(float(typed)))
        tolerance = 1e-5 if values.dtype.kind == "f" else 0
        near = np.flatnonzero(np.isclose(values, float(typed), rtol=tolerance, atol=0))
        return axis, int(min(near, key=lambda position: abs(values[position].item() - float(typed))))
    return axis, texts.index(choose(typed.strip().strip("\"'"), texts, f"value of {axis}"))


def label_text(value: Any) -> str:
    """An axis value as a job file would have it, without quotes."""
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def short_labels(dataset: xr.Dataset, axis: str) -> list[str]:
    """The values of ``axis`` for a reader: floats have six significant digits, unless more must tell them apart."""
    values = np.ravel(dataset[axis].values).tolist()
    short = [f"{value:.6g}" if isinstance(value, float) and value % 1 else label_text(value) for value in values]
    return short if len(set(short)) == len(short) else list(map(label_text, values))


def printable(text: str) -> str:
    """``text`` on one line, with its control characters spelt out."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def spread(length: int, most: int) -> list[int]:
    """At most ``most`` evenly spaced positions below ``length``, with both ends if there is room."""
    return np.linspace(0, length - 1, min(length, most)).round().astype(int).tolist()
