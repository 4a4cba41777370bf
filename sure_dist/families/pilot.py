"""Small fixed samples of noise, independent of every replication, that cover its law evenly."""

import numpy as np

from sure_dist.numerics.arrays import Array
from sure_dist.numerics.jit import kernel
from sure_dist.numerics.keys import Key
from sure_dist.numerics.sampling import Noise, uniforms


def balanced_noise(noise: Noise, key: Key, count: int, size: int, unit_variance: bool = True) -> Array:
    """Rows in a Latin hypercube: with their negatives, every column samples the whole law evenly.

    With ``unit_variance``, each column is scaled to a mean square of exactly 1.
    """
    rows = np.arange(count)
    values = noise.draw(key, rows, size)
    sizes = np.abs(values).ravel()
    order = np.minimum(sizes, 6e4).astype(np.float16).view(np.uint16).argsort(kind="stable")  # A quick, radix sort.
    sample = np.copysign(sizes[order].reshape(count, size), values)
    _shuffle(sample, uniforms(key, rows, size, 2), uniforms(key, rows, size, 1))
    return sample / np.sqrt(np.mean(sample**2, axis=0)) if unit_variance else sample


@kernel
def _shuffle(values: Array, along: Array, down: Array) -> None:
    """Shuffle each row, and then each column, by Fisher and Yates's method with these uniform numbers."""
    count, size = values.shape
    for row in range(count):
        for i in range(size):
            other = min(int(along[row, i] * (i + 1)), i)
            values[row, i], values[row, other] = values[row, other], values[row, i]
    for row in range(count):
        for i in range(size):
            other = min(int(down[row, i] * (row + 1)), row)
            values[row, i], values[other, i] = values[other, i], values[row, i]
