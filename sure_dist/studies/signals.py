"""The shapes of the true coefficients."""

import math

import numpy as np

from sure_dist.numerics.arrays import Array

SIGNALS = ("zero", "weak_sparsity", "strong_sparsity", "constant")


def signal_shape(name: str, size: int) -> Array:
    """At amplitude 1: nothing, 1/√i, 1 on the first ⌊ln size⌋ coordinates, or 1 everywhere."""
    index = np.arange(1.0, size + 1)
    if name == "weak_sparsity":
        return 1 / np.sqrt(index)
    return (index <= {"zero": 0, "strong_sparsity": math.log(size), "constant": size}[name]).astype(float)
