"""Least squares on a subset of the columns, chosen by Cp (Tibshirani and Rosset, section 4).

The families are in ``nested``, ``listed`` and ``best``. The last two hand the choice to a ``search.Search``:

- ``lists`` tries every model of a user's list, or every subset where they are few;
- ``orthogonal`` is best subset on orthogonal columns, with ``order`` for a fixed size;
- ``branching`` is best subset on correlated columns, and calls on ``rotations`` if many of them are dependent.

Projections are in ``spans`` for correlated columns, and in ``marks`` for orthogonal ones.
"""

from sure_dist.families.subsets.best import BestSubset, HardThreshold
from sure_dist.families.subsets.listed import Subsets
from sure_dist.families.subsets.nested import NestedSubsets

__all__ = ["BestSubset", "HardThreshold", "NestedSubsets", "Subsets"]
