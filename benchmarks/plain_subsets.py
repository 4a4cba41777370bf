"""The subset families as a careful NumPy user would write them, batched.

``PLAIN[name](x, n, **options)`` does the set-up for the n × p design ``x`` (None for the identity) and returns
``(basis, fit)``. ``basis`` is the n × d orthonormal matrix to rotate into, or None. ``fit(y)`` takes rows × d, with
noise of variance 1, and returns the estimates and their df. Designs must have independent columns.
"""

from itertools import combinations

import numpy as np

_VALUES_AT_ONCE = 2**18


def nested_subsets(x, n):
    def fit(y):
        gains = np.zeros((len(y), y.shape[1] + 1))
        np.cumsum(y * y - 2, axis=1, out=gains[:, 1:])
        size = gains.argmax(axis=1)
        return y * (index < size[:, None]), size

    index = np.arange(n if x is None else x.shape[1])
    return None if x is None else np.linalg.qr(x)[0], fit


def hard_threshold(x, n, penalty=2.0):
    def fit(y):
        kept = y * y > penalty
        return y * kept, np.count_nonzero(kept, axis=1)

    return _unit(x), fit


def subsets(x, n, models):
    return _listed(x, n, [np.array(model, dtype=int) - 1 for model in models], 2.0)


def best_subset(x, n, penalty=2.0, size=None):
    """On correlated columns this tries every subset, which is practical up to about p = 16."""
    if not _orthogonal(x):
        p = x.shape[1]
        sizes = range(p + 1) if size is None else [size]
        return _listed(x, n, [list(model) for k in sizes for model in combinations(range(p), k)], penalty)
    if size is None:
        return hard_threshold(x, n, penalty)

    def fit(y):
        squares = y * y
        cutoff = np.partition(squares, -size, axis=1)[:, -size, None] if size else np.inf
        return y * (squares >= cutoff), np.full(len(y), size)

    return _unit(x), fit


def _listed(x, n, models, penalty):
    """One matrix product gives the fitted sum of squares of every model."""
    sizes = np.array([len(model) for model in models])
    if _orthogonal(x):
        members = np.zeros((len(models), n if x is None else x.shape[1]))
        for row, model in zip(members, models, strict=True):
            row[model] = 1

        def fit(y):
            best = ((y * y) @ members.T - penalty * sizes).argmax(axis=1)
            return y * members[best], sizes[best]

        return _unit(x), fit

    basis, triangle = np.linalg.qr(x)
    bases = [np.linalg.qr(triangle[:, model])[0] for model in models]
    p = x.shape[1]
    # With many models of few columns, it pays that each sum of squares is linear in the products y_i y_j.
    if p <= 20 and len(models) > p:
        i, j = np.triu_indices(p)
        hats = np.array([q @ q.T for q in bases])
        forms = np.ascontiguousarray((hats[:, i, j] * np.where(i == j, 1, 2)).T)
        step = max(16, _VALUES_AT_ONCE // len(models))

        def fit(y):
            products = y[:, i] * y[:, j]
            parts = [
                (products[at : at + step] @ forms - penalty * sizes).argmax(axis=1) for at in range(0, len(y), step)
            ]
            best = np.concatenate(parts)
            return np.einsum("rij,rj->ri", hats[best], y), sizes[best]

        return basis, fit

    blocks = [q if q.size else np.zeros((p, 1)) for q in bases]  # reduceat cannot sum an empty block.
    directions, starts = np.hstack(blocks), np.cumsum([0] + [q.shape[1] for q in blocks[:-1]])

    def fit(y):
        coordinates = y @ directions
        best = (np.add.reduceat(coordinates * coordinates, starts, axis=1) - penalty * sizes).argmax(axis=1)
        estimate = np.empty_like(y)
        for model in np.unique(best):
            rows = best == model
            estimate[rows] = y[rows] @ bases[model] @ bases[model].T
        return estimate, sizes[best]

    return basis, fit


def _unit(x):
    return None if x is None else x / np.linalg.norm(x, axis=0)


def _orthogonal(x):
    return x is None or np.allclose(_unit(x).T @ _unit(x), np.eye(x.shape[1]), atol=1e-10)


PLAIN = {
    "hard_threshold": hard_threshold,
    "nested_subsets": nested_subsets,
    "subsets": subsets,
    "best_subset": best_subset,
}
