"""Efron's Q measures of error, and the first-order estimate of their optimism.

Efron (1986), "How biased is the apparent error rate of a prediction rule?", as in Tibshirani and Rosset, section 7.3.
"""

import math

import numpy as np

from sure_dist.families.glm.algebra import get
from sure_dist.families.glm.responses import evaluate
from sure_dist.numerics.arrays import Array
from sure_dist.numerics.elementary import exp, log
from sure_dist.numerics.jit import inline, kernel
from sure_dist.numerics.lanes import WIDTH, Lanes, fma, maximum, select, splat, sqrt, store

MEASURES = ("deviance", "squared", "zero_one")
DEVIANCE, SQUARED, ZERO_ONE = range(3)


@inline
def error(measure: int, y: Array, predictors: Array, residuals: Array, loss: Lanes) -> Lanes:
    """Σ Q(θ̂_i, y_i), from the results of ``evaluate``. Poisson deviance lacks its term in y alone."""
    if measure == DEVIANCE:
        return 2.0 * loss
    total = splat(0.0)
    for i in range(len(y)):
        miss = get(residuals, i) if measure == SQUARED else get(y, i) - select(get(predictors, i) > 0.0, 1.0, 0.0)
        total = fma(miss, miss, total)
    return total


@inline
def optimism(poisson: bool, measure: int, y: Array, predictors: Array, centre: Array, means: Array) -> Lanes:
    """2·Σ (η̂_i - η_i)(y_i - θ_i), whose mean is the optimism when y has the ``means`` θ.

    η̂ = -q′(θ̂)/2, and η is the same at the linear predictors ``centre``. It is constant, so it changes no mean, and it
    removes most of the variance.
    """
    total = splat(0.0)
    for i in range(len(y)):
        noise = get(y, i) - means[i]
        if measure == DEVIANCE:
            shift = get(predictors, i) - centre[i]
        elif measure == SQUARED:
            odds = exp(get(predictors, i))
            shift = (odds if poisson else odds / (1.0 + odds)) - means[i]
        else:
            shift = select(get(predictors, i) > 0.0, 1.0, 0.0) - (1.0 if centre[i] > 0 else 0.0)
        total = fma(shift, noise, total)
    return 2.0 * total


@inline
def optimism_estimate(measure: int, n: int, predictors: Array, variances: Array, spreads: Array) -> Lanes:
    """2·Σ V_i·d_i·g_i, where the ``spreads`` d_i = x_iᵀ(XᵀVX)⁻¹x_i are the variances of the fitted predictors l_i.

    g is V for squared error and φ(l/√d)/√d for 0–1 error. For deviance it is 1, and the sum is known without this.
    """
    total = splat(0.0)
    if measure == SQUARED:
        for i in range(n):
            variance = get(variances, i)
            total = fma(variance * variance, get(spreads, i), total)
        return 2.0 * total
    for i in range(n):
        predictor, spread = get(predictors, i), maximum(get(spreads, i), 1e-300)
        total = fma(
            get(variances, i) * sqrt(spread), exp(maximum(-0.5 * predictor * predictor / spread, -300.0)), total
        )
    return math.sqrt(2 / math.pi) * total


@kernel
def errors(poisson: bool, measure: int, packs: Array, predictors: Array, residuals: Array, variances: Array) -> Array:
    """The whole of Σ Q(θ̂_i, y_i) for each data set. The last two arrays are work space."""
    out = np.empty(len(packs) * WIDTH)
    for pack in range(len(packs)):
        y, fitted = packs[pack], predictors[pack]
        loss = evaluate(poisson, y, fitted, residuals, variances)
        if poisson and measure == DEVIANCE:
            for i in range(len(y)):
                count = get(y, i)
                loss = fma(count, log(maximum(count, 1.0)) - 1.0, loss)
        store(out, pack * WIDTH, error(measure, y, fitted, residuals, loss))
    return out
