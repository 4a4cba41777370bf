"""The Monte Carlo step behind every edf: add noise to a centre, tune, and set the fit against the noise.

A replication runs it about the true mean, and the bootstrap about an estimate.
"""

from typing import Any, NamedTuple

import numpy as np

from sure_dist.families.base import Draws, Family, Fit
from sure_dist.families.control import LinearRule
from sure_dist.numerics.arrays import Array
from sure_dist.numerics.jit import inline, kernel
from sure_dist.numerics.lanes import WIDTH, Lanes, fma, load_first, splat, total
from sure_dist.numerics.memory import keep_freed_memory
from sure_dist.numerics.rows import SHORT_ROW, row_dot

_MOST_VALUES = 2**22


class Trial(NamedTuple):
    """One row for each centre and draw. The terms are ⟨estimate, noise⟩/variance − df, tuned and at the fixed s.

    The losses are the squared distances of those two estimates from the centre.
    """

    y: Array
    fit: Fit
    plain_term: Array
    fixed_term: Array
    loss: Array
    fixed_loss: Array
    train_error: Array

    @property
    def edf(self) -> Array:
        """Only for a family whose df is unbiased, as then the term at the fixed s has mean 0."""
        return self.plain_term - self.fixed_term


def rows_at_once(family: Family, width: int) -> int:
    """How many data sets of ``width`` random numbers to handle together. Changing this changes bootstrap results.

    They should fit the cache, unless they share the work of a fit, or a pass over the basis that they are turned into.
    """
    shared = family.rows_in_lanes or width > family.dimension
    return max(family.values_at_once // width, min(WIDTH, _MOST_VALUES // width) if shared else 1, 1)


def trial(family: Family, centres: Array, noise: Array, variances: Array, choice: Any) -> Trial:
    """Tune on ``centres`` (centres × d) plus ``noise`` (centres × draws × d), whose variance goes with the centre."""
    centres, noise = np.ascontiguousarray(centres), np.ascontiguousarray(noise)
    y, fit = _tuned(family, centres, noise)
    fixed, fixed_df = family.fixed(y.reshape(noise.shape), choice)
    sums = np.empty((5, len(y)))
    _measure(
        centres,
        noise,
        variances,
        np.ascontiguousarray(fit.estimate),
        np.ascontiguousarray(fixed).reshape(y.shape),
        sums,
    )
    fixed_term = (sums[1].reshape(noise.shape[:2]) - fixed_df).ravel()
    return Trial(y, fit, sums[0] - fit.df, fixed_term, *sums[2:])


def controlled(family: Family, centres: Array, noise: Array, variances: Array, rule: LinearRule) -> Draws:
    """The same step where df may be biased, with the term of a linear ``rule`` as the control variate."""
    y, fit = _tuned(family, np.ascontiguousarray(centres), np.ascontiguousarray(noise))
    covariances = row_dot(fit.estimate, noise.reshape(y.shape)) / variances.repeat(noise.shape[1])
    return Draws(fit.tuning, covariances - rule.term(noise, variances) - fit.df, fit.df)


def _tuned(family: Family, centres: Array, noise: Array) -> tuple[Array, Fit]:
    keep_freed_memory()
    count, draws, dimension = noise.shape
    if centres.shape != (count, dimension):
        raise ValueError(f"centres of shape {centres.shape} do not go with noise of shape {noise.shape}")
    y = np.empty((count * draws, dimension))
    _shift(centres, noise, y)
    fit = family.tune(y)
    if fit.estimate.shape != y.shape:
        raise ValueError(f"{type(family).__name__}.tune returned shape {fit.estimate.shape}, not {y.shape}")
    return y, fit


@kernel
def _shift(centres: Array, noise: Array, out: Array) -> None:
    count, draws, dimension = noise.shape
    for centre in range(count):
        for draw in range(draws):
            for i in range(dimension):
                out[np.uint64(centre * draws + draw), i] = centres[centre, i] + noise[centre, draw, i]


@inline
def _add(sums: tuple[Lanes, ...], centre: Lanes, error: Lanes, tuned: Lanes, fixed: Lanes) -> tuple[Lanes, ...]:
    miss, fixed_miss, residual = tuned - centre, fixed - centre, centre + error - tuned
    return (
        fma(tuned, error, sums[0]),
        fma(fixed, error, sums[1]),
        fma(miss, miss, sums[2]),
        fma(fixed_miss, fixed_miss, sums[3]),
        fma(residual, residual, sums[4]),
    )


@kernel
def _measure(centres: Array, noise: Array, variances: Array, tuned: Array, fixed: Array, out: Array) -> None:
    """The sums behind the last five fields of ``Trial``, in one pass, since long rows do not stay in the cache."""
    count, draws, size = noise.shape
    for centre in range(count):
        precision = 1 / variances[centre]
        for draw in range(draws):
            row = centre * draws + draw
            sums: tuple[Any, ...] = (0.0, 0.0, 0.0, 0.0, 0.0)
            if size <= SHORT_ROW:
                for i in range(size):
                    sums = _add(sums, centres[centre, i], noise[centre, draw, i], tuned[row, i], fixed[row, i])
            else:
                zero = splat(0.0)
                lanes: tuple[Lanes, ...] = (zero, zero, zero, zero, zero)
                for at in range(0, size, WIDTH):
                    here, left = row * size + at, size - at
                    middle, error = load_first(centres, centre * size + at, left), load_first(noise, here, left)
                    lanes = _add(lanes, middle, error, load_first(tuned, here, left), load_first(fixed, here, left))
                sums = total(lanes[0]), total(lanes[1]), total(lanes[2]), total(lanes[3]), total(lanes[4])
            out[0, row], out[1, row] = sums[0] * precision, sums[1] * precision
            out[2, row], out[3, row], out[4, row] = sums[2:]
