"""One quantity against any sweep."""

from typing import Any

import numpy as np
import xarray as xr

from sure_dist.analysis.figures.marks import LARGEST, Across, bars, bound_reach, shifts
from sure_dist.analysis.figures.roles import MAX_PANELS, Roles, assign, describe
from sure_dist.analysis.figures.style import (
    BOUND,
    COLOURS,
    EXACT,
    GREY,
    MARKERS,
    SIZE,
    Sheet,
    grid,
    key,
    legend_below,
    set_log,
    set_title,
    text,
)
from sure_dist.analysis.results import axes_of, short_labels
from sure_dist.analysis.summary import statistic

LOOSE_BOUNDS = "A bound far above the estimates leaves its panel."

_LOG_RANGE = 300


def sweep_sheet(
    summary: xr.Dataset,
    quantity: str,
    *,
    x: str | None = None,
    colour: str | None = None,
    most_panels: int = MAX_PANELS,
) -> Sheet:
    """``summary`` may also be a comparison or quantiles."""
    has_values = statistic(summary, quantity, "count") > 0
    roles = assign(summary, has_values, x=x, colour=colour, most_panels=most_panels)
    return draw(summary, quantity, roles)


def draw(
    summary: xr.Dataset, quantity: str, roles: Roles, label: str | None = None, level: float | None = None
) -> Sheet:
    """``level`` is marked by a grey line, as 0 is in a comparison."""
    level = 0 if "versus" in summary.attrs else level
    across = Across(summary, roles)
    values, errors, exact, bound = (statistic(summary, quantity, name) for name in ("estimate", "se", "exact", "bound"))
    ends, words = bars(values, errors), "Bars and bands are ± one standard error."
    if "quantile_axis" in summary.attrs:
        ends, words = (
            np.array([statistic(summary, quantity, end) for end in ("lower", "upper")]),
            "Bars and bands are 95% intervals.",
        )
    series = roles.series
    indices = [[roles.index(panel | one) for one in series] for panel in roles.panels]
    shown = np.array([[np.ravel(values[index]) for index in row] for row in indices])
    finite = shown[abs(shown) < LARGEST]
    log = len(finite) > 2 and 0 < _LOG_RANGE * finite.min() < finite.max()

    figure, panels = grid(roles.rows, roles.columns, sharex=True, sharey=log or _comparable(shown))
    lines: dict[str, Any] = {}
    for number, (axes, panel) in enumerate(zip(panels.flat, roles.panels, strict=False)):
        if level is not None and (level or not log):
            axes.axhline(level, color=GREY, linewidth=0.6)
        reach = LARGEST if log else bound_reach(shown[number])
        for index, shift, shade, marker in zip(indices[number], shifts(len(series)), COLOURS, MARKERS, strict=False):
            if across.known(axes, np.ravel(exact[index]), shift, color=shade, **EXACT):
                lines["exact"] = key(**EXACT)
            if across.known(axes, np.ravel(bound[index]), shift, reach, color=shade, **BOUND):
                lines["upper bound"] = key(**BOUND)
            joined = bool((np.isnan(exact) & ~np.isnan(values))[index].any())
            ranges = np.array([np.ravel(end[index]) for end in ends])
            across.estimates(axes, np.ravel(values[index]), ranges, shift, joined, color=shade, marker=marker)
        axes.set_ymargin(0.12 if np.isinf(shown).any() else 0.05)
        set_title(axes, describe(summary, panel))
        across.prepare(axes, labelled=number + roles.columns >= len(roles.panels))
    for axes in panels.flat[len(roles.panels) :]:
        axes.remove()
    if not len(finite) and np.isnan(exact).all():
        panels[0, 0].set_yticks([])
    if log:
        set_log(panels[0, 0], "y", finite)
    if roles.rows == 1:
        panels[0, 0].set_ylabel(text(label or _label(summary, quantity), 64), fontsize=SIZE)
    else:
        figure.supylabel(text(label or _label(summary, quantity), 64), fontsize=SIZE)
    if np.isinf(shown).any():
        lines["infinite"] = key(marker="^", linestyle="", markerfacecolor="white", markersize=5)
    names = [text(describe(summary, one)[0]) for one in series if one]
    keys = {
        name: key(shade, marker=marker, linestyle="")
        for name, shade, marker in zip(names, COLOURS, MARKERS, strict=False)
    }
    legend_below(figure, keys | lines)
    words += f" {LOOSE_BOUNDS}" * ("upper bound" in lines)
    return Sheet(quantity, _label(summary, quantity), caption(summary, roles, words), roles.part, figure)


def caption(summary: xr.Dataset, roles: Roles, *sentences: str) -> str:
    """``sentences``, then where in the sweep the figure lies."""
    single = {axis: kept[0] for axis, kept in roles.kept.items() if len(kept) == 1 and f" {axis} = " not in roles.part}
    single.pop(summary.attrs.get("quantile_axis", ""), None)
    where = f"At {', '.join(describe(summary, single))}." if single else ""
    return " ".join(filter(None, [*sentences, where]))


def _label(summary: xr.Dataset, quantity: str) -> str:
    if "versus" in summary.attrs:
        return f"{quantity}, less that of {summary.attrs['versus']}"
    if (axis := summary.attrs.get("quantile_axis")) is None:
        return quantity
    levels = short_labels(summary, axis)
    if axis in axes_of(summary) and len(levels) > 1:
        return f"quantiles of {quantity}"
    return f"median of {quantity}" if levels == ["0.5"] else f"{levels[0]} quantile of {quantity}"


def _comparable(shown: np.ndarray) -> bool:
    """Whether one vertical scale for all leaves the typical panel's values a tenth of its height."""
    finite = [panel[abs(panel) < LARGEST] for panel in shown]
    spans = [np.ptp(panel) for panel in finite if len(panel) > 1]
    return not spans or not any(spans) or bool(np.median(spans) >= 0.1 * np.ptp(np.concatenate(finite)))
