"""A control variate for edf whose mean is 0 by construction, whatever a family calls df.

For noise Z of mean 0 and covariance vI, and any m and A fixed in advance, ⟨m + AZ, Z⟩/v − tr A has mean 0. So nothing
here can bias a result. It only lowers the variance, the more so the closer m + AZ is to the family's estimate.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from sure_dist.families.pilot import balanced_noise
from sure_dist.numerics.arrays import Array
from sure_dist.numerics.keys import stream_key
from sure_dist.numerics.rows import row_dot, row_sums
from sure_dist.numerics.sampling import GAUSSIAN

_MOST_VALUES = 2**22  # In an array of probes.
_RANKS = (8, 32, 128, 512)
_NEGLIGIBLE = 0.02  # A squared error of m + AZ this small adds next to nothing to the variance of edf.
_WORTHWHILE = 0.75  # A further rule must cut that error to this share.


@dataclass(frozen=True)
class LinearRule:
    """m + AZ for each centre, where A = diag(``diagonal``) + Q diag(``eigenvalues``) Qᵀ and Q is ``directions``.

    ``means`` and ``diagonal`` are centres × d, Q is d × rank with orthonormal columns, and ``eigenvalues`` is centres ×
    rank. Q is None if the estimator treats each value by itself.
    """

    means: Array
    diagonal: Array
    directions: Array | None = None
    eigenvalues: Array | None = None

    def term(self, noise: Array, variances: Array) -> Array:
        """The control variate for each centre and draw, flat. ``noise`` is centres × draws × d."""
        (count, draws, size), traces = noise.shape, row_sums(self.diagonal)
        fits = self.diagonal[:, None] * noise
        fits += self.means[:, None]
        products = row_dot(fits.reshape(-1, size), noise.reshape(-1, size)).reshape(count, draws)
        if self.directions is not None and self.eigenvalues is not None:
            squares = np.square(noise.reshape(-1, size) @ self.directions).reshape(count, draws, -1)
            products += np.vecdot(squares, self.eigenvalues[:, None])
            traces += self.eigenvalues.sum(axis=1)
        return (products / variances[:, None] - traces[:, None]).ravel()

    def moves(self, noise: Array) -> Array:
        """AZ for the first centre, and rows of ``noise``."""
        moves = self.diagonal[0] * noise
        if self.directions is not None and self.eigenvalues is not None:
            moves += (noise @ self.directions * self.eigenvalues[0]) @ self.directions.T
        return moves


def linearise(estimator: Callable[[Array], Array], centre: Array) -> LinearRule:
    """Regress the estimates about one centre on their noise. ``estimator`` maps rows to rows, NaN where it fails."""
    size = len(centre)

    def probe(pairs: int, part: int) -> tuple[Array, Array, Array]:
        """The noise of each pair that works, the mean of its two estimates, and half of their difference."""
        key, pairs = stream_key("control", part), max(1, min(pairs, _MOST_VALUES // size))
        # Only the first probe, which gives the means, gains enough from balancing to pay for it.
        noise = GAUSSIAN.draw(key, np.arange(pairs), size) if part else balanced_noise(GAUSSIAN, key, pairs, size)
        up, down = estimator(centre + noise), estimator(centre - noise)
        works = np.isfinite(up + down).all(axis=1)
        return noise[works], (up + down)[works] / 2, (up - down)[works] / 2

    noise, means, moves = probe(32, 0)
    if not len(noise):
        return LinearRule(centre[None], np.zeros((1, size)))
    best = LinearRule(means.mean(axis=0)[None], _slopes(noise, moves)[None])
    if not _mixes_values(estimator, centre):
        return best

    test_noise, _, test_moves = probe(16, 1)

    def error(rule: LinearRule) -> float:
        return np.square(test_moves - rule.moves(test_noise)).sum() / max(len(test_noise), 1)

    best = replace(best, directions=np.zeros((size, 0)), eigenvalues=np.zeros((1, 0)))
    for rank in sorted({min(rank, size, _MOST_VALUES // (4 * size)) for rank in _RANKS} - {0}):
        if error(best) <= _NEGLIGIBLE:
            break
        noise, _, moves = probe(4 * rank + 32, 2)
        # A regression is of low rank as it stands. Shrinkage towards one is so only once its diagonal is taken out.
        for start in (np.zeros(size), _slopes(noise, moves)) if len(noise) > rank else ():
            if error(best) > _NEGLIGIBLE:
                found = _with_directions(best.means, start, noise, moves, rank)
                best = found if error(found) < _WORTHWHILE * error(best) else best
    return best


def linearise_each(
    estimator: Callable[[Array], Array], centres: Array, variances: Array, like: LinearRule | None
) -> LinearRule:
    """The same for many centres, from a few rows each. ``estimator`` takes and gives centres × draws × d.

    If it mixes values, so few rows cannot show how. A is then a multiple of the one in ``like``, plus one of I.
    """
    count, size = centres.shape
    pairs, scales = max(1, min(4, _MOST_VALUES // (2 * size))), np.sqrt(variances)[:, None, None]
    noise = balanced_noise(GAUSSIAN, stream_key("control"), pairs, size)
    fits = estimator(centres[:, None] + scales * np.concatenate([noise, -noise]))
    fits = np.where(np.isnan(fits), centres[:, None], fits)  # Any value will do for a row that fails.
    means, moves = fits.mean(axis=1), (fits[:, :pairs] - fits[:, pairs:]) / (2 * scales)
    if like is None or like.eigenvalues is None:
        return LinearRule(means, _slopes(noise, moves))
    both = np.column_stack([like.moves(noise).ravel(), noise.ravel()])
    multiple, shift = np.linalg.lstsq(both, moves.reshape(count, -1).T, rcond=1e-6)[0][:, :, None]
    return LinearRule(means, multiple * like.diagonal + shift, like.directions, multiple * like.eigenvalues)


def _slopes(noise: Array, moves: Array) -> Array:
    """Of each coordinate of ``moves`` on its own noise. Draws are on the last axis but one."""
    return (moves * noise).sum(axis=-2) / np.square(noise).sum(axis=0)


def _mixes_values(estimator: Callable[[Array], Array], centre: Array) -> bool:
    """Whether an estimate changes when others' values do."""
    rows = np.arange(max(1, min(8, _MOST_VALUES // len(centre))))
    noise, other, coins = (GAUSSIAN.draw(stream_key("control"), rows, len(centre), part) for part in (3, 4, 5))
    change = estimator(centre + noise) - estimator(centre + np.where(coins > 0, noise, other))
    return bool((np.abs(change[coins > 0]) > 1e-6).any())


def _with_directions(means: Array, diagonal: Array, noise: Array, moves: Array, rank: int) -> LinearRule:
    """Fit what ``diagonal`` leaves of the ``moves`` by a symmetric matrix, along at most ``rank`` directions."""
    rest = moves - diagonal * noise
    axes, lengths, _ = np.linalg.svd(rest[: rank + 8].T, full_matrices=False)
    axes = axes[:, :rank][:, lengths[:rank] > 1e-3]  # The others would be set by rounding.
    matrix = np.linalg.lstsq(noise @ axes, rest @ axes)[0]
    eigenvalues, turn = np.linalg.eigh((matrix + matrix.T) / 2)
    return LinearRule(means, diagonal[None], axes @ turn, eigenvalues[None])
