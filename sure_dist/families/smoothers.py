"""The choice by SURE among finitely many linear smoothers."""

from abc import abstractmethod
from functools import cached_property

import numpy as np

from sure_dist.errors import ParameterError
from sure_dist.families.base import Family, Fit, Problem
from sure_dist.numerics.arrays import Array, Integers
from sure_dist.numerics.jit import inline, kernel
from sure_dist.numerics.lanes import WIDTH, fma, load, load_first, select, splat, store, store_first

MAX_NEIGHBORS_N = 10_000


class LinearSmoothers(Family):
    """Estimates H_s·y with df tr H_s, for s = 1, 2, ... Among equal values of SURE, the first s wins."""

    projects = False

    @property
    @abstractmethod
    def traces(self) -> Array:
        """tr H_s for each smoother."""

    @property
    @abstractmethod
    def squared_norms(self) -> Array:
        """tr H_sᵀH_s for each smoother."""

    @abstractmethod
    def train_errors(self, y: Array) -> Array:
        """|y - H_s·y|², as smoothers × rows."""

    @abstractmethod
    def smooth(self, y: Array, which: Integers) -> Array:
        """Each row times its own smoother, counted from 0."""

    def tune(self, y: Array) -> Fit:
        which = (self.train_errors(y) + 2 * self.traces[:, None]).argmin(axis=0)
        return Fit(self.smooth(y, which), self.traces[which], which + 1.0)

    def anchor(self, centres: Array, variances: Array) -> Integers:
        """The minimum of the mean of SURE. With variance 1 that is the oracle."""
        noise_terms = np.outer(self.squared_norms - 2 * self.traces, variances)
        return (self.train_errors(centres) + noise_terms + 2 * self.traces[:, None]).argmin(axis=0)

    def fixed(self, y: Array, choice: Integers) -> tuple[Array, Array]:
        estimate = self.smooth(y.reshape(-1, y.shape[2]), np.repeat(choice, y.shape[1]))
        return estimate.reshape(y.shape), self.traces[choice, None]


class NearestNeighbors(LinearSmoothers):
    """The mean of the k nearest observations, k = 1, ..., n.

    Distance is Euclidean between the rows of the design, or between indices without one. Each observation is its own
    nearest neighbour, and other ties go to the lower index.
    """

    def __init__(self, problem: Problem) -> None:
        if problem.n > MAX_NEIGHBORS_N:
            message = f"nearest_neighbors takes n² steps for each fit, so n may be at most {MAX_NEIGHBORS_N:,}."
            raise ParameterError(message, "family", "n", "design_file", "signal_file")
        super().__init__(problem)

    @cached_property
    def traces(self) -> Array:
        return self.problem.n / np.arange(1.0, self.problem.n + 1)

    @property
    def squared_norms(self) -> Array:
        return self.traces

    @cached_property
    def neighbors(self) -> np.ndarray:
        """Row i lists all observations, from the nearest to i to the farthest."""
        problem, index = self.problem, np.arange(self.problem.n)
        points = index[:, None] if problem.design is None else problem.design.matrix
        if problem.design is not None and problem.sigmas is not None:
            points = points * (problem.sigmas / problem.sigma)[:, None]
        columns = np.ascontiguousarray(points.T / (np.abs(points).max() or 1))
        lengths = np.linalg.norm(columns, axis=0)
        out = np.empty((problem.n, problem.n), dtype=np.uint16)
        for i in index:
            distances = np.linalg.norm(columns - columns[:, i, None], axis=0)
            distances[i] = -1
            order = distances.argsort(kind="stable")
            # Distances that differ only by rounding are ties, as those of 0.1 and 0.3 from 0.2.
            ranked = distances[order]
            farther = np.diff(ranked) > 16 * np.finfo(float).eps * (lengths[i] + ranked[1:])
            out[i, 0], out[i, 1:] = i, np.sort(np.cumsum(farther) * problem.n + order[1:], kind="stable") % problem.n
        return out

    def train_errors(self, y: Array) -> Array:
        out = np.empty((y.shape[1], len(y)))
        _train_errors(y, self.neighbors, 1 / np.arange(1.0, y.shape[1] + 1), out)
        return out

    def smooth(self, y: Array, which: Integers) -> Array:
        out = np.empty_like(y)
        _smooth(y, self.neighbors, (which + 1).astype(float), out)
        return out

    def cost(self) -> float:
        return 3e-8 + 5e-9 * self.problem.n + 2e-10 * self.problem.n**2


@inline
def _put_in_lanes(y: Array, first: int, columns: Array) -> None:
    """Make rows ``first`` onwards the columns of ``columns``."""
    for row in range(min(WIDTH, len(y) - first)):
        for i in range(y.shape[1]):
            columns[i, row] = y[first + row, i]


@kernel
def _train_errors(y: Array, neighbors: np.ndarray, inverses: Array, out: Array) -> None:
    rows, n = y.shape
    columns, errors = np.zeros((n, WIDTH)), np.empty((n, WIDTH))
    for first in range(0, rows, WIDTH):
        _put_in_lanes(y, first, columns)
        for k in range(n):
            store(errors, k * WIDTH, splat(0.0))
        for i in range(n):
            own, sums = load(columns, i * WIDTH), splat(0.0)
            for k in range(n):
                sums = sums + (load(columns, neighbors[i, k] * WIDTH) - own)
                residual = sums * inverses[k]
                store(errors, k * WIDTH, fma(residual, residual, load(errors, k * WIDTH)))
        for k in range(n):
            store_first(out, k * rows + first, rows - first, load(errors, k * WIDTH))


@kernel
def _smooth(y: Array, neighbors: np.ndarray, sizes: Array, out: Array) -> None:
    rows, n = y.shape
    columns, means = np.zeros((n, WIDTH)), np.empty((n, WIDTH))
    for first in range(0, rows, WIDTH):
        _put_in_lanes(y, first, columns)
        count, size, largest = min(WIDTH, rows - first), load_first(sizes, first, rows - first), 0
        for row in range(count):
            largest = max(largest, int(sizes[first + row]))
        for i in range(n):
            sums = splat(0.0)
            for k in range(largest):
                sums = select(size > k, sums + load(columns, neighbors[i, k] * WIDTH), sums)
            store(means, i * WIDTH, sums / size)
        for row in range(count):
            for i in range(n):
                out[first + row, i] = means[i, row]
