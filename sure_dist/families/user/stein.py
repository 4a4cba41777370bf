"""The Stein term of a smooth family, by finite differences."""

import numpy as np
from scipy.special import expit, logit

from sure_dist.families.user.domain import Range
from sure_dist.numerics.arrays import Array
from sure_dist.numerics.rows import row_dot

_STEP = 2e-3


def stein_term(domain: Range, knots: Array, y: Array, positions: Array) -> Array:
    """−⟨∂Θ/∂s, ∂²G/∂y∂s⟩ / (∂²G/∂s²) at ŝ, for the estimate Θ and its SURE G (Tibshirani and Rosset, Theorem 3).

    ``y`` is in the user's units. The inner product is one derivative of ∂G/∂s along ∂Θ/∂s, so the cost is seven fits
    whatever n is. A minimum at an end of the range does not move with y, and gives 0.
    """
    out, inside = np.zeros(len(y)), np.isfinite(positions)
    if not inside.any():
        return out
    y, positions, scale = y[inside], positions[inside], domain.code.scale

    # The ratio is the same in any coordinate for s. That of the search allows a full step next to an end.
    centres = np.clip(positions, knots[1], knots[-2])
    above = np.searchsorted(knots, positions).clip(1, len(knots) - 1)
    step = _STEP * np.minimum(knots[above] - knots[above - 1], 1)
    middle = np.clip(expit(positions - centres), step, 1 - step)

    def fit(data: Array, steps: int) -> tuple[Array, Array]:
        estimate, df = domain.fit(data, centres + logit(np.clip(middle + steps * step, 0, 1)))
        return estimate / scale, df

    def rise(data: Array, first: tuple[Array, Array], second: tuple[Array, Array]) -> Array:
        """G at ``second`` less G at ``first``, without forming either: they agree in most digits."""
        return row_dot(second[0] - first[0], second[0] + first[0] - 2 * data / scale) + 2 * (second[1] - first[1])

    before, here, after = fit(y, -1), fit(y, 0), fit(y, 1)
    curvature = rise(y, here, after) - rise(y, before, here)
    slope = (after[0] - before[0]) / 2
    reach = 1e-3 + 1e-7 * np.abs(y / scale).max(axis=1)
    stride = reach / np.maximum(np.abs(slope).max(axis=1), 1e-200)
    shift = stride[:, None] * slope * scale
    forward, backward = (rise(data, fit(data, -1), fit(data, 1)) for data in (y + shift, y - shift))
    mixed = (forward - backward) / (4 * stride)
    out[inside] = np.divide(-mixed, curvature, out=np.zeros(len(y)), where=curvature > 0)
    return out
