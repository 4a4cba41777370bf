"""Means and spreads of many rows, gathered a piece at a time."""

import numpy as np

from sure_dist.numerics.arrays import Array, Integers

PIECE = 2**17
"""Rows are summed in pieces of this length. Cut them at its multiples, and even the rounding is always the same."""

_CACHED = 2**16  # So many values stay in the processor's cache from one pass to the next.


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
            for start in range(0, values.shape[1] if len(rows) else 0, PIECE):
                piece = values[:, start : start + PIECE]
                scratch = np.empty((min(len(rows), max(1, _CACHED // piece.shape[1])), piece.shape[1]))
                steps = range(0, len(rows), len(scratch))
                found = [
                    self._describe(rows[i : i + len(scratch)], piece[i : i + len(scratch)], scratch) for i in steps
                ]
                self._merge(rows, *map(np.concatenate, zip(*found, strict=True)))

    def _describe(self, rows: Integers, values: Array, scratch: Array) -> tuple[Integers, Array, Array, Array]:
        """Each line's count, its mean as a rough value and a remainder, and the length of its deviations."""
        values, deviations = np.ascontiguousarray(values), scratch[: len(rows)]
        count = np.full(len(rows), values.shape[1])
        rough, others = values.sum(axis=1) / count, None
        if not np.isfinite(rough).all():
            if np.isnan(values).all():
                return 0 * count, *np.zeros((3, len(rows)))  # type: ignore[return-value]
            others = ~np.isfinite(values)
            count -= np.count_nonzero(others, axis=1)
            self.above[rows] += np.count_nonzero(values == np.inf, axis=1)
            self.below[rows] += np.count_nonzero(values == -np.inf, axis=1)
            values = np.where(others, 0.0, values)
            rough = values.sum(axis=1) / np.maximum(count, 1)
            huge = ~np.isfinite(rough)
            rough[huge] = (values[huge] / count[huge, None]).sum(axis=1)
        np.subtract(values, rough[:, None], out=deviations)
        if others is not None:
            deviations *= ~others
        size = np.maximum(count, 1)
        rest, length = deviations.sum(axis=1) / size, _length(deviations)
        share = size * (rest / length) ** 2  # Of the squared length, due to the error in ``rough``.
        length *= np.sqrt(np.fmax(1 - share, 0))
        if (cancelled := share > 0.5).any():
            centred = deviations[cancelled] - rest[cancelled, None]
            length[cancelled] = _length(centred if others is None else centred * ~others[cancelled])
        return count, rough, rest, length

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
