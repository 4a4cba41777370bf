"""Maximum likelihood for a sequence of nested models, each started from the one before.

The iteration is Newton's, with step halving. A Hessian is taken after a model's first step, and again only if the
predictors move far from there. Gradients and Hessians include the next column, so the next model can step at once.
Where the data are separated the likelihood has no maximum, but the clipped predictors still have a limit, and
convergence is judged on those.
"""

import math
from typing import NamedTuple

from sure_dist.families.glm.algebra import copy_where, factorise, get, put, solve, triangle, vectors
from sure_dist.families.glm.design import PANEL, Design, accumulate, combine, in_panel
from sure_dist.families.glm.responses import CLIP, clip, evaluate
from sure_dist.numerics.arrays import Array
from sure_dist.numerics.elementary import log
from sure_dist.numerics.lanes import Lanes, Mask, any_lane, fma, maximum, minimum, select, splat, sqrt
from sure_dist.numerics.workspace import borrowing

_TOLERANCE = 1e-6  # On the last step times the drift, which overstates the error that is left in the predictors.
_STALE = (0.025, 0.25)  # The least and the greatest drift at which a Hessian is replaced.
_SAFE_STEP = 0.1  # A step this short hardly changes the curvature, so it cannot overshoot.
_ROUNDING = 1e-12  # A loss that rises by no more than this, relatively or absolutely, has not risen.
_FEWEST_EVENTS = 1e-5  # Stands in for none, and puts an infinite intercept past the clip.
_MAX_STEPS = 500


class Work(NamedTuple):
    """The fit of one pack. The first three hold a panel at a time.

    ``gradient`` belongs to ``coefficients``. ``solution`` may be one step further, too short to be worth evaluating.
    ``trial`` is the point being evaluated, and ``factor`` the Cholesky factor of the latest Hessian.
    """

    predictors: Array
    residuals: Array
    variances: Array
    coefficients: Array
    solution: Array
    trial: Array
    gradient: Array
    step: Array
    hessian: Array
    factor: Array

    @classmethod
    def empty(cls, size: int) -> "Work":
        return cls(*vectors(3, PANEL), *vectors(5, size), *vectors(2, triangle(size)))


class Progress(NamedTuple):
    """Minus the log likelihood, the largest |predictor|, and a bound on how far any has moved since the Hessian.

    These belong to ``Work.coefficients``. At ``Work.solution`` the loss is less by ``gain``.
    """

    loss: Lanes
    reach: Lanes
    drift: Lanes
    gain: Lanes


@borrowing
def start(poisson: bool, y: Array, design: Design, work: Work) -> Progress:
    """Fit the intercept, which has a closed form, as have the gradient and the Hessian there."""
    for panel in range(len(design.columns)):
        first, count = in_panel(panel, len(y))
        accumulate(design.columns, panel, y[first : first + count], work.gradient[:2])
    n, total = len(y), get(work.gradient, 0)
    events = maximum(total, _FEWEST_EVENTS)
    rest = splat(float(n)) if poisson else maximum(n - total, _FEWEST_EVENTS)
    intercept, mean = log(events / rest), events / (rest if poisson else events + rest)
    variance = mean if poisson else mean * rest / (events + rest)

    for j in range(len(work.coefficients)):
        put(work.coefficients, j, select(j == 0, intercept, 0.0))
        put(work.solution, j, get(work.coefficients, j))
    for j in range(2):
        put(work.gradient, j, fma(-mean, design.totals[j], get(work.gradient, j)))
    for j in range(triangle(2)):
        put(work.factor, j, variance * design.totals[j])
    factorise(work.factor, 2)
    loss = n * (mean if poisson else log((events + rest) / rest)) - total * intercept
    return Progress(loss, abs(intercept), splat(0.0), splat(0.0))


@borrowing
def add_column(
    poisson: bool, y: Array, design: Design, size: int, work: Work, progress: Progress
) -> tuple[Progress, Mask]:
    """Go from the fit with ``size - 1`` coefficients to that with ``size``. Also returns the lanes that gave up.

    A lane that has finished is evaluated again at the same point while the others go on, which changes nothing.
    """
    loss, reach, drift, _ = progress
    ahead = min(size + 1, len(design.radii))
    drift_limit = min(max(size * size / 1000, _STALE[0]), _STALE[1])  # A Hessian costs more steps in a larger model.
    gain = splat(0.0)
    active = gain == 0.0
    for step in range(_MAX_STEPS):
        decrement, length = _newton_step(design, size, work)
        _take_step(size, active, splat(1.0), work)
        last = active & (step > 0) & (reach + length < CLIP) & (length * minimum(drift + length, 1.0) <= _TOLERANCE)
        gain, active = select(last, 0.5 * decrement, gain), active & ~last
        if not any_lane(active):
            break

        # No predictor may move by more than the reach or the clip. Where that binds, a mere bound would slow the fit.
        longest = maximum(reach, CLIP)
        if any_lane(active & (length > longest)):
            length = select(length > longest, _largest_change(design, len(y), size, math.inf, work), length)
        share, ceiling = minimum(longest / length, 1.0), fma(abs(loss), _ROUNDING, loss) + _ROUNDING
        stale = active & ((drift + share * length > drift_limit) | (step == 0))
        while True:
            _take_step(size, active, share, work)
            for j in range(size):
                put(work.trial, j, select(active, get(work.solution, j), get(work.coefficients, j)))
            loss, reach = _evaluate_fit(poisson, y, design, size, ahead, any_lane(stale), work)
            worse = active & (share * length > _SAFE_STEP) & (loss > ceiling)
            if not any_lane(worse):
                break
            share = select(worse, 0.5 * share, share)

        change = share * length
        drift = select(active, drift + change, drift)
        if any_lane(active & (reach > CLIP)):
            change = select(reach > CLIP, _largest_change(design, len(y), size, CLIP, work), change)
        copy_where(active, work.solution, work.coefficients, size)
        active = active & (change * minimum(drift, 1.0) > _TOLERANCE)
        if any_lane(stale):
            factorise(work.hessian, ahead)
            copy_where(stale, work.hessian, work.factor, triangle(ahead))
            drift = select(stale, 0.0, drift)
        if not any_lane(active):
            break
    return Progress(loss, reach, drift, gain), active


@borrowing
def _newton_step(design: Design, size: int, work: Work) -> tuple[Lanes, Lanes]:
    """Fill in ``work.step``. Returns its product with the gradient, and a bound on how far it moves any predictor."""
    for j in range(size):
        put(work.step, j, get(work.gradient, j))
    decrement, squares = solve(work.factor, size, work.step), splat(0.0)
    for j in range(size):
        squares = fma(get(work.step, j), get(work.step, j), squares)
    return decrement, sqrt(squares) * design.radii[size - 1]


@borrowing
def _take_step(size: int, lanes: Mask, share: Lanes, work: Work) -> None:
    """In some ``lanes``, put the solution a ``share`` of the step from the coefficients."""
    for j in range(size):
        put(
            work.solution,
            j,
            select(lanes, fma(share, get(work.step, j), get(work.coefficients, j)), get(work.solution, j)),
        )


@borrowing
def _evaluate_fit(
    poisson: bool, y: Array, design: Design, size: int, ahead: int, with_hessian: bool, work: Work
) -> tuple[Lanes, Lanes]:
    """The loss and the reach at ``work.trial``. Fills in the derivatives for the first ``ahead`` coefficients."""
    loss = reach = splat(0.0)
    for panel in range(len(design.columns)):
        first, count = in_panel(panel, len(y))
        combine(design.columns, panel, work.trial[:size], work.predictors[:count])
        part, largest = evaluate(poisson, y[first : first + count], work.predictors, work.residuals, work.variances)
        loss, reach = loss + part, maximum(reach, largest)
        accumulate(design.columns, panel, work.residuals[:count], work.gradient[:ahead])
        if with_hessian:
            accumulate(design.products, panel, work.variances[:count], work.hessian[: triangle(ahead)])
    return loss, reach


@borrowing
def _largest_change(design: Design, n: int, size: int, limit: float, work: Work) -> Lanes:
    """The most that a predictor, clipped at ± ``limit``, differs between the coefficients and the solution."""
    before, after, change = work.predictors, work.residuals, splat(0.0)
    for panel in range(len(design.columns)):
        _, count = in_panel(panel, n)
        for coefficients, predictors in ((work.coefficients, before), (work.solution, after)):
            combine(design.columns, panel, coefficients[:size], predictors[:count])
        for i in range(count):
            change = maximum(change, abs(clip(get(after, i), limit) - clip(get(before, i), limit)))
    return change
