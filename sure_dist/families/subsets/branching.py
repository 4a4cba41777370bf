"""Best subset on correlated columns by branch and bound. A set of columns is held as the bits of an integer.

The search descends from the full model, since dropping columns never lowers the residual sum of squares (RSS). Its
bound needs the inverse of XᵀX. Where columns are dependent or nearly so, the subsets are first split, once for all
data, into parts that each have a safe inverse. If that takes too many parts, a slower search by rotations takes over.
"""

import math
from typing import NamedTuple

import numpy as np

from sure_dist.families.subsets.rotations import search_by_rotations
from sure_dist.families.subsets.search import Search
from sure_dist.families.subsets.spans import DEPENDENT, project_on_sets
from sure_dist.numerics.arrays import Array, Flags, Integers
from sure_dist.numerics.jit import inline, kernel
from sure_dist.numerics.lanes import (
    WIDTH,
    Mask,
    fma,
    lane,
    lane_numbers,
    load,
    minimum,
    reinterpret,
    select,
    splat,
    store,
    total,
)
from sure_dist.numerics.rows import row_dot, row_product
from sure_dist.numerics.workspace import aligned_rows

_MAX_CONDITION = 1e4  # Of the unit columns. Updating the inverse of XᵀX loses its square in relative accuracy.
_MAX_PARTS = 500


class Part(NamedTuple):
    """The subsets that hold all the ``kept`` columns and any of the ``free`` ones.

    ``inverse`` takes y to the coefficients of the free columns in the largest of these models, and ``outside`` to its
    residual. Their ``covariance`` is at most diag(1/``weights``). Other columns, and padding to whole vectors, hold 0.
    """

    kept: int
    free: int
    kept_count: int
    full_count: int
    inverse: Array
    outside: Array
    covariance: Array
    weights: Array


class BranchingSearch(Search):
    """The exact best subset of up to 62 ``unit`` columns, of any size or of one ``size``."""

    def __init__(self, unit: Array, size: int | None) -> None:
        self.unit, self.size = unit, size
        self.parts = split(unit, min(_MAX_PARTS, 2 ** (len(unit) / 3)))

    def choose(self, y: Array, penalties: Array) -> Integers:
        if self.parts is None:
            sets = search_by_rotations(self.unit, y, penalties, -1 if self.size is None else self.size)
        else:
            sets, least = np.zeros(len(y), np.int64), np.full(len(y), np.inf)
            size = -1 if self.size is None else min(self.size, max(part.full_count for part in self.parts))
            for part in self.parts:
                if size < 0 or part.kept_count <= size <= part.full_count:
                    residuals = row_product(y, part.outside)
                    full_fits, full_rss = row_product(y, part.inverse), row_dot(residuals, residuals)
                    _search(part, full_fits, full_rss, penalties, size, least, sets)
        # Only independent columns have been kept. Any others will do to make up a size that they do not reach.
        while self.size and (short := np.bitwise_count(sets) < self.size).any():
            sets[short] |= sets[short] + 1  # This sets the lowest bit that is clear.
        return sets

    def project(self, y: Array, choice: Integers) -> tuple[Array, Array]:
        return project_on_sets(self.unit, choice, y)

    def tuning(self, choice: Integers, ranks: Array) -> Array:
        return np.bitwise_count(choice).astype(float)

    def members(self, choice: Integers) -> Flags:
        return (choice[:, None] >> np.arange(len(self.unit)) & 1).astype(bool)


def split(unit: Array, most: float) -> list[Part] | None:
    """Parts that between them hold every independent set of the ``unit`` columns, or None if they are over ``most``.

    While the free columns are ill conditioned, the one most to blame is dropped in one half and kept in the other.
    """
    parts: list[Part] = []
    waiting = [(list[int](), np.arange(len(unit)))]
    while waiting:
        if len(parts) + len(waiting) > most:
            return None
        kept, free = waiting.pop()
        beyond = np.linalg.qr(unit[kept].T, mode="complete")[0][:, len(kept) :]
        rest = unit[free] @ beyond
        lengths = np.linalg.norm(rest, axis=1)
        adds = lengths > DEPENDENT
        free, rest = free[adds], rest[adds] / lengths[adds, None]
        left, values, right = np.linalg.svd(rest)
        if len(values) == len(free) and values.max(initial=0) <= _MAX_CONDITION * values.min(initial=1):
            directions = beyond @ right.T
            inverse = np.zeros((unit.shape[1], len(unit) + -len(unit) % WIDTH))
            inverse[:, free] = directions[:, : len(free)] / values @ left.T
            parts.append(_part(kept, free, inverse, np.ascontiguousarray(directions[:, len(free) :])))
        else:
            blamed = np.abs(left[:, -1]).argmax()
            others = np.delete(free, blamed)
            waiting += [([*kept, int(free[blamed])], others), (kept, others)]
    return parts


def _part(kept: list[int], free: Integers, inverse: Array, outside: Array) -> Part:
    covariance, weights = inverse.T @ inverse, np.zeros(inverse.shape[1])
    variances = covariance[free, free]
    correlation = covariance[np.ix_(free, free)] / np.sqrt(np.outer(variances, variances))
    weights[free] = 1 / (np.linalg.eigvalsh(correlation).max(initial=1) * variances)
    bits = sum(1 << column for column in kept), int((1 << free).sum())
    return Part(*bits, len(kept), len(kept) + len(free), inverse, outside, covariance, weights)


@inline
def _holds(columns: int, at: int) -> Mask:
    """Which of the ``WIDTH`` columns from ``at`` are in a set."""
    return (splat(columns >> at) >> lane_numbers()) & 1 != 0


@inline
def _most_needed(coefficients: Array, variances: Array, level: int, free: int) -> int:
    """The free column whose loss raises the RSS most.

    The rises are compared as integers. Each carries its column's number in its last six bits, and a 1 before them so
    that even a rise of 0 beats no column at all.
    """
    width, leaders = coefficients.shape[1], splat(0)
    for at in range(0, width, WIDTH):
        value = load(coefficients, level * width + at)
        rise = reinterpret(abs(value * value / load(variances, level * width + at)))
        tagged = (rise >> 7 << 7) | 64 | (lane_numbers() + at)
        leaders = select(_holds(free, at) & (tagged > leaders), tagged, leaders)
    leader = np.uint64(0)
    for i in range(WIDTH):
        leader = max(leader, lane(leaders, i))
    return int(np.int64(leader) & 63)


@inline
def _least_rise(
    coefficients: Array, weights: Array, level: int, free: int, penalty: float, room: int, rises: Array
) -> float:
    """A lower bound on what the free columns add to the criterion. If ``room`` is 0 or more, just so many may stay."""
    width, sums = len(weights), splat(0.0)
    for at in range(0, width, WIDTH):
        value = load(coefficients, level * width + at)
        rise = select(_holds(free, at), value * value * load(weights, at), 0.0)
        store(rises, at, rise)
        sums += minimum(rise, penalty)
    if room < 0:
        return total(sums)
    sums = splat(0.0)
    for at in range(0, width, WIDTH):
        rise, larger = load(rises, at), splat(0.0)
        for j in range(width if room else 0):
            larger += select(rise < rises[j], 1.0, 0.0)
        sums += select(larger >= room, rise, 0.0)
    return total(sums)


@kernel
def _search(
    part: Part, full_fits: Array, full_rss: Array, penalties: Array, size: int, minima: Array, out: Integers
) -> None:
    """Improve each row's criterion in ``minima`` and its set in ``out``, if ``part`` can. A negative ``size`` is any.

    A node has dropped ``level`` columns, kept some and left the rest free. With β the coefficients of the model that
    remains and H their covariance, dropping a set D as well raises the RSS by β_Dᵀ (H_DD)⁻¹ β_D. H only shrinks on the
    way down, and at the root H ≤ diag(1/``weights``). So the rise is at least the sum over D of weightⱼ βⱼ², and each
    free column costs at least the lesser of that and the penalty.

    A node splits on the free column that is most needed. The less likely half is put in ``waiting``, as its level, free
    and kept columns, number kept, and the column that it has yet to drop, or -1.
    """
    covariance, weights, count, width = part.covariance, part.weights, part.full_count, len(part.weights)
    coefficients, variances = aligned_rows(count + 1, width), aligned_rows(count + 1, width)
    factors, rss, rises = aligned_rows(count, width), np.zeros(count + 1), np.empty(width)
    waiting = np.empty((count + 2, 5), np.int64)
    for j in range(width):
        variances[0, j] = covariance[j, j]
    for row in range(len(full_fits)):
        for at in range(0, width, WIDTH):
            store(coefficients, at, load(full_fits, row * width + at))
        penalty, least, pending = penalties[row] if size < 0 else 0.0, minima[row], 0
        level, free, kept, kept_count, drop = 0, part.free, part.kept, part.kept_count, -1
        rss[0] = full_rss[row]
        while True:
            if drop >= 0:
                # One more step of a Cholesky factorisation of the root's H, which gives the column of this node's H.
                scale = 1 / math.sqrt(variances[level, drop])
                step = coefficients[level, drop] * scale
                for at in range(0, width, WIDTH):
                    column = load(covariance, drop * width + at)
                    for earlier in range(level):
                        column = fma(-factors[earlier, np.uint64(drop)], load(factors, earlier * width + at), column)
                    column, here = column * scale, level * width + at
                    store(factors, here, column)
                    store(coefficients, here + width, fma(column, -step, load(coefficients, here)))
                    store(variances, here + width, fma(column, -column, load(variances, here)))
                rss[level + 1] = fma(step, step, rss[level])
                level += 1

            paid, room = fma(penalty, kept_count, rss[level]), size - kept_count
            if paid + _least_rise(coefficients, weights, level, free, penalty, room, rises) < least:
                if free == 0 or count - level == size:
                    least, out[row] = paid, kept | free
                else:
                    j = _most_needed(coefficients, variances, level, free)
                    rise = coefficients[level, j] ** 2 / variances[level, j]
                    free ^= 1 << j
                    keeping = (level, free, kept | 1 << j, kept_count + 1, -1)
                    dropping = (level, free, kept, kept_count, j)
                    keep_first = rise > penalty if size < 0 else room > 0
                    if room != 0:
                        later = dropping if keep_first else keeping
                        for k in range(5):
                            waiting[pending, k] = later[k]
                        pending += 1
                    level, free, kept, kept_count, drop = keeping if keep_first else dropping
                    continue

            found = False
            while pending and not found:
                pending -= 1
                level, free, kept = waiting[pending, 0], waiting[pending, 1], waiting[pending, 2]
                kept_count, drop = waiting[pending, 3], waiting[pending, 4]
                rise = coefficients[level, drop] ** 2 / variances[level, drop] if drop >= 0 else 0.0
                found = fma(penalty, kept_count, rss[level]) + rise < least
            if not found:
                break
        minima[row] = least
