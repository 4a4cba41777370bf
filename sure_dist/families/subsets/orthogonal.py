"""Best subset on orthogonal columns, which keeps the largest coordinates of y: hard thresholding."""

import math

import numpy as np

from sure_dist.families.base import Draws, Tiles
from sure_dist.families.subsets.marks import STRETCH, count_marks, kept_term, mask
from sure_dist.families.subsets.order import largest_left_out
from sure_dist.families.subsets.search import Search, anchor_penalty
from sure_dist.families.tiles import drawn, report
from sure_dist.numerics.arrays import Array, Flags, Integers
from sure_dist.numerics.bulk import NORMAL_LINES, fill_normals
from sure_dist.numerics.jit import inline, kernel
from sure_dist.numerics.keys import Key
from sure_dist.numerics.lanes import (
    WIDTH,
    Lanes,
    any_lane,
    fma,
    lane_numbers,
    load,
    load_first,
    maximum,
    minimum,
    select,
    splat,
    store,
    total,
)
from sure_dist.numerics.streams import open_stream
from sure_dist.numerics.workspace import aligned_lines

_LONG_ROW = 64 * WIDTH  # Past this, a draw's own streams cost less than storing its noise.
_SHORT_ROW = 4 * WIDTH  # Up to here, an insertion sort in tiles finds the largest squares soonest.


class OrthogonalSearch(Search):
    """Keeps the squares above the penalty, or the ``size`` largest. A choice is a flag for each column."""

    def __init__(self, size: int | None) -> None:
        self.size = size

    def choose(self, y: Array, penalties: Array) -> Flags:
        if self.size is None:
            return _above(y, penalties)
        cutoffs = largest_left_out(y, self.size)
        return _with_ties(_above(y, cutoffs), y, cutoffs, self.size)

    def project(self, y: Array, choice: Flags) -> tuple[Array, Array]:
        return mask(np.ascontiguousarray(y), choice), count_marks(choice)

    def tuning(self, choice: Flags, ranks: Array) -> Array:
        return ranks

    def members(self, choice: Flags) -> Flags:
        return choice

    def can_draw(self, centres: Array) -> Flags:
        return np.full(len(centres), self.size is None and centres.shape[1] > _LONG_ROW)

    def draw(
        self, centres: Array, penalty: float, variance: float, key: Key, replications: Integers, draws: int
    ) -> Draws:
        cutoffs = penalty, float(anchor_penalty(penalty, variance))
        terms, dfs = _draw(np.ascontiguousarray(centres), *cutoffs, float(variance), key, replications, draws)
        return Draws(dfs, terms, dfs)

    def can_scan(self, centres: Array) -> Flags:
        return np.full(len(centres), self.size is None or centres.shape[1] <= _SHORT_ROW)

    def scan(self, tiles: Tiles, penalty: float) -> None:
        _scan(*tiles, penalty, -1 if self.size is None else self.size)

    def scan_rows(self, centres: Array, anchors: Flags, variances: Array, noise: Array, penalty: float) -> Draws:
        count, draws, dimension = noise.shape
        if self.size is None:
            cutoffs = np.full(count * draws, penalty)
        else:
            cutoffs = largest_left_out((centres[:, None] + noise).reshape(-1, dimension), self.size)
        terms, dfs = _scan_rows(np.ascontiguousarray(centres), anchors, variances, noise, cutoffs, self.size or 0)
        return Draws(dfs, terms, dfs)


@kernel
def _above(y: Array, cutoffs: Array) -> Flags:
    """Mark the squares above each row's cutoff."""
    marks = np.empty(y.shape, np.bool_)
    for row in range(len(y)):
        cutoff = cutoffs[row]
        for i in range(y.shape[1]):
            marks[row, i] = y[row, i] * y[row, i] > cutoff
    return marks


@kernel
def _with_ties(marks: Flags, y: Array, cutoffs: Array, size: int) -> Flags:
    """Mark as well the first squares that equal the cutoff, until a row has ``size``."""
    for row in range(len(y)):
        missing = size
        for i in range(y.shape[1]):
            missing -= marks[row, i]
        for i in range(y.shape[1] if missing else 0):
            if missing and y[row, i] * y[row, i] == cutoffs[row]:
                marks[row, i], missing = True, missing - 1
    return marks


@inline
def _cutoff(centres: Array, noise: Array, tile: int, step: int, size: int, leaders: Array) -> Lanes:
    """The (size + 1)th largest square, or -1 if there is none, by insertion among the ``leaders`` so far.

    For a size past d/2, it takes fewer places to find the (d − size)th largest of their negatives.
    """
    dimension = noise.shape[2]
    sign, places = (1.0, size + 1) if 2 * size < dimension else (-1.0, dimension - size)
    for place in range(places):
        store(leaders, place * WIDTH, splat(-np.inf))
    for j in range(dimension):
        y, _ = drawn(centres, noise, tile, step, j)
        value = y * y * sign
        for place in range(min(j + 1, places)):
            leader = load(leaders, place * WIDTH)
            store(leaders, place * WIDTH, maximum(leader, value))
            value = minimum(leader, value)
    return load(leaders, (places - 1) * WIDTH) * sign if places else splat(-1.0)


@kernel
def _scan(
    centres: Array, anchors: Array, variances: Array, noise: Array, found: Array, penalty: float, size: int
) -> None:
    """A negative ``size`` means that the penalty is the cutoff."""
    tiles, steps, dimension, _ = noise.shape
    leaders = np.empty((max(size, 0) + 1, WIDTH))
    for tile in range(tiles):
        precision = 1.0 / load(variances, tile * WIDTH)
        for step in range(steps):
            cutoff = splat(penalty) if size < 0 else _cutoff(centres, noise, tile, step, size, leaders)
            term = df = splat(0.0)
            for j in range(dimension):
                y, error = drawn(centres, noise, tile, step, j)
                mark, anchor = select(y * y > cutoff, 1.0, 0.0), load(anchors, (tile * dimension + j) * WIDTH)
                term, df = fma(mark - anchor, kept_term(y, error, precision), term), df + mark
            for j in range(dimension if any_lane(df < size) else 0):  # Resampled residuals can tie at the cutoff.
                y, error = drawn(centres, noise, tile, step, j)
                tied = (y * y == cutoff) & (df < size)
                term, df = select(tied, term + kept_term(y, error, precision), term), select(tied, df + 1.0, df)
            report(found, tile, step, df, term, df)


@kernel
def _scan_rows(
    centres: Array, anchors: Flags, variances: Array, noise: Array, cutoffs: Array, least: int
) -> tuple[Array, Array]:
    """The edf term and df of each draw, which keeps the squares above its cutoff, and ties up to ``least``."""
    count, draws, size = noise.shape
    terms, dfs, anchored = np.empty((count, draws)), np.empty((count, draws)), np.empty(STRETCH)
    for row in range(count):
        precision = 1 / variances[row]
        for draw in range(draws):
            sums, marks, cutoff = splat(0.0), splat(0.0), maximum(cutoffs[row * draws + draw], 0.0)  # Idle lanes are 0.
            for low in range(0, size, STRETCH):
                length = min(STRETCH, size - low)
                for i in range(length):
                    anchored[i] = anchors[row, np.uint64(low + i)]
                for at in range(0, length, WIDTH):
                    error = load_first(noise, (row * draws + draw) * size + low + at, length - at)
                    values = load_first(centres, row * size + low + at, length - at) + error
                    mark, anchor = select(values * values > cutoff, 1.0, 0.0), load_first(anchored, at, length - at)
                    sums, marks = fma(mark - anchor, kept_term(values, error, precision), sums), marks + mark
            term, df = total(sums), total(marks)
            for i in range(size if df < least else 0):
                y = centres[row, i] + noise[row, draw, i]
                if df < least and y * y == cutoff:
                    term, df = term + kept_term(y, noise[row, draw, i], precision), df + 1
            terms[row, draw], dfs[row, draw] = term, df
    return terms, dfs


@kernel
def _draw(
    centres: Array, cutoff: float, fixed_cutoff: float, variance: float, key: Key, replications: Integers, draws: int
) -> tuple[Array, Array]:
    """The edf term and df of Gaussian draws, a stretch at a time. The anchor keeps what passes ``fixed_cutoff``."""
    count, size = centres.shape
    terms, dfs = np.empty((count, draws)), np.empty((count, draws))
    errors, work = aligned_lines(STRETCH // WIDTH), aligned_lines(NORMAL_LINES)
    for row in range(count):
        for draw in range(draws):
            stream, term, df = open_stream(key, replications[row], draw, lane_numbers()), splat(0.0), splat(0.0)
            for low in range(0, size, STRETCH):
                length = min(STRETCH, size - low)
                stream = fill_normals(stream, math.sqrt(variance), errors, 0, length, work)
                for at in range(0, length, WIDTH):
                    centre = load_first(centres, row * size + low + at, length - at)
                    error = load_first(errors, at, length - at)
                    y, anchor = centre + error, select(centre * centre > fixed_cutoff, 1.0, 0.0)
                    mark = select(y * y > cutoff, 1.0, 0.0)
                    term, df = fma(mark - anchor, kept_term(y, error, 1 / variance), term), df + mark
            terms[row, draw], dfs[row, draw] = total(term), total(df)
    return terms, dfs
