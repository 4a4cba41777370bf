"""Tune a family on a user's own data, and correct its apparent error for the tuning."""

from sure_dist.estimation.procedure import estimate
from sure_dist.estimation.result import Estimate

__all__ = ["Estimate", "estimate"]
