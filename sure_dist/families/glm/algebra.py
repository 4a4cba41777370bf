"""Linear algebra in lanes. A symmetric or triangular matrix is stored as the rows of its lower triangle, end to end."""

import numpy as np

from sure_dist.numerics.arrays import Array
from sure_dist.numerics.jit import inline
from sure_dist.numerics.lanes import WIDTH, Lanes, fma, load, maximum, splat, sqrt, store
from sure_dist.numerics.workspace import aligned_lines

TILE = 4
"""Sums are taken this many at a time. Tables and vectors have spare room for the overrun."""

_PANEL = 128  # Observations that stay in the first-level cache.
_STREAMS = 24  # Rows of a table that the processor can fetch ahead at once.
_RIDGE = 1e-14


def tables(x: Array) -> tuple[Array, Array]:
    """The columns of [1, x] as rows, and the products of each pair of them in the order of a lower triangle."""
    n, size = len(x), x.shape[1] + 1
    columns = np.zeros((size + TILE, n + -n % TILE))
    columns[0, :n], columns[1:size, :n] = 1, x.T
    products = np.zeros((triangle(size) + TILE, columns.shape[1]))
    for row in range(size):
        np.multiply(columns[row], columns[: row + 1], out=products[triangle(row) : triangle(row + 1)])
    return columns, products


@inline
def vectors(count: int, length: int) -> Array:
    """Room for ``count`` vectors."""
    return aligned_lines(count * length)[: count * length * WIDTH].reshape((count, length, WIDTH))


@inline
def triangle(rows: int) -> int:
    """The number of entries in the first ``rows`` rows."""
    return (rows * (rows + 1)) >> 1


@inline
def get(vector: Array, index: int) -> Lanes:
    return load(vector, index * WIDTH)


@inline
def put(vector: Array, index: int, value: Lanes) -> None:
    store(vector, index * WIDTH, value)


@inline
def project(table: Array, first: int, last: int, weights: Array, n: int, out: Array) -> None:
    """out[j] = Σ_i table[j, i]·weights[i], for first ≤ j < last."""
    for j in range(first, last + TILE - 1):
        put(out, j, splat(0.0))
    for low in range(0, n, _PANEL):
        for j in range(first, last, TILE):
            a, b, c, d = get(out, j), get(out, j + 1), get(out, j + 2), get(out, j + 3)
            j0, j1, j2, j3 = np.uint64(j), np.uint64(j + 1), np.uint64(j + 2), np.uint64(j + 3)
            for at in range(low, min(low + _PANEL, n)):
                weight, i = get(weights, at), np.uint64(at)
                a, b = fma(table[j0, i], weight, a), fma(table[j1, i], weight, b)
                c, d = fma(table[j2, i], weight, c), fma(table[j3, i], weight, d)
            put(out, j, a)
            put(out, j + 1, b)
            put(out, j + 2, c)
            put(out, j + 3, d)


@inline
def combine(table: Array, count: int, coefficients: Array, n: int, out: Array) -> Lanes:
    """out[i] = Σ_j table[j, i]·coefficients[j], over j < count. Returns the largest absolute value."""
    largest = splat(0.0)
    for first in range(0, count, _STREAMS):
        largest = splat(0.0)
        for i in range(0, n, TILE):
            a = b = c = d = splat(0.0)
            if first:
                a, b, c, d = get(out, i), get(out, i + 1), get(out, i + 2), get(out, i + 3)
            i0, i1, i2, i3 = np.uint64(i), np.uint64(i + 1), np.uint64(i + 2), np.uint64(i + 3)
            for at in range(first, min(first + _STREAMS, count)):
                coefficient, j = get(coefficients, at), np.uint64(at)
                a, b = fma(table[j, i0], coefficient, a), fma(table[j, i1], coefficient, b)
                c, d = fma(table[j, i2], coefficient, c), fma(table[j, i3], coefficient, d)
            put(out, i, a)
            put(out, i + 1, b)
            put(out, i + 2, c)
            put(out, i + 3, d)
            largest = maximum(largest, maximum(maximum(abs(a), abs(b)), maximum(abs(c), abs(d))))
    return largest


@inline
def factorise(matrix: Array, first: int, last: int) -> None:
    """Turn rows ``first`` to ``last - 1`` into those of the Cholesky factor, with reciprocals on the diagonal.

    Separated data drive the matrix towards singularity, so a ridge just above rounding error is added to it.
    """
    for row in range(first, last):
        start = triangle(row)
        ridge = fma(get(matrix, start + row), _RIDGE, _RIDGE**2)
        pivot = get(matrix, start + row) + ridge
        for column in range(row):
            value, other = get(matrix, start + column), triangle(column)
            for k in range(column):
                value = fma(-get(matrix, start + k), get(matrix, other + k), value)
            value = value * get(matrix, other + column)
            put(matrix, start + column, value)
            pivot = fma(-value, value, pivot)
        put(matrix, start + row, 1.0 / sqrt(maximum(pivot, ridge)))


@inline
def solve(factor: Array, size: int, vector: Array) -> Lanes:
    """Replace ``vector`` by (LLᵀ)⁻¹·vector, and return the inner product of the two."""
    product = splat(0.0)
    for row in range(size):
        value, start = get(vector, row), triangle(row)
        for k in range(row):
            value = fma(-get(factor, start + k), get(vector, k), value)
        value = value * get(factor, start + row)
        put(vector, row, value)
        product = fma(value, value, product)
    for back in range(size):
        row = size - 1 - back
        start = triangle(row)
        value = get(vector, row) * get(factor, start + row)
        put(vector, row, value)
        for k in range(row):
            put(vector, k, fma(-get(factor, start + k), value, get(vector, k)))
    return product


@inline
def inverse_form(factor: Array, size: int, out: Array) -> None:
    """The coefficients of x ↦ xᵀ(LLᵀ)⁻¹x on the products of pairs. ``factor`` is replaced by L⁻¹ on the way."""
    for row in range(size):
        start = triangle(row)
        reciprocal = get(factor, start + row)
        for k in range(row):
            weight, other = -reciprocal * get(factor, start + k), triangle(k)
            for column in range(k):
                put(factor, start + column, fma(weight, get(factor, other + column), get(factor, start + column)))
            put(factor, start + k, weight * get(factor, other + k))
        for j in range(row + 1):
            put(out, start + j, splat(0.0))
        for j in range(row + 1):
            value, other = get(factor, start + j), triangle(j)
            twice = value + value
            for k in range(j):
                put(out, other + k, fma(twice, get(factor, start + k), get(out, other + k)))
            put(out, other + j, fma(value, value, get(out, other + j)))
