"""The generated design matrices."""

import math

import numpy as np

from sure_dist.numerics.arrays import Array
from sure_dist.numerics.keys import stream_key
from sure_dist.numerics.sampling import GAUSSIAN


def orthogonal_design(n: int, p: int, condition: float, seed: int) -> Array:
    """Random orthogonal columns, with norms log-spaced from 1 to ``condition``."""
    return np.linalg.qr(_normal_columns(n, p, seed).T)[0] * np.geomspace(1, condition, p)


def gaussian_design(n: int, p: int, correlation: float, seed: int) -> Array:
    """Independent rows, each a stationary Gaussian AR(1) series; then columns scaled to length 1."""
    columns = _normal_columns(n, p, seed)
    for j in range(1, p):
        columns[j] = correlation * columns[j - 1] + math.sqrt(1 - correlation**2) * columns[j]
    return columns.T / np.linalg.norm(columns, axis=1)


def _normal_columns(n: int, p: int, seed: int) -> Array:
    return GAUSSIAN.draw(stream_key("design", seed), np.arange(p), n)
