"""The standard normal law."""

import math

import numpy as np
from scipy.special import ndtr

from sure_dist.numerics.arrays import Array

_ROOTS, _WEIGHTS = np.polynomial.legendre.leggauss(6)


def normal_density(z: Array) -> Array:
    return np.exp(-0.5 * z * z) / math.sqrt(2 * math.pi)


def normal_mass(start: Array, width: Array) -> Array:
    """Φ(start + width) − Φ(start). Where the two would cancel, the density is integrated instead."""
    start, width = np.broadcast_arrays(start, width)
    left = np.where(2 * start + width > 0, -(start + width), start)
    right = np.where(2 * start + width > 0, -start, start + width)
    mass = np.array(ndtr(right) - ndtr(left))
    narrow = width * (1 - left) < 0.2
    half = width[narrow] / 2
    mass[narrow] = half * (normal_density(left[narrow][:, None] + half[:, None] * (1 + _ROOTS)) @ _WEIGHTS)
    return mass
