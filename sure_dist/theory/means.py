"""The exact means of a tuned estimator, and Theorem 1."""

from typing import NamedTuple

from sure_dist.theory.arguments import number


class Means(NamedTuple):
    """Means over the data, with errors in units of σ² and within the span of the design.

    For n observations and rank r, add |θ₀ - Pθ₀|²/σ² to the two risks, and that plus n - r to ``train_error``.
    """

    edf: float
    df_naive: float
    train_error: float
    risk: float
    oracle_risk: float
    excess_risk: float


def risk_bound(oracle_risk: float, edf: float) -> float:
    """Risk ≤ oracle risk + 2·edf, in units of σ² (Tibshirani and Rosset, Theorem 1). ``edf`` may be an upper bound.

    It holds when ŝ minimises an unbiased SURE: with Gaussian noise, or with any noise if each fixed estimator is
    linear. So it does not cover James–Stein, or a penalty other than 2.
    """
    return number("oracle_risk", oracle_risk) + 2 * number("edf", edf)
