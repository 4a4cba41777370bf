"""Regression on the first k columns, with k chosen by Cp.

In the Gram–Schmidt basis of the columns, a model keeps the leading coordinates of y, and Cp is a random walk in k.
"""

import math
from functools import cached_property

import numpy as np

from sure_dist.families.base import Draws, Family, Fit, Tiles
from sure_dist.families.subsets.marks import edf_terms, kept_term, mask
from sure_dist.families.subsets.spans import ordered_rotation, unit_columns
from sure_dist.numerics.arrays import Array, Flags, Integers
from sure_dist.numerics.jit import kernel
from sure_dist.numerics.keys import Key
from sure_dist.numerics.lanes import (
    PART,
    WIDTH,
    any_lane,
    fma,
    lane_numbers,
    load_part,
    maximum,
    minimum,
    select,
    splat,
    store,
    store_first,
)
from sure_dist.numerics.streams import normal_pair, open_stream
from sure_dist.numerics.workspace import borrowing

_TILT = 0.39  # Any value under ½ is valid. The largest at which a walk without signal still drifts away is 0.398.
_SHORT = 32  # Over so few columns a walk would seldom end early.
_ROUNDING = 1e-12  # A rotation this near the identity is left out.
_LOG_ODDS = math.log(2e9)  # Each of the two walks errs with probability under half of 10⁻⁹.


class NestedSubsets(Family):
    """The p + 1 models that hold the first 0, 1, ..., p columns. Of models with one span, the smallest is chosen."""

    needs_design = True

    @cached_property
    def _ordered(self) -> tuple[Array | None, Array]:
        """The rotation, and for each rank from 0 the size of the smallest model that has it."""
        if self.design is None or self.design.orthogonal:
            return None, np.arange(self.dimension + 1.0)
        rotation, adding = ordered_rotation(unit_columns(self.design))
        in_order = np.abs(rotation - np.eye(len(rotation))).max(initial=0) < _ROUNDING
        return None if in_order else rotation, np.append(0.0, adding + 1)

    @cached_property
    def rotation(self) -> Array | None:
        return self._ordered[0]

    def tune(self, y: Array) -> Fit:
        ranks = _best_ranks(y, self.full_rank, np.full(len(y), 2.0))
        estimate, df = self.fixed(y[:, None], ranks)
        return Fit(estimate[:, 0], df[:, 0], self._sizes(df[:, 0]))

    def anchor(self, centres: Array, variances: Array) -> Integers:
        """The rank at which the mean of Cp is least."""
        return _best_ranks(centres, self.full_rank, 2.0 - variances)

    def fixed(self, y: Array, choice: Integers) -> tuple[Array, Array]:
        ranks = choice.astype(float)
        return mask(np.ascontiguousarray(y), _leading(ranks, self.dimension)), ranks[:, None]

    def kept(self, y: Array, fit: Fit) -> Flags:
        return _leading(fit.tuning, self.problem.n if self.design is None else self.design.p)

    def which_shortcut(self, centres: Array, draws: int) -> Flags:
        return np.full(len(centres), self.dimension > _SHORT)

    def shortcut(self, centres: Array, variance: float, key: Key, replications: Integers, draws: int) -> Draws:
        anchors = self.anchor(centres, np.full(len(centres), variance))
        terms, ranks = _walk_from_anchors(centres, anchors, self.full_rank, variance, key, replications, draws)
        return Draws(self._sizes(ranks), terms, ranks)

    def can_scan(self, centres: Array) -> Flags:
        return np.ones(len(centres), dtype=bool)

    def scan(self, tiles: Tiles) -> None:
        _scan(*tiles, self.full_rank)
        tiles.found[:, :, 0] = self._sizes(tiles.found[:, :, 2])

    def scan_rows(self, centres: Array, anchors: Integers, variances: Array, noise: Array) -> Draws:
        y = (centres[:, None] + noise).reshape(-1, self.dimension)
        ranks = _best_ranks(y, self.full_rank, np.full(len(y), 2.0)).astype(float)
        marks, anchored = _leading(ranks, self.dimension), _leading(anchors.astype(float), self.dimension)
        ranks = ranks.reshape(noise.shape[:2])
        return Draws(self._sizes(ranks), edf_terms(y, noise, variances, marks, anchored), ranks)

    def gaussian_cost(self) -> float:
        return min(self.cost() / 2, 1e-6)

    @property
    def full_rank(self) -> int:
        """The rank of the largest model. It is below the design's if a column all but depends on those before it."""
        return len(self._ordered[1]) - 1

    def _sizes(self, ranks: Array) -> Array:
        """The number of columns in the smallest model of each rank."""
        sizes = self._ordered[1]
        return ranks if sizes[-1] == self.full_rank else sizes[ranks.astype(np.intp)]


@kernel
def _best_ranks(y: Array, reach: int, penalties: Array) -> Integers:
    """For each row, the rank up to ``reach`` of least RSS + penalty × rank, and the lowest of equals.

    Summing from the far end keeps large leading coordinates from swamping the differences that decide.
    """
    ranks = np.empty(len(y), np.int64)
    for row in range(len(y)):
        cost, least, best, penalty = 0.0, 0.0, reach, penalties[row]
        for k in range(reach - 1, -1, -1):
            value = y[row, np.uint64(k)]
            cost += fma(value, value, -penalty)
            best = k if cost <= least else best
            least = minimum(cost, least)
        ranks[row] = best
    return ranks


@kernel
def _scan(centres: Array, anchors: Array, variances: Array, noise: Array, found: Array, reach: int) -> None:
    """The same in tiles, a register at a time, for the edf term and the rank.

    The term sums over the coordinates that only one of the choice and the anchor keeps.
    """
    tiles, steps, dimension, _ = noise.shape
    for tile in range(tiles):
        for part in range(0, WIDTH, PART):
            anchor, precision = load_part(anchors, tile * WIDTH + part), 1.0 / load_part(variances, tile * WIDTH + part)
            for step in range(steps):
                draw = tile * steps + step
                cost = least = dropped = best_dropped = anchor_dropped = anchor * 0.0
                rank = candidate = cost + reach
                for k in range(reach - 1, -1, -1):
                    error = load_part(noise, (draw * dimension + k) * WIDTH + part)
                    y = load_part(centres, (tile * dimension + k) * WIDTH + part) + error
                    cost, dropped = cost + fma(y, y, -2.0), dropped + kept_term(y, error, precision)
                    candidate, better = candidate - 1.0, cost <= least
                    rank, best_dropped = select(better, candidate, rank), select(better, dropped, best_dropped)
                    least, anchor_dropped = minimum(cost, least), select(anchor == candidate, dropped, anchor_dropped)
                store(found, (draw * 3 + 1) * WIDTH + part, anchor_dropped - best_dropped)
                store(found, (draw * 3 + 2) * WIDTH + part, rank)


@kernel
def _leading(counts: Array, size: int) -> Flags:
    """A row of ``size`` flags for each of the ``counts``, of which so many at the start are set."""
    flags = np.empty((len(counts), size), np.bool_)
    for row in range(len(counts)):
        count = int(counts[row])
        for i in range(size):
            flags[row, i] = i < count
    return flags


@borrowing
def _set_margins(centre: Array, anchor: int, variance: float, margins: Array) -> None:
    """How far below the best gain a walk from ``anchor`` must lie, after each coordinate, to end there.

    With ψⱼ the log of E exp(tilt × step j), Ville's inequality bounds the chance of a rise by h by
    exp(max Σψⱼ − tilt × h), the maximum being over the stretches that start here. A step is ±(yⱼ² − 2), so ψⱼ/tilt is
    linear in the square of the centre.
    """
    tilt, reach = _TILT / max(variance, 1.0), len(margins)
    for sign in (1, -1):
        room = 1 - 2 * sign * tilt * variance
        slope, level = sign / room, -0.5 * math.log(room) / tilt - 2 * sign
        rise, j = 0.0, reach - 1 if sign > 0 else 0
        for _ in range(reach - anchor if sign > 0 else anchor):
            margins[j] = rise + _LOG_ODDS / tilt
            rise = maximum(rise + fma(slope * centre[j], centre[j], level), 0.0)
            j -= sign


@kernel
def _walk_from_anchors(
    centres: Array, anchors: Integers, reach: int, variance: float, key: Key, replications: Integers, draws: int
) -> tuple[Array, Array]:
    """Each draw's edf term and rank, from two walks that leave the anchor: one adds coordinates, one drops them.

    The term, less the control variate, holds only the coordinates between the anchor and the choice. A walk ends when
    it lies too far below the best gain to return.
    """
    terms, ranks = np.empty((len(centres), draws)), np.empty((len(centres), draws))
    scale, margins = math.sqrt(variance), np.empty(reach)
    for row in range(len(centres)):
        anchor = anchors[row]
        _set_margins(centres[row], anchor, variance, margins)
        stream = open_stream(key, replications[row], 0, lane_numbers())
        spare, has_spare = splat(0.0), False
        for at in range(0, draws, WIDTH):
            best, best_term, best_rank = splat(0.0), splat(0.0), splat(float(anchor))
            for sign in (1, -1):
                gain, term, rank = splat(0.0), splat(0.0), anchor
                for _ in range(reach - anchor if sign > 0 else anchor):
                    if has_spare:
                        normal = spare
                    else:
                        normal, spare, stream = normal_pair(stream)
                    has_spare = not has_spare
                    crossed = np.uint64(rank if sign > 0 else rank - 1)
                    rank += sign
                    y = fma(normal, scale, centres[row, crossed])
                    gain = fma(fma(y, y, -2.0), sign, gain)
                    term = fma(fma(y, normal * (1 / scale), -1.0), sign, term)
                    better = gain > best
                    best_term, best_rank = select(better, term, best_term), select(better, rank, best_rank)
                    best = maximum(gain, best)
                    if not any_lane(best - gain < margins[crossed]):
                        break
            store_first(terms, row * draws + at, draws - at, best_term)
            store_first(ranks, row * draws + at, draws - at, best_rank)
    return terms, ranks
