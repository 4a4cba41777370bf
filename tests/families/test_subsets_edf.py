"""The excess degrees of freedom of the subset families, against exact values and each other."""

import math

import numpy as np
import pytest
from scipy import special

from sure_dist.families.base import Problem
from sure_dist.families.bootstrap import gaussian_bootstrap, gaussian_draws
from sure_dist.families.design import Design
from sure_dist.families.subsets import BestSubset, HardThreshold, NestedSubsets, Subsets
from sure_dist.numerics.keys import stream_key
from sure_dist.studies.excess_optimism.designs import gaussian_design
from tests.simulate import assert_mean, simulate

MODELS = [[1], [2, 3], [1, 2, 3], [], [2, 5, 6], [1, 2, 3, 4, 5, 6]]
CORRELATED = {"design": "gaussian", "correlation": 0.7, "n": 40}
CELLS = {
    "hard": {"family": "hard_threshold", "n": 12},
    "hard_on_a_design": {"family": "hard_threshold", "design": "orthogonal", "condition": 3, "n": 40, "p": 7},
    "nested": {"family": "nested_subsets", "p": 9, **CORRELATED},
    "nested_wide": {"family": "nested_subsets", "p": 12, **CORRELATED, "n": 8},
    "listed": {"family": "subsets", "models": MODELS, "p": 8, **CORRELATED},
    "listed_orthogonal": {"family": "subsets", "models": MODELS, "n": 9},
    "enumerated": {"family": "best_subset", "p": 5, **CORRELATED},
    "branching": {"family": "best_subset", "p": 13, **CORRELATED},
    "sized": {"family": "best_subset", "size": 2, "p": 6, **CORRELATED},
}
every_cell = pytest.mark.parametrize("cell", CELLS.values(), ids=CELLS)


def threshold_edf(mean, threshold):
    def density(x):
        return np.exp(-x * x / 2) / math.sqrt(2 * math.pi)

    return threshold * (density(threshold - mean) + density(threshold + mean))


def with_signal(tmp_path, replications, signal, **cell):
    np.save(tmp_path / "signal.npy", np.array(signal, dtype=float))
    return simulate(replications, folder=tmp_path, signal_file="signal.npy", **cell)


def test_hard_thresholding_costs_breimans_figure_for_each_null_coordinate():
    found = simulate(20_000, family="hard_threshold", signal="zero", n=100)
    assert_mean(found["edf"] / 100, 0.41511, sees=0.005)
    assert_mean(found["excess_optimism"] / 100, 2 * 0.41511, sees=0.01)


def test_hard_thresholding_costs_most_near_the_threshold():
    means = np.linspace(0, 3, 301)
    worst = means[threshold_edf(means, math.sqrt(2)).argmax()]
    found = simulate(20_000, family="hard_threshold", signal="constant", amplitude=float(worst), n=100)
    assert_mean(found["edf"] / 100, 0.575, sees=0.006, target_se=0.0001)


@pytest.mark.parametrize("family", ["hard_threshold", "best_subset"])
def test_search_df_on_orthogonal_columns_at_another_penalty(family):
    cell = {"design": "orthogonal", "condition": 2, "n": 80, "p": 50, "sigma": 0.5, "penalty": 5}
    found = simulate(20_000, family=family, signal="weak_sparsity", **cell)
    means = 4 / np.sqrt(np.arange(1, 51)) * np.geomspace(1, 2, 50) / 0.5
    assert_mean(found["edf"], threshold_edf(means, math.sqrt(5)).sum(), sees=0.4)


@pytest.mark.parametrize("mean", [0.0, 1.3, 3.0])
def test_two_models_one_variable_apart_follow_remark_10(tmp_path, mean):
    found = with_signal(tmp_path, 200_000, [5, -2, mean], family="subsets", models=[[1, 2], [1, 2, 3]])
    assert_mean(found["edf"], threshold_edf(mean, math.sqrt(2)), sees=0.02)


@pytest.mark.parametrize(("p", "edf"), [(5, 1.140250), (20, 1.594493), (150, 1.625241)])
def test_nested_subsets_without_signal_follow_spitzers_identity(p, edf):
    found = simulate(200_000, family="nested_subsets", signal="zero", p=p, **CORRELATED | {"n": 200})
    k = np.arange(1, p + 1)
    assert_mean(found["edf"], edf, sees=0.04)
    assert_mean(found["tuning"], special.chdtrc(k, 2 * k).sum(), sees=0.03)


def test_two_rival_models_break_the_papers_bound_44():
    found = simulate(200_000, family="subsets", models=[[1], [2]], signal="constant", amplitude=10, n=2)
    assert_mean(found["edf"], 10 / math.sqrt(math.pi), sees=0.12)
    assert found["edf"].mean() > 2 * 2.69


def test_nested_edf_is_positive_where_the_printed_bound_61_is_zero(tmp_path):
    found = with_signal(tmp_path, 100_000, [9, 9, 9, 9, 1.3], family="nested_subsets")
    assert_mean(found["edf"], threshold_edf(1.3, math.sqrt(2)), sees=0.02)


@pytest.mark.parametrize("bootstrap", ["parametric", "perturbation", "residual"])
def test_a_fixed_linear_rule_has_no_excess_under_any_bootstrap(bootstrap):
    cell = {"family": "subsets", "models": [list(range(1, 21))], "signal": "constant", "p": 25, **CORRELATED}
    found = simulate(50, bootstrap=bootstrap, bootstrap_draws=50, **cell)
    np.testing.assert_allclose([found["edf"], found["edf_bootstrap"]], 0, atol=1e-9)
    np.testing.assert_allclose(found["df_bootstrap"], 20)


@every_cell
def test_the_three_measures_of_edf_agree_and_bound_the_excess_risk(cell):
    found = simulate(40_000, signal="weak_sparsity", amplitude=2, **cell)
    edf = found["edf"].mean()
    assert edf > 0.5
    assert_mean(found["edf_plain"] - found["edf"], 0, sees=0.2 * edf)
    assert_mean(found["edf_observed"] - found["edf"], 0, sees=0.3 * edf)
    slack = found["excess_optimism"] - found["excess_risk"]  # Theorem 1.
    assert slack.mean() > -4 * slack.std() / math.sqrt(len(slack))


@every_cell
@pytest.mark.parametrize("bootstrap", ["parametric", "perturbation", "residual"])
def test_every_bootstrap_runs_and_ignores_the_batch(cell, bootstrap):
    cell = cell | {"signal": "weak_sparsity", "bootstrap": bootstrap, "bootstrap_draws": 21}
    whole, part = simulate(40, **cell), simulate(18, start=7, **cell)
    for name, values in whole.items():
        assert np.isfinite(values).all(), name
        np.testing.assert_array_equal(part[name], values[7:25], err_msg=name)


@every_cell
def test_scaling_signal_and_noise_together_scales_only_the_errors(cell):
    plain = simulate(20_000, signal="weak_sparsity", amplitude=2, **cell)
    scaled = simulate(20_000, signal="weak_sparsity", amplitude=2e-3, sigma=1e-3, **cell)
    for name, factor in {"tuning": 1, "edf": 1, "true_positives": 1, "sure_min": 1e6, "loss_oracle": 1e6}.items():
        assert_mean(scaled[name] * factor - plain[name], 0, sees=0.3 * plain[name].mean())


def problem(p, correlated=False):
    if not correlated:
        return Problem(p)
    x = gaussian_design(p + 10, p, 0.7, 0).copy()
    x[:, 3] = x[:, 0]
    return Problem(len(x), design=Design.of(x))


BLOCKS = [list(range(1, 41)), list(range(20, 91)), [1, 2, 95], list(range(1, 91)), list(range(1, 36))]
NEARLY_FULL = [[1, 2], *([column for column in range(1, 13) if column != out] for out in (0, 1, 3, 5, 12))]
RIVALS = [1 + np.random.default_rng(seed).choice(230, 110, replace=False) for seed in range(8)]
MILD = gaussian_design(20, 12, 0.5, 0)
SHORTCUTS = {
    "hard_long": lambda: HardThreshold(problem(1027), penalty=3),
    "nested": lambda: NestedSubsets(problem(33)),
    "nested_long": lambda: NestedSubsets(problem(150)),
    "nested_singular": lambda: NestedSubsets(problem(40, True)),
    "listed": lambda: Subsets(problem(9), MODELS),
    "listed_blocks": lambda: Subsets(problem(100), BLOCKS),
    "listed_one_block": lambda: Subsets(problem(30), [[1], range(1, 21)]),
    "listed_rivals": lambda: Subsets(problem(230), RIVALS),
    "listed_empty": lambda: Subsets(problem(3), [[]]),
    "listed_correlated": lambda: Subsets(problem(9, True), MODELS),
    "listed_correlated_blocks": lambda: Subsets(problem(100, True), BLOCKS),
    "listed_nearly_full": lambda: Subsets(problem(12), NEARLY_FULL),
    "listed_nearly_full_correlated": lambda: Subsets(Problem(20, design=Design.of(MILD)), NEARLY_FULL),
    "enumerated": lambda: BestSubset(problem(6, True)),
    "enumerated_size": lambda: BestSubset(problem(6, True), size=2),
}


@pytest.mark.parametrize("make", SHORTCUTS.values(), ids=SHORTCUTS)
@pytest.mark.parametrize("variance", [1.0, 0.3])
def test_shortcuts_match_plain_draws_in_distribution(make, variance):
    family, draws = make(), 30_001
    index = np.arange(family.dimension)
    centres = np.array([0 * index + 0.9, np.cos(index) * 1.8, 5.0 * (index < 50) + 1.2 * (index % 70 < 9)])
    assert family.which_shortcut(centres, draws).all()
    short = family.shortcut(centres, variance, stream_key("short"), np.arange(3), draws)
    plain = gaussian_draws(family, centres, variance, stream_key("plain"), np.arange(3), draws)
    for ours, theirs in zip(np.concatenate([*short]), np.concatenate(plain), strict=True):
        assert abs(ours.mean() - theirs.mean()) <= 4.5 * math.sqrt((ours.var() + theirs.var()) / draws) + 1e-9
        points = np.quantile(theirs, np.linspace(0.01, 0.99, 25)) + 1e-9
        distance = np.abs((ours[:, None] < points).mean(axis=0) - (theirs[:, None] < points).mean(axis=0)).max()
        assert distance < 2.4 * math.sqrt(2 / draws)  # Kolmogorov–Smirnov, at a level of 2 in 100,000.


def test_the_nested_walk_crosses_a_long_gap_to_a_far_signal():
    centre = np.zeros((1, 400))
    centre[0, -1] = 19.9  # Worth a little less, on average, than the 399 coordinates before it cost.
    family, draws = NestedSubsets(Problem(400)), 20_000
    found = family.shortcut(centre, 1.0, stream_key(0), np.arange(1), draws)
    plain = gaussian_draws(family, centre, 1.0, stream_key(1), np.arange(1), draws)
    assert 0.3 < (plain.tuning == 400).mean() < 0.7
    assert_mean(1.0 * (found.tuning[0] == 400) - (plain.tuning[0] == 400), 0, sees=0.03)


@pytest.mark.parametrize("p", [7, 75])
@pytest.mark.parametrize("full", [False, True])
def test_the_empty_and_the_full_model_need_no_search(p, full):
    found = gaussian_bootstrap(
        BestSubset(Problem(p), size=p * full), np.ones((2, p)), 1.0, stream_key(0), np.arange(2), 40
    )
    np.testing.assert_array_equal([found.edf, found.df_naive - p * full], 0)


@pytest.mark.parametrize("make", SHORTCUTS.values(), ids=SHORTCUTS)
def test_a_shortcut_does_not_depend_on_the_other_centres(make):
    family = make()
    centres = np.random.default_rng(0).standard_normal((20, family.dimension)) * 1.5
    whole = family.shortcut(centres, 1.0, stream_key(0), np.arange(20), 300)
    part = family.shortcut(centres[17:19], 1.0, stream_key(0), np.arange(17, 19), 300)
    np.testing.assert_array_equal([*part], np.array([*whole])[:, 17:19])


@pytest.mark.parametrize("dependent", [False, True])
def test_a_basis_follows_the_columns_whatever_signs_lapack_chooses(dependent):
    x = np.random.default_rng(0).standard_normal((30, 6)).cumsum(axis=1)
    wide = np.column_stack([x[:, :2], -x[:, 0], x[:, 2:]]) if dependent else x
    family = NestedSubsets(Problem(30, design=Design.of(wide)))
    np.testing.assert_allclose(family.basis.T @ x, np.linalg.cholesky(x.T @ x).T, atol=1e-12)
    assert (family.rotation is None) != dependent
