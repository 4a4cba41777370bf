"""What the laws need to know of each rule g(w, t), for w ≥ 0. The rules are odd in w.

Each is stated both by its value and by its distance from w, so that nothing cancels when either is small beside w.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sure_dist.numerics.arrays import Array


@dataclass(frozen=True)
class Shape:
    """Let h(v, t) be the largest w with g(w, t) ≤ v, for v ≥ 0."""

    value: Callable[[Array, Array], Array]
    """(w − t, t) → g(w, t), for w > t."""

    shrinkage: Callable[[Array, Array], Array]
    """(w, t) → w − g(w, t), for w > t."""

    gap: Callable[[Array, Array], Array]
    """(v, t) → h − v."""

    slope: Callable[[Array, Array], Array]
    """(v, t) → ∂h/∂v."""

    threshold: Callable[[Array, Array], Array]
    """(v, gap) → the largest t that gives this gap."""

    bends: tuple[float, ...] = ()
    """Values of t/v at which quadrature over t needs an edge, as h turns from following v to following t."""

    singular: bool = False
    """Whether the mean of h over t has derivatives that blow up as v goes to 0."""


def _hypotenuse(v: Array, t: Array) -> Array:
    """√(v² + 4t²), kept above 0."""
    return np.sqrt((v * v + 1e-300) + 4 * t * t)


SHAPES = {
    "hard": Shape(
        value=lambda excess, t: t + excess,
        shrinkage=lambda w, t: 0 * t,
        gap=lambda v, t: np.maximum(t - v, 0),
        slope=lambda v, t: np.where(v >= t, 1.0, 0.0),
        threshold=lambda v, gap: v + gap,
        bends=(1.0,),
    ),
    "soft": Shape(
        value=lambda excess, t: excess,
        shrinkage=lambda w, t: t,
        gap=lambda v, t: t,
        slope=lambda v, t: np.ones_like(v),
        threshold=lambda v, gap: gap,
    ),
    "adaptive_soft": Shape(
        value=lambda excess, t: excess * (1 + t / np.maximum(t + excess, 1e-300)),
        shrinkage=lambda w, t: t * (t / np.maximum(w, 1e-300)),
        gap=lambda v, t: 2 * t * t / (v + _hypotenuse(v, t)),
        slope=lambda v, t: np.where(t > 0, (1 + v / _hypotenuse(v, t)) / 2, 1.0),
        threshold=lambda v, gap: np.sqrt(gap * (v + gap)),
        bends=(4.0, 100.0),
        singular=True,
    ),
}
