"""What one replication records."""

from functools import partial
from typing import Any

import numpy as np

from sure_dist.families.base import Family
from sure_dist.families.bootstrap import Bootstrap, gaussian_bootstrap, residual_bootstrap
from sure_dist.families.control import linearise
from sure_dist.families.monte_carlo import Trial, rows_at_once, trial
from sure_dist.numerics.arrays import Array, Flags, Integers
from sure_dist.numerics.jit import kernel
from sure_dist.numerics.keys import stream_key
from sure_dist.numerics.lanes import WIDTH
from sure_dist.studies.base import Block
from sure_dist.studies.excess_optimism.data import Source
from sure_dist.studies.excess_optimism.model import Model
from sure_dist.studies.parameters import Cell

_MOST_FLAGS = 2**24  # A family that selects has one for each of the p columns, which may be far more than the rank.
_IN_SQUARED_UNITS = {"sure_min", "train_error", "test_error", "loss", "loss_oracle", "excess_optimism", "excess_risk"}
_IN_SQUARED_UNITS |= {"error_stein", "error_bootstrap"}


class Replications:
    """The simulation of one cell. ``label`` names its data."""

    def __init__(self, cell: Cell, model: Model, family: Family, label: Any) -> None:
        self.cell, self.model, self.family = cell, model, family
        self.source = Source(model, family, label)
        self.oracle = family.oracle(self.source.centre, model.noise)
        self.rule = None
        if not family.df_is_unbiased(model.noise.gaussian):
            self.rule = linearise(partial(family.estimates, choice=self.oracle), self.source.centre)
        self.bootstrap_key = stream_key(label, "bootstrap")
        self.nonzero = None if model.coefficients is None else model.coefficients != 0

    def __call__(self, start: int, stop: int) -> Block:
        model, values = self.model, dict[str, Array]()
        in_span = model.noise.gaussian and not (self.cell["bootstrap"] == "residual" and self.cell["bootstrap_draws"])
        step = rows_at_once(self.family, self.family.dimension if in_span else model.n)
        step = max(1, min(step, _MOST_FLAGS // model.p))
        step -= step % WIDTH if step > WIDTH else 0  # Whole tiles leave no lane idle.
        for at in range(start, stop, step):
            for name, column in self._measure(np.arange(at, min(at + step, stop))).items():
                if at == start:
                    values[name] = np.empty(stop - start)
                values[name][at - start : at - start + step] = column
        return Block(self._complete(values))

    def record(self, replications: Integers) -> dict[str, Array]:
        """Every variable that this cell has, in the user's units."""
        return self._complete({name: np.array(column, float) for name, column in self._measure(replications).items()})

    def _measure(self, replications: Integers) -> dict[str, Array]:
        """The variables that need the data, with σ = 1."""
        family, source = self.family, self.source
        noise, outside = source.sample(replications)
        found = trial(family, source.centre[None], noise[None], np.ones(1), self.oracle)
        fit = found.fit
        values = {
            "tuning": fit.tuning,
            "train_error": found.train_error + outside,
            "test_error": source.test_error(replications, fit.estimate),
            "loss": found.loss + source.bias_outside,
            "loss_oracle": found.fixed_loss + source.bias_outside,
            "df_naive": fit.df,
            "edf_plain": found.plain_term,
            "edf_fixed": found.fixed_term,
            "edf": found.edf,
        }
        if self.rule:
            # Where the rule matches the estimate, only rounding is left, and a summary would show it as a spread.
            terms = np.array([found.plain_term, found.fixed_term]) - self.rule.term(noise[None], np.ones(1))
            values["edf"], values["df_shortfall"] = terms.round(9) + 0.0
        if self.nonzero is not None and (kept := family.kept(found.y, fit)) is not None:
            values["true_positives"], values["false_positives"] = _count_kept(kept, self.nonzero)
        if (stein := family.stein(found.y, fit)) is not None:
            values["edf_stein"] = stein
        if self.cell["bootstrap_draws"]:
            bootstrap = self._bootstrap(replications, found)
            values["edf_bootstrap"], values["df_bootstrap_naive"] = bootstrap.edf, bootstrap.df_naive
        return values

    def _complete(self, values: dict[str, Array]) -> dict[str, Array]:
        """Add what follows from the measured ``values``, and bring them all to the user's units, in place."""
        df, edf = values["df_naive"], values["edf"]
        values["sure_min"] = sure_min = values["train_error"] + 2 * df
        values["edf_observed"] = (values["test_error"] - sure_min) / 2
        values["df"], values["excess_optimism"] = df + edf, 2 * edf
        values["excess_risk"] = values["loss"] - values["loss_oracle"]
        for way, naive in (("stein", "df_naive"), ("bootstrap", "df_bootstrap_naive")):
            if (estimate := values.get(f"edf_{way}")) is not None:
                values[f"df_{way}"], values[f"error_{way}"] = values[naive] + estimate, sure_min + 2 * estimate
        for name in _IN_SQUARED_UNITS & values.keys():
            values[name] *= self.model.sigma**2
        return values

    def _bootstrap(self, replications: Integers, found: Trial) -> Bootstrap:
        estimate, sampling = found.fit.estimate, (self.bootstrap_key, replications, self.cell["bootstrap_draws"])
        if self.cell["bootstrap"] == "residual":
            return residual_bootstrap(self.family, estimate, self.source.residuals(replications, estimate), *sampling)
        if self.cell["bootstrap"] == "perturbation":
            return gaussian_bootstrap(self.family, found.y, self.cell["bootstrap_scale"], *sampling)
        return gaussian_bootstrap(self.family, estimate, 1.0, *sampling)


@kernel
def _count_kept(kept: Flags, nonzero: Flags) -> tuple[Array, Array]:
    """For each row, how many of the kept coefficients are nonzero, and how many are zero."""
    if kept.shape[1] != len(nonzero):
        raise ValueError("kept needs a flag for each coefficient")
    right, wrong = np.empty(len(kept)), np.empty(len(kept))
    for row in range(len(kept)):
        count = true = 0
        for i in range(len(nonzero)):
            count += kept[row, i]
            true += kept[row, i] & nonzero[i]
        right[row], wrong[row] = true, count - true
    return right, wrong
