"""Means and spreads of many rows, gathered a piece at a time."""

from typing import NamedTuple

import numpy as np

from sure_dist.numerics.arrays import Array, Integers

PIECE = 2**17
"""Rows are summed in pieces of this length. Cut them at its multiples, and even the rounding is always the same."""

_CACHED = 2**18  # So many values stay in the processor's cache from one pass to the next.


class Piece(NamedTuple):
    """What ``Moments`` needs of one piece of some rows, by row. The mean is a ``rough`` value and the ``rest``."""

    count_finite: Integers
    above: Integers
    below: Integers
    rough: Array
    rest: Array
    length: Array


def describe(values: Array) -> list[Piece]:
    """The pieces of the lines of ``values``, in order. This is nearly all of the work, and threads can share it."""
    pieces = []
    with np.errstate(all="ignore"):
        for start in range(0, values.shape[1] if len(values) else 0, PIECE):
            piece = values[:, start : start + PIECE]
            step = max(1, _CACHED // piece.shape[1])
            found = [_describe(np.ascontiguousarray(piece[i : i + step])) for i in range(0, len(piece), step)]
            pieces.append(Piece(*map(np.concatenate, zip(*found, strict=True))))
    return pieces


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
        self.merge(rows, describe(values))

    def merge(self, rows: Integers, pieces: list[Piece]) -> None:
        """``add``, for values that ``describe`` has been through."""
        with np.errstate(all="ignore"):
            for count, above, below, rough, rest, length in pieces:
                self.above[rows] += above
                self.below[rows] += below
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


def _describe(values: Array) -> Piece:
    count = np.full(len(values), values.shape[1])
    above = below = np.zeros_like(count)
    rough, mask = values.sum(axis=1) / count, None
    if not np.isfinite(rough).all():
        if not (finite := np.isfinite(values)).any() and np.isnan(values).all():
            return Piece(0 * count, above, below, *np.zeros((3, len(values))))
        if np.isinf(values).any():
            above, below = count_true(values == np.inf), count_true(values == -np.inf)
        count, mask = count_true(finite), np.negative(finite.view(np.int8))
        values = _masked(values, mask)
        rough = values.sum(axis=1) / np.maximum(count, 1)
        huge = ~np.isfinite(rough)
        rough[huge] = (values[huge] / count[huge, None]).sum(axis=1)

    def deviations(rows: slice | np.ndarray, *centres: Array) -> Array:
        found = values[rows]
        for centre in centres:
            found = found - centre[rows, None]
        return found if mask is None else _masked(found, mask[rows], out=found)

    size, scratch = np.maximum(count, 1), deviations(slice(None), rough)
    rest, length = scratch.sum(axis=1) / size, _length(scratch)
    share = size * (rest / length) ** 2  # Of the squared length, due to the error in ``rough``.
    length *= np.sqrt(np.fmax(1 - share, 0))
    if (cancelled := share > 0.5).any():
        length[cancelled] = _length(deviations(cancelled, rough, rest))
    return Piece(count, above, below, rough, rest, length)


def count_true(flags: np.ndarray) -> Integers:
    """By line. It is several times as quick as ``count_nonzero`` along an axis."""
    return np.bitwise_count(np.packbits(flags, axis=1)).sum(axis=1, dtype=np.int64)


def _masked(values: Array, mask: np.ndarray, out: Array | None = None) -> Array:
    """``values`` where ``mask`` is -1, and 0 where it is 0. Unlike ``where``, it has no branch to mispredict."""
    return np.bitwise_and(values.view(np.int64), mask, out=None if out is None else out.view(np.int64)).view(float)


def _length(rows: Array) -> Array:
    lengths = np.sqrt(np.square(rows).sum(axis=1))
    doubtful = ~((lengths > 1e-140) & (lengths < 1e150))
    if doubtful.any() and (doubtful := doubtful & (rows != 0).any(axis=1)).any():
        scale = np.maximum(np.abs(rows[doubtful]).max(axis=1, initial=0), 1e-300)
        lengths[doubtful] = scale * np.sqrt(np.square(rows[doubtful] / scale[:, None]).sum(axis=1))
    return lengths
