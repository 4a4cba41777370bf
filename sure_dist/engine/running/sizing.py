"""Cut the missing replications into tasks: a short pilot that measures their cost, and then large waves."""

import math
import random
import statistics
import time
from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from sure_dist.engine.jobs.plan import Order, Plan, Span, batch_boundary

USUAL_SECONDS = 1.5
"""A task's target length, and so about the most that an interruption loses on each worker."""
LONGEST_SECONDS = 60.0
"""In a long run tasks grow to this, so that a night leaves few blocks."""
SHORTEST_SECONDS = 0.05
TASKS_A_SECOND = 50
"""What one driver comfortably handles. Tasks grow with the cluster to stay under it; the last, under thrice it."""
MOST_REPLICATIONS, BLOCK_BYTES = 2**20, 2**24
"""In one task."""
WAVE_TASKS, WAVE_BYTES = 2000, 2**28
"""The most that Dask has at a time, unless that is under four tasks a thread. A block may have to wait in memory."""

_PILOT_TASK_SECONDS, _PILOT_SPAN_SECONDS = 0.25, 0.02
_PILOT_SECONDS = 0.5  # From its first success. Very quick replications need several tries to be measured well.
_UNKNOWN_SECONDS = 1e-3  # For a replication of a study that makes no guess, and for setting a cell up.


class Task(NamedTuple):
    """What a worker is to compute, with about how long that takes and how large a block it gives."""

    orders: list[Order]
    seconds: float
    size: float = 0


class Backlog:
    """The replications that are not finished, and what they cost."""

    def __init__(self, plan: Plan) -> None:
        cells = len(plan.cells)
        self.guesses = np.full(cells, _UNKNOWN_SECONDS) if plan.costs is None else plan.costs
        self.running = 0
        self._plan = plan
        self._seconds_each, self._bytes_each = np.full((2, cells), np.nan)  # As measured.
        self._set_ups: deque[float] = deque(maxlen=101)
        self._left = np.zeros(cells, np.int64)
        self._spans: deque[Span] = deque()  # Those that no task has.
        self._running_bytes = self._spent = 0.0
        self._began, self._pilot_ends, self._refill_at = time.monotonic(), math.inf, math.inf

    def __bool__(self) -> bool:
        return bool(self._spans or self.running)

    @property
    def in_pilot(self) -> bool:
        return time.monotonic() < self._pilot_ends

    def add(self, spans: Iterable[Span]) -> None:
        """They are shuffled, so that the pilot is a fair sample of the cells."""
        shuffled = list(spans)
        random.Random(0).shuffle(shuffled)
        self._spans += shuffled
        for span in shuffled:
            self._left[span.cell] += span.length

    def next_tasks(self, threads: int) -> list[Task]:
        """Usually none. A wave is due when a thread is about to be idle or, in a huge job, the last is half done."""
        if self.in_pilot:
            # A pilot that is slow to answer widens, so that an adaptive cluster sees a reason to grow.
            width = 2 * threads + min(64, max(0, int(8 * (time.monotonic() - self._began - 2))))
            tasks = [self._pilot_task(2 * threads) for _ in range(width - self.running) if self._spans]
        elif self._spans and self.running < max(threads, self._refill_at):
            tasks = self._wave(threads)
            self._refill_at = (self.running + len(tasks)) // 2 if self._spans else 0
        else:
            return []
        self.running += len(tasks)
        return tasks

    def measure(self, cell: int, seconds_each: float, bytes_each: float, set_up_seconds: float) -> None:
        self._seconds_each[cell], self._bytes_each[cell] = seconds_each, bytes_each
        self._set_ups.append(set_up_seconds)

    def end_pilot(self) -> None:
        """Once something has worked. It goes on for a moment."""
        self._pilot_ends = min(self._pilot_ends, time.monotonic() + _PILOT_SECONDS)

    def finish(self, task: Task, stops: list[int]) -> None:
        """``stops`` say how far the orders came that were begun. The rest goes into a later task."""
        self.running, self._running_bytes = self.running - 1, self._running_bytes - task.size
        for number, order in enumerate(task.orders):
            cell, start, stop = order.span
            reached = stops[number] if number < len(stops) else start
            self._left[cell] -= reached - start
            if reached < stop:
                self._spans.append(Span(cell, reached, stop))

    def seconds_left(self, threads: int) -> float:
        """A replication cannot be shared among threads, so it is no less than the slowest of them takes."""
        costs, left = self._costs()[self._left > 0], self._left[self._left > 0]
        return max((costs @ left + self._set_up_seconds() * len(left)) / threads, costs.max(initial=0))

    def count_tasks(self, threads: int) -> int:
        """About how many there will be."""
        replications, count, total, spent = int(self._left.sum()), 2 * threads, self.seconds_left(1), 0.0
        while spent < total:
            seconds = _length(total - spent, spent, threads)
            # Tasks of the greatest length are counted a hundredth of the rest at a time.
            more = max(1, int((total - spent) / seconds / 100)) if seconds >= LONGEST_SECONDS else 1
            count, spent = count + more, spent + more * seconds
        return min(replications, max(count, math.ceil(replications / MOST_REPLICATIONS)))

    def _pilot_task(self, shares: int) -> Task:
        """A little of each of a few cells: three calls or more, since the first may be slow."""
        orders, seconds = [], 0.0
        costs = self.guesses if self._pilot_ends == math.inf else self._costs()  # Failures may be misleadingly quick.
        room = min(MOST_REPLICATIONS, int(self._left.sum()) // shares)
        for _ in range(math.ceil(len(self._spans) / shares)):
            cost, grain = float(costs[self._spans[0].cell]), self._plan.grains[self._spans[0].cell]
            span, rest = self._cut(min(room, max(3 * grain, _PILOT_SPAN_SECONDS / cost)))
            self._spans += rest
            orders.append(self._plan.order(span, cost))
            seconds, room = seconds + span.length * cost + _UNKNOWN_SECONDS, room - span.length
            if seconds > _PILOT_TASK_SECONDS or room <= 0:
                break
        return Task(orders, min(seconds, _PILOT_TASK_SECONDS))

    def _wave(self, threads: int) -> list[Task]:
        """Very slow replications go first, so that none of them is left to run alone at the end."""
        costs, set_up = self._costs().tolist(), self._set_up_seconds()
        sizes = np.nan_to_num(self._bytes_each, nan=np.nanmax([*self._bytes_each, 0])).clip(min=1).tolist()
        self._spans = deque(sorted(self._spans, key=lambda span: (-int(costs[span.cell] / SHORTEST_SECONDS), span)))
        left = sum(span.length * costs[span.cell] + set_up for span in self._spans)
        tasks: list[Task] = []
        while self._spans and self._has_room(self.running + len(tasks), threads):
            aim = _length(left, self._spent, threads)
            orders, seconds, size, room = [], 0.0, 0.0, MOST_REPLICATIONS
            rest: list[Span] = []
            while self._spans and not rest and seconds < aim and room > 0:
                cost, bytes_each = costs[self._spans[0].cell], sizes[self._spans[0].cell]
                span, rest = self._cut(min(room, (aim - seconds) / cost, (BLOCK_BYTES - size) / bytes_each))
                self._spans.extendleft(rest)
                orders.append(self._plan.order(span, cost))
                seconds += span.length * cost + (0 if rest else set_up)
                size, room = size + span.length * bytes_each, room - span.length
            tasks.append(Task(orders, seconds, size))
            left, self._spent, self._running_bytes = left - seconds, self._spent + seconds, self._running_bytes + size
        return tasks

    def _has_room(self, tasks: int, threads: int) -> bool:
        return tasks < 4 * threads or (tasks < WAVE_TASKS and self._running_bytes < WAVE_BYTES)

    def _cut(self, count: float) -> tuple[Span, list[Span]]:
        """Take the first span, and return about ``count`` of its replications, with the rest if there is any."""
        cell, start, stop = self._spans.popleft()
        end = min(stop, batch_boundary(start, int(count), self._plan.grains[cell]))
        return Span(cell, start, end), [Span(cell, end, stop)] if end < stop else []

    def _costs(self) -> np.ndarray:
        """The seconds of a replication, by cell. The cells that were measured correct the guesses for the others."""
        known = ~np.isnan(self._seconds_each)
        ratio = np.median(self._seconds_each[known] / self.guesses[known]) if known.any() else 1
        return np.where(known, self._seconds_each, ratio * self.guesses)

    def _set_up_seconds(self) -> float:
        """The first set-ups on each worker include imports, so a few measurements do not outvote the guess."""
        return statistics.median([*self._set_ups, *[_UNKNOWN_SECONDS] * 10])


def _length(left: float, spent: float, threads: int) -> float:
    """A task's seconds, when ``left`` seconds of work remain and ``spent`` have been handed out.

    They grow with the time gone by, slowly on a small cluster since that may be about to grow, and shrink at the end.
    """
    crowded = threads / TASKS_A_SECOND
    usual = max(USUAL_SECONDS, crowded, min(LONGEST_SECONDS, spent / max(threads, 16) / 20))
    return min(usual, max(left / (3 * threads), SHORTEST_SECONDS, crowded / 3))
