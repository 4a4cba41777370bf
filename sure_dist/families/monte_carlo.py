"""The Monte Carlo step behind every edf: add noise to a centre, tune, and set the fit against the noise.

A replication runs it about the true mean, and the bootstrap about an estimate.
"""

from typing import Any, NamedTuple

import numpy as np

from sure_dist.families.base import Family, Fit
from sure_dist.numerics.arrays import Array
from sure_dist.numerics.jit import kernel
from sure_dist.numerics.lanes import WIDTH, fma, load_first, splat, store_first, total
from sure_dist.numerics.memory import keep_freed_memory


class Trial(NamedTuple):
    """One row for each centre and draw. The terms are ⟨estimate, noise⟩/variance − df, tuned and at the fixed s."""

    y: Array
    fit: Fit
    fixed_estimate: Array
    plain_term: Array
    fixed_term: Array

    def edf(self, family: Family, gaussian: bool) -> Array:
        """The plain term, less the fixed one wherever that is known to have mean zero."""
        return self.plain_term - self.fixed_term if gaussian or family.linear else self.plain_term


def trial(family: Family, centres: Array, noise: Array, variances: Array, choice: Any) -> Trial:
    """Tune on ``centres`` (centres × d) plus ``noise`` (centres × draws × d), whose variance goes with the centre."""
    keep_freed_memory()
    count, draws, dimension = noise.shape
    noise, y = np.ascontiguousarray(noise), np.empty(noise.shape)
    _shift(np.ascontiguousarray(centres), noise, y)
    rows = y.reshape(-1, dimension)
    fit = family.tune(rows)
    fixed_estimate, fixed_df = family.fixed(y, choice)
    fixed_estimate = np.ascontiguousarray(fixed_estimate).reshape(rows.shape)
    if fit.estimate.shape != rows.shape:
        raise ValueError(f"{type(family).__name__}.tune returned shape {fit.estimate.shape}, not {rows.shape}")

    terms = np.empty((2, count, draws))
    terms[0], terms[1] = fit.df.reshape(count, draws), fixed_df
    _covariances_less(np.ascontiguousarray(fit.estimate), fixed_estimate, noise, variances, terms)
    return Trial(rows, fit, fixed_estimate, terms[0].ravel(), terms[1].ravel())


@kernel
def _shift(centres: Array, noise: Array, out: Array) -> None:
    count, draws, dimension = noise.shape
    for centre in range(count):
        for row in range(centre * draws, (centre + 1) * draws):
            for at in range(0, dimension, WIDTH):
                left, here = dimension - at, row * dimension + at
                value = load_first(centres, centre * dimension + at, left) + load_first(noise, here, left)
                store_first(out, here, left, value)


@kernel
def _covariances_less(tuned: Array, fixed: Array, noise: Array, variances: Array, terms: Array) -> None:
    """Replace the df of each of the two estimates, in ``terms``, by ⟨estimate, noise⟩/variance − df."""
    count, draws, dimension = noise.shape
    for centre in range(count):
        precision = 1 / variances[centre]
        for draw in range(draws):
            start = (centre * draws + draw) * dimension
            tuned_sums = fixed_sums = splat(0.0)
            for at in range(start, start + dimension, WIDTH):
                left = start + dimension - at
                values = load_first(noise, at, left)
                tuned_sums = fma(load_first(tuned, at, left), values, tuned_sums)
                fixed_sums = fma(load_first(fixed, at, left), values, fixed_sums)
            terms[0, centre, draw] = total(tuned_sums) * precision - terms[0, centre, draw]
            terms[1, centre, draw] = total(fixed_sums) * precision - terms[1, centre, draw]
