"""The checks of a family. Users' and built-in ones meet the same checks, as a list of rules."""

import math
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np

from sure_dist.checks.report import Finding, cell_of
from sure_dist.errors import InputError, ParameterError
from sure_dist.families.user import contract
from sure_dist.families.user.code import chunks
from sure_dist.families.user.contract import Rule
from sure_dist.families.user.domain import Grid
from sure_dist.families.user.family import UserFamily
from sure_dist.inputs.files import Files
from sure_dist.numerics.arrays import Array
from sure_dist.numerics.keys import stream_key
from sure_dist.numerics.sampling import GAUSSIAN
from sure_dist.plugins.promises import Promise
from sure_dist.plugins.randomness import OTHER_GENERATORS, generators_used
from sure_dist.studies.excess_optimism.study import ExcessOptimism
from sure_dist.studies.parameters import Cell

_ROWS = 37  # Unlike n and p, so that mixing up two axes shows.
_STANDARD_ERRORS = 5
_RARE = 0.005  # An error in df below this may rest on too few draws for its standard error to mean anything.
_MISSED_DIP = 0.01  # In units of σ²: by how much a finer grid may beat the search.


def family_checks(files: Files, name: str, parameters: Mapping[str, Any]) -> "FamilyChecks":
    """On a small problem with a design, if the family takes one, and a sigma other than 1."""
    study, keys = ExcessOptimism(files), {key.lower() for key in parameters}
    setting: dict[str, Any] = {"sigma": 1.5}
    if not keys & {"design_file", "signal_file"}:
        setting["n"] = 24
    if "signal_file" not in keys:
        setting["signal"] = "weak_sparsity"

    def build(extra: Mapping[str, Any]) -> FamilyChecks:
        given = {key: value for key, value in (setting | dict(extra)).items() if key not in keys} | dict(parameters)
        cell = cell_of(study, given | {"family": name})
        return (UserChecks if isinstance(study.family(cell), UserFamily) else FamilyChecks)(study, cell, given)

    design = {} if keys & {"design", "design_file", "signal_file"} else {"design": "gaussian", "p": 6}
    # The first of these that the family accepts. Only `subsets` needs the last.
    for extra in (design, {}, design | {"models": [[1], [2], [1, 2, 3]]}):
        try:
            checks = build(extra)
        except ParameterError:
            continue
        if not isinstance(checks.family, UserFamily):
            return checks
        asked = checks.family.code.asked
        return build((extra if "x" in asked else {}) | ({"sigma_ratio": 3} if "sigmas" in asked else {}))
    return build(design)


class FamilyChecks:
    def __init__(self, study: ExcessOptimism, cell: Cell, setting: Mapping[str, Any]) -> None:
        self.study, self.cell, self.setting = study, cell, setting
        self.family, self.name = study.family(cell), cell["family"].rpartition(":")[2]
        mean, basis = study.model(cell).mean, self.family.basis
        self.centre = mean if basis is None else mean @ basis
        self.y = self.centre + self._noise(0, _ROWS)

    def listed(self) -> dict[Promise, Callable[[], str | None]]:
        return {
            Promise.SHAPES: self.shapes,
            Promise.UNCHANGED: self.inputs_unchanged,
            Promise.REPEATABLE: self.repeatable,
            Promise.ROWS: lambda: contract.batch_equals_rows(self.name, self.y, self.rules),
            Promise.LINEAR: lambda: contract.linear(self.name, self.y, self.rules) if self.family.linear else None,
            Promise.DF: self.df_matches_covariance,
            Promise.RUNS: self.replications_run,
        }

    @cached_property
    def rules(self) -> list[Rule]:
        return self.make_rules(twin=False)

    def make_rules(self, twin: bool) -> list[Rule]:
        """The tuned family, and the family at the s that suits a few multiples of the signal."""
        family = self.study.family(self.cell) if twin else self.family

        def fixed(choice: Any, y: Array) -> Array:
            estimate, df = family.fixed(y[None], choice)
            return np.column_stack([estimate[0], np.broadcast_to(df, (1, len(y)))[0]])

        choices = {size: family.anchor(size * self.centre[None], np.ones(1)) for size in (0.5, 1, 3)}
        rules = [Rule(f"the s for {size} times the signal", partial(fixed, s)) for size, s in choices.items()]
        return [*rules, Rule(None, lambda y: np.column_stack(family.tune(y)[:2]))]

    def shapes(self) -> None:
        for rule in self.rules:
            table = rule.table(self.y.copy())
            if table.shape != (_ROWS, self.family.dimension + 1):
                raise InputError(f"{self.name} must give an estimate as long as a row, and one df, for each row.")
            self.refuse_failures(rule, self.y, table)

    def refuse_failures(self, rule: Rule, y: Array, table: Array) -> None:
        if not np.isfinite(table).all():
            raise InputError(f"{self.name} gave a value that is not finite at {rule.at or 'the chosen s'}.")

    def inputs_unchanged(self) -> None:
        for rule in self.rules:
            rule.table(y := self.y.copy())
            if not np.array_equal(y, self.y):
                raise InputError(f"{self.name} writes into y. Work on a copy.")

    def repeatable(self) -> None:
        tree = self.family.plugin.tree if isinstance(self.family, UserFamily) else None
        if generators_used(lambda: contract.repeatable(self.name, self.y, self.rules, self.rules), tree):
            raise InputError(f"{self.name} must draw no random numbers from {OTHER_GENERATORS}.")
        contract.repeatable(self.name, self.y, self.rules, self.make_rules(twin=True))

    def df_matches_covariance(self) -> None:
        """Under Gaussian noise and at a fixed s, the mean of df is Σ Cov(estimate_i, y_i)/σ_i², with or without signal.

        The noise comes in opposite pairs, which takes the signal out of the Monte Carlo error.
        """
        pairs = int(np.clip(10**6 // self.family.dimension, 200, 40_000))
        noise = self._noise(1, pairs)
        for rule in (rule for rule in self.rules if rule.at):
            for centre in (self.centre, 0 * self.centre):
                covariance, df = np.zeros(pairs), np.zeros(pairs)
                for part in chunks(*noise.shape):
                    for signed in (noise[part], -noise[part]):
                        table = rule.table(centre + signed)
                        self.refuse_failures(rule, centre + signed, table)
                        covariance[part] += np.vecdot(table[:, :-1], signed) / 2
                        df[part] += table[:, -1] / 2
                se = np.std(covariance - df, ddof=1) / math.sqrt(pairs)
                if abs(np.mean(covariance - df)) > _STANDARD_ERRORS * se + _RARE:
                    # A built-in family's df gives its control variate, so a bias there would be a fault.
                    raise (InputError if self.family.df_is_unbiased(gaussian=True) else Finding)(
                        f"At {rule.at}, {self.name}.df averages {df.mean():.4g}, but the covariance that it should "
                        f"estimate is {covariance.mean():.4g} (standard error {se:.2g}), so SURE is biased before any "
                        "tuning, and edf includes that bias. An unbiased df is the sum of ∂estimate_i/∂y_i, with no "
                        "factor of 2 or σ², plus a term for any jumps in y."
                    )

    def replications_run(self) -> None:
        cell = dict(self.cell) | {"bootstrap_draws": self.cell["bootstrap_draws"] or 10}
        for failure in self.study.simulation(cell, 0)(0, 20).failures.values():
            raise InputError(failure.traceback or failure.message)

    def _noise(self, part: int, rows: int) -> Array:
        return GAUSSIAN.draw(stream_key("check"), np.arange(rows), self.family.dimension, part)


class UserChecks(FamilyChecks):
    """The rules are the user's own methods, at values of s spread over the domain, its ends included."""

    family: UserFamily

    def listed(self) -> dict[Promise, Callable[[], str | None]]:
        checks = super().listed()
        runs = checks.pop(Promise.RUNS)
        return checks | {Promise.SMOOTH: self.smooth, Promise.MINIMUM: self.finds_the_minimum, Promise.RUNS: runs}

    @cached_property
    def positions(self) -> Array:
        _, domain, positions, _ = self.family.pilot
        if isinstance(domain, Grid):
            return domain.spread(25)
        return np.array([-math.inf, *positions, math.inf])

    def make_rules(self, twin: bool) -> list[Rule]:
        return contract.rules_of(self.family.twin() if twin else self.family.pilot.domain, self.positions)

    def refuse_failures(self, rule: Rule, y: Array, table: Array) -> None:
        """Call the code on the row that failed, for its traceback."""
        domain, code = self.family.pilot.domain, self.family.code
        for row in y[~np.isfinite(table).all(axis=1)][:1]:
            for position in self.positions:
                code(row[None] * code.scale, domain.argument(position, 1))
        super().refuse_failures(rule, y, table)

    def smooth(self) -> None:
        self.family.domain  # noqa: B018  (It raises if the family declares this wrongly.)

    def finds_the_minimum(self) -> None:
        """The search is no worse than a far finer grid. Over a grid of the user's, it tries every value anyway."""
        _, domain, _, plan = self.family.pilot
        if isinstance(domain, Grid) or plan is None:
            return
        fit = self.family.tune(self.y)
        found = ((self.y - fit.estimate) ** 2).sum(axis=1) + 2 * fit.df
        inner = np.concatenate([[plan.knots[1] - 5], plan.knots[1:-1], [plan.knots[-2] + 5]])
        positions = np.interp(np.linspace(0, len(inner) - 1, 1000), np.arange(len(inner)), inner)
        for position in (*positions, *np.linspace(-10, 10, 1000)):
            sure = domain.at(self.y * self.family.code.scale, position).sure
            if (gain := np.max(found - sure - 1e-9 * np.abs(found))) > _MISSED_DIP:
                raise InputError(
                    f"The SURE of {self.name} is too rough in s to search: at s = {domain.tuning(position):.4g} it is "
                    f"{gain:.2g} σ² below the least value found. List the values of s to try, as s_grid."
                )
