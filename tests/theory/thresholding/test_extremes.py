"""Relative accuracy against mpmath: in the far tails, at 1 and 10⁷ degrees of freedom, and for τ from 10⁻⁶ to 10³."""

import itertools

import numpy as np
import pytest

from sure_dist.thresholding import RULES
from tests.theory.thresholding.precise import at_point, fixed_moments, law, moment

every_rule = pytest.mark.parametrize("rule", RULES)


def close(found, wanted):
    return found == pytest.approx(float(wanted), rel=1e-9, abs=1e-290)


@every_rule
@pytest.mark.parametrize(
    ("what", "m", "tau", "d", "x"),
    [
        ("cdf", 1.0, 2.0, None, -33.0),
        ("pdf", 1.0, 1e-6, None, 35.0),
        ("cdf", 9.0, 2.0, 1, -30.0),
        ("sf", 1.0, 1e3, 1, 25.0),
        ("cdf", 30.0, 1e-6, 1, -29.5),
        ("pdf", 600.0, 1e3, 1, -3.0),
        ("cdf", 60.0, 2.0, 5, -33.0),
        ("pdf", 0.5, 1.0, 2, -0.4996),
        ("sf", 0.0, 25.0, 300, 1.0),
        ("cdf", 1020.0, 1e3, 10**7, -1019.0),
        ("sf", 980.0, 1e3, 10**7, -975.0),
        ("pdf", 2.0, 1e-6, 10**7, 30.0),
        ("pdf", 0.0, 2.0, 10**7, 1.9975),
    ],
)
def test_tails_and_density(rule, what, m, tau, d, x):
    wanted = at_point(what, rule, m, tau, d, x)
    assert wanted > 1e-280, "the case would only test underflow"
    assert close(getattr(law(rule, m, tau, d), what)(x), wanted)


@every_rule
@pytest.mark.parametrize(
    ("m", "tau"), [(0, 1e-6), (1e-7, 1), (-2, 1e-6), (1, 1e-3), (0, 30), (25, 2), (990, 1e3), (-1010, 1e3), (1e9, 1e3)]
)
def test_moments_with_known_variance(rule, m, tau):
    exact = law(rule, m, tau)
    deleted, bias, risk = fixed_moments(rule, m, tau)
    assert close(exact.deletion_probability, deleted)
    assert close(exact.bias(), bias)
    assert close(exact.mse(), risk)


@pytest.mark.parametrize(
    ("rule", "m", "tau", "d"),
    [("hard", 9, 2, 1), ("soft", 1, 1e-6, 1), ("soft", 0.1, 1e3, 1), ("hard", 60, 3, 4), ("soft", -985, 1e3, 10**7)],
)
@pytest.mark.slow
def test_moments_with_unknown_variance(rule, m, tau, d):
    exact = law(rule, m, tau, d)
    for index, found in enumerate([exact.deletion_probability, exact.bias(), exact.mse()]):
        assert close(found, moment(index, rule, m, tau, d))


@every_rule
def test_mean_and_variance_keep_their_digits_when_deletion_is_all_but_certain(rule):
    _, bias, risk = fixed_moments(rule, 5, 15)
    exact = law(rule, 5, 15)
    assert 0 < exact.mean_estimate() < 1e-20
    assert close(exact.mean_estimate(), 5 + bias)
    assert close(exact.var(), risk - bias**2)


@every_rule
def test_everything_is_finite_and_coherent_at_the_corners(rule):
    for d, tau, ratio in itertools.product([None, 1, 10**7, 10**14], [1e-6, 1e3, 1e11], [0, -1, 7]):
        exact = law(rule, ratio * tau, tau, d)
        x = exact.ppf([1e-100, 0.2, 0.6, 1 - 1e-12])
        assert np.isfinite([*x, *exact.pdf(x), exact.mean_estimate()]).all()
        assert (np.diff(x) >= 0).all()
        assert 0 <= exact.deletion_probability <= 1
        assert exact.deletion_probability / 2 - 1e-8 <= exact.kolmogorov_distance() <= 1
        assert exact.var() + exact.bias() ** 2 == pytest.approx(exact.mse(), rel=1e-7)


@pytest.mark.slow
def test_random_points_of_random_laws():
    rng = np.random.default_rng(0)
    for _ in range(100):
        tau, d = 10 ** rng.uniform(rng.choice([-6, -1]), 3), [1, 2, 5, 30, 1000, 10**7][rng.integers(6)]
        m = rng.choice([0, 3 * rng.normal(), tau * rng.uniform(-3, 3), tau + 10 * rng.normal()])
        x = rng.choice([rng.uniform(-36, 36), rng.normal() * 10 ** rng.uniform(-6, 1) - m, tau * rng.normal()])
        rule, what = RULES[rng.integers(3)], rng.choice(["cdf", "sf", "pdf"])
        assert close(getattr(law(rule, m, tau, d), what)(x), at_point(what, rule, m, tau, d, x)), (rule, m, tau, d, x)
