"""Look once, on typical data, at how a family moves over its range, to plan the search for every data set."""

import math
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sure_dist.families.user.code import Values, chunks
from sure_dist.families.user.domain import Range
from sure_dist.families.user.jumps import find_jump
from sure_dist.families.user.positions import MAX_GAP, midpoints
from sure_dist.families.user.search import Plan
from sure_dist.numerics.arrays import Array, Integers

_STEP = 0.5  # How far the family moves between two knots, in the measure of `_Walk.length`.
# The same next to an end, if the fit or df both rises and falls. There a rare small y can make a dip of its own, which
# hardly shows in the mean movement.
_END_STEP = _STEP / 50
_MAX_KNOTS = 500
_MAX_POINTS = 4000
_JUMP, _JUMP_WIDTH = 1e-4, 1e-12  # The least change in `_levels` that counts as a jump, and within what distance.
_KINK, _KINK_WIDTH = 2e-3, 2e-5  # The same for `_slopes`,
_NUDGE = 1e-6  # which are taken over this distance on each side.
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
    jump = find_jump(partial(_levels, domain, y), count, knots, _JUMP, _JUMP_WIDTH)
    rough = jump is not None
    if not (rough or smooth):
        rough = find_jump(partial(_slopes, domain, y), count, knots, _KINK, _KINK_WIDTH) is not None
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
    filled = [np.linspace(a, b, math.ceil((b - a) / MAX_GAP) + 1)[1:] for a, b in pairwise(inner)]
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
