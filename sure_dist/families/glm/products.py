"""A matrix of scalars times a column of vectors, with the sums held in registers."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from sure_dist.numerics.arrays import Array
from sure_dist.numerics.lanes import PAIR, WIDTH, fma, intrinsic, load_pair, select, store
from sure_dist.numerics.workspace import borrowing

ROWS_AT_ONCE = 4
"""With two registers each, these rows make eight separate sums, which keep a processor's multipliers busy."""


@borrowing
def multiply(matrix: Array, vectors: Array, out: Array, add: bool, upcoming: Array) -> None:
    """out[r] = Σ_k matrix[r, k]·vectors[k], on top of what ``out`` holds if ``add``. Terms are added in order of k.

    ``vectors`` and ``out`` have ``WIDTH`` columns, and their lengths give the ranges of k and r. That of r is rounded
    up to a multiple of ``ROWS_AT_ONCE``, so ``matrix`` and the array behind ``out`` need that many rows.

    Meanwhile the cache fetches as many values from the start of ``upcoming`` as are read from ``matrix``.
    """
    fetched = 0
    for row in range(0, len(out), ROWS_AT_ONCE):
        r0, r1, r2, r3 = np.uint64(row), np.uint64(row + 1), np.uint64(row + 2), np.uint64(row + 3)
        for first_lane in range(0, WIDTH, PAIR):
            at = row * WIDTH + first_lane
            a, b = select(add, load_pair(out, at), 0.0), select(add, load_pair(out, at + WIDTH), 0.0)
            c, d = select(add, load_pair(out, at + 2 * WIDTH), 0.0), select(add, load_pair(out, at + 3 * WIDTH), 0.0)
            for column in range(len(vectors)):
                pair, k = load_pair(vectors, column * WIDTH + first_lane), np.uint64(column)
                a, b = fma(matrix[r0, k], pair, a), fma(matrix[r1, k], pair, b)
                c, d = fma(matrix[r2, k], pair, c), fma(matrix[r3, k], pair, d)
                prefetch(upcoming, fetched)
                fetched += ROWS_AT_ONCE * PAIR // WIDTH
            store(out, at, a)
            store(out, at + WIDTH, b)
            store(out, at + 2 * WIDTH, c)
            store(out, at + 3 * WIDTH, d)


@intrinsic
def prefetch(typing: Any, array: Any, offset: Any) -> Any:
    """Ask for ``array.ravel()[offset]`` in the second-level cache. That is only a hint, so any offset is safe."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = builder.gep(context.make_array(array)(context, builder, values[0]).data, [values[1]])
        read, locality, data = map(ir.IntType(32), (0, 2, 1))
        layout = ir.FunctionType(ir.VoidType(), [address.type, read.type, locality.type, data.type])
        function = cgutils.get_or_insert_function(builder.module, layout, "llvm.prefetch.p0")
        builder.call(function, [address, read, locality, data])

    return types.none(array, types.intp), lower
