"""Exact sample quantiles of any number of replications, with their Monte Carlo error."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from sure_dist.analysis.results import Results, axes_of, replications
from sure_dist.analysis.stream import Stream, pieces
from sure_dist.analysis.summary import Account, Columns, assemble
from sure_dist.errors import InputError
from sure_dist.store.grid import tile_shape, tiles

QUARTILES = (0.25, 0.5, 0.75)
MAX_QUANTILES = 100

_TAIL, _Z = 0.025, 1.959963984540054
_SORTED_VALUES = 2**23
_DIGIT = 16
_SIGN = np.uint64(1 << 63)


def quantiles(results: Results, probabilities: float | Sequence[float] = QUARTILES) -> xr.Dataset:
    """Reduce ``replication`` to the dimensions ``quantile`` and ``statistic``. Infinite values count like any other.

    ``value`` is the order statistic ⌈pm⌉ of the m counted replications. ``lower`` and ``upper`` are the order
    statistics that cover the true quantile with probability at least 95% under any law, by the binomial law of the
    count below it; an end that m is too small to give is NaN. ``se`` is their distance over 2 × 1.96. The counts are
    those of ``summarize``. If the results already use the name ``quantile``, the dimension is ``quantile_``.
    """
    levels = _checked(probabilities)
    results = replications(results)
    account = Account(results)
    for cells, values in pieces(results):
        account.add(cells, values)
    counts = {name: account.columns(name) for name in account.moments}
    ranks = {name: _ranks(found["count"], levels) for name, found in counts.items()}

    columns: dict[str, Columns] = {}
    for name, found in _order_statistics(results, ranks).items():
        value, lower, upper = np.moveaxis(found, -1, 0)
        with np.errstate(invalid="ignore", over="ignore"):
            se = np.where(lower == upper, 0, (upper - lower) / (2 * _Z))
        columns[name] = {"value": value, "se": se, "lower": lower, "upper": upper}
        for key in ("count", "failed", "infinite", "undefined", "pending"):
            columns[name][key] = np.broadcast_to(counts[name][key][:, None], value.shape)
    axis = "quantile"
    while axis in results.variables or axis in results.dims:
        axis += "_"
    return assemble(results, columns, xr.Variable(axis, levels), quantile_axis=axis)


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


def _order_statistics(results: xr.Dataset, ranks: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Rows that fit in memory are sorted, several at a time, and longer ones are searched in passes."""
    found = {name: np.full(wanted.shape, np.nan) for name, wanted in ranks.items()}
    whole, names = Stream(results), [name for name, wanted in ranks.items() if wanted.max(initial=-1) >= 0]
    together = max(1, _SORTED_VALUES // max(1, whole.length))
    for group in (names[start : start + together] for start in range(0, len(names), together)):
        for box in tiles(whole.shape, tile_shape(whole.shape, max(1, together // len(group)))):
            cells, part = (
                whole.cells((*box, slice(None))),
                results[group].isel(dict(zip(axes_of(results), box, strict=True))),
            )
            wanted = {name: ranks[name][cells].reshape(len(cells), -1) for name in group}
            search = _by_sorting if whole.length <= _SORTED_VALUES else _by_digits
            for name, values in search(part, wanted).items():
                found[name][cells] = np.where(wanted[name] >= 0, values, np.nan).reshape(len(cells), -1, 3)
    return found


def _by_sorting(results: xr.Dataset, ranks: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    stream = Stream(results)
    rows = {name: np.empty((len(wanted), stream.length)) for name, wanted in ranks.items()}
    for box in stream.boxes():
        values, cells = stream.read(box), stream.cells(box)
        for name, table in rows.items():
            table[cells, box[-1]] = values[name].reshape(len(cells), -1)
    for table in rows.values():
        table.sort(axis=1)  # NaN goes last.
    return {name: np.take_along_axis(table, ranks[name], axis=1) for name, table in rows.items()}


def _by_digits(results: xr.Dataset, ranks: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Radix selection for one variable of one cell: each pass over it settles 16 more bits of every answer.

    A float's bits sort as the float does, once the sign bit of a positive one is set and a negative one is inverted.
    """
    ((name, (wanted,)),) = ranks.items()
    if wanted.max() < 0:
        return {}
    wanted, prefixes = np.maximum(wanted, 0), np.zeros(len(wanted), np.uint64)
    for shift in range(64 - _DIGIT, -1, -_DIGIT):
        tallies = {prefix: np.zeros(2**_DIGIT, np.int64) for prefix in prefixes}
        for _, values in pieces(results):
            bits = values[name][~np.isnan(values[name])].view(np.uint64)
            keys = np.sort(np.where(bits >= _SIGN, ~bits, bits | _SIGN))
            for prefix, tally in tallies.items():
                last = prefix | np.uint64(2 ** (shift + _DIGIT) - 1)
                within = keys[keys.searchsorted(prefix) : keys.searchsorted(last, "right")]
                tally += np.bincount(((within - prefix) >> shift).astype(np.int64), minlength=len(tally))
        for i, prefix in enumerate(prefixes):
            digit = int(tallies[prefix].cumsum().searchsorted(wanted[i], "right"))
            wanted[i] -= tallies[prefix][:digit].sum()
            prefixes[i] |= np.uint64(digit << shift)
    return {name: np.where(prefixes >= _SIGN, prefixes ^ _SIGN, ~prefixes).view(float)[None]}
