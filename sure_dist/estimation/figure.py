"""The picture of one estimate."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

if TYPE_CHECKING:
    from sure_dist.estimation.result import Estimate

_BLUE, _VERMILION = "#0072B2", "#D55E00"  # From Okabe and Ito's palette for the colour-blind.
_DOTS = 60
_CLOSE_UP = 6  # The close-up spans this many times the correction.


def sure_figure(result: "Estimate") -> Figure:
    """SURE against s. Where the correction would be too small to see, a second panel shows the bottom of the curve."""
    curve = result.curve()
    finite = np.isfinite(curve.s) & ((curve.s > 0) | (not curve.log))
    s, sure = curve.s[finite], curve.sure[finite]
    low, high = sorted([min(result.sure_min, curve.sure.min()), result.error_corrected])
    reach = _CLOSE_UP * max(high - low, result.sigma**2, 1e-9 * high)
    near = np.flatnonzero(sure <= high + reach)
    close_up = bool(len(near) and np.ptp(sure) > 3 * reach)

    figure = Figure(figsize=(10 if close_up else 6.4, 4.4), layout="constrained")
    panels = figure.subplots(1, 1 + close_up, squeeze=False)[0]
    at = float(np.clip(curve.chosen, s.min(), s.max()))
    for axes in panels:
        marker = "o" if curve.discrete and len(s) <= _DOTS else ""
        axes.plot(s, sure, color=_BLUE, marker=marker, markersize=3.5, linewidth=1.3, label="SURE")
        where = "∞" if np.isinf(curve.chosen) else f"{curve.chosen:.5g}"
        label = f"apparent error {result.sure_min:,.7g}, at {where}"
        axes.plot(at, result.sure_min, ">" if np.isinf(curve.chosen) else "o", color="black", label=label)
        label = f"corrected error {result.error_corrected:,.7g}"
        axes.axhline(result.error_corrected, color=_VERMILION, linestyle="--", linewidth=1.2, label=label)
        axes.set(xlabel=curve.label, xscale="log" if curve.log else "linear")
        axes.xaxis.set_minor_formatter(NullFormatter())
        if curve.log and 1 <= s.min() < s.max() <= 1e4:
            axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5), numticks=12), major_formatter="{x:g}")
        elif curve.discrete and not curve.log:
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.ticklabel_format(axis="y", useOffset=False)
        axes.spines[["top", "right"]].set_visible(False)
    if close_up:
        ends = s[[max(near[0] - 1, 0), min(near[-1] + 1, len(s) - 1)]]
        ends = np.log(ends) if curve.log else ends
        ends += np.array([-0.04, 0.04]) * np.ptp(ends)
        if curve.log and not curve.discrete and np.ptp(ends) < np.log(100):
            ticks = MaxNLocator(5) if np.ptp(ends) < np.log(10) else LogLocator(subs=(1, 2, 5))
            panels[1].xaxis.set(major_locator=ticks, major_formatter="{x:g}")
        panels[1].set(xlim=np.exp(ends) if curve.log else ends, ylim=(low - 0.08 * reach, high + reach))
        panels[1].set_title("near the minimum", fontsize="medium")
        panels[0].set_title("whole range", fontsize="medium")
    panels[0].set_ylabel(f"prediction error, summed over {result.n:,} rows")
    figure.legend(
        *panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False, fontsize=9
    )
    figure.suptitle(f"{result.family} on {result.response}", parse_math=False)
    return figure
