"""Least squares on a subset of the columns, chosen by Cp (Tibshirani and Rosset, section 4)."""

from sure_dist.families.subsets.best import BestSubset, HardThreshold
from sure_dist.families.subsets.listed import Subsets
from sure_dist.families.subsets.nested import NestedSubsets

__all__ = ["BestSubset", "HardThreshold", "NestedSubsets", "Subsets"]
