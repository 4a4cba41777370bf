"""One cell of the excess-optimism study in careful NumPy, batched over replications as well as draws."""

import numpy as np

from benchmarks.baseline import bootstrap_edf

_BATCH = 16_384  # Values handled at once, as in the baseline.


def plain_study(basis, fit, mean, cell, rng, replications):
    """``sure_min``, ``loss``, ``test_error``, ``edf_plain`` and ``edf_bootstrap`` with σ = 1, as 5 × replications."""
    in_full = basis is not None and (cell["noise"] != "gaussian" or cell["bootstrap"] == "residual")
    centre = mean if basis is None else mean @ basis
    drawn = mean if in_full else centre
    step, parts = max(1, _BATCH // len(drawn)), []
    for start in range(0, replications, step):
        noise, fresh = _noise(cell, (2, min(step, replications - start), len(drawn)), rng)
        data = drawn + noise
        y = data @ basis if in_full else data
        estimate, df = fit(y)
        fitted = estimate @ basis.T if in_full else estimate
        residuals, error = data - fitted, drawn - fitted
        outside = rng.chisquare(len(mean) - len(drawn), (2, len(y))) if len(drawn) < len(mean) else (0, 0)
        parts.append(
            [
                _dot(residuals, residuals) + outside[0] + 2 * df,
                _dot(error, error),
                _dot(error + fresh, error + fresh) + outside[1],
                _dot(fitted, noise) - df,
                _bootstrap(basis, fit, cell, y, estimate, residuals, rng),
            ]
        )
    return np.concatenate(parts, axis=1)


def _noise(cell, shape, rng):
    if cell["noise"] == "student_t":
        return rng.standard_t(cell["noise_df"], shape) * np.sqrt(1 - 2 / cell["noise_df"])
    return rng.standard_normal(shape) if cell["noise"] == "gaussian" else rng.laplace(0, np.sqrt(0.5), shape)


def _bootstrap(basis, fit, cell, y, estimate, residuals, rng):
    kind, draws, (count, d) = cell["bootstrap"], cell["bootstrap_draws"], y.shape
    if not draws:
        return np.zeros(count)
    if kind == "parametric" and draws * d >= _BATCH:
        return [bootstrap_edf(fit, centre, draws, rng) for centre in estimate]
    centres, width, variances = estimate, d, np.ones(count)
    if kind == "perturbation":
        centres, variances = y, cell["bootstrap_scale"] * variances
    elif kind == "residual":
        residuals = residuals - residuals.mean(axis=1, keepdims=True)
        width, variances = residuals.shape[1], np.maximum(_dot(residuals, residuals) / residuals.shape[1], 1e-300)

    totals, group, step = np.zeros(count), max(1, _BATCH // (draws * width)), max(1, _BATCH // width)
    for first in range(0, count, group):
        rows = slice(first, first + group)
        for start in range(0, draws, step):
            shape = (len(centres[rows]), min(step, draws - start), width)
            if kind == "residual":
                picks = rng.integers(width, size=shape)
                if shape[0] > 1:
                    picks += width * np.arange(shape[0])[:, None, None]
                noise = residuals[rows].take(picks)
                noise = noise if basis is None else (noise.reshape(-1, width) @ basis).reshape(*shape[:2], d)
            else:
                noise = rng.standard_normal(shape)
                if kind == "perturbation":
                    noise *= np.sqrt(cell["bootstrap_scale"])
            refit, df = fit((centres[rows, None] + noise).reshape(-1, d))
            covariances = _dot(refit.reshape(shape[0], -1), noise.reshape(shape[0], -1))
            totals[rows] += covariances / variances[rows] - df.reshape(shape[:2]).sum(axis=1)
    return totals / draws


def _dot(left, right):
    return np.einsum("ij,ij->i", left, right)
