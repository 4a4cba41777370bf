"""Models on orthogonal columns, each held as a row of marks on the coordinates that it keeps."""

import numpy as np

from sure_dist.numerics.arrays import Array, Flags
from sure_dist.numerics.jit import inline, kernel
from sure_dist.numerics.lanes import WIDTH, Lanes, fma, load_first, splat, total

STRETCH = 64 * WIDTH
"""Values of a long row that are handled together, so that they stay in the first-level cache."""


@inline
def kept_term(y: Lanes, error: Lanes, precision: Lanes) -> Lanes:
    """What keeping a coordinate adds to the edf term: y × its noise ÷ the variance, less its one df."""
    return fma(y * error, precision, -1.0)


@kernel
def mask(y: Array, marks: Flags) -> Array:
    """The projections: ``y`` (models × draws × d) where its model ``marks`` it, and 0 elsewhere."""
    out = np.empty(y.shape)
    if y.shape[1] == 1:  # One long loop, however short the rows are.
        for i in range(y.size):
            out.flat[i] = y.flat[i] * marks.flat[i]
        return out
    for model in range(len(y)):
        for draw in range(y.shape[1]):
            for i in range(y.shape[2]):
                out[model, draw, i] = y[model, draw, i] * marks[model, i]
    return out


@kernel
def count_marks(marks: Flags) -> Array:
    counts = np.empty(len(marks))
    for row in range(len(marks)):
        count = 0
        for i in range(marks.shape[1]):
            count += marks[row, i]
        counts[row] = count
    return counts


@kernel
def edf_terms(y: Array, noise: Array, variances: Array, marks: Flags, anchors: Flags) -> Array:
    """The edf term of each draw's model, less that of its centre's anchor.

    ``noise`` is centres × draws × d. ``y`` and ``marks`` have a row for each draw, and ``anchors`` for each centre.
    """
    count, draws, size = noise.shape
    terms, changes = np.empty((count, draws)), np.empty(STRETCH)
    for centre in range(count):
        precision = 1 / variances[centre]
        for draw in range(draws):
            row, sums = centre * draws + draw, splat(0.0)
            for low in range(0, size, STRETCH):
                length = min(STRETCH, size - low)
                for i in range(length):
                    j = np.uint64(low + i)
                    change = np.int32(marks[row, j]) - np.int32(anchors[centre, j])
                    changes[i] = np.int32(change) * kept_term(y[row, j], noise[centre, draw, j], precision)
                for at in range(0, length, WIDTH):
                    sums += load_first(changes, at, length - at)
            terms[centre, draw] = total(sums)
    return terms
