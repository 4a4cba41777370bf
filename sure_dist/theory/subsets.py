"""Selection among regression models that need not be nested. Everything here needs Gaussian noise.

``penalty`` is the cost of one variable in units of σ², so 2 is Cp. Equation numbers are Tibshirani and Rosset's.
"""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from sure_dist.numerics.arrays import Array
from sure_dist.theory import arguments
from sure_dist.theory.means import Means
from sure_dist.theory.normal import normal_density


def keep_probability(means: ArrayLike, penalty: float = 2.0) -> Array:
    """For each of the ``means`` θ₀ᵢ/σ, the chance that hard thresholding at √penalty keeps its coordinate."""
    size, threshold = np.abs(arguments.vector("means", means)), math.sqrt(arguments.number("penalty", penalty))
    return special.ndtr(size - threshold) + special.ndtr(-size - threshold)


def hard_threshold_means(means: ArrayLike, penalty: float = 2.0) -> Means:
    """The exact means for best subset on an orthogonal design, which is hard thresholding at τ = √penalty.

    With ``means`` m = θ₀/σ, edf = Σ τ·[φ(τ - m_i) + φ(τ + m_i)]. The oracle keeps the coordinates with |m_i| > 1.
    """
    m, threshold = np.abs(arguments.vector("means", means)), math.sqrt(arguments.number("penalty", penalty))
    upper, lower = threshold - m, threshold + m
    tail, far_tail = special.ndtr(-np.abs(upper)), special.ndtr(-lower)
    kept = np.where(upper > 0, tail, 1 - tail) + far_tail
    dropped = np.where(upper > 0, 1 - tail, tail) - far_tail
    near, far = normal_density(upper), normal_density(lower)
    bias, edge = m * m * dropped, upper * near + lower * far
    oracle = np.minimum(m * m, 1)
    return Means(
        edf=threshold * float((near + far).sum()),
        df_naive=float(kept.sum()),
        train_error=float((bias + dropped - lower * near - upper * far).sum()),
        risk=float((bias + kept + edge).sum()),
        oracle_risk=float(oracle.sum()),
        excess_risk=float((bias + edge + np.where(m > 1, -dropped, kept - oracle)).sum()),
    )


def hard_threshold_bound(p: int, penalty: float = 2.0) -> float:
    """The largest edf that hard thresholding of p coordinates has at any θ₀: 0.575·p for Cp (Remark 10)."""
    return arguments.count("p", p) * _worst_coordinate(math.sqrt(arguments.number("penalty", penalty)))


def search_bound(ranks: ArrayLike) -> float:
    """The bound on edf of equation 44 at its best δ, for any rule that chooses among models of these ``ranks``.

    It holds only where every model has the same projection of θ₀. Otherwise edf has a term that the paper drops, and
    no bound in terms of the ranks exists: for two models of one variable each, edf grows in step with θ₀.
    """
    ranks, counts = np.unique(arguments.vector("ranks", ranks, 0, arguments.MAX_COUNT, whole=True), return_counts=True)
    if counts.sum() == 1:
        return 0.0
    return _least_over_delta(lambda rate: np.logaddexp.reduce(np.log(counts) + rate[:, None] * ranks, axis=1))


def search_count_bound(log_count: float, largest_rank: int) -> float:
    """The looser bound of equation 45 at its best δ, from the natural logarithm of the number of models.

    Like ``search_bound``, it holds only where every model has the same projection of θ₀.
    """
    log_count, rank = arguments.number("log_count", log_count), arguments.count("largest_rank", largest_rank, 0)
    return _least_over_delta(lambda rate: log_count + rate * rank) if log_count else 0.0


def best_subset_bound(p: int) -> float:
    """Theorem 7's bound of 2.29·p on the search df of best subset among p columns, at any penalty.

    It is equation 44 for all subsets, the empty one included, so it holds only where the design fits none of θ₀.
    """
    return arguments.count("p", p) * _best_subset_constant()


@cache
def _best_subset_constant() -> float:
    return search_bound([0, 1])


def _worst_coordinate(threshold: float) -> float:
    """The peak lies within 1 of the threshold, so it is sought by its distance from there."""

    def negative_edf(gap: Array) -> Array:
        return -threshold * (normal_density(gap) + normal_density(2 * threshold - gap))

    return -_least(negative_edf, 0.0, min(threshold, 1.0))


def _least_over_delta(log_sum: Callable[[Array], Array]) -> float:
    """Minimise 2/(1 - δ)·log_sum(-log(δ·exp(1 - δ))/2) over the logit of δ."""

    def bound(logit: Array) -> Array:
        rest = special.expit(-logit)
        return 2 / rest * log_sum(-(special.log_expit(logit) + rest) / 2)

    return _least(bound, -40.0, 20.0)


def _least(function: Callable[[Array], Array], low: float, high: float) -> float:
    """The minimum of a function with one valley, on ever finer grids."""
    grid = np.arange(65) / 64
    for _ in range(5):
        points = low + (high - low) * grid
        values = function(points)
        best = int(values.argmin())
        low, high = points[max(best - 1, 0)], points[min(best + 1, len(grid) - 1)]
    return float(values[best])
