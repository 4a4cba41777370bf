"""A user's family gets the right numbers."""

import numpy as np
import pytest

from sure_dist.numerics.sampling import Noise
from tests.families.user_families import ROOT, family, mine
from tests.simulate import assert_mean, simulate

TUNED = ("sure_min", "train_error", "test_error", "loss", "df_naive", "edf_plain", "edf_observed")


def assert_same(found, expected, names, tolerance, sigma=1.0):
    for name in names:
        unit = sigma**2 if name.startswith(("loss", "sure", "error")) or name.endswith("error") else 1
        np.testing.assert_allclose(found[name] / unit, expected[name] / unit, 1e-6, tolerance, err_msg=name)


@pytest.mark.parametrize(
    ("name", "given"),
    [
        *[(name, {}) for name in ("Shrinkage", "Share", "NanAtInfinity", "Tiny", "WholeLine")],
        ("Shrinkage", {"n": 1}),
        ("Shrinkage", {"n": 3000, "signal": "zero"}),
        ("Shrinkage", {"sigma": 1e-30, "amplitude": 1e-30}),
        ("Shrinkage", {"amplitude": 300}),
        ("Shrinkage", {"sigma_ratio": 10, "noise": "student_t", "amplitude": 8}),
    ],
)
def test_a_copy_of_shrinkage_agrees_with_the_built_in_one(name, given):
    given = {"n": 12, "signal": "weak_sparsity", "amplitude": 2, "sigma": 2.0} | given
    found, expected = mine(name, 300, **given), simulate(300, family="shrinkage", **given)
    np.testing.assert_allclose(found.pop("df_shortfall"), 0, atol=1e-6)
    assert found.keys() == expected.keys()
    assert_same(found, expected, found.keys() - {"tuning"}, 5e-3 if name == "WholeLine" else 3e-4, given["sigma"])
    if name in ("Shrinkage", "NanAtInfinity"):
        np.testing.assert_array_equal(np.isinf(found["tuning"]), np.isinf(expected["tuning"]))
        np.testing.assert_allclose(1 / (1 + found["tuning"]), 1 / (1 + expected["tuning"]), atol=1e-6)


@pytest.mark.parametrize(("name", "built_in"), [("Soft", "soft_threshold"), ("Garrote", "garrote")])
@pytest.mark.parametrize(("n", "signal"), [(3, "zero"), (40, "weak_sparsity"), (150, "constant")])
def test_the_search_finds_the_exact_minimum_of_a_sawtooth(name, built_in, n, signal):
    given = {"n": n, "signal": signal, "sigma": 2.0}
    found, expected = mine(name, 200, **given), simulate(200, family=built_in, **given)
    assert_same(found, expected, [*TUNED, "tuning"], 1e-6, 2.0)
    assert "edf_stein" not in found


@pytest.mark.parametrize(
    ("name", "built_in", "given"),
    [
        ("Ridge", "ridge", {"design": "orthogonal", "p": 10, "condition": 100, "signal": "zero"}),
        ("Ridge", "ridge", {"design": "orthogonal", "p": 10, "condition": 1e6, "amplitude": 0.1}),
        ("Ridge", "ridge", {"design": "gaussian", "p": 30, "correlation": 0.9, "sigma_ratio": 4}),
        ("Heteroskedastic", "heteroskedastic_shrinkage", {"sigma_ratio": 100}),
        ("Nested", "nested_subsets", {"design": "gaussian", "p": 8}),
    ],
)
def test_designs_unequal_variances_and_several_minima(name, built_in, given):
    given = {"n": 20, "signal": "weak_sparsity", "sigma": 0.5} | given
    found, expected = mine(name, 3000, **given), simulate(3000, family=built_in, **given)
    assert_same(found, expected, TUNED, 1e-3, 0.5)
    np.testing.assert_allclose(found["tuning"], expected["tuning"], rtol=1e-2, atol=1e-6)
    assert abs(np.mean(found["loss_oracle"] - expected["loss_oracle"])) < 0.005 * 0.5**2
    if name != "Nested":
        np.testing.assert_allclose(found["edf_stein"], expected["edf_stein"], rtol=2e-3, atol=1e-4)


def test_the_stein_term_of_a_nonlinear_family_is_the_divergence_less_df():
    mean, step = np.array([6.0, 3, 1, 0, 0, 0, 0, 0]), 1e-3
    tanh = family("Tanh", mean, sigma=3.0)
    y = mean + np.random.default_rng(0).standard_normal((40, 8))
    fit = tanh.tune(y)
    divergence = sum(
        (tanh.tune(y + step * unit).estimate - tanh.tune(y - step * unit).estimate) @ unit / (2 * step)
        for unit in np.eye(8)
    )
    assert np.median(divergence - fit.df) > 0.2
    np.testing.assert_allclose(tanh.stein(y, fit), divergence - fit.df, rtol=0.01, atol=0.005)


@pytest.mark.parametrize("noise", [Noise(), Noise("laplace"), Noise("student_t", 3)], ids=str)
def test_the_oracle_has_the_least_risk_under_the_actual_noise(noise):
    mean, rng = np.array([5.0, 5] + [0] * 38), np.random.default_rng(0)
    soft = family("Soft", mean)
    found = soft.domain.tuning(soft.oracle(mean, noise))[0]
    size = 400_000
    z = {
        "gaussian": rng.normal(size=size),
        "laplace": rng.laplace(0, 0.5**0.5, size),
        "student_t": rng.standard_t(3, size) / 3**0.5,
    }
    z = z[noise.name]

    def risk(t):
        return 2 * np.mean((z - np.clip(5 + z, -t, t)) ** 2) + 38 * np.mean((z - np.clip(z, -t, t)) ** 2)

    least = min(map(risk, np.linspace(1, 2.5, 31)))
    assert risk(found + 0.3) > least + 0.05, "too flat to see an error"
    assert risk(found) < least + 0.02


def test_the_data_do_not_swamp_a_perturbation_bootstrap_whose_df_falls_short():
    """Taking ⟨y, noise⟩ as the control variate would alone give a standard deviation of √(1000/0.1/20), or 22."""
    assert family("HardWithoutJumps", np.zeros(1000)).df_shortfall
    found = mine("HardWithoutJumps", 60, n=1000, signal="zero", bootstrap="perturbation", bootstrap_draws=20)
    assert found["edf_bootstrap"].std() < 13


@pytest.mark.parametrize("bootstrap", ["parametric", "perturbation", "residual"])
def test_the_bootstraps_agree_with_the_built_in_ones(bootstrap):
    given = {"n": 15, "signal": "weak_sparsity", "sigma": 1.5, "bootstrap": bootstrap, "bootstrap_draws": 60}
    found, expected = mine("Shrinkage", 600, **given), simulate(600, family="shrinkage", **given)
    assert_mean(found["edf_bootstrap"] - expected["edf_bootstrap"], 0, sees=0.1)
    assert_mean(found["df_bootstrap"] - expected["df_bootstrap"], 0, sees=0.15)


def test_the_example_family_is_shrinkage_in_one_dimension_fewer():
    from scipy.stats import chi2

    found = simulate(40_000, family="jobs/my_family.py:ShrinkToMean", folder=ROOT, n=11, signal="constant")
    for name in ("edf", "edf_stein"):
        assert_mean(found[name], 2 * 10 / 8 * chi2.sf(10, 8), sees=0.05)
