"""Linear algebra in lanes. A symmetric or triangular matrix is stored as the rows of its lower triangle, end to end."""

from sure_dist.numerics.arrays import Array
from sure_dist.numerics.lanes import WIDTH, Lanes, Mask, fma, load, maximum, select, splat, sqrt, store
from sure_dist.numerics.workspace import aligned_array, borrowing

_RIDGE = 1e-14  # Relative to the diagonal. Its square is added too, for a diagonal of zero.


def vectors(count: int, length: int) -> Array:
    """Room for ``count`` vectors of ``length`` entries."""
    return aligned_array(count, length, WIDTH)


@borrowing
def triangle(rows: int) -> int:
    """The number of entries in the first ``rows`` rows."""
    return (rows * (rows + 1)) >> 1


@borrowing
def get(vector: Array, index: int) -> Lanes:
    return load(vector, index * WIDTH)


@borrowing
def put(vector: Array, index: int, value: Lanes) -> None:
    store(vector, index * WIDTH, value)


@borrowing
def copy_where(lanes: Mask, source: Array, target: Array, count: int) -> None:
    """Copy the first ``count`` entries, in some ``lanes`` only."""
    for j in range(count):
        put(target, j, select(lanes, get(source, j), get(target, j)))


@borrowing
def factorise(matrix: Array, size: int) -> None:
    """Replace ``matrix`` by its Cholesky factor L, with reciprocals on the diagonal.

    Separated data drive the matrix towards singularity, so a ridge just above rounding error is added to it.
    """
    for row in range(size):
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


@borrowing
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


@borrowing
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
