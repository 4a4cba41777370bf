"""Best subset on correlated columns by branch and bound. A set of columns is held as the bits of an integer.

Both searches descend from the full model, since dropping columns never lowers the residual sum of squares (RSS).
``search_by_inverse`` has much the sharper bound. ``search_by_rotations`` needs no inverse, so it serves any design.
"""

import math

import numpy as np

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
    load_first,
    minimum,
    reinterpret,
    select,
    splat,
    store,
    store_first,
    total,
)
from sure_dist.numerics.rows import row_product

_MAX_CONDITION = 1e4  # Of the unit columns. Updating the inverse of XᵀX loses its square in relative accuracy.


class BranchingSearch(Search):
    """The exact best subset of up to 62 ``unit`` columns, of any size or of one ``size``."""

    def __init__(self, unit: Array, size: int | None) -> None:
        self.unit, self.size = unit, size
        count, rank = unit.shape
        self._inverse = None
        if count == rank and np.linalg.cond(unit) <= _MAX_CONDITION:
            self._inverse = np.pad(np.linalg.inv(unit), ((0, 0), (0, -count % WIDTH)))
            self._covariance = self._inverse.T @ self._inverse
            deviations = np.sqrt(np.diag(self._covariance)[:count])
            correlation = self._covariance[:count, :count] / np.outer(deviations, deviations)
            self._weights = np.pad(1 / (np.linalg.eigvalsh(correlation)[-1] * deviations**2), (0, -count % WIDTH))

    def choose(self, y: Array, penalties: Array) -> Integers:
        size = -1 if self.size is None else self.size
        if self._inverse is None:
            return search_by_rotations(self.unit, y, penalties, size)
        coefficients = row_product(y, self._inverse)
        return search_by_inverse(self._covariance, self._weights, len(self.unit), coefficients, penalties, size)

    def project(self, y: Array, choice: Integers) -> tuple[Array, Array]:
        return project_on_sets(self.unit, choice, y)

    def tuning(self, choice: Integers, ranks: Array) -> Array:
        return np.bitwise_count(choice).astype(float)

    def members(self, choice: Integers) -> Flags:
        return (choice[:, None] >> np.arange(len(self.unit)) & 1).astype(bool)


@inline
def _holds(columns: int, at: int) -> Mask:
    return (splat(columns >> at) >> lane_numbers()) & 1 != 0


@inline
def _most_needed(coefficients: Array, variances: Array, level: int, free: int) -> int:
    """The free column whose loss raises the RSS most. Its number rides in the last six bits of that rise."""
    width, leaders = coefficients.shape[1], splat(0)
    for at in range(0, width, WIDTH):
        value = load(coefficients, level * width + at)
        rise = reinterpret(abs(value * value / load(variances, level * width + at)))
        tagged = (rise >> 7 << 7) | 64 | (lane_numbers() + at)
        leaders = select(_holds(free, at) & (tagged > leaders), tagged, leaders)
    leader = np.uint64(0)
    for i in range(WIDTH):
        leader = max(leader, lane(leaders, i))
    return np.int64(leader & np.uint64(63))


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
def search_by_inverse(
    covariance: Array, weights: Array, count: int, full_fits: Array, penalties: Array, size: int
) -> Integers:
    """The best set for each row of coefficients in ``full_fits``. A negative ``size`` means any size.

    A node has dropped ``level`` columns, kept some and left the rest free. With β the coefficients of the model that
    remains and H their covariance, dropping a set D as well raises the RSS by β_Dᵀ (H_DD)⁻¹ β_D. H only shrinks on the
    way down, and at the root H ≤ diag(1/``weights``). So the rise is at least the sum over D of weightⱼ βⱼ², and each
    free column costs at least the lesser of that and the penalty. Rows are padded to whole vectors.
    """
    width = len(weights)
    coefficients, variances = np.empty((count + 1, width)), np.empty((count + 1, width))
    factors, rss, rises = np.empty((count, width)), np.zeros(count + 1), np.empty(width)
    waiting = np.empty((count + 2, 5), np.int64)
    for j in range(width):
        variances[0, j] = covariance[j, j]
    out = np.zeros(len(full_fits), np.int64)
    for row in range(len(full_fits)):
        for at in range(0, width, WIDTH):
            store(coefficients, at, load(full_fits, row * width + at))
        penalty, least, pending = penalties[row] if size < 0 else 0.0, np.inf, 0
        level, free, kept, kept_count, drop = 0, (1 << count) - 1, 0, 0, -1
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
    return out


@inline
def _rotate(rows: Array, upper: int, lower: int, a: float, b: float, length: int) -> None:
    """The Givens rotation that takes (a, b) to (|(a, b)|, 0), on ``length`` values from two flat offsets."""
    radius = math.sqrt(fma(a, a, b * b))
    if radius > 0:
        cosine, sine = a / radius, b / radius
        for at in range(0, length, WIDTH):
            x, y = load_first(rows, upper + at, length - at), load_first(rows, lower + at, length - at)
            store_first(rows, upper + at, length - at, fma(x, cosine, y * sine))
            store_first(rows, lower + at, length - at, fma(y, cosine, x * -sine))


@inline
def _forward_selection(unit: Array, y: Array, row: int, table: Array, order: Integers) -> None:
    """Fill ``table[0]`` with [R | Qᵀy] for the columns in the ``order`` that forward selection takes them."""
    count, rank = unit.shape
    width = table.shape[2]
    for j in range(count):
        order[j] = j
        for i in range(count):
            table[0, i, j] = unit[j, i] if i < rank else 0.0
        table[0, j, count] = y[row, j] if j < rank else 0.0
    for k in range(rank):
        leader, most = k, -1.0
        for j in range(k, count):
            square, product = 0.0, 0.0
            for i in range(k, rank):
                square, product = square + table[0, i, j] ** 2, product + table[0, i, j] * table[0, i, count]
            if square > DEPENDENT**2 and product * product / square > most:
                leader, most = j, product * product / square
        order[k], order[leader] = order[leader], order[k]
        for i in range(rank):
            table[0, i, k], table[0, i, leader] = table[0, i, leader], table[0, i, k]
        for i in range(k + 1, rank):
            _rotate(table, k * width + k, i * width + k, table[0, k, k], table[0, i, k], width - k)


@kernel
def search_by_rotations(unit: Array, y: Array, penalties: Array, size: int) -> Integers:
    """The best set for each row of ``y``, by the dropping-columns tree (Gatu and Kontoghiorghes, 2006).

    A node holds [R | Qᵀy] for its free columns, with the kept ones projected out, and so the RSS of every model that
    keeps a leading run of them. Its child i keeps the first i and drops the next. A column that depends on those before
    it is never kept, until a set falls short of ``size`` at the end.
    """
    count, rank = unit.shape
    width, most = count + 1, count if size < 0 else size
    table, order = np.zeros((count + 1, count, width)), np.empty((count + 1, count), np.int64)
    rss, state = np.zeros(count + 1), np.zeros((count + 1, 4), np.int64)
    out, tail, first_order = np.zeros(len(y), np.int64), np.empty(width), np.empty(count, np.int64)
    for row in range(len(y)):
        _forward_selection(unit, y, row, table, first_order)
        for j in range(count):
            order[0, j] = first_order[j]
        penalty, least = penalties[row] if size < 0 else 0.0, np.inf
        level, free, kept, kept_count = 0, count, 0, 0
        while level >= 0:
            # A new node: try its leading runs, and count its children.
            tail[free] = rss[level]
            for i in range(free - 1, -1, -1):
                tail[i] = tail[i + 1] + table[level, i, free] ** 2
            run, members = 0, kept
            while True:
                cost = fma(penalty, kept_count + run, tail[run])
                if cost < least:
                    least, out[row] = cost, members
                if run == free or kept_count + run == most or abs(table[level, run, run]) <= DEPENDENT:
                    break
                run, members = run + 1, members | 1 << order[level, run]
            state[level, 0], state[level, 1], state[level, 2] = free, kept, kept_count
            state[level, 3] = min(run + 1, free - 1, most - kept_count)

            # The next child that could win, the smallest first. Its new models keep at least one more column.
            child = -1
            while level >= 0 and child < 0:
                state[level, 3] -= 1
                child = state[level, 3]
                if child < 0:
                    level -= 1
                elif fma(penalty, state[level, 2] + child + 1, rss[level]) >= least:
                    child = -1
            if level < 0:
                break
            free, kept, kept_count = state[level, 0] - child - 1, state[level, 1], state[level, 2] + child
            for j in range(child):
                kept |= 1 << order[level, j]
            for j in range(free):
                order[level + 1, j] = order[level, child + 1 + j]
            top, height = (level + 1) * count * width, min(free + 1, rank - kept_count)
            for i in range(free + 1):
                source = (level * count + child + i) * width + child + 1
                for at in range(0, free + 1, WIDTH):
                    store_first(
                        table, top + i * width + at, free + 1 - at, load_first(table, source + at, free + 1 - at)
                    )
            level += 1
            for i in range(height - 1):
                here = top + i * width + i
                _rotate(table, here, here + width, table[level, i, i], table[level, i + 1, i], free + 1 - i)
            rss[level] = rss[level - 1] + table[level, free, free] ** 2
        for j in range(count):
            missing = size
            for i in range(count):
                missing -= out[row] >> i & 1
            if missing > 0:
                out[row] |= 1 << j
    return out
