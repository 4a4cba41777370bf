"""The Stein term of a smooth family, by finite differences."""

import numpy as np
from scipy.special import expit, logit

from sure_dist.families.base import Fit
from sure_dist.families.user.code import chunks
from sure_dist.families.user.domain import Range
from sure_dist.numerics.arrays import Array
from sure_dist.numerics.jit import kernel
from sure_dist.numerics.lanes import WIDTH, fma, load_first, splat, total

_STEP = 2e-3  # In s, as a share of the way between two knots.
_SHIFT = 1e-5  # In each coordinate of y, in units of σ.


def stein_term(domain: Range, knots: Array, y: Array, fit: Fit) -> Array:
    """−⟨∂Θ/∂s, ∂²G/∂y∂s⟩ / (∂²G/∂s²) at ŝ, for the estimate Θ and its SURE G (Tibshirani and Rosset, Theorem 3).

    ``y`` is whitened. The inner product is one derivative of ∂G/∂s along ∂Θ/∂s, so the cost is four fits whatever n is.
    A minimum at an end of the range does not move with y, and gives 0.
    """
    out, inside = np.zeros(len(y)), np.isfinite(fit.detail)
    if not inside.any():
        return out
    rows = slice(None) if inside.all() else inside
    y, here, df_here, positions = y[rows], fit.estimate[rows], fit.df[rows], fit.detail[rows]
    scale, weights = domain.code.scale, domain.code.weights

    # The ratio is the same in any coordinate for s. That of the search allows a full step next to an end.
    centres = np.clip(positions, knots[1], knots[-2])
    above = np.searchsorted(knots, positions).clip(1, len(knots) - 1)
    step = _STEP * np.minimum(knots[above] - knots[above - 1], 1)
    tuned = expit(positions - centres)
    middle = np.clip(tuned, step, 1 - step)
    lower, upper = centres + logit(np.clip([middle - step, middle + step], 0, 1))
    if (moved := middle != tuned).any():
        here, df_here = here.copy(), df_here.copy()
        here[moved], df_here[moved] = domain.fit(y[moved] * scale, (centres + logit(middle))[moved])

    mixed, curvature = np.empty((2, len(y)))
    for part in chunks(*y.shape):
        data = y[part] * scale
        before, after = domain.at(data, lower[part]).copy(), domain.at(data, upper[part])
        rise, bend, strides = _differences(data, before.estimate, here[part], after.estimate, weights)
        rise += 2 * (after.df - before.df)
        curvature[part] = bend + 2 * (before.df - df_here[part] + (after.df - df_here[part]))

        data = _shifted(data, strides, before.estimate, after.estimate)
        before, after = domain.at(data, lower[part]).copy(), domain.at(data, upper[part])
        shifted_rise = _differences(data, before.estimate, here[part], after.estimate, weights)[0]
        mixed[part] = (shifted_rise + 2 * (after.df - before.df) - rise) / (4 * strides)
    out[rows] = np.divide(-mixed, curvature, out=np.zeros(len(y)), where=curvature > 0)
    return out


@kernel
def _differences(y: Array, before: Array, here: Array, after: Array, weights: Array) -> tuple[Array, Array, Array]:
    """The central first and second differences of the training error, and a short stride along ``after − before``.

    They are formed from differences of estimates, since the errors agree in most of their digits. ``here`` is
    whitened, and the rest are in the user's units.
    """
    count, size = y.shape
    rises, bends, strides = np.empty(count), np.empty(count), np.empty(count)
    for row in range(count):
        rise = bend = span = length = splat(0.0)
        for at in range(0, size, WIDTH):
            index, left = row * size + at, size - at
            estimate, weight = load_first(here, index, left), load_first(weights, at, left)
            back = load_first(before, index, left) * weight - estimate
            forth = load_first(after, index, left) * weight - estimate
            twice_residual = 2.0 * (load_first(y, index, left) * weight - estimate)
            rise = fma(forth - back, forth + back - twice_residual, rise)
            bend = fma(back, back, fma(forth, forth, bend)) - (back + forth) * twice_residual
            span, length = fma(forth - back, forth - back, span), fma(estimate, estimate, length)
        rises[row], bends[row] = total(rise), total(bend)
        # The stride grows with a huge estimate, whose rounding would swallow it.
        strides[row] = _SHIFT * np.sqrt((size + 1e-6 * total(length)) / max(total(span), 1e-200))
    return rises, bends, strides


@kernel
def _shifted(y: Array, strides: Array, before: Array, after: Array) -> Array:
    out = np.empty_like(y)
    for row in range(len(y)):
        for i in range(y.shape[1]):
            out[row, i] = y[row, i] + strides[row] * (after[row, i] - before[row, i])
    return out
