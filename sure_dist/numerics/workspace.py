"""Work space for kernels."""

import numpy as np

from sure_dist.numerics.arrays import Array
from sure_dist.numerics.jit import inline
from sure_dist.numerics.lanes import WIDTH


@inline
def aligned_lines(count: int) -> Array:
    """Room for ``count`` lines of ``WIDTH`` values. It starts on a cache line, so no vector load straddles two."""
    room = np.empty(count * WIDTH + 8)
    return room[(-np.int64(room.ctypes.data) & 63) >> 3 :]
