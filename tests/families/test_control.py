"""edf is right whatever a family calls df, and its control variate keeps the variance low."""

import numpy as np
import pytest
from scipy import stats

from sure_dist.families.control import LinearRule, linearise, linearise_each
from sure_dist.numerics.keys import stream_key
from sure_dist.numerics.sampling import Noise
from tests.families.user_families import mine
from tests.simulate import assert_mean, simulate

KEY = stream_key("test")


def search_df(mean, variance=1.0):
    """Of one coordinate of hard thresholding at √2: the jump times the density on both sides."""
    return 2**0.5 * stats.norm.pdf([2**0.5, -(2**0.5)], mean, variance**0.5).sum()


@pytest.mark.parametrize(("n", "amplitude"), [(10, 4), (100, 4.5), (10, 0)])
def test_a_naive_df_gives_the_search_df_even_if_jumps_are_rare(n, amplitude):
    found, target = mine("HardAtCp", 20_000, n=n, signal="constant", amplitude=amplitude), n * search_df(amplitude)
    for name in ("edf", "df_shortfall"):
        assert_mean(found[name], target, sees=0.25 * target)


def test_so_does_its_bootstrap():
    """Perturbed data are Gaussian about the true mean, with variance 1.5."""
    given = {"bootstrap": "perturbation", "bootstrap_scale": 0.5, "bootstrap_draws": 20}
    found = mine("HardAtCp", 1000, n=30, signal="constant", amplitude=4.5, **given)
    assert_mean(found["edf_bootstrap"], 30 * search_df(4.5, 1.5), sees=0.15)


@pytest.mark.parametrize("bootstrap", ["parametric", "residual"])
def test_a_forgotten_intercept_adds_one_to_edf_at_no_cost_in_variance(bootstrap):
    given = {"design": "gaussian", "n": 200, "p": 40, "signal": "constant", "amplitude": 3}
    given |= {"bootstrap": bootstrap, "bootstrap_draws": 4}
    found, counted = (mine(name, 100, **given) for name in ("RidgeWithIntercept", "RidgeWithCountedIntercept"))
    np.testing.assert_allclose(found["df_shortfall"], 1, atol=1e-6)
    for name in ("edf", "edf_bootstrap"):
        np.testing.assert_allclose(found[name] - counted[name], 1, atol=1e-2)
        assert found[name].std() < found["edf_plain"].std() / 15


@pytest.mark.parametrize("family", ["soft_threshold", "garrote"])
@pytest.mark.parametrize("noise", [{"noise": "laplace"}, {"noise": "student_t", "noise_df": 9}], ids=str)
def test_other_noise_leaves_edf_its_mean_and_takes_the_signal_out_of_its_variance(family, noise):
    found = simulate(100_000, family=family, n=20, signal="weak_sparsity", amplitude=3, **noise)
    assert_mean(found["edf"] - found["edf_plain"], 0, sees=0.15)
    strong = simulate(500, family=family, n=200, signal="weak_sparsity", amplitude=300, **noise)
    assert strong["edf"].std() < strong["edf_plain"].std() / 100
    assert "df_shortfall" not in simulate(1, family=family, n=20, signal="zero")


@pytest.mark.parametrize("noise", [Noise(), Noise("laplace"), Noise("student_t", 9)], ids=str)
@pytest.mark.parametrize("seed", range(3))
def test_any_linear_rule_has_a_term_of_mean_zero(noise, seed):
    rng = np.random.default_rng(seed)
    size, variance = rng.integers(2, 9), rng.uniform(0.1, 3, 1)
    directions = np.linalg.qr(rng.normal(size=(size, 2)))[0]
    rule = LinearRule(*rng.normal(size=(2, 1, size)), directions, rng.normal(size=(1, 2)))
    values = np.sqrt(variance) * noise.draw(KEY, np.arange(100_000), size, seed)
    assert_mean(rule.term(values[None], variance), 0, sees=0.15)


def matrices(size):
    rng, index = np.random.default_rng(size), np.arange(size)
    columns, shares = np.linalg.qr(rng.normal(size=(size, min(size, 20))))[0], rng.uniform(size=size)
    smoother = np.exp(-0.5 * (30 * (index - index[:, None]) / size) ** 2)
    return {
        "diagonal": np.diag(shares),
        "projection": columns @ columns.T,
        "towards the mean": np.diag(shares) + (1 - shares[:, None]) / size,
        "smoother": smoother / smoother.sum(axis=1, keepdims=True),
    }


@pytest.mark.parametrize("size", [3, 40, 700])
@pytest.mark.parametrize("kind", list(matrices(1)))
def test_a_linear_estimator_is_all_but_matched(kind, size):
    matrix, centre = matrices(size)[kind], np.linspace(-50, 80, size)
    noise = Noise().draw(KEY, np.arange(500), size)
    rule = linearise(lambda y: y @ matrix.T, centre)
    term = np.vecdot((centre + noise) @ matrix.T, noise) - np.trace(matrix)
    assert np.std(term - rule.term(noise[None], np.ones(1))) < 0.5

    # About another centre, with other noise, and shrunk further.
    variances = np.array([0.1])
    moved = linearise_each(lambda y: 0.5 * y @ matrix.T, -centre[None], variances, rule)
    term = np.vecdot((0.1**0.5 * noise - centre) @ matrix.T, noise) / 0.1**0.5 - np.trace(matrix)
    assert np.std(0.5 * term - moved.term(0.1**0.5 * noise[None], variances)) < 0.5


def test_rows_that_fail_are_passed_over():
    rule = linearise(lambda y: np.where(y[:, :1] < 1, y / 2, np.nan), np.zeros(5))
    np.testing.assert_allclose(rule.diagonal, 0.5)
    assert not linearise(lambda y: y * np.nan, np.ones(5)).diagonal.any()
