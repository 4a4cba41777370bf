"""A summary as a manuscript's table: "mean (se)" in each place, with one axis or the quantities running across."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import xarray as xr

from sure_dist.analysis.caveats import CAVEATS, Footnotes
from sure_dist.analysis.formats.lines import Lines
from sure_dist.analysis.results import axes_of, is_numeric, short_labels, spread
from sure_dist.analysis.rounding import rounded_columns
from sure_dist.analysis.summary import estimate_name, present
from sure_dist.inputs.names import choose

QUANTITY = "quantity"

_MOST_COLUMNS = 6  # Unless the user chooses what runs across.


class Entry(NamedTuple):
    """Rounded numbers, each an empty text if there is none."""

    estimate: str = ""
    se: str = ""
    exact: str = ""
    bound: str = ""
    note: str = ""
    marks: str = ""
    """The letters of its footnotes."""

    def __str__(self) -> str:
        remarks = "".join(f" [{remark}]" for remark in (self.marks, self.note) if remark)
        return self.estimate + (f" ({self.se})" if self.se else "") + remarks


@dataclass(frozen=True)
class Layout:
    """``stubs`` name the columns of row labels, and ``heads`` the others, which are values of the axis ``across``."""

    stubs: list[str]
    numeric: list[bool]
    across: str
    heads: list[str]
    rows: list[tuple[list[str], list[Entry]]]
    """Each row's labels and entries."""
    caption: str
    comparison: str
    """What was subtracted and how. Unlike the caption, a table makes no sense without it."""
    all_rows: int
    """How many rows there were, before any were left out."""
    footnotes: Footnotes

    @property
    def header(self) -> list[str]:
        return [*self.stubs, *(f"{self.across} = {head}" if self.across else head for head in self.heads)]

    @property
    def lines(self) -> list[list[str]]:
        return [[*labels, *map(str, entries)] for labels, entries in self.rows]

    @property
    def to_right(self) -> list[bool]:
        return [*self.numeric, *[True] * len(self.heads)]


def lay_out(summary: xr.Dataset, across: str | None = None, most_rows: int | None = None) -> Layout:
    """Axes with one value go into the caption. Past ``most_rows``, evenly spaced rows are kept."""
    lines = Lines(summary, present(summary) or list(map(str, summary.data_vars)))
    # The dimensions are the axes, and last the quantities. One goes on top, and the others down or into the caption.
    names = [*(f"sweep.{axis}" if axis == QUANTITY else axis for axis in lines.axes), QUANTITY]
    labels = [*(short_labels(summary, axis) for axis in lines.axes), lines.quantities]
    numeric = [*(is_numeric(summary, axis) for axis in lines.axes), False]
    top = _across(summary, labels, numeric) if across is None else names.index(choose(across, names, "axis"))
    down = [i for i, texts in enumerate(labels) if i != top and len(texts) > 1]
    single = [i for i, texts in enumerate(labels) if i != top and len(texts) == 1]
    if len(names) - 1 in single:  # The table itself must say what its numbers are.
        down.append(single.pop())

    keys = np.zeros(len(lines), np.int64)
    for i in down:
        keys = keys * len(labels[i]) + lines.positions[i]
    _, first_lines, row_of = np.unique(keys, return_index=True, return_inverse=True)
    heads = [f"{estimate_name(summary)} (se)"] if top is None else labels[top]
    places = np.full((len(first_lines), len(heads)), -1)  # The line at each place of the table, if there is one.
    places[row_of, 0 if top is None else lines.positions[top]] = np.arange(len(lines))

    shown = spread(len(places), most_rows or len(places))
    used = places[shown][places[shown] >= 0]
    columns = rounded_columns(*(lines[name][used] for name in (estimate_name(summary), "se", "exact", "bound")))
    footnotes = Footnotes(summary, lines[CAVEATS][used])
    numbers = dict(zip(used.tolist(), zip(*columns, footnotes.letters(lines[CAVEATS][used]), strict=True), strict=True))
    notes, pairing = lines.notes(brief=True), lines.pairing()
    some_paired = "paired" in pairing

    def entry(line: int) -> Entry:
        if line < 0:
            return Entry()
        estimate, se, exact, bound, marks = numbers[line]
        unpaired = "unpaired" if some_paired and pairing[line] == "unpaired" else ""
        return Entry(estimate or "n/a", se, exact, bound, "; ".join(filter(None, [notes[line], unpaired])), marks)

    rows = [
        ([labels[i][lines.positions[i, first_lines[row]]] for i in down], list(map(entry, places[row].tolist())))
        for row in shown
    ]
    return Layout(
        stubs=[names[i] for i in down],
        numeric=[numeric[i] for i in down],
        across="" if top in (None, len(names) - 1) else names[top or 0],
        heads=heads,
        rows=rows,
        caption=_caption(lines, [f"{names[i]} = {labels[i][0]}" for i in single]),
        comparison=comparison_text(lines),
        all_rows=len(places),
        footnotes=footnotes,
    )


def comparison_text(lines: Lines) -> str:
    if "versus" not in lines.summary.attrs:
        return ""
    kinds = ", unless marked ".join(sorted(set(lines.pairing()) - {""}))
    return f"Differences from {lines.summary.attrs['versus']}." + (f" Standard errors are {kinds}." if kinds else "")


def _across(summary: xr.Dataset, labels: list[list[str]], numeric: list[bool]) -> int | None:
    """Probabilities, a few quantities, or else an axis with few values, and one of names before one of numbers."""
    last = len(labels) - 1
    if summary.attrs.get("quantile_axis") in summary.dims:
        return axes_of(summary).index(summary.attrs["quantile_axis"])
    if 1 < len(labels[last]) <= _MOST_COLUMNS:
        return last
    short = [i for i in range(last) if 1 < len(labels[i]) <= _MOST_COLUMNS]
    return min(short, key=numeric.__getitem__, default=last if len(labels[last]) == 1 else None)


def _caption(lines: Lines, fixed: list[str]) -> str:
    what = "Quantiles" if "value" in lines.statistics else "Means"
    counts = lines["count"][lines["count"] > 0]
    if len(counts):
        low, high = counts.min(), counts.max()
        what += f" of {low:,} replications" if low == high else f" of {low:,} to {high:,} replications"
    if fixed:
        what += f" at {', '.join(fixed)}"
    return f"{what}, with Monte Carlo standard errors in parentheses."
