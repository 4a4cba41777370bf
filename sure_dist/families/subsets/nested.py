"""Regression on the first k columns, with k chosen by Cp.

In the Gram–Schmidt basis of the columns, a model keeps the leading coordinates of y, and Cp is a random walk in k.
"""

import math
from functools import cached_property

import numpy as np

from sure_dist.families.base import Draws, Family, Fit, Tiles
from sure_dist.families.subsets.spans import ordered_rotation, unit_columns
from sure_dist.families.tiles import drawn, report
from sure_dist.numerics.arrays import Array, Flags, Integers
from sure_dist.numerics.jit import kernel
from sure_dist.numerics.keys import Key
from sure_dist.numerics.lanes import (
    WIDTH,
    any_lane,
    fma,
    lane_numbers,
    load,
    load_first,
    maximum,
    minimum,
    select,
    splat,
    store_first,
)
from sure_dist.numerics.streams import normal_pair, open_stream

_TILT = 0.39  # Any value under ½ is valid. The largest at which a walk without signal still drifts away is 0.398.
_SHORT = 32  # Over so few columns a walk would seldom end early.
_LOG_ODDS = math.log(2e9)  # Each of the two walks errs with probability under half of 10⁻⁹.


class NestedSubsets(Family):
    """The p + 1 models that hold the first 0, 1, ..., p columns. Of models with one span, the smallest is chosen."""

    @cached_property
    def _ordered(self) -> tuple[Array | None, Array]:
        """The rotation, and for each rank from 0 the size of the smallest model that has it."""
        if self.design is None or self.design.orthogonal:
            return None, np.arange(self.dimension + 1.0)
        rotation, adding = ordered_rotation(unit_columns(self.design))
        return rotation, np.append(0.0, adding + 1)

    @cached_property
    def rotation(self) -> Array | None:
        return self._ordered[0]

    def tune(self, y: Array) -> Fit:
        ranks = self._best_ranks(y, np.full(len(y), 2.0))
        return Fit(_truncate(y[:, None], ranks)[:, 0], ranks.astype(float), self._ordered[1][ranks])

    def anchor(self, centres: Array, variances: Array) -> Integers:
        """The rank at which the mean of Cp is least."""
        return self._best_ranks(centres, 2.0 - variances)

    def fixed(self, y: Array, choice: Integers) -> tuple[Array, Array]:
        return _truncate(np.ascontiguousarray(y), choice), choice[:, None].astype(float)

    def kept(self, y: Array, fit: Fit) -> Flags:
        return np.arange(self.problem.n if self.design is None else self.design.p) < fit.tuning[:, None]

    def has_shortcut(self, centres: Array, variance: float) -> Flags:
        return np.full(len(centres), self.dimension > _SHORT)

    def shortcut(self, centres: Array, variance: float, key: Key, replications: Integers, draws: int) -> Draws:
        sizes, anchors = self._ordered[1], self.anchor(centres, np.full(len(centres), variance))
        terms, ranks = _walk_from_anchors(centres, anchors, len(sizes) - 1, variance, key, replications, draws)
        return Draws(ranks if sizes[-1] == len(sizes) - 1 else sizes[ranks.astype(np.intp)], terms, ranks)

    def can_scan(self, centres: Array) -> Flags:
        return np.ones(len(centres), dtype=bool)

    def scan(self, tiles: Tiles) -> None:
        _scan(*tiles, self._ordered[1])

    def gaussian_cost(self) -> float:
        return min(self.cost() / 2, 1e-6)

    def _best_ranks(self, y: Array, penalties: Array) -> Integers:
        return _best_ranks(y, len(self._ordered[1]) - 1, penalties)


@kernel
def _best_ranks(y: Array, reach: int, penalties: Array) -> Integers:
    """Summing from the far end keeps large leading coordinates from swamping the differences that decide."""
    ranks = np.empty(len(y), np.int64)
    for row in range(len(y)):
        cost, least, best, penalty = 0.0, 0.0, reach, penalties[row]
        for k in range(reach - 1, -1, -1):
            value = y[row, np.uint64(k)]
            cost += fma(value, value, -penalty)
            best = k if cost <= least else best
            least = min(least, cost)
        ranks[row] = best
    return ranks


@kernel
def _scan(centres: Array, anchors: Array, variances: Array, noise: Array, found: Array, sizes: Array) -> None:
    """The same in tiles. The edf term sums over the coordinates that only one of the choice and the anchor keeps."""
    reach = len(sizes) - 1
    for tile in range(len(noise)):
        anchor, precision = load(anchors, tile * WIDTH), 1.0 / load(variances, tile * WIDTH)
        for step in range(noise.shape[1]):
            cost = least = dropped = best_dropped = anchor_dropped = splat(0.0)
            rank, size = splat(float(reach)), splat(sizes[reach])
            for k in range(reach - 1, -1, -1):
                y, error = drawn(centres, noise, tile, step, k)
                cost, dropped = cost + fma(y, y, -2.0), dropped + fma(y * error, precision, -1.0)
                better = cost <= least
                rank, size = select(better, k, rank), select(better, sizes[k], size)
                least, best_dropped = minimum(cost, least), select(better, dropped, best_dropped)
                anchor_dropped = select(anchor == k, dropped, anchor_dropped)
            report(found, tile, step, size, anchor_dropped - best_dropped, rank)


@kernel
def _truncate(y: Array, ranks: Integers) -> Array:
    count, draws, size = y.shape
    out = np.empty(y.shape)
    for centre in range(count):
        for row in range(centre * draws, (centre + 1) * draws):
            for at in range(0, size, WIDTH):
                store_first(out, row * size + at, size - at, load_first(y, row * size + at, ranks[centre] - at))
    return out


@kernel
def _walk_from_anchors(
    centres: Array, anchors: Integers, reach: int, variance: float, key: Key, replications: Integers, draws: int
) -> tuple[Array, Array]:
    """Each draw's edf term and rank, from two walks that leave the anchor: one adds coordinates, one drops them.

    The term, less the control variate, holds only the coordinates between the anchor and the choice. A walk ends when
    it lies too far below the best gain to return. With ψⱼ the log of E exp(tilt × step j), Ville's inequality bounds
    the chance of a rise by h by exp(max Σψⱼ − tilt × h), the maximum being over the stretches that start here.
    """
    terms, ranks = np.empty((len(centres), draws)), np.empty((len(centres), draws))
    scale, tilt = math.sqrt(variance), _TILT / max(variance, 1.0)
    hopeless = np.empty(reach)  # How far below the best a walk must lie, after each coordinate, to end there.
    for row in range(len(centres)):
        anchor = anchors[row]
        for sign in (1, -1):
            room = 1 - 2 * sign * tilt * variance
            slope, level = sign / room, -0.5 * math.log(room) / tilt - 2 * sign
            rise, j = 0.0, reach - 1 if sign > 0 else 0
            for _ in range(reach - anchor if sign > 0 else anchor):
                hopeless[j] = rise + _LOG_ODDS / tilt
                rise = maximum(rise + fma(slope * centres[row, j], centres[row, j], level), 0.0)
                j -= sign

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
                    if not any_lane(best - gain < hopeless[crossed]):
                        break
            store_first(terms, row * draws + at, draws - at, best_term)
            store_first(ranks, row * draws + at, draws - at, best_rank)
    return terms, ranks
