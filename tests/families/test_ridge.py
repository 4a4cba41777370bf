import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import mpmath
import numpy as np
import pytest
from scipy.linalg.lapack import dgejsv
from scipy.optimize import brentq, differential_evolution
from threadpoolctl import threadpool_limits

from sure_dist.errors import InputError, ParameterError
from sure_dist.families.base import Problem
from sure_dist.families.design import Design
from sure_dist.families.ridge import Ridge
from sure_dist.families.ridge.curve import MAX_THIRD_DERIVATIVE, Spectrum
from sure_dist.families.ridge.grid import CORNER, make_grid
from sure_dist.families.ridge.jacobi import jacobi_svd
from sure_dist.families.ridge.pooling import Pooling
from sure_dist.families.ridge.search import Search
from sure_dist.numerics.lanes import WIDTH
from sure_dist.numerics.sampling import GAUSSIAN
from tests.families.linear_references import (
    awkward_designs,
    best_hat,
    diagonal_sure,
    least_diagonal_sure,
    make_family,
    tune_in_full,
)
from tests.simulate import assert_mean, simulate

DESIGNS = {"none": None} | awkward_designs(np.random.default_rng(0))


def sure_at_minimiser(y, eigenvalues):
    return diagonal_sure(y, eigenvalues, Search(eigenvalues).minimiser(y)[:, None])[:, 0]


def slope_in_log(log_s, y, eigenvalues):
    lost, kept = 1 / (1 + eigenvalues / np.exp(log_s)), 1 / (1 + np.exp(log_s) / eigenvalues)
    return np.sum(lost * kept * (y * y * lost - 1), axis=-1)


def check_random_spectra(seeds, rows):
    with_several_minima = 0
    for seed in seeds:
        rng = np.random.default_rng(seed)
        size, width = rng.choice([1, 2, 3, 5, 10, 30, 120]), rng.choice([1e-14, 1e-6, 1, 4, 10, 30])
        clusters = rng.uniform(-width, width, rng.integers(1, size + 1))
        eigenvalues = np.exp(rng.choice(clusters, size) + rng.choice([0, 0.3]) * rng.standard_normal(size))
        y = rng.standard_normal((rows, size)) * rng.choice([0.5, 1, 1, 1.3, 3], (rows, 1))
        y[rng.random(y.shape) < 0.01] *= 10.0 ** rng.integers(12)
        least, minima = least_diagonal_sure(y, eigenvalues)
        assert (sure_at_minimiser(y, eigenvalues) <= least * (1 + 1e-11)).all(), seed
        with_several_minima += (minima > 1).sum()
    assert with_several_minima > 0.05 * len(seeds) * rows


def test_no_point_of_a_fine_grid_beats_the_search():
    check_random_spectra(range(100), rows=50)


@pytest.mark.slow
def test_no_point_of_a_fine_grid_beats_the_search_on_many_more_spectra():
    check_random_spectra(range(100, 700), rows=200)


@pytest.mark.parametrize("shift", [-1e-7, 1e-7])
def test_the_better_of_two_minima_wins_by_however_little(shift):
    eigenvalues = np.array([1e-3, 1e3])

    def minima(square):
        y = np.sqrt([[square, 3.0]])
        s = np.exp([brentq(slope_in_log, *ends, args=(y[0], eigenvalues)) for ends in ((-12, -3), (3, 12))])
        return y, s, diagonal_sure(y, eigenvalues, s)[0]

    y, s, sure = minima(brentq(lambda square: np.diff(minima(square)[2])[0], 1.1, 3) + shift)
    assert sure.argmin() == (shift < 0)
    assert Search(eigenvalues).minimiser(y)[0] == pytest.approx(s[sure.argmin()], rel=1e-8)


@pytest.mark.parametrize("spacing", [1e3, 3e3, 1e4])
def test_the_middle_one_of_three_minima_wins_only_when_it_is_the_best(spacing):
    """With these squares they nearly tie, and the middle one is where the search begins."""
    eigenvalues = spacing ** np.arange(3)
    y = np.sqrt(np.array([1.935, 2.215, 1.5]) + np.random.default_rng(6).uniform(-0.02, 0.02, (1000, 3)))
    least, minima = least_diagonal_sure(y, eigenvalues)
    assert (minima == 3).all()
    assert (sure_at_minimiser(y, eigenvalues) <= least * (1 + 1e-11)).all()


@pytest.mark.parametrize("shift", [-1e-7, 1e-7])
def test_infinity_wins_or_loses_against_a_minimum_by_however_little(shift):
    eigenvalues = np.array([1e-3, 1e3])

    def inner_minimum(square):
        y = np.sqrt([[square, 0.3]])
        s = np.exp(brentq(slope_in_log, -12, -3, args=(y[0], eigenvalues)))
        return y, s, diagonal_sure(y, eigenvalues, np.array([s]))[0, 0] - (y * y).sum()

    y, s, excess = inner_minimum(brentq(lambda square: inner_minimum(square)[2], 1.1, 9) + shift)
    assert (excess < 0) == (shift > 0)
    assert Search(eigenvalues).minimiser(y)[0] == pytest.approx(s if excess < 0 else np.inf, rel=1e-8)


@pytest.mark.parametrize("width", [0.5, 2, 5])
def test_the_minimiser_is_a_root_of_the_slope_to_nine_digits(width):
    eigenvalues, y = np.exp(np.linspace(-width, width, 7)), 1.3 * np.random.default_rng(5).standard_normal((5000, 7))
    s = Search(eigenvalues).minimiser(y)
    y, log_s = y[s < np.inf], np.log(s[s < np.inf])[:, None]
    assert len(y) > 2500
    assert (slope_in_log(log_s - 1e-9, y, eigenvalues) < 0).all()
    assert (slope_in_log(log_s + 1e-9, y, eigenvalues) > 0).all()


def test_the_third_derivative_comes_near_its_bound_and_stays_within_it():
    def least_third_derivative(logs):
        eigenvalues, squares, counts = np.exp(logs).reshape(3, 3)
        v = np.exp(0.01 * np.arange(4) - 12)[:, None]
        w = 1 / (1 + eigenvalues * (1 - v) / v)  # The greatest eigenvalue is 1.
        h = np.log((squares * w * w * (1 - w)).sum(axis=1) / (counts * w * (1 - w)).sum(axis=1))
        return -abs(np.diff(h, 3)[0]) / 0.01**3

    found = differential_evolution(least_third_derivative, [(-20, 0)] * 3 + [(-15, 15)] * 6, seed=0, maxiter=150)
    assert 0.9 * MAX_THIRD_DERIVATIVE < -found.fun < MAX_THIRD_DERIVATIVE


@pytest.mark.parametrize("eigenvalues", [np.geomspace(1e-3, 1e3, 7), np.array([1, 1.5])])
def test_the_penalty_is_above_the_line_through_the_corner_of_each_cell(eigenvalues):
    greatest, along = eigenvalues.max(), np.linspace(0, 1, 201)
    grid = make_grid(Spectrum(eigenvalues, np.ones_like(eigenvalues), greatest - eigenvalues, greatest), eigenvalues[0])
    v = np.sqrt(np.linspace(np.exp(2 * grid.points[:-1]), np.exp(2 * grid.points[1:]), len(along)))[..., None]
    penalties = 2 * (1 - 1 / (1 + eigenvalues / greatest * (1 / v - 1))).sum(axis=2)
    sags = np.linspace(penalties[0], penalties[-1], len(along)) - penalties
    allowed = np.interp(along, [0, CORNER, 1], [0, 1, 0])[:, None] * grid.slacks
    ratios = (sags[1:-1] / allowed[1:-1]).max(axis=0)
    assert ((ratios > 0.98) & (ratios <= 1)).all()


def test_data_at_the_edges():
    eigenvalues = np.geomspace(1e-3, 1e3, 7)
    y = np.array([0.0, 1e-200, 1.0, 1 + 1e-4, 1e12, 1e40])[:, None] * np.ones(7)
    s = Search(eigenvalues).minimiser(y)
    assert np.isinf(s[:3]).all()
    # To first order in 1/s, and then in s.
    assert s[3] == pytest.approx((eigenvalues**2).sum() / eigenvalues.sum() / 2e-4, rel=1e-3)
    np.testing.assert_allclose(s[4:], (1 / eigenvalues).sum() / (y[4:] ** 2 / eigenvalues**2).sum(axis=1), rtol=1e-9)


@pytest.mark.parametrize("width", [0, 1e-9, 0.7, 6])
def test_pooled_sums_equal_the_full_ones(width):
    rng = np.random.default_rng(1)
    eigenvalues, y = np.exp(rng.uniform(-width, width, 1003)), rng.standard_normal((19, 1003))
    y[np.arange(19), np.arange(19)] = 1e9
    pooling, s = Pooling.of(eigenvalues), np.geomspace(1e-6, 1e6, 200)[:, None]
    assert len(pooling.nodes) < 150
    weights = pooling.weights(y).transpose(0, 2, 1).reshape(-1, len(pooling.nodes))[:19]
    for term in (lambda e: (s / (e + s)) ** 2, lambda e: s * s * e / (e + s) ** 3):
        np.testing.assert_allclose(weights @ term(pooling.nodes).T, y**2 @ term(eigenvalues).T, rtol=1e-10)


def test_long_rows_in_tiles_are_pooled_like_other_rows_and_in_little_memory():
    rng = np.random.default_rng(1)
    eigenvalues = np.concatenate([np.exp(rng.uniform(0, 4, 3000)), np.full(40, 1e4), [1e6, 2e6], np.full(2, 1e8)])
    pooling, y = Pooling.of(rng.permutation(eigenvalues)), rng.standard_normal((WIDTH, len(eigenvalues)))
    expected = pooling.weights(y)
    pooling.table()  # Compiling takes memory too.
    tracemalloc.start()
    table = pooling.table()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * y.nbytes
    tile = np.ascontiguousarray(y.T)[None]
    np.testing.assert_allclose(pooling.weights_of_tiles(np.zeros_like(tile), tile[None], table), expected, atol=1e-10)


def assert_tuned_as(family, hat):
    y = np.random.default_rng(2).standard_normal((8, 12)) * np.geomspace(0.4, 4, 8)[:, None]
    fit = tune_in_full(family, y)
    s, sure = np.array([best_hat(hat, row) for row in y]).T
    assert np.isfinite(s).any()
    np.testing.assert_allclose(fit.tuning, s, rtol=1e-4)
    np.testing.assert_allclose(((y - fit.estimate) ** 2).sum(axis=1) + 2 * fit.df, sure, rtol=1e-9)


@pytest.mark.parametrize("design", DESIGNS)
def test_ridge_minimises_sure(design):
    x = np.eye(12) if DESIGNS[design] is None else DESIGNS[design]
    family = make_family("ridge", 12, DESIGNS[design], sigma=5.0)
    assert_tuned_as(family, lambda s: x @ np.linalg.solve(x.T @ x + s * np.eye(x.shape[1]), x.T))


@pytest.mark.parametrize("sigmas", [None, np.random.default_rng(3).lognormal(0, 1, 12)])
def test_heteroskedastic_shrinkage_minimises_sure(sigmas):
    family = make_family("heteroskedastic_shrinkage", 12, sigma=2.0, sigmas=sigmas)
    variances = np.full(12, 4.0) if sigmas is None else sigmas**2
    assert_tuned_as(family, lambda s: np.diag(1 / (1 + variances * s)))


@pytest.mark.parametrize("n", [4, 9])
def test_singular_values_are_accurate_whatever_the_units_of_the_columns(n):
    x = np.random.default_rng(4).standard_normal((n, 6)) * [1, 1e-15, 1e10, 1e-7, 1e3, 1e-12]
    with mpmath.workdps(80):
        left, values, _ = mpmath.svd_r(mpmath.matrix(x.tolist()))
    family = make_family("ridge", n, x)
    np.testing.assert_allclose(family.singular_values, np.array(values.tolist(), dtype=float).ravel(), rtol=1e-10)
    np.testing.assert_allclose(np.abs(family.basis), np.abs(np.array(left.tolist(), dtype=float)), atol=1e-10)


@pytest.mark.parametrize("shape", [(1, 1), (1, 5), (2, 2), (3, 200), (40, 41), (150, 150)])
def test_the_jacobi_svd_is_scipys_and_leaves_its_matrix_alone(shape):
    x = np.random.default_rng(5).standard_normal(shape) * np.geomspace(1e-9, 1e9, shape[1])
    left, values = jacobi_svd(x)
    expected, _, vectors, scales, _, _ = dgejsv(x.T, joba=2, jobu=0, jobv=0, jobr=0, jobp=0)
    np.testing.assert_allclose(values, expected * scales[0] / scales[1], rtol=1e-12)
    np.testing.assert_allclose(left, vectors, atol=1e-12)


def test_other_threads_run_while_an_ill_conditioned_design_is_factorised():
    """A worker's heartbeat is one of them. The shares are of processor time, so they do not depend on speed."""
    x = np.random.default_rng(6).standard_normal((500, 500)) * np.geomspace(1, 1e6, 500)
    jacobi_svd(np.eye(2))
    seen = [time.process_time()]
    with ThreadPoolExecutor(1) as pool, threadpool_limits(1):
        result = pool.submit(jacobi_svd, x)
        while not result.done():
            time.sleep(0.001)
            seen.append(time.process_time())
    assert np.diff([*seen, time.process_time()]).max() < (time.process_time() - seen[0]) / 2


def test_scales_past_the_limit_are_refused():
    family = make_family("ridge", 2, np.diag([1e-30, 1e30]))
    with pytest.raises(InputError, match="comparable units"):
        family.tune(np.ones((1, 2)))


def test_heteroskedastic_shrinkage_refuses_a_design():
    with pytest.raises(ParameterError, match="takes no design") as error:
        simulate(1, family="heteroskedastic_shrinkage", n=5, p=2, design="gaussian", signal="zero")
    assert {"family", "design"} <= set(error.value.keys)


def test_the_oracle_has_the_least_risk():
    sigmas, centre = np.geomspace(1, 300, 6), np.array([0.2, 0.1, 3, 0, 0.1, 1.4])
    family = make_family("heteroskedastic_shrinkage", 6, sigmas=sigmas)
    shares = family.fixed(np.ones((1, 1, 6)), family.oracle(centre, GAUSSIAN))[0][0]
    grid = 1 / (1 + np.geomspace(1e-9, 1e6, 20_000)[:, None] * sigmas**2)
    ours, others = ((((1 - kept) * centre) ** 2 + kept**2).sum(axis=1).min() for kept in (shares, grid))
    assert others - 1e-6 < ours <= others


def test_stein_misses_the_jumps_of_ridge():
    values = simulate(200_000, family="ridge", design="orthogonal", n=10, p=10, condition=100, signal="zero")
    assert_mean(values["edf"], 0.920, target_se=0.005, sees=0.04)
    assert_mean(values["edf_stein"], 0.471, target_se=0.002, sees=0.015)
    assert_mean(values["sure_min"], 9.345, target_se=0.008, sees=0.06)


@pytest.mark.parametrize("name", ["ridge", "heteroskedastic_shrinkage"])
def test_equal_eigenvalues_give_plain_shrinkage(name):
    ours, plain = (simulate(300, family=f, n=41, signal="weak_sparsity", amplitude=1.5) for f in (name, "shrinkage"))
    for variable in plain:
        np.testing.assert_allclose(ours[variable], plain[variable], rtol=1e-7, atol=1e-7, err_msg=variable)


def test_the_signs_of_the_rotation_do_not_depend_on_rounding():
    """With p > n it is nearly the identity, and LAPACK's signs follow the last bits."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((33, 100))
    x /= np.linalg.norm(x, axis=0)
    nudged = x * (1 + 2e-16 * rng.standard_normal(x.shape))
    first, second = (Ridge(Problem(33, design=Design.of(matrix))).rotation for matrix in (x, nudged))
    np.testing.assert_allclose(first, second, atol=1e-9)
