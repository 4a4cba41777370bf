"""A costly function at many points, from its values at a few."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from sure_dist.numerics.arrays import Array, Integers

_ORDER = 40
_NODES = chebyshev.chebpts2(_ORDER)
_TO_COEFFICIENTS = np.linalg.inv(chebyshev.chebvander(_NODES, _ORDER - 1))
_TOLERANCE = 3e-12
FEW = _ORDER
"""For no more points than this, interpolation saves nothing."""


class Corner(NamedTuple):
    """Where a function is not smooth, how far from there it bends most, and whether its derivatives blow up there."""

    place: float
    reach: float
    singular: bool


def interpolate(function: Callable[[Array], Array], points: Array, corner: Corner) -> Array:
    """``function(points)`` to about 1e-11, for a nondecreasing function that is smooth on each side of ``corner``.

    The sorted points are cut into runs, each with a Chebyshev series in the logarithm of the distance from a pivot, at
    or behind the corner. A run is cut again until its series has converged, or until it is short enough to evaluate
    directly. Because the function is monotone, nothing can hide between the nodes.
    """
    order = np.argsort(points)
    points, values = points[order], np.empty(len(points))
    middle = np.searchsorted(points, corner.place)
    runs = []  # Each is a list of places in ``points`` that leads away from the corner.
    for side in (np.arange(middle)[::-1], np.arange(middle, len(points))):
        close = np.count_nonzero(np.abs(points[side] - corner.place) < corner.reach)
        cut = close if 0 < close < len(side) // 2 else len(side) // 2
        runs += [side[:cut], side[cut:]]
    shortest = 1e-3 if corner.singular else 1.0  # From a run to its pivot, in widths of the run.
    while runs:
        direct = np.concatenate([np.arange(0), *(run for run in runs if len(run) <= FEW)])
        runs = [run for run in runs if len(run) > FEW]
        near, far = (points[[run[end] for run in runs]] for end in (0, -1))
        width = np.abs(far - near) + 1e-200
        lever = np.copysign(np.clip(np.abs(near - corner.place), shortest * width, 1e3 * width), far - near)
        span = np.log1p(width / np.abs(lever))
        nodes = near + lever * np.expm1(span * (1 + _NODES[:, None]) / 2)
        found = function(np.concatenate([points[direct], nodes.ravel()]))
        values[direct] = found[: len(direct)]
        series = _TO_COEFFICIENTS @ found[len(direct) :].reshape(nodes.shape)
        converged = np.abs(series[-3:]).sum(axis=0) < _TOLERANCE
        if done := [run for run, good in zip(runs, converged, strict=True) if good]:
            places, owner = np.concatenate(done), np.repeat(np.flatnonzero(converged), list(map(len, done)))
            position = 2 * np.log1p((points[places] - near[owner]) / lever[owner]) / span[owner] - 1
            values[places] = _evaluate(series, owner, position)
        runs = [part for run, good in zip(runs, converged, strict=True) if not good for part in np.array_split(run, 3)]
    values[order] = np.maximum.accumulate(values)
    return values


def _evaluate(series: Array, owner: Integers, position: Array) -> Array:
    """Clenshaw's recurrence, with each position taking the column of ``series`` that ``owner`` names."""
    this, previous, double = np.zeros(len(owner)), np.zeros(len(owner)), 2 * position
    for coefficients in series[:0:-1]:
        this, previous = coefficients[owner] + double * this - previous, this
    return series[0, owner] + position * this - previous
