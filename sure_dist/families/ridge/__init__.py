"""Ridge regression and shrinkage under unequal variances, which are one problem."""

from sure_dist.families.ridge.family import HeteroskedasticShrinkage, Ridge

__all__ = ["HeteroskedasticShrinkage", "Ridge"]
