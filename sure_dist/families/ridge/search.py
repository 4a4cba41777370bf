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
from sure_dist.numerics.arrays import Array
from sure_dist.numerics.jit import inline, kernel
from sure_dist.numerics.lanes import (
    WIDTH,
    Lanes,
    Mask,
    any_lane,
    fma,
    lane_numbers,
    load,
    maximum,
    minimum,
    select,
    splat,
    sqrt,
    store,
    store_first,
)

_FINEST, _COARSEST = 0.2, 1.0  # Steps of the grid in log s. They set the speed, and not the answer.
_NEAR = 1e-5  # From this near a root in log s, one step of Newton's method ends the approach.
_FAR = 1e12  # Past this multiple of the largest eigenvalue, s counts as infinite.
_ROUNDING = 1e-9  # A generous bound on the relative error of a computed SURE.
_TOGETHER = 8  # Blocks of rows that take their steps in turn, since each step waits long on its divisions.
_AT_ONCE = 4  # Grid points that share one pass over the nodes.


class Grid(NamedTuple):
    """Values of s that end with ∞, and for each: w² at every node, 2 Σ u, and the slack of the cell that it ends."""

    points: Array
    shares: Array
    penalties: Array
    slacks: Array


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
        out = np.empty(count)
        _minimise(weights, self.pooling.nodes, self._counts, *self._grid, *self._range, out)
        return out


def _make_grid(nodes: Array, counts: Array, least: float, greatest: float) -> Grid:
    def kept(points: Array) -> Array:
        return nodes / (nodes + points[:, None])

    # The slack of a cell goes as Q times its squared width, so cells are wide where Q is small.
    logs = np.arange(math.log(least / 20), math.log(greatest * 1000), _FINEST)
    u = kept(np.exp(logs))
    bend = np.maximum((u * (1 - u) * counts).sum(axis=1), 0)
    cells = np.cumsum(np.maximum(np.sqrt(bend / bend.max()), _FINEST / _COARSEST))
    size = _AT_ONCE * math.ceil(cells[-1] / _AT_ONCE)
    points = np.exp(np.interp(np.linspace(cells[0], cells[-1], size - 1), cells, logs))

    u = kept(points)
    penalties, slopes = 2 * (u * counts).sum(axis=1), -(u * u / nodes * counts).sum(axis=1) / points
    # A convex function is above its tangents at both ends, which meet under the chord at no more than this depth.
    widths = np.diff(points**2)
    chords = np.diff(penalties) / widths
    before, after = np.maximum(chords - slopes[:-1], 1e-150), np.maximum(slopes[1:] - chords, 1e-150)
    slacks = np.r_[0, widths / (1 / before + 1 / after), penalties[-1]]
    shares = np.vstack([(points[:, None] / (nodes + points[:, None])) ** 2, np.ones(len(nodes))])
    return Grid(np.r_[points, np.inf], shares, np.r_[penalties, 0], slacks)


@inline
def _on_grid(weights: Array, start: int, grid: Grid, values: Array) -> Lanes:
    """Fill ``values`` with SURE at the grid's points, and return the least."""
    shares, penalties, lowest = grid.shares, grid.penalties, splat(np.inf)
    for at in range(0, len(penalties), _AT_ONCE):
        a, b, c, d = splat(penalties[at]), splat(penalties[at + 1]), splat(penalties[at + 2]), splat(penalties[at + 3])
        for node in range(shares.shape[1]):
            weight = load(weights, start + node * WIDTH)
            a, b = fma(weight, shares[at, node], a), fma(weight, shares[at + 1, node], b)
            c, d = fma(weight, shares[at + 2, node], c), fma(weight, shares[at + 3, node], d)
        store(values, at * WIDTH, a)
        store(values, (at + 1) * WIDTH, b)
        store(values, (at + 2) * WIDTH, c)
        store(values, (at + 3) * WIDTH, d)
        lowest = minimum(lowest, minimum(minimum(a, b), minimum(c, d)))
    return lowest


@inline
def _live_range(grid: Grid, values: Array, ceiling: Lanes, earliest: Lanes) -> tuple[Lanes, Lanes]:
    """From the first cell to the last in which SURE may be under ``ceiling``. No root is before ``earliest``."""
    points, before = grid.points, load(values, 0)
    live = earliest < points[0]
    low, high = select(live, earliest, np.inf), select(live, points[0], 0.0)
    for at in range(1, len(points)):
        value = load(values, at * WIDTH)
        live = minimum(before, value) - grid.slacks[at] <= ceiling
        low, high = select(live, minimum(low, points[at - 1]), low), select(live, points[at], high)
        before = value
    return low, high


@inline
def _earliest_root(weights: Array, start: int, nodes: Array, counts: Array, shrunk: float) -> Lanes:
    """A bound on any root in the grid's first cell, where u ≥ ``shrunk``: P ≤ s² Σ y²/e² and Q ≥ s·shrunk² Σ 1/e."""
    p, q = splat(0.0), 0.0
    for node in range(len(nodes)):
        inverse = 1 / nodes[node]
        p, q = fma(load(weights, start + node * WIDTH), inverse * inverse, p), fma(counts[node], inverse, q)
    return shrunk * shrunk * q / p


@inline
def _measure(weights: Array, start: int, nodes: Array, counts: Array, s: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """SURE; h, a little nearer to zero than it is and exact to second order there; and h′."""
    error = df = p = q = p_kept = q_kept = splat(0.0)
    for node in range(len(nodes)):
        inverse = 1.0 / (s + nodes[node])
        w, u = s * inverse, nodes[node] * inverse
        error_term, df_term = load(weights, start + node * WIDTH) * w * w, counts[node] * u
        p_term, q_term = error_term * u, df_term * w
        error, df, p, q = error + error_term, df + df_term, p + p_term, q + q_term
        p_kept, q_kept = fma(p_term, u, p_kept), fma(q_term, u, q_kept)
    return fma(2.0, df, error), 2.0 * (p - q) / (p + q), 3.0 * p_kept / maximum(p, 1e-300) - 2.0 * q_kept / q


@inline
def _safe_step(height: Lanes, closing: Lanes, bend: Lanes) -> Lanes:
    """The step δ ≥ 0 at which height - closing·δ - bend·δ²/2 reaches zero."""
    reach = sqrt(fma(closing, closing, 2.0 * bend * height))
    return select(closing > 0.0, 2.0 * height, reach - closing) / select(closing > 0.0, reach + closing, bend)


@inline
def _step(s: Lanes, h: Lanes, slope: Lanes, greatest: float, upward: float, downward: float) -> tuple[Mask, Lanes]:
    """Whether s is at a root, and where h would first reach zero if it bent all that it can. From a root, it leaves."""
    ratio = minimum(greatest / s, 1e9)  # Against overflow. Long before this, the step in log s is longer.
    near = abs(h) <= _NEAR * fma(minimum(ratio * ratio, 1.0), _NEAR, abs(slope))
    below = select(near, slope, h) < 0.0
    height, closing = select(near, 0.0, abs(h)), select(below, slope, -slope)
    bend_in_log, bend_in_x = select(below, upward, downward), select(below, 4.0, 2.25) * ratio * ratio
    step = _safe_step(height, closing, minimum(bend_in_x, bend_in_log)) - select(near, 4 * _NEAR, 0.0)
    step = maximum(step, 0.5 * _NEAR)
    by_log = fma(step, fma(step, fma(step, 1 / 6, 0.5), 1.0), 1.0)
    return near, select(bend_in_x < bend_in_log, s / maximum(1.0 - step, 1e-3 / _FAR), s * by_log)


@inline
def _keep(state: Array, block: int, values: tuple[Lanes, ...]) -> None:
    for k in range(4):
        store(state, (4 * block + k) * WIDTH, values[k])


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
    grid = Grid(points, shares, penalties, slacks)  # numba is slow to take a named tuple from Python.
    values, last = np.empty((len(grid.points), WIDTH)), len(grid.points) - 1
    variance = math.tanh(math.log(greatest / least) / 4) ** 2 / 4  # The most that u can have, at any s.
    upward, downward = 9 * variance + 2 / 4, 4 * variance + 3 / 4  # Bounds on h″ and on -h″.
    state, active = np.empty((_TOGETHER, 4, WIDTH)), np.empty(_TOGETHER, np.int64)
    for first in range(0, len(weights), _TOGETHER):
        count = min(_TOGETHER, len(weights) - first)
        for block in range(count):
            start = (first + block) * WIDTH * len(nodes)
            lowest = _on_grid(weights, start, grid, values)
            earliest = _earliest_root(weights, start, nodes, counts, least / (least + grid.points[0]))
            s, high = _live_range(grid, values, lowest * (1 + _ROUNDING), earliest)
            # A lane is at work while s ≤ high.
            high = select(s > 0.0, minimum(high, _FAR * greatest), -1.0)
            _keep(state, block, (s, high, load(values, last * WIDTH), splat(np.inf)))
            active[block] = block
        while count:
            waiting, count = count, 0
            for turn in range(waiting):
                block = active[turn]
                at, start = block * 4 * WIDTH, (first + block) * WIDTH * len(nodes)
                s, high = load(state, at), load(state, at + WIDTH)
                best, best_s = load(state, at + 2 * WIDTH), load(state, at + 3 * WIDTH)
                sure, h, slope = _measure(weights, start, nodes, counts, s)
                near, onward = _step(s, h, slope, greatest, upward, downward)
                better = (s <= high) & near & (sure < best)
                newton = minimum(maximum(-h / slope, -_NEAR), _NEAR)
                best, best_s = select(better, sure, best), select(better, fma(s, newton, s), best_s)
                s = select(s <= high, onward, s)
                _keep(state, block, (s, high, best, best_s))
                store_first(out, (first + block) * WIDTH, len(out) - (first + block) * WIDTH, best_s)
                active[count] = block
                count += any_lane((s <= high) & (lane_numbers() < len(out) - (first + block) * WIDTH))
