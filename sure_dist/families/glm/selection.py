"""The choice among the nested models, and the Monte Carlo step behind its optimism.

A replication runs that step about the true linear predictors, and the bootstrap about fitted ones.
"""

from typing import NamedTuple

import numpy as np

from sure_dist.families.glm.algebra import copy_where, vectors
from sure_dist.families.glm.design import Design
from sure_dist.families.glm.measures import DEVIANCE, MEASURES, Room, assess, errors, optimism
from sure_dist.families.glm.newton import Work, add_column, start
from sure_dist.families.glm.responses import CLIP, draw, response_means
from sure_dist.numerics.arrays import Array, Integers
from sure_dist.numerics.jit import kernel
from sure_dist.numerics.keys import Key
from sure_dist.numerics.lanes import WIDTH, any_lane, select, splat, store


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

    @property
    def excess(self) -> Array:
        return self.optimism - self.estimate

    @property
    def fixed_excess(self) -> Array:
        return self.fixed_optimism - self.fixed_estimate


class NestedModels:
    """An intercept and the first k columns of ``x``, for k = 0, ..., p. Among equal criteria, the smallest k wins."""

    def __init__(self, x: Array, distribution: str, measure: str, fixed_size: int) -> None:
        self.n, self.p = x.shape
        self.poisson, self.measure, self.fixed_size = distribution == "poisson", MEASURES.index(measure), fixed_size
        self._design, self._work, self._room = Design.of(x), Work.empty(self.p + 1), Room.empty(self.n, self.p + 1)

    def centres(self, predictors: Array, rows: Integers) -> Centres:
        return Centres(predictors, response_means(self.poisson, predictors), rows)

    def draw(self, centres: Centres, key: Key, replications: Integers, numbers: Integers, room: Array) -> Array:
        """Packs of responses, written in ``room``. A lane's depend only on its centre, the key and its address."""
        draw(self.poisson, centres.means, centres.rows, key, replications, numbers, room)
        return room[: len(centres.rows)]

    def choose(self, packs: Array, centres: Centres, room: Array) -> tuple[Choice, Array]:
        """What was chosen for each data set, and the packs of its clipped linear predictors, written in ``room``."""
        out, chosen = np.empty((len(Choice._fields), len(packs) * WIDTH)), room[: len(packs)]
        model = (self.poisson, self.measure, self._design, self.fixed_size)
        _choose(*model, packs, centres, self._work, self._room, vectors(1, self.p + 1)[0], out, chosen)
        return Choice(*out), chosen

    def errors(self, packs: Array, predictors: Array) -> Array:
        """Σ Q(θ̂_i, y_i) for each data set."""
        return errors(self.poisson, self.measure, packs, predictors, self._work.residuals, self._work.variances)


@kernel
def _choose(
    poisson: bool,
    measure: int,
    design: Design,
    fixed_size: int,
    packs: Array,
    centres: Centres,
    work: Work,
    room: Room,
    best: Array,
    out: Array,
    chosen: Array,
) -> None:
    """Fill ``out`` with the fields of a ``Choice``. ``best`` is room for the coefficients of the best model so far."""
    for pack in range(len(packs)):
        y, fit, row = packs[pack], chosen[pack], centres.rows[pack]
        centre, means, least = centres.predictors[row], centres.means[row], splat(np.inf)
        size = estimate = clipped = fixed_term = fixed_estimate = any_clipped = unconverged = splat(0.0)
        progress = start(poisson, y, design, work)
        for k in range(len(best)):
            if k:
                progress, gave_up = add_column(poisson, y, design, k + 1, work, progress)
                unconverged = select(gave_up, 1.0, unconverged)

            # The deviance of a fit that needs no clipping is known already.
            error, penalty = 2.0 * (progress.loss - progress.gain), splat(2.0 * (k + 1))
            beyond = progress.reach > CLIP
            unknown = beyond | (measure != DEVIANCE)
            if any_lane(unknown):
                assessed, penalty = assess(poisson, measure, y, design, work.solution[: k + 1], room)
                error = select(unknown, assessed, error)

            better, any_clipped = error + penalty < least, select(beyond, 1.0, any_clipped)
            least, size = select(better, error + penalty, least), select(better, float(k), size)
            estimate, clipped = select(better, penalty, estimate), select(better, select(beyond, 1.0, 0.0), clipped)
            copy_where(better, work.solution, best, len(best))
            if k == fixed_size:
                fixed_term = optimism(poisson, measure, y, design, work.solution[: k + 1], centre, means, room, fit)
                fixed_estimate = penalty

        term = optimism(poisson, measure, y, design, best, centre, means, room, fit)
        results = (size, term, estimate, clipped, fixed_term, fixed_estimate, any_clipped, unconverged)
        for field in range(len(results)):
            store(out, field * out.shape[1] + pack * WIDTH, results[field])
