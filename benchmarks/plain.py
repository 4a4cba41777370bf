"""The families in careful batched NumPy, as yardsticks.

``PLAIN[name](x, n, **options)`` does the set-up once and returns ``(basis, fit)``. ``basis`` is the n × d orthonormal
matrix to rotate into, or None, and ``fit(y)`` takes rows × d of unit variance and returns the estimates and their df.
"""

from functools import partial

import numpy as np

from benchmarks.baseline import shrinkage, soft_threshold


def _in_span(fit):
    return lambda x, n: (None if x is None else np.linalg.qr(x)[0], fit)


def _james_stein(y):
    keep = np.maximum(1 - max(y.shape[1] - 2, 0) / np.einsum("ij,ij->i", y, y), 0)
    return keep[:, None] * y, keep * y.shape[1]


def _least_squares(y):
    return y, np.full(len(y), y.shape[1])


def _garrote(y):
    rows, n = y.shape
    squares = np.zeros((rows, n + 1))
    np.square(y, out=squares[:, 1:])
    squares.sort(axis=1)
    inverses = np.zeros((rows, n + 1))  # Σ 1/y² over the coordinates above each threshold.
    np.cumsum(1 / squares[:, :0:-1], axis=1, out=inverses[:, -2::-1])
    above = np.arange(n, -1, -1)
    best = (np.cumsum(squares, axis=1) + 2 * above + squares * (squares + 2) * inverses).argmin(axis=1)
    square = squares[np.arange(rows), best]
    return y * np.maximum(1 - square[:, None] / (y * y), 0), n - best + square * inverses[np.arange(rows), best]


def _diagonal_shrinkage(eigenvalues):
    """The best point of a grid in log s, by one matrix product, and then three steps of Newton's method."""
    step = 0.25
    grid = np.exp(np.arange(np.log(eigenvalues.min()) - 10, np.log(eigenvalues.max()) + 10, step))
    lost = grid / (eigenvalues[:, None] + grid)
    table, penalties = lost**2, 2 * (1 - lost).sum(axis=0)
    dot = partial(np.einsum, "ij,ij->i")

    def fit(y):
        squares = y * y
        s = grid[(squares @ table + penalties).argmin(axis=1)]
        for _ in range(3):
            u = eigenvalues / (eigenvalues + s[:, None])
            w = 1 - u
            wu, excess = w * u, squares * w
            bend = dot(wu, (3 * u - 1) * excess + w - u)
            s = s * np.exp(np.clip(-dot(wu, excess - 1) / np.abs(bend), -step, step))
        u = eigenvalues / (eigenvalues + s[:, None])
        return u * y, u.sum(axis=1)

    return fit


def _ridge(x, n):
    basis, singular_values, _ = (None, np.ones(n), None) if x is None else np.linalg.svd(x, full_matrices=False)
    return basis, _diagonal_shrinkage(singular_values**2)


def _heteroskedastic_shrinkage(x, n, sigma_ratio=1.0):
    return None, _diagonal_shrinkage(np.geomspace(1, sigma_ratio, n) ** -2)


def _nearest_neighbors(x, n):
    points = np.arange(n)[:, None] if x is None else x
    neighbors = np.array([((points - point) ** 2).sum(axis=1).argsort(kind="stable") for point in points]).T.copy()

    def fit(y):
        columns = np.ascontiguousarray(y.T)
        sums, estimate = np.zeros_like(columns), np.empty_like(columns)
        best, df = np.full(len(y), np.inf), np.empty(len(y))
        for k in range(1, n + 1):
            sums += columns[neighbors[k - 1]]
            errors = sums - k * columns
            sure = np.einsum("ij,ij->j", errors, errors) / k**2 + 2 * n / k
            better = np.flatnonzero(sure < best)
            best[better], df[better], estimate[:, better] = sure[better], n / k, sums[:, better] / k
        return estimate.T, df

    return None, fit


PLAIN = {
    "shrinkage": _in_span(shrinkage),
    "james_stein": _in_span(_james_stein),
    "least_squares": _in_span(_least_squares),
    "soft_threshold": _in_span(soft_threshold),
    "garrote": _in_span(_garrote),
    "ridge": _ridge,
    "heteroskedastic_shrinkage": _heteroskedastic_shrinkage,
    "nearest_neighbors": _nearest_neighbors,
}
