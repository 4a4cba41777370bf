"""Bernoulli and Poisson responses with their canonical links: the likelihood, and sampling."""

import math

import numpy as np

from sure_dist.families.glm.algebra import get, put
from sure_dist.numerics.arrays import Array, Integers
from sure_dist.numerics.elementary import exp, log
from sure_dist.numerics.jit import inline, kernel
from sure_dist.numerics.keys import Key
from sure_dist.numerics.lanes import WIDTH, Lanes, any_lane, fma, load, maximum, minimum, select, splat
from sure_dist.numerics.streams import open_stream, uniform

CLIP = 10.0
"""Fitted linear predictors are clipped at ± this. Without it, optimism has no mean when the data can be separated."""

_RUN = 64  # This many values stay in the cache, and their product shares one logarithm.


@inline
def clip(predictor: Lanes) -> Lanes:
    return minimum(maximum(predictor, -CLIP), CLIP)


@inline
def evaluate(poisson: bool, y: Array, predictors: Array, residuals: Array, variances: Array) -> Lanes:
    """Fill in y - mean and the variances. Returns minus the log likelihood, up to a function of y alone."""
    return advance(poisson, y, predictors, splat(0.0), predictors, residuals, variances)[0]


@inline
def advance(
    poisson: bool, y: Array, shifts: Array, share: Lanes, predictors: Array, residuals: Array, variances: Array
) -> tuple[Lanes, Lanes]:
    """Add ``share`` of the ``shifts`` to the predictors, then ``evaluate``. Also returns the largest |predictor|."""
    loss = reach = splat(0.0)
    if poisson:
        for i in range(len(y)):
            predictor, count = fma(share, get(shifts, i), get(predictors, i)), get(y, i)
            mean = exp(minimum(predictor, 300.0))
            put(predictors, i, predictor)
            put(residuals, i, count - mean)
            put(variances, i, mean)
            loss, reach = loss + fma(-count, predictor, mean), maximum(reach, abs(predictor))
        return loss, reach
    for low in range(0, len(y), _RUN):
        high = min(low + _RUN, len(y))
        # Two short loops let the processor overlap more of the long chains of operations than one would.
        for i in range(low, high):
            predictor = fma(share, get(shifts, i), get(predictors, i))
            put(predictors, i, predictor)
            put(variances, i, exp(-abs(predictor)))
            reach = maximum(reach, abs(predictor))
        product = splat(1.0)
        for i in range(low, high):
            predictor, odds = get(predictors, i), get(variances, i)
            likelier = 1.0 / (1.0 + odds)
            rarer, miss = odds * likelier, get(y, i) - select(predictor > 0.0, 1.0, 0.0)
            put(residuals, i, miss + select(predictor > 0.0, rarer, -rarer))
            put(variances, i, rarer * likelier)
            loss, product = fma(-miss, predictor, loss), product * (1.0 + odds)
        loss = loss + log(product)
    return loss, reach


@inline
def nudge(
    poisson: bool, y: Array, shifts: Array, share: Lanes, predictors: Array, residuals: Array, variances: Array
) -> None:
    """Follow a very short step from an evaluated fit, by Taylor's series."""
    for i in range(len(y)):
        shift, residual, variance = share * get(shifts, i), get(residuals, i), get(variances, i)
        predictor, rise = get(predictors, i) + shift, variance * shift
        bend = rise if poisson else rise * fma(residual - get(y, i), 2.0, 1.0)
        put(predictors, i, predictor)
        put(residuals, i, fma(-0.5 * shift, bend, residual - rise))
        put(variances, i, variance + bend)


@kernel
def response_means(poisson: bool, predictors: Array) -> Array:
    """The inverse link, for rows of linear predictors."""
    out: Array = np.empty_like(predictors)
    for row in range(len(out)):
        for i in range(out.shape[1]):
            out[row, i] = math.exp(predictors[row, i]) if poisson else 1 / (1 + math.exp(-predictors[row, i]))
    return out


@kernel
def draw(
    poisson: bool, means: Array, centres: Integers, key: Key, replications: Integers, numbers: Integers, out: Array
) -> None:
    """A pack of data sets about ``means[centre]`` for each of the ``centres``, by inversion.

    ``replications`` and ``numbers``, both packs × WIDTH, give the address of each lane's stream.
    """
    n = means.shape[1]
    starts, masses = np.empty(n), np.empty(n)
    for pack in range(len(centres)):
        centre = centres[pack]
        if poisson and (pack == 0 or centre != centres[pack - 1]):
            for i in range(n):
                # Counts more than 9 standard deviations below the mean are rarer than the least uniform.
                mean = means[centre, i]
                start = starts[i] = math.floor(mean - 9 * math.sqrt(mean)) if mean > 81 else 0.0
                masses[i] = math.exp(start * math.log(mean) - mean - math.lgamma(start + 1) if start else -mean)
        stream = open_stream(key, load(replications, pack * WIDTH), 0, load(numbers, pack * WIDTH))
        for i in range(n):
            unit, stream = uniform(stream)
            mean = means[centre, i]
            value = _poisson_quantile(unit, mean, starts[i], masses[i]) if poisson else select(unit < mean, 1.0, 0.0)
            put(out, pack * n + i, value)


@inline
def _poisson_quantile(unit: Lanes, mean: float, count: float, mass: float) -> Lanes:
    """Search upwards from ``count``, which has probability ``mass``."""
    value, below = splat(count), mass
    while any_lane(unit > below) and (count < mean or mass > 1e-18):
        count += 1
        value = select(unit > below, count, value)
        mass *= mean / count
        below += mass
    return value
