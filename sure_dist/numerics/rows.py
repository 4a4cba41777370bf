"""Products taken row by row, in a fixed order.

BLAS rounds a row differently according to how many rows come with it, which would tie results to the size of a task.
"""

import numpy as np

from sure_dist.numerics.arrays import Array
from sure_dist.numerics.jit import inline, kernel
from sure_dist.numerics.lanes import WIDTH, Lanes, fma, load, load_first, splat, store, store_first, total
from sure_dist.numerics.workspace import aligned_lines

_PANEL = 128  # Rows of the right factor that stay in the first-level cache.
_STREAMS = 8  # Rows of a wide right factor that are read side by side. More would defeat prefetching.
_WIDE = 64 * WIDTH
SHORT_ROW = 6  # A row up to this long is summed sooner without vectors.


def row_dot(left: Array, right: Array) -> Array:
    """The inner product of each row of ``left`` with the same row of ``right``."""
    return _row_dot(np.ascontiguousarray(left), np.ascontiguousarray(right))


def row_product(rows: Array, matrix: Array) -> Array:
    """``rows @ matrix``. Keep ``matrix`` C-contiguous, or it is copied at every call."""
    return _row_product(np.ascontiguousarray(rows), np.ascontiguousarray(matrix))


@kernel
def _row_dot(left: Array, right: Array) -> Array:
    if left.shape != right.shape:
        raise ValueError("row_dot needs two arrays of one shape")
    count, size = left.shape
    out = np.empty(count)
    for row in range(count):
        if size <= SHORT_ROW:
            value = 0.0
            for i in range(size):
                value = fma(left[row, i], right[row, i], value)
            out[row] = value
            continue
        sums, start = splat(0.0), row * size
        for at in range(0, size, WIDTH):
            sums = fma(load_first(left, start + at, size - at), load_first(right, start + at, size - at), sums)
        out[row] = total(sums)
    return out


@inline
def _piece(matrix: Array, at: int) -> Lanes:
    """A vector from a flat offset, which may run on into the next row. Masked loads are the slower from main memory."""
    return load(matrix, at) if at + WIDTH <= matrix.size else load_first(matrix, at, matrix.size - at)


@kernel
def _row_product(rows: Array, matrix: Array) -> Array:
    count, (inner, size) = len(rows), matrix.shape
    if rows.shape[1] != inner:
        raise ValueError("row_product needs as many columns on the left as rows on the right")
    out = np.zeros((count, size))
    panel, height = aligned_lines(_PANEL), _STREAMS if size > _WIDE and count <= 4 else _PANEL
    # The terms of each sum are added in order, so neither the height nor the way taken changes a bit.
    for low in range(0, inner, height):
        depth = min(height, inner - low)
        for at in range(0, size, WIDTH):
            left = size - at
            if count < 3:
                for row in range(count):
                    sums = load_first(out, row * size + at, left)
                    for k in range(low, low + depth):
                        sums = fma(rows[row, np.uint64(k)], _piece(matrix, k * size + at), sums)
                    store_first(out, row * size + at, left, sums)
                continue
            for k in range(depth):
                store(panel, k * WIDTH, _piece(matrix, (low + k) * size + at))
            for i0 in range(0, count, 4):
                # Four rows at a time; past the end, the last row is repeated.
                i1, i2, i3 = min(i0 + 1, count - 1), min(i0 + 2, count - 1), min(i0 + 3, count - 1)
                s0, s1 = load_first(out, i0 * size + at, left), load_first(out, i1 * size + at, left)
                s2, s3 = load_first(out, i2 * size + at, left), load_first(out, i3 * size + at, left)
                for k in range(depth):
                    factor, j = load(panel, k * WIDTH), np.uint64(low + k)
                    s0, s1 = fma(rows[i0, j], factor, s0), fma(rows[i1, j], factor, s1)
                    s2, s3 = fma(rows[i2, j], factor, s2), fma(rows[i3, j], factor, s3)
                store_first(out, i0 * size + at, left, s0)
                store_first(out, i1 * size + at, left, s1)
                store_first(out, i2 * size + at, left, s2)
                store_first(out, i3 * size + at, left, s3)
    return out
