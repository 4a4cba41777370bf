import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from scipy import integrate, optimize, stats

from sure_dist.errors import InputError
from sure_dist.families.thresholded import apply_rule
from sure_dist.theory.threshold_risk import threshold_risk
from sure_dist.theory.thresholding.shapes import SHAPES
from sure_dist.thresholding import RULES, VARIANCES, ThresholdingLaw, worst_case_risk
from tests.theory.thresholding.precise import law

CASES = json.loads(Path(__file__).with_name("reference.json").read_text())
ORDINARY = {"n": 30, "k": 27, "theta": -0.5, "sigma": 2.0, "xi": 1.3, "eta": 0.3, "alpha": 1.7}
every_rule = pytest.mark.parametrize("rule", RULES)
every_variance = pytest.mark.parametrize("variance", VARIANCES)


def random_laws(count):
    """Rules and standard units over the whole promised range, with m near 0, near τ and anywhere."""
    rng = np.random.default_rng(0)
    for _ in range(count):
        tau = 10 ** rng.uniform(rng.choice([-6, -1]), 3)
        m = rng.choice([0, 3 * rng.normal(), tau * rng.uniform(-3, 3), tau + 5 * rng.normal()])
        yield RULES[rng.integers(3)], m, tau, [None, 1, 2, 7, 300, 10**7][rng.integers(6)]


def test_all_reference_cases():
    assert len(CASES) == 42
    for case in CASES:
        exact = ThresholdingLaw.from_parameters(case)
        found = [exact.deletion_probability, exact.bias(), exact.mse(), *exact.cdf(case["x"])]
        wanted = [case["deletion_probability"], case["bias"], case["mse"], *case["cdf"]]
        np.testing.assert_allclose(found, wanted, rtol=0, atol=1e-9, err_msg=str(case))


@every_rule
def test_shapes_describe_the_compiled_rules(rule):
    shape, (t, excess) = SHAPES[rule], np.random.default_rng(0).uniform(0.01, 3, (2, 200))
    g = apply_rule(rule, t + excess, t)
    np.testing.assert_allclose(shape.value(excess, t), g)
    np.testing.assert_allclose(t + excess - shape.shrinkage(t + excess, t), g)
    np.testing.assert_allclose(g + shape.gap(g, t), t + excess)
    np.testing.assert_allclose(shape.threshold(excess / 400, shape.gap(excess / 400, t)), t)


@every_rule
@every_variance
def test_the_cdf_jumps_by_the_deletion_probability_at_the_atom(rule, variance):
    exact = ThresholdingLaw(rule, variance, **ORDINARY)
    assert exact.atom == pytest.approx(1.7 * 0.5 / 2)
    before, at, after = exact.cdf([np.nextafter(exact.atom, -1), exact.atom, np.nextafter(exact.atom, 1)])
    assert at - before == pytest.approx(exact.deletion_probability, abs=1e-12)
    assert after == pytest.approx(at, abs=1e-12)
    assert exact.ppf(exact.cdf(exact.atom)) == exact.isf(exact.sf(exact.atom)) == exact.atom
    assert exact.ppf(before + 1e-9) == exact.atom < exact.ppf(at + 1e-9)


@every_rule
@every_variance
def test_density_and_atom_give_the_mass_mean_and_variance(rule, variance):
    exact = ThresholdingLaw(rule, variance, **ORDINARY)
    edges = exact.atom + 1.7 * 1.3 * 0.3 * np.array([-12, -1, 0, 1, 12])
    powers = np.arange(3)[:, None]
    pieces = integrate.tanhsinh(
        lambda x, power: x**power * exact.pdf(x), edges[:-1], edges[1:], args=(powers,), atol=1e-13
    )
    mass, mean, square = pieces.integral.sum(axis=1) + exact.deletion_probability * exact.atom ** powers[:, 0]
    assert [1, exact.mean(), exact.mean_square()] == pytest.approx([mass, mean, square], abs=1e-9)
    assert exact.std() ** 2 == pytest.approx(square - mean**2, abs=1e-9)
    assert exact.mean_estimate() == pytest.approx(-0.5 + 2 * mean / 1.7, abs=1e-9)


def test_quantiles_invert_both_tails():
    q = np.array([1e-200, 1e-12, 0.01, 0.3, 0.5, 0.9])
    for case in random_laws(40):
        exact = law(*case)
        low, high = exact.ppf(q), exact.isf(q)
        step = 1e-11 * (1 + np.abs(low) + np.abs(high))
        assert (exact.cdf(low - step) <= q * (1 + 1e-9)).all(), case
        assert (exact.cdf(low + step) >= q * (1 - 1e-9)).all(), case
        assert (exact.sf(high - step) >= q * (1 - 1e-9)).all(), case
        assert (exact.sf(high + step) <= q * (1 + 1e-9)).all(), case


def test_many_points_at_once_equal_a_few_at_a_time():
    rng = np.random.default_rng(1)
    for case in random_laws(40):
        exact = law(*case)
        x = np.concatenate([exact.rvs(800, rng), rng.uniform(-45, 45, 800), exact.atom + rng.normal(size=800) ** 5])
        assert (np.diff(exact.cdf(np.sort(x))) > -1e-15).all(), case
        for function in (exact.cdf, exact.sf):
            singly = np.concatenate([function(part) for part in np.split(x, 24)])
            np.testing.assert_allclose(function(x), singly, rtol=3e-10, atol=1e-290, err_msg=str(case))


@every_rule
@every_variance
def test_ends_and_missing_values_follow_scipy(rule, variance):
    exact = ThresholdingLaw(rule, variance, **ORDINARY)
    x = [-np.inf, -1e308, np.nan, 1e308, np.inf]
    np.testing.assert_array_equal(exact.cdf(x), [0, 0, np.nan, 1, 1])
    np.testing.assert_array_equal(exact.sf(x * 100), [1, 1, np.nan, 0, 0] * 100)
    np.testing.assert_array_equal(exact.pdf(x), [0, 0, np.nan, 0, 0])
    np.testing.assert_array_equal(exact.ppf([-0.1, 0, np.nan, 1, 1.1]), [np.nan, -np.inf, np.nan, np.inf, np.nan])
    assert exact.support() == (-np.inf, np.inf)
    assert exact.cdf([]).shape == exact.ppf([]).shape == (0,)
    assert np.array_equal(exact.cdf(np.full(500, exact.atom)) > exact.deletion_probability, [True] * 500)
    scalars = [exact.atom, exact.deletion_probability, exact.cdf(0), exact.pdf(0), exact.median(), exact.rvs()]
    assert all(isinstance(value, float) for value in [*scalars, exact.mse(), exact.kolmogorov_distance()])


@every_rule
@every_variance
def test_parameters_broadcast(rule, variance):
    n, theta = np.array([[6], [5000]]), np.array([-0.4, 0.0, 2.0])

    def describe(exact):
        at_points = [exact.cdf(0.3), exact.pdf(0.3), exact.ppf(0.2), exact.isf(0.01), exact.kolmogorov_distance()]
        return np.array([*at_points, exact.atom, exact.deletion_probability, exact.bias(), exact.var()])

    together = describe(ThresholdingLaw(rule, variance, n=n, k=5, theta=theta, eta=0.4))
    for i, j in np.ndindex(2, 3):
        alone = describe(ThresholdingLaw(rule, variance, n=n[i, 0], k=5, theta=theta[j], eta=0.4))
        np.testing.assert_allclose(together[:, i, j], alone, rtol=1e-9)


@every_rule
@every_variance
def test_random_values_follow_the_law(rule, variance):
    exact = ThresholdingLaw(rule, variance, **ORDINARY)
    values, x = np.sort(exact.rvs(200_000, random_state=0)), np.append(np.linspace(-2, 2, 41), exact.atom)
    band = np.sqrt(np.log(2 / 1e-4) / (2 * len(values)))
    assert np.abs(np.searchsorted(values, x, side="right") / len(values) - exact.cdf(x)).max() < band


def test_kolmogorov_distance_is_the_largest_gap_on_a_fine_grid():
    bimodal = [("adaptive_soft", m, 0.7, d) for m in (1.5, 2, 2.25, 2.5, 3, -4) for d in (None, 3)]
    for case in [*random_laws(30), *bimodal]:
        exact = law(*case)
        x = np.append(np.linspace(-10, 10, 8001), [exact.atom, np.nextafter(exact.atom, -np.inf)])
        on_grid = np.abs(exact.cdf(x) - stats.norm.cdf(x)).max()
        assert on_grid - 1e-11 <= exact.kolmogorov_distance() <= on_grid * (1 + 1e-5) + 1e-11, case


def test_kolmogorov_distance_does_not_depend_on_alpha():
    exact = ThresholdingLaw("soft", "known", n=100, theta=5, eta=0.1, alpha=3)
    assert exact.kolmogorov_distance() == pytest.approx(2 * stats.norm.cdf(0.5) - 1, abs=1e-12)


@every_rule
@pytest.mark.parametrize(("variance", "k"), [("known", None), ("unknown", 99), ("unknown", 50)])
@pytest.mark.parametrize("eta", [0.02, 0.2, 100])
def test_worst_case_risk_is_the_supremum_over_theta(rule, variance, k, eta):
    given = {"n": 100, "k": k, "eta": eta, "sigma": 2.0, "xi": 1.5}
    worst = worst_case_risk(rule, variance, **given)

    def risk(theta):
        return ThresholdingLaw(rule, variance, theta=theta, **given).mse()

    grid = np.linspace(0, 12 * eta + 2, 41)
    if rule == "soft":
        assert worst.theta == np.inf
        assert risk(grid).max() <= worst.mse * (1 + 1e-12)
        assert worst.mse == pytest.approx(risk(1e6), rel=1e-10)
    else:
        best = risk(grid).argmax()
        peak = optimize.minimize_scalar(lambda theta: -risk(theta), bracket=tuple(grid[best - 1 : best + 2]))
        assert [worst.mse, risk(worst.theta)] == pytest.approx([-peak.fun] * 2, rel=1e-9)


@every_rule
def test_the_risk_agrees_with_the_one_behind_the_oracle_threshold(rule):
    m, tau = np.linspace(-8, 8, 17)[:, None], np.geomspace(0.01, 6, 9)
    np.testing.assert_allclose(law(rule, m, tau).mse(), threshold_risk(rule, m, tau), rtol=0, atol=1e-9)


def test_worst_case_risk_broadcasts():
    together = worst_case_risk("hard", "unknown", n=[10, 1000], k=5, eta=0.3)
    assert together.mse[1] == pytest.approx(worst_case_risk("hard", "unknown", n=1000, k=5, eta=0.3).mse)


def test_a_law_survives_pickling_and_prints_its_parameters():
    exact = ThresholdingLaw("soft", "unknown", **ORDINARY)
    assert pickle.loads(pickle.dumps(exact)).cdf(0.1) == exact.cdf(0.1)
    assert repr(exact).startswith("ThresholdingLaw('soft', 'unknown', n=30")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"k": 31}, "k > n"),
        ({"k": 31, "variance": "known"}, "k > n"),
        ({"k": 30}, "k = n"),
        ({"k": None}, "k is missing"),
        ({"k": 2.5}, "k must be a whole number"),
        ({"eta": [0.1, 0]}, "eta must be a positive"),
        ({"xi": -1}, "xi must be a positive"),
        ({"sigma": 0}, "sigma must be a positive"),
        ({"alpha": 0}, "alpha must be a positive"),
        ({"theta": np.nan}, "theta must be a number .* not nan"),
        ({"theta": 1j}, "theta must be a real number"),
        ({"theta": 1e30}, "lost in rounding"),
        ({"theta": [1, 2, 3], "eta": [1, 2]}, "broadcast"),
        ({"rule": ["hard", "soft"]}, "Unknown rule"),
        ({"variance": True}, "Unknown variance"),
        ({"rule": "adaptive"}, "Did you mean adaptive_soft"),
    ],
)
def test_bad_parameters_are_named(change, message):
    with pytest.raises(InputError, match=message):
        ThresholdingLaw(**{"rule": "hard", "variance": "unknown"} | ORDINARY | change)
