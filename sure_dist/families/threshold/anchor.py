"""A quick guess at the threshold that SURE will pick about a centre, for the bootstrap's control variate.

The mean of SURE is a sum over the coordinates, so it is tabulated on a grid of means and thresholds. If a size |y| has
the density f and exceeds t with chance T, its share has the slope 2(tT - f) under soft thresholding, and
4(t(t² + 1)R - f) under the garrote, with R the integral of f/y² beyond t.
"""

import math
from functools import cache

import numpy as np

from sure_dist.numerics.arrays import Array, Flags, Integers
from sure_dist.numerics.jit import kernel
from sure_dist.numerics.lanes import WIDTH, fma, least_lane, load, minimum, select, splat, store, store_selected
from sure_dist.numerics.workspace import aligned_array, aligned_lines, borrowing

_STEP = 1 / 16
_THRESHOLDS = 6 * WIDTH  # Grid points: for thresholds,
_MEANS = 128  # for means, beyond which a coordinate is always kept,
_SIZES = 192  # and for sizes.
_PLACES = np.arange(float(WIDTH))
_VARIANCES = (_STEP**2, 16.0)


def anchors(centres: Array, variances: Array, garrote: bool) -> Array:
    """Variances are rounded so that few tables are needed, more finely for long rows, whose threshold is surer."""
    fineness = min(math.ceil(math.sqrt(centres.shape[1]) / 4), 16)
    grades = np.rint(fineness * np.log2(variances.clip(*_VARIANCES) / _VARIANCES[0])).astype(np.int64)
    out = np.empty(len(centres))
    work = (np.zeros(_MEANS + 2), np.empty(_MEANS + 3, np.int64), aligned_lines(_THRESHOLDS // WIDTH + 1))
    for grade in np.flatnonzero(np.bincount(grades)).tolist():
        _fill(centres, grades == grade, garrote, _table(_VARIANCES[0] * 2 ** (grade / fineness), garrote), work, out)
    return out


@cache
def _table(variance: float, garrote: bool) -> Array:
    """In proportion, the mean of SURE at each threshold less that at the last one, for each mean.

    A last row is for the means beyond the grid, to be weighted by their T or R.
    """
    bell = np.array([math.exp(-0.5 * (i * _STEP) ** 2 / variance) for i in range(_SIZES + _MEANS)])
    means, sizes = np.arange(_MEANS + 1)[:, None], np.arange(_SIZES)
    density = np.zeros((_MEANS + 2, _SIZES))
    density[:-1] = (bell[np.abs(sizes - means)] + bell[sizes + means]) / math.sqrt(2 * math.pi * variance)
    t = _STEP * sizes[:-1]
    masses = (density[:, :-1] + density[:, 1:]) * (_STEP / 2) / (np.maximum(t, 1e-9) * (t + _STEP) if garrote else 1)
    masses[-1, -1] = 1
    slopes = t * (t * t + 1 if garrote else 1) * _sums_onward(masses) - density[:, :-1]
    rises = slopes[:, :_THRESHOLDS] + slopes[:, 1 : _THRESHOLDS + 1]
    rises[:, -1] = 0
    return np.negative(_sums_onward(rises), out=aligned_array(*rises.shape))


def _sums_onward(rows: Array) -> Array:
    return rows[:, ::-1].cumsum(axis=1)[:, ::-1]


@kernel
def _fill(
    centres: Array, chosen: Flags, garrote: bool, table: Array, work: tuple[Array, Integers, Array], out: Array
) -> None:
    weights, points, sure = work
    for row in range(len(centres)):
        if chosen[row]:
            count = _bin(centres, row, garrote, weights, points)
            for at in range(0, _THRESHOLDS, WIDTH):
                sums = splat(0.0)
                for i in range(count):
                    sums = fma(load(table, points[i] * _THRESHOLDS + at), weights[np.uint64(points[i])], sums)
                store(sure, at, sums)
            for i in range(count):
                weights[points[i]] = 0.0
            out[row] = _least(sure)


@borrowing
def _bin(centres: Array, row: int, garrote: bool, weights: Array, points: Integers) -> int:
    """Share each mean between its two grid points. Lists the ``points`` that get some weight, and counts them."""
    count, zeros = 0, 0.0
    for i in range(centres.shape[1]):
        position = abs(centres[row, i]) / _STEP
        if position == 0:
            zeros += 1
        elif position < _MEANS:
            point = int(position)
            count = _add(point, point + 1 - position, weights, points, count)
            count = _add(point + 1, position - point, weights, points, count)
        else:
            count = _add(_MEANS + 1, 1 / centres[row, i] ** 2 if garrote else 1.0, weights, points, count)
    return _add(0, zeros, weights, points, count)


@borrowing
def _add(point: int, weight: float, weights: Array, points: Integers, count: int) -> int:
    before = weights[np.uint64(point)]
    weights[np.uint64(point)], points[np.uint64(count)] = before + weight, point
    return count + ((before == 0) & (weight > 0))


@borrowing
def _least(sure: Array) -> float:
    """The lowest point of the parabola through the least value and its neighbours. A last line is work space."""
    least, where = splat(np.inf), splat(0.0)
    for at in range(0, _THRESHOLDS, WIDTH):
        values = load(sure, at)
        least, where = minimum(values, least), select(values < least, float(at), where)
    store_selected(sure, _THRESHOLDS, least == least_lane(least), where + load(_PLACES, 0))
    best = int(sure[_THRESHOLDS])
    middle = min(max(best, 1), _THRESHOLDS - 2)
    left, right = sure[middle - 1] - sure[middle], sure[middle + 1] - sure[middle]
    point = middle + 0.5 * (left - right) / (left + right) if left + right > 0 else best
    return _STEP * min(max(point, 0.0), _THRESHOLDS - 1.0)
