"""The exact means and proved bounds that apply to a cell.

Each family states a few facts about the whitened problem, in units of σ². The rest follows from the definitions of the
variables and from Theorem 1 of Tibshirani and Rosset. Nothing is claimed for a user's family.
"""

from collections.abc import Callable

from sure_dist.families.base import Family
from sure_dist.studies.base import Theory
from sure_dist.studies.excess_optimism import facts, subset_facts
from sure_dist.studies.excess_optimism.facts import Facts, Setting
from sure_dist.studies.excess_optimism.model import Model
from sure_dist.studies.parameters import Cell

_FACTS: dict[str, Callable[[Setting], Facts]] = {
    "shrinkage": facts.shrinkage,
    "james_stein": facts.james_stein,
    "least_squares": facts.least_squares,
    "soft_threshold": facts.threshold,
    "garrote": facts.threshold,
    "ridge": facts.ridge,
    "heteroskedastic_shrinkage": facts.ridge,
    "nearest_neighbors": facts.projections,
    "hard_threshold": subset_facts.best_subset,
    "best_subset": subset_facts.best_subset,
    "nested_subsets": subset_facts.nested_subsets,
    "subsets": subset_facts.subsets,
}

_ERRORS = {"sure_min", "train_error", "test_error", "loss", "loss_oracle", "excess_optimism", "excess_risk"}
_ERRORS |= {"error_stein", "error_bootstrap"}

# A variable as a weighted sum of others. Each uses only those above it, and "n" is the number of observations.
_SUMS = (
    ("edf_plain", {"edf": 1}),
    ("edf_observed", {"edf": 1}),
    ("excess_optimism", {"edf": 2}),
    ("df", {"df_naive": 1, "edf": 1}),
    ("df_stein", {"df_naive": 1, "edf_stein": 1}),
    ("df_bootstrap", {"df_bootstrap_naive": 1, "edf_bootstrap": 1}),
    ("loss", {"loss_oracle": 1, "excess_risk": 1}),
    ("test_error", {"loss": 1, "n": 1}),
    ("sure_min", {"train_error": 1, "df_naive": 2}),
    ("error_stein", {"sure_min": 1, "edf_stein": 2}),
    ("error_bootstrap", {"sure_min": 1, "edf_bootstrap": 2}),
)


def known_values(cell: Cell, model: Model, family: Family) -> Theory:
    if cell["family"] not in _FACTS:
        return Theory()
    setting = Setting(cell, model, family)
    found = _FACTS[cell["family"]](setting)
    exact, bound = found.exact | {"n": float(model.n)}, dict(found.bound)
    for name in {"loss_oracle", "train_error"} & exact.keys():
        exact[name] += setting.bias_outside
    if "train_error" in exact:
        exact["train_error"] += model.n - family.dimension

    if family.df_is_unbiased(model.noise.gaussian):
        exact["edf_fixed"] = 0.0
        if found.minimises_sure:
            _apply_theorem_1(exact, bound)
    for name, terms in _SUMS:
        if terms.keys() <= exact.keys():
            exact.setdefault(name, sum(weight * exact[term] for term, weight in terms.items()))
        upper = exact | bound
        if terms.keys() <= upper.keys() and terms.keys() & bound.keys():
            bound.setdefault(name, sum(weight * upper[term] for term, weight in terms.items()))
    del exact["n"]
    return Theory(_in_units(exact, model.sigma), _in_units(bound, model.sigma))


def _apply_theorem_1(exact: dict[str, float], bound: dict[str, float]) -> None:
    """The least SURE is at most the oracle's, which is unbiased. So the excess risk is at most the excess optimism."""
    if "loss_oracle" in exact:
        bound["sure_min"] = exact["loss_oracle"] + exact["n"]
    if (edf := bound.get("edf", exact.get("edf"))) is not None:
        bound["excess_risk"] = 2 * edf


def _in_units(values: dict[str, float], sigma: float) -> dict[str, float]:
    return {name: float(value) * (sigma**2 if name in _ERRORS else 1) for name, value in values.items()}
