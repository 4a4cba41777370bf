"""The three thresholding rules g(w, t), each 0 for |w| ≤ t. They serve scalars and lanes alike, inside kernels."""

from sure_dist.numerics.jit import inline
from sure_dist.numerics.lanes import Lanes, copysign, select


@inline
def hard(value: Lanes, threshold: Lanes) -> Lanes:
    return select(abs(value) > threshold, value, 0.0)


@inline
def soft(value: Lanes, threshold: Lanes) -> Lanes:
    return select(abs(value) > threshold, value - copysign(threshold, value), 0.0)


@inline
def adaptive_soft(value: Lanes, threshold: Lanes) -> Lanes:
    """The garrote."""
    return select(abs(value) > threshold, value - threshold * (threshold / value), 0.0)
