"""The sizes |Z| of many standard normals, drawn already sorted, largest first.

The numbers -log P(|Z| ≤ size) are standard exponential. In increasing order, the i-th of m lies an independent
exponential over m - i + 1 above the one before (Rényi, 1953). Call that number the depth of the size.
"""

import math
from functools import cache

import numpy as np
from scipy import special

from sure_dist.numerics.arrays import Array
from sure_dist.numerics.bulk import fill_products
from sure_dist.numerics.elementary import log
from sure_dist.numerics.jit import inline
from sure_dist.numerics.lanes import (
    WIDTH,
    Lanes,
    any_lane,
    fma,
    lane,
    least_lane,
    load,
    reinterpret,
    select,
    splat,
    store,
)
from sure_dist.numerics.streams import Stream

_TERMS = 16
_LOWEST, _HIGHEST = -90, 10  # Depths lie between these powers of two, for up to 2^36 normals.
_EDGES = np.ldexp([1, 1.25, 1.5, 1.75], np.arange(_LOWEST, _HIGHEST)[:, None]).ravel()
_SPAN, _NEXT = 4.0, 8  # One polynomial serves the depths from an edge to this multiple of it, so many edges further on.
_MIDDLE = math.sqrt(_SPAN)
_STRETCH = (_MIDDLE + 1) / (_MIDDLE - 1)


@cache
def size_table() -> Array:
    """For each edge, the polynomial that gives the size to within 1e-12, highest term first.

    Its variable is (depth - middle)/(depth + middle), stretched to [-1, 1], which keeps the singularities at depths 0
    and ∞ equally far away. It interpolates at Chebyshev's points by Björck and Pereyra's method (1970), since the last
    bits from LAPACK depend on the processor.
    """
    nodes = np.array([[math.cos(math.pi * (i + 0.5) / _TERMS)] for i in range(_TERMS)])
    depths = _MIDDLE * (_STRETCH + nodes) / (_STRETCH - nodes) * _EDGES
    terms = -special.ndtri(-special.expm1(-depths) / 2)
    for k in range(1, _TERMS):
        terms[k:] = (terms[k:] - terms[k - 1 : -1]) / (nodes[k:] - nodes[:-k])
    for k in reversed(range(_TERMS - 1)):
        terms[k:-1] -= nodes[k] * terms[k + 1 :]
    return np.ascontiguousarray(terms[::-1].T)


@inline
def draw_depths(stream: Stream, depth: Lanes, left: int, step: int, depths: Array, count: int) -> tuple[Lanes, Stream]:
    """Fill ``count`` lines with the depths that follow ``depth``, when ``left`` normals lie beyond it.

    With a ``step`` above 1, up to 16, each line passes that many normals for the price of one logarithm. It is then a
    lower bound: the true rise from the line before is larger, by a factor of at most r/(r - step + 1) when r are left.
    ``depths`` needs ``PARKING`` lines to spare.
    """
    stream = fill_products(stream, step, depths, count)
    for line in range(count):
        depth = fma(log(load(depths, line * WIDTH)), -1 / (left - line * step), depth)
        store(depths, line * WIDTH, depth)
    return depth, stream


@inline
def store_sizes(table: Array, depths: Array, count: int, scale: float, sizes: Array, start: int) -> None:
    """Write ``scale`` times the sizes at ``count`` lines of increasing ``depths`` to ``sizes``, from line ``start``."""
    line = 0
    while line < count:
        depth = load(depths, line * WIDTH)
        row, stop = _edge_below(least_lane(depth)), line + 1
        while stop < count and not any_lane(load(depths, stop * WIDTH) >= _SPAN * _EDGES[row]):
            stop += 1
        for served in range(line, stop):
            store(sizes, (start + served) * WIDTH, _size(load(depths, served * WIDTH), table, row, scale))
        while any_lane(depth >= _SPAN * _EDGES[row]):  # The first few lines are spread over several polynomials.
            row, at = row + np.uint64(_NEXT), (start + line) * WIDTH
            store(sizes, at, select(depth >= _EDGES[row], _size(depth, table, row, scale), load(sizes, at)))
        line = stop


@inline
def _edge_below(depth: float) -> np.uint64:
    """Its number is the exponent of ``depth`` and the next two bits."""
    return lane((reinterpret(splat(depth)) >> 50) - 4 * (1023 + _LOWEST), 0)


@inline
def _size(depth: Lanes, table: Array, row: np.uint64, scale: float) -> Lanes:
    """Horner's rule in x², as two chains that the processor can run side by side."""
    middle = _MIDDLE * _EDGES[row]
    x = _STRETCH - (2 * _STRETCH * middle) / (depth + middle)
    square, odd, even = x * x, splat(table[row, 0]), splat(table[row, 1])
    for term in range(2, _TERMS, 2):
        odd, even = fma(odd, square, table[row, term]), fma(even, square, table[row, term + 1])
    return abs(fma(odd, x, even)) * scale
