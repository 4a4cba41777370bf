"""Each estimate of optimism beside the truth, as in Figures 2 and 3 of Tibshirani and Rosset, for any sweep."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from sure_dist.analysis.caveats import CAVEATS, Footnotes
from sure_dist.analysis.figures import style
from sure_dist.analysis.figures.marks import LOOSE_BOUNDS, Across, bars, bound_reach, shifts
from sure_dist.analysis.figures.roles import Index, assign, axis_across, caption, describe
from sure_dist.analysis.figures.style import Sheet
from sure_dist.analysis.results import axes_of, is_numeric, parameter, short_labels
from sure_dist.analysis.summary import present, statistic


class _Series(NamedTuple):
    """One way to estimate. Those of a higher ``layer`` are drawn on top."""

    label: str
    colour: str
    marker: str
    layer: int

    @property
    def marks(self) -> dict[str, Any]:
        # Open markers leave the truth in sight where the estimates agree with it.
        return {"marker": self.marker} | ({"markersize": 2.8} if self in (_TRUTH, _OBSERVED) else style.OPEN)


_SERIES = _TRUTH, _STEIN, _BOOTSTRAP, _OBSERVED, _NAIVE, _NAIVE_BOOTSTRAP = (
    _Series("Monte Carlo", style.BLACK, "o", 4),
    _Series("Stein", style.VERMILION, "s", 3),
    _Series("bootstrap", style.GREEN, "^", 3),
    _Series("observed", style.GREY, "o", 1),
    _Series("naive", style.BLUE, "D", 2),
    _Series("naive bootstrap", style.ORANGE, "v", 2),
)
_OBSERVED_ROOM = 0.4  # That series is very noisy, and may stretch its panel by no more than this share at each end.


@dataclass(frozen=True)
class _Column:
    title: str
    quantities: dict[_Series, str]
    excess: bool = False
    """If so, it is read against 0, and its upper bound is drawn."""
    per_observation: bool = False


@dataclass(frozen=True)
class Plan:
    """A study's figure. There is one for each value of the axis ``method``, and ``singles`` follow them."""

    method: str
    columns: tuple[_Column, ...]
    naive: str
    singles: tuple[str, ...]

    def fits(self, summary: xr.Dataset) -> bool:
        return {column.quantities[_TRUTH] for column in self.columns} <= set(present(summary))


PLANS = {
    "excess_optimism": Plan(
        method="family",
        columns=(
            _Column(
                "excess degrees of freedom",
                {_TRUTH: "edf", _STEIN: "edf_stein", _BOOTSTRAP: "edf_bootstrap", _OBSERVED: "edf_observed"},
                excess=True,
            ),
            _Column(
                "degrees of freedom",
                {_TRUTH: "df", _STEIN: "df_stein", _BOOTSTRAP: "df_bootstrap"}
                | {_NAIVE: "df_naive", _NAIVE_BOOTSTRAP: "df_bootstrap_naive"},
            ),
            _Column(
                "prediction error",
                {_TRUTH: "test_error", _STEIN: "error_stein", _BOOTSTRAP: "error_bootstrap", _NAIVE: "sure_min"},
                per_observation=True,
            ),
        ),
        naive="Naive ignores the tuning: df_naive, and the minimum of SURE.",
        singles=("edf", "loss", "excess_risk", "tuning"),
    ),
    "q_error": Plan(
        method="measure",
        columns=(
            _Column(
                "excess optimism",
                {_TRUTH: "excess_optimism", _BOOTSTRAP: "excess_optimism_bootstrap"}
                | {_OBSERVED: "excess_optimism_observed"},
                excess=True,
            ),
            _Column("optimism", {_TRUTH: "optimism", _BOOTSTRAP: "optimism_bootstrap", _NAIVE: "optimism_estimate"}),
            _Column(
                "excess optimism of a fixed model",
                {_TRUTH: "excess_optimism_fixed", _BOOTSTRAP: "excess_optimism_fixed_bootstrap"},
                excess=True,
            ),
        ),
        naive="Naive is the criterion's own penalty, as if no model were chosen. Excess optimism is what it misses.",
        singles=("excess_optimism", "excess_optimism_net", "tuning", "separated"),
    ),
}
"""By study."""


def optimism_sheets(summary: xr.Dataset, plan: Plan) -> Iterator[Sheet]:
    """One for each method, unless the methods must run across for want of a numeric axis."""
    sizes = {axis: summary.sizes[axis] for axis in axes_of(summary) if summary.sizes[axis] > 1}
    swept = sizes.pop(plan.method, None) is not None
    x = axis_across(summary, sizes)
    if swept and not (x and is_numeric(summary, x)):
        x = plan.method
    elif x and sizes[x] == 2 and "bootstrap" in sizes:  # Two values make no curve, and bootstraps are there to compare.
        x = "bootstrap"
    if not swept or x == plan.method:
        yield _sheet(summary, plan, x, "optimism", "Excess optimism")
        return
    for position, method in enumerate(short_labels(summary, plan.method)):
        if plan.fits(one := summary.isel({plan.method: [position]})):
            yield _sheet(one, plan, x, f"optimism_{method}", f"Excess optimism of {method}")


def _sheet(summary: xr.Dataset, plan: Plan, x: str | None, name: str, title: str) -> Sheet:
    counted = statistic(summary, plan.columns[0].quantities[_TRUTH], "count") > 0
    roles = assign(summary, counted, x=x, without=["colour"], most_columns=1)
    across, n = Across(summary, roles), parameter(summary, "n").astype(float)
    figure, panels = style.grid(len(roles.panels), len(plan.columns), sharex=True)
    keys: dict[str, Any] = {}
    names = [name for column in plan.columns for name in column.quantities.values() if name in summary]
    caveats = [statistic(summary, name, CAVEATS)[roles.index(panel)] for name in names for panel in roles.panels]
    footnotes = Footnotes(summary, np.array(caveats))
    for column, stack in zip(plan.columns, panels.T, strict=True):
        divided = column.per_observation and not np.isnan(n[counted]).any()  # A design file's n is not recorded.
        for panel, axes in zip(roles.panels, stack, strict=True):
            keys |= _draw(axes, across, summary, column, roles.index(panel), n if divided else 1, footnotes)
            across.prepare(axes, labelled=axes is stack[-1])
        stack[0].set_title(f"{column.title} / n" if divided else column.title, fontsize=style.SIZE + 1)
    for panel, axes in zip(roles.panels, panels[:, 0], strict=True):
        axes.set_ylabel("\n".join(style.text(words, 32) for words in describe(summary, panel)), fontsize=style.SIZE)
    order = [*(series.label for series in _SERIES), "exact", "upper bound"]
    style.legend_below(figure, {label: keys[label] for label in order if label in keys})
    style.footnotes_below(figure, footnotes.texts)
    words = (
        f"Monte Carlo is the truth, by simulation, and the others are the means of its estimates. {plan.naive} "
        "Observed uses fresh data, and may be noisy enough to leave its panel. Bars are ± one standard error."
    )
    loose = LOOSE_BOUNDS if "upper bound" in keys else ""
    return Sheet(name, title, caption(summary, roles, words, loose), roles.part, figure)


def _draw(
    axes: Axes,
    across: Across,
    summary: xr.Dataset,
    column: _Column,
    index: Index,
    divisor: np.ndarray | int,
    footnotes: Footnotes,
) -> dict[str, Any]:
    """One panel. Returns its keys for the legend."""

    def values(series: _Series, name: str) -> np.ndarray:
        return np.ravel((statistic(summary, column.quantities[series], name) / divisor)[index])

    drawn = [series for series, name in column.quantities.items() if name in summary and values(series, "count").any()]
    exact, keys = values(_TRUTH, "exact"), {}
    in_view: list[float] = []  # What the panel must hold.
    for series, shift in zip(drawn, shifts(len(drawn)), strict=True):
        mean = values(series, "mean")
        ends = bars(mean, values(series, "se"))
        joined = across.numeric and (series != _TRUTH or np.isnan(exact).any())  # A solid line would hide the exact.
        line: dict[str, Any] = {"color": series.colour, "zorder": series.layer, "linewidth": 0.8}
        across.estimates(axes, mean, ends, shift, joined, **line, **series.marks)
        letters = footnotes.letters(statistic(summary, column.quantities[series], CAVEATS)[index])
        across.footnote(axes, mean, letters, shift, series.colour)
        keys[series.label] = style.key(series.colour, linestyle="-" if joined else "", **series.marks)
        if series != _OBSERVED:
            in_view += [*ends[np.isfinite(ends)], *mean[np.isfinite(mean)]]

    theory: list[tuple[str, np.ndarray, dict[str, Any], float]] = [("exact", exact, style.EXACT, style.LARGEST)]
    if column.excess:
        theory.append(("upper bound", values(_TRUTH, "bound"), style.BOUND, bound_reach(np.array(in_view))))
        axes.axhline(0, zorder=0, **style.LEVEL)
        in_view.append(0)
    for label, known, line, reach in theory:
        if drawn and across.known(axes, known, shifts(len(drawn))[0], reach, color=style.BLACK, zorder=5, **line):
            keys[label] = style.key(**line)
            in_view += known[abs(known) <= reach].tolist()
    if in_view and (room := _OBSERVED_ROOM * np.ptp(in_view)):
        low, high = axes.get_ylim()
        axes.set_ylim(max(low, min(in_view) - room), min(high, max(in_view) + room))
    return keys
