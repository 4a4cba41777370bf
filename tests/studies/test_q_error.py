"""The study of Efron's Q measures."""

import itertools

import numpy as np
import pytest
from scipy import special, stats

from sure_dist.errors import ParameterError
from sure_dist.studies.q_error.schema import VARIABLES
from sure_dist.studies.q_error.study import design_matrix
from sure_dist.theory import nested_null_means
from tests.families.test_glm import PAIRS, plain_fit
from tests.simulate import assert_mean, simulate


def run(replications, distribution="bernoulli", **given):
    return simulate(replications, "q_error", distribution=distribution, **({"p": 5, "signal": "zero"} | given))


@pytest.mark.parametrize(
    ("distribution", "n", "reference"),
    [("bernoulli", 400, 2.45), ("bernoulli", 3200, 2.29), ("poisson", 400, 2.25), ("poisson", 3200, 2.29)],
)
def test_aic_without_signal_matches_reference_runs(distribution, n, reference):
    values = run(20_000, distribution, n=n)
    assert_mean(values["excess_optimism"], reference, target_se=0.03, sees=0.25)
    if n == 3200:
        assert 2 * nested_null_means(5).edf == pytest.approx(2.2805, abs=5e-5)
        assert_mean(values["excess_optimism"], 2.2805, sees=0.2)
        assert_mean(values["tuning"], nested_null_means(5).df_naive, sees=0.04)


@pytest.mark.parametrize(
    ("measure", "least", "most"), [("deviance", 0, 0.05), ("squared", 0, 0.05), ("zero_one", -0.05, 0.05)]
)
def test_the_estimate_for_a_fixed_logistic_model_is_within_a_few_percent(measure, least, most):
    values = run(80_000, measure=measure, n=400, p=4, signal="constant", amplitude=2)
    shortfall = values["excess_optimism_fixed"] / values["optimism_estimate"].mean()
    assert least + 4 * stats.sem(shortfall) < shortfall.mean() < most - 4 * stats.sem(shortfall)


@pytest.mark.parametrize(("distribution", "measure"), PAIRS)
@pytest.mark.parametrize("n", [15, 60])
def test_the_covariance_term_has_the_mean_of_the_observed_optimism(distribution, measure, n):
    values = run(60_000, distribution, measure=measure, n=n, p=3, signal="weak_sparsity", amplitude=0.7)
    gap = values["excess_optimism"] - values["excess_optimism_observed"]
    assert_mean(gap, 0, sees=0.1 * values["optimism"].mean())


def test_means_match_a_sum_over_every_possible_response():
    n, x = 7, design_matrix(7, 1, 0)
    truth, designs = special.expit(1.5 * x[:, 0]), (np.ones((n, 1)), np.column_stack([np.ones(n), x]))
    expected = np.zeros(4)
    for y in map(np.array, itertools.product([0.0, 1.0], repeat=n)):
        fits = np.array([plain_fit("bernoulli", design, y) for design in designs])
        k = np.argmin(2 * (np.logaddexp(0, fits) - y * fits).sum(axis=1) + [2, 4])
        excess = 2 * fits @ (y - truth) - [2, 4]
        expected += np.where(y, truth, 1 - truth).prod() * np.array([k, *excess[[k, 1]], np.abs(fits[k]).max() == 10])
    values = run(200_000, n=n, p=1, signal="constant", amplitude=1.5)
    for name, target in zip(["tuning", "excess_optimism", "excess_optimism_fixed", "separated"], expected, strict=True):
        assert_mean(values[name], target, sees=0.05 * target)


def test_the_bootstrap_matches_a_sum_over_every_possible_response():
    n, x = 6, design_matrix(6, 1, 0)
    designs = np.ones((n, 1)), np.column_stack([np.ones(n), x])
    y = np.array(list(itertools.product([0.0, 1.0], repeat=n)))
    fits = np.array([[plain_fit("bernoulli", design, row) for design in designs] for row in y])
    sizes = (2 * (np.logaddexp(0, fits) - y[:, None] * fits).sum(axis=2) + [2, 4]).argmin(axis=1)
    chosen, expected = fits[np.arange(len(y)), sizes], np.zeros(3)
    for means in special.expit(chosen):
        optimism = 2 * (chosen * (y - means)).sum(axis=1)
        terms = [optimism, optimism - 2 * (sizes + 1), 2 * (fits[:, 0] * (y - means)).sum(axis=1) - 2]
        expected += terms @ np.where(y, means, 1 - means).prod(axis=1) / len(y)
    values = run(40_000, n=n, p=1, bootstrap_draws=21)
    names = ["optimism_bootstrap", "excess_optimism_bootstrap", "excess_optimism_fixed_bootstrap"]
    for name, target in zip(names, expected, strict=True):
        assert_mean(values[name], target, sees=0.2)


@pytest.mark.parametrize(("distribution", "measure"), PAIRS)
@pytest.mark.parametrize(("n", "draws"), [(14, 1), (14, 37), (1500, 50)])
def test_values_do_not_depend_on_the_cut(distribution, measure, n, draws):
    given = {"measure": measure, "n": n, "p": 3, "signal": "constant", "bootstrap_draws": draws}
    whole = run(35, distribution, **given)
    parts = [run(stop - start, distribution, start=start, **given) for start, stop in [(0, 1), (1, 20), (20, 35)]]
    assert set(whole) == set(VARIABLES)
    for name, values in whole.items():
        assert np.isfinite(values).all()
        assert np.array_equal(values, np.concatenate([part[name] for part in parts])), name


def test_methods_share_their_data_and_seeds_do_not():
    plain = run(200, n=50)
    for name, values in run(200, n=50, bootstrap_draws=3).items():
        assert np.array_equal(values, plain.get(name, values))
    assert np.array_equal(run(200, n=50, fixed_size=5)["train_error"], plain["train_error"])
    assert not np.array_equal(run(200, n=50, seed=1)["train_error"], plain["train_error"])
    squared = run(200, n=50, measure="squared")
    both = (plain["tuning"] == 0) & (squared["tuning"] == 0)
    share = 0.5 - np.sqrt(np.maximum(0.25 - squared["train_error"][both] / 50, 0))
    assert both.sum() > 100
    assert plain["train_error"][both] == pytest.approx(100 * (special.entr(share) + special.entr(1 - share)))


@pytest.mark.parametrize("distribution", ["bernoulli", "poisson"])
def test_every_fit_converges_on_hard_problems(distribution):
    rng = np.random.default_rng(0)
    for _ in range(40):
        p, amplitude = (
            int(rng.choice([1, 3, 8, 20, 40])),
            rng.choice([0, 1, 2.5] if distribution == "poisson" else [0, 3, 100]),
        )
        given = {"n": p + int(rng.choice([2, 5, 20, 80])), "p": p, "amplitude": float(amplitude)}
        values = run(32, distribution, measure="squared", signal="weak_sparsity", bootstrap_draws=16, **given)
        assert np.isfinite(list(values.values())).all()


@pytest.mark.parametrize(
    ("given", "keys"),
    [
        ({"distribution": "poisson", "measure": "zero_one"}, {"distribution", "measure"}),
        ({"n": 6}, {"n", "p"}),
        ({"n": 100_000, "p": 100}, {"n", "p"}),
        ({"fixed_size": 6}, {"fixed_size", "p"}),
        ({"signal": "strong_sparsity", "p": 2}, {"signal", "p"}),
        ({"distribution": "poisson", "signal": "constant", "amplitude": 8}, {"distribution", "amplitude"}),
    ],
)
def test_combinations_without_meaning_are_refused(given, keys):
    with pytest.raises(ParameterError) as caught:
        run(1, **({"n": 100} | given))
    assert keys <= set(caught.value.keys)
