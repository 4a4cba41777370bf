"""The Stein term of a smooth family, by finite differences."""

import numpy as np

from sure_dist.families.user.code import chunks
from sure_dist.families.user.domain import Range
from sure_dist.families.user.stencil import Stencil
from sure_dist.numerics.arrays import Array
from sure_dist.numerics.jit import kernel
from sure_dist.numerics.lanes import WIDTH, fma, load_first, splat, total

_SHIFT = 1e-5  # In each coordinate of y, in units of σ.


def stein_term(domain: Range, y: Array, stencil: Stencil) -> Array:
    """−⟨∂Θ/∂s, ∂²G/∂y∂s⟩ / (∂²G/∂s²) at ŝ, for the estimate Θ and its SURE G (Tibshirani and Rosset, Theorem 3).

    ``y`` is in the user's units. The inner product is one derivative of ∂G/∂s along ∂Θ/∂s, so the cost is two more fits
    whatever n is. The ratio is the same in any coordinate for s. A minimum at an end does not move with y, and gives 0.
    """
    out, weights = np.zeros(len(y)), domain.code.weights
    for part in chunks(*y.shape):
        x, positions, (before, here, after), df, _ = stencil.part(part)
        if not (inside := np.isfinite(positions[1])).any():
            continue
        back, forth, strides = _changes(y[part], before, here, after, weights)
        back, forth = back + 2 * (df[0] - df[1]), forth + 2 * (df[2] - df[1])

        shifted = _shifted(y[part], strides, before, after)
        low, high = domain.at(shifted, positions[0]), domain.at(shifted, positions[2])
        rise = _changes(shifted, low.estimate, low.estimate, high.estimate, weights)[1] + 2 * (high.df - low.df)
        with np.errstate(all="ignore"):
            curvature = 2 * (x[2] - x[0]) * (back / (x[1] - x[0]) + forth / (x[2] - x[1]))
            out[part] = np.where(inside & (curvature > 0), (forth - back - rise) / (strides * curvature), 0)
    return out


@kernel
def _changes(y: Array, before: Array, here: Array, after: Array, weights: Array) -> tuple[Array, Array, Array]:
    """How far the training error on each side is above that ``here``, and a short stride along ``after − before``.

    They are formed from differences of estimates, since the errors agree in most of their digits.
    """
    count, size = y.shape
    backs, forths, strides = np.empty(count), np.empty(count), np.empty(count)
    for row in range(count):
        behind = ahead = span = length = splat(0.0)
        for at in range(0, size, WIDTH):
            index, left = row * size + at, size - at
            estimate, weight = load_first(here, index, left), load_first(weights, at, left)
            back = (load_first(before, index, left) - estimate) * weight
            forth = (load_first(after, index, left) - estimate) * weight
            twice_residual = 2.0 * (load_first(y, index, left) - estimate) * weight
            behind, ahead = fma(back, back - twice_residual, behind), fma(forth, forth - twice_residual, ahead)
            span, length = fma(forth - back, forth - back, span), fma(estimate * weight, estimate * weight, length)
        backs[row], forths[row] = total(behind), total(ahead)
        # The stride grows with a huge estimate, whose rounding would swallow it.
        strides[row] = _SHIFT * np.sqrt((size + 1e-6 * total(length)) / max(total(span), 1e-200))
    return backs, forths, strides


@kernel
def _shifted(y: Array, strides: Array, before: Array, after: Array) -> Array:
    out = np.empty_like(y)
    for row in range(len(y)):
        for i in range(y.shape[1]):
            out[row, i] = y[row, i] + strides[row] * (after[row, i] - before[row, i])
    return out
