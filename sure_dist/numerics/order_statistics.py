"""The sizes |Z| of many standard normals, drawn already sorted, largest first.

The numbers -log P(|Z| ≤ size) are standard exponential. In increasing order, the i-th of m lies an independent
exponential over m - i + 1 above the one before (Rényi, 1953). Call that number the depth of the size.
"""

import math
from functools import cache

import numpy as np
from scipy import special

from sure_dist.numerics.arrays import Array
from sure_dist.numerics.elementary import log
from sure_dist.numerics.jit import inline
from sure_dist.numerics.lanes import WIDTH, Lanes, any_lane, fma, load, select, splat, store
from sure_dist.numerics.streams import Stream, uniform

_TERMS = 20
_LOWEST, _HIGHEST = -90, 10  # Depths lie between these powers of two, for up to 2^36 normals.
_OCTAVES = 3  # One polynomial serves the depths from an edge to this many octaves above it.
_SPAN = 2.0**_OCTAVES
_MIDDLE = math.sqrt(_SPAN)
_STRETCH = (_MIDDLE + 1) / (_MIDDLE - 1)


@cache
def size_table() -> Array:
    """For each power of two as the edge, the polynomial that gives the size to within 1e-12, highest term first.

    Its variable is (depth - middle)/(depth + middle), stretched to [-1, 1], which keeps the singularities at depths 0
    and ∞ equally far away. It interpolates at Chebyshev's points by Björck and Pereyra's method (1970), since the last
    bits from LAPACK depend on the processor.
    """
    nodes = np.array([[math.cos(math.pi * (i + 0.5) / _TERMS)] for i in range(_TERMS)])
    depths = np.ldexp(_MIDDLE * (_STRETCH + nodes) / (_STRETCH - nodes), np.arange(_LOWEST, _HIGHEST))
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
    """
    for line in range(count):
        product, stream = uniform(stream)
        for _ in range(step - 1):
            unit, stream = uniform(stream)
            product *= unit
        store(depths, line * WIDTH, product)
    for line in range(count):
        depth = fma(log(load(depths, line * WIDTH)), -1 / (left - line * step), depth)
        store(depths, line * WIDTH, depth)
    return depth, stream


@inline
def store_sizes(table: Array, depths: Array, count: int, scale: float, sizes: Array, start: int) -> None:
    """Write ``scale`` times the sizes at ``count`` lines of increasing ``depths`` to ``sizes``, from line ``start``."""
    octave, edge = -_LOWEST, 1.0
    while any_lane(load(depths, 0) < edge):
        octave, edge = octave - 1, edge / 2
    for line in range(count):
        depth, size = load(depths, line * WIDTH), splat(0.0)
        if any_lane(depth >= _SPAN * edge):
            while not any_lane(depth < 2 * edge):
                octave, edge = octave + 1, edge * 2
        row, low = octave, edge
        while True:  # Only the first few lines are spread over more than one polynomial.
            x = _STRETCH - (2 * _STRETCH * _MIDDLE * low) / (depth + _MIDDLE * low)
            size = select(depth >= low, _polynomial(x, table, np.uint64(row)), size)
            row, low = row + _OCTAVES, low * _SPAN
            if not any_lane(depth >= low):
                break
        store(sizes, (start + line) * WIDTH, abs(size) * scale)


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
