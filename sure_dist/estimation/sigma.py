"""The ways of estimating σ. Each takes plain arrays, and asks for σ where the data cannot tell."""

import math
from typing import NamedTuple

import numpy as np

from sure_dist.errors import InputError
from sure_dist.families.design import Design
from sure_dist.numerics.arrays import Array, Flags, Integers

_PAIRS_AT_ONCE = 2**18
_TIE = 1e-6  # Squared distances within this share of each other are equal.
_FARTHEST = 0.15  # The distance to the nearest row may be this share of that to a typical one.
_MOST_BIAS = 0.1  # The share of the estimate of σ² that may be signal, unless chance alone makes more.
_MOST_COPIES = 0.05  # The share of rows that may be copies of others.


class Sigma(NamedTuple):
    """An estimate of σ, and about how many degrees of freedom it rests on."""

    value: float
    degrees: int


def ask_for_sigma(reason: str) -> InputError:
    return InputError(f"{reason} So σ cannot be estimated. Give it with --sigma (sigma= in Python).")


def full_model(y: Array, design: Design, rounding: float) -> Sigma:
    """From the residuals of least squares on all columns. Residuals no longer than ``rounding`` are an exact fit."""
    degrees, length = design.n - design.rank, float(np.linalg.norm(residuals(y, design)))
    if degrees < 1 or length <= rounding:
        raise ask_for_sigma(f"The full model fits all rows exactly with its {design.p} predictors.")
    return Sigma(length / math.sqrt(degrees), degrees)


def differences(y: Array, points: Array, rounding: float) -> Sigma:
    """σ² is half the mean squared difference between each row and the one nearest to it in ``points``, or all that tie.

    A mean that still changes between nearest rows inflates that. The next rows show by how much, as that part grows
    like the squared distance. They can do so only if the rows lie close together, which many predictors prevent.
    """
    n, distinct = len(y), len(np.unique(np.column_stack([y, points]), axis=0))
    # A response that is merely rounded also repeats between rows that are not copies.
    if n - distinct > _MOST_COPIES * n and distinct == len(np.unique(y)):
        raise ask_for_sigma(f"{n - distinct} rows are copies of others, and differences between copies show no noise.")
    points, parts = points / (np.abs(points).max() or 1), min(n, 1 + n**2 // _PAIRS_AT_ONCE)
    means = [_neighbourhoods(y, points, rows) for rows in np.array_split(np.arange(n), parts)]
    variance, next_variance, over_next, over_typical = np.hstack(means).mean(axis=1).tolist()
    if n < 3 or over_typical > _FARTHEST**2:
        raise ask_for_sigma(
            f"The {n} rows lie too far apart, in {points.shape[1]} dimension{'s' * (points.shape[1] > 1)}, for the "
            "differences between neighbours to tell noise from signal."
        )
    if math.sqrt(n * variance) <= rounding:
        raise ask_for_sigma("The response is the same in all neighbouring rows.")
    if (next_variance - variance) * over_next / (1 - over_next) > max(_MOST_BIAS, 1 / math.sqrt(n)) * variance:
        raise ask_for_sigma(
            "The mean changes too fast between neighbouring rows, whose differences show only that σ is below "
            f"{math.sqrt(variance):.3g}."
        )
    return Sigma(math.sqrt(variance), n // 2)  # Two rows are often each other's nearest.


def residuals(y: Array, design: Design) -> Array:
    """The part of ``y``, or of each of its rows, that lies outside the span of the design."""
    return y - (y @ design.basis) @ design.basis.T


def _neighbourhoods(y: Array, points: Array, rows: Integers) -> Array:
    """Four values for each of ``rows``.

    Two are half its mean squared difference from the nearest rows, and from the next, which reach to the first that is
    twice as far. Two are the squared distance of the nearest, as a share of that of the next, and of the median row.
    """
    from scipy.spatial.distance import cdist

    distances, others = cdist(points[rows], points, "sqeuclidean"), rows[:, None] != np.arange(len(y))
    least = distances.min(axis=1, where=others, initial=distances.max(), keepdims=True)
    reach = distances.min(axis=1, where=distances > 4 * (1 - _TIE) * least, initial=np.inf, keepdims=True)
    farther = distances > (1 + _TIE) * least
    nearest, following = others & ~farther, farther & (distances <= (1 + _TIE) * reach)
    halves = (y[rows, None] - y) ** 2 / 2
    references = _means(distances, following), np.median(distances, axis=1)
    shares = [np.divide(least[:, 0], far, out=np.sign(least[:, 0]), where=far > 0) for far in references]
    return np.array([_means(halves, nearest), _means(halves, following), *shares])


def _means(values: Array, chosen: Flags) -> Array:
    """The mean of the chosen values in each row, or 0 if there are none."""
    return values.sum(axis=1, where=chosen) / np.maximum(chosen.sum(axis=1), 1)
