"""Try every model of a list on ``WIDTH`` data sets at once, as a ``Plan`` lays out."""

from typing import Any

import numpy as np

from sure_dist.families.base import Tiles
from sure_dist.families.subsets.lists.plan import BLOCK, Plan
from sure_dist.families.subsets.lists.stretches import in_pieces, measure, one_stretch
from sure_dist.families.subsets.lists.winners import (
    FEW_STEPS,
    cross_by_bits,
    cross_by_paths,
    follow,
    kept_bits,
    report,
    report_every_step,
)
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


class TreeScan:
    """For the coordinates at ``places`` in a row. ``tunings`` and ``ranks`` are what a draw reports for each model."""

    def __init__(self, plan: Plan, places: Integers, tunings: Array, ranks: Array) -> None:
        size, bits = len(places), kept_bits(plan, len(places))
        self._size, self.needs_anchors = int(places.max(initial=-1)) + 1, len(bits) > 0
        plan, pieces = in_pieces(plan, size) if len(bits) else (plan, one_stretch(size))
        steps, summed = plan.steps, pieces.stretch + len(pieces.bounds) + BLOCK * (len(plan.bounds) - 1)
        lines = max(summed, steps["line"].max() // WIDTH + 1), steps["level"].max() // WIDTH + 1
        scored, model_steps = np.flatnonzero(steps["handicap"] < np.inf), np.zeros(len(ranks), np.int64)
        model_steps[steps["position"][scored]] = scored
        reports = tunings[steps["position"]], ranks[steps["position"]]
        self._given: tuple[Any, ...] = (places, *plan, *pieces, bits, model_steps, *reports, *map(int, lines))

    def choose(self, y: Array, penalties: Array) -> Integers:
        """The position of the best model for each row of ``y``."""
        centres, penalties = _into_tiles(y, self._size), _into_tiles(penalties[:, None], 1)
        none = np.empty((len(centres), 0, self._size, WIDTH))
        return _scan(centres, centres, penalties, none, none, penalties, 0.0, *self._given).ravel()[: len(y)]

    def scan(self, tiles: Tiles, penalty: float) -> None:
        """The anchors in ``tiles`` are read only if it ``needs_anchors``. Otherwise they come out on the way."""
        penalties = tiles.variances if self.needs_anchors else anchor_penalty(penalty, tiles.variances)
        _scan(*tiles, penalties, penalty, *self._given)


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
def _sum_blocks(bounds: Integers, sources: Integers, factors: Array, lines: Array, base: int, zero_line: int) -> None:
    for block in range(len(bounds) - 1):
        for part in range(base, base + WIDTH, PAIR):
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
    """The step of least criterion, for a pair of registers at the offset ``part``. ``gains`` has |Py|² by level."""
    zero = load_pair(gains, 0)
    least, best = zero + np.inf, reinterpret(zero)
    for number in range(np.uint64(steps[0].first_heir)):
        step = steps[number]
        own = load_pair(lines, step.line + part)
        squares = own * own
        for k in range(np.uint64(step.start + 1), np.uint64(step.stop)):
            other = load_pair(lines, runs[k - np.uint64(1)] + part)
            squares = fma(other, other, squares)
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


@kernel
def _scan(
    centres: Array,
    anchors: Array,
    variances: Array,
    noise: Array,
    found: Array,
    centre_penalties: Array,
    draw_penalty: float,
    places: Integers,
    bounds: Integers,
    sources: Integers,
    factors: Array,
    steps: np.ndarray,
    runs: Integers,
    stretch: int,
    first_pieces: Integers,
    piece_bounds: Integers,
    members: Integers,
    bits: np.ndarray,
    model_steps: Integers,
    tunings: Array,
    ranks: Array,
    line_count: int,
    level_count: int,
) -> Integers:
    """Fill in ``found`` for the draws. If there are none, return the position of each centre's best model.

    Paths need the lines of the centres too, which lie after those of the draw. Bits need only the ``anchors``.
    """
    (tiles, dimension, _), draws, by_bits = centres.shape, noise.shape[1], len(bits) > 0
    centres_at, zero_line = 0 if by_bits else line_count * WIDTH, stretch * WIDTH
    lines, gains = aligned_lines(line_count + centres_at // WIDTH), aligned_lines(level_count)
    crosses, precisions, ends = aligned_lines(len(steps)), aligned_lines(1), aligned_lines(4).view(np.uint64)
    for zeros, at in ((gains, 0), (crosses, 0), (lines, zero_line), (lines, centres_at + zero_line)):
        store(zeros, at, splat(0.0))
    positions = np.empty((tiles, WIDTH), np.int64)
    slots, followed = np.full(len(steps), -1), np.zeros(len(steps), np.uint64)
    slots[0], count, anchored = 0, 1, by_bits and draws > 0
    for tile in range(tiles):
        store(precisions, 0, 1.0 / load(variances, tile * WIDTH))
        for i in range(WIDTH if anchored else 0):
            ends[WIDTH + i] = model_steps[np.uint64(anchors[tile, 0, i])]
        for draw in range(0 if anchored else -1, draws):  # The centres go first.
            are_centres, row = draw < 0, tile * draws + draw
            base = centres_at if are_centres else 0
            for s in range(len(first_pieces) - 1):
                for j in range(min(stretch, len(places) - s * stretch)):
                    place = places[np.uint64(s * stretch + j)]
                    y = load(centres, (tile * dimension + place) * WIDTH)
                    store(lines, base + j * WIDTH, y if are_centres else drawn(centres, noise, tile, draw, place)[0])
                measure(piece_bounds, members, first_pieces[s], first_pieces[s + 1], lines, zero_line + WIDTH)
            _sum_blocks(bounds, sources, factors, lines, base, zero_line)
            for part in range(0, WIDTH, PAIR):
                penalty = select(are_centres, load_pair(centre_penalties, tile * WIDTH + part), draw_penalty)
                store(ends, are_centres * WIDTH + part, _best_step(steps, runs, lines, penalty, gains, base + part))
            if are_centres:
                for i in range(0 if draws else WIDTH):
                    positions[tile, i] = steps[ends[WIDTH + i]].position
                continue
            at = row * 3 * WIDTH
            if by_bits:
                offsets = tile * dimension * WIDTH, row * dimension * WIDTH
                cross_by_bits(bits, ends, places, centres, noise, offsets, crosses)
            elif len(steps) <= FEW_STEPS:
                report_every_step(steps, runs, tunings, ranks, ends, lines, centres_at, crosses, precisions, found, at)
                continue
            else:
                count = follow(steps, ends, draw == 0, slots, followed, count)
                cross_by_paths(steps, runs, ends, slots, followed, count, lines, centres_at, crosses)
            report(tunings, ranks, ends, crosses, precisions, found, at)
    return positions
