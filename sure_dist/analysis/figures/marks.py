"""Draw estimates with their standard errors along one axis of a sweep."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import ScaledTranslation, Transform

from sure_dist.analysis.figures.roles import Roles
from sure_dist.analysis.figures.style import CHARACTERS_PER_INCH, INFINITY_STRIP, LARGEST, SIZE, set_log, text
from sure_dist.analysis.results import is_numeric, short_labels, spread

LOOSE_BOUNDS = "A bound far above the estimates leaves its panel."

_MOST_BARS = 40  # More points than this are a line in a band.
_HALF_STROKE = 0.1  # In inches.
_LOOSE = 4  # A bound is far above the estimates at this many times the largest.


class Across:
    """The horizontal axis: numbers, on a logarithmic scale if they are spaced that way, or else evenly placed names.

    Two numbers are placed as names are: a line between them would claim a shape that nobody has measured.
    """

    def __init__(self, summary: xr.Dataset, roles: Roles) -> None:
        self.name, self.labels, self.places = roles.x or "", [""], np.zeros(1)
        self.numeric = self.whole = False
        if roles.x:
            kept = roles.kept[roles.x]
            values, labels = summary[roles.x].values[kept], short_labels(summary, roles.x)
            self.labels = [labels[position] for position in kept]
            self.numeric = is_numeric(summary, roles.x) and len(kept) > 2 and bool((abs(values) < LARGEST).all())
            self.whole = values.dtype.kind == "i"
            self.places = values.astype(float) if self.numeric else np.arange(len(kept), dtype=float)
        self._order = np.argsort(self.places)

    def prepare(self, axes: Axes, labelled: bool = True) -> None:
        """Call it after drawing."""
        if not self.numeric:
            inches = axes.figure.bbox.width / axes.figure.dpi / axes.get_gridspec().ncols - 0.5  # type: ignore[union-attr]
            slanted = len(self.labels) * max(map(len, self.labels)) > CHARACTERS_PER_INCH * inches
            style: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
            axes.set_xticks(self.places, [text(label, 24) for label in self.labels], **style)
            axes.set_xlim(-0.5, len(self.places) - 0.5)
            axes.set_xticks(self.places[1:] - 0.5, minor=True)  # Lines that show which points belong to which name.
            axes.grid(axis="x", which="minor", color="#E4E4E4", linewidth=0.6)
            axes.tick_params("x", which="both", length=0)
        elif log_spaced(self.places):
            set_log(axes, "x", self.places)
        elif self.whole:
            axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True))
        if labelled:
            axes.set_xlabel(text(self.name), fontsize=SIZE)
            axes.tick_params("x", labelbottom=True)

    def estimates(
        self, axes: Axes, values: np.ndarray, ends: np.ndarray, shift: float, joined: bool, **style: Any
    ) -> None:
        """Points with bars between the two rows of ``ends``, or a line in a band if there are many.

        +∞ goes in a strip above the panel, and −∞ is a triangle at its foot. An arrow is a bar with no upper end.
        ``shift``, from -1 to 1, parts the series that share a name.
        """
        x, values, ends = self._at(shift), values[self._order], ends[:, self._order]
        colour, finite = style["color"], abs(values) < LARGEST
        for far, edge, place, marks in (
            (values >= LARGEST, 1, _in_strip(axes, axes.get_xaxis_transform()), style),
            (values <= -LARGEST, 0, axes.get_xaxis_transform(), {"color": colour, "marker": "v", "markersize": 5}),
        ):
            if far.any():
                heights = np.full(far.sum(), edge)
                axes.plot(x[far], heights, transform=place, linestyle="", clip_on=False, scaley=False, **marks)
                axes.update_datalim(np.column_stack([x[far], heights]), updatey=False)
        drawn = ~np.isnan(values)
        x, y, ends = x[drawn], np.where(finite, values, np.nan)[drawn], ends[:, drawn]
        endless = (ends[1] >= LARGEST) & ~np.isnan(y)
        for at, height in zip(x[endless][:_MOST_BARS], y[endless], strict=False):
            arrow = {"arrowstyle": "->", "color": colour, "shrinkA": 0, "shrinkB": 0, "mutation_scale": 7}
            axes.annotate("", (at, 1), (at, height), axes.get_xaxis_transform(), "data", arrow)
        ends = np.where(abs(ends) < LARGEST, ends, y)
        if finite.sum() > _MOST_BARS:
            axes.fill_between(x, *ends, color=colour, alpha=0.25, linewidth=0)
            axes.plot(x, y, color=colour, linewidth=0.9)
        elif finite.any():
            style = {"linestyle": "-" if joined and self.numeric else "", "markersize": 3.5, "linewidth": 1.0} | style
            axes.errorbar(x, y, abs(ends - y), **style)

    def footnote(self, axes: Axes, values: np.ndarray, letters: list[str], shift: float, colour: str) -> None:
        """Put the ``letters`` of their footnotes beside the points that have any."""
        marked = np.flatnonzero((np.array(letters) != "") & (abs(values) < LARGEST))
        x = self._at(shift)[np.argsort(self._order)]
        for i in marked[spread(len(marked), _MOST_BARS)]:
            words: dict[str, Any] = {"color": colour, "fontsize": SIZE - 2, "zorder": 6}
            axes.annotate(letters[i], (x[i], values[i]), (2.5, 2.5), textcoords="offset points", **words)

    def known(self, axes: Axes, values: np.ndarray, shift: float, reach: float = LARGEST, **style: Any) -> bool:
        """A line through exact values or bounds, or a stroke at each that has no neighbour. False if there are none.

        Values above ``reach`` leave the panel rather than stretch it.
        """
        x, y = self._at(shift), np.where(abs(values) < LARGEST, values, np.nan)[self._order]
        there = np.pad(~np.isnan(y), 1)
        alone = there[1:-1] & ~(self.numeric & (there[:-2] | there[2:]))
        if (there[1:-1] & ~alone).any():
            axes.add_artist(Line2D(x, y, **style))
        half = _HALF_STROKE * (1 if self.numeric else min(1, 3 / len(x)))
        for at, height in zip(x[alone], y[alone], strict=True):
            inches = axes.figure.dpi_scale_trans + ScaledTranslation(at, height, axes.transData)  # type: ignore[arg-type]
            axes.add_artist(Line2D([-half, half], [0, 0], transform=inches, **style))
        axes.update_datalim(np.column_stack([x, y])[y <= reach])
        axes.autoscale(axis="y")
        return bool(there.any())

    def _at(self, shift: float) -> np.ndarray:
        return self.places[self._order] + (0 if self.numeric else 0.28 * shift)


def shade_infinity(axes: Axes, label: str) -> None:
    """Shade the strip above the panel, so that no infinite value is read off the scale."""
    place = _in_strip(axes, axes.transAxes)
    band: dict[str, Any] = {"color": "#F0F0F0", "linewidth": 0.75 * INFINITY_STRIP, "solid_capstyle": "butt"}
    axes.add_artist(Line2D([0, 1], [1, 1], transform=place, clip_on=False, zorder=0, **band))
    axes.annotate(label, (0, 1), (-6, 0), place, "offset points", ha="right", va="center", fontsize=SIZE + 1)


def _in_strip(axes: Axes, transform: Transform) -> Transform:
    """``transform``, with the top of the panel moved to the middle of the strip for infinite values."""
    return transform + ScaledTranslation(0, 0.7 * INFINITY_STRIP / 72, axes.figure.dpi_scale_trans)  # type: ignore[arg-type]


def bars(values: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """The two ends of ± one standard error."""
    with np.errstate(invalid="ignore", over="ignore"):
        return np.array([values - errors, values + errors])


def bound_reach(estimates: np.ndarray) -> float:
    """How high a bound may stretch a panel. Some are a hundred times the ``estimates``, and would flatten them."""
    return _LOOSE * abs(estimates[abs(estimates) < LARGEST]).max(initial=0) or LARGEST


def shifts(count: int) -> np.ndarray:
    """Even places from -1 to 1 for series side by side. One or two stay nearer the middle."""
    return np.linspace(-1, 1, count) * min(1, (count - 1) / 2)


def log_spaced(values: np.ndarray) -> bool:
    """Whether values that span a wide range are spread clearly more evenly by their logarithms. One may be 0."""
    positive = np.sort(values[values > 0])
    if values.min() < 0 or len(positive) < 3 or positive[-1] < 15 * positive[0]:
        return False
    widest_gap, widest_log_gap = (np.diff(places).max() / np.ptp(places) for places in (positive, np.log(positive)))
    return bool(widest_log_gap < 0.85 * widest_gap)
