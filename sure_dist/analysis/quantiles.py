"""Exact sample quantiles of any number of replications, with their Monte Carlo error."""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np
import xarray as xr

from sure_dist.analysis.neighbourhood import Neighbourhood
from sure_dist.analysis.results import Columns, Results, replications, store_cells
from sure_dist.analysis.stream import pieces
from sure_dist.analysis.summary import Statuses, assemble, count_statuses
from sure_dist.errors import InputError
from sure_dist.numerics.moments import count_true
from sure_dist.store.names import REPLICATION, STATUS

QUARTILES = (0.25, 0.5, 0.75)
MAX_QUANTILES = 100

_TAIL = 0.025  # The chance that the true quantile is beyond one end of its interval.
_NORMAL_WIDTH = 2 * NormalDist().inv_cdf(1 - _TAIL)  # Of such an interval, in standard errors.
_MARGIN = 8.0  # In standard deviations, of which the interval takes 2. Replications overrun the rest once in 10⁸ rows.


def quantiles(results: Results, probabilities: float | Sequence[float] = QUARTILES) -> xr.Dataset:
    """Reduce ``replication`` to the dimensions ``quantile`` and ``statistic``. Infinite values count like any other.

    ``value`` is the order statistic ⌈pm⌉ of the m counted replications. ``lower`` and ``upper`` are the order
    statistics that cover the true quantile with probability at least 95% under any law, by the binomial law of the
    count below it; an end that m is too small to give is NaN. ``se`` is their distance over 2 × 1.96. The counts are
    those of ``summarize``. If the results already use the name ``quantile``, the dimension is ``quantile_``.
    """
    levels = _checked(probabilities)
    results = replications(results)
    margin = _MARGIN
    while (columns := _one_pass(results, levels, margin)) is None:  # The values are in some order, such as sorted.
        margin *= 8
    axis = "quantile"
    while axis in results.variables or axis in results.dims:
        axis += "_"
    return assemble(results, columns, xr.Variable(axis, levels), quantile_axis=axis)


def _one_pass(results: xr.Dataset, levels: np.ndarray, margin: float) -> dict[str, Columns] | None:
    """The statistics by variable, or None if ``margin`` was too narrow for one of them."""
    size, length = store_cells(results).size, results.sizes[REPLICATION]
    statuses = Statuses(size)
    searches = {str(name): _Search(size, length, levels, margin) for name in results.data_vars}
    for cells, values in pieces(results, _digest):
        for name in list(values):  # Each is freed as it is used, or a wide box would outlast the reading of the next.
            (statuses if name == STATUS else searches[name]).add(cells, values.pop(name))
        if any(search.missed for search in searches.values()):
            return None
    return {name: search.columns(statuses) for name, search in searches.items()}


def _digest(name: str, rows: np.ndarray) -> np.ndarray:
    return count_statuses(rows) if name == STATUS else np.sort(rows, axis=1)


class _Search:
    """The order statistics of one variable in each of ``size`` cells, whose rows have ``length`` replications."""

    def __init__(self, size: int, length: int, levels: np.ndarray, margin: float) -> None:
        self._length, self._levels, self._margin = length, levels, margin
        self._read, self._count, self._infinite = np.zeros((3, size), np.int64)
        self._found = np.full((size, len(levels), 3), np.nan)  # As in ``_ranks``.
        self._unfinished: dict[int, list[Neighbourhood]] = {}
        self.missed = False

    def add(self, cells: np.ndarray, rows: np.ndarray) -> None:
        """``rows`` has all the replications of each of ``cells``, or the next piece of them, sorted with NaN last."""
        counts = np.full(len(cells), rows.shape[1])
        if not np.isfinite(rows[:, [0, -1]]).all():
            counts -= count_true(np.isnan(rows))
            self._infinite[cells] += count_true(np.isinf(rows))
        self._count[cells] += counts
        self._read[cells] += rows.shape[1]
        if rows.shape[1] == self._length:
            ranks = _ranks(counts, self._levels)
            self._found[cells] = np.where(ranks >= 0, rows[np.arange(len(cells))[:, None, None], ranks], np.nan)
        else:
            for cell, row, count in zip(cells.tolist(), rows, counts, strict=True):
                self._add_piece(cell, row[:count])

    def _add_piece(self, cell: int, piece: np.ndarray) -> None:
        if cell not in self._unfinished:
            self._unfinished[cell] = [Neighbourhood(level, self._margin) for level in self._levels]
        for near in self._unfinished[cell]:
            near.add(piece)
        if self._read[cell] == self._length:
            (ranks,) = _ranks(self._count[[cell]], self._levels)
            for near, wanted, found in zip(self._unfinished.pop(cell), ranks, self._found[cell], strict=True):
                if (values := near.order_statistics(wanted[wanted >= 0])) is None:
                    self.missed = True
                else:
                    found[wanted >= 0] = values

    def columns(self, statuses: Statuses) -> Columns:
        value, lower, upper = np.moveaxis(self._found, -1, 0)
        with np.errstate(invalid="ignore", over="ignore"):
            se = np.where(lower == upper, 0, (upper - lower) / _NORMAL_WIDTH)
        counts = {
            "count": self._count,
            "failed": statuses.failed,
            "infinite": self._infinite,
            "undefined": statuses.undefined(self._count),
            "pending": statuses.pending,
        }
        by_level = {name: np.broadcast_to(count[:, None], value.shape) for name, count in counts.items()}
        return {"value": value, "se": se, "lower": lower, "upper": upper} | by_level


def _checked(probabilities: float | Sequence[float]) -> np.ndarray:
    try:
        levels = np.unique(np.asarray(probabilities, float))
    except (TypeError, ValueError):
        levels = np.zeros(0)
    if not 0 < len(levels) <= MAX_QUANTILES or not ((levels > 0) & (levels < 1)).all():
        raise InputError(
            f"Quantiles need 1 to {MAX_QUANTILES} probabilities strictly between 0 and 1, such as 0.5 for the median."
        )
    return levels


def _ranks(counts: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Cells × levels × (value, lower, upper), counted from 0. It is -1 where there is no such order statistic."""
    from scipy.special import betainc

    sizes, cells = np.unique(counts, return_inverse=True)
    m, p = np.broadcast_arrays(sizes[:, None], levels)

    def binomial_quantile(q: float) -> np.ndarray:
        low, high = np.full(m.shape, -1), m.copy()  # Bisection, with P(B ≤ low) < q ≤ P(B ≤ high).
        while (high - low > 1).any():
            k = (low + high + 1) // 2
            enough = (k >= m) | (betainc(np.maximum(m - k, 1), k + 1, 1 - p) >= q)
            low, high = np.where(enough, low, k), np.where(enough, k, high)
        return high

    value = np.ceil(p * m * (1 - 1e-15)).astype(np.int64)  # 0.07 × 100 is just over 7 in floating point.
    ranks = np.stack([value - 1, binomial_quantile(_TAIL) - 1, binomial_quantile(1 - _TAIL)], axis=-1)
    return np.where(ranks < m[..., None], ranks, -1)[cells]
