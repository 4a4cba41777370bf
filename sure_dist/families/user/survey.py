"""Look once, on typical data, at how a family moves over its range, to plan the search for every data set."""

import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sure_dist.families.user.code import Values, chunks
from sure_dist.families.user.domain import Range
from sure_dist.families.user.search import Plan, midpoints
from sure_dist.numerics.arrays import Array, Integers

_STEP = 0.5  # How far the family moves between two knots, in the measure of `_Walk.length`.
# The same next to an end, if the fit or df both rises and falls. There a rare small y can make a dip of its own, which
# hardly shows in the mean movement.
_END_STEP = _STEP / 50
_MAX_KNOTS = 500
_MAX_POINTS = 4000
_MAX_GAP = 0.5  # Between the positions of two knots: one weak component can make a minimum of its own.
_JUMP, _JUMP_WIDTH = 1e-4, 1e-12  # The least change in `_levels` that counts as a jump, and within what distance.
_KINK, _KINK_WIDTH = 2e-3, 2e-5  # The same for `_slopes`,
_NUDGE = 1e-6  # which are taken over this distance on each side.
_HALVINGS = 60
_FEW_ROWS = 4
# The positions, on each side of 0, between which the walk then fills in.
_START = np.array([*np.arange(0.25, 4.1, 0.25), 6, 8, 12, 16, math.inf])


class _Point(NamedTuple):
    """The family at one position, and how far that is from the landmarks of `_Walk.length`."""

    position: float
    values: Values
    room: Array
    df_room: Array


def survey(domain: Range, y: Array, smooth: bool) -> Plan:
    """The plan for data like the rows of ``y``. A family that says it is ``smooth`` is not searched for kinks."""
    positions, lengths, train, df = _Walk(domain, y).trace()
    knots, monotone = _knots(positions, lengths), _monotone(train) and _monotone(df)
    count = min(len(y), _FEW_ROWS)
    jump = _find_jump(partial(_levels, domain, y), count, knots, _JUMP, _JUMP_WIDTH)
    rough = jump is not None
    if not (rough or smooth):
        rough = _find_jump(partial(_slopes, domain, y), count, knots, _KINK, _KINK_WIDTH) is not None
    if jump is None and not monotone:
        knots = _knots(positions, lengths, _END_STEP)
    return Plan(knots, monotone, jump, rough, smooth)


class _Walk:
    def __init__(self, domain: Range, y: Array) -> None:
        self.domain, self.y = domain, y
        self.ends = [self.values(-math.inf), self.values(math.inf)]

    def trace(self) -> list[Array]:
        """Positions a short way apart; the length of the way up to each; and the training error and df there."""
        here = self.point(-math.inf)
        found = [(here.position, 0.0, here.values.train, here.values.df)]
        for position in (*-_START[-2::-1], 0.0, *_START):
            ahead = [self.point(position)]
            while ahead:
                length = self.length(here, ahead[-1])
                middle = float(midpoints(np.array(here.position), np.array(ahead[-1].position)))
                divisible = min(middle - here.position, ahead[-1].position - middle) > 1e-8 and abs(middle) < 600
                if length > _STEP / 2 and divisible and len(found) < _MAX_POINTS:
                    ahead.append(self.point(middle))
                else:
                    here = ahead.pop()
                    found.append((here.position, min(length, _STEP / 2), here.values.train, here.values.df))
        return [np.array(column) for column in zip(*found, strict=True)]

    def values(self, position: float) -> Values:
        values = self.domain.code.tolerant(self.y, self.domain.argument(position, len(self.y)))
        if np.isnan(values.df).all():
            self.domain.at(self.y, position)  # It fails for all data, so let it say why.
        return values

    def point(self, position: float) -> _Point:
        values, distances = self.values(position), self.domain.code.distances
        room = np.min([values.train, *(distances(values.estimate, end.estimate) for end in self.ends)], axis=0)
        df_room = np.min([np.abs(values.df - end.df) for end in self.ends], axis=0)
        return _Point(position, values, np.sqrt(room) + 0.5, df_room + 0.5)

    def length(self, a: _Point, b: _Point) -> float:
        """How far the estimate or its df moves, relative to its distance from the data and from both ends.

        That does not depend on how s is parametrised, and for shrinkage it is the change in log s.
        """
        moved = np.sqrt(self.domain.code.distances(a.values.estimate, b.values.estimate)) / np.minimum(a.room, b.room)
        moved = np.maximum(moved, np.abs(a.values.df - b.values.df) / np.minimum(a.df_room, b.df_room))
        return float(np.nansum(moved) / max(1, np.isfinite(moved).sum()))


def _knots(positions: Array, lengths: Array, margin: float | None = None) -> Array:
    """Positions `_STEP` apart along the way, with wide gaps filled in, between −∞ and ∞.

    With a ``margin``, they go on to within that much of the way from each end.
    """
    way = np.cumsum(lengths)
    count = int(np.clip(way[-1] / _STEP, 8, _MAX_KNOTS))
    chosen = np.searchsorted(way, np.linspace(0, way[-1], count + 1)[1:-1])
    if margin:
        chosen = np.append(chosen, np.searchsorted(way, [margin, way[-1] - margin]) - [1, 0])
    inner = positions[np.unique(np.clip(chosen, 1, len(positions) - 2))]
    filled = [np.linspace(a, b, math.ceil((b - a) / _MAX_GAP) + 1)[1:] for a, b in pairwise(inner)]
    return np.concatenate([[-math.inf], inner[:1], *filled, [math.inf]])


def _monotone(table: Array) -> bool:
    """Whether each column only rises or only falls, apart from rounding."""
    steps, rounding = np.diff(table, axis=0), 1e-9 * (1 + np.abs(table[1:]))
    return not ((steps > rounding).any(axis=0) & (steps < -rounding).any(axis=0)).any()


def _levels(domain: Range, y: Array, rows: Integers, positions: Array) -> Array:
    """df and the training error, compressed where they are so large that rounding would pass for a jump."""
    out = np.empty((len(rows), 2))
    for part in chunks(len(rows), y.shape[1]):
        _, df, train = domain.code.tolerant(y[rows[part]], domain.argument(positions[part], len(rows[part])))
        out[part] = np.column_stack([np.arcsinh(df / y.shape[1]) * y.shape[1], np.log1p(train)])
    return out


def _slopes(domain: Range, y: Array, rows: Integers, positions: Array) -> Array:
    """Those of `_levels`, compressed so that steep ones count by their relative change. A kink is a jump in them."""
    rise = _levels(domain, y, rows, positions + _NUDGE) - _levels(domain, y, rows, positions - _NUDGE)
    return np.arcsinh(rise / (2 * _NUDGE))


def _find_jump(
    measure: Callable[[Integers, Array], Array], count: int, knots: Array, least: float, width: float
) -> float | None:
    """A position where the ``measure`` of one of ``count`` rows changes by ``least`` within ``width``, if one is seen.

    Each interval is halved towards its greater change. Only a jump survives that. An interval is dropped sooner if its
    middle lies on the parabola through its ends and the end that it last gave up: a jump puts it a quarter off or more.
    """
    rows = np.repeat(np.arange(count), len(knots))
    at_knots = measure(rows, positions := np.tile(knots, count))
    ends, starts = np.column_stack([positions, at_knots]), np.flatnonzero(positions < math.inf)
    rows, low, high = rows[starts], ends[starts], ends[starts + 1]  # An end is a position and the measure there.
    beyond, bent = np.full(low.shape, np.nan), np.ones(len(rows), dtype=bool)
    for _ in range(_HALVINGS):
        left = bent & (_change(low, high) > least)
        rows, low, high, beyond = rows[left], low[left], high[left], beyond[left]
        if (high[:, 0] - low[:, 0] < width).any() or not len(rows):
            break
        positions = midpoints(low[:, 0], high[:, 0])
        middle = np.column_stack([positions, measure(rows, positions)])
        bent = ~(_change(middle, _on_parabola(positions, low, high, beyond)) < least / 4)
        lower = (_change(low, middle) > _change(middle, high))[:, None]
        low, high, beyond = np.where(lower, (low, middle, high), (middle, high, low))
    return max(high[high[:, 0] - low[:, 0] < width, 0], default=None)


def _change(ends: Array, others: Array) -> Array:
    return np.abs(ends[:, 1:] - others[:, 1:]).sum(axis=1)


@np.errstate(all="ignore")
def _on_parabola(positions: Array, a: Array, b: Array, c: Array) -> Array:
    """The points at ``positions`` of the parabolas through three ends. NaN if one of those is missing or infinite."""
    at, slope = positions[:, None], (b - a) / (b - a)[:, :1]
    bend = ((c - b) / (c - b)[:, :1] - slope) / (c - a)[:, :1]
    known = np.isfinite(a + b + c)[:, :1]
    return np.where(known, a + (at - a[:, :1]) * (slope + (at - b[:, :1]) * bend), np.nan)
