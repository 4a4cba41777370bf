"""Differences between cells, paired where they saw the same data."""

import numpy as np
import xarray as xr

from sure_dist.analysis.results import (
    Conditions,
    Results,
    axes_of,
    conditions,
    locate,
    parameter,
    recorded,
    replications,
    short_labels,
)
from sure_dist.analysis.stream import Box, Stream, Values
from sure_dist.analysis.summary import Account, Columns, assemble
from sure_dist.errors import InputError
from sure_dist.store.names import DONE, FAILED, NOT_WANTED, PENDING, STATUS


def compare(results: Results, versus: Conditions) -> xr.Dataset:
    """Each cell less the cell that has the value ``versus`` on one axis: "family=james_stein" or the same as a dict.

    The statistics are those of ``summarize`` but for ``bound``, and two more. ``paired`` is 1 where the two cells share
    their data. The difference is then taken replication by replication, over the ``count`` that both have. Elsewhere
    the cells are independent: the means are over ``count`` and ``versus_count`` replications, the standard error is
    √(se₁² + se₂²), and the other counts are sums over both cells. Results without the store's attributes, such as a
    DataArray, are always paired.
    """
    results = replications(results)
    if len(listed := conditions(versus)) != 1:
        raise InputError("Compare with one value of one axis, as in family=james_stein.")
    axis, position = locate(results, listed[0])
    reference = f"{axis} = {short_labels(results, axis)[position]}"
    if results.sizes[axis] == 1:
        raise InputError(f"There is nothing to compare with {reference}: {axis} has no other value.")

    stream, dimension = Stream(results), axes_of(results).index(axis)
    numbers = np.arange(np.prod(stream.shape)).reshape(stream.shape)
    partners = np.broadcast_to(numbers.take([position], dimension), stream.shape).ravel()
    paired = _share_data(results, partners)

    def read(box: Box) -> tuple[Values, Values | None]:
        beside = (*box[:dimension], slice(position, position + 1), *box[dimension + 1 :])
        return stream.read(box), stream.read(beside) if paired.any() else None

    singles, pairs = Account(results), _Pairs(results)
    for cells, (ours, theirs) in stream.ahead(read):
        singles.add(cells, ours)
        if theirs is not None:
            pairs.add_differences(cells, ours, theirs)

    columns, sizes = {}, singles.statuses.done + singles.statuses.failed + singles.statuses.pending
    for name in singles.moments:
        apart, together = _unpaired(singles.columns(name), partners), pairs.columns(name)
        together |= {"exact": apart["exact"], "versus_count": together["count"]}
        columns[name] = {key: np.where(paired, together[key], apart[key]) for key in apart} | {"paired": paired}
        columns[name]["undefined"] += sizes * (sizes[partners] == 0)  # Its partner is excluded, and it is not.
    return assemble(results, columns, versus=reference).drop_isel({axis: position})


def _share_data(results: xr.Dataset, partners: np.ndarray) -> np.ndarray:
    """Whether each cell may have its partner's data: it does unless a recorded data parameter tells them apart.

    The doubt goes that way because a paired standard error is right for independent cells too, and not the reverse.
    """
    same = np.ones(len(partners), bool)
    for name in set(recorded(results, "data_parameters", [])) - recorded(results, "fixed_parameters", {}).keys():
        values = parameter(results, name).ravel()
        same &= values == values[partners]
    return same


def _unpaired(ours: Columns, partners: np.ndarray) -> Columns:
    """The difference of independent cells. ``partners`` has the number of the cell to subtract from each."""
    theirs = {key: values[partners] for key, values in ours.items()}
    with np.errstate(invalid="ignore"):
        found = {key: ours[key] - theirs[key] for key in ("mean", "exact", "finite_mean")}
    found |= {key: np.hypot(ours[key], theirs[key]) for key in ("se", "sd")}
    both = (_size(ours) > 0) & (_size(theirs) > 0)
    found |= {key: both * (ours[key] + theirs[key]) for key in ("failed", "infinite", "undefined", "pending")}
    counted = (ours["count"] > 0) & (theirs["count"] > 0)
    found["count"] = counted * ours["count"]
    return {key: found[key] for key in ours if key != "bound"} | {"versus_count": counted * theirs["count"]}


def _size(columns: Columns) -> np.ndarray:
    return columns["count"] + columns["failed"] + columns["undefined"] + columns["pending"]


class _Pairs(Account):
    """An account of differences. ∞ − ∞ is counted as infinite and leaves no mean, rather than dropping out as NaN."""

    def __init__(self, results: xr.Dataset) -> None:
        super().__init__(results)
        self._indeterminate = {name: np.zeros_like(moments.count) for name, moments in self.moments.items()}

    def add_differences(self, cells: np.ndarray, ours: Values, theirs: Values) -> None:
        status = np.full(ours[STATUS].shape, DONE, np.int8)
        for worse in (PENDING, FAILED, NOT_WANTED):
            status[(ours[STATUS] == worse) | (theirs[STATUS] == worse)] = worse
        with np.errstate(invalid="ignore", over="ignore"):
            self.add(cells, {name: ours[name] - theirs[name] for name in self.moments} | {STATUS: status})
        for name, count in self._indeterminate.items():
            if (infinite := np.isinf(theirs[name])).any():
                count[cells] += np.count_nonzero(infinite & (ours[name] == theirs[name]), axis=-1).ravel()

    def columns(self, name: str) -> Columns:
        found, more = super().columns(name), self._indeterminate[name]
        found |= {key: np.where(more > 0, np.nan, found[key]) for key in ("mean", "se", "sd")}
        found["count"] = found["count"] + more
        found["infinite"] = found["infinite"] + more
        found["undefined"] = found["undefined"] - more
        return found
