"""The global minimum of SURE over 0 ≤ s ≤ ∞. The notation is that of ``curve``.

SURE can have several local minima. ``grid`` gives a range that holds the best. From any point, h, h′, h″ and the bound
on h‴ then show how far h keeps its sign.

**Most rows settle at once.** Two steps of Halley's method lead to a root of h, or to s = ∞, and the bound shows that
SURE rises from there to both ends of the range.

**The others walk** through the range, by steps within which h cannot vanish. Such steps pass over no root, and close in
on each one as fast as Newton's method. The best root is compared with s = ∞.
"""

from functools import cached_property

import numpy as np

from sure_dist.families.ridge.curve import MAX_THIRD_DERIVATIVE, Spectrum, halley_step, measure, tuning_at
from sure_dist.families.ridge.grid import Grid, live_range, make_grid
from sure_dist.families.ridge.pooling import Pooling
from sure_dist.numerics.arrays import Array, Integers
from sure_dist.numerics.elementary import exp
from sure_dist.numerics.jit import kernel
from sure_dist.numerics.lanes import (
    PAIR,
    PART,
    WIDTH,
    Lanes,
    Mask,
    any_lane,
    fma,
    load,
    load_pair,
    load_part,
    maximum,
    minimum,
    select,
    splat,
    sqrt,
    store,
)
from sure_dist.numerics.products import multiply
from sure_dist.numerics.workspace import aligned_rows, borrowing

_ERROR = 1e-9  # A row settles only if its last step leaves less than this in log s. It leaves far less as a rule.
_MARGIN = 0.01  # The least distance over which SURE must be seen to rise. The last step is much shorter.
_NEAR = 1e-5  # From this near a root, a walk takes one step of Halley's method to it.
_STRIDE = 0.6  # The longest step of a walk. It sets the speed, and not the answer.
_TOGETHER = 4 * WIDTH  # Rows that go through each stage in turn, since a stage waits long on its divisions.


class Search:
    """The search for one set of positive ``eigenvalues``, between 1e-50 and 1e50."""

    def __init__(self, eigenvalues: Array) -> None:
        self.pooling = Pooling.of(eigenvalues)
        nodes, greatest = self.pooling.nodes, float(eigenvalues.max())
        counts = self.pooling.weights(np.ones((1, len(eigenvalues))))[0, :, 0].copy()
        self._spectrum = Spectrum(nodes, counts, greatest - nodes, greatest)
        self._grid = make_grid(self._spectrum, float(eigenvalues.min()))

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
        out, low, high = np.empty((3, len(weights) * WIDTH))
        _settle(weights, *self._spectrum, *self._grid, low, high, out)  # numba is slow to take a named tuple.
        if len(rows := np.flatnonzero(np.isnan(out[:count]))):
            _walk(weights, *self._spectrum, rows, low, high, out)
        return out[:count]


@borrowing
def _most_bend(bend: Lanes, reach: Lanes) -> Lanes:
    """Within ``reach`` of a point where h″ is ``bend``, h is under the convex parabola with this second derivative."""
    return maximum(fma(reach, MAX_THIRD_DERIVATIVE / 3, bend), 0.0)


@borrowing
def _ends_negative(h: Lanes, slope: Lanes, bend: Lanes, reach: Lanes) -> Mask:
    """Whether that parabola is below zero at ``reach``. If so, it stays there from where it first is."""
    reach = maximum(reach, _MARGIN)
    return fma(fma(0.5 * reach, _most_bend(bend, reach), slope), reach, h) < 0.0


@kernel
def _settle(
    weights: Array,
    nodes: Array,
    counts: Array,
    gaps: Array,
    greatest: float,
    points: Array,
    shares: Array,
    penalties: Array,
    slacks: Array,
    low: Array,
    high: Array,
    out: Array,
) -> None:
    """Fill in each row's range, and ŝ, or NaN where the row does not settle."""
    spectrum, grid = Spectrum(nodes, counts, gaps, greatest), Grid(points, shares, penalties, slacks)
    values, work = aligned_rows(len(penalties)), aligned_rows(5, _TOGETHER)
    ts, vs, hs, slopes, bends = work[0], work[1], work[2], work[3], work[4]
    for first in range(0, len(out), _TOGETHER):
        rows = min(_TOGETHER, len(out) - first)
        for at in range(0, rows, PAIR):
            if at % WIDTH == 0:
                multiply(shares, weights[(first + at) // WIDTH], values, penalties, True, None)
            start, end = live_range(grid, values, at % WIDTH)
            store(low, first + at, start)
            store(high, first + at, end)
            store(ts, at, 0.5 * (start + end))

        for turn in range(2):
            for at in range(0, rows, PAIR):
                t = load_pair(ts, at)
                if turn:
                    t += halley_step(load_pair(hs, at), load_pair(slopes, at), load_pair(bends, at))
                    t = minimum(maximum(t, load_pair(low, first + at)), load_pair(high, first + at))
                store(ts, at, t)
                store(vs, at, exp(t))
            for at in range(0, rows, PART):
                place = (first + at - at % WIDTH) * len(nodes) + at % WIDTH
                _, h, slope, bend = measure(spectrum, weights, place, load_part(vs, at))
                store(hs, at, h)
                store(slopes, at, slope)
                store(bends, at, bend)

        for at in range(0, rows, PAIR):
            t, h, slope, bend = load_pair(ts, at), load_pair(hs, at), load_pair(slopes, at), load_pair(bends, at)
            step = halley_step(h, slope, bend)
            at_root = abs(step * step * step) < _ERROR * slope * (1.0 - load_pair(vs, at))
            falls = _ends_negative(h, -slope, bend, t - load_pair(low, first + at))
            rises = _ends_negative(-h, -slope, -bend, load_pair(high, first + at) - t)
            settled = falls & ((at_root & rises) | ((t == 0.0) & (h < 0.0)))
            store(out, first + at, select(settled, tuning_at(spectrum, t + step), np.nan))


@borrowing
def _safe_step(h: Lanes, slope: Lanes, bend: Lanes) -> tuple[Mask, Lanes]:
    """Whether this is a root, and how soon h could reach zero if it bent all that it can. From a root, it leaves."""
    near = abs(h) <= _NEAR * (abs(slope) + _NEAR)
    sign = select(select(near, slope, h) < 0.0, 1.0, -1.0)
    height, closing, bend = select(near, 0.0, abs(h)), sign * slope, _most_bend(sign * bend, _STRIDE)
    root = sqrt(fma(closing, closing, 2.0 * bend * height))
    step = select(closing > 0.0, 2.0 * height, root - closing) / select(closing > 0.0, root + closing, bend)
    return near, maximum(minimum(step, _STRIDE) - select(near, 4 * _NEAR, 0.0), 0.5 * _NEAR)


@kernel
def _walk(
    weights: Array,
    nodes: Array,
    counts: Array,
    gaps: Array,
    greatest: float,
    rows: Integers,
    low: Array,
    high: Array,
    out: Array,
) -> None:
    """Fill in ŝ for these ``rows``, which are gathered ``WIDTH`` at a time."""
    spectrum, gathered = Spectrum(nodes, counts, gaps, greatest), aligned_rows(len(nodes))
    work = aligned_rows(4)
    for first in range(0, len(rows), WIDTH):
        for slot in range(WIDTH):
            row = rows[min(first + slot, len(rows) - 1)]
            work[0, slot], work[1, slot] = low[row], high[row]
            for node in range(len(nodes)):
                gathered[node, slot] = weights[np.uint64(row // WIDTH), node, np.uint64(row % WIDTH)]
        t, end = load(work, 0), load(work, WIDTH)
        best = least = splat(0.0)  # At s = ∞, SURE is the sum of the squares.
        for node in range(len(nodes)):
            least += load(gathered, node * WIDTH)

        working = t <= end
        while any_lane(working):
            store(work, 0, exp(t))
            for at in range(0, WIDTH, PART):
                found = measure(spectrum, gathered, at, load_part(work, at))
                for line in range(4):
                    store(work, line * WIDTH + at, found[line])
            sure, h, slope, bend = load(work, 0), load(work, WIDTH), load(work, 2 * WIDTH), load(work, 3 * WIDTH)
            near, step = _safe_step(h, slope, bend)
            root = t + minimum(maximum(halley_step(h, slope, bend), -_NEAR), _NEAR)
            better = working & near & (sure < least)
            best, least = select(better, root, best), select(better, sure, least)
            working = working & (t + step <= end) & (sure < np.inf)  # Data that overflow would crawl.
            t = select(working, t + step, t)

        store(work, 0, tuning_at(spectrum, best))
        for slot in range(min(WIDTH, len(rows) - first)):
            out[rows[first + slot]] = work[0, slot]
