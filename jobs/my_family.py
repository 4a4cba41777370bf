"""A family of your own. Try it with: sure-dist check my_family.py:ShrinkToMean"""

import numpy as np


class ShrinkToMean:
    """Pull each value towards the mean of its data set, by the factor 1/(1 + s)."""

    s_range = (0, np.inf)
    smooth = True  # Differentiable in y and s, so record edf_stein.
    linear = True  # Linear in y at a fixed s, so df holds under any noise.

    def __init__(self, n):
        self.n = n

    def estimate(self, y, s):
        # y has one data set in each row, and s is a column with one value for each row.
        mean = y.mean(axis=-1, keepdims=True)
        return mean + (y - mean) / (1 + s)

    def df(self, y, s):
        return 1 + (self.n - 1) / (1 + s)
