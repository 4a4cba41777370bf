"""The look that all figures share. Nothing here touches matplotlib's global state."""

import math
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator, ScalarFormatter

from sure_dist.analysis.results import printable

# Okabe and Ito's palette for the colour-blind, with grey in place of its yellow.
BLUE, VERMILION, GREEN, PURPLE = "#0072B2", "#D55E00", "#009E73", "#CC79A7"
ORANGE, SKY, BLACK, GREY = "#E69F00", "#56B4E9", "#000000", "#999999"
COLOURS = (BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY, BLACK, GREY)
MARKERS = "o^xsvD*P"
"""Each colour has a marker of its own, for print in grey."""

EXACT: dict[str, Any] = {"linestyle": (0, (4, 1.5)), "linewidth": 1.0}
BOUND: dict[str, Any] = {"linestyle": (0, (1, 1.5)), "linewidth": 1.2}
LEVEL: dict[str, Any] = {"color": GREY, "linewidth": 0.6}
"""A line to read the values against, such as 0."""
OPEN: dict[str, Any] = {"markersize": 4.5, "markerfacecolor": "none", "markeredgewidth": 0.9}
"""Markers that hide neither a short bar nor another series with the same values."""

SIZE = 9  # Of the text, in points.
CHARACTERS_PER_INCH = 15
LARGEST = 1e300  # Past this, matplotlib's own arithmetic overflows.
INFINITY_STRIP = 12  # Points above a panel, where its infinite values go.

_TITLE_CHARACTERS = 38
_FOOTNOTE_INCHES = 0.15  # The height of a line.


@dataclass(frozen=True)
class Sheet:
    """A figure with its words. ``part`` says which cells it shows, if not all."""

    name: str
    title: str
    caption: str
    part: str
    figure: Figure


def text(words: str, most: int = 48) -> str:
    """Users' words as matplotlib will print them: never as mathematics, and short enough to fit."""
    words = printable(words)
    return (words if len(words) <= most else f"{words[: most // 2]}…{words[1 - most // 2 :]}").replace("$", r"\$")


def wrapped(words: str, inches: float) -> str:
    """``text``, on up to four lines of that length."""
    width = int(CHARACTERS_PER_INCH * inches)
    return "\n".join(text(line, width) for line in textwrap.wrap(printable(words), width, max_lines=4, placeholder="…"))


def grid(rows: int, columns: int, **sharing: Any) -> tuple[Figure, np.ndarray]:
    """A figure and its rows × columns of panels, which are larger the fewer stand side by side."""
    width, height = {1: (5.2, 3.2), 2: (3.5, 2.5)}.get(columns, (2.85, 2.15))
    figure = Figure(figsize=(columns * width + 0.3, rows * height + 0.75), layout="constrained")
    panels = figure.subplots(rows, columns, squeeze=False, **sharing)
    for axes in panels.flat:
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[["left", "bottom"]].set_linewidth(0.6)
        axes.tick_params(labelsize=SIZE - 1, width=0.6, length=2.5)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
            axis.set_major_formatter(ScalarFormatter(useOffset=False, useMathText=True))
            axis.get_offset_text().set_fontsize(SIZE - 1)
    return figure, panels


def set_title(axes: Axes, phrases: list[str], raised: bool = False) -> None:
    """On as few lines as fit a panel. If ``raised``, it leaves room for infinite values."""
    lines: list[str] = []
    for phrase in (text(phrase, _TITLE_CHARACTERS) for phrase in phrases):
        if lines and len(lines[-1] + phrase) <= _TITLE_CHARACTERS:
            lines[-1] += f", {phrase}"
        else:
            lines.append(phrase)
    axes.set_title("\n".join(lines), fontsize=SIZE, pad=6 + (INFINITY_STRIP if raised else 0))


def set_log(axes: Axes, which: Literal["x", "y"], values: np.ndarray) -> None:
    """A logarithmic scale for ``values``. If they include 0, it is linear below the others."""
    positive, axis = values[values > 0], getattr(axes, f"{which}axis")
    set_scale = getattr(axes, f"set_{which}scale")
    if len(positive) < len(values):
        # Across, the ticks are values of the sweep. Upwards, they are powers of ten.
        low, high = np.floor(np.log10([positive.min(), positive.max()]))
        ticks = np.sort(positive) if which == "x" else 10 ** np.arange(max(low, -300), high + 1)
        set_scale("symlog", linthresh=ticks[0], linscale=0.15 * np.ptp(np.log10(positive)))
        ticks = np.append(0, ticks[:: math.ceil(len(ticks) / 5)])
        axis.set_ticks(ticks, [f"{tick:.4g}" for tick in ticks])
    else:
        set_scale("log")
        narrow = positive.max() < 100 * positive.min()
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if narrow else (1,), numticks=12 if narrow else 7))
        if positive.min() >= 1e-3 and positive.max() < 1e5:
            axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_locator(NullLocator())
    axes.autoscale(axis=which)  # Margins that suited a linear scale are wrong on this one.


def key(shade: str = BLACK, **style: Any) -> Line2D:
    """A legend's sample of a line or a marker."""
    usual: dict[str, Any] = {"color": shade, "markersize": 4, "linewidth": 1.0}
    return Line2D([], [], **usual | style)


def legend_below(figure: Figure, keys: Mapping[str, Any]) -> None:
    if keys:
        inches = 0.55 + 0.062 * max(map(len, keys))  # Of a sample and the longest label.
        lines = math.ceil(len(keys) / max(1, int(figure.get_figwidth() / inches)))
        columns = math.ceil(len(keys) / lines)
        figure.legend(keys.values(), keys, loc="outside lower center", ncols=columns, frameon=False, fontsize=SIZE)


def footnotes_below(figure: Figure, footnotes: Mapping[str, str]) -> None:
    """Add room for them under the legend. They are part of the figure, since it travels without its caption."""
    if not footnotes:
        return
    width, height = figure.get_size_inches()
    words = "\n".join(wrapped(f"{letter}: {footnote}", width) for letter, footnote in footnotes.items())
    room = _FOOTNOTE_INCHES * len(words.splitlines()) + 0.05
    figure.set_figheight(height + room)
    share = bottom = room / (height + room)
    for legend in figure.legends:  # The layout makes no room for a legend that has been moved.
        legend.set_bbox_to_anchor((0, share, 1, 1 - share))
        bottom += (legend.get_window_extent().height / figure.dpi + 0.1) / (height + room)
    figure.set_layout_engine("constrained", rect=(0, bottom, 1, 1 - bottom))
    figure.text(0.1 / width, share, words, va="top", fontsize=SIZE - 1)
