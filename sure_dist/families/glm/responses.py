"""Bernoulli and Poisson responses with their canonical links: the likelihood, and sampling."""

import math

import numpy as np

from sure_dist.families.glm.algebra import get, put
from sure_dist.numerics.arrays import Array, Integers
from sure_dist.numerics.elementary import log
from sure_dist.numerics.jit import inline, kernel
from sure_dist.numerics.keys import Key
from sure_dist.numerics.lanes import (
    WIDTH,
    Lanes,
    any_lane,
    copysign,
    fma,
    load,
    maximum,
    minimum,
    prefetch,
    reinterpret,
    select,
    splat,
)
from sure_dist.numerics.streams import open_stream, uniform
from sure_dist.numerics.workspace import borrowing

CLIP = 10.0
"""Fitted linear predictors are clipped at ± this. Without it, optimism has no mean when the data can be separated."""

_FARTHEST = 300.0  # A predictor beyond ± this gets the mean that it has there, against overflow and underflow.
_LOG_2 = math.log(2)
_AS_EXPONENT = (
    1.5 * 2**52 + 1023
)  # Adding this rounds to a whole k, and leaves the exponent field of 2^k in the low bits.


@borrowing
def clip(predictor: Lanes, limit: float) -> Lanes:
    return minimum(maximum(predictor, -limit), limit)


@borrowing
def evaluate(poisson: bool, y: Array, predictors: Array, residuals: Array, variances: Array) -> tuple[Lanes, Lanes]:
    """Fill in y - mean and the variances, for one panel.

    Returns minus the log likelihood, up to a function of y alone, and the largest |predictor|.
    """
    n, loss = len(y), splat(0.0)
    reach = _fill_means(poisson, y, predictors, variances, residuals)
    if poisson:
        for i in range(n):
            count, mean = get(y, i), get(variances, i)
            put(residuals, i, count - mean)
            loss = loss + fma(-count, get(predictors, i), mean)
        return loss, reach

    for i in range(n):
        predictor = get(predictors, i)
        side = copysign(1.0, predictor)
        miss = fma(side, -0.5, get(y, i) - 0.5)  # y less the likelier response.
        put(residuals, i, fma(side, get(variances, i), miss))
        loss = fma(-miss, predictor, loss)
    product = splat(1.0)  # Of the likelier probabilities. They are at least ½, so a panel's can share a logarithm.
    for i in range(n):
        rarer = get(variances, i)
        put(variances, i, fma(-rarer, rarer, rarer))
        product = fma(-rarer, product, product)
    return loss - log(product), reach


@borrowing
def _fill_means(poisson: bool, y: Array, predictors: Array, out: Array, powers: Array) -> Lanes:
    """exp(l), or the probability of the rarer Bernoulli response. Returns the largest |l|. ``powers`` is work space.

    An exponential is 2^k·exp(r) with |r| ≤ ½ log 2, and Padé's (even + odd)/(even - odd) of degree 5 gives exp(r) to 15
    digits. That takes half the terms of a polynomial, and shares its division with odds/(1 + odds).
    """
    # Coefficients tell the two cases apart, since a branch would stay inside the loops.
    bernoulli, ceiling = (0.0, _FARTHEST) if poisson else (1.0, 0.0)
    reach = splat(0.0)
    for i in range(len(y)):
        predictor = get(predictors, i)
        exponent = maximum(minimum(predictor, fma(-bernoulli, predictor, ceiling)), -_FARTHEST)  # l, or -|l|.
        rounded = fma(exponent, 1 / _LOG_2, _AS_EXPONENT)
        put(powers, i, reinterpret(reinterpret(rounded) << 52))
        put(out, i, fma(rounded - _AS_EXPONENT, -_LOG_2, exponent))
        reach = maximum(reach, abs(predictor))
    for i in range(len(y)):
        r = get(out, i)
        square = r * r
        even, odd = fma(fma(square, 30.0, 3360.0), square, 30240.0), r * fma(square + 420.0, square, 15120.0)
        top = (even + odd) * get(powers, i)
        put(out, i, top / fma(bernoulli, top, even - odd))
        prefetch(y, i * WIDTH)  # The responses are needed next, and a vector is two cache lines.
        prefetch(y, i * WIDTH + WIDTH // 2)
    return reach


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
