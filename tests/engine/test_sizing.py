"""Tasks cover every replication once, and keep the workers busy to the end."""

import heapq
from dataclasses import replace

import numpy as np
import pytest

from sure_dist import Job
from sure_dist.engine.plan import Span
from sure_dist.engine.sizing import Backlog
from tests.stores import ROOT


@pytest.mark.parametrize("threads", [1, 2, 16])
@pytest.mark.parametrize("error", [1, 0.1, 10])
def test_workers_finish_together_even_if_the_guess_of_the_cost_is_wrong(threads, error):
    plan = Job.load(ROOT / "jobs/paper.toml", {"replications": 50_000}).plan()
    true_costs = plan.costs * error * np.random.default_rng(0).uniform(0.5, 2, 60)
    backlog = Backlog(plan)
    backlog.add(Span(cell, 0, 50_000) for cell in range(60))
    predicted, tasks = backlog.tasks(threads), 0
    times, covered = [0.0] * threads, np.zeros((60, 50_000), int)
    while backlog:
        spans = [span for span, _ in backlog.take(threads)[0]]
        for cell, start, stop in spans:
            covered[cell, start:stop] += 1
            backlog.measure(cell, true_costs[cell])
        heapq.heapreplace(times, times[0] + sum((stop - start) * true_costs[cell] for cell, start, stop in spans))
        tasks += 1
    assert (covered == 1).all()
    assert min(times) > 0.9 * max(times)
    if error == 1:
        assert predicted / 2 < tasks < 2 * predicted


def test_a_night_on_a_thousand_workers_asks_little_of_the_driver():
    plan = Job.load(ROOT / "jobs/paper.toml", {"replications": 10**7}).plan()
    backlog = Backlog(replace(plan, costs=np.full(60, 0.048)))
    backlog.add(Span(cell, 0, 10**7) for cell in range(60))
    assert backlog.seconds / 1000 == pytest.approx(8 * 3600)
    assert backlog.take(1000)[1] == 20
    assert 8 * 60 * 1000 < backlog.tasks(1000) < 600_000
