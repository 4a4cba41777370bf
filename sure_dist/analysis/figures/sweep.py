"""One quantity against any sweep."""

from typing import Any

import numpy as np
import xarray as xr

from sure_dist.analysis.caveats import CAVEATS, Footnotes
from sure_dist.analysis.figures import style
from sure_dist.analysis.figures.marks import LOOSE_BOUNDS, Across, bars, bound_reach, shade_infinity, shifts
from sure_dist.analysis.figures.roles import MAX_PANELS, Roles, assign, caption, describe
from sure_dist.analysis.figures.style import LARGEST, Sheet
from sure_dist.analysis.results import short_labels
from sure_dist.analysis.summary import statistic


def sweep_sheet(
    summary: xr.Dataset,
    quantity: str,
    *,
    x: str | None = None,
    colour: str | None = None,
    most_panels: int = MAX_PANELS,
    remark: str = "",
) -> Sheet:
    """``summary`` may also be a comparison or quantiles. ``remark`` goes into the caption."""
    has_values = statistic(summary, quantity, "count") > 0
    roles = assign(summary, has_values, x=x, colour=colour, most_panels=most_panels)
    description = summary[quantity].attrs.get("description")
    words = [f"{quantity}: {description}." if description else "", remark, left_out(summary, quantity)]
    return draw(summary, quantity, roles, _label(summary, quantity), *words)


def left_out(summary: xr.Dataset, quantity: str) -> str:
    """A sentence on the replications that ran but are in no point of a figure, if there are any."""
    counted = statistic(summary, quantity, "count") > 0
    number = sum(np.nansum(statistic(summary, quantity, name)[counted]) for name in ("failed", "undefined"))
    return f"Left out, because they failed or have no value: {number:,.0f} of the replications." if number else ""


def draw(
    summary: xr.Dataset,
    quantity: str,
    roles: Roles,
    label: str,
    *sentences: str,
    level: tuple[str, float] | None = None,
    probability: bool = False,
) -> Sheet:
    """``sentences`` open the caption. ``level`` names a height to mark. A ``probability`` has one linear scale."""
    level = ("no difference", 0) if "versus" in summary.attrs else level
    across = Across(summary, roles)

    def arranged(name: str) -> np.ndarray:
        """One statistic as panels × series × places across."""
        values = statistic(summary, quantity, name)
        return np.array(
            [[np.ravel(values[roles.index(panel | one)]) for one in roles.series] for panel in roles.panels]
        )

    values, errors, exact, bound, caveats = map(arranged, ("estimate", "se", "exact", "bound", CAVEATS))
    footnotes = Footnotes(summary, caveats)
    if "quantile_axis" in summary.attrs:
        ends, width = np.array([arranged("lower"), arranged("upper")]), "95% intervals"
    else:
        ends, width = bars(values, errors), "± one standard error"
    finite = values[abs(values) < LARGEST]
    log = not probability and _wants_log(finite)
    shared = probability or log or _one_scale_will_do(values, errors)
    beyond = bool((ends[1] >= LARGEST).any() or (values >= LARGEST).any())
    beyond_label = f"≥ {LARGEST:g}" if np.isfinite(values[values >= LARGEST]).any() else "∞"

    figure, panels = style.grid(roles.rows, roles.columns, sharex=True, sharey=shared)
    looks = list(zip(style.COLOURS, style.MARKERS, shifts(len(roles.series)), strict=False))
    lines: dict[str, Any] = {}
    for i, (axes, panel) in enumerate(zip(panels.flat, roles.panels, strict=False)):
        reach = LARGEST if log else bound_reach(values if shared else values[i])
        for j, (shade, marker, shift) in enumerate(looks):
            if across.known(axes, exact[i, j], shift, color=shade, **style.EXACT):
                lines["exact"] = style.key(**style.EXACT)
            if across.known(axes, bound[i, j], shift, reach, color=shade, **style.BOUND):
                lines["upper bound"] = style.key(**style.BOUND)
            joined = bool((np.isnan(exact[i, j]) & ~np.isnan(values[i, j])).any())  # Or else the exact line does it.
            across.estimates(axes, values[i, j], ends[:, i, j], shift, joined, color=shade, marker=marker, **style.OPEN)
            across.footnote(axes, values[i, j], footnotes.letters(caveats[i, j]), shift, shade)
        if level and (level[1] or not log):
            axes.axhline(level[1], zorder=0, **style.LEVEL)
            lines[level[0]] = style.key(**style.LEVEL)
        style.set_title(axes, describe(summary, panel), raised=beyond)
        if beyond:
            shade_infinity(axes, "" if shared and i % roles.columns else beyond_label)
        across.prepare(axes, labelled=i + roles.columns >= len(roles.panels))
    for axes in panels.flat[len(roles.panels) :]:
        axes.remove()
    if not len(finite) and np.isnan(exact).all():
        panels[0, 0].set_yticks([])
    if log:
        style.set_log(panels[0, 0], "y", finite)
    set_label = panels[0, 0].set_ylabel if roles.rows == 1 else figure.supylabel
    set_label(style.wrapped(label, 0.75 * figure.get_figheight()), fontsize=style.SIZE)

    if (values <= -LARGEST).any():
        lines[f"≤ {-LARGEST:g}" if np.isfinite(values[values <= -LARGEST]).any() else "−∞"] = style.key(
            marker="v", linestyle=""
        )
    keys = {
        style.text(describe(summary, one)[0]): style.key(shade, marker=marker, linestyle="", **style.OPEN)
        for one, (shade, marker, _) in zip(roles.series, looks, strict=True)
        if one
    }
    style.legend_below(figure, keys | lines)
    style.footnotes_below(figure, footnotes.texts)
    notes = {
        f"Bars and bands are {width}.": True,
        "Each panel has its own vertical scale.": not shared,
        "Exact values and bounds hold only for the series of their colour.": keys and "upper bound" in lines,
        LOOSE_BOUNDS: "upper bound" in lines,
    }
    words = caption(summary, roles, *sentences, *(note for note, applies in notes.items() if applies))
    return Sheet(quantity, label, words, roles.part, figure)


def _label(summary: xr.Dataset, quantity: str) -> str:
    if "versus" in summary.attrs:
        return f"mean of {quantity}, less that of {summary.attrs['versus']}"
    if (axis := summary.attrs.get("quantile_axis")) is None:
        return f"mean of {quantity}"
    levels = short_labels(summary, axis)
    if len(levels) > 1:
        return f"quantiles of {quantity}"
    return f"median of {quantity}" if levels == ["0.5"] else f"{levels[0]} quantile of {quantity}"


def _wants_log(values: np.ndarray) -> bool:
    """Whether a linear scale would press a quarter of the positive values into its lowest thirtieth. Some may be 0."""
    positive = values[values > 0]
    return len(positive) > 2 and values.min() >= 0 and np.quantile(positive, 0.25, method="lower") < values.max() / 30


def _one_scale_will_do(values: np.ndarray, errors: np.ndarray) -> bool:
    """It will unless it leaves under a tenth of its height to a panel whose values differ by far more than noise."""
    finite = abs(values) < LARGEST
    for panel, error, kept in zip(values, np.nan_to_num(errors), finite, strict=True):
        if kept.any() and error[kept].max() < np.ptp(panel[kept]) / 10 < np.ptp(values[finite]) / 100:
            return False
    return True
