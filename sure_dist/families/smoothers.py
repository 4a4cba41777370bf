"""Nearest-neighbour smoothing, with the number of neighbours chosen by SURE."""

from functools import cached_property

import numpy as np

from sure_dist.errors import ParameterError
from sure_dist.families.base import Family, Fit, Problem, Tiles
from sure_dist.families.tiles import drawn, report
from sure_dist.numerics.arrays import Array, Flags, Integers
from sure_dist.numerics.jit import inline, kernel
from sure_dist.numerics.lanes import (
    WIDTH,
    any_lane,
    fma,
    load,
    load_first,
    maximum,
    minimum,
    select,
    splat,
    store,
    store_first,
)

MAX_NEIGHBORS_N = 10_000


class NearestNeighbors(Family):
    """The mean of the k nearest observations, k = 1, ..., n.

    Distance is Euclidean between the rows of the design, or between indices without one. Each observation is its own
    nearest neighbour, and other ties go to the lower index. Among equal values of SURE, the least k wins.
    """

    needs_design = True
    standardized = True
    weights_rows = False
    sigma_estimate = "differences"
    projects = False
    rows_in_lanes = True

    def __init__(self, problem: Problem) -> None:
        if problem.n > MAX_NEIGHBORS_N:
            message = f"nearest_neighbors takes n² steps for each fit, so n may be at most {MAX_NEIGHBORS_N:,}"
            raise ParameterError(f"{message}, not {problem.n:,}.", "family", "n", "design_file", "signal_file")
        super().__init__(problem)

    @cached_property
    def traces(self) -> Array:
        """The df n/k of each smoothing matrix H_k. It is also tr H_kᵀH_k."""
        return self.problem.n / np.arange(1.0, self.problem.n + 1)

    @cached_property
    def neighbors(self) -> np.ndarray:
        """Row i lists all observations, from the nearest to i to the farthest."""
        problem, index = self.problem, np.arange(self.problem.n)
        points = index[:, None] if problem.design is None else problem.design.matrix
        if problem.design is not None and problem.sigmas is not None:  # Undo the scaling of rows to equal noise.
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
            keys = np.cumsum(farther) * problem.n + order[1:]  # By distinct distance, and then by index.
            out[i, 0], out[i, 1:] = i, np.sort(keys, kind="stable") % problem.n
        return out

    @cached_property
    def _inverses(self) -> Array:
        return 1 / np.arange(1.0, self.problem.n + 1)

    def train_errors(self, y: Array) -> Array:
        """|y - H_k·y|², as values of k × rows."""
        out = np.empty((y.shape[1], len(y)))
        _train_errors(y, self.neighbors, self._inverses, out)
        return out

    def smooth(self, y: Array, which: Integers) -> Array:
        """Each row times its own H_k, where ``which`` holds k - 1."""
        out = np.empty_like(y)
        _smooth(y, self.neighbors, (which + 1).astype(float), out)
        return out

    def tune(self, y: Array) -> Fit:
        which = (self.train_errors(y) + 2 * self.traces[:, None]).argmin(axis=0)
        return Fit(self.smooth(y, which), self.traces[which], which + 1.0)

    def anchor(self, centres: Array, variances: Array) -> Integers:
        """The minimum of the mean of SURE. With variance 1 that is the oracle."""
        # Noise adds variance·(n - tr H) to the training error, and the penalty is 2 tr H.
        return (self.train_errors(centres) + np.outer(self.traces, 2 - variances)).argmin(axis=0)

    def fixed(self, y: Array, choice: Integers) -> tuple[Array, Array]:
        estimate = self.smooth(y.reshape(-1, y.shape[2]), np.repeat(choice, y.shape[1]))
        return estimate.reshape(y.shape), self.traces[choice, None]

    def can_scan(self, centres: Array) -> Flags:
        return np.ones(len(centres), dtype=bool)

    def scan(self, tiles: Tiles) -> None:
        _scan(*tiles, self.neighbors, self._inverses, self.traces)

    def cost(self) -> float:
        return 3e-8 + 5e-9 * self.problem.n + 2e-10 * self.problem.n**2


@inline
def _put_in_lanes(y: Array, first: int, columns: Array) -> None:
    """Make rows ``first`` onwards the columns of ``columns``."""
    for row in range(min(WIDTH, len(y) - first)):
        for i in range(y.shape[1]):
            columns[i, row] = y[first + row, i]


@inline
def _fill_errors(columns: Array, neighbors: np.ndarray, inverses: Array, errors: Array) -> None:
    """The training error at each k, for the data set in each lane of ``columns``."""
    n = len(columns)
    for k in range(n):
        store(errors, k * WIDTH, splat(0.0))
    for i in range(n):
        own, sums = load(columns, i * WIDTH), splat(0.0)
        for k in range(n):
            sums = sums + (load(columns, neighbors[i, k] * WIDTH) - own)
            residual = sums * inverses[k]
            store(errors, k * WIDTH, fma(residual, residual, load(errors, k * WIDTH)))


@kernel
def _train_errors(y: Array, neighbors: np.ndarray, inverses: Array, out: Array) -> None:
    rows, n = y.shape
    columns, errors = np.zeros((n, WIDTH)), np.empty((n, WIDTH))
    for first in range(0, rows, WIDTH):
        _put_in_lanes(y, first, columns)
        _fill_errors(columns, neighbors, inverses, errors)
        for k in range(n):
            store_first(out, k * rows + first, rows - first, load(errors, k * WIDTH))


@kernel
def _smooth(y: Array, neighbors: np.ndarray, sizes: Array, out: Array) -> None:
    """For each row, the mean over as many neighbours as its entry of ``sizes``."""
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


@kernel
def _scan(
    centres: Array,
    anchors: Array,
    variances: Array,
    noise: Array,
    found: Array,
    neighbors: np.ndarray,
    inverses: Array,
    traces: Array,
) -> None:
    tiles, steps, n, _ = noise.shape
    columns, errors, weights = np.empty((n, WIDTH)), np.empty((n, WIDTH)), np.empty((n, WIDTH))
    for tile in range(tiles):
        anchor, precision = load(anchors, tile * WIDTH) + 1.0, 1.0 / load(variances, tile * WIDTH)
        for step in range(steps):
            for i in range(n):
                store(columns, i * WIDTH, drawn(centres, noise, tile, step, i)[0])
            _fill_errors(columns, neighbors, inverses, errors)
            least, size = splat(np.inf), splat(1.0)
            for k in range(n):
                sure = load(errors, k * WIDTH) + 2 * traces[k]
                least, size = minimum(sure, least), select(sure < least, k + 1.0, size)

            # The weight of each neighbour in the tuned estimate, less that in the fixed one.
            share, fixed_share, reach = 1.0 / size, 1.0 / anchor, 0
            while any_lane(maximum(size, anchor) > reach):
                weight = select(size > reach, share, 0.0) - select(anchor > reach, fixed_share, 0.0)
                store(weights, reach * WIDTH, weight)
                reach += 1
            product = splat(0.0)
            for i in range(n):
                (own, error), change = drawn(centres, noise, tile, step, i), splat(0.0)
                for k in range(1, reach):
                    change = fma(load(weights, k * WIDTH), load(columns, neighbors[i, k] * WIDTH) - own, change)
                product = fma(change, error, product)
            report(found, tile, step, size, fma(product, precision, n * (fixed_share - share)), n / size)
