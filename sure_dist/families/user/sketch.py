"""Predict the whole SURE curve of a data set from its values at a few knots, and refine only the predicted minima.

Whatever the data, the curves of a smooth family are nearly combinations of a few shapes: two for shrinkage, about ten
for ridge. Gaussian elimination with full pivoting on a sample of curves finds the shapes, and the *probes*: the knots
whose values fix a combination. This is known as empirical interpolation, or cross approximation.

A prediction only says where to look, and every minimum is then found on the user's own values. It is also put to the
test, at a spare knot and at each minimum, and a data set that fails gets the full search.

A *place* numbers the knots from 0, and takes fractions between them.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sure_dist.families.user.brent import Brackets
from sure_dist.families.user.search import Best, Criterion, Plan, minimise
from sure_dist.numerics.arrays import Array, Integers
from sure_dist.numerics.jit import inline, kernel

# On the sample, a prediction at a knot may be off by a share of the height of the curve there or at the next knots,
# above its least value, plus an amount in units of σ². The knots themselves can hide a dip as shallow as that.
_RELATIVE_ERROR, _ABSOLUTE_ERROR = 1e-2, 1e-3
_LENIENCE = 5  # Other data may be off by this many times as much.
_MARGIN = 10  # A minimum is passed over only if it is this many such errors above another.
_SPARE_CURVES = 12  # The sample must hold this many more curves than shapes.
_MAX_SHAPES = 32
_DEGREE = 4  # Of the polynomial that stands for a shape between two knots.
_SPACING = 2.0**-10  # In places, of the three points that start the refinement.
# From a predicted minimum to the limits of its bracket, to where it must turn out to be, and to those three points.
_OFFSETS = np.array([-0.5, -0.25, -_SPACING, 0, _SPACING, 0.25, 0.5])


class Sketch(NamedTuple):
    """``shapes`` (shapes × knots) are 1 at their own probe and 0 at earlier ones. The last probe is the spare one.

    ``pieces`` (intervals × shapes × coefficients) are their polynomials in the share of the way to the next knot.
    """

    plan: Plan
    probes: Integers
    shapes: Array
    pieces: Array

    def minimise(self, criterion: Criterion, count: int, n: int) -> Array:
        """What `search.minimise` gives for ``plan``, from fewer values."""
        knots, everyone = self.plan.knots, np.arange(count)
        probed = np.array([criterion(everyone, np.full(count, knots[probe])).sum(axis=0) for probe in self.probes])
        rows, places, predicted, errors = self._minima(probed)

        around = _positions(knots, places + _OFFSETS[:, None])
        limits, near, starts = around[[0, 6]], around[[1, 5]], around[2:5]
        at_end = np.isinf(limits)  # Only its own value can show that an end of the range is the minimum.
        near[at_end] = starts[::2][at_end] = limits[at_end]
        values = np.array([criterion(rows, positions).sum(axis=0) for positions in starts])
        centres = knots[np.clip(np.rint(places).astype(int), 1, len(knots) - 2)]
        best = Best(np.full(count, math.inf), np.zeros(count))
        found = best.refine(criterion, rows, Brackets(centres, limits, starts, values), smooth=True)

        as_predicted = (np.abs(values[1] - predicted) <= errors) & (near[0] <= found) & (found <= near[1])
        doubtful = np.isinf(best.value)
        doubtful[rows[~as_predicted]] = True
        if len(again := np.flatnonzero(doubtful)):
            best.position[again] = minimise(lambda rows, at: criterion(again[rows], at), len(again), self.plan, n)
        return best.position

    def _minima(self, probed: Array) -> tuple[Integers, Array, Array, Array]:
        """The row, place, value and allowed error of each predicted minimum that could be the lowest of its row."""
        count = probed.shape[1]
        room = np.empty((count * len(self.plan.knots), 4))
        rows, places, values, errors = room[: _predict(probed, self.probes, self.shapes, self.pieces, room)].T
        rows, ceilings = rows.astype(int), np.full(count, math.inf)
        np.minimum.at(ceilings, rows, values + _MARGIN * errors)
        kept = values - _MARGIN * errors <= ceilings[rows]
        return rows[kept], places[kept], values[kept], errors[kept]


def learn_sketch(curves: Callable[[Integers, Array], Array], plan: Plan) -> Sketch | None:
    """None if the probes would be more than half of the knots.

    ``curves(numbers, positions)`` gives SURE for the data sets of those numbers (rows) at each position, or NaN.
    """
    knots, most = plan.knots, min(len(plan.knots) // 2, _MAX_SHAPES)
    table, pivots = np.empty((0, len(knots))), list[tuple[int, int]]()
    while (working := np.isfinite(table).all(axis=1)).sum() < len(pivots) + _SPARE_CURVES:
        if len(pivots) > most or len(table) > 2 * (most + _SPARE_CURVES):
            return None
        more = len(pivots) + _SPARE_CURVES + 4 - working.sum()
        table = np.vstack([table, curves(len(table) + np.arange(more), knots)])
        residual = np.where(np.isfinite(table).all(axis=1, keepdims=True), table, 0)
        highest = sliding_window_view(np.pad(residual, ((0, 0), (1, 1)), "edge"), 3, axis=1).max(axis=2)
        allowed = _allowed_error(highest - residual.min(axis=1, keepdims=True))
        pivots = _eliminate(residual, allowed, most + 1)
    if not 0 < len(pivots) <= most:
        return None

    numbers, probes = map(np.array, zip(*pivots, strict=True))
    shapes = curves(numbers, _positions(knots, np.arange(_DEGREE * (len(knots) - 1) + 1) / _DEGREE))
    for index, column in enumerate(_DEGREE * probes):
        shapes[index] /= shapes[index, column]
        shapes[index + 1 :] -= np.outer(shapes[index + 1 :, column], shapes[index])
    if not np.isfinite(shapes).all():
        return None
    between = sliding_window_view(shapes, _DEGREE + 1, axis=1)[:, ::_DEGREE]
    to_coefficients = np.linalg.inv(np.vander(np.linspace(0, 1, _DEGREE + 1)))
    pieces = np.einsum("sij,cj->isc", between, to_coefficients, order="C")

    # The spare knot is the one that is predicted worst. If all are exact, it is the furthest from the probes.
    distances = np.abs(np.arange(len(knots)) - probes[:, None]).min(axis=0)
    spare = np.argmax(np.abs(residual / allowed).max(axis=0) + 1e-3 * distances)
    return Sketch(plan, np.append(probes, spare), np.ascontiguousarray(shapes[:, ::_DEGREE]), pieces)


@inline
def _allowed_error(height: Any) -> Any:
    return _ABSOLUTE_ERROR + _RELATIVE_ERROR * height


def _eliminate(table: Array, allowed: Array, most: int) -> list[tuple[int, int]]:
    """Clear the row and column of the largest entry, in place, until all are allowed. Returns those pivots."""
    pivots: list[tuple[int, int]] = []
    while len(pivots) < most and (errors := np.abs(table) / allowed).max() > 1:
        row, column = divmod(int(errors.argmax()), table.shape[1])
        table -= np.outer(table[:, column], table[row] / table[row, column])
        pivots.append((row, column))
    return pivots


def _positions(knots: Array, places: Array) -> Array:
    """Linear between finite knots. Towards an end it is exp(−|position|) that is linear, as s or 1/s is."""
    last = len(knots) - 1
    with np.errstate(divide="ignore"):
        beyond = np.log(places.clip(0, 1)) - np.log((last - places).clip(0, 1))
    return np.interp(places, np.arange(1, last), knots[1:-1]) + beyond


@kernel
def _predict(probed: Array, probes: Integers, shapes: Array, pieces: Array, minima: Array) -> int:
    """Fill ``minima`` with the row, place, value and allowed error of each local minimum, and return their number.

    ``probed`` is probes × rows. A row that is not as predicted at the spare knot gets none.
    """
    last, spare, found = shapes.shape[1] - 1, probes[-1], 0
    curve, weights, sides = np.empty(last + 1), np.empty(len(shapes)), np.empty((2, _DEGREE + 1))
    for row in range(probed.shape[1]):
        for shape in range(len(shapes)):
            weights[shape] = probed[shape, row] - (curve[probes[shape]] if shape else 0.0)
            for knot in range(last + 1):
                curve[knot] = (curve[knot] if shape else 0.0) + weights[shape] * shapes[shape, knot]
        first, least = found, math.inf
        for knot in range(last + 1):
            before, here, after = curve[max(knot - 1, 0)], curve[knot], curve[min(knot + 1, last)]
            if (knot == 0 or here < before) and here <= after:
                for side in range(2):
                    interval = min(max(knot - 1 + side, 0), last - 1)
                    for power in range(_DEGREE + 1):
                        sides[side, power] = 0.0
                        for shape in range(len(shapes)):
                            sides[side, power] += weights[shape] * pieces[interval, shape, power]
                place, value = _descend(sides, knot, last, here)
                minima[found, 0], minima[found, 1], minima[found, 2] = row, place, value
                minima[found, 3] = _LENIENCE * _allowed_error(max(before, after) - value)
                found, least = found + 1, min(least, here)
        height = max(max(curve[max(spare - 1, 0)], curve[min(spare + 1, last)]), curve[spare]) - least
        if not abs(probed[-1, row] - curve[spare]) <= _LENIENCE * _allowed_error(height):
            found = first
    return found


@inline
def _descend(sides: Array, knot: int, last: int, value: float) -> tuple[float, float]:
    """The place and value of the minimum of the polynomials on the two sides of a knot, by ever shorter steps."""
    place, step = float(knot), 0.5
    while step >= _SPACING / 2:
        for trial in (place - step, place + step):
            if 0 <= trial <= last:
                side, height = int(trial > knot), 0.0
                for power in range(_DEGREE + 1):
                    height = height * (trial - knot + 1 - side) + sides[side, power]
                if height < value:
                    place, value = trial, height
        step /= 2
    return place, value
