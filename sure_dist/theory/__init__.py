"""Exact values and proved bounds for the excess optimism of SURE-tuned estimators.

Means are in units of σ, and risks and errors in units of σ². Excess optimism is 2σ²·edf. Each function says when it
holds. Equation numbers are those of Tibshirani and Rosset, "Excess Optimism: How Biased is the Apparent Error of an
Estimator Tuned by SURE?"

>>> round(shrinkage_means(rank=10, noncentrality=0).edf, 4)
0.6626
"""

from sure_dist.theory.means import Means, risk_bound
from sure_dist.theory.nested import (
    gaussian_surface_area,
    nested_null_bound,
    nested_null_means,
    nested_pair_bound,
    nested_window_bound,
    two_models_edf,
)
from sure_dist.theory.shrinkage import (
    SHRINKAGE_EDF_BOUND,
    james_stein_means,
    james_stein_risk_bound,
    shrinkage_means,
    shrinkage_oracle,
    shrinkage_risk_bound,
)
from sure_dist.theory.subsets import (
    best_subset_bound,
    hard_threshold_bound,
    hard_threshold_means,
    keep_probability,
    search_bound,
    search_count_bound,
)

__all__ = [
    "SHRINKAGE_EDF_BOUND",
    "Means",
    "best_subset_bound",
    "gaussian_surface_area",
    "hard_threshold_bound",
    "hard_threshold_means",
    "james_stein_means",
    "james_stein_risk_bound",
    "keep_probability",
    "nested_null_bound",
    "nested_null_means",
    "nested_pair_bound",
    "nested_window_bound",
    "risk_bound",
    "search_bound",
    "search_count_bound",
    "shrinkage_means",
    "shrinkage_oracle",
    "shrinkage_risk_bound",
    "two_models_edf",
]
