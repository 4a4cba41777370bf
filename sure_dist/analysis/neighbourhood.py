"""Order statistics near one quantile of a row that is too long to hold, in one pass over it."""

import math

import numpy as np

from sure_dist.numerics.arrays import Array, Integers


class Neighbourhood:
    """The values near the ``level`` quantile of those seen so far, and a count of the smaller ones.

    It keeps the ranks within ``margin`` standard deviations √(mp(1 − p)) of mp, for m values and the level p, which is
    O(√m) values. If the values come in random order, as replications do, the quantile of the whole row stays among them
    (Munro and Paterson, 1980). If it does not, ``order_statistics`` says so: an answer is never approximate.
    """

    def __init__(self, level: float, margin: float) -> None:
        self._level, self._margin = level, margin
        self._low, self._high = -math.inf, math.inf
        self._seen = self._below = self._seen_when_narrowed = 0
        self._kept: list[tuple[Array, Integers]] = []
        """Values, and how often each came."""

    def add(self, piece: Array) -> None:
        """``piece`` is sorted, and has no NaN."""
        if not self._seen:
            first, last = self._ranks_to_keep(len(piece))
            self._low = piece[first] if first >= 0 else -math.inf
            self._high = piece[last] if last < len(piece) else math.inf
        # Only the two ends can be tied with many values, so those are counted rather than copied.
        ends = np.unique([self._low, self._high])
        starts, stops = piece.searchsorted(ends, "left"), piece.searchsorted(ends, "right")
        between = piece[stops[0] : starts[-1]].copy()
        self._kept += [(ends, stops - starts), (between, np.ones(len(between), np.int64))]
        self._below += int(starts[0])
        self._seen += len(piece)
        if self._seen > 2 * self._seen_when_narrowed:
            self._narrow()

    def order_statistics(self, ranks: Integers) -> Array | None:
        """The values at ``ranks``, counted from 0. None if one of them was not kept."""
        values, counts = self._merged()
        places = self._places(ranks, counts)
        return values[places] if ((places >= 0) & (places < len(values))).all() else None

    def _narrow(self) -> None:
        values, counts = self._merged()
        first, last = self._places(np.array(self._ranks_to_keep(self._seen)), counts)
        if 0 <= last < len(values):
            self._high, values, counts = values[last], values[: last + 1], counts[: last + 1]
        if 0 <= first < len(values):
            self._below += int(counts[:first].sum())
            self._low, values, counts = values[first], values[first:], counts[first:]
        self._kept, self._seen_when_narrowed = [(values, counts)], self._seen

    def _ranks_to_keep(self, count: int) -> tuple[int, int]:
        # The second term covers the binomial law's long tail where few values lie beyond the quantile.
        reach = self._margin * math.sqrt(count * self._level * (1 - self._level)) + self._margin**2
        return math.floor(count * self._level - reach), math.ceil(count * self._level + reach)

    def _places(self, ranks: Integers, counts: Integers) -> Integers:
        """Where ``ranks`` fall among the distinct kept values: -1 if below them all, and their number if above."""
        return np.cumsum(np.append(self._below, counts)).searchsorted(ranks, "right") - 1

    def _merged(self) -> tuple[Array, Integers]:
        values, counts = map(np.concatenate, zip(*self._kept, strict=True))
        distinct, places = np.unique(values, return_inverse=True)
        return distinct, np.bincount(places, counts).astype(np.int64)
