import itertools
import math

import numpy as np
import pytest

from sure_dist.errors import InputError
from sure_dist.inputs.files import Files
from sure_dist.studies.thresholding import Thresholding
from sure_dist.thresholding import RULES, VARIANCES, ThresholdingLaw, fit_thresholded
from tests.simulate import assert_mean, make_cell, simulate, theory

SLIDES = {"n": 40, "k": 35, "theta": 0.16, "eta": 0.05}
SCALED = {"n": 12, "k": 11, "theta": -0.9, "sigma": 1.5, "xi": 1.7, "eta": 0.4, "alpha": 0.8}
HUGE = {"n": 10**12, "k": 10**9, "theta": 1e-3, "eta": 1e-3}
ESTIMATORS = list(itertools.product(RULES, VARIANCES))
HARD = {"rule": "hard", "variance": "unknown"}


def run(replications, **given):
    return simulate(replications, "thresholding", **given)


def band(count, level=1e-4):
    """Dvoretzky, Kiefer and Wolfowitz's bound on the distance between an empirical cdf and the true one."""
    return math.sqrt(math.log(2 / level) / (2 * count))


def empirical_cdf(values, x):
    return np.searchsorted(np.sort(values), x, side="right") / len(values)


@pytest.fixture
def design(tmp_path):
    rng = np.random.default_rng(0)
    x = (rng.normal(size=(9, 5)) + 1.5 * rng.normal(size=(9, 1))) * [1, 3, 0.5, 1, 2]
    np.savetxt(tmp_path / "x.csv", x, delimiter=",")
    return x


@pytest.mark.parametrize(("rule", "variance"), ESTIMATORS)
@pytest.mark.parametrize("cell", [SLIDES, SCALED, HUGE], ids=["slides", "scaled", "huge"])
def test_simulation_follows_the_exact_law(rule, variance, cell):
    values, law = run(400_000, rule=rule, variance=variance, **cell), ThresholdingLaw(rule, variance, **cell)
    errors = values["scaled_error"]
    np.testing.assert_array_equal(errors == law.atom, values["deleted"])
    x = np.append(errors[:20_000], [law.atom, np.nextafter(law.atom, -np.inf)])
    assert np.abs(empirical_cdf(errors, x) - law.cdf(x)).max() < band(len(errors))

    exact = theory("thresholding", rule=rule, variance=variance, **cell).exact
    assert set(exact) == set(values) == set(Thresholding.variables)
    for name, column in values.items():
        assert_mean(column, exact[name], sees=0.01 * np.sqrt(np.mean(column**2)))


def test_the_shortcut_matches_full_regressions_on_a_correlated_design(tmp_path, design):
    rng, theta, count = np.random.default_rng(1), np.array([1.0, -2.0, 3.0, 0.0, 0.5]), 10_000
    responses = design @ theta + 2.0 * rng.normal(size=(count, 9))
    fits = [fit_thresholded(design, y, eta=0.5, sigma=2.0) for y in responses]
    cell = {"design_file": "x.csv", "coordinate": 3, "theta": 3.0, "sigma": 2.0, "eta": 0.5, "folder": tmp_path}
    for rule, variance in ESTIMATORS:
        full = np.array([fit[rule, variance].coefficients[2] for fit in fits])
        short = run(1_000_000, rule=rule, variance=variance, **cell)["estimate"]
        x = np.append(full, -1e-300)
        assert np.abs(empirical_cdf(full, x) - empirical_cdf(short, x)).max() < band(count) + band(len(short))
        exact = theory("thresholding", rule=rule, variance=variance, **cell).exact
        assert 0.2 < exact["deleted"] < 0.8
        assert_mean(full == 0, exact["deleted"], sees=0.025)
        assert_mean((full - 3) ** 2, exact["squared_error"], sees=0.07 * exact["squared_error"])


def test_the_six_estimators_see_the_same_draws():
    least_squares = run(2000, rule="hard", variance="known", **SCALED | {"eta": 1e-12, "alpha": 5.0})["estimate"]
    for variance in VARIANCES:
        hard, soft, adaptive = (run(2000, rule=rule, variance=variance, **SCALED)["estimate"] for rule in RULES)
        kept = hard != 0
        assert 500 < kept.sum() < 1500
        np.testing.assert_array_equal(hard[kept], least_squares[kept])
        np.testing.assert_array_equal(soft != 0, kept)
        np.testing.assert_allclose(adaptive[kept], hard[kept] - (hard - soft)[kept] ** 2 / hard[kept])


def test_values_depend_on_the_seed_but_not_on_the_cut():
    whole, part = run(100, **HARD, **SCALED), run(37, start=21, **HARD, **SCALED)
    for name, column in whole.items():
        np.testing.assert_array_equal(part[name], column[21:58])
    assert not np.array_equal(run(100, seed=1, **HARD, **SCALED)["estimate"], whole["estimate"])


def test_a_design_is_keyed_by_its_numbers(tmp_path, design):
    np.savetxt(tmp_path / "same.csv", design, delimiter=",", header="a,b,c,d,e", comments="")
    cell = HARD | {"coordinate": 2, "theta": 1.0, "eta": 0.2, "folder": tmp_path}
    first, second = run(50, design_file="x.csv", **cell), run(50, design_file="same.csv", n=9, **cell)
    np.testing.assert_array_equal(first["estimate"], second["estimate"])


def test_what_a_design_implies_rebuilds_the_law(tmp_path, design):
    study = Thresholding(Files(tmp_path))
    cell = make_cell(study, design_file="x.csv", coordinate=2, theta=1.0, eta=0.2, **HARD)
    xi = math.sqrt(9 * np.linalg.inv(design.T @ design)[1, 1])
    assert study.implied(cell) == pytest.approx({"n": 9, "k": 5, "xi": xi, "alpha": 3 / xi})
    law = ThresholdingLaw.from_parameters(cell | study.implied(cell))
    assert law.mean() == study.theory(cell).exact["scaled_error"]


@pytest.mark.parametrize("k", [{}, {"k": 40}])
def test_known_variance_needs_no_residual(k):
    values = run(100_000, rule="soft", variance="known", n=40, theta=0.16, eta=0.05, **k)
    assert_mean(values["deleted"], 0.1512448365, sees=0.005)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"k": 41}, "k > n"),
        ({"k": 41, "variance": "known"}, "k > n"),
        ({"k": 40}, "k = n"),
        ({"k": None}, "k is missing"),
        ({"n": None}, "n is missing"),
        ({"eta": 0}, "greater than 0"),
        ({"xi": -1}, "greater than 0"),
        ({"theta": 1e30}, "lost in rounding"),
        ({"coordinate": 1}, "design_file, which is missing"),
    ],
)
def test_bad_cells_are_refused(change, message):
    given = {name: value for name, value in (HARD | SLIDES | change).items() if value is not None}
    with pytest.raises(InputError, match=message):
        make_cell(Thresholding(Files()), **given)


@pytest.mark.parametrize(
    ("edit", "given", "message"),
    [
        (lambda x: x[:, [0, 1, 2, 1]], {"coordinate": 1}, r"x.csv is rank-deficient.*\(2, 4\)"),
        (lambda x: x.T, {"coordinate": 1}, "k > n"),
        (lambda x: x[:5], {"coordinate": 1}, "k = n"),
        (lambda x: x, {}, "Set coordinate .* from 1 to 5"),
        (lambda x: x, {"coordinate": 6}, "from 1 to 5"),
        (lambda x: x, {"coordinate": 1, "n": 10}, "Leave n out"),
        (lambda x: x, {"coordinate": 1, "xi": 2}, "Leave xi out"),
    ],
)
def test_bad_designs_are_refused(tmp_path, design, edit, given, message):
    np.savetxt(tmp_path / "x.csv", edit(design), delimiter=",")
    with pytest.raises(InputError, match=message):
        make_cell(Thresholding(Files(tmp_path)), design_file="x.csv", theta=1, eta=0.2, **HARD, **given)
