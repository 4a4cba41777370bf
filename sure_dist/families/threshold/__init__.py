"""Soft thresholding and the garrote, at the threshold of least SURE."""

from sure_dist.families.threshold.family import Garrote, SoftThreshold

__all__ = ["Garrote", "SoftThreshold"]
