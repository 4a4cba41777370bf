"""The risk of a thresholding rule at a fixed threshold, and the threshold of least risk. The noise has variance 1."""

import math
from typing import Literal, TypeAlias

import numpy as np
from scipy import special

from sure_dist.numerics.arrays import Array
from sure_dist.numerics.sampling import GAUSSIAN, Noise

Rule: TypeAlias = Literal["hard", "soft", "adaptive_soft"]


def threshold_risk(rule: Rule, means: Array | float, threshold: Array | float, noise: Noise = GAUSSIAN) -> Array:
    """E (g(m + Z, t) - m)² for each mean m and threshold t, which broadcast. t may be 0 or infinite."""
    m, t = np.broadcast_arrays(np.abs(means), np.asarray(threshold, dtype=float))
    finite = np.where(np.isinf(t), 0.0, t)
    return np.where(np.isinf(t), m * m, _side(rule, m, finite) + _side(rule, -m, finite))


def _side(rule: Rule, m: Array, t: Array) -> Array:
    u = t - m
    tail, density = special.ndtr(-u), np.exp(-u * u / 2) / math.sqrt(2 * math.pi)
    risk = m * m * (special.ndtr(u) - special.ndtr(-m)) + tail + u * density
    return risk if rule == "hard" else risk + t * t * tail - 2 * t * density
