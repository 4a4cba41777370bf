"""The linear families as explicit n × n matrices, tuned by brute force."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.stats import ks_2samp

from sure_dist.families.base import Problem
from sure_dist.families.catalogue import family_class
from sure_dist.families.design import Design


def make_family(name, n, x=None, sigma=1.0, sigmas=None):
    """``x`` is the design as the user has it."""
    if x is not None and sigmas is not None:
        x = x * (sigma / sigmas)[:, None]
    return family_class(name)(Problem(n, sigma, sigmas, None if x is None else Design.of(x)))


def tune_in_full(family, y):
    """The fit to rows of n values, with its estimate in those n coordinates."""
    if family.basis is None:
        return family.tune(y)
    fit = family.tune(y @ family.basis)
    return fit._replace(estimate=fit.estimate @ family.basis.T)


def awkward_designs(rng, n=12):
    plain = rng.standard_normal((n, 5))
    return {
        "plain": plain,
        "repeated and zero columns": np.column_stack([plain, plain[:, 0] - 2 * plain[:, 3], np.zeros(n)]),
        "wide": rng.standard_normal((n, 2 * n + 1)),
        "wide and of low rank": plain @ rng.standard_normal((5, 2 * n)),
        "orthogonal": np.linalg.qr(plain)[0] * [0.1, 3, 1, 20, 7],
        "one column": plain[:, :1],
    }


def diagonal_sure(y, eigenvalues, s):
    """Rows × values of s, or one value for each row if ``s`` is a column."""
    kept = eigenvalues / (eigenvalues + s[..., None])
    lost = 1 / (1 + eigenvalues / s[..., None])
    return np.einsum("...j,...j", (y * y)[:, None], lost * lost) + 2 * kept.sum(axis=-1)


def least_diagonal_sure(y, eigenvalues, step=0.02):
    """For each row: the least SURE on a fine grid in log s that ends with ∞, and its number of local minima there."""
    logs = np.arange(np.log(eigenvalues.min() / max((y * y).max(), 1)) - 3, np.log(eigenvalues.max()) + 14, step)
    values = diagonal_sure(y, eigenvalues, np.r_[np.exp(logs), np.inf])
    falls = np.diff(values, axis=1) < 0
    return values.min(axis=1), (falls[:, :-1] & ~falls[:, 1:]).sum(axis=1) + falls[:, -1]


def best_hat(hat, y):
    """The s in (0, ∞] that minimises SURE for ``hat(s)``: a grid, and then Brent's method about its best point."""

    def sure(log_s):
        matrix = hat(np.exp(log_s))
        return np.sum((y - matrix @ y) ** 2) + 2 * np.trace(matrix)

    grid = np.arange(-9, 18, 0.1)
    start = grid[np.argmin([sure(point) for point in grid])]
    found = minimize_scalar(sure, bounds=(start - 0.1, start + 0.1), method="bounded", options={"xatol": 1e-10})
    return (np.inf, y @ y) if y @ y <= found.fun else (np.exp(found.x), found.fun)


def neighbor_hats(points):
    """H_1, ..., H_n for whole-numbered points, whose ties are exact."""
    n = len(points)
    hats = np.zeros((n, n, n))
    for i in range(n):
        order = sorted(range(n), key=lambda j: (j != i, np.sum((points[j] - points[i]) ** 2), j))
        for k in range(1, n + 1):
            hats[k - 1, i, order[:k]] = 1 / k
    return hats


def assert_same_law(first, second):
    """A two-sample Kolmogorov–Smirnov test at the level of four standard errors, blind to rounding."""
    first, second = (
        np.where(np.abs(values) < 1e-9, 0, values).astype(np.float32).ravel() for values in (first, second)
    )
    assert ks_2samp(first, second, method="asymp").pvalue > 6e-5
