"""Try every model of a list on ``WIDTH`` data sets at once, as a ``Plan`` lays out.

The edf term needs ⟨Py, y − centre⟩ only for the models that win, so a second pass follows just the paths to those.
"""

from typing import Any

import numpy as np

from sure_dist.families.base import Tiles
from sure_dist.families.subsets.lists.plan import BLOCK, Plan
from sure_dist.families.subsets.search import anchor_penalty
from sure_dist.families.tiles import drawn
from sure_dist.numerics.arrays import Array, Integers
from sure_dist.numerics.jit import kernel
from sure_dist.numerics.lanes import (
    PAIR,
    WIDTH,
    Lanes,
    fma,
    load,
    load_pair,
    minimum,
    reinterpret,
    select,
    splat,
    store,
)
from sure_dist.numerics.workspace import aligned_lines, borrowing

_FOLLOWED = 32  # Up to this many steps stay followed from draw to draw, which is cheaper than finding them again.


class TreeScan:
    """For data of ``size`` coordinates. ``tunings`` and ``ranks`` are what a draw reports for each model."""

    def __init__(self, plan: Plan, size: int, tunings: Array, ranks: Array) -> None:
        steps, summed = plan.steps, size + 1 + BLOCK * (len(plan.bounds) - 1)
        lines = max(summed, steps["line"].max() // WIDTH + 1), steps["level"].max() // WIDTH + 1
        self._size = size
        self._given: tuple[Any, ...] = (*plan, tunings[steps["position"]], ranks[steps["position"]], *map(int, lines))

    def choose(self, y: Array, penalties: Array) -> Integers:
        """The position of the best model for the leading coordinates of each row of ``y``."""
        centres, penalties = _into_tiles(y, self._size), _into_tiles(penalties[:, None], 1)
        none = np.empty((len(centres), 0, self._size, WIDTH))
        best = _scan(centres, penalties, penalties, none, none, np.arange(self._size), 0.0, *self._given)
        return best.ravel()[: len(y)]

    def scan(self, tiles: Tiles, places: Integers, penalty: float) -> None:
        """Scan the coordinates at ``places``. The anchors come out on the way, so those in ``tiles`` are not read."""
        penalties = anchor_penalty(penalty, tiles.variances)
        _scan(tiles.centres, penalties, tiles.variances, tiles.noise, tiles.found, places, penalty, *self._given)


@kernel
def _into_tiles(y: Array, size: int) -> Array:
    """The first ``size`` values of each row, with a row in each lane. Idle lanes repeat the last."""
    out = np.empty((-(-len(y) // WIDTH), size, WIDTH))
    for tile in range(len(out)):
        for j in range(size):
            for i in range(WIDTH):
                out[tile, j, i] = y[np.uint64(min(tile * WIDTH + i, len(y) - 1)), j]
    return out


@borrowing
def _sum_blocks(bounds: Integers, sources: Integers, factors: Array, lines: Array, zero_line: int) -> None:
    for block in range(len(bounds) - 1):
        for part in range(0, WIDTH, PAIR):
            s0 = s1 = s2 = s3 = s4 = s5 = load_pair(lines, zero_line)
            for k in range(np.uint64(bounds[block]), np.uint64(bounds[block + 1])):
                values = load_pair(lines, sources[k] + part)
                s0, s1 = fma(factors[k, 0], values, s0), fma(factors[k, 1], values, s1)
                s2, s3 = fma(factors[k, 2], values, s2), fma(factors[k, 3], values, s3)
                s4, s5 = fma(factors[k, 4], values, s4), fma(factors[k, 5], values, s5)
            at = zero_line + (1 + block * BLOCK) * WIDTH + part
            store(lines, at, s0)
            store(lines, at + WIDTH, s1)
            store(lines, at + 2 * WIDTH, s2)
            store(lines, at + 3 * WIDTH, s3)
            store(lines, at + 4 * WIDTH, s4)
            store(lines, at + 5 * WIDTH, s5)


@borrowing
def _best_step(steps: np.ndarray, runs: Integers, lines: Array, penalty: Lanes, gains: Array, part: int) -> Lanes:
    """The step of least criterion, for a pair of registers. ``gains`` holds |Py|² at each level."""
    zero = load_pair(gains, 0)
    least, best = zero + np.inf, reinterpret(zero)
    for number in range(np.uint64(steps[0].first_heir)):
        step, own, squares = steps[number], zero, zero
        for k in range(np.uint64(step.start), np.uint64(step.stop)):
            own = load_pair(lines, runs[k] + part)
            squares = fma(own, own, squares)
        gain = fma(squares, step.sign, load_pair(gains, step.parent_level))
        store(gains, step.level, gain)
        if step.handicap < np.inf:
            least, best = _offer(least, best, step, number, penalty, gain)
        for child in range(np.uint64(step.first_heir), np.uint64(step.end_heir)):
            heir = steps[child]
            coordinate = fma(own, heir.parent_factor, load_pair(lines, heir.uncle_line + part) * heir.uncle_factor)
            store(lines, heir.line + part, coordinate)
            least, best = _offer(least, best, heir, child, penalty, fma(coordinate, coordinate, gain))
    return best


@borrowing
def _offer(least: Lanes, best: Lanes, step: Any, number: int, penalty: Lanes, gain: Lanes) -> tuple[Lanes, Lanes]:
    cost = fma(penalty, step.penalties, step.handicap) - gain
    return minimum(cost, least), select(cost < least, number, best)


@borrowing
def _follow(steps: np.ndarray, ends: np.ndarray, slots: Integers, followed: np.ndarray, count: int) -> int:
    """Add the paths to the ``ends`` to the ``count`` steps that are ``followed``, parents first. Returns the new count.

    The slot of a step is its place among those followed, or -1.
    """
    for end in ends:
        depth, number = 0, end
        while slots[number] < 0:
            depth, number = depth + 1, np.uint64(steps[number].parent)
        number = end
        for slot in range(count + depth - 1, count - 1, -1):
            followed[slot], slots[number], number = number, slot, np.uint64(steps[number].parent)
        count += depth
    return count


@borrowing
def _cross(
    steps: np.ndarray, runs: Integers, slots: Integers, followed: np.ndarray, lines: Array, centres: Array, out: Array
) -> None:
    """⟨Py, y − centre⟩ at each followed step, in the line of its slot."""
    for slot in range(1, len(followed)):
        step, cross = steps[followed[slot]], splat(0.0)
        for k in range(np.uint64(step.start), np.uint64(step.stop)):
            coordinate = load(lines, runs[k])
            cross = fma(coordinate, coordinate - load(centres, runs[k]), cross)
        store(out, slot * WIDTH, fma(cross, step.sign, load(out, slots[np.uint64(step.parent)] * WIDTH)))


@kernel
def _scan(
    centres: Array,
    centre_penalties: Array,
    variances: Array,
    noise: Array,
    found: Array,
    places: Integers,
    draw_penalty: float,
    bounds: Integers,
    sources: Integers,
    factors: Array,
    steps: np.ndarray,
    runs: Integers,
    tunings: Array,
    ranks: Array,
    line_count: int,
    level_count: int,
) -> Integers:
    """Return the position of each centre's best model, and fill in ``found`` for the draws with that as the anchor."""
    draw_lines, centre_lines = aligned_lines(line_count), aligned_lines(line_count)
    gains, crosses, zero_line = aligned_lines(level_count), aligned_lines(len(steps)), len(places) * WIDTH
    for zeros, at in ((gains, 0), (crosses, 0), (draw_lines, zero_line), (centre_lines, zero_line)):
        store(zeros, at, splat(0.0))
    positions = np.empty((len(centres), WIDTH), np.int64)
    anchors, best, precisions = np.empty(WIDTH, np.uint64), np.empty(WIDTH, np.uint64), np.empty(WIDTH)
    slots, followed = np.full(len(steps), -1), np.zeros(len(steps), np.uint64)
    slots[0], count = 0, 1
    for tile in range(len(centres)):
        store(precisions, 0, 1.0 / load(variances, tile * WIDTH))
        for draw in range(-1, noise.shape[1]):  # The centres go first.
            are_centres = draw < 0
            lines = centre_lines if are_centres else draw_lines
            for j in range(len(places)):
                centre = load(centres, (tile * centres.shape[1] + places[j]) * WIDTH)
                store(lines, j * WIDTH, centre if are_centres else drawn(centres, noise, tile, draw, places[j])[0])
            _sum_blocks(bounds, sources, factors, lines, zero_line)
            for part in range(0, WIDTH, PAIR):
                penalty = select(are_centres, load_pair(centre_penalties, tile * WIDTH + part), draw_penalty)
                store(best, part, _best_step(steps, runs, lines, penalty, gains, part))
            if are_centres:
                for i in range(WIDTH):
                    anchors[i], positions[tile, i] = best[i], steps[best[i]].position
                continue
            if count > _FOLLOWED:
                for slot in range(1, count):
                    slots[followed[slot]] = -1
                count = 1
            if count < len(steps):
                count = _follow(steps, best, slots, followed, _follow(steps, anchors, slots, followed, count))
            _cross(steps, runs, slots, followed[:count], lines, centre_lines, crosses)
            for i in range(np.uint64(WIDTH)):
                chosen, anchor, here = best[i], anchors[i], np.uint64(draw)
                found[tile, here, 0, i], found[tile, here, 2, i] = tunings[chosen], ranks[chosen]
                cross = crosses[np.uint64(slots[chosen] * WIDTH) + i] - crosses[np.uint64(slots[anchor] * WIDTH) + i]
                found[tile, here, 1, i] = fma(cross, precisions[i], ranks[anchor] - ranks[chosen])
    return positions
