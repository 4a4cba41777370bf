"""Soft thresholding of Gaussian draws about a centre, one to a lane, that leave most of its zeros undrawn.

The zeros, or nulls, arrive largest first, until a lower threshold is out of the question. The other coordinates are all
drawn, sorted by a network and merged with them. docs/shortcuts.md explains the method.
"""

import math

import numpy as np

from sure_dist.families.threshold.formulas import add_terms, best_of_sorted
from sure_dist.families.threshold.nulls import Centre, draw_nulls
from sure_dist.families.threshold.stopping import Pauses, gap_memory, plan_pauses
from sure_dist.numerics.arrays import Array, Flags, Integers
from sure_dist.numerics.bulk import NORMAL_LINES, PARKING, fill_normals
from sure_dist.numerics.jit import inline, kernel
from sure_dist.numerics.keys import Key
from sure_dist.numerics.lanes import (
    WIDTH,
    Lanes,
    any_lane,
    lane_numbers,
    load,
    minimum,
    splat,
    store,
    store_first,
)
from sure_dist.numerics.order_statistics import size_table
from sure_dist.numerics.sorting import BLOCK, merge_blocks, pad_blocks, sort_blocks
from sure_dist.numerics.streams import open_stream
from sure_dist.numerics.workspace import aligned_lines

_FEW_NULLS = 112  # With fewer, stopping early saves too little to repay compiling this, and every coordinate is drawn.
_ROOM = 4096  # Nulls that the first attempt has room for.


def is_sparse(centres: Array, draws: int) -> Flags:
    """The centres that have enough zeros for the lanes that ``draws`` fill, and few enough other coordinates.

    The network costs more for each coordinate as it outgrows each cache, so longer rows must have a larger share of
    zeros. The last limit bounds the memory.
    """
    n = centres.shape[1]
    fewest = max(_FEW_NULLS * WIDTH / min(draws, WIDTH), n - max(900, min(n // 2, 2048), min(n // 12, 2**17)))
    return _null_counts(centres) >= fewest if n >= fewest else np.zeros(len(centres), dtype=bool)


def draw_sparse(centres: Array, anchors: Array, variance: float, key: Key, replications: Integers, draws: int) -> Array:
    """The threshold, edf term and df (3 × centres × draws), with each centre's control variate at its anchor."""
    n, nulls, out = centres.shape[1], _null_counts(centres), np.empty((3, len(centres), draws))
    pauses, most, room = plan_pauses(n, nulls, variance), n - nulls.min(), min(n, _ROOM)
    arguments = (centres, nulls, anchors, variance, pauses, size_table(), key, replications, out, most)
    row = 0
    while (row := _draw(*arguments, row, room)) < len(centres):
        room *= 4
    return out


def _null_counts(centres: Array) -> Integers:
    return (centres == 0).sum(axis=1)


@kernel
def _draw(
    centres: Array,
    null_counts: Integers,
    anchors: Array,
    variance: float,
    pauses: Pauses,
    table: Array,
    key: Key,
    replications: Integers,
    out: Array,
    most: int,
    start: int,
    room: int,
) -> int:
    """Fill ``out`` from row ``start``. Returns the first row not done, for want of ``room`` for its nulls.

    No centre has more than ``most`` other coordinates.
    """
    (rows, n), draws, scale = centres.shape, out.shape[2], math.sqrt(variance)
    means, noise, sizes = np.empty(most + BLOCK), aligned_lines(most + BLOCK), aligned_lines(most + BLOCK)
    depths, null_sizes = aligned_lines(room + PARKING), aligned_lines(2 * room)
    merged = aligned_lines(most + room + 2 * BLOCK)
    gaps, passes = gap_memory(pauses), aligned_lines(NORMAL_LINES)
    for row in range(start, rows):
        nulls, anchor, others = null_counts[row], anchors[row], 0
        for i in range(n):
            means[others] = centres[row, i]
            others += centres[row, i] != 0
        centre = Centre(row, nulls, others, anchor, scale)
        gaps.fill(0.0)
        for at in range(0, draws, WIDTH):
            stream = open_stream(key, replications[row], 0, lane_numbers() + at)
            stream = fill_normals(stream, scale, noise, 0, others * WIDTH, passes)
            _sort_others(means, noise, others, sizes)
            drawn, live = draw_nulls(stream, centre, pauses, table, sizes, gaps, depths, null_sizes)
            if not drawn:
                return row
            floor = load(null_sizes, (live - 1) * WIDTH) if live < nulls else splat(0.0)
            count = _merge(sizes, others, null_sizes, live, floor, merged)
            threshold = best_of_sorted(merged, count, floor, False, merged)
            term, df = _terms(means, noise, others, null_sizes, drawn, threshold, splat(anchor), variance)
            store_first(out, row * draws + at, draws - at, threshold)
            store_first(out, (rows + row) * draws + at, draws - at, term)
            store_first(out, (2 * rows + row) * draws + at, draws - at, df)
    return rows


@inline
def _sort_others(means: Array, noise: Array, count: int, sizes: Array) -> None:
    for line in range(count):
        store(sizes, line * WIDTH, abs(load(noise, line * WIDTH) + means[line]))
    sort_blocks(sizes, pad_blocks(sizes, count))


@inline
def _merge(sizes: Array, count: int, null_sizes: Array, drawn: int, floor: Lanes, merged: Array) -> int:
    """Merge the nulls with the ``sizes`` that reach ``floor``. Returns the number of lines."""
    blocks = 0
    while blocks * BLOCK < count and any_lane(load(sizes, blocks * BLOCK * WIDTH) >= floor):
        blocks += 1
    for block in range(blocks):
        for line in range(BLOCK):
            store(merged, ((blocks - 1 - block) * BLOCK + line) * WIDTH, load(sizes, (block * BLOCK + line) * WIDTH))
    for line in range(drawn):
        store(merged, (blocks * BLOCK + line) * WIDTH, load(null_sizes, line * WIDTH))
    if blocks:
        merge_blocks(merged, pad_blocks(merged, blocks * BLOCK + drawn))
    return blocks * BLOCK + drawn


@inline
def _terms(
    means: Array,
    noise: Array,
    others: int,
    null_sizes: Array,
    drawn: int,
    threshold: Lanes,
    anchor: Lanes,
    variance: float,
) -> tuple[Lanes, Lanes]:
    """⟨estimate, noise⟩/variance - df at ``threshold``, less the same at ``anchor``; and the df at ``threshold``."""
    sums, lowest = (splat(0.0), splat(0.0), splat(0.0)), minimum(threshold, anchor)
    for line in range(others):
        error = load(noise, line * WIDTH)
        sums = add_terms(sums, error + means[np.uint64(line)], error, threshold, anchor, False)
    for line in range(drawn):
        size = abs(load(null_sizes, line * WIDTH))  # Knowing the sign, the compiler drops most of the rule.
        if line % BLOCK == 0 and not any_lane(size > lowest):
            break
        sums = add_terms(sums, size, size, threshold, anchor, False)
    product, df, fixed_df = sums
    return product / variance - (df - fixed_df), df
