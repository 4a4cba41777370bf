"""Work space for kernels."""

import math

import numpy as np

from sure_dist.numerics.arrays import Array
from sure_dist.numerics.jit import Function, inline
from sure_dist.numerics.lanes import WIDTH


def borrowing(function: Function) -> Function:
    """Like ``inline``, for a piece that makes no arrays, so numba need not count references to those it is lent."""
    return inline(function, _nrt=False)


@inline
def aligned_lines(count: int) -> Array:
    """Room for ``count`` lines of ``WIDTH`` values. It starts on a cache line, so no vector load straddles two."""
    room = np.empty(count * WIDTH + 8)
    return room[(-np.int64(room.ctypes.data) & 63) >> 3 :]


@inline
def aligned_rows(count: int, width: int = WIDTH) -> Array:
    """The same as ``count`` × ``width``, for a ``width`` of whole vectors."""
    return aligned_lines(count * width // WIDTH)[: count * width].reshape(count, width)


def aligned_array(*shape: int) -> Array:
    """The same in any shape, from Python."""
    size = math.prod(shape)
    return aligned_lines(size // WIDTH + 1)[:size].reshape(shape)
