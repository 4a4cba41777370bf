"""The Stein term of a smooth family, by finite differences."""

import numpy as np
from scipy.special import expit, logit

from sure_dist.families.user.domain import Range
from sure_dist.numerics.arrays import Array
from sure_dist.numerics.rows import row_dot

_STEP = 2e-3  # In s, as a share of the way between two knots.
_SHIFT = 1e-5  # In each coordinate of y, in units of σ.


def stein_term(domain: Range, knots: Array, y: Array, positions: Array) -> Array:
    """−⟨∂Θ/∂s, ∂²G/∂y∂s⟩ / (∂²G/∂s²) at ŝ, for the estimate Θ and its SURE G (Tibshirani and Rosset, Theorem 3).

    ``y`` is in the user's units. The inner product is one derivative of ∂G/∂s along ∂Θ/∂s, so the cost is five fits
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

    # Differences of G are formed from differences of estimates, since its values agree in most of their digits.
    (before, df_before), (here, df_here), (after, df_after) = fit(y, -1), fit(y, 0), fit(y, 1)
    residual, back, forth = y / scale - here, before - here, after - here
    curvature = row_dot(back, back) + row_dot(forth, forth) - 2 * row_dot(back + forth, residual)
    curvature += 2 * (df_before - df_here + (df_after - df_here))
    span = after - before
    rise = row_dot(span, back + forth) - 2 * row_dot(span, residual) + 2 * (df_after - df_before)

    stride = _SHIFT * np.sqrt((y.shape[1] + 1e-6 * row_dot(here, here)) / np.maximum(row_dot(span, span), 1e-200))
    y = y + stride[:, None] * span * scale
    (before, df_before), (after, df_after) = fit(y, -1), fit(y, 1)
    shifted_rise = row_dot(after - before, after + before - 2 * y / scale) + 2 * (df_after - df_before)
    mixed = (shifted_rise - rise) / (4 * stride)
    out[inside] = np.divide(-mixed, curvature, out=np.zeros(len(y)), where=curvature > 0)
    return out
