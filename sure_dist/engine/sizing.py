"""Cut the missing replications into tasks of about equal cost, which shrink towards the end."""

import math
import random
import statistics
from collections import deque
from collections.abc import Iterable

import numpy as np

from sure_dist.engine.plan import Plan, Span

LONGEST_SECONDS = 1.5
"""A task's target length, and so about the most that an interruption loses on each worker."""
SHORTEST_SECONDS = 0.05
CELL_SECONDS = 1e-3
"""The rough cost of setting a cell up."""
MOST_REPLICATIONS = 2**20

_TASKS_A_SECOND = 100  # What one driver comfortably hands out. On a large cluster, tasks grow to stay under it.
_PROBE_CALLS = 8


class Backlog:
    """The spans that no task has yet. Costs start from the study's guess and follow what tasks measure.

    While ``probing``, tasks take only a little of each cell, in a shuffled order, to find code that never works.
    """

    def __init__(self, plan: Plan, probing: bool = False) -> None:
        self.probing, self._grain = probing, plan.work.grain
        self._guess = np.full(len(plan.cells), 1e-3) if plan.costs is None else plan.costs
        self._measured = np.full(len(plan.cells), np.nan)
        self._ratios: deque[float] = deque(maxlen=25)
        self._left = np.zeros(len(plan.cells))
        self._spans: deque[Span] = deque()

    def __bool__(self) -> bool:
        return bool(self._spans)

    def add(self, spans: Iterable[Span]) -> None:
        """Very slow replications go first, so that none of them is left to run alone at the end."""
        ordered = sorted(spans, key=lambda span: -int(self._guess[span.cell] / SHORTEST_SECONDS))
        if self.probing:
            random.Random(0).shuffle(ordered)
        self.give_back(ordered)

    def give_back(self, spans: list[Span]) -> None:
        for span in reversed(spans):
            self._left[span.cell] += span.stop - span.start
            self._spans.appendleft(span)

    def measure(self, cell: int, seconds_each: float) -> None:
        self._measured[cell] = max(seconds_each, 1e-9)
        self._ratios.append(self._measured[cell] / self._guess[cell])

    @property
    def costs(self) -> np.ndarray:
        """Seconds a replication, by cell."""
        guess = self._guess * (statistics.median(self._ratios) if self._ratios else 1)
        return np.where(np.isnan(self._measured), guess, self._measured)

    @property
    def seconds(self) -> float:
        """The work that is left, for one thread."""
        return float((self._left * self.costs).sum()) + CELL_SECONDS * len(self._spans)

    def tasks(self, threads: int) -> int:
        """About how many tasks ``take`` will make: full ones, and then a tail that shrinks."""
        longest, replications = _longest(threads), int(self._left.sum())
        tail = min(self.seconds, 3 * threads * longest)
        count = (self.seconds - tail) / longest + 3 * threads * (
            1 + math.log(max(1, tail / (3 * threads * SHORTEST_SECONDS)))
        )
        return min(replications, math.ceil(max(count, replications / MOST_REPLICATIONS)))

    def take(self, threads: int) -> tuple[list[Span], float]:
        """The spans of the next task, and the seconds that it should need."""
        # Until something is measured, a job that only looks small is still shared among all the threads.
        seconds = min(_longest(threads), max(self.seconds / (3 * threads), SHORTEST_SECONDS if self._ratios else 0))
        costs, taken, time_left, room = self.costs, [], seconds, MOST_REPLICATIONS
        for _ in range(len(self._spans)):
            cell, start, stop = self._spans.popleft()
            affordable = min(room, time_left / costs[cell], _PROBE_CALLS * self._grain if self.probing else room)
            end = min(stop, max(start // self._grain + 1, int(start + affordable) // self._grain) * self._grain)
            if end < stop:
                (self._spans.append if self.probing else self._spans.appendleft)(Span(cell, end, stop))
            taken.append(Span(cell, start, end))
            self._left[cell] -= end - start
            time_left -= (end - start) * costs[cell] + CELL_SECONDS
            room -= end - start
            if time_left <= 0 or room <= 0 or (end < stop and not self.probing):
                break
        return taken, seconds


def _longest(threads: int) -> float:
    return max(LONGEST_SECONDS, threads / _TASKS_A_SECOND)
