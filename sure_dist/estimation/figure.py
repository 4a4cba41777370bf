"""The picture of one estimate."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from sure_dist.estimation.result import Curve, Estimate

_BLUE, _VERMILION = "#0072B2", "#D55E00"  # From Okabe and Ito's palette for the colour-blind.
_MOST_DOTS = 60
_CLOSE_UP = 6  # The close-up spans this many times the correction.


def sure_figure(result: Estimate) -> Figure:
    """SURE against s. Where the correction would be too small to see, a second panel shows the bottom of the curve."""
    curve = result.curve()
    low, high = sorted([min(result.sure_min, curve.sure.min()), result.error_corrected])
    on_axis = np.isfinite(curve.s) & ((curve.s > 0) | (not curve.log))
    curve = curve._replace(s=curve.s[on_axis], sure=curve.sure[on_axis])
    reach = _CLOSE_UP * max(high - low, result.sigma**2, 1e-9 * high)  # The last keeps clear of rounding.
    close_up = bool(curve.sure.min() <= high + reach and np.ptp(curve.sure) > 3 * reach)

    figure = Figure(figsize=(10 if close_up else 6.4, 4.4), layout="constrained")
    panels = figure.subplots(1, 2 if close_up else 1, squeeze=False)[0]
    for axes in panels:
        _draw(axes, curve, result)
    if close_up:
        _zoom(panels[1], curve, bottom=low - 0.08 * reach, top=high + reach)
        panels[0].set_title("whole range", fontsize="medium")
        panels[1].set_title("near the minimum", fontsize="medium")
    panels[0].set_ylabel(f"prediction error, summed over {result.n:,} rows")
    handles, labels = panels[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=3, frameon=False, fontsize=9)
    figure.suptitle(f"{result.family} on {result.response}", parse_math=False)
    return figure


def _draw(axes: Axes, curve: Curve, result: Estimate) -> None:
    """The curve, a mark at the tuned value or at the nearest end, and a line at the corrected error."""
    s = curve.s
    marker = "o" if curve.discrete and len(s) <= _MOST_DOTS else ""
    axes.plot(s, curve.sure, color=_BLUE, marker=marker, markersize=3.5, linewidth=1.3, label="SURE")
    where, marker = ("∞", ">") if np.isinf(curve.chosen) else (f"{curve.chosen:.5g}", "o")
    label = f"apparent error {result.sure_min:,.7g}, at {where}"
    axes.plot(np.clip(curve.chosen, s.min(), s.max()), result.sure_min, marker, color="black", label=label)
    label = f"corrected error {result.error_corrected:,.7g}"
    axes.axhline(result.error_corrected, color=_VERMILION, linestyle="--", linewidth=1.2, label=label)

    axes.set(xlabel=curve.label, xscale="log" if curve.log else "linear")
    axes.xaxis.set_minor_formatter(NullFormatter())
    if curve.log and 1 <= s.min() < s.max() <= 1e4:  # Plain numbers read better than powers of ten.
        axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5), numticks=12), major_formatter="{x:g}")
    elif curve.discrete and not curve.log:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.ticklabel_format(axis="y", useOffset=False)
    axes.spines[["top", "right"]].set_visible(False)


def _zoom(axes: Axes, curve: Curve, bottom: float, top: float) -> None:
    """Show the part of the curve below ``top``, and one more point on each side."""
    below = np.flatnonzero(curve.sure <= top)
    ends = curve.s[[max(below[0] - 1, 0), min(below[-1] + 1, len(curve.s) - 1)]]
    ends = np.log10(ends) if curve.log else ends
    ends += np.array([-0.04, 0.04]) * np.ptp(ends)
    if curve.log and not curve.discrete and (decades := np.ptp(ends)) < 2:  # Powers of ten would be too few.
        ticks = MaxNLocator(5) if decades < 1 else LogLocator(subs=(1, 2, 5))
        axes.xaxis.set(major_locator=ticks, major_formatter="{x:g}")
    axes.set(xlim=10**ends if curve.log else ends, ylim=(bottom, top))
