"""Means and spreads of many rows, gathered a piece at a time."""

import numpy as np

from sure_dist.numerics.arrays import Array, Integers

PIECE = 2**17
"""Readers feed each row in pieces that end at multiples of this, so that even the rounding is always the same."""


class Moments:
    """For each row, the count, mean and spread of its finite values, and how many others there were.

    Each piece is centred on its own mean and merged by Chan, Golub and LeVeque's rule, about a shift that is the first
    piece's mean. So a mean that is far larger than the spread costs no accuracy.
    """

    def __init__(self, rows: int) -> None:
        self.count = np.zeros(rows, np.int64)
        self.above = np.zeros(rows, np.int64)
        """How many values were +∞."""
        self.below = np.zeros(rows, np.int64)
        """How many values were −∞."""
        self._shift = np.zeros(rows)
        self._mean = np.zeros(rows)
        self._length = np.zeros(rows)  # Of the vector of deviations. Unlike its square, it cannot overflow.

    def add(self, rows: Integers, values: Array) -> None:
        """``values`` has a line for each of the distinct ``rows``. NaN is passed over."""
        with np.errstate(all="ignore"):
            count = np.full(len(rows), values.shape[1])
            sums, finite = values.sum(axis=1), None
            if not np.isfinite(sums).all():
                finite = np.isfinite(values)
                count = np.count_nonzero(finite, axis=1)
                self.above[rows] += np.count_nonzero(values == np.inf, axis=1)
                self.below[rows] += np.count_nonzero(values == -np.inf, axis=1)
                values = np.where(finite, values, 0.0)
                sums = values.sum(axis=1)
            size = np.maximum(count, 1)
            rough = sums / size
            deviations = values - rough[:, None]
            if finite is not None:
                deviations *= finite
            rest = deviations.sum(axis=1) / size
            length = _length(deviations)
            length *= np.sqrt(np.maximum(1 - size * np.nan_to_num(rest / length) ** 2, 0))
            self._merge(rows, count, rough, rest, length)

    def _merge(self, rows: Integers, count: Integers, rough: Array, rest: Array, length: Array) -> None:
        before = self.count[rows]
        self._shift[rows] = np.where(before == 0, rough, self._shift[rows])
        step = (rough - self._shift[rows]) + rest - self._mean[rows]
        share = count / np.maximum(before + count, 1)
        self._mean[rows] += step * share
        self._length[rows] = np.hypot(np.hypot(self._length[rows], length), step * np.sqrt(before * share))
        self.count[rows] += count

    @property
    def infinite(self) -> Integers:
        return self.above + self.below

    @property
    def finite_mean(self) -> Array:
        return np.where(self.count > 0, self._shift + self._mean, np.nan)

    @property
    def mean(self) -> Array:
        """Infinite if any value is, and NaN if there are infinities of both signs."""
        above, below = self.above > 0, self.below > 0
        return np.select([above & below, above, below], [np.nan, np.inf, -np.inf], self.finite_mean)

    @property
    def sd(self) -> Array:
        """NaN with fewer than two values, or any infinite one."""
        defined = (self.count > 1) & (self.infinite == 0)
        return np.where(defined, self._length / np.sqrt(np.maximum(self.count - 1, 1)), np.nan)

    @property
    def se(self) -> Array:
        return self.sd / np.sqrt(np.maximum(self.count, 1))


def _length(rows: Array) -> Array:
    lengths = np.sqrt(np.square(rows).sum(axis=1))
    doubtful = ~((lengths > 1e-140) & (lengths < 1e150))
    if doubtful.any():
        scale = np.maximum(np.abs(rows[doubtful]).max(axis=1, initial=0), 1e-300)
        lengths[doubtful] = scale * np.sqrt(np.square(rows[doubtful] / scale[:, None]).sum(axis=1))
    return lengths
