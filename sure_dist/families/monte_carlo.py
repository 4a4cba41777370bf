"""The Monte Carlo step behind every edf: add noise to a centre, tune, and set the fit against the noise.

A replication runs it about the true mean, and the bootstrap about an estimate.
"""

from typing import Any, NamedTuple

import numpy as np

from sure_dist.families.base import Family, Fit
from sure_dist.numerics.arrays import Array
from sure_dist.numerics.jit import kernel
from sure_dist.numerics.lanes import WIDTH, load_first, store_first
from sure_dist.numerics.rows import row_dot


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
    count, draws, dimension = noise.shape
    y = _shift(centres, noise)
    rows, noise = y.reshape(-1, dimension), noise.reshape(-1, dimension)

    def term(estimate: Array, df: Array) -> Array:
        return (row_dot(estimate, noise).reshape(count, draws) / variances[:, None] - df).ravel()

    fit = family.tune(rows)
    fixed_estimate, fixed_df = family.fixed(y, choice)
    fixed_estimate = fixed_estimate.reshape(-1, dimension)
    plain_term = term(fit.estimate, fit.df.reshape(count, draws))
    return Trial(rows, fit, fixed_estimate, plain_term, term(fixed_estimate, fixed_df))


@kernel
def _shift(centres: Array, noise: Array) -> Array:
    count, draws, dimension = noise.shape
    out = np.empty_like(noise)
    for centre in range(count):
        for row in range(centre * draws, (centre + 1) * draws):
            for at in range(0, dimension, WIDTH):
                left, here = dimension - at, row * dimension + at
                value = load_first(centres, centre * dimension + at, left) + load_first(noise, here, left)
                store_first(out, here, left, value)
    return out
