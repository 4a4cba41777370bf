"""Spans of columns by Gram–Schmidt. Columns are held as rows of length 1, so nothing depends on their units."""

import math

import numpy as np

from sure_dist.families.design import Design, fixed_basis
from sure_dist.numerics.arrays import Array, Flags, Integers
from sure_dist.numerics.jit import inline, kernel
from sure_dist.numerics.lanes import WIDTH, fma, load_first, splat, store_first, total

DEPENDENT = 1e-10
"""A unit column this close to the span of others adds nothing to it."""

_WELL_APART = 1e-4  # Columns this far from the span of the others have duals that are accurate to about 1e-12.


def unit_columns(design: Design) -> Array:
    """The columns of X at length 1 (or 0), in the design's basis, p × rank."""
    norms = design.column_norms
    return np.ascontiguousarray((design.coordinates / np.where(norms > 0, norms, 1)).T)


def ordered_rotation(columns: Array) -> tuple[Array, Integers]:
    """An orthogonal matrix whose leading columns span the leading ``columns``, and which of those add to the span."""
    count, dimension = columns.shape
    adding = np.arange(min(count, dimension))
    rotation, triangle = np.linalg.qr(columns[adding].T, mode="complete")
    if (np.abs(np.diag(triangle)) <= DEPENDENT).any():
        adding = np.flatnonzero(_independent(columns))
        rotation, triangle = np.linalg.qr(columns[adding].T, mode="complete")
    rotation[:, : len(adding)] *= np.sign(np.diag(triangle))  # LAPACK's signs can turn on rounding.
    if len(adding) < dimension:
        rotation[:, len(adding) :] = fixed_basis(rotation[:, len(adding) :])
    return np.ascontiguousarray(rotation), adding


def dual_columns(columns: Array) -> Array | None:
    """For each of some ``columns`` in their own Gram–Schmidt basis, the unit vector at right angles to all the others.

    None if they are dependent, or too nearly so.
    """
    if columns.shape[0] != columns.shape[1] or (np.abs(np.diag(columns)) < _WELL_APART).any():
        return None
    duals = np.linalg.inv(np.triu(columns.T))
    if not (np.abs(duals) < 1 / _WELL_APART).all():
        return None
    return duals / np.linalg.norm(duals, axis=1, keepdims=True)


@inline
def dot(left: Array, left_at: int, right: Array, right_at: int, size: int) -> float:
    """The inner product of ``size`` values from two flat offsets."""
    sums = splat(0.0)
    for at in range(0, size, WIDTH):
        sums = fma(load_first(left, left_at + at, size - at), load_first(right, right_at + at, size - at), sums)
    return total(sums)


@inline
def combine(basis: Array, members: Integers, count: int, weights: Array, keep: float, out: Array, out_at: int) -> None:
    """Replace the vector at ``out_at`` by ``keep`` times itself, plus the weighted ``members`` of ``basis``."""
    size = basis.shape[1]
    for at in range(0, size, WIDTH):
        sums = load_first(out, out_at + at, size - at) * keep
        for k in range(count):
            sums = fma(weights[k], load_first(basis, members[k] * size + at, size - at), sums)
        store_first(out, out_at + at, size - at, sums)


@inline
def extend(basis: Array, members: Integers, count: int, row: int, weights: Array) -> float:
    """Make ``basis[row]`` a unit vector at right angles to its first ``count`` ``members``, or 0 if they span it.

    Returns its distance from their span. The second pass removes the rounding of the first.
    """
    size = basis.shape[1]
    for _ in range(2):
        for k in range(count):
            weights[k] = -dot(basis, members[k] * size, basis, row * size, size)
        combine(basis, members, count, weights, 1.0, basis, row * size)
    distance = math.sqrt(dot(basis, row * size, basis, row * size, size))
    scale = 1 / distance if distance > DEPENDENT else 0.0
    for at in range(0, size, WIDTH):
        store_first(basis, row * size + at, size - at, load_first(basis, row * size + at, size - at) * scale)
    return distance if scale else 0.0


@inline
def project(basis: Array, members: Integers, count: int, y: Array, at: int, weights: Array, out: Array) -> None:
    """Project the vector at a flat offset of ``y`` on orthonormal ``members``, into the same place in ``out``."""
    size = basis.shape[1]
    for k in range(count):
        weights[k] = dot(basis, members[k] * size, y, at, size)
    combine(basis, members, count, weights, 0.0, out, at)


@inline
def _add_column(columns: Array, column: int, basis: Array, members: Integers, rank: int, weights: Array) -> bool:
    size = basis.shape[1]
    if rank == size:
        return False
    for at in range(0, size, WIDTH):
        store_first(basis, rank * size + at, size - at, load_first(columns, column * size + at, size - at))
    return extend(basis, members, rank, rank, weights) > 0


@kernel
def _independent(columns: Array) -> Flags:
    count, size = columns.shape
    basis, members, weights = np.empty((size, size)), np.arange(size), np.empty(size)
    adds, rank = np.empty(count, np.bool_), 0
    for column in range(count):
        adds[column] = _add_column(columns, column, basis, members, rank, weights)
        rank += adds[column]
    return adds


@kernel
def project_on_sets(columns: Array, sets: Integers, y: Array) -> tuple[Array, Array]:
    """Project ``y`` (sets × draws × d) on the columns that each set holds as bits, and give the rank of each set."""
    _, draws, size = y.shape
    basis, members, weights = np.empty((size, size)), np.arange(size), np.empty(size)
    out, ranks = np.zeros(y.shape), np.empty(len(sets))
    for index in range(len(sets)):
        rank = 0
        for column in range(len(columns)):
            if sets[index] >> column & 1:
                rank += _add_column(columns, column, basis, members, rank, weights)
        ranks[index] = rank
        for row in range(index * draws, (index + 1) * draws):
            project(basis, members, rank, y, row * size, weights, out)
    return out, ranks
