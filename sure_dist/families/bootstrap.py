"""The three bootstraps of edf and df. Each is the Monte Carlo step with an estimate as the truth."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from sure_dist.families.base import Draws, Family
from sure_dist.families.monte_carlo import trial
from sure_dist.numerics.arrays import Array, Integers
from sure_dist.numerics.jit import kernel
from sure_dist.numerics.keys import Key
from sure_dist.numerics.rows import row_dot, row_product
from sure_dist.numerics.sampling import GAUSSIAN, uniforms

_CACHED_VALUES = 2**15  # Values handled at once. It also cuts the noise into streams, so changing it changes results.


class Bootstrap(NamedTuple):
    """Means over the draws about each centre, and the Monte Carlo standard error of ``edf``."""

    edf: Array
    df_naive: Array
    edf_se: Array


def gaussian_bootstrap(
    family: Family, centres: Array, variance: float, key: Key, replications: Integers, draws: int
) -> Bootstrap:
    """Parametric about the estimates with variance 1, or perturbation about the data with a smaller variance."""
    out = np.empty((3, len(centres)))
    short = family.has_shortcut(centres, variance)
    for rows in _groups(np.flatnonzero(short), draws):
        out[:, rows] = _means(family.shortcut(centres[rows], variance, key, replications[rows], draws))
    for rows in _groups(np.flatnonzero(~short), draws * family.dimension):
        out[:, rows] = _means(gaussian_draws(family, centres[rows], variance, key, replications[rows], draws))
    return Bootstrap(*out)


def gaussian_draws(
    family: Family, centres: Array, variance: float, key: Key, replications: Integers, draws: int
) -> Draws:
    """Plain Gaussian draws of all d coordinates."""

    def noise(part: int, count: int) -> Array:
        values = GAUSSIAN.draw(key, replications, count * family.dimension, part)
        if variance != 1:
            values *= math.sqrt(variance)
        return values

    return _draws(family, centres, np.full(len(centres), variance), noise, family.dimension, draws, gaussian=True)


def residual_bootstrap(
    family: Family, centres: Array, residuals: Array, key: Key, replications: Integers, draws: int
) -> Bootstrap:
    """Resample the n centred ``residuals`` of each centre. Where they are all equal, edf is 0."""
    out = np.zeros((3, len(centres)))
    flat = np.ptp(residuals, axis=1) == 0
    if flat.any():
        out[1, flat] = family.tune(centres[flat]).df
    for rows in _groups(np.flatnonzero(~flat), draws * residuals.shape[1]):
        out[:, rows] = _means(_residual_draws(family, centres[rows], residuals[rows], key, replications[rows], draws))
    return Bootstrap(*out)


def _residual_draws(
    family: Family, centres: Array, residuals: Array, key: Key, replications: Integers, draws: int
) -> Draws:
    n = residuals.shape[1]
    residuals = residuals - residuals.mean(axis=1, keepdims=True)

    def noise(part: int, count: int) -> Array:
        values = _pick(residuals, uniforms(key, replications, count * n, part)).reshape(-1, n)
        return values if family.basis is None else row_product(values, family.basis)

    return _draws(family, centres, row_dot(residuals, residuals) / n, noise, n, draws, gaussian=False)


def _draws(
    family: Family,
    centres: Array,
    variances: Array,
    noise: Callable[[int, int], Array],
    width: int,
    draws: int,
    gaussian: bool,
) -> Draws:
    """Tune on ``noise(part, count)`` about the centres, a few draws of ``width`` random numbers at a time."""
    choice = family.anchor(centres, variances)
    out = np.empty((3, len(centres), draws))
    step = max(1, _CACHED_VALUES // width)
    for part, start in enumerate(range(0, draws, step)):
        shape = (len(centres), min(step, draws - start))
        found = trial(family, centres, noise(part, shape[1]).reshape(*shape, -1), variances, choice)
        for target, values in zip(out, (found.fit.tuning, found.edf(family, gaussian), found.fit.df), strict=True):
            target[:, start : start + step] = values.reshape(shape)
    return Draws(*out)


def _groups(rows: Integers, values_each: int) -> Iterator[Integers]:
    size = max(1, _CACHED_VALUES // values_each)
    return (rows[start : start + size] for start in range(0, len(rows), size))


def _means(found: Draws) -> tuple[Array, Array, Array]:
    count = found.edf.shape[1]
    edf = found.edf.mean(axis=1)
    deviations = found.edf - edf[:, None]
    se = np.sqrt(row_dot(deviations, deviations) / (count * (count - 1) or np.nan))
    return edf, found.df.mean(axis=1), se


@kernel
def _pick(pools: Array, units: Array) -> Array:
    """Replace each uniform by the member of its row's pool that it points to."""
    size = pools.shape[1]
    for row in range(len(units)):
        for i in range(units.shape[1]):
            units[row, i] = pools[row, np.uint64(units[row, i] * size)]
    return units
