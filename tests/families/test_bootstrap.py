import numpy as np
import pytest
from scipy.stats import sem

from sure_dist.families.base import Draws
from sure_dist.families.bootstrap import gaussian_bootstrap, gaussian_draws, residual_bootstrap, scanned_draws
from sure_dist.families.resampling import gaussian_noise
from sure_dist.numerics.keys import stream_key
from tests.families.linear_references import make_family, tune_in_full
from tests.simulate import assert_mean, simulate

KEY = stream_key("bootstrap test")
X = np.random.default_rng(0).standard_normal((9, 4)) * [1, 3, 0.5, 10]
PROBLEMS = [
    ("shrinkage", {}),
    ("james_stein", {"x": X}),
    ("least_squares", {"x": X}),
    ("ridge", {"x": X}),
    ("heteroskedastic_shrinkage", {"sigmas": np.geomspace(1, 6, 9)}),
    ("nearest_neighbors", {"x": X}),
]


@pytest.mark.parametrize("kind", ["parametric", "perturbation", "residual", "residual in rows"])
@pytest.mark.parametrize(("name", "problem"), PROBLEMS, ids=[name for name, _ in PROBLEMS])
def test_each_bootstrap_agrees_with_a_plain_one(monkeypatch, name, problem, kind):
    if kind.endswith("in rows"):  # As for rows too long for tiles.
        monkeypatch.setattr("sure_dist.families.bootstrap.suits_tiles", lambda draws, width: False)
    family, rng = make_family(name, 9, **problem), np.random.default_rng(1)
    y = X @ [1, 0.3, 0, 0.1] + rng.standard_normal(9)
    if name == "nearest_neighbors":
        y /= 3  # Or it keeps the data as they are, and leaves no residuals.
    fitted = tune_in_full(family, y[None]).estimate[0]
    centre, variance = (y, 0.3) if kind == "perturbation" else (fitted, 1.0)
    noise = np.sqrt(variance) * rng.standard_normal((200_000, 9))
    centres, sampling = (
        np.tile(centre if family.basis is None else centre @ family.basis, (200, 1)),
        (KEY, np.arange(200), 500),
    )
    if kind.startswith("residual"):
        pool = y - fitted - np.mean(y - fitted)
        noise, variance = rng.choice(pool, noise.shape), pool.var()
        found = residual_bootstrap(family, centres, np.tile(y - fitted, (200, 1)), *sampling)
    else:
        found = gaussian_bootstrap(family, centres, variance, *sampling)

    fit = tune_in_full(family, centre + noise)
    # The centre is subtracted only to lower the variance: the noise has mean zero.
    terms = ((fit.estimate - centre) * noise).sum(axis=1) / variance - fit.df
    assert_mean(found.edf, terms.mean(), target_se=sem(terms), sees=0.08)
    if name == "least_squares":
        assert not found.edf.any()
        assert (found.df_naive == 4).all()
    else:
        assert_mean(found.df_naive, fit.df.mean(), target_se=sem(fit.df), sees=0.06)
        assert_mean((found.edf - found.edf.mean()) ** 2 - found.edf_se**2, 0, sees=0.6 * found.edf.var())


@pytest.mark.parametrize(("n", "count"), [(9, 11), (9, 9001), (999, 5), (4100, 11), (16_400, 70)])
def test_the_summaries_are_those_of_the_draws(n, count):
    family = make_family("heteroskedastic_shrinkage", n, sigmas=np.geomspace(1, 5, n))
    centres, replications = 3 * np.random.default_rng(2).standard_normal((3, n)), np.array([7, 2, 90])
    found = gaussian_bootstrap(family, centres, 1.0, KEY, replications, count)
    if n < 1000:
        draws = Draws(*scanned_draws(family, centres, np.ones(3), gaussian_noise(KEY, replications, 1.0, n), count))
    else:
        draws = gaussian_draws(family, centres, 1.0, KEY, replications, count)
    expected = [draws.edf.mean(axis=1), draws.df.mean(axis=1), sem(draws.edf, axis=1)]
    np.testing.assert_allclose([found.edf, found.df_naive, found.edf_se], expected)
    changed = draws.df[draws.df != 0]
    assert len(np.unique(changed)) == len(changed) > 2 * count


def test_one_draw_has_no_standard_error():
    found = gaussian_bootstrap(make_family("shrinkage", 3), np.ones((2, 3)), 1.0, KEY, np.arange(2), 1)
    assert np.isfinite(found.edf).all()
    assert np.isnan(found.edf_se).all()


def test_residuals_that_are_only_rounding_give_no_edf():
    family, rng = make_family("shrinkage", 5), np.random.default_rng(3)
    centres = 10 * rng.standard_normal((5, 5))
    residuals = np.array([0, 1, 1e-15, 1, 0])[:, None] * rng.standard_normal((5, 5))
    residuals[4] = 0.1
    found = residual_bootstrap(family, centres, residuals, KEY, np.arange(5), 20)
    np.testing.assert_array_equal(found.edf == 0, [True, False, True, False, True])
    np.testing.assert_array_equal(found.df_naive[::2], family.tune(centres).df[::2])
    alone = residual_bootstrap(family, centres[3:4], residuals[3:4], KEY, np.array([3]), 20)
    assert alone.edf[0] == found.edf[3]


def test_the_bootstrap_is_centred_on_the_known_mean():
    """Centred on the mean of its 200 draws, as in equation 65, it would give about -7.1 here."""
    values = simulate(500, family="shrinkage", n=2000, signal="constant", amplitude=2, bootstrap_draws=200)
    # The estimate is 0.8·Y, of mean square 3.2 where the truth has 4. So the bootstrap sees 2/4.2, and not 2/5.
    assert_mean(values["edf_bootstrap"], 2 / 4.2, sees=0.015)
    assert values["edf_bootstrap"].std() < 0.1


@pytest.mark.parametrize("bootstrap", ["perturbation", "residual"])
def test_a_rule_that_is_hardly_tuned_has_no_edf_at_any_noise_level(bootstrap):
    """Dividing by σ² rather than by the variance of the added noise would give nearly -n."""
    given = {"n": 39, "signal": "constant", "amplitude": 1000, "bootstrap": bootstrap, "bootstrap_draws": 50}
    values = simulate(20, family="shrinkage", **given)
    np.testing.assert_allclose(values["edf_bootstrap"], 0, atol=1e-3)
    np.testing.assert_allclose(values["df_bootstrap"], 39, atol=1e-3)


def test_the_residual_bootstrap_fails_without_a_design():
    """The targets are from a short independent simulation, whose error is allowed for."""
    given = {"family": "soft_threshold", "n": 200, "signal": "weak_sparsity"}
    assert_mean(simulate(40_000, **given)["edf"], 6.99, target_se=0.06, sees=0.3)
    for bootstrap, target in {"parametric": 5.50, "residual": -0.17}.items():
        values = simulate(2000, bootstrap=bootstrap, bootstrap_draws=20, **given)
        assert_mean(values["edf_bootstrap"], target, target_se=0.1, sees=0.7)
