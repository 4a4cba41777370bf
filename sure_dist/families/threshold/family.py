"""The two families."""

from typing import ClassVar

import numpy as np

from sure_dist.errors import ParameterError
from sure_dist.families.base import Family, Fit, Problem
from sure_dist.numerics.arrays import Array, Flags
from sure_dist.numerics.sampling import Noise


class SoftThreshold(Family):
    """Move each coordinate towards 0 by t."""

    linear = False
    garrote: ClassVar[bool] = False

    def __init__(self, problem: Problem) -> None:
        if problem.design is not None and not problem.design.orthogonal:
            message = "Thresholding needs no design, or one whose columns are orthogonal once the noise is whitened."
            raise ParameterError(message, "family", "design", "design_file", "sigma_ratio")
        super().__init__(problem)

    def tune(self, y: Array) -> Fit:
        rows, n = y.shape
        sizes = np.sort(np.column_stack([np.zeros(rows), np.abs(y)]))
        squares = sizes**2
        sure = np.cumsum(squares, axis=1) + 2 * np.arange(n, -1, -1)
        if self.garrote:
            inverse = np.column_stack([1 / np.maximum(squares[:, 1:], 1e-200), np.zeros(rows)])
            sure += np.cumsum(inverse[:, ::-1], axis=1)[:, ::-1] * squares * (squares + 2)
        else:
            sure += np.arange(n, -1, -1) * squares
        thresholds = sizes[np.arange(rows), sure.argmin(axis=1)]
        estimate, df = self.fixed(y[:, None], thresholds)
        return Fit(estimate[:, 0], df[:, 0], thresholds * self.problem.sigma)

    def anchor(self, centres: Array, variances: Array) -> Array:
        return np.full(len(centres), 1.0)

    def oracle(self, centre: Array, noise: Noise) -> Array:
        from sure_dist.theory.threshold_risk import threshold_risk

        means, counts = np.unique(np.abs(centre), return_counts=True)
        grid = np.append(np.inf, np.linspace(0, 6, 601))
        return grid[[np.argmin([counts @ threshold_risk("soft", means, t) for t in grid])]]

    def fixed(self, y: Array, choice: Array) -> tuple[Array, Array]:
        t = choice[:, None, None]
        kept = np.abs(y) > t
        ratio = np.divide(t, np.abs(y), out=np.zeros_like(y), where=kept) ** (1 + self.garrote)
        return y * (kept - ratio), (kept + self.garrote * ratio).sum(axis=2)

    def kept(self, y: Array, fit: Fit) -> Flags:
        return fit.estimate != 0


class Garrote(SoftThreshold):
    """Move each coordinate y towards 0 by t²/|y|."""

    garrote = True
