"""Branch and bound by Givens rotations. It inverts nothing, so it serves any design, p > n included."""

import math

import numpy as np

from sure_dist.families.subsets.spans import DEPENDENT
from sure_dist.numerics.arrays import Array, Integers
from sure_dist.numerics.jit import inline, kernel
from sure_dist.numerics.lanes import WIDTH, fma, load_first, store_first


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
    it is never kept, so a set may fall short of ``size``.
    """
    count, rank = unit.shape
    width, most = count + 1, count if size < 0 else size
    table, order = np.zeros((count + 1, count, width)), np.empty((count + 1, count), np.int64)
    rss = np.zeros(count + 1)
    frees, kept_sets, kept_counts, children_left = np.zeros((4, count + 1), np.int64)  # Of the node at each level.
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
            frees[level], kept_sets[level], kept_counts[level] = free, kept, kept_count
            children_left[level] = min(run + 1, free - 1, most - kept_count)

            # The next child that could win, the smallest first. Its new models keep at least one more column.
            child = -1
            while level >= 0 and child < 0:
                children_left[level] -= 1
                child = children_left[level]
                if child < 0:
                    level -= 1
                elif fma(penalty, kept_counts[level] + child + 1, rss[level]) >= least:
                    child = -1
            if level < 0:
                break

            # Copy that child's columns to the next level, and rotate them back into a triangle.
            free, kept, kept_count = frees[level] - child - 1, kept_sets[level], kept_counts[level] + child
            for j in range(child):
                kept |= 1 << order[level, j]
            for j in range(free):
                order[level + 1, j] = order[level, child + 1 + j]
            top, height = (level + 1) * count * width, min(free + 1, rank - kept_count)
            for i in range(free + 1):
                source, target = (level * count + child + i) * width + child + 1, top + i * width
                for at in range(0, free + 1, WIDTH):
                    store_first(table, target + at, free + 1 - at, load_first(table, source + at, free + 1 - at))
            level += 1
            for i in range(height - 1):
                here = top + i * width + i
                _rotate(table, here, here + width, table[level, i, i], table[level, i + 1, i], free + 1 - i)
            rss[level] = rss[level - 1] + table[level, free, free] ** 2
    return out
