import numba
import numpy as np

from sure_dist.numerics.lanes import WIDTH
from sure_dist.numerics.sorting import BLOCK, merge_blocks, sort_blocks


@numba.njit
def run(lines, merge):
    if merge:
        merge_blocks(lines, len(lines) // BLOCK)
    else:
        sort_blocks(lines, len(lines) // BLOCK)
    return lines


def decreasing(lines):
    return np.sort(lines, axis=0)[::-1]


def test_every_length_is_sorted():
    rng = np.random.default_rng(0)
    for blocks in [*range(70), 255, 256, 257]:
        lines = np.round(rng.standard_normal((blocks * BLOCK, WIDTH)) * np.geomspace(0.5, 1e6, WIDTH))
        np.testing.assert_array_equal(run(lines.copy(), False), decreasing(lines))


def test_runs_of_all_lengths_are_merged():
    """By the zero-one principle, it is enough to try every pair of runs of zeros and ones."""
    for first in range(10):
        for second in range(1, 19):
            ones = np.indices((first * BLOCK + 1, second * BLOCK + 1)).reshape(2, -1)
            for at in range(0, ones.shape[1], WIDTH):
                left, right = ones.take(range(at, at + WIDTH), axis=1, mode="wrap")
                backward = (np.arange(first * BLOCK).reshape(-1, BLOCK)[::-1].reshape(-1, 1) < left) * 1.0
                lines = np.vstack([backward, np.arange(second * BLOCK)[:, None] < right])
                assert (run(lines.copy(), True) == decreasing(lines)).all()
