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
_REACH = 0.5  # In places, of the bracket on each side of a predicted minimum.

# The columns of a predicted minimum.
_ROW, _PLACE, _VALUE, _ERROR = range(4)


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
        minima = _predicted_minima(probed, self.probes, self.shapes, self.pieces)
        rows, places = minima[:, _ROW].astype(int), minima[:, _PLACE]
        centres, limits, near, starts = _about(knots, np.ascontiguousarray(places))
        values = np.array([criterion(rows, positions).sum(axis=0) for positions in starts])
        best = Best(np.full(count, math.inf), np.zeros(count))
        found = best.refine(criterion, rows, Brackets(centres, limits, starts, values), smooth=True)

        as_predicted = (
            (np.abs(values[1] - minima[:, _VALUE]) <= minima[:, _ERROR]) & (near[0] <= found) & (found <= near[1])
        )
        doubtful = np.isinf(best.value)
        doubtful[rows[~as_predicted]] = True
        if len(again := np.flatnonzero(doubtful)):
            best.position[again] = minimise(lambda rows, at: criterion(again[rows], at), len(again), self.plan, n)
        return best.position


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


@kernel
def _predicted_minima(probed: Array, probes: Integers, shapes: Array, pieces: Array) -> Array:
    """The local minima that could be the lowest of their row, for the rows that pass at the spare knot.

    ``probed`` is probes × rows.
    """
    count, last, spare = probed.shape[1], shapes.shape[1] - 1, probes[-1]
    minima, found = np.empty((count + last, 4)), 0
    curve, weights, sides = np.empty(last + 1), np.empty(len(shapes)), np.empty((2, _DEGREE + 1))
    for row in range(count):
        curve[:] = 0
        for shape in range(len(shapes)):
            weights[shape] = probed[shape, row] - curve[probes[shape]]
            for knot in range(last + 1):
                curve[knot] += weights[shape] * shapes[shape, knot]
        height = curve[max(spare - 1, 0) : spare + 2].max() - curve.min()
        if not abs(probed[-1, row] - curve[spare]) <= _LENIENCE * _allowed_error(height):
            continue
        if found + last > len(minima):
            minima = np.concatenate((minima, minima))
        first, ceiling = found, math.inf
        for knot in range(last + 1):
            before, here, after = curve[max(knot - 1, 0)], curve[knot], curve[min(knot + 1, last)]
            if (knot == 0 or here < before) and here <= after:
                sides[:] = 0
                for side, interval in enumerate((max(knot - 1, 0), min(knot, last - 1))):
                    for shape in range(len(shapes)):
                        for power in range(_DEGREE + 1):
                            sides[side, power] += weights[shape] * pieces[interval, shape, power]
                place, value = _descend(sides, knot, last, here)
                error = _LENIENCE * _allowed_error(max(before, after) - value)
                minima[found, _ROW], minima[found, _PLACE] = row, place
                minima[found, _VALUE], minima[found, _ERROR] = value, error
                found, ceiling = found + 1, min(ceiling, value + _MARGIN * error)
        stop, found = found, first
        for at in range(first, stop):
            if minima[at, _VALUE] - _MARGIN * minima[at, _ERROR] <= ceiling:
                for column in range(4):
                    minima[found, column] = minima[at, column]
                found += 1
    return minima[:found]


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


@kernel
def _about(knots: Array, places: Array) -> tuple[Array, Array, Array, Array]:
    """The positions that go with each predicted minimum: the nearest finite knot, the limits of its bracket, the inner
    half of that, and three points to start from. A bracket that reaches an end of the range starts from there too.
    """
    count, last = len(places), len(knots) - 1
    centres, limits, near, starts = np.empty(count), np.empty((2, count)), np.empty((2, count)), np.empty((3, count))
    for at, place in enumerate(places):
        centres[at], starts[1, at] = knots[min(max(round(place), 1), last - 1)], _position(knots, place)
        for side, sign in enumerate((-1, 1)):
            limits[side, at] = limit = _position(knots, place + sign * _REACH)
            near[side, at] = limit if math.isinf(limit) else _position(knots, place + sign * _REACH / 2)
            starts[2 * side, at] = limit if math.isinf(limit) else _position(knots, place + sign * _SPACING)
    return centres, limits, near, starts


@kernel
def _positions(knots: Array, places: Array) -> Array:
    return np.array([_position(knots, place) for place in places])


@inline
def _position(knots: Array, place: float) -> float:
    """Linear between finite knots. Towards an end it is exp(−|position|) that is linear, as s or 1/s is."""
    last = len(knots) - 1
    if place < 1:
        return knots[1] + np.log(max(place, 0.0))
    if place >= last - 1:
        return knots[last - 1] - np.log(max(last - place, 0.0))
    below = int(place)
    return knots[below] + (place - below) * (knots[below + 1] - knots[below])
