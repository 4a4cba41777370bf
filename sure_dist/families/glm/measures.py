"""Efron's Q measures of error, and the first-order estimate of their optimism.

Efron (1986), "How biased is the apparent error rate of a prediction rule?", as in Tibshirani and Rosset, section 7.3.
"""

import math
from typing import NamedTuple

import numpy as np

from sure_dist.families.glm.algebra import factorise, get, inverse_form, put, triangle, vectors
from sure_dist.families.glm.design import PANEL, Design, accumulate, combine, in_panel
from sure_dist.families.glm.responses import CLIP, clip, evaluate
from sure_dist.numerics.arrays import Array
from sure_dist.numerics.elementary import exp, log
from sure_dist.numerics.jit import kernel
from sure_dist.numerics.lanes import WIDTH, Lanes, fma, maximum, select, splat, sqrt, store
from sure_dist.numerics.workspace import borrowing

MEASURES = ("deviance", "squared", "zero_one")
DEVIANCE, SQUARED, ZERO_ONE = range(3)


class Room(NamedTuple):
    """Work space: two vectors for all the observations, one for a panel, and XᵀVX, its inverse and XᵀV²X."""

    predictors: Array
    variances: Array
    panel: Array
    hessian: Array
    inverse: Array
    squares: Array

    @classmethod
    def empty(cls, n: int, size: int) -> "Room":
        return cls(*vectors(2, n), *vectors(1, PANEL), *vectors(3, triangle(size)))


@borrowing
def _clipped_fit(design: Design, panel: int, coefficients: Array, out: Array) -> None:
    """The clipped linear predictors of one panel."""
    combine(design.columns, panel, coefficients, out)
    for i in range(len(out)):
        put(out, i, clip(get(out, i), CLIP))


@borrowing
def assess(
    poisson: bool, measure: int, y: Array, design: Design, coefficients: Array, room: Room
) -> tuple[Lanes, Lanes]:
    """The training error of a clipped fit, and the estimate 2·Σ V_i·d_i·g_i of its optimism.

    V_i is the fitted variance, and d_i = x_iᵀ(XᵀVX)⁻¹x_i the variance of the fitted predictor l_i. For deviance g is
    1, and the sum is the number of coefficients. For squared error g is V, and the sum is tr (XᵀVX)⁻¹XᵀV²X. For 0–1
    error g is φ(l/√d)/√d.
    """
    size, entries, error = len(coefficients), triangle(len(coefficients)), splat(0.0)
    for panel in range(len(design.columns)):
        first, count = in_panel(panel, len(y))
        at = first if measure == ZERO_ONE else 0  # Only 0–1 error comes back to the observations.
        predictors, variances = room.predictors[at : at + count], room.variances[at : at + count]
        _clipped_fit(design, panel, coefficients, predictors)
        error = error + _error(poisson, measure, y[first : first + count], predictors, room.panel, variances)
        if measure != DEVIANCE:
            accumulate(design.products, panel, variances, room.hessian[:entries])
        if measure == SQUARED:
            for i in range(count):
                put(variances, i, get(variances, i) * get(variances, i))
            accumulate(design.products, panel, variances, room.squares[:entries])
    if measure == DEVIANCE:
        return error, splat(2.0 * size)

    factorise(room.hessian, size)
    inverse_form(room.hessian, size, room.inverse)
    total = splat(0.0)
    if measure == SQUARED:
        for j in range(entries):
            total = fma(get(room.inverse, j), get(room.squares, j), total)
        return error, 2.0 * total
    for panel in range(len(design.columns)):
        first, count = in_panel(panel, len(y))
        combine(design.products, panel, room.inverse[:entries], room.panel[:count])
        total = total + _boundary_terms(room.predictors[first:], room.variances[first:], room.panel[:count])
    return error, math.sqrt(2 / math.pi) * total


@borrowing
def _boundary_terms(predictors: Array, variances: Array, spreads: Array) -> Lanes:
    """Σ V·√d·exp(-l²/2d) for the ``spreads`` d, overwriting the predictors l. The floors prevent 0/0 and underflow."""
    total = splat(0.0)
    for i in range(len(spreads)):
        predictor, spread = get(predictors, i), maximum(get(spreads, i), 1e-300)
        put(predictors, i, maximum(-0.5 * predictor * predictor / spread, -300.0))
        put(spreads, i, spread)
    for i in range(len(spreads)):
        total = fma(get(variances, i) * sqrt(get(spreads, i)), exp(get(predictors, i)), total)
    return total


@borrowing
def _error(poisson: bool, measure: int, y: Array, predictors: Array, residuals: Array, variances: Array) -> Lanes:
    """Σ Q(θ̂_i, y_i) over one panel, which it ``evaluate``s. Poisson deviance lacks its term in y alone."""
    loss, _ = evaluate(poisson, y, predictors, residuals, variances)
    if measure == DEVIANCE:
        return 2.0 * loss
    total = splat(0.0)
    for i in range(len(y)):
        miss = get(residuals, i) if measure == SQUARED else get(y, i) - select(get(predictors, i) > 0.0, 1.0, 0.0)
        total = fma(miss, miss, total)
    return total


@borrowing
def optimism(
    poisson: bool,
    measure: int,
    y: Array,
    design: Design,
    coefficients: Array,
    centre: Array,
    means: Array,
    room: Room,
    fit: Array,
) -> Lanes:
    """2·Σ (η̂_i - η_i)(y_i - θ_i), whose mean is the optimism when y has the ``means`` θ. Fills in the clipped ``fit``.

    η̂ = -q′(θ̂)/2, and η is the same at the linear predictors ``centre``. It is constant, so it changes no mean, and it
    removes most of the variance.
    """
    total = splat(0.0)
    for panel in range(len(design.columns)):
        first, count = in_panel(panel, len(y))
        _clipped_fit(design, panel, coefficients, room.panel[:count])
        for i in range(first, first + count):
            predictor = get(room.panel, i - first)
            put(fit, i, predictor)
            if measure == DEVIANCE:
                shift = predictor - centre[i]
            elif measure == SQUARED:
                odds = exp(predictor)
                shift = (odds if poisson else odds / (1.0 + odds)) - means[i]
            else:
                shift = select(predictor > 0.0, 1.0, 0.0) - (1.0 if centre[i] > 0 else 0.0)
            total = fma(shift, get(y, i) - means[i], total)
    return 2.0 * total


@kernel
def errors(poisson: bool, measure: int, packs: Array, predictors: Array, residuals: Array, variances: Array) -> Array:
    """The whole of Σ Q(θ̂_i, y_i) for each data set. The last two arrays are work space for a panel."""
    out = np.empty(len(packs) * WIDTH)
    for pack in range(len(packs)):
        total = splat(0.0)
        for first in range(0, packs.shape[1], PANEL):
            y = packs[pack][first : first + PANEL]
            total = total + _error(poisson, measure, y, predictors[pack][first:], residuals, variances)
            if poisson and measure == DEVIANCE:
                for i in range(len(y)):
                    total = fma(2.0 * get(y, i), log(maximum(get(y, i), 1.0)) - 1.0, total)
        store(out, pack * WIDTH, total)
    return out
