"""Products taken row by row, in a fixed order.

BLAS rounds a row differently according to how many rows come with it, which would tie results to the size of a task.
"""

import numpy as np

from sure_dist.numerics.arrays import Array
from sure_dist.numerics.jit import inline, kernel
from sure_dist.numerics.lanes import (
    WIDTH,
    Lanes,
    fma,
    load,
    load_first,
    splat,
    store,
    store_first,
    total,
)
from sure_dist.numerics.products import multiply
from sure_dist.numerics.workspace import aligned_rows

PANEL = 128  # Rows of the right factor that stay in the first-level cache,
_GROUP = 32  # beside the sums for so many rows of the left one.
_STREAMS = 8  # Rows of a wide right factor that are read side by side. More would defeat prefetching.
_WIDE = 64 * WIDTH
SHORT_ROW = 6  # A row up to this long is summed sooner without vectors.


def row_dot(left: Array, right: Array) -> Array:
    """The inner product of each row of ``left`` with the same row of ``right``."""
    return _row_dot(np.ascontiguousarray(left), np.ascontiguousarray(right))


def row_sums(rows: Array) -> Array:
    return _row_dot(np.ascontiguousarray(rows), None)


def row_product(rows: Array, matrix: Array) -> Array:
    """``rows @ matrix``. Keep ``matrix`` C-contiguous, or it is copied at every call."""
    return _row_product(np.ascontiguousarray(rows), np.ascontiguousarray(matrix))


@kernel
def _row_dot(left: Array, right: Array | None) -> Array:
    """``right`` is None for ones."""
    if right is not None and left.shape != right.shape:
        raise ValueError("row_dot needs two arrays of one shape")
    count, size = left.shape
    out = np.empty(count)
    for row in range(count):
        if size <= SHORT_ROW:
            value = 0.0
            for i in range(size):
                value = fma(left[row, i], 1.0 if right is None else right[row, i], value)
            out[row] = value
            continue
        sums, start = splat(0.0), row * size
        for at in range(0, size, WIDTH):
            factors = splat(1.0) if right is None else load_first(right, start + at, size - at)
            sums = fma(load_first(left, start + at, size - at), factors, sums)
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
    out, panel, sums = np.zeros((count, size)), aligned_rows(PANEL), aligned_rows(_GROUP)
    height = _STREAMS if size > _WIDE and count <= 4 else PANEL
    # The terms of each sum are added in order, so neither the height nor the way taken changes a bit.
    for low in range(0, inner, height):
        depth = min(height, inner - low)
        for at in range(0, size, WIDTH):
            left = size - at
            if count < 3:
                for row in range(count):
                    line = load_first(out, row * size + at, left)
                    for k in range(low, low + depth):
                        line = fma(rows[row, np.uint64(k)], _piece(matrix, k * size + at), line)
                    store_first(out, row * size + at, left, line)
                continue
            for k in range(depth):
                store(panel, k * WIDTH, _piece(matrix, (low + k) * size + at))
            for top in range(0, count, _GROUP):
                group = min(_GROUP, count - top)
                for row in range(group if low else 0):
                    store(sums, row * WIDTH, load_first(out, (top + row) * size + at, left))
                multiply(rows[top:, low:], panel[:depth], sums[:group], sums, low > 0, None)
                for row in range(group):
                    store_first(out, (top + row) * size + at, left, load(sums, row * WIDTH))
    return out
