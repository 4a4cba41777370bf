"""The values and bounds for subset selection against plain simulation and high-precision formulas."""

import itertools
import math

import mpmath
import numpy as np
import pytest
from scipy import optimize, stats

from sure_dist import theory
from tests.simulate import assert_mean


def select(means, models, penalty=2.0, count=400_000):
    """Choose among sets of orthonormal columns: the edf term, the size and the loss of each data set."""
    means = np.asarray(means, float)
    masks = np.array([[j in model for j in range(len(means))] for model in models])
    noise = np.random.default_rng(0).standard_normal((count, len(means)))
    y = means + noise
    kept = masks[((y**2 - penalty) @ masks.T).argmax(axis=1)]
    control = masks[((means**2 - 1) @ masks.T).argmax()]
    edf = ((kept * 1.0 - control) * (y * noise - 1)).sum(axis=1)
    return edf, kept.sum(axis=1), ((kept * y - means) ** 2).sum(axis=1)


def nested(p):
    return [range(size) for size in range(p + 1)]


def every_subset(p):
    return [model for size in range(p + 1) for model in itertools.combinations(range(p), size)]


def area(d, radius, distance):
    with mpmath.workdps(40):
        x, shape, signal = mpmath.mpf(radius) ** 2, mpmath.mpf(d) / 2, mpmath.mpf(distance) ** 2
        central = (x / 2) ** shape * mpmath.exp(-x / 2) / mpmath.gamma(shape) / x
        return float(
            2 * radius * central * mpmath.exp(-signal / 2) * mpmath.hyp0f1(shape, signal * x / 4, maxterms=10**6)
        )


@pytest.mark.parametrize("d", [1, 2, 3, 30, 81, 82, 500, 20_000])
def test_surface_areas_match_the_bessel_series(d):
    for radius, share in itertools.product([math.sqrt(d), math.sqrt(2 * d)], [0, 1e-9, 1e-4, 0.3, 1, 1.05]):
        expected = area(d, radius, share * math.sqrt(d))
        found = theory.gaussian_surface_area(d, radius, share * math.sqrt(d))
        assert found == pytest.approx(expected, rel=1e-9, abs=1e-35)


def test_a_huge_sphere_through_the_bulk_has_the_area_of_a_normal_peak():
    d = 10**7
    assert theory.gaussian_surface_area(d, math.sqrt(2 * d), math.sqrt(d)) == pytest.approx(
        (1.5 * math.pi) ** -0.5, 1e-6
    )
    assert theory.gaussian_surface_area(d, 3, 1e12) == 0


def test_two_models_one_variable_apart():
    for u in (0, 0.4, 1.3, -5):
        expected = math.sqrt(2) * stats.norm.pdf([math.sqrt(2) - u, math.sqrt(2) + u]).sum()
        assert theory.two_models_edf(u) == pytest.approx(expected, rel=1e-12)
        assert theory.hard_threshold_means(u).edf == pytest.approx(expected, rel=1e-12)
    assert theory.two_models_edf(0) == pytest.approx(0.41511, abs=5e-6)
    assert 2 * theory.two_models_edf(0) == pytest.approx(0.84, abs=0.01)
    assert theory.hard_threshold_bound(1) == pytest.approx(0.575, abs=5e-4)


def test_two_models_several_variables_apart():
    means = [5, 1, -1.5, 0.3]
    assert_mean(select(means, [[0], range(4)])[0], theory.two_models_edf(means[1:]), sees=0.03)
    assert theory.nested_pair_bound([*means, 9], [4, 1, 1]) == pytest.approx(theory.two_models_edf(means[1:]))


@pytest.mark.parametrize("penalty", [0, 0.5, 2, 9])
def test_hard_thresholding_matches_simulation_and_its_bound_is_reached(penalty):
    means = [0, 0.8, -1.7, 4]
    exact = theory.hard_threshold_means(means, penalty)
    edf, size, loss = select(means, every_subset(4), penalty)
    assert_mean(edf, exact.edf, sees=0.05)
    assert_mean(size, exact.df_naive, sees=0.01)
    assert_mean(loss, exact.risk, sees=0.06)
    assert exact.oracle_risk == pytest.approx(2.64)
    assert exact.excess_risk == pytest.approx(exact.risk - 2.64)
    assert exact.train_error == pytest.approx(exact.risk + 4 - 2 * (exact.edf + exact.df_naive), abs=1e-12)
    assert theory.keep_probability(means, penalty).sum() == pytest.approx(exact.df_naive)
    t, u = math.sqrt(penalty), np.linspace(0, 5, 50_001)
    peak = t * (stats.norm.pdf(t - u) + stats.norm.pdf(t + u)).max()
    assert theory.hard_threshold_bound(7, penalty) == pytest.approx(7 * peak)


def test_nested_models_without_signal():
    assert [theory.nested_null_means(p).edf for p in (5, 20, 10**7)] == pytest.approx(
        [1.140250, 1.594493, 1.625241], abs=5e-7
    )
    exact, (edf, size, loss) = theory.nested_null_means(8), select(np.zeros(8), nested(8))
    assert_mean(edf, exact.edf, sees=0.03)
    assert_mean(size, exact.df_naive, sees=0.02)
    assert_mean(loss, exact.risk, sees=0.04)
    assert theory.nested_null_bound(10**7) == pytest.approx(9.557, abs=5e-4)
    terms = [2 * (1 + 1 / d) * d ** (d / 2) * math.exp(-d) / math.gamma(d / 2) for d in range(1, 9)]
    assert theory.nested_null_bound(8) == pytest.approx(sum(terms))


def test_nested_bounds_match_their_formulas_and_hold():
    rng = np.random.default_rng(1)
    for means in [np.zeros(4), np.array([1e12, 1.0, 0.5]), *(rng.normal(0, scale, 6) for scale in (0.5, 1.5, 3))]:
        p, squares = len(means), means**2
        pairs = list(itertools.combinations(range(p + 1), 2))
        jumps = {
            (j, k): math.sqrt(2 * (k - j)) * area(k - j, math.sqrt(2 * (k - j)), math.hypot(*means[j:k]))
            for j, k in pairs
        }
        window = sum((d + 1) * max(jumps[j, j + d] for j in range(p - d + 1)) for d in range(1, p + 1))
        before = [1, *(stats.ncx2.sf(2 * j, j, min(squares[:j].sum(), 300)) for j in range(1, p + 1))]
        after = [*(stats.ncx2.cdf(2 * (p - k), p - k, min(squares[k:].sum(), 300)) for k in range(p)), 1]
        assert theory.nested_window_bound(means) == pytest.approx(window)
        assert theory.nested_pair_bound(means) == pytest.approx(
            sum(before[j] * after[k] * jumps[j, k] for j, k in pairs)
        )
        edf = select(np.minimum(means, 50), nested(p), count=100_000)[0]
        assert 0 < edf.mean() - 4 * stats.sem(edf) < min(window, theory.nested_pair_bound(means))


def test_the_printed_range_of_equation_61_misses_the_last_variable():
    means = [9, 9, 9, 9, 1.3]
    runs = [(d, means[j : j + d]) for d in range(1, 6) for j in range(1, d + 1) if j + d <= 5]
    assert sum((d + 1) * theory.two_models_edf(run) for d, run in runs) < 1e-6
    assert_mean(select(means, nested(5))[0], theory.two_models_edf(1.3), sees=0.02)
    assert 0.57 < theory.nested_pair_bound(means) < theory.nested_window_bound(means)


@pytest.mark.parametrize("ranks", [[1, 1], [0, 1, 2, 3], [0, 1000], [5] * 40 + [9], [10**6, 10**6 + 1]])
def test_search_bounds_are_at_their_best_delta(ranks):
    def least(bound):
        return optimize.minimize_scalar(bound, bounds=(1e-6, 1 - 1e-6), options={"xatol": 1e-12}).fun

    def equation_44(delta):
        return 2 / (1 - delta) * np.logaddexp.reduce(-np.array(ranks) / 2 * (np.log(delta) + 1 - delta))

    def equation_45(delta):
        return 2 / (1 - delta) * np.log(len(ranks)) + max(ranks) * (np.log(1 / delta) / (1 - delta) - 1)

    assert theory.search_bound(ranks) == pytest.approx(least(equation_44))
    assert theory.search_count_bound(math.log(len(ranks)), max(ranks)) == pytest.approx(least(equation_45))
    assert theory.search_bound(ranks) <= least(equation_45) * (1 + 1e-9)


def test_search_bounds_hold_without_signal():
    assert theory.best_subset_bound(100) == pytest.approx(229, abs=0.1)
    assert theory.best_subset_bound(4) == pytest.approx(theory.search_bound([len(model) for model in every_subset(4)]))
    assert theory.search_bound([7]) == theory.search_count_bound(0, 7) == 0
    assert 0 < select(np.zeros(6), [[j] for j in range(6)])[0].mean() < theory.search_bound([1] * 6)


def test_equation_44_fails_when_the_models_fit_the_mean_differently():
    assert theory.search_bound([1, 1]) == pytest.approx(2.69, abs=0.005)
    assert_mean(select([10, 10], [[0], [1]])[0], 10 / math.sqrt(math.pi), sees=0.15)
