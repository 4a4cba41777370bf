"""Maximum likelihood for a sequence of nested models, each started from the one before.

The iteration is Newton's, with step halving. It keeps a Hessian for as long as the predictors stay near those where it
was taken, so a larger model often adds just one row to it. Where the data are separated the likelihood has no maximum,
but the clipped predictors still have a limit, and convergence is judged on those.
"""

from typing import NamedTuple

from sure_dist.families.glm.algebra import TILE, combine, factorise, get, project, put, solve, triangle, vectors
from sure_dist.families.glm.responses import CLIP, advance, clip
from sure_dist.numerics.arrays import Array
from sure_dist.numerics.elementary import log
from sure_dist.numerics.jit import inline
from sure_dist.numerics.lanes import Lanes, Mask, any_lane, fma, maximum, minimum, select, splat

_TOLERANCE = 1e-6  # On the last step times the drift, which overstates the error that is left in the predictors.
_STALE = (0.025, 0.08)  # The least and the greatest drift at which a Hessian is replaced.
_SAFE_STEP = 0.1  # A step this short hardly changes the curvature, so it cannot overshoot.
_MAX_STEPS = 500


class Work(NamedTuple):
    """The current fit of one pack. ``factor`` is the Cholesky factor of the Hessian at the variances ``weights``."""

    predictors: Array
    residuals: Array
    variances: Array
    weights: Array
    shifts: Array
    gradient: Array
    step: Array
    factor: Array


class Progress(NamedTuple):
    """Minus the log likelihood, the largest |predictor|, and how far any predictor has moved since the Hessian.

    Where ``pending`` is 1, the fit is ``predictors + shifts``. That last step is too short to be worth evaluating, and
    ``loss`` already allows for it. The first ``known`` entries of the gradient hold for the current residuals.
    """

    loss: Lanes
    reach: Lanes
    drift: Lanes
    pending: Lanes
    known: int


def workspace(n: int, size: int) -> Work:
    """Room for n observations and ``size`` coefficients."""
    return Work(*vectors(5, n + TILE), *vectors(3, triangle(size) + TILE))


@inline
def start(poisson: bool, y: Array, work: Work) -> Progress:
    """Fit the intercept, which has a closed form. An infinite one is put just past the clip."""
    n, total = len(y), splat(0.0)
    for i in range(n):
        total = total + get(y, i)
    events = maximum(total, 1e-5)
    rest = splat(float(n)) if poisson else maximum(n - total, 1e-5)
    intercept, mean = log(events / rest), events / (rest if poisson else events + rest)
    variance = mean if poisson else mean * rest / (events + rest)
    for i in range(n):
        put(work.predictors, i, intercept)
        put(work.residuals, i, get(y, i) - mean)
        put(work.variances, i, variance)
        put(work.shifts, i, splat(0.0))
    loss = n * (mean if poisson else log((events + rest) / rest)) - total * intercept
    return Progress(loss, abs(intercept), splat(1.0), splat(0.0), 0)


@inline
def add_column(
    poisson: bool, y: Array, columns: Array, products: Array, size: int, work: Work, progress: Progress
) -> tuple[Progress, Mask]:
    """Go from the fit with ``size - 1`` coefficients to that with ``size``. Also returns the lanes that gave up."""
    n, (loss, reach, drift, _, known) = len(y), progress
    pending = gain = splat(0.0)
    active, factored = pending == 0.0, size - 1
    limit = min(_STALE[0] * max(size / 5, 1.0), _STALE[1])  # A Hessian costs more steps in a larger model.
    for step in range(_MAX_STEPS):
        stale = active & (drift > limit)
        if any_lane(stale):
            for i in range(n):
                put(work.weights, i, select(stale, get(work.variances, i), get(work.weights, i)))
            drift, factored = select(stale, 0.0, drift), 0
        if factored < size:
            project(products, triangle(factored), triangle(size), work.weights, n, work.factor)
            factorise(work.factor, factored, size)
            factored = size
        if known < size:
            project(columns, known, size, work.residuals, n, work.gradient)
            known = size + -size % TILE
        for j in range(size):
            put(work.step, j, get(work.gradient, j))
        decrement = solve(work.factor, size, work.step)
        length = combine(columns, size, work.step, n, work.shifts)

        # A lane's last step waits for the other lanes. Once evaluated, its residuals and shifts stay as they are.
        last = active & (step > 0) & (reach + length < CLIP) & (length * minimum(drift + length, 1.0) <= _TOLERANCE)
        pending, gain = select(last, 1.0, pending), select(last, 0.5 * decrement, gain)
        drift = select(last, drift + length, drift)
        active = active & ~last
        if not any_lane(active):
            break
        loss, reach, share = _line_search(poisson, y, work, active, length, loss, reach)
        change, known = share * length, 0
        drift = drift + change
        if any_lane(active & (reach > CLIP)):
            change = select(reach > CLIP, _clipped_change(n, work, share), change)
        active = active & (change * minimum(drift, 1.0) > _TOLERANCE)
        if not any_lane(active):
            break
    return Progress(loss - gain, reach, drift, pending, known), active


@inline
def _line_search(
    poisson: bool, y: Array, work: Work, active: Mask, length: Lanes, before: Lanes, reach: Lanes
) -> tuple[Lanes, Lanes, Lanes]:
    """Add a share of ``work.shifts`` that does not raise the loss. Returns the new loss and reach, and the share."""
    share = move = select(active, minimum(maximum(reach, CLIP) / length, 1.0), 0.0)
    while True:
        loss, reach = advance(poisson, y, work.shifts, move, work.predictors, work.residuals, work.variances)
        worse = (share * length > _SAFE_STEP) & (loss > fma(abs(before), 1e-12, before) + 1e-12)
        if not any_lane(worse):
            return loss, reach, share
        move = select(worse, -0.5 * share, 0.0)
        share = share + move


@inline
def _clipped_change(n: int, work: Work, share: Lanes) -> Lanes:
    change = splat(0.0)
    for i in range(n):
        predictor = get(work.predictors, i)
        change = maximum(change, abs(clip(predictor) - clip(fma(-share, get(work.shifts, i), predictor))))
    return change
