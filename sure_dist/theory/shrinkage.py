"""Shrinkage by one common factor (Tibshirani and Rosset, section 3).

``rank`` is that of the design, or n without one, and ``noncentrality`` is |Pθ₀|²/σ², P the projection on the design.
"""

import math
from typing import NamedTuple

import numpy as np

from sure_dist.theory.arguments import count, number
from sure_dist.theory.chi_square import quadrature
from sure_dist.theory.means import Means, risk_bound

SHRINKAGE_EDF_BOUND = 2.0
"""With Gaussian noise, 0 ≤ edf ≤ 2 for tuned shrinkage (equations 24 and 32) and for James–Stein, whatever θ₀ is."""

_POINT_MASS = 1e30  # Past this noncentrality, a χ² is within rounding of its mean.


class Oracle(NamedTuple):
    """The fixed s of least risk, which may be infinite, and that risk in units of σ²."""

    tuning: float
    risk: float


def shrinkage_oracle(rank: int, noncentrality: float) -> Oracle:
    """s₀ = r/λ, of risk rλ/(r + λ), for rank r and noncentrality λ. It holds under any noise."""
    rank, noncentrality = count("rank", rank), number("noncentrality", noncentrality)
    return Oracle(rank / noncentrality if noncentrality else math.inf, rank * noncentrality / (rank + noncentrality))


def shrinkage_means(rank: int, noncentrality: float) -> Means:
    """The exact means for SURE-tuned shrinkage, the factor (1 - r/a)₊ with a = |PY|²/σ². Needs Gaussian noise."""
    return positive_part_means(rank, noncentrality, rank)


def james_stein_means(rank: int, noncentrality: float) -> Means:
    """The same for the factor (1 - (r - 2)/a)₊, which is least squares for r ≤ 2. Needs Gaussian noise."""
    return positive_part_means(rank, noncentrality, max(count("rank", rank) - 2, 0))


def shrinkage_risk_bound(rank: int, noncentrality: float) -> float:
    """The oracle risk plus 4, for tuned shrinkage (equations 26 and 34). Needs Gaussian noise."""
    return risk_bound(shrinkage_oracle(rank, noncentrality).risk, SHRINKAGE_EDF_BOUND)


def james_stein_risk_bound(rank: int, noncentrality: float) -> float:
    """The oracle risk plus 2, for positive-part James–Stein (equation 29). Needs Gaussian noise."""
    return shrinkage_oracle(rank, noncentrality).risk + 2


def positive_part_means(rank: int, noncentrality: float, offset: float) -> Means:
    """The means for the factor (1 - c/a)₊, where the ``offset`` c is 0, for least squares, or at least ½.

    The map is continuous, so Stein's formula gives edf = E[2c/a; a > c] and the risk. Taking from the risk's integrand
    the tangent to -r²/a at m = E a, whose mean is known, leaves the excess risk with no large terms to cancel.
    """
    oracle_risk = shrinkage_oracle(rank, noncentrality).risk
    r, noncentrality, c = float(rank), float(noncentrality), float(offset)
    m = r + noncentrality
    if c == 0:
        return Means(0.0, r, 0.0, r, oracle_risk, r * r / m)
    if noncentrality > _POINT_MASS:
        excess = ((c - r) ** 2 + 4 * c) / m
        return Means(2 * c / m, r, c * c / m, oracle_risk + excess, oracle_risk, excess)

    a, deviation, weights = quadrature(rank, noncentrality, c)
    surplus = deviation + (noncentrality + (r - c))
    above = ((c - r) ** 2 + 4 * c - (r * deviation / m) ** 2) / a
    below = noncentrality / m * (noncentrality + deviation * (1 + r / m))
    terms = np.where(surplus > 0, [2 * c / a, r * surplus / a, c * c / a, above], [0 * a, 0 * a, a, below])
    edf, df_naive, train_error, excess = (terms * weights).sum(axis=1).tolist()
    return Means(edf, df_naive, train_error, oracle_risk + excess, oracle_risk, excess)
