import numpy as np
import pytest
from scipy import stats

from sure_dist.families.base import Draws
from sure_dist.families.bootstrap import gaussian_draws
from sure_dist.numerics.keys import stream_key
from sure_dist.numerics.sampling import GAUSSIAN
from tests.families.linear_references import assert_same_law, awkward_designs, best_hat, make_family, tune_in_full
from tests.simulate import assert_mean, simulate

DESIGNS = {"none": None} | awkward_designs(np.random.default_rng(0))


def projection(x):
    return np.eye(12) if x is None else x @ np.linalg.pinv(x, rtol=1e-10)


@pytest.mark.parametrize("design", DESIGNS)
def test_shrinkage_minimises_sure(design):
    hat = projection(DESIGNS[design])
    y = np.random.default_rng(1).standard_normal((8, 12)) * np.geomspace(0.3, 5, 8)[:, None]
    fit = tune_in_full(make_family("shrinkage", 12, DESIGNS[design]), y)
    s, sure = np.array([best_hat(lambda s: hat / (1 + s), row) for row in y]).T
    assert np.isinf(s).any()
    assert np.isfinite(s).any()
    np.testing.assert_allclose(fit.tuning, s, rtol=1e-5)
    np.testing.assert_allclose(((y - fit.estimate) ** 2).sum(axis=1) + 2 * fit.df, sure, rtol=1e-11)


@pytest.mark.parametrize("design", DESIGNS)
def test_the_comparators_follow_their_formulas(design):
    hat = projection(DESIGNS[design])
    rank = round(np.trace(hat))
    y = np.random.default_rng(2).standard_normal((20, 12)) * np.geomspace(0.1, 5, 20)[:, None]
    stein = np.maximum(1 - max(rank - 2, 0) / ((y @ hat) ** 2).sum(axis=1), 0)
    for name, factor in {"james_stein": stein, "least_squares": np.ones(20)}.items():
        fit = tune_in_full(make_family(name, 12, DESIGNS[design]), y)
        np.testing.assert_allclose(fit.estimate, factor[:, None] * (y @ hat), atol=1e-12)
        np.testing.assert_allclose(fit.df, rank * factor, atol=1e-12)


@pytest.mark.parametrize("scales", [[1, 1e-14, 1e14], [1e-200, 1, 1e200]])
def test_the_rank_ignores_the_units_of_columns(scales):
    x = np.random.default_rng(3).standard_normal((9, 3))
    basis = make_family("shrinkage", 9, x * scales).basis
    np.testing.assert_allclose(basis @ basis.T, x @ np.linalg.pinv(x), atol=1e-13)


def test_the_oracle_has_the_risk_of_its_formula():
    # r = 10 and |θ|² = 40, so the risk is rσ²·40/(rσ² + 40).
    values = simulate(50_000, family="shrinkage", n=10, signal="constant", amplitude=2, sigma=1.5)
    assert_mean(values["loss_oracle"], 22.5 * 40 / 62.5, sees=0.2)
    assert make_family("shrinkage", 10).oracle(np.full(10, 2.0), GAUSSIAN) == pytest.approx(0.8)


@pytest.mark.parametrize(
    ("rank", "design"), [(3, {"n": 3}), (10, {"n": 10}), (7, {"n": 30, "p": 7}), (6, {"n": 6, "p": 9})]
)
def test_edf_without_signal_has_its_closed_form(rank, design):
    design = design | ({"design": "gaussian"} if "p" in design else {})
    values = simulate(200_000, family="shrinkage", signal="zero", **design)
    exact = 2 * rank / (rank - 2) * stats.chi2.sf(rank, rank - 2)
    assert_mean(values["edf"], exact, sees=0.03)
    assert_mean(values["edf_stein"], exact, sees=0.01)
    assert 0 <= values["edf_stein"].min() <= values["edf_stein"].max() <= 2
    assert not values["edf_stein"][np.isinf(values["tuning"])].any()


def test_the_control_variate_removes_nearly_all_the_noise():
    values = simulate(2000, family="shrinkage", n=5000, signal="constant", amplitude=2)
    # The standard error of a standard deviation from 2000 draws is 1.6% for a normal, and 4% for a χ²₁.
    assert values["edf_plain"].std() == pytest.approx(137, rel=0.07)
    assert values["edf"].std() == pytest.approx(0.60, rel=0.16)
    assert_mean(values["edf"], 0.4, sees=0.06)


def is_positive(values):
    return np.mean(values) > 4 * stats.sem(values)


def paired(n, amplitude):
    names = ("james_stein", "shrinkage", "least_squares")
    return (simulate(100_000, family=name, n=n, signal="constant", amplitude=amplitude) for name in names)


@pytest.mark.parametrize("amplitude", [0, 0.5, 2])
@pytest.mark.parametrize("n", [5, 40])
def test_shrinkage_beats_least_squares_and_stays_near_its_oracle(n, amplitude):
    stein, tuned, plain = paired(n, amplitude)
    assert is_positive(plain["loss"] - tuned["loss"])
    assert is_positive(4 - tuned["excess_risk"])
    assert is_positive(2 - stein["excess_risk"])
    assert not plain["edf"].any()


@pytest.mark.parametrize("n", [5, 40])
def test_james_stein_beats_tuned_shrinkage_only_away_from_zero(n):
    stein, tuned, _ = paired(n, amplitude=2)
    assert is_positive(tuned["loss"] - stein["loss"])
    # With no signal, whichever shrinks more has the smaller loss on every data set.
    stein, tuned, _ = paired(n, amplitude=0)
    assert (tuned["loss"] <= stein["loss"]).all()
    assert is_positive(stein["loss"] - tuned["loss"])


def centres_of(n):
    sparse = np.zeros(n)
    sparse[0] = 3
    return {"zero": np.zeros(n), "sparse": sparse, "dense": np.linspace(2, -1, n)}


@pytest.mark.parametrize("centre", ["zero", "sparse", "dense"])
@pytest.mark.parametrize(
    ("name", "n", "variance"),
    [
        *[("shrinkage", n, 1.0) for n in (1, 2, 3, 10, 33, 34, 301)],
        ("shrinkage", 5000, 1.0),
        ("shrinkage", 7, 0.6),
        ("james_stein", 6, 1.0),
        ("james_stein", 2, 1.0),
        ("least_squares", 4, 0.3),
        ("ridge", 9, 1.0),
        ("heteroskedastic_shrinkage", 9, 0.8),
    ],
)
def test_the_shortcut_has_the_law_of_plain_draws(name, n, variance, centre):
    family, centres = make_family(name, n, sigma=3.0), np.tile(centres_of(n)[centre], (4, 1))
    draws = 1001 if n > 1000 else 10_001
    assert n < 9 or family.which_shortcut(centres, draws).all()
    short = family.shortcut(centres, variance, stream_key("short"), np.arange(4), draws)
    plain = gaussian_draws(family, centres, variance, stream_key("plain"), np.arange(4), draws)
    eigenvalue = 1 / 9 if name == "heteroskedastic_shrinkage" else 1
    for first, second, unit in zip(short, plain, (eigenvalue, 1, 1), strict=True):
        assert_same_law(first * unit, second)
    np.testing.assert_allclose(short.sums(), Draws(*short).sums(), atol=1e-7)
