"""Try every model of a list on ``WIDTH`` data sets at once, as a ``Plan`` lays out."""

from typing import Any

import numpy as np

from sure_dist.families.base import Tiles
from sure_dist.families.subsets.lists.plan import BLOCK, Plan
from sure_dist.families.subsets.search import anchor_penalty
from sure_dist.families.tiles import drawn
from sure_dist.numerics.arrays import Array, Integers
from sure_dist.numerics.jit import kernel
from sure_dist.numerics.lanes import PAIR, WIDTH, Lanes, fma, load, load_pair, minimum, select, splat, store
from sure_dist.numerics.workspace import aligned_lines, borrowing


class TreeScan:
    """For data of ``size`` coordinates. ``tunings`` and ``ranks`` are what a draw reports for each model."""

    def __init__(self, plan: Plan, size: int, tunings: Array, ranks: Array) -> None:
        steps, summed = plan.steps, size + 1 + BLOCK * (len(plan.bounds) - 1)
        lines = max(summed, steps["centre_line"].max() // WIDTH + 1), steps["level"].max() // WIDTH + 1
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
def _best_step(
    steps: np.ndarray,
    runs: Integers,
    lines: Array,
    centre_lines: Array,
    are_centres: bool,
    penalty: Array,
    gains: Array,
    crosses: Array,
) -> Lanes:
    """The step of least criterion. Each leaves |Py|² in ``gains``, and ⟨Py, y − centre⟩ in its line of ``crosses``."""
    least, best = splat(np.inf), splat(0)
    for number in range(len(steps)):
        step = steps[number]
        if step.uncle_line:
            inherited = load(lines, step.uncle_line) * step.uncle_factor
            coordinate = fma(load(lines, step.parent_line), step.parent_factor, inherited)
            store(lines, step.line, coordinate)
            if are_centres:
                store(centre_lines, step.centre_line, coordinate)
            error = coordinate - load(centre_lines, step.centre_line)
            store(crosses, number * WIDTH, fma(coordinate, error, load(crosses, step.parent * WIDTH)))
            gain = fma(coordinate, coordinate, load(gains, step.parent_level))
        else:
            gain = cross = splat(0.0)
            for k in range(np.uint64(step.start), np.uint64(step.stop)):
                coordinate = load(lines, runs[k])
                gain = fma(coordinate, coordinate, gain)
                cross = fma(coordinate, coordinate - load(centre_lines, runs[k]), cross)
            store(crosses, number * WIDTH, fma(cross, step.sign, load(crosses, step.parent * WIDTH)))
            gain = fma(gain, step.sign, load(gains, step.parent_level))
        store(gains, step.level, gain)
        cost = fma(load(penalty, 0), step.penalties, step.handicap) - gain
        best, least = select(cost < least, number, best), minimum(cost, least)
    return best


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
    lines, penalty, draws = aligned_lines(line_count), aligned_lines(1), noise.shape[1]
    centre_lines = aligned_lines(line_count) if draws else lines
    gains, crosses, zero_line = aligned_lines(level_count), aligned_lines(len(steps)), len(places) * WIDTH
    store(gains, 0, splat(0.0))
    store(crosses, 0, splat(0.0))
    store(lines, zero_line, splat(0.0))
    positions = np.empty((len(centres), WIDTH), np.int64)
    anchors, best, precisions = np.empty(WIDTH, np.uint64), np.empty(WIDTH, np.uint64), np.empty(WIDTH)
    for tile in range(len(centres)):
        store(precisions, 0, 1.0 / load(variances, tile * WIDTH))
        for draw in range(-1, draws):  # The centres go first.
            are_centres = draw < 0
            store(penalty, 0, load(centre_penalties, tile * WIDTH) if are_centres else splat(draw_penalty))
            for j in range(len(places)):
                centre = load(centres, (tile * centres.shape[1] + places[j]) * WIDTH)
                store(lines, j * WIDTH, centre if are_centres else drawn(centres, noise, tile, draw, places[j])[0])
            _sum_blocks(bounds, sources, factors, lines, zero_line)
            if are_centres and draws:
                for at in range(0, zero_line + (1 + BLOCK * (len(bounds) - 1)) * WIDTH, WIDTH):
                    store(centre_lines, at, load(lines, at))
            store(best, 0, _best_step(steps, runs, lines, centre_lines, are_centres, penalty, gains, crosses))
            if are_centres:
                for i in range(WIDTH):
                    anchors[i], positions[tile, i] = best[i], steps[best[i]].position
                continue
            for i in range(np.uint64(WIDTH)):
                chosen, anchor, here = best[i], anchors[i], np.uint64(draw)
                found[tile, here, 0, i], found[tile, here, 2, i] = tunings[chosen], ranks[chosen]
                cross = crosses[chosen * np.uint64(WIDTH) + i] - crosses[anchor * np.uint64(WIDTH) + i]
                found[tile, here, 1, i] = fma(cross, precisions[i], ranks[anchor] - ranks[chosen])
    return positions
