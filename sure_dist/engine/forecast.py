"""What a job would take, without starting a cluster or writing anything."""

import os
import time
from dataclasses import dataclass, replace

import numpy as np
from dask.system import CPU_COUNT

from sure_dist.engine.isolation import IsolatedSimulator
from sure_dist.engine.job import Job
from sure_dist.engine.plan import Plan, Span
from sure_dist.engine.sizing import Backlog
from sure_dist.engine.submit import bytes_needed, open_goal
from sure_dist.engine.tasks import slices

_START_SECONDS = 2.0
_TRIED_CELLS = 5
_TRIED_SECONDS = 0.1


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


def forecast(job: Job, out: str | os.PathLike[str] | None = None, workers: int | None = None) -> Forecast:
    goal, workers = open_goal(job, out), workers or CPU_COUNT
    goal.request = replace(goal.request, wanted=(job.replications * job.included).tolist())
    plan, variables, spans = goal.plan, len(job.study.variables), goal.missing()
    if plan.costs is None and spans:
        plan, variables = _timed(plan, spans)
    backlog = Backlog(plan)
    backlog.add(spans)
    seconds, missing, total = backlog.seconds, sum(s.stop - s.start for s in spans), sum(goal.request.wanted)
    return Forecast(
        store=str(goal.journal.location),
        cells=int(job.included.sum()),
        replications=total,
        missing=missing,
        tasks=backlog.tasks(workers),
        store_bytes=bytes_needed(total, variables),
        workers=workers,
        seconds=seconds / workers + _START_SECONDS * bool(spans),
    )


def _timed(plan: Plan, spans: list[Span]) -> tuple[Plan, int]:
    """Try the user's code on a few cells across the sweep, for its cost and its number of variables."""
    simulator, costs, variables = IsolatedSimulator(plan.work), [], 0
    for index in np.unique(np.linspace(0, len(spans) - 1, _TRIED_CELLS).round().astype(int)):
        order = plan.order(spans[index]._replace(start=0, stop=plan.replications))
        simulator.prepare(order.parameters)
        deadline = time.monotonic() + _TRIED_SECONDS
        for number, (_, block, seconds_each) in enumerate(slices(simulator, order, plan.work)):
            variables, cost = max(variables, len(block.values)), seconds_each
            if number and time.monotonic() > deadline:  # The first slice may include compiling.
                break
        costs.append(cost)
    return replace(plan, costs=np.full(len(plan.cells), np.mean(costs))), variables
