"""Means and spreads of many rows, gathered a piece at a time, and how far the spreads can be trusted."""

from typing import NamedTuple

import numpy as np

from sure_dist.numerics.arrays import Array, Flags, Integers

PIECE = 2**17
"""Rows are summed in pieces of this length. Cut them at its multiples, and even the rounding is always the same."""

_CACHED = 2**17  # So many values stay in the processor's cache from one pass to the next.
_ORDINARY_KURTOSIS = 10  # The exponential law has 9.
_ROUNDING = 1e-12


class Piece(NamedTuple):
    """What ``Moments`` needs of one piece of some rows, by row. The mean is a ``rough`` value and the ``rest``.

    ``length`` is that of the vector of deviations. ``third`` and ``fourth`` sum the powers of that vector at length 1.
    """

    count_finite: Integers
    above: Integers
    below: Integers
    rough: Array
    rest: Array
    length: Array
    third: Array
    fourth: Array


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
        self._third, self._fourth = np.zeros((2, rows))  # As in ``Piece``.

    def add(self, rows: Integers, values: Array) -> None:
        """``values`` has a line for each of the distinct ``rows``. NaN is passed over."""
        self.merge(rows, describe(values))

    def merge(self, rows: Integers, pieces: list[Piece]) -> None:
        """``add``, for values that ``describe`` has been through."""
        with np.errstate(all="ignore"):
            for piece in pieces:
                self._merge(rows, piece)

    def _merge(self, rows: Integers, piece: Piece) -> None:
        count, above, below, rough, rest, length, third, fourth = piece
        self.above[rows] += above
        self.below[rows] += below
        before = self.count[rows]
        self._shift[rows] = np.where(before == 0, rough, self._shift[rows])
        step = (rough - self._shift[rows]) + rest - self._mean[rows]
        share = count / np.maximum(before + count, 1)
        self._mean[rows] += step * share
        whole = np.hypot(np.hypot(self._length[rows], length), step * np.sqrt(before * share))
        unit = np.where(whole > 0, whole, np.inf)
        old = _moved(before, self._length[rows] / unit, self._third[rows], self._fourth[rows], -step * share / unit)
        new = _moved(count, length / unit, third, fourth, step * (1 - share) / unit)
        self._length[rows], self._third[rows], self._fourth[rows] = whole, old[0] + new[0], old[1] + new[1]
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

    @property
    def effective_count(self) -> Array:
        """(Σd²)²/Σd⁴ for the deviations d: how many values the variance rests on. NaN if there is no variance.

        It is about the number of events for a rare outcome, and a third of the count for normal values.
        """
        return 1 / np.where(self.sd > 0, self._fourth, np.nan)


def rests_on_few(effective_count: Array, count: Integers, few: float = 5) -> Flags:
    """Whether a variance rests on fewer than ``few`` values, and not merely because the sample is small.

    Its relative error is about 1/√effective_count. Five events are the customary least for a normal approximation.
    """
    return effective_count < np.minimum(few, count / _ORDINARY_KURTOSIS)


def is_constant(mean: Array, sd: Array) -> Flags:
    """Whether the values differ by rounding at most."""
    return sd <= _ROUNDING * abs(mean)


def may_hide_outcomes(mean: Array, sd: Array, exact: Array) -> Flags:
    """Whether all the values are one, and no ``exact`` mean confirms it. Another outcome may then be yet to come."""
    return is_constant(mean, sd) & ~np.isclose(mean, exact, rtol=1e-9, atol=0)


def _moved(count: Integers, length: Array, third: Array, fourth: Array, by: Array) -> tuple[Array, Array]:
    """The sums of the third and fourth powers of d + ``by``, for deviations d as ``Piece`` describes them."""
    squares, by = length * length, np.where(count > 0, by, 0)
    cubes, moves = squares * length * third, count * by * by
    fourths = squares * squares * fourth + by * (4 * cubes + by * (6 * squares + moves))
    return cubes + by * (3 * squares + moves), fourths


def _describe(values: Array) -> Piece:
    count = np.full(len(values), values.shape[1])
    above = below = np.zeros_like(count)
    rough, mask = values.sum(axis=1) / count, None
    if not np.isfinite(rough).all():
        if not (finite := np.isfinite(values)).any() and np.isnan(values).all():
            return Piece(0 * count, above, below, *np.zeros((5, len(values))))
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
    rest, (length, third, fourth) = scratch.sum(axis=1) / size, _powers(scratch)
    share = size * (rest / length) ** 2  # Of the squared length, due to the error in ``rough``.
    length *= np.sqrt(np.fmax(1 - share, 0))
    if (cancelled := share > 0.5).any():
        length[cancelled], third[cancelled], fourth[cancelled] = _powers(deviations(cancelled, rough, rest))
    return Piece(count, above, below, rough, rest, length, third, fourth)


def count_true(flags: np.ndarray) -> Integers:
    """By line. It is several times as quick as ``count_nonzero`` along an axis."""
    return np.bitwise_count(np.packbits(flags, axis=1)).sum(axis=1, dtype=np.int64)


def _masked(values: Array, mask: np.ndarray, out: Array | None = None) -> Array:
    """``values`` where ``mask`` is -1, and 0 where it is 0. Unlike ``where``, it has no branch to mispredict."""
    return np.bitwise_and(values.view(np.int64), mask, out=None if out is None else out.view(np.int64)).view(float)


def _powers(rows: Array) -> Array:
    """The last three fields of ``Piece``. Rows whose powers would overflow or vanish are scaled first."""
    found = _unscaled_powers(rows)
    doubtful = ~((found[0] > 1e-70) & (found[0] < 1e70))
    if doubtful.any() and (doubtful := doubtful & (rows != 0).any(axis=1)).any():
        scale = np.maximum(np.abs(rows[doubtful]).max(axis=1, initial=0), 1e-300)
        found[:, doubtful] = _unscaled_powers(rows[doubtful] / scale[:, None])
        found[0, doubtful] *= scale
    return found


def _unscaled_powers(rows: Array) -> Array:
    squares = np.square(rows)
    total = squares.sum(axis=1)
    length, unit = np.sqrt(total), np.where(total > 0, total, 1)
    third = (squares * rows).sum(axis=1) / (unit * np.sqrt(unit))
    return np.array([length, third, np.square(squares, out=squares).sum(axis=1) / (unit * unit)])
