"""The built-in families by name. Each is imported only when a job uses it."""

from importlib import import_module

from sure_dist.families.base import Family
from sure_dist.plugins.loading import is_plugin

FAMILIES = {
    "shrinkage": "shrinkage.Shrinkage",
    "james_stein": "shrinkage.JamesStein",
    "least_squares": "shrinkage.LeastSquares",
    "soft_threshold": "threshold.SoftThreshold",
    "garrote": "threshold.Garrote",
    "hard_threshold": "subsets.HardThreshold",
    "nested_subsets": "subsets.NestedSubsets",
    "subsets": "subsets.Subsets",
    "best_subset": "subsets.BestSubset",
    "ridge": "ridge.Ridge",
    "heteroskedastic_shrinkage": "ridge.HeteroskedasticShrinkage",
    "nearest_neighbors": "smoothers.NearestNeighbors",
}


def family_class(name: str) -> type[Family]:
    """``name`` may also refer to a user's file."""
    module, attribute = ("user.family.UserFamily" if is_plugin(name) else FAMILIES[name]).rsplit(".", 1)
    return getattr(import_module(f"sure_dist.families.{module}"), attribute)
