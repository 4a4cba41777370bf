"""A matrix of scalars times a column of vectors, with the sums held in registers."""

import numpy as np

from sure_dist.numerics.arrays import Array
from sure_dist.numerics.lanes import PAIR, WIDTH, Lanes, fma, load_pair, prefetch, select, store
from sure_dist.numerics.workspace import borrowing

_ROWS = 4  # With two registers each, these make eight separate sums, which keep a processor's multipliers busy.


@borrowing
def multiply(matrix: Array, vectors: Array, out: Array, base: Array, add: bool, upcoming: Array | None) -> None:
    """out[r] = Σ_k matrix[r, k]·vectors[k], on top of base[r] if ``add``. Terms are added in order of k.

    ``vectors``, ``out`` and ``base`` have ``WIDTH`` columns. The lengths of the first two give the ranges of k and r.
    Meanwhile the cache fetches as many values from the start of ``upcoming`` as are read from ``matrix``.
    """
    fetched, last = 0, len(out) - 1
    for r0 in range(0, len(out), _ROWS):
        r1, r2, r3 = min(r0 + 1, last), min(r0 + 2, last), min(r0 + 3, last)  # Past the end, the last is repeated.
        for lane in range(0, WIDTH, PAIR):
            a, b = _start(base, r0, lane, add), _start(base, r1, lane, add)
            c, d = _start(base, r2, lane, add), _start(base, r3, lane, add)
            for column in range(len(vectors)):
                pair, k = load_pair(vectors, column * WIDTH + lane), np.uint64(column)
                a, b = fma(matrix[np.uint64(r0), k], pair, a), fma(matrix[np.uint64(r1), k], pair, b)
                c, d = fma(matrix[np.uint64(r2), k], pair, c), fma(matrix[np.uint64(r3), k], pair, d)
                if upcoming is not None:
                    prefetch(upcoming, fetched)
                    fetched += _ROWS * PAIR // WIDTH
            store(out, r0 * WIDTH + lane, a)
            store(out, r1 * WIDTH + lane, b)
            store(out, r2 * WIDTH + lane, c)
            store(out, r3 * WIDTH + lane, d)


@borrowing
def _start(base: Array, row: int, lane: int, add: bool) -> Lanes:
    return select(add, load_pair(base, row * WIDTH + lane), 0.0)
