"""The three bootstraps of edf and df. Each is the Monte Carlo step with an estimate as the truth."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from sure_dist.families.base import Draws, Family
from sure_dist.families.control import linearise_each
from sure_dist.families.monte_carlo import controlled, rows_at_once, trial
from sure_dist.families.resampling import gaussian_noise, resample, residual_noise
from sure_dist.families.tiles import TiledDraws, TileNoise, suits_tiles
from sure_dist.numerics.arrays import Array, Flags, Integers
from sure_dist.numerics.keys import Key
from sure_dist.numerics.rows import row_dot, row_product, row_sums
from sure_dist.numerics.sampling import GAUSSIAN

_KEPT_DRAWS = 2**16  # Draws whose results are held at once, unless one centre has more.
_ROUNDING = 2.0**-44  # Residuals that vary by less than this share of the data are an exact fit.


class Bootstrap(NamedTuple):
    """Means over so many ``draws`` about each centre: of the edf term, its square and the naive df."""

    edf: Array
    edf_squared: Array
    df_naive: Array
    draws: int

    @classmethod
    def of(cls, sums: Array, draws: int) -> "Bootstrap":
        return cls(sums[0] / draws, sums[1] / draws, sums[2] / draws, draws)

    @property
    def edf_se(self) -> Array:
        """The Monte Carlo standard error of ``edf``."""
        return np.sqrt(np.maximum(self.edf_squared - self.edf**2, 0) / (self.draws - 1 or np.nan))


def gaussian_bootstrap(
    family: Family, centres: Array, variance: float, key: Key, replications: Integers, draws: int
) -> Bootstrap:
    """Parametric about the estimates with variance 1, or perturbation about the data with a smaller variance."""
    if not family.tunes:
        return _without_draws(family, centres, draws)
    sums, shortcuts = np.empty((3, len(centres))), family.which_shortcut(centres, draws).astype(np.int8)
    plain = shortcuts == 0
    tiled = plain & _can_scan(family, centres, draws, family.dimension) if family.linear else np.zeros_like(plain)
    for kind in (1, 2):
        for rows in _groups(shortcuts == kind, _KEPT_DRAWS / draws):
            sums[:, rows] = family.shortcut(centres[rows], variance, key, replications[rows], draws).sums()
    for rows in _groups(tiled, len(centres)):
        noise = gaussian_noise(key, replications[rows], variance, family.dimension)
        variances = np.full(len(replications[rows]), float(variance))
        sums[:, rows] = scanned_draws(family, centres[rows], variances, noise, draws).sums()
    for rows in _groups(plain & ~tiled, rows_at_once(family, family.dimension) / draws):
        sums[:, rows] = gaussian_draws(family, centres[rows], variance, key, replications[rows], draws).sums()
    return Bootstrap.of(sums, draws)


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


def scanned_draws(family: Family, centres: Array, variances: Array, noise: TileNoise, draws: int) -> TiledDraws:
    """Draws of all d coordinates in tiles, for centres that the family can scan."""
    anchors = family.anchor(centres, variances) if family.linear else np.zeros(len(centres))
    return TiledDraws(family.scan, centres, anchors, variances, noise, draws)


def residual_bootstrap(
    family: Family, centres: Array, residuals: Array, key: Key, replications: Integers, draws: int
) -> Bootstrap:
    """Resample the n centred ``residuals`` of each centre. Where they are all equal but for rounding, edf is 0."""
    if not family.tunes:
        return _without_draws(family, centres, draws)
    sums, n = np.zeros((3, len(centres))), residuals.shape[1]
    levels = row_sums(residuals) / n
    pools = residuals - levels[:, None]
    variances = row_dot(pools, pools) / n
    flat = variances <= _ROUNDING**2 * (1 + levels**2 + row_dot(centres, centres) / n)
    if flat.any():
        sums[2, flat] = draws * family.tune(centres[flat]).df
    tiled = ~flat & _can_scan(family, centres, draws, n)
    for rows in _groups(tiled, len(centres)):
        noise = residual_noise(key, replications[rows], pools[rows], family.basis_rows)
        sums[:, rows] = scanned_draws(family, centres[rows], variances[rows], noise, draws).sums()
    for rows in _groups(~flat & ~tiled, rows_at_once(family, n) / draws):
        found = _residual_draws(family, centres[rows], pools[rows], variances[rows], key, replications[rows], draws)
        sums[:, rows] = found.sums()
    return Bootstrap.of(sums, draws)


def _without_draws(family: Family, centres: Array, draws: int) -> Bootstrap:
    """With nothing to tune, every draw's term equals its control variate."""
    return Bootstrap(np.zeros(len(centres)), np.zeros(len(centres)), family.tune(centres).df, draws)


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
    choice, rule = family.anchor(centres, variances), None
    if not family.df_is_unbiased(gaussian):
        rule = linearise_each(partial(family.estimates, choice=choice), centres, variances, family.typical_rule)
    out = np.empty((3, len(centres), draws))
    step = rows_at_once(family, width)
    for part, start in enumerate(range(0, draws, step)):
        shape = (len(centres), min(step, draws - start))
        values = noise(part, shape[1]).reshape(*shape, -1)
        if rule:
            found = controlled(family, centres, values, variances, rule)
        elif scanned := family.scan_rows(centres, choice, variances, values):
            found = scanned
        else:
            tried = trial(family, centres, values, variances, choice)
            found = Draws(tried.fit.tuning, tried.edf, tried.fit.df)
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
