"""Differences between cells, paired where they saw the same data."""

from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from sure_dist.analysis.caveats import Marker
from sure_dist.analysis.results import (
    Columns,
    Conditions,
    Results,
    axes_of,
    conditions,
    locate,
    parameter,
    recorded,
    replications,
    short_labels,
    store_cells,
    tested_variables,
)
from sure_dist.analysis.stream import Box, Stream, Values, as_rows
from sure_dist.analysis.summary import Account, Statuses, assemble, count_statuses, means
from sure_dist.errors import InputError
from sure_dist.numerics.moments import count_true
from sure_dist.store.names import DONE, FAILED, NOT_WANTED, PENDING, STATUS


def compare(results: Results, versus: Conditions) -> xr.Dataset:
    """Each cell less the cell that has the value ``versus`` on one axis: "family=james_stein" or the same as a dict.

    The statistics are those of ``summarize`` but for ``bound``, and two more. ``paired`` is 1 where the two cells share
    their data. The difference is then taken replication by replication, over the ``count`` that both have. Elsewhere
    the cells are independent: the means are over ``count`` and ``versus_count`` replications, the standard error is
    √(se₁² + se₂²), and the other counts are sums over both cells. Results without the store's attributes, such as a
    DataArray, are always paired. A difference has the study's caveats about either cell.
    """
    results = replications(results)
    if len(listed := conditions(versus)) != 1:
        raise InputError("Compare with one value of one axis, as in family=james_stein.")
    axis, position = locate(results, listed[0])
    reference = f"{axis} = {short_labels(results, axis)[position]}"
    if results.sizes[axis] == 1:
        raise InputError(f"There is nothing to compare with {reference}: {axis} has no other value.")

    dimension, cells = axes_of(results).index(axis), store_cells(results)
    numbers = np.arange(cells.size).reshape(cells.shape)
    partners = np.broadcast_to(numbers.take([position], dimension), cells.shape).ravel()
    paired = _share_data(results, partners)

    singles, pairs = Account(results), _Pairs(results)
    if not paired.all():
        singles.read(results)
    if paired[partners != numbers.ravel()].any():
        pairs.read_differences(results, dimension, position)
    sizes = singles.statuses.wanted
    alone = np.where(paired, pairs.ours.wanted * (pairs.theirs.wanted == 0), sizes * (sizes[partners] == 0))

    tested = tested_variables(results)
    marker, columns = Marker(results, means(results, tested) if tested else {}), {}
    for name in singles.moments:
        apart, together = _unpaired(singles.columns(name), partners), pairs.columns(name)
        together |= {"exact": apart["exact"], "versus_count": together["count"]}
        found = {key: np.where(paired, together[key], apart[key]) for key in apart} | {"paired": paired}
        found["undefined"] += alone  # Its partner is excluded, and it is not.
        columns[name] = marker.marked(name, found, partners)
    return assemble(results, columns, versus=reference, **marker.attributes).drop_isel({axis: position})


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
    with np.errstate(all="ignore"):  # Satterthwaite's rule. A cell with no variance adds nothing.
        parts = [np.nan_to_num((side["se"] / found["se"]) ** 4 / side["effective_count"]) for side in (ours, theirs)]
        found["effective_count"] = np.where(found["se"] > 0, 1 / sum(parts), np.nan)
    both = (_size(ours) > 0) & (_size(theirs) > 0)
    found |= {key: both * (ours[key] + theirs[key]) for key in ("failed", "infinite", "undefined", "pending")}
    counted = (ours["count"] > 0) & (theirs["count"] > 0)
    found["count"] = counted * ours["count"]
    return {key: found[key] for key in ours if key != "bound"} | {"versus_count": counted * theirs["count"]}


def _size(columns: Columns) -> np.ndarray:
    return columns["count"] + columns["failed"] + columns["undefined"] + columns["pending"]


class _Differences(NamedTuple):
    """What ``_Pairs`` keeps of one box."""

    digests: dict[str, Any]
    indeterminate: dict[str, np.ndarray]
    ours: np.ndarray
    theirs: np.ndarray


def _differences(ours: Values, theirs: Values) -> _Differences:
    mine, other = map(as_rows, np.broadcast_arrays(ours[STATUS], theirs[STATUS]))
    status = np.full(mine.shape, DONE, np.int8)
    for worse in (PENDING, FAILED, NOT_WANTED):
        status[(mine == worse) | (other == worse)] = worse
    found = _Differences({STATUS: count_statuses(status)}, {}, count_statuses(mine), count_statuses(other))
    for name in ours.keys() - {STATUS}:
        with np.errstate(invalid="ignore", over="ignore"):
            found.digests[name] = Account.digest(name, as_rows(ours[name] - theirs[name]))
        if (infinite := np.isinf(theirs[name])).any():
            found.indeterminate[name] = count_true(as_rows(infinite & (ours[name] == theirs[name])))
    return found


class _Pairs(Account):
    """An account of differences. ∞ − ∞ is counted as infinite and leaves no mean, rather than dropping out as NaN."""

    def __init__(self, results: xr.Dataset) -> None:
        super().__init__(results)
        self._indeterminate = {name: np.zeros_like(moments.count) for name, moments in self.moments.items()}
        self.ours, self.theirs = Statuses(len(self._cells)), Statuses(len(self._cells))
        """For each cell, the states of its own replications and of its partner's."""

    def read_differences(self, results: xr.Dataset, dimension: int, position: int) -> None:
        """From the cells at ``position`` on the axis ``dimension``. What is found for those themselves is no use."""
        stream, reference = Stream(results), slice(position, position + 1)

        def work(box: Box) -> _Differences:
            ours = stream.read(box)
            if box[dimension].start <= position < box[dimension].stop:
                within = [position - box[dimension].start]
                return _differences(ours, {name: values.take(within, dimension) for name, values in ours.items()})
            return _differences(ours, stream.read((*box[:dimension], reference, *box[dimension + 1 :])))

        for cells, found in stream.map(work, (box for box in stream.boxes() if box[dimension] != reference)):
            self.add(cells, found.digests)
            self.ours.add(cells, found.ours)
            self.theirs.add(cells, found.theirs)
            for name, count in found.indeterminate.items():
                self._indeterminate[name][cells] += count

    def columns(self, name: str) -> Columns:
        found, more = super().columns(name), self._indeterminate[name]
        found |= {key: np.where(more > 0, np.nan, found[key]) for key in ("mean", "se", "sd", "effective_count")}
        found["count"] = found["count"] + more
        found["infinite"] = found["infinite"] + more
        found["undefined"] = found["undefined"] - more
        return found
