"""The sizes |Z| of many standard normals, drawn already sorted, largest first.

The numbers -log P(|Z| ≤ size) are standard exponential. In increasing order, the i-th of m lies an independent
exponential over m - i + 1 above the one before (Rényi, 1953). Call that number the depth of the size.
"""

from functools import cache

import numpy as np
from scipy import special

from sure_dist.numerics.arrays import Array
from sure_dist.numerics.elementary import log
from sure_dist.numerics.jit import inline
from sure_dist.numerics.lanes import WIDTH, Lanes, any_lane, fma, load, select, splat, store
from sure_dist.numerics.streams import Stream, uniform

_TERMS = 16
_LOWEST, _HIGHEST = -90, 10  # Depths lie between these powers of two, for up to 2^36 normals.


@cache
def size_table() -> Array:
    """For each octave of depths, mapped to [-1, 1], the polynomial that gives the size to within 1e-12."""
    nodes = np.polynomial.chebyshev.chebpts1(_TERMS)
    depths = np.outer((nodes + 3) / 2, 2.0 ** np.arange(_LOWEST, _HIGHEST))
    sizes = -special.ndtri(-np.expm1(-depths) / 2)
    return np.ascontiguousarray(np.linalg.solve(np.vander(nodes), sizes).T)


@inline
def draw_depths(stream: Stream, depth: Lanes, left: int, depths: Array, count: int) -> tuple[Lanes, Stream]:
    """Fill ``count`` lines with the depths that follow ``depth``, when ``left`` normals lie beyond it."""
    for line in range(count):
        unit, stream = uniform(stream)
        store(depths, line * WIDTH, unit)
    for line in range(count):
        depth = fma(log(load(depths, line * WIDTH)), -1 / (left - line), depth)
        store(depths, line * WIDTH, depth)
    return depth, stream


@inline
def store_sizes(table: Array, depths: Array, count: int, scale: float, sizes: Array, start: int) -> None:
    """Write ``scale`` times the sizes at ``count`` lines of increasing ``depths`` to ``sizes``, from line ``start``."""
    octave, edge = -_LOWEST, 1.0
    while any_lane(load(depths, 0) < edge):
        octave, edge = octave - 1, edge / 2
    first = 0
    while first < count:
        # Lanes beyond this octave get nonsense, which their own octave then replaces.
        for line in range(first, count):
            depth, at = load(depths, line * WIDTH), (start + line) * WIDTH
            if not any_lane(depth < 2 * edge):
                break
            size = _polynomial(fma(depth, 2 / edge, -3.0), table, np.uint64(octave))
            store(sizes, at, select(depth >= edge, abs(size) * scale, load(sizes, at)))
        octave, edge = octave + 1, edge * 2
        while first < count and not any_lane(load(depths, first * WIDTH) >= edge):
            first += 1


@inline
def _polynomial(x: Lanes, table: Array, row: np.uint64) -> Lanes:
    """Horner's rule in x⁴, as four chains that the processor can run side by side. The highest term comes first."""
    square = x * x
    fourth = square * square
    a, b, c, d = splat(table[row, 0]), splat(table[row, 1]), splat(table[row, 2]), splat(table[row, 3])
    for term in range(4, _TERMS, 4):
        a, b = fma(a, fourth, table[row, term]), fma(b, fourth, table[row, term + 1])
        c, d = fma(c, fourth, table[row, term + 2]), fma(d, fourth, table[row, term + 3])
    return fma(fma(a, x, b), square, fma(c, x, d))
