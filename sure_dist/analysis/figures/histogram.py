"""The replications of a single cell, which has no sweep to be drawn against."""

from collections.abc import Iterator

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from sure_dist.analysis.caveats import CAVEATS, Footnotes
from sure_dist.analysis.figures.style import (
    BLUE,
    BOUND,
    EXACT,
    LARGEST,
    SIZE,
    Sheet,
    footnotes_below,
    grid,
    key,
    legend_below,
    text,
)
from sure_dist.analysis.figures.sweep import left_out
from sure_dist.analysis.stream import pieces
from sure_dist.analysis.summary import statistic

_FILL = "#B9D9EE"
FILL_KEY = Patch(color=_FILL)

_MOST_WHOLE = 60  # Up to so many whole numbers get a bin each.


def histogram_sheet(results: xr.Dataset, summary: xr.Dataset, quantity: str) -> Sheet:
    mean, se, exact, bound, count, infinite = (
        statistic(summary, quantity, name).item() for name in ("mean", "se", "exact", "bound", "count", "infinite")
    )
    low, high, whole = np.inf, -np.inf, True
    for values in _finite(results, quantity):
        low, high = values.min(initial=low), values.max(initial=high)
        whole = whole and bool((values == np.rint(values)).all())

    figure, ((axes,),) = grid(1, 1)
    keys: dict[str, object] = {"replications": FILL_KEY}
    if whole and 0 <= high - low < _MOST_WHOLE and abs(high) < 1e12:
        draw_histogram(axes, results, quantity, np.arange(low - 0.5, high + 1), count)
        axes.locator_params("x", integer=True)
    elif low <= high:
        # Values that are all equal, or nearly, still need bins of some width.
        room = 0 if high - low > 1e-12 * abs(high) + 1 / LARGEST else 0.05 * abs(high) + 1 / LARGEST
        draw_histogram(axes, results, quantity, bin_edges(low - room, high + room, count), count)
    footnotes = Footnotes(summary, statistic(summary, quantity, CAVEATS))
    marks = f" ({','.join(footnotes.texts)})" if footnotes.texts else ""
    for label, value, style in (
        ("simulated mean" + marks, mean, {"color": BLUE}),
        ("exact mean", exact, EXACT),
        ("bound on the mean", bound, BOUND),
    ):
        if abs(value) < LARGEST:
            axes.axvline(value, **{"color": "black", "linewidth": 1.2} | style)
            keys[label] = key(**style)
    if abs(mean) + se < LARGEST:
        axes.axvspan(mean - se, mean + se, color=BLUE, alpha=0.3, linewidth=0)
    axes.set_xlabel(text(quantity), fontsize=SIZE)
    axes.set_ylabel("density", fontsize=SIZE)
    if infinite:
        axes.set_title(f"{infinite:,.0f} of {count:,.0f} values are infinite", fontsize=SIZE)
    legend_below(figure, keys)
    footnotes_below(figure, footnotes.texts)
    words = f"The replications, and their mean ± one standard error. {left_out(summary, quantity)}".strip()
    return Sheet(quantity, quantity, words, "", figure)


def bin_edges(low: float, high: float, count: float) -> np.ndarray:
    return np.linspace(low, high, int(np.clip(np.sqrt(count) / 1.5, 15, 80)) + 1)


def draw_histogram(
    axes: Axes, cell: xr.Dataset, quantity: str, edges: np.ndarray, count: float, apart: float = np.nan
) -> float:
    """The density among ``count`` replications, in equal bins. Returns the share that equals ``apart``, left out."""
    tallies, set_apart = np.zeros(len(edges) - 1), 0
    for values in _finite(cell, quantity):
        tallies += np.histogram(values[values != apart], len(tallies), (edges[0], edges[-1]))[0]
        set_apart += int(np.count_nonzero(values == apart))
    axes.stairs(tallies / count / np.diff(edges), edges, fill=True, color=_FILL)
    return set_apart / count


def _finite(cell: xr.Dataset, quantity: str) -> Iterator[np.ndarray]:
    for _, values in pieces(cell[[quantity]]):
        yield values[quantity][abs(values[quantity]) < LARGEST]
