"""Figures 2 and 3 of Tibshirani and Rosset, for any sweep of the excess-optimism study."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from sure_dist.analysis.figures.marks import Across, shifts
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
from sure_dist.analysis.figures.sweep import caption
from sure_dist.analysis.results import axes_of, is_numeric, parameter, short_labels, spread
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
    _Series("observed", GREY, "X", 1, ("edf_observed", None, None)),
    _Series("naive", BLUE, "D", 2, (None, "df_naive", "sure_min")),
    _Series("naive bootstrap", ORANGE, "v", 2, (None, "df_bootstrap_naive", None)),
)
_MOST_FAMILIES = 12


def has_columns(summary: xr.Dataset) -> bool:
    return set(_SERIES[0].quantities) <= set(present(summary))


def optimism_sheets(summary: xr.Dataset) -> Iterator[Sheet]:
    """One for each family, unless the families must run across for want of a numeric axis."""
    sizes = {axis: summary.sizes[axis] for axis in axes_of(summary) if summary.sizes[axis] > 1}
    x = axis_across(summary, sizes)
    if "family" not in sizes or x is None or not is_numeric(summary, x):
        yield _sheet(summary, "family" if "family" in sizes else x, "optimism", "Excess optimism")
        return
    for position in spread(sizes["family"], _MOST_FAMILIES):
        one, family = summary.isel(family=[position]), short_labels(summary, "family")[position]
        if has_columns(one):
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
        for (series, quantity), shift in zip(drawn, shifts(len(drawn)), strict=True):
            style = {"color": series.colour, "marker": series.marker, "zorder": series.layer}
            across.estimates(axes, values(quantity, "mean"), values(quantity, "se"), shift, True, markersize=3, **style)
            keys[series.label] = key(series.colour, marker=series.marker)
        for label, kind, line in (("exact", "exact", EXACT), ("upper bound", "bound", BOUND)):
            if across.known(axes, values(drawn[0][1], kind), shifts(len(drawn))[0], color=BLACK, zorder=5, **line):
                lines[label] = key(**line)

    for row, panel in enumerate(roles.panels):
        for column, axes in enumerate(panels[row]):
            draw(axes, column, roles.index(panel))
            across.prepare(axes, labelled=row == len(panels) - 1)
            axes.set_title(titles[column] if row == 0 else "", fontsize=SIZE + 1)
        panels[row, 0].set_ylabel("\n".join(text(words, 32) for words in describe(summary, panel)), fontsize=SIZE)
    legend_below(figure, {series.label: keys[series.label] for series in _SERIES if series.label in keys} | lines)
    words = (
        "Monte Carlo is the truth, by simulation. Naive ignores the tuning: df_naive, and the minimum of SURE. "
        "The others estimate the truth. Bars are ± one standard error."
    )
    return Sheet(name, title, caption(summary, roles, words), roles.part, figure)
