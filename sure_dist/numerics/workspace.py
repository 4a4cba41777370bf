"""Work space for kernels."""

import numba
import numpy as np

from sure_dist.numerics.arrays import Array
from sure_dist.numerics.jit import Function, inline
from sure_dist.numerics.lanes import WIDTH


def borrowing(function: Function) -> Function:
    """Like ``inline``, for a piece that makes no arrays, so numba need not count references to those it is lent."""
    return numba.extending.register_jitable(forceinline=True, error_model="numpy", _nrt=False)(function)


@inline
def aligned_lines(count: int) -> Array:
    """Room for ``count`` lines of ``WIDTH`` values. It starts on a cache line, so no vector load straddles two."""
    room = np.empty(count * WIDTH + 8)
    return room[(-np.int64(room.ctypes.data) & 63) >> 3 :]
