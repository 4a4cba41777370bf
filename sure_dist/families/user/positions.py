"""Between positions, which run from −∞ to ∞."""

import numpy as np

from sure_dist.numerics.arrays import Array

MAX_GAP = 0.5  # Between two positions where the family moves: one weak component can make a minimum of its own.

_FURTHEST = 650.0  # exp overflows soon after.


def midpoints(low: Array, high: Array) -> Array:
    """Halfway, or a stride that doubles each time towards an infinite end."""
    finite = np.where(np.isinf(low), high, low)
    stride = np.maximum(1, np.abs(finite) / 2)
    beyond = np.clip(np.where(np.isinf(low), finite - stride, finite + stride), -_FURTHEST, _FURTHEST)
    return np.where(np.isinf(low) | np.isinf(high), beyond, (low + high) / 2)


@np.errstate(all="ignore")
def interpolated(positions: Array, values: Array, at: Array) -> Array:
    """Each curve's polynomials through its finite ``positions`` (points × curves), evaluated ``at`` one more.

    ``values`` are points × curves × quantities.
    """
    known = np.isfinite(positions)
    others = known & ~np.eye(len(positions), dtype=bool)[:, :, None]
    weights = np.where(others, (at - positions) / (positions[:, None] - positions), 1).prod(axis=1)
    return np.where(known[:, :, None], weights[:, :, None] * values, 0).sum(axis=0)
