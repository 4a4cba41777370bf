"""Figures 2 and 3 of Tibshirani and Rosset, for any sweep of the excess-optimism study."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from sure_dist.analysis.figures.marks import LARGEST, Across, bars, bound_reach, shifts
from sure_dist.analysis.figures.roles import assign, axis_across, describe
from sure_dist.analysis.figures.style import (
    BLACK,
    BLUE,
    BOUND,
    EXACT,
    GREEN,
    GREY,
    ORANGE,
    SIZE,
    VERMILION,
    Sheet,
    grid,
    key,
    legend_below,
    text,
)
from sure_dist.analysis.figures.sweep import LOOSE_BOUNDS, caption
from sure_dist.analysis.results import axes_of, is_numeric, parameter, short_labels
from sure_dist.analysis.summary import present, statistic


class _Series(NamedTuple):
    """One way to estimate, and its quantity in each of the three columns."""

    label: str
    colour: str
    marker: str
    layer: int
    quantities: tuple[str | None, str | None, str | None]


_SERIES = (
    _Series("Monte Carlo", BLACK, "o", 4, ("edf", "df", "test_error")),
    _Series("Stein", VERMILION, "s", 3, ("edf_stein", "df_stein", "error_stein")),
    _Series("bootstrap", GREEN, "^", 3, ("edf_bootstrap", "df_bootstrap", "error_bootstrap")),
    _Series("observed", GREY, "o", 1, ("edf_observed", None, None)),
    _Series("naive", BLUE, "D", 2, (None, "df_naive", "sure_min")),
    _Series("naive bootstrap", ORANGE, "v", 2, (None, "df_bootstrap_naive", None)),
)
_ROOM = 0.6  # The observed edf is very noisy, and may stretch its panel by no more than this share at each end.


def has_columns(summary: xr.Dataset) -> bool:
    return set(_SERIES[0].quantities) <= set(present(summary))


def optimism_sheets(summary: xr.Dataset) -> Iterator[Sheet]:
    """One for each family, unless the families must run across for want of a numeric axis."""
    sizes = {axis: summary.sizes[axis] for axis in axes_of(summary) if summary.sizes[axis] > 1}
    x = axis_across(summary, sizes)
    if "family" not in sizes or x is None or not is_numeric(summary, x):
        yield _sheet(summary, "family" if "family" in sizes else x, "optimism", "Excess optimism")
        return
    for position, family in enumerate(short_labels(summary, "family")):
        if has_columns(one := summary.isel(family=[position])):
            yield _sheet(one, x, f"optimism_{family}", f"Excess optimism of {family}")


def _sheet(summary: xr.Dataset, x: str | None, name: str, title: str) -> Sheet:
    roles = assign(summary, statistic(summary, "edf", "count") > 0, x=x, without=["colour"], most_columns=1)
    across, there = Across(summary, roles), present(summary)
    n = parameter(summary, "n").astype(float)
    per_row = not np.isnan(n[statistic(summary, "edf", "count") > 0]).any()
    titles = ("excess degrees of freedom", "degrees of freedom", "prediction error" + " / n" * per_row)
    figure, panels = grid(len(roles.panels), 3, sharex=True)
    keys, lines = {}, {}

    def draw(axes: Axes, column: int, index: tuple) -> None:
        def values(quantity: str, name: str) -> np.ndarray:
            return np.ravel((statistic(summary, quantity, name) / (n if column == 2 and per_row else 1))[index])

        drawn = [(series, quantity) for series in _SERIES if (quantity := series.quantities[column]) in there]
        steady: list[float] = []
        for (series, quantity), shift in zip(drawn, shifts(len(drawn)), strict=True):
            # Open markers leave the truth in sight where the estimates agree with it.
            style: dict[str, Any] = {"markersize": 4.5, "markerfacecolor": "none", "markeredgewidth": 0.8}
            style = ({"markersize": 2.8} if series.colour in (BLACK, GREY) else style) | {"marker": series.marker}
            mean = values(quantity, "mean")
            ends = bars(mean, values(quantity, "se"))
            across.estimates(
                axes, mean, ends, shift, True, color=series.colour, zorder=series.layer, linewidth=0.8, **style
            )
            keys[series.label] = key(series.colour, **style)
            steady += [] if series.colour == GREY else ends[np.isfinite(ends)].tolist()
        truth, beside = drawn[0][1], shifts(len(drawn))[0]
        theory = [("exact", "exact", EXACT, LARGEST), ("upper bound", "bound", BOUND, bound_reach(np.array(steady)))]
        for label, kind, line, reach in theory[: 1 if column else 2]:
            if across.known(axes, known := values(truth, kind), beside, reach, color=BLACK, zorder=5, **line):
                lines[label] = key(**line)
                steady += known[abs(known) <= reach].tolist()
        if steady and (room := _ROOM * np.ptp(steady)):
            low, high = axes.get_ylim()
            axes.set_ylim(max(low, min(steady) - room), min(high, max(steady) + room))

    for row, panel in enumerate(roles.panels):
        for column, axes in enumerate(panels[row]):
            draw(axes, column, roles.index(panel))
            across.prepare(axes, labelled=row == len(panels) - 1)
            axes.set_title(titles[column] if row == 0 else "", fontsize=SIZE + 1)
        panels[row, 0].set_ylabel("\n".join(text(words, 32) for words in describe(summary, panel)), fontsize=SIZE)
    legend_below(figure, {series.label: keys[series.label] for series in _SERIES if series.label in keys} | lines)
    words = (
        "Monte Carlo is the truth, by simulation. Naive ignores the tuning: df_naive, and the minimum of SURE. "
        "Observed uses fresh data, and may be noisy enough to leave its panel. Bars are ± one standard error."
    ) + f" {LOOSE_BOUNDS}" * ("upper bound" in lines)
    return Sheet(name, title, caption(summary, roles, words), roles.part, figure)
