"""Newton's method from a predicted minimum. Its last three fits are the tuned one and the two that `stein` needs.

It works in a coordinate x that grows by 1 from knot to knot. That is linear in the position, except beyond the last
finite knot, where it is linear in s or 1/s and 0 at the end. A minimum close to an end is then still a parabola.
"""

from itertools import chain
from typing import NamedTuple

import numpy as np

from sure_dist.families.user.domain import Range
from sure_dist.numerics.arrays import Array, Flags, Integers

_SPAN = 4e-3  # In x, from the middle of a stencil to each side. With less, rounding would show in a shallow minimum.
_OFF_CENTRE = 0.1  # How far the minimum may be from that middle, as a share of the span.
_TOLERANCE = 2e-6  # In x, from the tuned fit to the minimum.
_REACH = 0.25  # A minimum further than this from its prediction is lost.
_STEEP = 1e-4  # In units of σ²: a side that is this far above the minimum may be off its parabola.
_ROUNDS = 6
_ROUNDING = 4e-15


class Stencil(NamedTuple):
    """The family on one side of each row's minimum, at it, and on the other side: every field has those 3 parts.

    The estimates are in the user's units.
    """

    x: Array
    positions: Array
    estimates: list[Array]
    df: Array
    sure: Array

    def put(self, rows: Integers | slice, other: "Stencil", others: Integers | slice = slice(None)) -> None:
        for mine, theirs in zip(chain(*self), chain(*other), strict=True):
            mine[rows] = theirs[others]

    def part(self, rows: slice) -> "Stencil":
        x, positions, estimates, df, sure = self
        return Stencil(x[:, rows], positions[:, rows], [side[rows] for side in estimates], df[:, rows], sure[:, rows])

    @staticmethod
    def joined(parts: list["Stencil"]) -> "Stencil":
        if len(parts) == 1:
            return parts[0]
        x, positions, estimates, df, sure = zip(*parts, strict=True)
        sides = [np.vstack(side) for side in zip(*estimates, strict=True)]
        return Stencil(np.hstack(x), np.hstack(positions), sides, np.hstack(df), np.hstack(sure))


@np.errstate(all="ignore")
def settle(domain: Range, knots: Array, y: Array, starts: Array, bends: Array | None = None) -> tuple[Stencil, Flags]:
    """The stencil at the minimum near each of the positions ``starts``, and whether it was lost.

    ``bends`` are the predicted second derivatives of SURE in x. Without them, the starts are taken to be the minima.
    """
    count, above = len(y), np.searchsorted(knots, starts).clip(1, len(knots) - 1)
    gaps, origins = knots[above] - knots[above - 1], starts.clip(knots[1], knots[-2])
    outer, inwards = np.isinf(gaps), np.where(above == 1, 1.0, -1.0)
    first, floor = np.where(outer, np.exp(inwards * (starts - origins)), 0), np.where(outer, 0, -np.inf)
    span = np.where(outer, first.clip(_SPAN / 8, _SPAN), _SPAN)  # It stays centred until very close to an end.
    (x, positions, df, sure), estimates = np.empty((4, 3, count)), [y] * 3  # Each is replaced by its first fit.
    found = Stencil(x, positions, estimates, df, sure)

    def fit(point: int, wanted: Flags, at: Array) -> None:
        rows = slice(None) if wanted.all() else np.flatnonzero(wanted)
        x[point, rows] = at[rows]
        positions[point, rows] = (origins + np.where(outer, inwards * np.log(at), gaps * at))[rows]
        values = domain.at(y[rows], positions[point, rows])
        df[point, rows], sure[point, rows] = values.df, values.sure
        if isinstance(rows, slice):
            estimates[point] = values.estimate
        else:
            estimates[point][rows] = values.estimate

    # Each pair of sides gives a slope, and two slopes correct the second derivative.
    moving = everyone = np.ones(count, dtype=bool)
    best, middle, slope = first, np.full(count, np.nan), np.zeros(count)
    for turn in range(_ROUNDS):
        earlier, middle = (middle, slope), np.where(moving, np.maximum(best, floor + span), middle)
        fit(0, moving, middle - span)
        fit(2, moving, middle + span)
        if bends is None:
            fit(1, everyone, first)
            if (narrow := outer & (sure[0] - sure[1] > _STEEP)).any():  # A dip of its own, far beyond the last knot.
                fit(0, narrow, first * (1 - _SPAN))
                fit(2, narrow, first * (1 + _SPAN))
            return found, ~everyone
        rounding, rise = _ROUNDING * np.abs(sure[0]), sure[2] - sure[0]
        slope = np.where(np.abs(rise) > rounding, rise / (2 * span), 0)
        if turn:
            bends = np.where(moving, (slope - earlier[1]) / (middle - earlier[0]), bends)
        best = middle - slope / np.maximum(bends, 1e-100)
        centred = np.abs(np.maximum(best, floor + span) - middle) <= _OFF_CENTRE * span
        if not (moving := ~centred & (np.abs(np.maximum(best, floor) - first) <= _REACH)).any():
            break

    # The parabola through all three fits has the last word.
    fit(1, everyone, np.where(centred & (best > floor + _TOLERANCE), best, middle))
    bend = ((sure[2] - sure[1]) / (x[2] - x[1]) - (sure[1] - sure[0]) / (x[1] - x[0])) / span
    vertex = middle - slope / bend
    settled = np.abs(slope + bend * (x[1] - middle)) <= bend * _TOLERANCE + rounding / span
    if (again := centred & ~settled & (bend > 0) & (x[0] < vertex) & (vertex < x[2])).any():
        fit(1, again, vertex)
    at_end = (x[0] == floor) & (sure[0] <= sure[1:].min(axis=0) + rounding)  # Rounding must not pull it off the end.
    for field in found if at_end.any() else ():
        field[1][at_end] = field[0][at_end]
    level = np.ptp(sure, axis=0) <= rounding  # A tie, or a flat end that may hide a dip: both need the full search.
    return found, level | ~(at_end | again | (centred & settled))
