"""Means and standard errors, with an account of every replication that is not in them."""

import os

import numpy as np
import xarray as xr

from sure_dist.analysis.results import axes_of, by_cell, pieces, recorded, store_cells
from sure_dist.errors import InputError
from sure_dist.numerics.moments import Moments
from sure_dist.store.dataset import journal_dataset
from sure_dist.store.journal import Journal
from sure_dist.store.location import Location
from sure_dist.store.names import DONE, FAILED, PENDING, REPLICATION, STATUS

STATISTICS = {
    "mean": "over the counted replications; infinite if any of them is",
    "se": "the Monte Carlo standard error of the mean",
    "sd": "the standard deviation of one replication",
    "count": "replications with a value, infinite ones included",
    "failed": "replications that raised",
    "exact": "the true mean, where theory gives it",
    "bound": "a proved upper bound on the true mean, where there is one",
    "infinite": "counted replications whose value is infinite",
    "finite_mean": "the mean of the other counted replications",
    "undefined": "replications that ran but have no value: all of them where a cell lacks the quantity",
    "pending": "replications not computed yet",
}
COUNTS = ("count", "failed", "infinite", "undefined", "pending")


def summarize(results: xr.Dataset | str | os.PathLike[str]) -> xr.Dataset:
    """Reduce ``replication`` to a ``statistic`` dimension, for a Dataset of results or the store at a path or URL.

    The statistics are mean, se, sd, count, failed, exact, bound, infinite, finite_mean, undefined and pending.
    """
    if not isinstance(results, xr.Dataset):
        results = journal_dataset(Journal(Location(results)))
    if REPLICATION not in results.dims:
        raise InputError(f"There is nothing to summarize: the Dataset has no {REPLICATION} dimension.")
    results = results.drop_vars(name for name in results.data_vars if REPLICATION not in results[name].dims)
    axes, cells = axes_of(results), store_cells(results)
    moments = {str(name): Moments(cells.size) for name in results.data_vars}
    counts = {status: np.zeros(cells.size, np.int64) for status in (DONE, FAILED, PENDING)}
    for rows, values in pieces(results):
        for name, gathered in moments.items():
            gathered.add(rows, values[name].astype(float, copy=False))
        status = values.get(STATUS, np.broadcast_to(DONE, next(iter(values.values())).shape))
        for kind, count in counts.items():
            count[rows] += np.count_nonzero(status == kind, axis=1)

    exact, bound = recorded(results, "exact", {}), recorded(results, "bound", {})
    variables = {}
    for name, gathered in moments.items():
        count = gathered.count + gathered.infinite
        columns = {
            "count": count,
            "failed": counts[FAILED],
            "exact": by_cell(exact.get(name), cells).ravel(),
            "bound": by_cell(bound.get(name), cells).ravel(),
            "undefined": np.maximum(counts[DONE] - count, 0),
            "pending": counts[PENDING],
        }
        table = np.stack([columns[key] if key in columns else getattr(gathered, key) for key in STATISTICS], axis=-1)
        variables[name] = ([*axes, "statistic"], table.reshape(*cells.shape, -1), results[name].attrs)
    coordinates = {name: values for name, values in results.coords.items() if REPLICATION not in values.dims}
    kept = {name: values.variable for name, values in coordinates.items()}
    return xr.Dataset(variables, kept | {"statistic": list(STATISTICS)}, results.attrs)
