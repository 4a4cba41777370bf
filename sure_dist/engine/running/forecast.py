"""What a job would take, without starting a cluster or storing anything."""

import os
from collections import Counter
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from sure_dist.engine.isolation.child import IsolatedSimulator
from sure_dist.engine.isolation.simulator import Simulator
from sure_dist.engine.jobs.job import Job
from sure_dist.engine.jobs.plan import Plan, Span
from sure_dist.engine.running.connect import local_workers
from sure_dist.engine.running.inputs import discover_inputs, sent_names
from sure_dist.engine.running.sizing import Backlog
from sure_dist.engine.running.stopping import Goal
from sure_dist.engine.running.submit import open_goal
from sure_dist.engine.running.tasks import slices
from sure_dist.engine.running.worker_cache import simulator_for
from sure_dist.numerics.clock import working_seconds

_START_SECONDS = 2.0
_SAMPLE = 16
_TRIAL_SECONDS = 0.05
_SLOWEST_TRIED = 2.0
"""A cell whose replication is guessed to take more seconds than this is not tried."""
_VALUE_BYTES = 16  # It is kept in the journal and in the arrays.
_CELL_BYTES, _CELL_VARIABLE_BYTES, _VARIABLE_BYTES = 200, 40, 2500  # Names, exact values and Zarr's metadata.


@dataclass(frozen=True)
class Forecast:
    """With a precision, the figures are for the cap, but ``least_bytes`` is for the earliest that the job can stop."""

    store: str
    cells: int
    replications: int
    missing: int
    tasks: int
    least_bytes: int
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
    goal, workers = open_goal(job, out), workers or local_workers(None)
    least = goal.request.wanted
    goal.request = replace(goal.request, wanted=(job.replications * job.included).tolist())
    plan, spans = goal.plan, goal.missing()
    discover_inputs(plan)
    guesses = Backlog(plan).guesses.tolist()
    sample = _sample(spans, guesses)
    simulator = simulator_for(plan.work)
    trials = {
        cell: _try(simulator, plan, Span(cell, 0, plan.replications), guesses[cell])
        for cell in sample
        if guesses[cell] <= _SLOWEST_TRIED
    }

    ratios = [trials[cell].seconds_each / guesses[cell] if cell in trials else 1 for cell in sample.elements()]
    backlog = Backlog(replace(plan, costs=np.mean(ratios or [1]) * np.array(guesses)))
    backlog.add(spans)
    variables = _variables_in_a_cell(goal, simulator, trials, guesses, len(job.study.variables))
    return Forecast(
        store=str(goal.journal.location),
        cells=int(job.included.sum()),
        replications=sum(goal.request.wanted),
        missing=sum(span.length for span in spans),
        tasks=backlog.count_tasks(workers),
        least_bytes=_store_bytes(least, variables),
        store_bytes=_store_bytes(goal.request.wanted, variables),
        workers=workers,
        seconds=_START_SECONDS + backlog.seconds_left(workers) if spans else 0,
        tried=2 * sum(sample[cell] for cell in trials) > sample.total(),
        sent=sent_names(plan.work.files),
    )


def _variables_in_a_cell(
    goal: Goal, simulator: Simulator | IsolatedSimulator, trials: dict[int, _Trial], guesses: list[float], declared: int
) -> float:
    """Their mean number, since a cell may lack some. Here every cell has the same chance to be sampled."""
    cells = goal.cells
    included = [Span(cell, 0, 1) for cell, wanted in enumerate(goal.request.wanted) if wanted]
    sample, counts = _sample(included, [1.0] * len(guesses)), {}
    for cell in sample:
        counts[cell] = trials[cell].variables if cell in trials else len(goal.journal.variables_of(cells[cell]))
        if not counts[cell] and cell not in trials and guesses[cell] <= _SLOWEST_TRIED:
            counts[cell] = _try(simulator, goal.plan, Span(cell, 0, 1), guesses[cell]).variables
    unknown = max(1, declared, *counts.values())
    return float(np.mean([counts[cell] or unknown for cell in sample.elements()]))


def _store_bytes(wanted: list[int], variables: float) -> int:
    overhead = np.count_nonzero(wanted) * (_CELL_BYTES + variables * _CELL_VARIABLE_BYTES) + variables * _VARIABLE_BYTES
    return round(_VALUE_BYTES * sum(wanted) * variables + overhead)


def _sample(spans: list[Span], guesses: list[float]) -> Counter[int]:
    """The cell at one point in each equal share of the guessed work. A large cell may hold several points.

    The points are scattered, since evenly spaced ones could all fall on one value of the last axis.
    """
    if not spans:
        return Counter()
    reached = np.cumsum([span.length * guesses[span.cell] for span in spans])
    points = reached[-1] * (np.arange(_SAMPLE) + np.random.default_rng(0).random(_SAMPLE)) / _SAMPLE
    return Counter(spans[index].cell for index in np.searchsorted(reached, points))


def _try(simulator: Simulator | IsolatedSimulator, plan: Plan, span: Span, guess: float) -> _Trial:
    order = plan.order(span, 10 * guess)  # So that the first slice is short.
    simulator.prepare(order.parameters)
    deadline, variables = working_seconds() + _TRIAL_SECONDS, 0
    for number, (_, block, seconds_each) in enumerate(slices(simulator, order, plan.work)):
        variables, cost = max(variables, len(block.values)), seconds_each
        if number and working_seconds() > deadline:  # The first slice may include imports.
            break
    return _Trial(cost, variables)
