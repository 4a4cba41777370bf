"""The search over a user's family finds the global minimum, from few calls."""

from functools import partial

import numpy as np
import pytest
from scipy.special import expit

from sure_dist.families.user.jumps import find_jump
from sure_dist.families.user.sketch import Sketch
from sure_dist.families.user.survey import _levels, survey
from sure_dist.inputs.files import Files
from sure_dist.plugins.promises import Breach
from sure_dist.studies.excess_optimism.study import ExcessOptimism
from tests.families.user_families import ROOT, family, rows_given, sure
from tests.simulate import make_cell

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
