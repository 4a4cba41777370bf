"""Best subset on orthogonal columns, which keeps the largest coordinates of y: hard thresholding."""

import math

import numpy as np

from sure_dist.families.base import Draws
from sure_dist.families.subsets.order import largest_left_out
from sure_dist.families.subsets.search import Search, normal_chunks
from sure_dist.numerics.arrays import Array, Flags, Integers
from sure_dist.numerics.jit import inline, kernel
from sure_dist.numerics.keys import Key
from sure_dist.numerics.lanes import (
    WIDTH,
    Lanes,
    fma,
    load,
    load_first,
    maximum,
    minimum,
    select,
    splat,
    store,
    store_first,
    total,
)

_SHORT_ROW = 4 * WIDTH  # Up to here, lanes run across draws rather than along a row.


class OrthogonalSearch(Search):
    """Keeps the squares above the penalty, or the ``size`` largest. A choice is a row of ones and zeros."""

    def __init__(self, size: int | None) -> None:
        self.size = size

    def choose(self, y: Array, penalties: Array) -> Array:
        if self.size is None:
            return _above(y, penalties, 0)
        return _above(y, largest_left_out(y, self.size), self.size)

    def project(self, y: Array, choice: Array) -> tuple[Array, Array]:
        return mask(y, choice)

    def tuning(self, choice: Array, ranks: Array) -> Array:
        return ranks

    def members(self, choice: Array) -> Flags:
        return choice > 0

    def can_draw(self, centres: Array) -> Flags:
        return np.ones(len(centres), dtype=bool)

    def draw(
        self,
        centres: Array,
        anchors: Array,
        penalty: float,
        variance: float,
        key: Key,
        replications: Integers,
        draws: int,
    ) -> Draws:
        terms, dfs = np.empty((len(centres), draws)), np.empty((len(centres), draws))
        dimension, scale = centres.shape[1], math.sqrt(variance)
        if dimension <= _SHORT_ROW:
            size = -1 if self.size is None else self.size
            for rows, first, normals in normal_chunks(key, replications, draws, dimension):
                _across_draws(
                    centres[rows], anchors[rows], normals, scale, penalty, size, first, terms[rows], dfs[rows]
                )
            return Draws(dfs, terms, dfs)
        for rows, first, normals in normal_chunks(key, replications, draws, dimension, together=1):
            if self.size is None:
                cutoffs = np.full(normals.shape[:2], penalty)
            else:
                cutoffs = largest_left_out(_draws(centres[rows], normals, scale), self.size).reshape(normals.shape[:2])
            _along_rows(centres[rows], anchors[rows], normals, scale, cutoffs, first, terms[rows], dfs[rows])
        return Draws(dfs, terms, dfs)


@kernel
def _above(y: Array, cutoffs: Array, least: int) -> Array:
    """Mark the squares above each row's cutoff, and then the first that equal it until there are ``least``."""
    count, size = y.shape
    out = np.empty((count, size))
    for row in range(count):
        marked = splat(0.0)
        for at in range(0, size, WIDTH):
            value = load_first(y, row * size + at, size - at)
            mark = select(value * value > cutoffs[row], 1.0, 0.0)
            store_first(out, row * size + at, size - at, mark)
            marked += mark
        missing = least - total(marked) if least else 0.0
        for i in range(size if missing > 0 else 0):
            if missing > 0 and y[row, i] * y[row, i] == cutoffs[row]:
                out[row, i] = 1.0
                missing -= 1
    return out


@kernel
def mask(y: Array, marks: Array) -> tuple[Array, Array]:
    """``y`` (centres × draws × d) times each centre's ones and zeros, and the number of ones."""
    count, draws, size = y.shape
    out, ranks = np.empty(y.shape), np.empty(count)
    for centre in range(count):
        marked = splat(0.0)
        for at in range(0, size, WIDTH):
            marked += load_first(marks, centre * size + at, size - at)
        ranks[centre] = total(marked)
        for row in range(centre * draws, (centre + 1) * draws):
            for at in range(0, size, WIDTH):
                value = load_first(y, row * size + at, size - at) * load_first(marks, centre * size + at, size - at)
                store_first(out, row * size + at, size - at, value)
    return out, ranks


@inline
def _tally(y: Lanes, normal: Lanes, scale: float, cutoff: Lanes, anchor: Lanes, term: Lanes, df: Lanes) -> Lanes:
    """Add one coordinate to the edf term, less its control variate, and to the df."""
    mark = select(y * y > cutoff, 1.0, 0.0)
    return fma(mark - anchor, fma(y, normal * (1 / scale), -1.0), term), df + mark


@kernel
def _across_draws(
    centres: Array,
    anchors: Array,
    normals: Array,
    scale: float,
    penalty: float,
    size: int,
    first: int,
    terms: Array,
    dfs: Array,
) -> None:
    """A negative ``size`` means that the penalty is the cutoff."""
    count, groups, dimension, _ = normals.shape
    draws = terms.shape[1]
    # The cutoff is the (size + 1)th largest square, or minus the (dimension − size)th largest of their negatives.
    sign, places = (1.0, size + 1) if 2 * size < dimension else (-1.0, dimension - size)
    leaders = np.empty((max(places, 1), WIDTH))
    for row in range(count):
        for group in range(groups):
            start = (row * groups + group) * dimension * WIDTH
            cutoff = splat(penalty if size < 0 else -1.0)
            if places > 0:
                for place in range(places):
                    store(leaders, place * WIDTH, splat(-np.inf))
                for j in range(dimension):
                    y = fma(load(normals, start + j * WIDTH), scale, centres[row, j])
                    value = y * y * sign
                    for place in range(min(j + 1, places)):
                        leader = load(leaders, place * WIDTH)
                        store(leaders, place * WIDTH, maximum(leader, value))
                        value = minimum(leader, value)
                cutoff = load(leaders, (places - 1) * WIDTH) * sign
            term, df = splat(0.0), splat(0.0)
            for j in range(dimension):
                normal = load(normals, start + j * WIDTH)
                term, df = _tally(fma(normal, scale, centres[row, j]), normal, scale, cutoff, anchors[row, j], term, df)
            at = first + group * WIDTH
            store_first(terms, row * draws + at, draws - at, term)
            store_first(dfs, row * draws + at, draws - at, df)


@kernel
def _draws(centres: Array, normals: Array, scale: float) -> Array:
    count, draws, size, _ = normals.shape
    out = np.empty((count * draws, size))
    for centre in range(count):
        for row in range(centre * draws, (centre + 1) * draws):
            for at in range(0, size, WIDTH):
                left = size - at
                y = fma(
                    load_first(normals, row * size + at, left), scale, load_first(centres, centre * size + at, left)
                )
                store_first(out, row * size + at, left, y)
    return out


@kernel
def _along_rows(
    centres: Array, anchors: Array, normals: Array, scale: float, cutoffs: Array, first: int, terms: Array, dfs: Array
) -> None:
    count, draws, size, _ = normals.shape
    for row in range(count):
        for draw in range(draws):
            term, df, cutoff = splat(0.0), splat(0.0), maximum(cutoffs[row, draw], 0.0)  # Idle lanes hold 0.
            for at in range(0, size, WIDTH):
                left = size - at
                normal = load_first(normals, (row * draws + draw) * size + at, left)
                y = fma(normal, scale, load_first(centres, row * size + at, left))
                term, df = _tally(y, normal, scale, cutoff, load_first(anchors, row * size + at, left), term, df)
            terms[row, first + draw], dfs[row, first + draw] = total(term), total(df)
