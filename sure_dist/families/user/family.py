"""The adapter from a user's class to `Family`."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sure_dist.families.base import Family, Fit, Problem
from sure_dist.families.user import contract
from sure_dist.families.user.code import Code, CodeFailure, chunks, rows_together
from sure_dist.families.user.domain import Grid, Range, domain_of
from sure_dist.families.user.search import Plan, minimise
from sure_dist.families.user.stein import stein_term
from sure_dist.families.user.survey import survey
from sure_dist.inputs.plugins import Plugin
from sure_dist.inputs.promises import Breach, Promise
from sure_dist.inputs.randomness import names_other_generators
from sure_dist.numerics.arrays import Array, Integers
from sure_dist.numerics.keys import stream_key
from sure_dist.numerics.rows import row_dot
from sure_dist.numerics.sampling import GAUSSIAN, Noise, uniforms

_PILOT_ROWS = 16
_ANCHOR_DRAWS = 3


class Pilot(NamedTuple):
    """A few typical rows in the user's units, the domain with its ends settled, and positions spread over it."""

    y: Array
    domain: Grid | Range
    positions: Array
    plan: Plan | None


class UserFamily(Family):
    """``typical`` gives a whitened mean like that of the data to come. The search is planned on noise about it.

    Unlike a built-in family's, a row's last bits may depend on the rest of its batch, and any method may raise
    `CodeFailure` for the whole batch. A fixed s is held as its position in the domain.
    """

    projects = False

    def __init__(self, problem: Problem, plugin: Plugin, typical: Callable[[], Array]) -> None:
        super().__init__(problem)
        self.plugin, self.code, self._typical = plugin, Code(plugin, problem), typical

    @cached_property
    def linear(self) -> bool:  # type: ignore[override]
        return self.code.flag("linear")

    @cached_property
    def df_shortfall(self) -> float:  # type: ignore[override]
        """The covariance less the mean df at a typical s, or 0 if that is within 5 standard errors of 0.

        The usual cause is an estimate that jumps, whose df counts only the slopes.
        """
        centre, n = self._typical()[None], self.problem.n
        noise = GAUSSIAN.draw(stream_key("df"), np.arange(np.clip(10**6 // n, 20, 2000)), n)
        try:
            estimate, df = self.fixed((centre + noise)[None], self.anchor(centre, np.ones(1)))
        except CodeFailure:
            return 0.0
        terms = row_dot(estimate[0] - centre, noise) - df[0]
        return float(terms.mean()) if abs(terms.mean()) > 5 * terms.std(ddof=1) / math.sqrt(len(terms)) else 0.0

    @cached_property
    def pilot(self) -> Pilot:
        domain, n = domain_of(self.code), self.problem.n
        count = int(np.clip(rows_together(n), 2, _PILOT_ROWS))
        for attempt in range(8):
            noise = GAUSSIAN.draw(stream_key("pilot"), np.arange(count), n, attempt)
            rows = (self._typical() + noise) * self.code.scale
            if len(y := self._working(domain, rows)):
                break
        else:
            self.code(y := rows, domain.argument(0, count))  # It fails for all data, so let it say why.
        if isinstance(domain, Grid):
            return Pilot(y, domain, np.unique(np.linspace(0, len(domain.values) - 1, 7).round()), None)
        rules = contract.rules_of(domain, np.zeros(1))  # A survey of noise would take long, and mean nothing.
        contract.repeatable(self.code.name, y / self.code.scale, rules, rules)
        domain = domain.with_limits(y)
        plan = survey(domain, y)
        return Pilot(y, domain, plan.knots[np.unique(np.linspace(1, len(plan.knots) - 2, 7).astype(int))], plan)

    @cached_property
    def domain(self) -> Grid | Range:
        """The domain, once the family has been seen to keep its contract."""
        y, domain, positions, plan = self.pilot
        name, y, rules = self.code.name, y / self.code.scale, contract.rules_of(domain, positions)
        contract.repeatable(name, y, rules, rules)
        if names_other_generators(self.plugin.tree):
            contract.repeatable(name, y, rules, contract.rules_of(self.twin(), positions))
        contract.batch_equals_rows(name, y, rules)
        if self.linear:
            contract.linear(name, y, rules)
        if self.code.flag("smooth") and plan is None:
            raise Breach(Promise.SMOOTH, f"{name} says smooth = True, but it has a grid. Remove that, or give s_range.")
        if self.code.flag("smooth") and plan and plan.jump is not None:
            raise Breach(
                Promise.SMOOTH,
                f"{name} says smooth = True, but its estimate or df jumps as s changes, as at s = "
                f"{domain.tuning(np.array(plan.jump)):.3g}. Remove that line. If the cause is rounding, as in a "
                "nearly singular matrix, keep s_range away from there.",
            )
        return domain

    def twin(self) -> Grid | Range:
        """The domain of a second copy of the user's file and object, as another worker would have it."""
        return replace(self.pilot.domain, code=Code(self.plugin.twin, self.problem))

    def tune(self, y: Array) -> Fit:
        data = y * self.code.scale
        positions = np.concatenate([self._search(data[part]) for part in chunks(*y.shape)])
        estimate, df = self.domain.fit(data, positions)
        return Fit(estimate / self.code.scale, df, self.domain.tuning(positions), positions)

    def anchor(self, centres: Array, variances: Array) -> Array:
        """The median of ŝ over a few draws that are the same for every centre."""
        n = self.problem.n
        noise = np.sqrt(variances)[:, None, None] * GAUSSIAN.draw(stream_key("anchor"), np.arange(_ANCHOR_DRAWS), n)
        positions = self.tune((centres[:, None] + noise).reshape(-1, n)).detail
        return np.sort(positions.reshape(-1, _ANCHOR_DRAWS), axis=1)[:, _ANCHOR_DRAWS // 2]

    def oracle(self, centre: Array, noise: Noise) -> Array:
        """The s of least mean loss on a fixed, balanced sample of the noise. Draws that fail are left out."""
        domain, plan, scale = self.domain, self.pilot.plan, self.code.scale
        y = (centre + _balanced(noise, self.problem.n, self.linear)) * scale
        batches = [rows for part in chunks(*y.shape) if len(rows := self._working(domain, y[part]))]
        truth = np.tile(centre * scale, (max(map(len, batches), default=0), 1))

        def risk(position: float) -> float:
            total, count = 0.0, 0
            for rows in batches:
                estimate = self.code.tolerant(rows, domain.argument(position, len(rows))).estimate
                losses = self.code.distances(estimate, truth[: len(rows)])
                total, count = total + np.nansum(losses), count + np.isfinite(losses).sum()
            return total / count if count else math.inf

        def criterion(rows: Integers | None, positions: Array) -> Array:
            return np.array([[risk(position) for position in positions], np.zeros(len(positions))])

        if isinstance(domain, Grid):
            return np.array([np.argmin([risk(index) for index in range(len(domain.values))])], dtype=float)
        assert plan is not None
        found = minimise(criterion, 1, Plan(plan.knots, monotone=False), self.problem.n)[0]
        # A finite sample cannot tell a threshold above all its values from an infinite one, so an end wins a tie.
        return np.array([min((-math.inf, math.inf, found), key=risk)])

    def fixed(self, y: Array, choice: Array) -> tuple[Array, Array]:
        count, draws, n = y.shape
        estimate, df = self.domain.fit(y.reshape(-1, n) * self.code.scale, np.repeat(choice, draws))
        return (estimate / self.code.scale).reshape(y.shape), df.reshape(count, draws)

    def stein(self, y: Array, fit: Fit) -> Array | None:
        if not (self.code.flag("smooth") and isinstance(self.domain, Range) and self.pilot.plan):
            return None
        return stein_term(self.domain, self.pilot.plan.knots, y * self.code.scale, fit.detail)

    def _search(self, y: Array) -> Array:
        domain, plan = self.domain, self.pilot.plan
        if isinstance(domain, Grid):
            least, positions = np.full(len(y), math.inf), np.zeros(len(y))
            for index, s in enumerate(domain.values):
                _, df, train = self.code(y, s)
                positions[(sure := train + 2 * df) < least] = index
                np.minimum(least, sure, out=least)
            return positions

        def criterion(rows: Integers | None, positions: Array) -> Array:
            parts = np.empty((2, len(positions)))
            for part in chunks(len(positions), y.shape[1]):
                _, df, train = domain.at(y[part] if rows is None else y.take(rows[part], axis=0), positions[part])
                parts[0, part], parts[1, part] = train, 2 * df
            return parts

        assert plan is not None
        return minimise(criterion, len(y), plan, y.shape[1])

    def _working(self, domain: Grid | Range, y: Array) -> Array:
        """The rows for which the code works at one s."""
        return y[np.isfinite(self.code.tolerant(y, domain.argument(0, len(y))).df)]


def _balanced(noise: Noise, n: int, linear: bool) -> Array:
    """Rows of noise in a Latin hypercube, each followed by its negative: every column samples the whole law evenly.

    Columns get variance 1 exactly, which makes the risk of a diagonal linear rule exact, unless that would distort
    tails that matter: those of a heavy-tailed law, or of a short column.
    """
    half = min(max(2**17 // n, min(128, 2**22 // n), 1), 4096)
    key, rows = stream_key("oracle"), np.arange(half)
    values = noise.draw(key, rows, n).ravel()
    sample = values[np.argsort(np.abs(values), kind="stable")].reshape(half, n)
    for axis in (1, 0):
        sample = np.take_along_axis(sample, uniforms(key, rows, n, 1 + axis).argsort(axis=axis), axis=axis)
    if linear or (noise.gaussian and half >= 128):
        sample /= np.sqrt(np.mean(sample**2, axis=0))
    return np.stack([sample, -sample], axis=1).reshape(-1, n)
