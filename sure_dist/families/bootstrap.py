"""The three bootstraps of edf and df. Each is the Monte Carlo step with an estimate as the truth."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from sure_dist.families.base import Draws, Family
from sure_dist.families.monte_carlo import has_control, rows_at_once, trial, uncontrolled
from sure_dist.families.resampling import gaussian_noise, resample, residual_noise
from sure_dist.families.tiles import FEW_DRAWS, TileNoise, draw_in_tiles, suits_tiles
from sure_dist.numerics.arrays import Array, Flags, Integers
from sure_dist.numerics.jit import kernel
from sure_dist.numerics.keys import Key
from sure_dist.numerics.lanes import WIDTH, fma, lane_numbers, load_first, select, splat, store_first, total
from sure_dist.numerics.rows import row_dot, row_product
from sure_dist.numerics.sampling import GAUSSIAN

_KEPT_DRAWS = 2**16  # Draws whose results are held at once, unless one centre has more.
_ROUNDING = 2.0**-44  # Residuals that vary by less than this share of the data are an exact fit.


class Bootstrap(NamedTuple):
    """Means over the draws about each centre, and the Monte Carlo standard error of ``edf``."""

    edf: Array
    df_naive: Array
    edf_se: Array


def gaussian_bootstrap(
    family: Family, centres: Array, variance: float, key: Key, replications: Integers, draws: int
) -> Bootstrap:
    """Parametric about the estimates with variance 1, or perturbation about the data with a smaller variance."""
    out, variances = np.empty((3, len(centres))), np.full(len(centres), float(variance))
    short = family.has_shortcut(centres, variance)
    tiled = ~short & family.linear & _can_scan(family, centres, draws, family.dimension)
    for rows in _groups(short, _KEPT_DRAWS / draws):
        out[:, rows] = _means(family.shortcut(centres[rows], variance, key, replications[rows], draws))
    for rows in _groups(tiled, _KEPT_DRAWS / draws):
        noise = gaussian_noise(key, replications[rows], variance, family.dimension)
        out[:, rows] = _means(scanned_draws(family, centres[rows], variances[rows], noise, draws))
    for rows in _groups(~short & ~tiled, rows_at_once(family, family.dimension) / draws):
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


def scanned_draws(family: Family, centres: Array, variances: Array, noise: TileNoise, draws: int) -> Draws:
    """Draws of all d coordinates in tiles, for centres that the family can scan."""
    anchors = family.anchor(centres, variances) if family.linear else np.zeros(len(centres))
    return draw_in_tiles(family.scan, centres, anchors, variances, noise, draws)


def residual_bootstrap(
    family: Family, centres: Array, residuals: Array, key: Key, replications: Integers, draws: int
) -> Bootstrap:
    """Resample the n centred ``residuals`` of each centre. Where they are all equal but for rounding, edf is 0."""
    out, n = np.zeros((3, len(centres))), residuals.shape[1]
    levels, sums_of_squares = _moments(np.ascontiguousarray(residuals))
    variances = sums_of_squares / n
    flat = variances <= _ROUNDING**2 * (1 + levels**2 + row_dot(centres, centres) / n)
    if flat.any():
        out[1, flat] = family.tune(centres[flat]).df
    pools, tiled = residuals - levels[:, None], ~flat & _can_scan(family, centres, draws, n)
    for rows in _groups(tiled, _KEPT_DRAWS / draws):
        noise = residual_noise(key, replications[rows], pools[rows], family.basis_rows)
        out[:, rows] = _means(scanned_draws(family, centres[rows], variances[rows], noise, draws))
    for rows in _groups(~flat & ~tiled, rows_at_once(family, n) / draws):
        out[:, rows] = _means(
            _residual_draws(family, centres[rows], pools[rows], variances[rows], key, replications[rows], draws)
        )
    return Bootstrap(*out)


def _residual_draws(
    family: Family, centres: Array, pools: Array, variances: Array, key: Key, replications: Integers, draws: int
) -> Draws:
    n = pools.shape[1]

    def noise(part: int, count: int) -> Array:
        values = resample(key, replications, pools, count * n, part)
        return values if family.basis is None else row_product(values.reshape(-1, n), family.basis)

    return _draws(family, centres, variances, noise, n, draws, gaussian=False)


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
    controlled = has_control(family, gaussian)
    choice = family.anchor(centres, variances) if controlled else None
    out = np.empty((3, len(centres), draws))
    step = rows_at_once(family, width)
    for part, start in enumerate(range(0, draws, step)):
        shape = (len(centres), min(step, draws - start))
        values = noise(part, shape[1]).reshape(*shape, -1)
        if not controlled:
            found = uncontrolled(family, centres, values, variances)
        elif scanned := family.scan_rows(centres, choice, variances, values):
            found = scanned
        else:
            tried = trial(family, centres, values, variances, choice)
            found = Draws(tried.fit.tuning, tried.edf(family, gaussian), tried.fit.df)
        for target, field in zip(out, found, strict=True):
            target[:, start : start + step] = field.reshape(shape)
    return Draws(*out)


def _can_scan(family: Family, centres: Array, draws: int, width: int) -> Flags:
    return family.can_scan(centres) if suits_tiles(draws, width) else np.zeros(len(centres), dtype=bool)


def _groups(chosen: Flags, about: float) -> Iterator[Integers | slice]:
    """The chosen rows, ``about`` so many at a time. Neighbours come as a slice, which spares a copy."""
    rows, size = np.flatnonzero(chosen), max(1, round(about))
    for start in range(0, len(rows), size):
        group = rows[start : start + size]
        yield slice(group[0], group[-1] + 1) if group[-1] - group[0] < len(group) else group


def _means(found: Draws) -> tuple[Array, Array, Array]:
    count = found.edf.shape[1]
    if count <= FEW_DRAWS:
        (edf, squares), (df, _) = (_column_moments(np.ascontiguousarray(part.T)) for part in (found.edf, found.df))
    else:
        (edf, squares), (df, _) = (_moments(np.ascontiguousarray(part)) for part in (found.edf, found.df))
    return edf, df, np.sqrt(squares / (count * (count - 1) or np.nan))


@kernel
def _moments(values: Array) -> tuple[Array, Array]:
    """The mean of each row, and the sum of squared deviations from it."""
    count, size = values.shape
    means, sums_of_squares = np.empty(count), np.empty(count)
    for row in range(count):
        sums = squares = splat(0.0)
        for at in range(0, size, WIDTH):
            sums = sums + load_first(values, row * size + at, size - at)
        mean = total(sums) / size
        for at in range(0, size, WIDTH):
            deviation = select(lane_numbers() < size - at, load_first(values, row * size + at, size - at) - mean, 0.0)
            squares = fma(deviation, deviation, squares)
        means[row], sums_of_squares[row] = mean, total(squares)
    return means, sums_of_squares


@kernel
def _column_moments(values: Array) -> tuple[Array, Array]:
    """The same for each column."""
    size, count = values.shape
    means, sums_of_squares = np.empty(count), np.empty(count)
    for at in range(0, count, WIDTH):
        sums = squares = splat(0.0)
        for row in range(size):
            sums = sums + load_first(values, row * count + at, count - at)
        mean = sums / size
        for row in range(size):
            deviation = load_first(values, row * count + at, count - at) - mean
            squares = fma(deviation, deviation, squares)
        store_first(means, at, count - at, mean)
        store_first(sums_of_squares, at, count - at, squares)
    return means, sums_of_squares
