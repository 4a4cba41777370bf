"""Gaussian draws about a long centre with few zeros: every coordinate is drawn, but no estimate is ever stored."""

import math

import numpy as np

from sure_dist.families.threshold.formulas import add_terms
from sure_dist.families.threshold.search import best_of_unsorted
from sure_dist.numerics.arrays import Array, Integers
from sure_dist.numerics.bulk import NORMAL_LINES, fill_normals
from sure_dist.numerics.jit import kernel
from sure_dist.numerics.keys import Key
from sure_dist.numerics.lanes import WIDTH, lane_numbers, load_first, splat, store, total
from sure_dist.numerics.streams import open_stream
from sure_dist.numerics.workspace import aligned_array, aligned_lines


def draw_dense(
    centres: Array, anchors: Array, variance: float, key: Key, replications: Integers, draws: int, garrote: bool
) -> Array:
    """The threshold, edf term and df (3 × centres × draws), with each centre's control variate at its anchor."""
    out, work = np.empty((3, len(centres), draws)), aligned_array(3, (centres.shape[1] // WIDTH + 2) * WIDTH)
    _draw(centres, anchors, variance, garrote, key, replications, work, out)
    return out


@kernel
def _draw(
    centres: Array,
    anchors: Array,
    variance: float,
    garrote: bool,
    key: Key,
    replications: Integers,
    work: Array,
    out: Array,
) -> None:
    n, scale, noise, sizes, spare = centres.shape[1], math.sqrt(variance), work[0], work[1], work[2]
    passes = aligned_lines(NORMAL_LINES)
    for row in range(len(centres)):
        centre, anchor = centres[row], splat(anchors[row])
        for draw in range(out.shape[2]):
            stream = open_stream(key, replications[row], draw, lane_numbers())
            fill_normals(stream, scale, noise, 0, n, passes)
            for at in range(0, n, WIDTH):
                store(sizes, at, abs(load_first(centre, at, n - at) + load_first(noise, at, n - at)))
            threshold = best_of_unsorted(sizes, n, garrote, spare)
            sums = (splat(0.0), splat(0.0), splat(0.0))
            for at in range(0, n, WIDTH):
                error = load_first(noise, at, n - at)
                sums = add_terms(sums, load_first(centre, at, n - at) + error, error, splat(threshold), anchor, garrote)
            product, df, fixed_df = sums
            out[0, row, draw], out[2, row, draw] = threshold, total(df)
            out[1, row, draw] = total(product / variance - (df - fixed_df))
