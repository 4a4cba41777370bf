"""Tasks cover every replication once and keep the workers busy to the end, on a cluster that is made up."""

import heapq
import math
import re
from collections import deque
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from sure_dist import Job
from sure_dist.engine.jobs.plan import Order, Span
from sure_dist.engine.running import progress, sizing
from sure_dist.engine.running.sizing import Backlog
from sure_dist.engine.running.tasks import slices
from tests.stores import ROOT

clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)


@pytest.fixture(autouse=True)
def _made_up_time(monkeypatch):
    clock.now = 0.0
    for module in (progress, sizing):
        monkeypatch.setattr(module, "time", clock)


def backlog_of(replications, cells=60, **changes):
    """The first ``cells`` of the paper's job."""
    backlog = Backlog(replace(Job.load(ROOT / "jobs/paper.toml").plan(), **changes))
    backlog.add(Span(cell, 0, replications) for cell in range(cells))
    return backlog


def work_through(backlog, costs, threads, bytes_each=100):
    """Yield the time, the spans of each finished task and the tasks that are out. ``threads`` share one queue."""
    now, waiting, running = 0.0, deque(), []
    while backlog:
        waiting += backlog.next_tasks(threads)
        while waiting and len(running) < threads:
            task, spans, seconds = waiting.popleft(), [], 0
            for cell, start, stop in (order.span for order in task.orders):
                if (allowed := 2 * task.seconds + 0.25 - seconds) > 0:
                    spans.append(Span(cell, start, min(stop, start + math.ceil(allowed / costs[cell]))))
                    seconds += spans[-1].length * costs[cell]
            heapq.heappush(running, (now + seconds, id(task), task, spans))
        now, _, task, spans = heapq.heappop(running)
        clock.now = now
        backlog.finish(task, [span.stop for span in spans])
        for span in spans:
            backlog.measure(span.cell, costs[span.cell], bytes_each, 0)
        backlog.end_pilot()
        yield now, spans, [*waiting, *(each[2] for each in running)]


@pytest.mark.parametrize("threads", [1, 2, 16])
@pytest.mark.parametrize("error", [1, 0.1, 10])
def test_workers_finish_together_even_if_the_guess_of_the_cost_is_wrong(threads, error):
    backlog = backlog_of(50_000)
    costs = backlog.guesses * error * np.random.default_rng(0).uniform(0.5, 2, 60)
    predicted, covered = backlog.count_tasks(threads), np.zeros((60, 50_000), int)
    steps = list(work_through(backlog, costs, threads, bytes_each=8))
    for _, spans, _ in steps:
        for cell, start, stop in spans:
            covered[cell, start:stop] += 1
    assert (covered == 1).all()
    assert steps[-1][0] < 1.1 * 50_000 * costs.sum() / threads
    seen = max(sum(costs[o.span.cell] * o.span.length for task in out for o in task.orders) for _, _, out in steps)
    assert seen > 50_000 * costs.sum() - 10 * threads, "Dask never saw the whole job"
    if error == 1:
        assert predicted / 2 < len(steps) < 2 * predicted


def test_the_blocks_of_the_tasks_that_are_out_fit_in_memory():
    backlog, most = backlog_of(10**6), 0
    for _, _, out in work_through(backlog, np.full(60, 1e-7), threads=2, bytes_each=100):
        sizes = [sum(100 * order.span.length for order in task.orders) for task in out]
        most = max(most, np.minimum(sizes, sizing.BLOCK_BYTES).sum())  # There a worker stops.
    assert 1e8 < most < sizing.WAVE_BYTES + 5 * sizing.BLOCK_BYTES  # With the pilot's last tasks.


def test_a_night_on_a_thousand_workers_asks_little_of_the_driver():
    backlog = backlog_of(10**7, costs=np.full(60, 0.048))
    assert backlog.seconds_left(1000) == pytest.approx(8 * 3600)
    assert 8 * 60 * 1000 < backlog.count_tasks(1000) < 600_000
    backlog.end_pilot()
    clock.now += 1
    wave = backlog.next_tasks(1000)
    assert 2000 < len(wave) < 10_000
    assert 1000 / np.mean([task.seconds for task in wave]) < 1.1 * sizing.TASKS_A_SECOND


@pytest.mark.parametrize(("replications", "threads"), [(2, 1), (3, 2), (12, 2), (9, 8)])
def test_the_time_left_is_honest_for_slow_replications(capsys, replications, threads):
    backlog, shown, claims = backlog_of(replications, 1, costs=None, grains=[1] * 60), progress.Progress(), []
    for now, _, _ in work_through(backlog, np.full(60, 30.0), threads):
        end = now
        shown.advance(1, 0)
        clock.now += 10
        shown.show(lambda: backlog.seconds_left(threads), bool)
        if claim := re.search(r"([\d.]+) (s|min) left", capsys.readouterr().err):
            claims.append((clock.now, float(claim[1]) * (60 if claim[2] == "min" else 1)))
    assert claims
    for when, left in claims:
        assert 20 <= left == pytest.approx(end - when, abs=30)


@pytest.mark.parametrize("compiling", [False, True])
def test_compiling_is_said_only_when_true(capsys, compiling):
    shown, clock.now = progress.Progress(), 60
    shown.show(float, lambda: compiling)
    assert ("compil" in capsys.readouterr().err) == compiling


@pytest.mark.parametrize("start", [0, 20, 5000])
def test_users_code_is_timed_on_one_replication_wherever_its_span_starts(start):
    """The pilot's guess is a millisecond, and a task can stop only between slices."""
    order = Order(Span(0, start, start + 20), {}, {}, seconds_each=1e-3)
    simulator, work = SimpleNamespace(run=lambda *_: None), SimpleNamespace(has_user_code=True, timeout=None)
    assert next(slices(simulator, order, work))[0] == start + 1
