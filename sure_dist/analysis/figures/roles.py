"""Which axis of a sweep runs across, which gives the colours, and which the panels."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr

from sure_dist.analysis.figures.style import COLOURS
from sure_dist.analysis.results import axes_of, is_numeric, recorded, short_labels, spread
from sure_dist.errors import InputError
from sure_dist.inputs.names import choose

MAX_PANELS = 24

_COLUMNS, _ROWS, _NAMES, _NUMBERS = 4, 6, 24, 2000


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
        return -(-len(self.panels) // self.columns)

    @property
    def series(self) -> list[dict[str, int]]:
        return [{self.colour: position} for position in self.kept[self.colour]] if self.colour else [{}]

    def index(self, panel: dict[str, int]) -> tuple[int | list[int], ...]:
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
    most_columns: int = _COLUMNS,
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

    room = {x: _NUMBERS if x and is_numeric(summary, x) else _NAMES, colour: len(COLOURS)}
    if len(free) == 1 and most_columns > 1:
        count = room[free[0]] = min(sizes[free[0]], most_panels, 3 * most_columns)
        columns = count if count <= 3 else 2 if count == 4 else 3 if count in (5, 6, 9) else most_columns
    else:
        across = max(free, key=lambda axis: (3 <= sizes[axis] <= most_columns, sizes[axis])) if free else None
        columns = min(sizes[across], most_columns, max(1, math.isqrt(most_panels))) if across else 1
        rows = min(_ROWS, most_panels // columns)
        free = [axis for axis in free if axis != across or most_columns == 1]
        for axis in free:
            room[axis] = min(sizes[axis], rows)
            rows //= room[axis]
        if across and most_columns > 1:
            room[across] = columns
            free.append(across)

    shown = has_values
    for i, axis in enumerate(axes):  # One axis at a time, so that what is kept always holds some values.
        occupied = _occupied(shown, i) if sizes[axis] > room.get(axis, 1) else kept[axis]
        kept[axis] = [occupied[at] for at in spread(len(occupied), room.get(axis, 1))]
        shown = shown.take(kept[axis], i)
    combinations = itertools.product(*(kept[axis] for axis in free))
    panels = [dict(zip(free, positions, strict=True)) for positions in combinations]
    cut = [_part_of(summary, axis, kept[axis]) for axis in axes if len(kept[axis]) < sizes[axis]]
    part = f"Shown: {shown.sum():,} of {has_values.sum():,} cells, with {'; '.join(cut)}." if cut else ""
    return Roles(x, colour, panels, min(columns, len(panels)), kept, part)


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


def _occupied(mask: np.ndarray, dimension: int) -> list[int]:
    return np.flatnonzero(mask.any(axis=tuple(i for i in range(mask.ndim) if i != dimension))).tolist()


def _part_of(summary: xr.Dataset, axis: str, positions: list[int]) -> str:
    if len(positions) > 12:
        return f"{len(positions):,} evenly spaced values of {axis}"
    labels = short_labels(summary, axis)
    return f"{axis} = {', '.join(labels[position] for position in positions)}"
