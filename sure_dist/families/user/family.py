"""The adapter from a user's class to `Family`."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from sure_dist.families.base import Family, Fit, Problem
from sure_dist.families.control import LinearRule, linearise
from sure_dist.families.oracle import pilot_oracle
from sure_dist.families.user import contract
from sure_dist.families.user.code import CACHED_VALUES, Code, CodeFailure, chunks, rows_together
from sure_dist.families.user.domain import Grid, Range, domain_of, reaches_infinity, working_rows
from sure_dist.families.user.search import Plan, minimise
from sure_dist.families.user.sketch import Sketch, learn_sketch
from sure_dist.families.user.stein import stein_term
from sure_dist.families.user.stencil import Stencil, settle
from sure_dist.families.user.survey import survey
from sure_dist.numerics.arrays import Array, Integers
from sure_dist.numerics.keys import stream_key
from sure_dist.numerics.memory import keep_freed_memory
from sure_dist.numerics.rows import row_dot
from sure_dist.numerics.sampling import GAUSSIAN, Noise, uniforms
from sure_dist.plugins.loading import Plugin
from sure_dist.plugins.promises import Breach, Promise
from sure_dist.plugins.randomness import names_other_generators

_PILOT_ROWS = 16  # Long rows need as many: a family may turn on only a few coefficients of each.
_PILOT_POSITIONS = 7
_PILOT_ATTEMPTS = 8  # Sets of rows to draw, in search of some on which the code works.
_ANCHOR_DRAWS = 3
_SLIGHT = 0.005  # A bias in df that is too small to mention.
_TIE = 1e-9  # Values of SURE within this share of each other count as equal.


class Pilot(NamedTuple):
    """A few typical rows in the user's units, the domain with its ends settled, and positions spread over it."""

    y: Array
    domain: Grid | Range
    positions: Array
    plan: Plan | None


class Tuned(NamedTuple):
    """The ``detail`` of a fit: the positions of ŝ, the data in the user's units, and a smooth family's stencil."""

    positions: Array
    data: Array
    stencil: Stencil | None


class UserFamily(Family):
    """``typical`` gives a whitened mean like that of the data to come. The search is planned on noise about it.

    Unlike a built-in family's, a row's last bits may depend on the rest of its batch, and any method may raise
    `CodeFailure` for the whole batch. A fixed s is held as its position in the domain.
    """

    projects = False
    values_at_once = CACHED_VALUES

    def __init__(self, problem: Problem, plugin: Plugin, typical: Callable[[], Array]) -> None:
        super().__init__(problem)
        self.plugin, self.code, self._typical = plugin, Code(plugin, problem), typical

    @cached_property
    def linear(self) -> bool:  # type: ignore[override]
        return self.code.flag("linear")

    def df_is_unbiased(self, gaussian: bool) -> bool:
        """Never known. No test could show it, as the bias may lie in draws that are rare."""
        return False

    @cached_property
    def typical_rule(self) -> LinearRule:  # type: ignore[override]
        return linearise(partial(self.estimates, choice=self._typical_choice), self._typical())

    @cached_property
    def df_shortfall(self) -> float:  # type: ignore[override]
        """0 unless it is over 5 standard errors. The usual cause is a df that counts slopes, and misses jumps."""
        n, terms = self.problem.n, []
        draws = np.arange(np.clip(10**6 // n, 20, 2000))
        try:
            for part in chunks(len(draws), n):
                noise = GAUSSIAN.draw(stream_key("df"), draws[part], n)[None]
                estimate, df = self.fixed(self._typical() + noise, self._typical_choice)
                terms += list(row_dot(estimate[0], noise[0]) - self.typical_rule.term(noise, np.ones(1)) - df[0])
        except CodeFailure:
            return 0.0
        mean, se = np.mean(terms), np.std(terms, ddof=1) / math.sqrt(len(terms))
        return float(mean) if abs(mean) > 5 * se + _SLIGHT else 0.0

    @cached_property
    def _typical_choice(self) -> Array:
        """The anchor for the typical mean or, if the code fails there, the oracle, which passes over failures."""
        try:
            return self.anchor(self._typical()[None], np.ones(1))
        except CodeFailure:
            return self.oracle(self._typical(), GAUSSIAN)

    @cached_property
    def unbounded(self) -> bool:  # type: ignore[override]
        return reaches_infinity(self.plugin.target, self.code)

    @cached_property
    def pilot(self) -> Pilot:
        keep_freed_memory()
        domain, n = domain_of(self.code), self.problem.n
        count = int(np.clip(rows_together(n), 2, _PILOT_ROWS))
        for attempt in range(_PILOT_ATTEMPTS):
            noise = GAUSSIAN.draw(stream_key("pilot"), np.arange(count), n, attempt)
            rows = (self._typical() + noise) * self.code.scale
            if len(y := working_rows(domain, rows)):
                break
        else:
            self.code(y := rows, domain.argument(0, count))  # It fails for all data, so let it say why.
        if isinstance(domain, Grid):
            return Pilot(y, domain, domain.spread(_PILOT_POSITIONS), None)
        rules = contract.rules_of(domain, np.zeros(1))  # A survey of noise would take long, and mean nothing.
        contract.repeatable(self.code.name, y / self.code.scale, rules, rules)
        domain = domain.with_limits(y)
        plan = survey(domain, y, self.code.flag("smooth"))
        inner = np.unique(np.linspace(1, len(plan.knots) - 2, _PILOT_POSITIONS).astype(int))
        return Pilot(y, domain, plan.knots[inner], plan)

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
        if plan and plan.smooth and plan.jump is not None:
            raise Breach(
                Promise.SMOOTH,
                f"{name} says smooth = True, but its estimate or df jumps as s changes, as at s = "
                f"{domain.tuning(np.array(plan.jump)):.3g}. Remove that line. If the cause is rounding, as in a "
                "nearly singular matrix, keep s_range away from there.",
            )
        return domain

    @cached_property
    def sketch(self) -> Sketch | None:
        """It is learnt on 0.7 to 1.2 times the signal and 0.9 to 1.15 times the noise, to serve the bootstraps too."""
        domain, plan, n, key = self.domain, self.pilot.plan, self.problem.n, stream_key("sketch")

        def draw(numbers: Integers) -> Array:
            signal, spread = uniforms(key, numbers, 2, 1).T[:, :, None]
            return (0.7 + 0.5 * signal) * self._typical() + (0.9 + 0.25 * spread) * GAUSSIAN.draw(key, numbers, n)

        if plan and plan.smooth and isinstance(domain, Range):
            return learn_sketch(domain, plan.knots, draw, self.linear)
        return None

    def twin(self) -> Grid | Range:
        """The domain of a second copy of the user's file and object, as another worker would have it."""
        return replace(self.pilot.domain, code=Code(self.plugin.twin, self.problem))

    def tune(self, y: Array) -> Fit:
        domain, plan, data, parts = self.domain, self.pilot.plan, self.code.in_units(y), chunks(*y.shape)
        if not (plan and plan.smooth):
            positions = np.concatenate([self._search(data[part]) for part in parts])
            return Fit(*domain.fit(data, positions), domain.tuning(positions), Tuned(positions, data, None))
        found = Stencil.joined([self._settle(y[part], data[part]) for part in parts])
        positions, estimate = found.positions[1], self.code.whitened(found.estimates[1])
        return Fit(estimate, found.df[1], domain.tuning(positions), Tuned(positions, data, found))

    def anchor(self, centres: Array, variances: Array) -> Array:
        """The median of ŝ over a few draws that are the same for every centre."""
        n = self.problem.n
        noise = np.sqrt(variances)[:, None, None] * GAUSSIAN.draw(stream_key("anchor"), np.arange(_ANCHOR_DRAWS), n)
        positions = self.tune((centres[:, None] + noise).reshape(-1, n)).detail.positions
        return np.sort(positions.reshape(-1, _ANCHOR_DRAWS), axis=1)[:, _ANCHOR_DRAWS // 2]

    def oracle(self, centre: Array, noise: Noise) -> Array:
        domain, plan = self.domain, self.pilot.plan
        candidates = len(domain.values) if isinstance(domain, Grid) else plan
        assert candidates is not None
        return pilot_oracle(self, centre, noise, candidates)

    def estimates(self, y: Array, choice: Array) -> Array:
        rows, positions = self.code.in_units(y.reshape(-1, y.shape[-1])), np.repeat(choice, y.shape[-2])
        return self.domain.fit(rows, positions, partial(self.code.tolerant, with_df=False))[0].reshape(y.shape)

    def fixed(self, y: Array, choice: Array) -> tuple[Array, Array]:
        count, draws, n = y.shape
        estimate, df = self.domain.fit(self.code.in_units(y.reshape(-1, n)), np.repeat(choice, draws))
        return estimate.reshape(y.shape), df.reshape(count, draws)

    def stein(self, y: Array, fit: Fit) -> Array | None:
        domain, (_, data, stencil) = self.domain, fit.detail
        return stein_term(domain, data, stencil) if stencil and isinstance(domain, Range) else None

    def _settle(self, y: Array, data: Array) -> Stencil:
        """The minimum of a smooth family for the whitened rows ``y``, which are ``data`` in the user's units."""
        domain, plan = self.domain, self.pilot.plan
        assert plan is not None
        assert isinstance(domain, Range)
        if not self.sketch:
            return settle(domain, plan.knots, data, self._search(data))[0]
        found, doubtful = self.sketch.minimise(y, data)
        if len(again := np.flatnonzero(doubtful)):
            searched = settle(domain, plan.knots, data[again], self._search(data[again]))[0]
            # Even a doubtful prediction may have led into a dip that does not show at the knots.
            kept = searched.sure[1] - found.sure[1, again] < _TIE * (1 + np.abs(searched.sure[1]))
            found.put(again[kept], searched, np.flatnonzero(kept))
        return found

    def _search(self, y: Array) -> Array:
        """The position of least SURE for each row, given in the user's units."""
        domain, plan = self.domain, self.pilot.plan
        if isinstance(domain, Grid):
            least, positions = np.full(len(y), math.inf), np.zeros(len(y))
            for index, s in enumerate(domain.values):
                sure = self.code(y, s).sure
                positions[sure < least] = index
                np.minimum(least, sure, out=least)
            return positions

        def criterion(rows: Integers, positions: Array) -> Array:
            parts, whole = np.empty((2, len(rows))), len(rows) == len(y) and (rows == np.arange(len(y))).all()
            for part in chunks(len(positions), y.shape[1]):
                _, df, train = domain.at(y[part] if whole else y.take(rows[part], axis=0), positions[part])
                parts[0, part], parts[1, part] = train, 2 * df
            return parts

        assert plan is not None
        return minimise(criterion, len(y), plan, y.shape[1])
