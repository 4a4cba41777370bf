"""What a job would take, without starting a cluster or storing anything."""

import os
from collections import Counter
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from dask.system import CPU_COUNT

from sure_dist.engine.inputs import discover_inputs, sent_names
from sure_dist.engine.isolation import IsolatedSimulator
from sure_dist.engine.job import Job
from sure_dist.engine.kits import simulator_for
from sure_dist.engine.plan import Plan, Span
from sure_dist.engine.simulator import Simulator
from sure_dist.engine.sizing import Backlog
from sure_dist.engine.submit import bytes_needed, open_goal
from sure_dist.engine.tasks import slices
from sure_dist.numerics.clock import working_seconds

_START_SECONDS = 2.0
_SAMPLE = 16
_TRIAL_SECONDS = 0.05
_SLOWEST_TRIED = 2.0
"""A cell whose replication is guessed to take more seconds than this is not tried."""


@dataclass(frozen=True)
class Forecast:
    """With a precision, all the figures are for the cap, and the job may stop sooner."""

    store: str
    cells: int
    replications: int
    missing: int
    tasks: int
    store_bytes: int
    workers: int
    seconds: float
    tried: bool
    """Whether ``seconds`` rests mainly on trials, rather than on the study's guess."""
    sent: str
    """The files that would go to the workers."""


class _Trial(NamedTuple):
    seconds_each: float
    variables: int


def forecast(job: Job, out: str | os.PathLike[str] | None = None, workers: int | None = None) -> Forecast:
    """The study's guesses say only how the work is shared among the cells. Trials of a few of them set the scale.

    These are sampled in proportion to their guessed work, so the mean of (measured / guessed) over the sample estimates
    the same ratio for the whole job.
    """
    goal, workers = open_goal(job, out), workers or CPU_COUNT
    goal.request = replace(goal.request, wanted=(job.replications * job.included).tolist())
    plan, spans = goal.plan, goal.missing()
    discover_inputs(plan)
    guesses = Backlog(plan).guesses
    sample = _sample(spans, guesses)
    simulator = simulator_for(plan.work)
    trials = {cell: _try(simulator, plan, cell, guesses[cell]) for cell in sample if guesses[cell] <= _SLOWEST_TRIED}

    ratios = [trials[cell].seconds_each / guesses[cell] if cell in trials else 1 for cell in sample.elements()]
    backlog = Backlog(replace(plan, costs=np.mean(ratios or [1]) * np.array(guesses)))
    backlog.add(spans)
    variables = max([len(job.study.variables), *(trial.variables for trial in trials.values())])
    total = sum(goal.request.wanted)
    return Forecast(
        store=str(goal.journal.location),
        cells=int(job.included.sum()),
        replications=total,
        missing=sum(span.length for span in spans),
        tasks=backlog.tasks(workers),
        store_bytes=bytes_needed(total, variables),
        workers=workers,
        seconds=_START_SECONDS + backlog.seconds / workers if spans else 0,
        tried=2 * sum(sample[cell] for cell in trials) > sample.total(),
        sent=sent_names(plan.work.files),
    )


def _sample(spans: list[Span], guesses: list[float]) -> Counter[int]:
    """The cell at one point in each equal share of the guessed work. A large cell may hold several points.

    The points are scattered, since evenly spaced ones could all fall on one value of the last axis.
    """
    if not spans:
        return Counter()
    reached = np.cumsum([span.length * guesses[span.cell] for span in spans])
    points = reached[-1] * (np.arange(_SAMPLE) + np.random.default_rng(0).random(_SAMPLE)) / _SAMPLE
    return Counter(spans[index].cell for index in np.searchsorted(reached, points))


def _try(simulator: Simulator | IsolatedSimulator, plan: Plan, cell: int, guess: float) -> _Trial:
    order = plan.order(Span(cell, 0, plan.replications), 10 * guess)  # So that the first slice is short.
    simulator.prepare(order.parameters)
    deadline, variables = working_seconds() + _TRIAL_SECONDS, 0
    for number, (_, block, seconds_each) in enumerate(slices(simulator, order, plan.work)):
        variables, cost = max(variables, len(block.values)), seconds_each
        if number and working_seconds() > deadline:  # The first slice may include imports.
            break
    return _Trial(cost, variables)
