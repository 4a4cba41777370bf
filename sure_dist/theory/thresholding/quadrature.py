"""Many integrals, or many maxima, at once."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.polynomial import legendre

from sure_dist.numerics.arrays import Array

_ORDER = 48
_ROOTS, _WEIGHTS = legendre.leggauss(_ORDER)
_NODES = (1 + _ROOTS[:, None]) / 2
# From values at the nodes to their mean, and to their last two Legendre coefficients, which show what is unresolved.
_FUNCTIONALS = legendre.legvander(_ROOTS, _ORDER - 1).T[[0, -2, -1]] * _WEIGHTS / 2
_TOLERANCE = 1e-11
_ROUNDING = 100 * np.finfo(float).eps
_PANELS_AT_ONCE = 256  # Keeps the temporaries in the processor's cache.


def integrate(
    integrand: Callable[..., Array], edges: Array, arguments: Sequence[Array], base: Array | float = 0.0
) -> Array:
    """For each row of ``edges``, ``base`` plus the integral of a function ≥ 0 from the first edge to the last.

    ``integrand(x, *arguments)`` gets a column of nodes for each panel, and the panels' arguments as vectors. A panel is
    halved until it is resolved relative to its row's result, so tiny integrals keep their digits. The edges must
    mark every kink, and every feature much narrower than its panel. A NaN between two edges leaves that stretch out.
    """
    count = len(edges)
    row, place = np.nonzero(edges[:, 1:] > edges[:, :-1])
    start, width = edges[row, place], edges[row, place + 1] - edges[row, place]
    total = base + np.zeros(count)
    while row.size:
        sums = np.empty((3, len(row)))
        for at in range(0, len(row), _PANELS_AT_ONCE):
            part = slice(at, at + _PANELS_AT_ONCE)
            nodes = start[part] + width[part] * _NODES
            sums[:, part] = _FUNCTIONALS @ integrand(nodes, *(values[row[part]] for values in arguments))
        area, unresolved = width * sums[0], width * (np.abs(sums[1]) + np.abs(sums[2]))
        whole = total + np.bincount(row, area, count)
        # No halving removes the noise from rounding the nodes, or from underflow.
        noise = _ROUNDING * np.abs(start * sums[0]) + 1e-305
        again = unresolved > _TOLERANCE * whole[row] + noise
        total += np.bincount(row[~again], area[~again], count)
        row, start, half = row[again], start[again], width[again] / 2
        row, start, width = np.tile(row, 2), np.concatenate([start, start + half]), np.tile(half, 2)
    return total


def maximise(function: Callable[[Array], Array], low: Array, high: Array) -> tuple[Array, Array]:
    """The place and height of the last peak between ``low`` and ``high``, by ever finer grids.

    ``function`` gets the grid along a new first axis. A rise of under 1e-11 of the greatest value is taken for noise.
    """
    for size in (49, *[9] * 10):
        grid = np.linspace(low, high, size)
        values = function(grid)
        best = values.argmax(axis=0)
        if size > 9:
            rises = np.diff(values, axis=0, prepend=-np.inf) > 1e-11 * values.max(axis=0)
            best = np.maximum(best, size - 1 - rises[::-1].argmax(axis=0))
        low, place, high = (_at(grid, np.clip(best + step, 0, size - 1)) for step in (-1, 0, 1))
    return place, _at(values, best)


def _at(values: Array, index: Array) -> Array:
    return np.take_along_axis(values, np.asarray(index, dtype=np.intp)[None], axis=0)[0]
