"""Where the global minimum of SURE can be, from its values on a grid in t. The notation is that of ``curve``.

As a function of v², the sum Σ y²w² is concave, so between two points of the grid it is above its chord. The penalty
2 Σ u is convex, so it is above its tangents at both. Hence SURE is above a line with one corner, which lies under the
chord of SURE by a slack that does not depend on the data. A cell is ruled out if its corner is above the grid's best.

The first cell reaches down to s = 0, where SURE falls. There every ρ is nearly 1, which all but fixes the root of h.
"""

import math
from typing import NamedTuple

import numpy as np

from sure_dist.families.ridge.curve import Spectrum
from sure_dist.numerics.arrays import Array
from sure_dist.numerics.elementary import log
from sure_dist.numerics.lanes import WIDTH, Lanes, fma, load_pair, minimum, select
from sure_dist.numerics.workspace import borrowing

# These set the speed, and not the answer.
_STEP = 0.25  # The widest that a cell may be.
_FIRST = 1 / 8  # The first point is near this multiple of the least eigenvalue.
CORNER = 0.4  # How far along a cell its corner is, in v². The tangents cross near there.

_AT_ONCE = 4  # The grid has a multiple of this many rows, which ``multiply`` takes together.
_ROUNDING = 1e-9  # A generous bound on the relative error of a computed SURE.
_SHRUNK = 1 / (1 + _FIRST)  # The least that ρ can be in the first cell.
_FIRST_RANGE = -5 * math.log(_SHRUNK)


class Grid(NamedTuple):
    """Values of t that end with 0, and for each: w² at every node, 2 Σ u in each lane, and the slack of the next cell.

    ``shares`` and ``penalties`` have one more row. Its sum is 1/v at a point that no root in the first cell is below.
    """

    points: Array
    shares: Array
    penalties: Array
    slacks: Array


def make_grid(spectrum: Spectrum, least: float) -> Grid:
    nodes, counts, gaps, greatest = spectrum
    first = math.log(_FIRST * least / greatest)
    points = np.linspace(first, 0, _AT_ONCE * math.ceil((2 - first / _STEP) / _AT_ONCE) - 1)
    v = np.exp(points)
    inverses = 1 / (nodes + gaps * v[:, None])
    penalties = 2 * (1 - v) * (counts * nodes * inverses).sum(axis=1)
    slopes, widths = -greatest * (counts * nodes * inverses**2).sum(axis=1) / v, np.diff(v * v)
    falls = np.diff(penalties)
    slacks = np.maximum(CORNER * (falls - slopes[:-1] * widths), (1 - CORNER) * (slopes[1:] * widths - falls))
    # At a root P = Q, so v·greatest·Σ y²ρ³/e² = Σ ρ²/e.
    first_cell = greatest / (nodes**2 * _SHRUNK**2 * (counts / nodes).sum())
    shares = np.vstack([(greatest * v[:, None] * inverses) ** 2, first_cell])
    return Grid(points, shares, np.r_[penalties, 0][:, None].repeat(WIDTH, axis=1), slacks)


@borrowing
def live_range(grid: Grid, values: Array, lane: int) -> tuple[Lanes, Lanes]:
    """The least and the greatest t at which the minimum may be, for a pair of registers of the grid's sums."""
    points, before = grid.points, load_pair(values, lane)
    lowest = other = before
    for at in range(1, len(points), 2):  # The count is odd. Two minima halve the wait on the one before.
        lowest = minimum(lowest, load_pair(values, at * WIDTH + lane))
        other = minimum(other, load_pair(values, (at + 1) * WIDTH + lane))
    ceiling = minimum(lowest, other) * (1 + _ROUNDING)

    earliest = -log(load_pair(values, len(points) * WIDTH + lane))
    live = earliest < points[0]
    low, high = select(live, earliest, 0.0), select(live, minimum(earliest + _FIRST_RANGE, points[0]), 0.0)
    for cell in range(len(points) - 1):
        value = load_pair(values, (cell + 1) * WIDTH + lane)
        live = fma(CORNER, value - before, before) - grid.slacks[cell] <= ceiling
        low, high = select(live, minimum(low, points[cell]), low), select(live, points[np.uint64(cell + 1)], high)
        before = value
    return low, select(before <= ceiling, 0.0, high)  # At s = ∞, SURE may be least without a corner below it.
