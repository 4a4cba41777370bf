"""What is proved about each family that selects among regression models."""

import math
from itertools import pairwise
from typing import TYPE_CHECKING, cast

import numpy as np

from sure_dist import theory
from sure_dist.numerics.arrays import Array, Integers
from sure_dist.studies.excess_optimism.facts import Facts, Setting, projections
from sure_dist.theory.nested import MAX_MODELS, Pairs

if TYPE_CHECKING:
    from sure_dist.families.subsets import BestSubset, NestedSubsets, Subsets

_NO_SIGNAL = 1e-20  # A squared length, in units of σ², that is put down to rounding.
_VALUES_AT_ONCE = 2**18


def best_subset(setting: Setting) -> Facts:
    """Hard thresholding too."""
    family, found = cast("BestSubset", setting.family), projections(setting)
    rank, size = family.dimension, family.size
    # At one size, the least RSS is the least SURE only among the models of the greatest rank.
    found.minimises_sure = family.penalty == 2 if size is None else setting.oracle_fit[1] == min(size, rank)
    if size == 0:
        return _untuned(setting, found, 0, setting.energy)
    if family.penalty == 0 or (size or 0) >= rank:
        return _untuned(setting, found, rank, 0.0) if family.full_rank == rank else found
    if not setting.model.noise.gaussian:
        return found

    if size is None and family.orthogonal:
        found.add(theory.hard_threshold_means(setting.centre, family.penalty))
        found.exact["tuning"] = found.exact["df_naive"]
        found.bound["edf"] = theory.hard_threshold_bound(rank, family.penalty)
        if (coefficients := setting.model.coefficients) is not None:
            kept, real = theory.keep_probability(setting.centre, family.penalty), coefficients != 0
            found.exact |= {"true_positives": kept[real].sum(), "false_positives": kept[~real].sum()}
    elif setting.energy <= _NO_SIGNAL:
        p = family.columns
        if size is None:
            found.bound["edf"] = theory.best_subset_bound(p)
        else:
            log_count = math.lgamma(p + 1) - math.lgamma(size + 1) - math.lgamma(p - size + 1)
            found.bound["edf"] = theory.search_count_bound(log_count, size)
    return found


def nested_subsets(setting: Setting) -> Facts:
    rank, found = cast("NestedSubsets", setting.family).full_rank, projections(setting)
    _chain(setting, found, np.arange(rank + 1), setting.centre[:rank] ** 2)
    if "df_naive" in found.exact and rank == setting.model.p:
        found.exact["tuning"] = found.exact["df_naive"]
        if (coefficients := setting.model.coefficients) is not None and not coefficients.any():
            found.exact |= {"true_positives": 0.0, "false_positives": found.exact["df_naive"]}
    return found


def subsets(setting: Setting) -> Facts:
    found, listed = projections(setting), cast("Subsets", setting.family).models
    positions = {frozenset(model): position for position, model in enumerate(listed)}
    models = sorted(positions, key=len)
    ranks, changes = _ranks_and_changes(setting, models, np.array([positions[model] for model in models]))
    if all(smaller < larger for smaller, larger in pairwise(models)):
        grows = np.diff(ranks) > 0
        _chain(setting, found, ranks[np.append(True, grows)], changes[grows])
    if setting.model.noise.gaussian and changes.sum() <= _NO_SIGNAL:
        found.bound["edf"] = min(theory.search_bound(ranks), found.bound.get("edf", math.inf))
    return found


def _ranks_and_changes(setting: Setting, models: list[frozenset[int]], positions: Integers) -> tuple[Integers, Array]:
    """The rank of each model, and the squared distance from its projection of the mean to the next model's."""
    family, centre = cast("Subsets", setting.family), setting.centre
    if family.orthogonal:
        changes = [(centre[list(first ^ second)] ** 2).sum() for first, second in pairwise(models)]
        return np.array([len(model) for model in models]), np.array(changes)
    ranks, distances, step = np.empty(len(models), int), np.empty(len(models) - 1), _VALUES_AT_ONCE // len(centre) + 1
    for at in range(0, len(models), step):
        chosen = positions[at : at + step + 1]
        fitted, df = family.fixed(np.tile(centre, (len(chosen), 1, 1)), chosen)
        ranks[at : at + step + 1] = np.ravel(df)
        distances[at : at + step] = (np.diff(fitted[:, 0], axis=0) ** 2).sum(axis=1)
    return ranks, distances


def _chain(setting: Setting, found: Facts, ranks: Integers, energies: Array) -> None:
    """Nested models of increasing ``ranks``, each of which fits ``energies`` more of the mean than the one before."""
    base, span = int(ranks[0]), int(ranks[-1] - ranks[0])
    bias = found.exact["loss_oracle"] - setting.oracle_fit[1]
    if span == 0:
        _untuned(setting, found, base, bias)
        return
    if not setting.model.noise.gaussian:
        return

    every_size = len(ranks) == span + 1
    if every_size and energies.sum() <= _NO_SIGNAL:
        null, rest = theory.nested_null_means(span), setting.family.dimension - base - span
        shifted = {"df_naive": null.df_naive + base, "train_error": null.train_error + rest + bias}
        found.add(null._replace(oracle_risk=bias + base, **shifted))
        found.bound["edf"] = theory.nested_null_bound(span)
    elif len(ranks) <= MAX_MODELS:
        pairs = Pairs(energies, ranks)
        found.bound["edf"] = min(pairs.pair_bound(), pairs.window_bound() if every_size else math.inf)
        if len(ranks) == 2:
            found.exact["edf"] = pairs.jumps[0]


def _untuned(setting: Setting, found: Facts, rank: int, bias: float) -> Facts:
    """There is only one span to choose. It leaves ``bias`` of the mean unfitted, and all this holds under any noise."""
    risk, oracle_risk = bias + rank, found.exact["loss_oracle"]
    train_error = bias + setting.family.dimension - rank
    found.add(theory.Means(0.0, rank, train_error, risk, oracle_risk, excess_risk=risk - oracle_risk))
    return found
