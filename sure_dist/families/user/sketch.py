"""Predict the whole SURE curve of a data set from a few fits, and refine only the predicted minima.

Whatever the data, the curves of a smooth family are nearly combinations of a few shapes: two for shrinkage, about ten
for ridge. So a few `clues`, most of them from the fits at a few knots, fix a curve. Gaussian elimination on a sample of
data sets picks them and finds the shapes. This is known as generalised empirical interpolation.

A prediction only says where to look, and every minimum is then found on the user's own values. It is also put to the
test, at a spare knot, at each minimum and next to an end that comes close, and a data set that fails gets the full
search.

A *place* numbers the knots from 0, and takes fractions between them.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sure_dist.families.user.clues import (
    FREE,
    MAX_SHAPES,
    MOMENTS,
    PER_PROBE,
    SURE,
    allowed_error,
    eliminate,
    free_clues,
    probe_clues,
    sure_of,
)
from sure_dist.families.user.code import chunks
from sure_dist.families.user.domain import Range
from sure_dist.families.user.search import UNSEEN
from sure_dist.families.user.stencil import Stencil, settle
from sure_dist.numerics.arrays import Array, Flags, Integers
from sure_dist.numerics.jit import inline, kernel

_LENIENCE = 5  # Other data may be off by this many times what is allowed on the sample.
_MARGIN = 10  # A minimum is passed over only if it is this many such errors above another.
_ONE_VALUE = 2.0  # In units of σ²: how far SURE falls if one value's df goes from 1 to 0.
_SPARE_CURVES = 12  # The sample must hold this many more curves than shapes.
_MOST_PROBES = 0.4  # As a share of the knots.
_DEGREE = 4  # Of the polynomial that stands for a shape between two knots.
_NEWTON_STEPS = 20
_MOST_MINIMA = 4  # A data set with more that could be the lowest gets the full search.


class Sketch(NamedTuple):
    """Each free clue, and each of the ``chosen`` clues of the ``probes``, weights one of ``shapes``.

    The last probe is the spare one. Its one clue is SURE, and has no shape.

    ``shapes`` are clues × points, with `_DEGREE` points to a knot, so that a dip between two knots shows.
    ``pieces`` (intervals × clues × coefficients) are their polynomials in the share of the way to the next knot.
    """

    domain: Range
    knots: Array
    probes: Integers
    chosen: list[Integers]
    shapes: Array
    pieces: Array
    linear: bool

    def minimise(self, y: Array, data: Array) -> tuple[Stencil, Flags]:
        """The least minimum for each whitened row ``y``, which is ``data`` in the user's units, and which to doubt."""
        count, domain = len(y), self.domain
        parts = [free_clues(y)]
        for position, chosen in zip(self.knots[self.probes], self.chosen, strict=True):
            values = domain.at(data, position, with_df=chosen[0] == SURE)
            parts.append(probe_clues(y, data, values, chosen[-1])[:, chosen])
        clues = np.ascontiguousarray(np.hstack(parts))
        room = np.empty((count * _MOST_MINIMA, 5))
        size, doubtful = _predict(clues, _DEGREE * self.probes[-1], self.shapes, self.pieces, room)
        rows, (places, predicted, errors, bends) = room[:size, 0].astype(int), room[:size, 1:].T

        found, lost = settle(
            domain, self.knots, data[rows] if size > count else data, _positions(self.knots, places), bends
        )
        doubtful[rows[lost | ~(np.abs(found.sure[1] - predicted) <= errors)]] = True
        if size > count:
            order = np.lexsort((found.positions[1], found.sure[1], rows))
            winners = order[np.searchsorted(rows[order], np.arange(count))]
            rivals = winners[winners >= count]
            found.put(rows[rivals], found, rivals)
        if not self.linear:  # A linear family has the same few shapes for all data.
            self._test_ends(data, clues[:, :-1], found.sure[1, :count], doubtful)
        return found.part(slice(count)), doubtful

    def _test_ends(self, data: Array, clues: Array, least: Array, doubtful: Flags) -> None:
        """Mark as ``doubtful`` the rows that are not as predicted beyond the last finite knots, if that may matter.

        Only a rare value moves there, so the sample may have held none like it. The last knot is tested, and where one
        such value could decide the minimum, a point beyond it too, since at a single point it may leave no trace.
        """
        outer = np.arange(_DEGREE + 1)
        points = np.array([outer, self.shapes.shape[1] - 1 - outer])
        predicted = (clues @ self.shapes[:, points.ravel()]).reshape(-1, *points.shape)
        heights = (predicted.min(axis=2) - least[:, None]).clip(0)
        rows, ends, tests = np.nonzero((heights[:, :, None] < (UNSEEN, _ONE_VALUE)) & ~doubtful[:, None, None])
        tested = np.where(tests, 1, _DEGREE)
        for part in chunks(len(rows), data.shape[1]):
            row, end, point = rows[part], ends[part], tested[part]
            found = self.domain.at(data[row], _positions(self.knots, points[end, point] / _DEGREE)).sure
            miss = np.abs(found - predicted[row, end, point])
            doubtful[row[~(miss <= _LENIENCE * allowed_error(heights[row, end]))]] = True


def learn_sketch(domain: Range, knots: Array, draw: Callable[[Integers], Array], linear: bool) -> Sketch | None:
    """None if it would take too many probes. ``draw`` gives whitened data sets by their numbers."""

    def sample(numbers: Integers, positions: Array, last: int) -> Array:
        def rows(y: Array) -> Array:
            data = domain.code.in_units(y)
            fits = (domain.code.tolerant(data, domain.argument(at, len(y))) for at in positions)
            return np.hstack([free_clues(y), *(probe_clues(y, data, values, last) for values in fits)])

        return np.vstack([rows(draw(numbers[part])) for part in chunks(len(numbers), len(domain.code.scale))])

    table, pivots = np.empty((0, FREE + PER_PROBE * len(knots))), list[tuple[int, int]]()
    while (working := np.isfinite(table).all(axis=1)).sum() < len(pivots) + _SPARE_CURVES:
        if len(pivots) > MAX_SHAPES or len(table) > 2 * (MAX_SHAPES + _SPARE_CURVES):
            return None
        more = len(pivots) + _SPARE_CURVES + 4 - working.sum()
        table = np.vstack([table, sample(len(table) + np.arange(more), knots, MOMENTS)])
        pivots, errors = eliminate(np.where(np.isfinite(table).all(axis=1, keepdims=True), table, 0))
    if not 0 < len(pivots) <= MAX_SHAPES:
        return None
    numbers, columns = map(np.array, zip(*pivots, strict=True))
    columns.sort()
    owners, kinds = np.divmod(columns[columns >= FREE] - FREE, PER_PROBE)
    if len(probes := np.unique(owners)) > _MOST_PROBES * len(knots):
        return None

    places = np.arange(_DEGREE * (len(knots) - 1) + 1) / _DEGREE
    curves, between = np.empty((len(numbers), len(places))), places % 1 > 0
    curves[:, ~between] = sure_of(table[numbers])
    curves[:, between] = sure_of(sample(numbers, _positions(knots, places[between]), SURE))
    if not np.isfinite(curves).all():
        return None
    shapes = np.zeros((table.shape[1], len(places)))
    shapes[columns] = np.linalg.solve(table[np.ix_(numbers, columns)], curves)
    shapes = shapes[np.union1d(np.arange(FREE), columns)]
    to_coefficients = np.linalg.inv(np.vander(np.linspace(0, 1, _DEGREE + 1)))
    windows = sliding_window_view(shapes, _DEGREE + 1, axis=1)[:, ::_DEGREE]
    pieces = np.einsum("sij,cj->isc", windows, to_coefficients, order="C")

    # The spare knot is the one that is predicted worst. If all are exact, it is the furthest from the probes.
    distances = np.abs(np.arange(len(knots)) - np.append(probes, len(knots))[:, None]).min(axis=0)
    spare = np.argmax(errors.max(axis=0) + 1e-3 * distances)
    chosen = [*(kinds[owners == probe] for probe in probes), np.array([SURE])]
    return Sketch(domain, knots, np.append(probes, spare), chosen, shapes, pieces, linear)


def _positions(knots: Array, places: Array) -> Array:
    """Linear between finite knots. Towards an end it is exp(−|position|) that is linear, as s or 1/s is."""
    last = len(knots) - 1
    with np.errstate(divide="ignore"):
        beyond = np.log(places.clip(0, 1)) - np.log((last - places).clip(0, 1))
    return np.interp(places, np.arange(1, last), knots[1:-1]) + beyond


@kernel
def _predict(clues: Array, spare: int, shapes: Array, pieces: Array, minima: Array) -> tuple[int, Flags]:
    """Fill ``minima`` with each local minimum that could be the lowest: its row, place, value, allowed error and bend.

    One for each row comes first. Returns their number, and the rows that fail at the spare knot or have too many.
    """
    count, last = len(clues), shapes.shape[1] - 1
    curve, sides, local = np.empty(last + 1), np.empty((2, _DEGREE + 1)), np.empty((last + 1, 5))
    size, doubtful = count, np.empty(count, dtype=np.bool_)
    for row in range(count):
        curve[:] = 0.0
        for shape in range(len(shapes)):
            weight = clues[row, shape]
            for point in range(last + 1):
                curve[point] += weight * shapes[shape, point]
        found, least, ceiling = 0, math.inf, math.inf
        for point in range(last + 1):
            before, here, after = curve[max(point - 1, 0)], curve[point], curve[min(point + 1, last)]
            if (point == 0 or not here >= before) and not here > after:  # Even a curve of NaN has one.
                knot = (point + _DEGREE // 2) // _DEGREE
                for side in range(2):
                    interval = min(max(knot - 1 + side, 0), len(pieces) - 1)
                    for power in range(_DEGREE + 1):
                        sides[side, power] = 0.0
                        for shape in range(len(shapes)):
                            sides[side, power] += clues[row, shape] * pieces[interval, shape, power]
                place, value, bend = _descend(sides, knot, len(pieces), point / _DEGREE)
                error = _LENIENCE * allowed_error(_highest(curve, _DEGREE * knot) - value)
                for field, entry in enumerate((float(row), place, value, error, bend)):
                    local[found, field] = entry
                found, least, ceiling = found + 1, min(least, here), min(ceiling, value + _MARGIN * error)
        kept = 0
        for index in range(found):
            if not local[index, 2] - _MARGIN * local[index, 3] > ceiling:
                for field in range(5):
                    local[kept, field] = local[index, field]
                kept += 1
        miss = abs(clues[row, len(shapes)] - curve[spare])
        as_predicted = miss <= _LENIENCE * allowed_error(_highest(curve, spare) - least)
        doubtful[row] = not (as_predicted and 0 < kept <= _MOST_MINIMA)
        for index in range(1 if doubtful[row] else kept):
            for field in range(5):
                minima[size if index else row, field] = local[index, field]
            size += index > 0
    return size, doubtful


@inline
def _highest(curve: Array, point: int) -> float:
    """The greatest value at the knot with this point and at its two neighbours."""
    return max(max(curve[max(point - _DEGREE, 0)], curve[min(point + _DEGREE, len(curve) - 1)]), curve[point])


@inline
def _descend(sides: Array, knot: int, last: int, place: float) -> tuple[float, float, float]:
    """The place, value and second derivative at the nearest minimum of the polynomials on the two sides of a knot."""
    low, high = max(place - 1 / _DEGREE, 0.0), min(place + 1 / _DEGREE, last)
    value = bend = 0.0
    for _ in range(_NEWTON_STEPS):
        side, value, slope, bend = int(place > knot or knot == 0), 0.0, 0.0, 0.0
        share = place - knot + 1 - side
        for power in range(_DEGREE + 1):
            value, slope, bend = value * share + sides[side, power], slope * share + value, bend * share + 2 * slope
        low, high = (low, place) if slope > 0 else (place, high)
        step = -slope / bend
        if low == high or abs(step) < 1e-6:
            break
        place = place + step if low < place + step < high else (low + high) / 2
    return place, value, bend
