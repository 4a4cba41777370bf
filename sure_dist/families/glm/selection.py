"""The choice among the nested models, and the Monte Carlo step behind its optimism.

A replication runs that step about the true linear predictors, and the bootstrap about fitted ones.
"""

from typing import NamedTuple

import numpy as np

from sure_dist.families.glm.algebra import combine, factorise, get, inverse_form, project, put, tables, triangle
from sure_dist.families.glm.measures import DEVIANCE, MEASURES, error, errors, optimism, optimism_estimate
from sure_dist.families.glm.newton import Progress, Work, add_column, start, workspace
from sure_dist.families.glm.responses import CLIP, clip, draw, evaluate, nudge, response_means
from sure_dist.numerics.arrays import Array, Integers
from sure_dist.numerics.jit import inline, kernel
from sure_dist.numerics.keys import Key
from sure_dist.numerics.lanes import WIDTH, Lanes, Mask, any_lane, fma, select, splat, store


class Centres(NamedTuple):
    """Rows of linear predictors and their means, and for each pack the row that its data are drawn about."""

    predictors: Array
    means: Array
    rows: Integers


class Choice(NamedTuple):
    """For each data set, the chosen model and the fixed one. The flags are 0 or 1.

    The mean of ``optimism`` is the true optimism, and ``estimate`` is its first-order estimate.
    """

    size: Array
    optimism: Array
    estimate: Array
    clipped: Array
    fixed_optimism: Array
    fixed_estimate: Array
    any_clipped: Array
    unconverged: Array


class NestedModels:
    """An intercept and the first k columns of ``x``, for k = 0, ..., p. Among equal criteria, the smallest k wins."""

    def __init__(self, x: Array, distribution: str, measure: str, fixed_size: int) -> None:
        self.n, self.p = x.shape
        self.poisson, self.measure, self.fixed_size = distribution == "poisson", MEASURES.index(measure), fixed_size
        self._columns, self._products = tables(x)
        self._work = workspace(self.n, self.p + 1), workspace(self.n, self.p + 1)

    def centres(self, predictors: Array, rows: Integers) -> Centres:
        return Centres(predictors, response_means(self.poisson, predictors), rows)

    def draw(self, centres: Centres, key: Key, replications: Integers, numbers: Integers, room: Array) -> Array:
        """Packs of responses, written in ``room``. A lane's depend only on its centre, the key and its address."""
        draw(self.poisson, centres.means, centres.rows, key, replications, numbers, room)
        return room[: len(centres.rows)]

    def choose(self, packs: Array, centres: Centres, room: Array) -> tuple[Choice, Array]:
        """What was chosen for each data set, and the packs of its clipped linear predictors, written in ``room``."""
        out, chosen = np.empty((len(Choice._fields), len(packs) * WIDTH)), room[: len(packs)]
        model = (self.poisson, self.measure, self._columns, self._products, self.p, self.fixed_size)
        _choose(*model, packs, centres, *self._work, out, chosen)
        return Choice(*out), chosen

    def errors(self, packs: Array, predictors: Array) -> Array:
        """Σ Q(θ̂_i, y_i) for each data set."""
        return errors(self.poisson, self.measure, packs, predictors, self._work[0].residuals, self._work[0].variances)


@kernel
def _choose(
    poisson: bool,
    measure: int,
    columns: Array,
    products: Array,
    p: int,
    fixed_size: int,
    packs: Array,
    centres: Centres,
    work: Work,
    spare: Work,
    out: Array,
    chosen: Array,
) -> None:
    n, zero = packs.shape[1], splat(0.0)
    for pack in range(len(packs)):
        y, best = packs[pack], chosen[pack]
        centre, means = centres.predictors[centres.rows[pack]], centres.means[centres.rows[pack]]
        least = splat(np.inf)
        size = estimate = clipped = fixed_term = fixed_estimate = any_clipped = unconverged = zero
        progress = start(poisson, y, work)
        for k in range(p + 1):
            if k:
                progress, gave_up = add_column(poisson, y, columns, products, k + 1, work, progress)
                unconverged = select(gave_up, 1.0, unconverged)
            beyond, loss, pending = progress.reach > CLIP, progress.loss, progress.pending
            if k and measure != DEVIANCE:
                nudge(poisson, y, work.shifts, pending, work.predictors, work.residuals, work.variances)
                pending, progress = zero, Progress(loss, progress.reach, progress.drift, zero, 0)
            predictors, residuals, variances = work.predictors, work.residuals, work.variances
            if any_lane(beyond):
                predictors, residuals, variances = spare.predictors, spare.residuals, spare.variances
                loss = select(beyond, _clip_fit(poisson, y, beyond, work, spare), loss)
                any_clipped = select(beyond, 1.0, any_clipped)

            penalty = _penalty(measure, products, n, k + 1, predictors, variances, spare)
            criterion = error(measure, y, predictors, residuals, loss) + penalty
            better = criterion < least
            if any_lane(better):
                least, size = select(better, criterion, least), select(better, float(k), size)
                estimate, clipped = select(better, penalty, estimate), select(better, select(beyond, 1.0, 0.0), clipped)
                _keep(n, better, predictors, pending, work.shifts, best)
            if k == fixed_size:
                fixed = spare.weights
                _keep(n, zero == 0.0, predictors, pending, work.shifts, fixed)
                fixed_term, fixed_estimate = optimism(poisson, measure, y, fixed, centre, means), penalty
        term = optimism(poisson, measure, y, best, centre, means)
        results = (size, term, estimate, clipped, fixed_term, fixed_estimate, any_clipped, unconverged)
        for row in range(len(results)):
            store(out, row * out.shape[1] + pack * WIDTH, results[row])


@inline
def _keep(n: int, lanes: Mask, predictors: Array, pending: Lanes, shifts: Array, out: Array) -> None:
    """Copy the fit to ``out`` in some ``lanes``, with any step that is still pending."""
    for i in range(n):
        put(out, i, select(lanes, fma(pending, get(shifts, i), get(predictors, i)), get(out, i)))


@inline
def _clip_fit(poisson: bool, y: Array, beyond: Mask, work: Work, spare: Work) -> Lanes:
    """Copy the fit to ``spare``, clipped in the lanes that go ``beyond`` the limit. Returns the loss in those."""
    for i in range(len(y)):
        put(spare.predictors, i, clip(get(work.predictors, i)))
    loss = evaluate(poisson, y, spare.predictors, spare.residuals, spare.variances)
    for i in range(len(y)):
        put(spare.residuals, i, select(beyond, get(spare.residuals, i), get(work.residuals, i)))
        put(spare.variances, i, select(beyond, get(spare.variances, i), get(work.variances, i)))
    return loss


@inline
def _penalty(
    measure: int, products: Array, n: int, size: int, predictors: Array, variances: Array, spare: Work
) -> Lanes:
    """The estimate of optimism for a fit with ``size`` coefficients."""
    if measure == DEVIANCE:
        return splat(2.0 * size)
    project(products, 0, triangle(size), variances, n, spare.factor)
    factorise(spare.factor, 0, size)
    inverse_form(spare.factor, size, spare.step)
    combine(products, triangle(size), spare.step, n, spare.shifts)
    return optimism_estimate(measure, n, predictors, variances, spare.shifts)
