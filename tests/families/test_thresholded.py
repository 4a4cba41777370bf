import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

from sure_dist.errors import InputError
from sure_dist.thresholding import RULES, VARIANCES, fit_thresholded

N, SIGMA = 30, 1.3
ETA = np.array([0.3, 0.2, 0.35, 0.3, 0.25, 0.3])
every_variance = pytest.mark.parametrize("variance", VARIANCES)


def orthogonal_problem():
    """Columns of unequal length, so that no ξ is 1."""
    rng = np.random.default_rng(0)
    xi = np.array([0.5, 2.0, 1.4, 0.7, 3.0, 0.9])
    x = np.linalg.qr(rng.normal(size=(N, 6)))[0] * np.sqrt(N) / xi
    return x, x @ (xi * [1.2, -0.9, 0, 0.05, -0.7, 0]) + SIGMA * rng.normal(size=N), xi


def correlated_problem():
    rng = np.random.default_rng(1)
    x = rng.normal(size=(N, 6)) + 2 * rng.normal(size=(N, 1))
    return x, x @ [2, -1, 0, 0, 0.2, 0] + SIGMA * rng.normal(size=N)


def minimise(objective, size):
    """A global search along each axis in turn, which is enough for a separable objective, convex or not."""
    best, grid = np.zeros(size), np.arange(-600, 601) / 100
    for i in range(size):

        def along(value, i=i):
            return objective(np.where(np.arange(size) == i, value, best))

        start = min(grid, key=along)
        polished = optimize.minimize_scalar(along, bounds=(start - 0.01, start + 0.01), options={"xatol": 1e-9})
        best[i] = min(start, polished.x, key=along)
    return best


@every_variance
@pytest.mark.parametrize("form", ["mcp", "count", "lasso", "adaptive_lasso"])
def test_each_rule_minimises_its_penalised_sum_of_squares(variance, form):
    x, y, xi = orthogonal_problem()
    b, residual_sum = np.linalg.lstsq(x, y)[:2]
    s = SIGMA if variance == "known" else np.sqrt(residual_sum[0] / (N - 6))
    t = s * xi * ETA
    rule, penalty = {
        "mcp": ("hard", lambda beta: N / xi**2 * (t**2 - np.maximum(t - abs(beta), 0) ** 2)),
        "count": ("hard", lambda beta: N * s**2 * ETA**2 * (beta != 0)),
        "lasso": ("soft", lambda beta: 2 * N * s * ETA / xi * abs(beta)),
        "adaptive_lasso": ("adaptive_soft", lambda beta: 2 * N * s**2 * ETA**2 * abs(beta / b)),
    }[form]
    fit = fit_thresholded(x, y, eta=ETA, sigma=SIGMA)[rule, variance]
    best = minimise(lambda beta: np.sum((y - x @ beta) ** 2) + penalty(beta).sum(), 6)
    assert 0 < fit.deleted.sum() < 6
    np.testing.assert_allclose(fit.coefficients, best, atol=1e-6)


@every_variance
def test_the_soft_rule_is_the_dantzig_selector(variance):
    x, y, xi = orthogonal_problem()
    fit = fit_thresholded(x, y, eta=ETA, sigma=SIGMA)["soft", variance]
    gram, bound = np.hstack([x.T @ x, -x.T @ x]), N * fit.sigma * ETA / xi
    parts = optimize.linprog(np.ones(12), np.vstack([gram, -gram]), np.append(bound + y @ x, bound - y @ x)).x
    np.testing.assert_allclose(fit.coefficients, parts[:6] - parts[6:], atol=1e-8)


@every_variance
def test_the_adaptive_soft_rule_is_the_garrote(variance):
    x, y, _ = orthogonal_problem()
    fit = fit_thresholded(x, y, eta=ETA, sigma=SIGMA)["adaptive_soft", variance]
    b = np.linalg.lstsq(x, y)[0]

    def objective(q):
        return np.sum((y - x @ (q * b)) ** 2) + 2 * N * fit.sigma**2 * ETA**2 @ q

    shares = optimize.minimize(objective, np.ones(6), jac="3-point", bounds=[(0, None)] * 6, tol=1e-14).x
    np.testing.assert_allclose(fit.coefficients, shares * b, atol=1e-6)


def test_on_a_correlated_design_deletion_is_the_t_test():
    x, y = correlated_problem()
    fits = fit_thresholded(x, y, eta=stats.t.isf(0.025, N - 6) / np.sqrt(N))
    assert set(fits) == {(rule, "unknown") for rule in RULES}
    b, residual_sum = np.linalg.lstsq(x, y)[:2]
    errors = np.sqrt(residual_sum / (N - 6) * np.diag(np.linalg.inv(x.T @ x)))
    significant = 2 * stats.t.sf(abs(b) / errors, N - 6) < 0.05
    assert 0 < significant.sum() < 6
    np.testing.assert_allclose(fits["hard", "unknown"].coefficients, b * significant)
    for fit in fits.values():
        np.testing.assert_array_equal(fit.deleted, ~significant)
        np.testing.assert_allclose(fit.thresholds, stats.t.isf(0.025, N - 6) * errors)


def test_the_units_of_the_columns_do_not_matter():
    (x, y), units = correlated_problem(), np.geomspace(1e-12, 1e12, 6)
    plain, rescaled = (fit_thresholded(design, y, eta=ETA, sigma=SIGMA) for design in (x, x * units))
    assert len(plain) == 6
    for name, fit in plain.items():
        np.testing.assert_allclose(rescaled[name].coefficients * units, fit.coefficients)


@pytest.mark.parametrize(("x_unit", "y_unit"), [(1, 1e-200), (1e-200, 1e-90), (1e90, 1e-90)])
def test_extreme_units_neither_overflow_nor_lose_the_residual(x_unit, y_unit):
    x, y = correlated_problem()
    rescaled = fit_thresholded(x * x_unit, y * y_unit, eta=ETA)
    for name, fit in fit_thresholded(x, y, eta=ETA).items():
        np.testing.assert_allclose(rescaled[name].coefficients * (x_unit / y_unit), fit.coefficients)


def test_a_table_with_a_dummy_column_is_read_as_numbers():
    x, y = correlated_problem()
    table = pd.DataFrame({"dose": x[:, 0], "treated": x[:, 1] > 0})
    found, wanted = (fit_thresholded(each, y, eta=0.1)["soft", "unknown"] for each in (table, table.astype(float)))
    np.testing.assert_array_equal(found.coefficients, wanted.coefficients)


def test_a_square_design_needs_sigma():
    fits = fit_thresholded(2 * np.eye(4), [6, 1, -4, 0], eta=1, sigma=1)
    assert set(fits) == {(rule, "known") for rule in RULES}
    assert fits["soft", "known"].coefficients.tolist() == [2, 0, -1, 0]
    with pytest.raises(InputError, match="k = n"):
        fit_thresholded(np.eye(4), [6, 1, -4, 0], eta=1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x, y: {"x": x[:5], "y": y[:5]}, "k > n"),
        (lambda x, y: {"x": np.column_stack([x, x[:, 1] - 3 * x[:, 4]])}, r"rank-deficient.*\(2, 5, 7\)"),
        (lambda x, y: {"x": x * [1, 1, 0, 1, 1, 1]}, r"rank-deficient.*\(3\)"),
        (lambda x, y: {"x": 0 * x}, "rank-deficient"),
        (lambda x, y: {"x": x[:, 0]}, "x has shape"),
        (lambda x, y: {"y": y[1:]}, "y has shape"),
        (lambda x, y: {"y": np.append(y[1:], np.nan)}, "y must be a number .* not nan"),
        (lambda x, y: {"y": 1e200 * y}, "y must be a number from"),
        (lambda x, y: {"eta": 0}, "eta must be a positive"),
        (lambda x, y: {"eta": [1, 2]}, "eta has shape"),
        (lambda x, y: {"sigma": -1}, "sigma must be a positive"),
    ],
)
def test_bad_input_is_named(change, message):
    x, y = correlated_problem()
    with pytest.raises(InputError, match=message):
        fit_thresholded(**{"x": x, "y": y, "eta": 0.3} | change(x, y))
