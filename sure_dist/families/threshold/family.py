"""The two families."""

import math
from functools import partial
from typing import ClassVar

import numpy as np

from sure_dist.errors import ParameterError
from sure_dist.families.base import Drawn, Draws, Family, Fit, Problem, Tiles
from sure_dist.families.resampling import gaussian_noise
from sure_dist.families.threshold.anchor import anchors
from sure_dist.families.threshold.dense import draw_dense
from sure_dist.families.threshold.formulas import estimate_and_df
from sure_dist.families.threshold.search import best_thresholds
from sure_dist.families.threshold.short import LONGEST_SORTED, scan_tiles
from sure_dist.families.threshold.sparse import draw_sparse, is_sparse
from sure_dist.families.tiles import TiledDraws
from sure_dist.numerics.arrays import Array, Flags, Integers
from sure_dist.numerics.jit import kernel
from sure_dist.numerics.keys import Key
from sure_dist.numerics.lanes import WIDTH, load_first, splat, store_first, total
from sure_dist.numerics.rows import SHORT_ROW
from sure_dist.numerics.sampling import Noise
from sure_dist.theory.threshold_risk import Rule, oracle_threshold


class SoftThreshold(Family):
    """Each coordinate y moves towards 0 by t, and stops there.

    SURE is Σ min(y², t²) + 2·#{|y| > t}, which is least at t = 0 or at one of the |y| (Tibshirani and Rosset, equations
    54 and 87). With a design, the coordinates are those on its unit columns.
    """

    linear = False
    rule: ClassVar[Rule] = "soft"

    def __init__(self, problem: Problem) -> None:
        if problem.design is not None and not problem.design.orthogonal:
            message = (
                "Thresholding needs no design, or one whose columns are orthogonal (once each row is divided by its "
                'σ_i). Use design = "orthogonal" with equal variances, or a family such as best_subset or ridge.'
            )
            keys = ["family", "design", "design_file"] + ["sigma_ratio"] * (problem.sigmas is not None)
            raise ParameterError(message, *keys)
        super().__init__(problem)
        self._garrote = self.rule == "adaptive_soft"

    def tune(self, y: Array) -> Fit:
        thresholds = best_thresholds(y, self._garrote)
        estimate, df = self._apply(y, thresholds)
        return Fit(estimate, df, thresholds * self.problem.sigma)

    def anchor(self, centres: Array, variances: Array) -> Array:
        return anchors(centres, variances, self._garrote)

    def oracle(self, centre: Array, noise: Noise) -> Array:
        if self.keeps_the_law(noise):
            return np.array([oracle_threshold(self.rule, centre, noise)])
        from sure_dist.families.oracle import pilot_oracle
        from sure_dist.families.user.search import Plan

        knots = np.arange(-6, math.log(np.abs(centre).max() + 30), 0.25)  # Logarithms of t.
        return pilot_oracle(self, centre, noise, Plan(np.array([-np.inf, *knots, np.inf]), monotone=False), np.exp)

    def keeps_the_law(self, noise: Noise) -> bool:
        """Whether a coordinate's noise has the law of an observation's. A column that mixes several changes it."""
        return noise.gaussian or self.basis is None or np.count_nonzero(self.basis) == self.dimension

    def fixed(self, y: Array, choice: Array) -> tuple[Array, Array]:
        estimate, df = self._apply(y.reshape(-1, y.shape[2]), np.repeat(choice, y.shape[1]))
        return estimate.reshape(y.shape), df.reshape(y.shape[:2])

    def kept(self, y: Array, fit: Fit) -> Flags:
        return fit.estimate != 0

    def which_shortcut(self, centres: Array, draws: int) -> Integers:
        return 1 + self._is_sparse(centres, draws)

    def shortcut(self, centres: Array, variance: float, key: Key, replications: Integers, draws: int) -> Drawn:
        variances, sigma = np.full(len(centres), float(variance)), self.problem.sigma
        fixed, sparse = self.anchor(centres, variances), self._is_sparse(centres, draws).all()
        if not sparse and self.dimension <= LONGEST_SORTED:
            scan = partial(scan_tiles, garrote=self._garrote, controlled=True, sigma=sigma)
            noise = gaussian_noise(key, replications, variance, self.dimension)
            return TiledDraws(scan, centres, fixed, variances, noise, draws)
        arguments = (centres, fixed, float(variance), key, replications, draws)
        out = draw_sparse(*arguments) if sparse else draw_dense(*arguments, self._garrote)
        out[0] *= sigma
        return Draws(*out)

    def can_scan(self, centres: Array) -> Flags:
        return np.full(len(centres), self.dimension <= LONGEST_SORTED)

    def scan(self, tiles: Tiles) -> None:
        """Gaussian noise goes to ``shortcut``, and under any other a fixed s gives no control variate."""
        scan_tiles(tiles, self._garrote, controlled=False, sigma=self.problem.sigma)

    def cost(self) -> float:
        return 3e-9 * (3 + self.dimension)

    def gaussian_cost(self) -> float:
        """A sparse centre costs about 9√n ns. The centres are not known yet, so take the geometric mean with dense."""
        dense = 0.6 * self.cost()
        return dense if self._garrote else min(dense, math.sqrt(dense * 9e-9 * math.sqrt(self.dimension)))

    def _is_sparse(self, centres: Array, draws: int) -> Flags:
        return np.zeros(len(centres), dtype=bool) if self._garrote else is_sparse(centres, draws)

    def _apply(self, y: Array, thresholds: Array) -> tuple[Array, Array]:
        estimates = np.empty(y.shape)  # NumPy asks for huge pages, and numba does not.
        return estimates, _fill_estimates(y, thresholds, self._garrote, estimates)


class Garrote(SoftThreshold):
    """Each coordinate y with |y| > t becomes y - t²/y, and has df 1 + t²/y². The others become 0."""

    rule = "adaptive_soft"


@kernel
def _fill_estimates(y: Array, thresholds: Array, garrote: bool, estimates: Array) -> Array:
    """Returns the df of each row."""
    rows, n = y.shape
    dfs = np.empty(rows)
    for row in range(rows):
        if n <= SHORT_ROW:
            dfs[row] = 0.0
            for i in range(n):
                estimates[row, i], alone = estimate_and_df(y[row, i], thresholds[row], garrote)
                dfs[row] += alone
            continue
        threshold, df = splat(thresholds[row]), splat(0.0)
        for at in range(0, n, WIDTH):
            estimate, share = estimate_and_df(load_first(y, row * n + at, n - at), threshold, garrote)
            store_first(estimates, row * n + at, n - at, estimate)
            df += share
        dfs[row] = total(df)
    return dfs
