"""Which axis of a sweep runs across, which gives the colours, and which the panels."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import xarray as xr

from sure_dist.analysis.figures.style import COLOURS
from sure_dist.analysis.results import axes_of, is_numeric, recorded, short_labels, spread
from sure_dist.errors import InputError
from sure_dist.inputs.names import choose

MAX_PANELS = 24

Index: TypeAlias = tuple[int | list[int], ...]

_MOST_COLUMNS, _MOST_ROWS = 4, 6  # Of panels.
_MOST_NAMES, _MOST_NUMBERS = 24, 2000  # Along the horizontal axis.


@dataclass(frozen=True)
class Roles:
    """``kept`` has the positions that are shown on every axis. A panel is a position on each of its axes."""

    x: str | None
    colour: str | None
    panels: list[dict[str, int]]
    columns: int
    kept: dict[str, list[int]]
    part: str
    """A sentence that says what is shown, if not everything is."""

    @property
    def rows(self) -> int:
        return math.ceil(len(self.panels) / self.columns)

    @property
    def series(self) -> list[dict[str, int]]:
        return [{self.colour: position} for position in self.kept[self.colour]] if self.colour else [{}]

    def index(self, panel: dict[str, int]) -> Index:
        """Into an array by cell: the values along ``x`` at the positions that ``panel`` gives."""
        return tuple(kept if axis == self.x else panel.get(axis, kept[0]) for axis, kept in self.kept.items())


def assign(
    summary: xr.Dataset,
    has_values: np.ndarray,
    *,
    x: str | None = None,
    colour: str | None = None,
    most_panels: int = MAX_PANELS,
    without: Sequence[str] = (),
    most_columns: int = _MOST_COLUMNS,
) -> Roles:
    """Roles for the axes along which ``has_values``, a mask by cell, holds more than one value.

    ``without`` names the roles, "x" or "colour", that the figure has no use for.
    """
    axes = axes_of(summary)
    if not has_values.any():
        has_values = np.ones_like(has_values)
    kept = {axis: _occupied(has_values, i) for i, axis in enumerate(axes)}
    x, colour = (name and choose(name, axes, "axis") for name in (x, colour))
    if x and x == colour:
        raise InputError(f"{x} cannot both run across and give the colours. Choose another axis for one of them.")
    free = [axis for axis in axes if len(kept[axis]) > 1 and axis not in (x, colour)]
    sizes = {axis: len(positions) for axis, positions in kept.items()}
    if x is None and "x" not in without and (x := axis_across(summary, {axis: sizes[axis] for axis in free})):
        free.remove(x)
    if colour is None and "colour" not in without and free:
        data = recorded(summary, "data_parameters", [])  # Methods are what one compares within a panel.
        colour = min(free, key=lambda axis: (sizes[axis] > len(COLOURS), axis in data, is_numeric(summary, axis)))
        free.remove(colour)

    room, columns = _arrange({axis: sizes[axis] for axis in free}, most_panels, most_columns)
    panel_axes = list(room)
    if x:
        room[x] = _MOST_NUMBERS if is_numeric(summary, x) else _MOST_NAMES
    if colour:
        room[colour] = len(COLOURS)

    shown = has_values
    for i, axis in enumerate(axes):  # One axis at a time, so that what is kept always holds some values.
        occupied = _occupied(shown, i) if sizes[axis] > room.get(axis, 1) else kept[axis]
        kept[axis] = [occupied[at] for at in spread(len(occupied), room.get(axis, 1))]
        shown = shown.take(kept[axis], i)
    combinations = itertools.product(*(kept[axis] for axis in panel_axes))
    panels = [dict(zip(panel_axes, positions, strict=True)) for positions in combinations]
    cut = [_part_of(summary, axis, kept[axis]) for axis in axes if len(kept[axis]) < sizes[axis]]
    part = f"Shown: {shown.sum():,} of {has_values.sum():,} cells, with {'; '.join(cut)}." if cut else ""
    return Roles(x, colour, panels, min(columns, len(panels)), kept, part)


def _arrange(sizes: dict[str, int], most_panels: int, most_columns: int) -> tuple[dict[str, int], int]:
    """How many values of each axis get panels, in the order in which they nest, and how many panels make a row."""
    if len(sizes) == 1 and most_columns > 1:  # One axis wraps onto several rows, which are full where they can be.
        ((axis, size),) = sizes.items()
        count = min(size, most_panels, 3 * most_columns)
        return {axis: count}, {1: 1, 2: 2, 3: 3, 4: 2, 5: 3, 6: 3, 9: 3}.get(count, most_columns)
    side_by_side = {}
    if sizes and most_columns > 1:
        axis = max(sizes, key=lambda axis: (3 <= sizes[axis] <= most_columns, sizes[axis]))
        side_by_side[axis] = min(sizes[axis], most_columns, max(1, math.isqrt(most_panels)))
    columns = math.prod(side_by_side.values())
    rows, stacked = min(_MOST_ROWS, most_panels // columns), {}
    for axis in sizes:
        if axis not in side_by_side:
            stacked[axis] = min(sizes[axis], rows)
            rows //= stacked[axis]
    return stacked | side_by_side, columns


def axis_across(summary: xr.Dataset, sizes: dict[str, int]) -> str | None:
    """The longest numeric axis, and the last of equals. An axis of names wins only if it is too long for colours."""

    def merit(axis: str) -> tuple[bool, bool, bool, int]:
        return (
            axis != summary.attrs.get("quantile_axis"),
            sizes[axis] > len(COLOURS),
            is_numeric(summary, axis),
            sizes[axis],
        )

    return max(reversed(sizes), key=merit, default=None)


def describe(summary: xr.Dataset, panel: dict[str, int]) -> list[str]:
    return [f"{axis} = {short_labels(summary, axis)[position]}" for axis, position in panel.items()]


def caption(summary: xr.Dataset, roles: Roles, *sentences: str) -> str:
    """``sentences``, then where in the sweep the figure lies, unless ``roles.part`` says so."""
    single = {axis: kept[0] for axis, kept in roles.kept.items() if len(kept) == 1 and f" {axis} = " not in roles.part}
    single.pop(summary.attrs.get("quantile_axis", ""), None)
    where = f"At {', '.join(describe(summary, single))}." if single else ""
    return " ".join(filter(None, [*sentences, where]))


def _occupied(mask: np.ndarray, dimension: int) -> list[int]:
    """The positions along ``dimension`` at which ``mask`` holds anything."""
    return np.flatnonzero(mask.any(axis=tuple(i for i in range(mask.ndim) if i != dimension))).tolist()


def _part_of(summary: xr.Dataset, axis: str, positions: list[int]) -> str:
    if len(positions) > 12:
        return f"{len(positions):,} evenly spaced values of {axis}"
    labels = short_labels(summary, axis)
    return f"{axis} = {', '.join(labels[position] for position in positions)}"
