import math
from itertools import pairwise

import numpy as np
import pytest
from scipy import integrate, optimize

from sure_dist.numerics.sampling import GAUSSIAN, Noise
from sure_dist.theory.threshold_risk import oracle_threshold, threshold_risk
from tests.simulate import assert_mean, simulate

NOISES = [GAUSSIAN, Noise("laplace"), Noise("student_t", 2.5), Noise("student_t", 7.0)]
PULLS = {"hard": lambda w, t: 0.0, "soft": lambda w, t: math.copysign(t, w), "adaptive_soft": lambda w, t: t * t / w}


def density(z, noise):
    if noise.name == "student_t":
        v = noise.degrees
        peak = math.gamma((v + 1) / 2) / math.gamma(v / 2) / math.sqrt(math.pi * (v - 2))
        return peak * (1 + z * z / (v - 2)) ** (-(v + 1) / 2)
    if noise.name == "laplace":
        return math.exp(-math.sqrt(2) * abs(z)) / math.sqrt(2)
    return math.exp(-z * z / 2) / math.sqrt(2 * math.pi)


def by_quadrature(rule, m, t, noise):
    def loss(w):
        return ((w - PULLS[rule](w, t) if abs(w) > t else 0) - m) ** 2 * density(w - m, noise)

    edges = sorted({-np.inf, -t - 1, -t, t, t + 1, m - 8, m, m + 8, np.inf})
    return sum(integrate.quad(loss, *ends, epsabs=1e-12, epsrel=1e-11, limit=200)[0] for ends in pairwise(edges))


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("rule", PULLS)
def test_the_risk_equals_its_integral(rule, noise):
    means, thresholds = np.array([0, 0.3, -2, 5, 40]), np.array([0, 1e-3, 0.4, 2, 6, 39])
    expected = [[by_quadrature(rule, m, t, noise) for m in means] for t in thresholds]
    np.testing.assert_allclose(threshold_risk(rule, means, thresholds[:, None], noise), expected, rtol=1e-9, atol=1e-11)
    np.testing.assert_array_equal(threshold_risk(rule, means, np.inf, noise), means**2)


@pytest.mark.parametrize("noise", NOISES)
def test_huge_means_lose_no_accuracy(noise):
    for rule, expected in {"hard": 1, "soft": 5, "adaptive_soft": 1}.items():
        assert threshold_risk(rule, 1e12, 2.0, noise) == pytest.approx(expected, rel=1e-5)


MEANS = {
    "one": np.array([0.9]),
    "dense": np.full(9, 3.0),
    "faint": np.linspace(0, 0.4, 12),
    "two minima": np.append(np.full(30, 1.1), 7.0),
    "one far spike": np.append(np.zeros(5000), 60.0),
    "huge": np.array([0, 0, 0, 1e12]),
    "many": np.append(np.zeros(300), 5 * np.random.default_rng(0).random(70) ** 2),
}


@pytest.mark.parametrize("noise", NOISES[:3])
@pytest.mark.parametrize("rule", ["soft", "adaptive_soft"])
@pytest.mark.parametrize("name", MEANS)
def test_no_threshold_beats_the_oracle(name, rule, noise):
    means, counts = np.unique(MEANS[name], return_counts=True)

    def risk(t):
        return threshold_risk(rule, means, np.asarray(t)[..., None], noise) @ counts

    grid = np.append(0, np.geomspace(0.01, 200, 120))
    best = risk(grid).argmin()
    bounds = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
    refined = optimize.minimize_scalar(risk, bounds=bounds, options={"xatol": 1e-7}).fun
    assert risk(oracle_threshold(rule, MEANS[name], noise)) <= min(refined, risk(0), risk(np.inf)) * (1 + 1e-9)


def test_the_oracle_of_very_many_distinct_means():
    means = np.random.default_rng(1).exponential(0.7, 100_000)
    threshold = oracle_threshold("soft", means)
    left, middle, right = (threshold_risk("soft", means, threshold + step).sum() for step in (-1e-4, 0, 1e-4))
    assert middle < min(left, right)


def test_without_signal_the_oracle_keeps_nothing():
    assert oracle_threshold("soft", np.zeros(100)) == math.inf


@pytest.mark.parametrize("noise", ["gaussian", "laplace", "student_t"])
@pytest.mark.parametrize(("family", "rule"), [("soft_threshold", "soft"), ("garrote", "adaptive_soft")])
def test_the_oracle_risk_is_the_mean_of_loss_oracle(family, rule, noise):
    means, law = 4 / np.sqrt(np.arange(1, 31)), Noise(noise, 6.0)
    exact = threshold_risk(rule, means, oracle_threshold(rule, means, law), law).sum()
    values = simulate(30_000, family=family, n=30, signal="weak_sparsity", noise=noise, noise_df=6)
    assert_mean(values["loss_oracle"], exact, sees=0.02 * exact)
