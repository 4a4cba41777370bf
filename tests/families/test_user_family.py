"""A user's family gets the right numbers."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit

from sure_dist.families.base import Problem
from sure_dist.families.user.family import UserFamily
from sure_dist.families.user.jumps import find_jump
from sure_dist.families.user.sketch import Sketch
from sure_dist.families.user.survey import _levels, survey
from sure_dist.inputs.files import Files
from sure_dist.inputs.plugins import load_plugin
from sure_dist.inputs.promises import Breach
from sure_dist.numerics.sampling import Noise
from sure_dist.studies.excess_optimism.study import ExcessOptimism
from tests.simulate import assert_mean, make_cell, simulate

ROOT = Path(__file__).parents[2]
TUNED = ("sure_min", "train_error", "test_error", "loss", "df_naive", "edf_plain", "edf_observed")


def mine(name, replications, **given):
    return simulate(replications, family=f"tests/plugins/families.py:{name}", folder=ROOT, **given)


def family(name, mean, sigma=1.0):
    plugin = load_plugin(Files(ROOT), f"tests/plugins/families.py:{name}")
    return UserFamily(Problem(len(mean), sigma), plugin, lambda: mean)


def rows_given(monkeypatch, tuner, name):
    """A list that grows by the number of rows in each call of one of the user's methods."""
    rows, method = [], getattr(tuner.code.instance, name)
    monkeypatch.setattr(tuner.code.instance, name, lambda y, s: rows.append(len(y)) or method(y, s))
    return rows


def sure(y, fit):
    return ((y - fit.estimate) ** 2).sum(axis=1) + 2 * fit.df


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


def test_the_control_variate_is_off_where_its_mean_is_not_zero():
    given = {"n": 30, "signal": "weak_sparsity"}
    for name, noise, controlled in [("Soft", "gaussian", 1), ("Soft", "laplace", 0), ("Shrinkage", "laplace", 1)]:
        found = mine(name, 50, noise=noise, **given)
        assert found["edf_fixed"].all()
        np.testing.assert_array_equal(found["edf"], found["edf_plain"] - controlled * found["edf_fixed"])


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


SEVERAL_MINIMA = [
    ("Ridge", {"n": 20, "design": "orthogonal", "p": 10, "condition": 100, "signal": "zero"}),
    ("Ridge", {"n": 200, "design": "gaussian", "p": 40, "correlation": 0.9}),
    ("Heteroskedastic", {"n": 20, "sigma_ratio": 100}),
    ("Tanh", {"n": 400}),
]


def typical(name, given):
    """The family of a cell, and its mean."""
    study = ExcessOptimism(Files(ROOT))
    cell = make_cell(study, **{"family": f"tests/plugins/families.py:{name}", "signal": "weak_sparsity"} | given)
    return study.family(cell), study.model(cell).mean


@pytest.mark.parametrize(("name", "given"), SEVERAL_MINIMA)
@pytest.mark.parametrize(("signal", "degrees"), [(1, 1000), (0, 1000), (8, 1000), (1, 2)])
def test_predicted_curves_lead_to_the_same_minimum_even_on_unusual_data(name, given, signal, degrees):
    tuner, mean = typical(name, given)
    y = signal * mean + np.random.default_rng(0).standard_t(degrees, (40_000 // len(mean), len(mean)))
    assert tuner.sketch
    found = tuner.tune(y)
    tuner.sketch = None
    expected = tuner.tune(y)
    np.testing.assert_allclose(found.df, expected.df, atol=1e-3)
    np.testing.assert_allclose(found.estimate, expected.estimate, atol=1e-4)


@pytest.mark.parametrize(("name", "given"), SEVERAL_MINIMA[:3])
def test_a_row_is_tuned_alike_alone_and_among_others(name, given):
    tuner, mean = typical(name, given)
    y = mean + np.random.default_rng(0).standard_t(2, (60, len(mean)))
    np.testing.assert_allclose([tuner.tune(row[None]).df[0] for row in y], tuner.tune(y).df, atol=1e-7)


@pytest.mark.parametrize(("name", "given", "most"), [("Shrinkage", {"n": 1000}, 7), (*SEVERAL_MINIMA[1], 12)])
def test_a_smooth_family_is_called_only_a_few_times_for_each_data_set(monkeypatch, name, given, most):
    tuner, mean = typical(name, given)
    y = mean + np.random.default_rng(0).standard_normal((200, len(mean)))
    assert tuner.sketch
    rows = rows_given(monkeypatch, tuner, "estimate")
    tuner.stein(y, tuner.tune(y))
    assert len(y) < sum(rows) <= most * len(y)


@pytest.mark.parametrize(("name", "estimates", "dfs"), [("Tanh", 10, 7), ("SmoothHard", 13, 7.5)])
def test_probes_of_a_nonlinear_family_are_few_and_spare_its_df(monkeypatch, name, estimates, dfs):
    """Six calls of df are the least: the spare probe, three for the minimum and two for the Stein term.

    A row whose minimum is not far below an end takes one or two more, and a doubtful one about a hundred.
    """
    tuner, mean = typical(name, {"n": 1200})
    y = mean + np.random.default_rng(0).standard_normal((200, len(mean)))
    assert tuner.sketch
    rows = {method: rows_given(monkeypatch, tuner, method) for method in ("estimate", "df")}
    tuner.stein(y, tuner.tune(y))
    assert sum(rows["df"]) <= dfs * len(y)
    assert sum(rows["estimate"]) <= estimates * len(y)


@pytest.mark.parametrize(
    ("name", "given"),
    [
        ("Tanh", {"n": 300, "sigma": 2.5}),
        ("SmoothHard", {"n": 200, "signal": "strong_sparsity"}),
        ("GaussianFilter", {"n": 200, "signal": "strong_sparsity"}),
        ("Unrelated", {"n": 20}),
    ],
)
def test_no_value_of_a_fine_grid_beats_a_predicted_minimum(name, given):
    """The data are typical, and then those of a parametric and a perturbation bootstrap."""
    tuner, mean = typical(name, given)
    noise = np.random.default_rng(0).standard_normal((3, 100, len(mean)))
    y = mean + noise[0]
    y = np.vstack([y, tuner.tune(y).estimate + noise[1], y + 0.5 * noise[2]])
    on_grid = [tuner.domain.at(y * tuner.code.scale, position).sure for position in np.linspace(-8, 8, 300)]
    assert (sure(y, tuner.tune(y)) - np.min(on_grid, axis=0)).max() < 1e-6
    assert tuner.sketch.minimise(y, y * tuner.code.scale)[1].mean() < 0.1, "too many rows got the full search"


def test_a_doubtful_prediction_stands_if_the_full_search_does_worse(monkeypatch):
    tuner, mean = typical("Tanh", {"n": 400})
    y = mean + np.random.default_rng(0).standard_normal((20, len(mean)))
    expected, minimise = tuner.tune(y), Sketch.minimise
    monkeypatch.setattr(Sketch, "minimise", lambda *given: (minimise(*given)[0], np.ones(len(y), dtype=bool)))
    monkeypatch.setattr(tuner, "_search", lambda rows: np.full(len(rows), -2.0))
    np.testing.assert_array_equal(tuner.tune(y).estimate, expected.estimate)


def test_a_smooth_family_is_soon_seen_to_have_no_jump(monkeypatch):
    tuner, _ = typical("Tanh", {"n": 1000})
    y, domain, _, plan = tuner.pilot
    rows = rows_given(monkeypatch, tuner, "estimate")
    assert find_jump(partial(_levels, domain, y), 1, plan.knots, 1e-4, 1e-12) is None
    assert sum(rows) < 8 * len(plan.knots)


@pytest.mark.parametrize("at", np.linspace(-2.9, 3.3, 12))
def test_a_jump_barely_over_the_least_is_found_on_a_steep_slope(at):
    def measure(rows, positions):
        return (50 * positions.clip(-9, 9) + 1.1e-4 * (positions > at))[:, None]

    knots = np.array([-np.inf, *np.arange(-4, 4.1, 0.5), np.inf])
    assert find_jump(measure, 1, knots, 1e-4, 1e-12) == pytest.approx(at, abs=1e-11)


@pytest.mark.parametrize("height", [1e3, 1e6])
@pytest.mark.parametrize("jump", [-0.01, 3e-4, 0.01])
def test_a_small_jump_is_found_on_a_curved_slope(height, jump):
    def measure(at, rows, positions):
        return (height * expit(-positions) + jump * (positions > at))[:, None]

    knots = np.array([-np.inf, -4, -3.5, -3.4, -3.38, *np.arange(-3, 4.1, 0.5), np.inf])
    for at in np.linspace(-5.9, 6.3, 30):
        assert find_jump(partial(measure, at), 1, knots, 1e-4, 1e-12) == pytest.approx(at, abs=1e-11)


@pytest.mark.parametrize("n", [5, 20, 100, 1000])
@pytest.mark.parametrize("signal", ["zero", "weak_sparsity", "constant"])
def test_a_small_jump_in_df_breaks_the_promise_to_be_smooth(n, signal):
    tuner, mean = typical("SmallJump", {"n": n, "signal": signal})
    with pytest.raises(Breach, match=r"jumps as s changes, as at s = 1\.37"):
        tuner.tune(mean[None])


def test_a_call_copies_no_fresh_estimate_and_leaves_numpy_as_it_was(monkeypatch):
    tuner, addresses, before = family("Shrinkage", np.zeros(600)), [], np.getbufsize()

    def estimate(y, s):
        addresses.append((found := y / (1 + s)).ctypes.data)
        return found

    monkeypatch.setattr(tuner.code.instance, "estimate", estimate)
    assert [tuner.code(np.ones((2, 600)), np.ones((2, 1))).estimate.ctypes.data] == addresses
    assert np.getbufsize() == before


def test_where_sure_is_level_the_lowest_s_wins():
    """Far from zero, this rule changes no value until s is large."""
    tuner, mean = typical("SmoothHard", {"n": 30, "signal": "constant", "amplitude": 3})
    y = mean + np.random.default_rng(0).standard_normal((300, len(mean)))
    assert tuner.sketch
    fit = tuner.tune(y)
    unchanged = (fit.estimate == y).all(axis=1)
    assert unchanged.sum() > 100
    assert not fit.tuning[unchanged].any()


@pytest.mark.parametrize("predicted", [True, False])
def test_a_rare_dip_next_to_an_end_is_found(predicted):
    tuner, mean = typical("SmoothHard", {"n": 30, "signal": "constant", "amplitude": 3})
    if not predicted:
        tuner.sketch = None
    y, rule = mean + np.random.default_rng(0).standard_normal((3000, len(mean))), tuner.code.instance
    on_grid = [((y - rule.estimate(y, s)) ** 2).sum(axis=1) + 2 * rule.df(y, s) for s in np.geomspace(1e-6, 100, 200)]
    fit = tuner.tune(y)
    assert (((y - fit.estimate) ** 2).sum(axis=1) + 2 * fit.df - np.min(on_grid, axis=0)).max() < 0.005


def assert_no_deeper_dip(tuner, y):
    on_grid = [tuner.domain.at(y, position).sure for position in np.linspace(-14, 14, 500)]
    assert (sure(y, tuner.tune(y)) - np.min(on_grid, axis=0)).max() < 0.005


def with_small_values(mean, rows):
    """Data in which up to four values are of any size from 0.002 to 1.6."""
    rng = np.random.default_rng(0)
    y = mean + rng.standard_normal((rows, len(mean)))
    y[:, :4] = np.where(rng.random((rows, 4)) < 0.6, np.exp(rng.uniform(-6, 0.5, (rows, 4))), y[:, :4])
    return y


@pytest.mark.parametrize("name", ["SmoothHard", "Sharper", "Mirrored", "Rational"])
def test_dips_beyond_the_knots_are_found(name):
    """Typical data have no value near 0, so the knots stop long before these dips."""
    tuner, mean = typical(name, {"n": 40, "signal": "constant", "amplitude": 5})
    assert_no_deeper_dip(tuner, with_small_values(mean, 1000))


def test_dips_between_the_knots_are_found():
    tuner, mean = typical("Sharper", {"n": 20, "signal": "zero"})
    assert_no_deeper_dip(tuner, np.random.default_rng(0).standard_normal((4000, len(mean))))


def test_a_dip_is_found_where_df_is_monotone_only_for_typical_data():
    tuner, mean = typical("Spike", {"n": 20, "signal": "zero"})
    assert tuner.pilot.plan.monotone
    assert_no_deeper_dip(tuner, np.random.default_rng(0).standard_t(2, (1000, len(mean))))


def test_the_stein_term_is_right_in_a_dip_far_beyond_the_knots():
    tuner, mean = typical("SmoothHard", {"n": 8, "signal": "constant", "amplitude": 40})
    y, step = np.tile(mean, (3, 1)), 1e-3
    y[:, 0], y[:, 1] = [0.03, 0.1, 0.3], 2
    fit = tuner.tune(y)
    assert (fit.detail.positions < tuner.pilot.plan.knots[1] - 2).all()
    divergence = sum(
        (tuner.tune(y + step * unit).estimate - tuner.tune(y - step * unit).estimate) @ unit / (2 * step)
        for unit in np.eye(8)
    )
    np.testing.assert_allclose(tuner.stein(y, fit), divergence - fit.df, rtol=0.02)


@pytest.mark.parametrize("predicted", [True, False])
def test_a_dip_at_the_edge_of_a_level_end_is_found(predicted):
    """While the weight w of the first value is all that counts, SURE is least at w = 1 - 1/y², where edf is 2/y²."""
    tuner, first = family("GaussianFilter", np.zeros(3)), 1 + np.geomspace(1e-4, 0.03, 40)
    if not predicted:
        tuner.sketch = None
    y = np.column_stack([first, np.ones((40, 2))])
    fit = tuner.tune(y)
    np.testing.assert_allclose(fit.df, 1 - 1 / first**2, rtol=0.01)
    np.testing.assert_allclose(tuner.stein(y, fit), 2 / first**2, rtol=0.02)


@pytest.mark.parametrize("smooth", [True, False])
def test_long_rows_are_surveyed_as_closely_as_short_ones(smooth):
    """A family may turn on only a few values of a row, however long that is."""
    y, domain, *_ = family("SoftLeading", np.zeros(3000)).pilot
    assert len(y) == len(family("SoftLeading", np.zeros(10)).pilot.y)
    y[:, :5] = 0
    y[3, 0] = 2
    assert survey(domain, y, smooth).jump is not None


@pytest.mark.parametrize(("n", "signal"), [(5, "zero"), (30, "weak_sparsity"), (300, "strong_sparsity")])
def test_minima_between_kinks_are_found(n, signal):
    """Between two kinks SURE is a parabola in s, so its least value is known exactly."""
    tuner, mean = typical("Pinsker", {"n": n, "signal": signal})
    y, index = mean + np.random.default_rng(0).standard_normal((500, n)), np.arange(1, n + 1)
    bend, slope = np.cumsum((index * y) ** 2, axis=1), np.cumsum(index)
    s = np.clip(slope / bend, np.append(1 / index[1:], 0), 1 / index)
    dropped = (y**2).sum(axis=1, keepdims=True) - np.cumsum(y**2, axis=1)
    least = (bend * s**2 + dropped + 2 * (index - s * slope)).min(axis=1)
    fit = tuner.tune(y)
    np.testing.assert_allclose(((y - fit.estimate) ** 2).sum(axis=1) + 2 * fit.df, least, rtol=0, atol=1e-5)


@pytest.mark.parametrize("name", ["Shrinkage", "Tanh", "SmoothHard"])
def test_a_smooth_family_that_does_not_say_so_shows_no_kink(name):
    y, domain, *_ = typical(name, {"n": 200, "signal": "weak_sparsity"})[0].pilot
    assert not survey(domain, y, smooth=False).rough
