"""The global minimum over 0 ≤ s ≤ ∞ of SURE(s) = Σ y_i² w_i² + 2 Σ u_i, where w_i = s/(e_i + s) and u_i = 1 - w_i.

SURE can have several local minima. Two bounds make sure that the best is found.

**Where it can be.** As a function of s², the first sum is concave and the second convex. So between two points of a
grid, SURE is at least the lower of its two values less a slack: how far the second sum sags under its chord, which
does not depend on the data. Cells whose bound is above the best value on the grid are ruled out.

**Every turning point in the rest.** In t = log s, the slope of SURE is 2(P - Q), with P = Σ y²w²u and Q = Σ wu. Write
E_P and E_Q for means weighted by the terms of those sums, and h = log(P/Q). Then

    h′ = 3 E_P u - 2 E_Q u,        h″ = 9 Var_P u - 3 E_P wu - 4 Var_Q u + 2 E_Q wu.

The range of u bounds h″ whatever the data, and so gives a step within which h cannot vanish. Such steps pass over no
root, and close in on each one as fast as Newton's method. The best root is compared with s = ∞. SURE falls at s = 0.
Far out, steps in x = 1/s are longer: x²·d²h/dx² = h″ + h′, which lies between -2.25 and 4 times (x·max e)².
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sure_dist.families.ridge.pooling import Pooling
from sure_dist.numerics.arrays import Array, Integers
from sure_dist.numerics.jit import kernel
from sure_dist.numerics.lanes import (
    PAIR,
    PART,
    WIDTH,
    Lanes,
    Mask,
    fma,
    load_pair,
    load_part,
    maximum,
    minimum,
    select,
    sqrt,
    store,
)
from sure_dist.numerics.products import multiply
from sure_dist.numerics.workspace import aligned_lines, aligned_rows, borrowing

_FINEST, _COARSEST = 0.2, 1.0  # Steps of the grid in log s. They set the speed, and not the answer.
_NEAR = 1e-5  # From this near a root in log s, one step of Newton's method ends the approach.
_FAR = 1e12  # Past this multiple of the largest eigenvalue, s counts as infinite.
_ROUNDING = 1e-9  # A generous bound on the relative error of a computed SURE.
_TOGETHER = 8 * WIDTH  # Rows that take their steps in turn, since each step waits long on its divisions.
_AT_ONCE = 4  # The grid has a multiple of this many rows, which ``multiply`` takes together.
_HALVINGS = 6  # Of a cell, towards the point where the penalty sags most. The slack is a bound after any number.


class Grid(NamedTuple):
    """Values of s that end with ∞, and for each: w² at every node, 2 Σ u in each lane, and the slack of its cell.

    ``shares`` and ``penalties`` have one more row. Its sum is the reciprocal of a bound on roots in the first cell.
    """

    points: Array
    shares: Array
    penalties: Array
    slacks: Array


class Walk(NamedTuple):
    """The registers of rows that are still at work, side by side. ``rows`` holds the first row of each.

    A row is at ``s``, where it finds ``sure``, ``h`` and its ``slope``, and goes ``onward`` until it passes ``end``.
    """

    rows: Integers
    s: Array
    end: Array
    sure: Array
    h: Array
    slope: Array
    onward: Array


class Best(NamedTuple):
    """For each row: the least SURE at a root so far, the s near that root, and h and h′ there."""

    sure: Array
    s: Array
    h: Array
    slope: Array


class Search:
    """The search for one set of positive ``eigenvalues``, between 1e-50 and 1e50."""

    def __init__(self, eigenvalues: Array) -> None:
        self.pooling = Pooling.of(eigenvalues)
        self._counts = self.pooling.weights(np.ones((1, len(eigenvalues))))[0, :, 0].copy()
        self._range = float(eigenvalues.min()), float(eigenvalues.max())
        self._grid = _make_grid(self.pooling.nodes, self._counts, *self._range)

    def minimiser(self, y: Array) -> Array:
        """ŝ for each row."""
        return self._minimiser(self.pooling.weights(y), len(y))

    def minimiser_in_tiles(self, centres: Array, noise: Array) -> Array:
        """ŝ for each tile, step and lane, end to end."""
        weights = self.pooling.weights_of_tiles(centres, noise, self._table)
        return self._minimiser(weights, len(weights) * WIDTH)

    @cached_property
    def _table(self) -> Array:
        return self.pooling.table()

    def _minimiser(self, weights: Array, count: int) -> Array:
        out = np.empty(len(weights) * WIDTH)[:count]  # The last rows are written a whole register at a time.
        _minimise(weights, self.pooling.nodes, self._counts, *self._grid, *self._range, out)
        return out


def _make_grid(nodes: Array, counts: Array, least: float, greatest: float) -> Grid:
    # The slack of a cell goes as Q times its squared width, so cells are wide where Q is small.
    logs = np.arange(math.log(least / 20), math.log(greatest * 1000), _FINEST)
    u = nodes / (nodes + np.exp(logs)[:, None])
    bend = np.maximum((u * (1 - u) * counts).sum(axis=1), 0)
    cells = np.cumsum(np.maximum(np.sqrt(bend / bend.max()), _FINEST / _COARSEST))
    size = _AT_ONCE * math.ceil(cells[-1] / _AT_ONCE)
    points = np.exp(np.interp(np.linspace(cells[0], cells[-1], size - 2), cells, logs))

    penalties = _penalty(nodes, counts, points)[0]
    slacks = np.r_[0, _sags(nodes, counts, points), penalties[-1]]
    # In the first cell u is at least ``shrunk``, so P ≤ s² Σ y²/e² and Q ≥ s·shrunk² Σ 1/e. At a root P = Q.
    shrunk = least / (least + points[0])
    first_cell = 1 / (nodes**2 * shrunk**2 * (counts / nodes).sum())
    shares = np.vstack([(points[:, None] / (nodes + points[:, None])) ** 2, np.ones(len(nodes)), first_cell])
    return Grid(np.r_[points, np.inf], shares, np.r_[penalties, 0, 0][:, None].repeat(WIDTH, axis=1), slacks)


def _penalty(nodes: Array, counts: Array, s: Array) -> tuple[Array, Array]:
    """2 Σ u at each s, and its derivative in s²."""
    u = nodes / (nodes + s[:, None])
    return 2 * (u * counts).sum(axis=1), -(u * u / nodes * counts).sum(axis=1) / s


def _sags(nodes: Array, counts: Array, points: Array) -> Array:
    """For each cell between ``points``, a bound on how far the penalty lies under its chord in s².

    The penalty is convex, so it is above any tangent. The one that is nearly parallel to the chord is the closest.
    """
    penalties, squares = _penalty(nodes, counts, points)[0], points**2
    chords, low, high = np.diff(penalties) / np.diff(squares), points[:-1], points[1:]
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        height, slope = _penalty(nodes, counts, middle)
        low, high = np.where(slope < chords, (middle, high), (low, middle))
    left, right = (height + slope * (ends - middle**2) for ends in (squares[:-1], squares[1:]))
    return np.maximum(penalties[:-1] - left, penalties[1:] - right)


@borrowing
def _like(part: Lanes, value: float) -> Lanes:
    """``value`` in as many lanes as ``part`` has."""
    return select(True, value, part)


@borrowing
def _live_range(grid: Grid, values: Array, lane: int) -> tuple[Lanes, Lanes]:
    """From the first cell to the last in which SURE may be as low as on the grid, for one register of rows."""
    points, before = grid.points, load_part(values, lane)
    lowest = other = before
    for at in range(1, len(points), 2):  # The count is odd. Two minima halve the wait on the one before.
        lowest = minimum(lowest, load_part(values, at * WIDTH + lane))
        other = minimum(other, load_part(values, (at + 1) * WIDTH + lane))
    ceiling = minimum(lowest, other) * (1 + _ROUNDING)

    earliest = 1.0 / load_part(values, len(points) * WIDTH + lane)
    live = earliest < points[0]
    low, high = select(live, earliest, np.inf), select(live, points[0], 0.0)
    for at in range(1, len(points)):
        value, cell = load_part(values, at * WIDTH + lane), np.uint64(at)
        live = minimum(before, value) - grid.slacks[cell] <= ceiling
        low, high = minimum(low, select(live, points[np.uint64(at - 1)], np.inf)), select(live, points[cell], high)
        before = value
    return low, high


@borrowing
def _set_out(grid: Grid, values: Array, row: int, greatest: float, walk: Walk, best: Best) -> None:
    """Put one register of rows at the start of its live range, with s = ∞ as the best so far."""
    s, high = _live_range(grid, values, row % WIDTH)
    store(walk.s, row, s)
    store(walk.end, row, select(s > 0.0, minimum(high, _FAR * greatest), -1.0))
    store(best.sure, row, load_part(values, (len(grid.points) - 1) * WIDTH + row % WIDTH))
    store(best.s, row, _like(s, np.inf))
    store(best.h, row, _like(s, 0.0))
    store(best.slope, row, _like(s, 1.0))


@borrowing
def _measure(weights: Array, start: int, nodes: Array, counts: Array, s: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """SURE; h, a little nearer to zero than it is and exact to second order there; and h′."""
    # The sums that are named kept have a further factor u.
    error = df = p = q = p_kept = q_kept = _like(s, 0.0)
    for node in range(len(nodes)):
        inverse = 1.0 / (s + nodes[node])
        w, u = s * inverse, nodes[node] * inverse
        error_term, df_term = load_part(weights, start + node * WIDTH) * w * w, counts[node] * u
        p_term, q_term = error_term * u, df_term * w
        error, df, p, q = error + error_term, df + df_term, p + p_term, q + q_term
        p_kept, q_kept = fma(p_term, u, p_kept), fma(q_term, u, q_kept)
    return fma(2.0, df, error), 2.0 * (p - q) / (p + q), 3.0 * p_kept / maximum(p, 1e-300) - 2.0 * q_kept / q


@borrowing
def _safe_step(height: Lanes, closing: Lanes, bend: Lanes) -> tuple[Lanes, Lanes]:
    """The step δ ≥ 0 at which height - closing·δ - bend·δ²/2 reaches zero, as a numerator and a denominator."""
    reach = sqrt(fma(closing, closing, 2.0 * bend * height))
    return select(closing > 0.0, 2.0 * height, reach - closing), select(closing > 0.0, reach + closing, bend)


@borrowing
def _step(s: Lanes, h: Lanes, slope: Lanes, greatest: float, upward: float, downward: float) -> tuple[Mask, Lanes]:
    """Whether s is at a root, and where h would first reach zero if it bent all that it can. From a root, it leaves."""
    ratio = minimum(greatest / s, 1e9)  # Against overflow. Long before this, the step in log s is longer.
    near = abs(h) <= _NEAR * fma(minimum(ratio * ratio, 1.0), _NEAR, abs(slope))
    below = select(near, slope, h) < 0.0
    height, closing = select(near, 0.0, abs(h)), select(below, slope, -slope)
    bend_in_log, bend_in_x = select(below, upward, downward), select(below, 4.0, 2.25) * ratio * ratio
    top, bottom = _safe_step(height, closing, minimum(bend_in_x, bend_in_log))
    top = maximum(fma(select(near, -4 * _NEAR, 0.0), bottom, top), 0.5 * _NEAR * bottom)
    # A step δ in x multiplies s by 1 + δ/(1 - δ), and one in log s by no less than the start of exp's series.
    in_x = bend_in_x < bend_in_log
    step = top / select(in_x, maximum(bottom - top, 1e-3 / _FAR * bottom), bottom)
    return near, s * fma(step, select(in_x, 1.0, fma(step, fma(step, 1 / 6, 0.5), 1.0)), 1.0)


@borrowing
def _step_all(walk: Walk, count: int, greatest: float, upward: float, downward: float) -> None:
    """Fill in ``walk.onward`` for ``count`` registers. SURE becomes ∞ where a row is not at a root."""
    for at in range(0, count * PART, PAIR):
        s, h, slope = load_pair(walk.s, at), load_pair(walk.h, at), load_pair(walk.slope, at)
        near, onward = _step(s, h, slope, greatest, upward, downward)
        working = s <= load_pair(walk.end, at)
        store(walk.sure, at, select(working & near, load_pair(walk.sure, at), np.inf))
        store(walk.onward, at, select(working, onward, s))


@borrowing
def _move_on(walk: Walk, count: int, best: Best) -> int:
    """Note the better roots, move onward, and drop the registers that have finished. Returns how many are left."""
    left = 0
    for turn in range(count):
        row, at, busy = walk.rows[turn], turn * PART, False
        better = load_part(walk.sure, at) < load_part(best.sure, row)
        for kept, found in ((best.sure, walk.sure), (best.s, walk.s), (best.h, walk.h), (best.slope, walk.slope)):
            store(kept, row, select(better, load_part(found, at), load_part(kept, row)))
        for lane in range(PART):
            busy |= walk.onward[np.uint64(at + lane)] <= walk.end[np.uint64(at + lane)]
        store(walk.s, left * PART, load_part(walk.onward, at))
        store(walk.end, left * PART, load_part(walk.end, at))
        walk.rows[left], left = row, left + busy
    return left


@kernel
def _minimise(
    weights: Array,
    nodes: Array,
    counts: Array,
    points: Array,
    shares: Array,
    penalties: Array,
    slacks: Array,
    least: float,
    greatest: float,
    out: Array,
) -> None:
    """Fill ``out`` with ŝ. Each node stands for its ``counts`` of the eigenvalues from ``least`` to ``greatest``."""
    grid = Grid(points, shares, penalties, slacks)  # numba is slow to take a named tuple from Python.
    variance = math.tanh(math.log(greatest / least) / 4) ** 2 / 4  # The most that u can have, at any s.
    upward, downward = 9 * variance + 2 / 4, 4 * variance + 3 / 4  # Bounds on h″ and on -h″.
    values, room = aligned_rows(len(penalties)), aligned_lines(10 * _TOGETHER // WIDTH)
    room[:] = 1.0  # A pair may reach into a register that is not in use.
    line = room[: 10 * _TOGETHER].reshape(10, _TOGETHER)
    walk = Walk(np.empty(_TOGETHER // PART, np.int64), line[0], line[1], line[2], line[3], line[4], line[5])
    best = Best(line[6], line[7], line[8], line[9])
    for first in range(0, len(out), _TOGETHER):
        rows, count = min(_TOGETHER, len(out) - first), 0
        for row in range(0, rows, PART):
            if row % WIDTH == 0:
                multiply(shares, weights[(first + row) // WIDTH], values, penalties, True, None)
            _set_out(grid, values, row, greatest, walk, best)
            walk.rows[count], count = row, count + 1

        while count:
            for turn in range(count):
                row, at = walk.rows[turn], turn * PART
                start = (first + row - row % WIDTH) * len(nodes) + row % WIDTH
                sure, h, slope = _measure(weights, start, nodes, counts, load_part(walk.s, at))
                store(walk.sure, at, sure)
                store(walk.h, at, h)
                store(walk.slope, at, slope)
            _step_all(walk, count, greatest, upward, downward)
            count = _move_on(walk, count, best)

        for row in range(0, rows, PART):
            newton = minimum(maximum(-load_part(best.h, row) / load_part(best.slope, row), -_NEAR), _NEAR)
            store(out, first + row, load_part(best.s, row) * (1.0 + newton))
