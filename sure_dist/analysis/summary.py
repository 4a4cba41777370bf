"""Means and standard errors, with an account of every replication that is not in them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from sure_dist.analysis.caveats import Marker
from sure_dist.analysis.results import (
    STATISTIC,
    Columns,
    Results,
    axes_of,
    by_cell,
    opened,
    recorded,
    replications,
    store_cells,
    tested_variables,
)
from sure_dist.analysis.stream import pieces
from sure_dist.errors import InputError
from sure_dist.numerics.moments import Moments, count_true, describe
from sure_dist.store.names import DONE, FAILED, PENDING, REPLICATION, STATUS

COUNTS = ("count", "failed", "infinite", "undefined", "pending")


def summarize(results: Results) -> xr.Dataset:
    """Reduce ``replication`` to a ``statistic`` dimension, for a Dataset of results or the store at a path or URL.

    mean         over the counted replications; infinite if any of them is
    se           the Monte Carlo standard error of the mean; NaN where it is known to have none
    sd           the standard deviation of one replication
    count        replications with a value, infinite ones included
    failed       replications that raised
    exact        the true mean, where theory gives it
    bound        a proved upper bound on the true mean, where there is one
    infinite     counted replications whose value is infinite
    finite_mean  the mean of the other counted replications
    undefined    replications that ran but have no value: all of them where a cell lacks the quantity
    pending      replications not computed yet, or lost to damage
    effective_count  how many replications the variance rests on
    caveats      the sum of 2ⁱ over the reasons that apply, as the attribute ``caveats`` lists them; 0 if none does
    """
    results = replications(results)
    shown = list(map(str, results.data_vars))
    found = means(results, [*shown, *tested_variables(results)])
    marker = Marker(results, found)
    return assemble(results, {name: marker.marked(name, found[name]) for name in shown}, **marker.attributes)


def means(results: xr.Dataset, names: Sequence[str]) -> dict[str, Columns]:
    """The statistics of some variables, or of coordinates that ``select`` has kept, before any is marked."""
    results = results.reset_coords([name for name in names if name in results.coords])
    results = results.drop_vars(results.data_vars.keys() - set(names))
    account = Account(results)
    account.read(results)
    return {name: account.columns(name) for name in account.moments}


class Account:
    """What has been seen so far of each variable in each cell."""

    def __init__(self, results: xr.Dataset) -> None:
        self._cells = store_cells(results).ravel()
        self._theory = {kind: recorded(results, kind, {}) for kind in ("exact", "bound")}
        self.moments = {str(name): Moments(len(self._cells)) for name in results.data_vars}
        self.statuses = Statuses(len(self._cells))

    def read(self, results: xr.Dataset) -> None:
        for cells, digests in pieces(results, self.digest):
            self.add(cells, digests)

    @staticmethod
    def digest(name: str, rows: np.ndarray) -> Any:
        """What ``add`` needs of some cells × replications of a variable, or of ``STATUS``."""
        return count_statuses(rows) if name == STATUS else describe(rows)

    def add(self, cells: np.ndarray, digests: Mapping[str, Any]) -> None:
        for name, digest in digests.items():
            (self.statuses.add if name == STATUS else self.moments[name].merge)(cells, digest)

    def columns(self, name: str) -> Columns:
        moments = self.moments[name]
        count = moments.count + moments.infinite
        return {
            "mean": moments.mean,
            "se": moments.se,
            "sd": moments.sd,
            "count": count,
            "failed": self.statuses.failed,
            **{kind: by_cell(known.get(name), self._cells) for kind, known in self._theory.items()},
            "infinite": moments.infinite,
            "finite_mean": moments.finite_mean,
            "undefined": self.statuses.undefined(count),
            "pending": self.statuses.pending,
            "effective_count": moments.effective_count,
        }


class Statuses:
    """For each cell, how many of its replications are in each state."""

    def __init__(self, cells: int) -> None:
        self._counts = np.zeros((3, cells), np.int64)
        self.done, self.failed, self.pending = self._counts

    def add(self, cells: np.ndarray, counts: np.ndarray) -> None:
        """``counts`` are from ``count_statuses``."""
        self._counts[:, cells] += counts

    @property
    def wanted(self) -> np.ndarray:
        return self._counts.sum(axis=0)

    def undefined(self, count: np.ndarray) -> np.ndarray:
        """How many ran but have no value, given the ``count`` that have one."""
        return np.maximum(self.done - count, 0)


def count_statuses(status: np.ndarray) -> np.ndarray:
    """How many of the replications in each row are done, failed and pending."""
    return np.array([count_true(status == kind) for kind in (DONE, FAILED, PENDING)])


def assemble(results: xr.Dataset, columns: Mapping[str, Columns], *more_axes: xr.Variable, **kind: str) -> xr.Dataset:
    """A Dataset with the cells and attributes of ``results``, and ``columns`` by variable along ``statistic``.

    The attributes ``kind`` say how to read the numbers. Each variable has them too, in case it is taken out.
    """
    sizes = {axis: results.sizes[axis] for axis in axes_of(results)} | {axis.dims[0]: axis.size for axis in more_axes}
    variables = {}
    for name, found in columns.items():
        table = np.stack(list(found.values()), axis=-1).reshape(*sizes.values(), len(found))
        variables[name] = ([*sizes, STATISTIC], table, results.variables[name].attrs | kind)
    coordinates = {name: values.variable for name, values in results.coords.items() if REPLICATION not in values.dims}
    coordinates |= {axis.dims[0]: axis for axis in more_axes}
    statistics = list(next(iter(columns.values()), ("mean", "se", *COUNTS, "exact")))
    return xr.Dataset(variables, coordinates | {STATISTIC: statistics}, results.attrs | kind)


def summarized(results: Results) -> xr.Dataset:
    """``results`` if it is a summary, a comparison or quantiles already, and else its summary.

    An axis that ``sel`` has cut down to a scalar is an axis again, so that tables and captions still give its value.
    """
    results = opened(results)
    summary = results if STATISTIC in results.dims else summarize(results)
    scalars = [name for name, values in summary.coords.items() if not values.ndim and "formula" not in values.attrs]
    return summary.expand_dims(scalars)


def statistic(summary: xr.Dataset, quantity: str, name: str) -> np.ndarray:
    """One statistic by cell: NaN if ``summary`` lacks it. "estimate" is the mean, or the quantile."""
    names = summary.variables[STATISTIC].values.tolist()
    name = estimate_name(summary) if name == "estimate" else name
    table = summary.variables[quantity].transpose(*axes_of(summary), STATISTIC).values
    return table[..., names.index(name)] if name in names else np.full(table.shape[:-1], np.nan)


def estimate_name(summary: xr.Dataset) -> str:
    return "value" if "quantile_axis" in summary.attrs else "mean"


def require_cells(summary: xr.Dataset) -> None:
    if not all(summary.sizes.values()):
        raise InputError("The selection holds no cell. Keep at least one value of each axis.")
    if len(summary) and not any(statistic(summary, str(name), key).any() for name in summary for key in COUNTS):
        raise InputError("The job excludes every cell that was selected. Choose other values with --where.")


def present(summary: xr.Dataset) -> list[str]:
    """The quantities that at least one cell has."""
    return [str(name) for name in summary.data_vars if statistic(summary, str(name), "count").any()]
