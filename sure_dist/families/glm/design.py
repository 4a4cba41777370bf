"""The design matrix, cut into panels of observations, so that all the work on one is done while it is in the cache."""

from typing import NamedTuple

import numpy as np

from sure_dist.families.glm.algebra import triangle
from sure_dist.numerics.arrays import Array
from sure_dist.numerics.products import multiply
from sure_dist.numerics.workspace import borrowing

PANEL = 56
"""A few vectors this long fit the first-level cache. Rows of an odd number of cache lines spread evenly over it."""


class Design(NamedTuple):
    """The ``columns`` of [1, x], and the ``products`` of each pair of them in the order of a lower triangle.

    Both have the shape (panels, terms, ``PANEL``), and the last panel ends in zeros. ``totals`` sums the
    products of the first two columns. ``radii[k]`` is the greatest length of a row of the first k + 1 columns.
    """

    columns: Array
    products: Array
    totals: Array
    radii: Array

    @classmethod
    def of(cls, x: Array) -> "Design":
        n, size, panels = len(x), x.shape[1] + 1, -(-len(x) // PANEL)
        padded = np.zeros((size, panels * PANEL))
        padded[0, :n], padded[1:, :n] = 1, x.T
        columns = np.ascontiguousarray(padded.reshape(-1, panels, PANEL).transpose(1, 0, 2))
        products = np.zeros((panels, triangle(size), PANEL))
        for row in range(size):
            np.multiply(columns[:, row, None], columns[:, : row + 1], products[:, triangle(row) : triangle(row + 1)])
        totals = np.array([n, padded[1].sum(), (padded[1] ** 2).sum()])
        return cls(columns, products, totals, np.sqrt((padded**2).cumsum(axis=0).max(axis=1)))


@borrowing
def in_panel(panel: int, n: int) -> tuple[int, int]:
    """The first of the n observations in a panel, and how many it has."""
    return panel * PANEL, min(PANEL, n - panel * PANEL)


@borrowing
def combine(table: Array, panel: int, coefficients: Array, out: Array) -> None:
    """out[i] = Σ_j (term j of observation i)·coefficients[j], in one panel."""
    multiply(table[panel].T, coefficients, out, out, False, table[panel + 1 :])


@borrowing
def accumulate(table: Array, panel: int, weights: Array, out: Array) -> None:
    """Add Σ_i (term j of observation i)·weights[i] over one panel to out[j]. The first panel starts the sums."""
    multiply(table[panel], weights, out, out, panel > 0, table[panel + 1 :])
