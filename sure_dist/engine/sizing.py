"""Cut the missing replications into tasks of about equal cost, which shrink towards the end."""

import math
import random
import statistics
from collections import deque
from collections.abc import Iterable

from sure_dist.engine.plan import Plan, Span, batch_boundary

USUAL_SECONDS = 1.5
"""A task's target length, and so about the most that an interruption loses on each worker."""
LONGEST_SECONDS = 60.0
"""In a long run tasks grow, up to a twentieth of the time gone by, so that a night leaves few blocks."""
SHORTEST_SECONDS = 0.05
CELL_SECONDS = 1e-3
"""The cost of setting a cell up, until it has been measured."""
MOST_REPLICATIONS = 2**20
"""In one task."""
TASKS_A_SECOND = 50
"""What one driver comfortably hands out. Tasks grow with the cluster to stay under it; the last, under thrice it."""

_PROBE_CALLS = 8
_UNKNOWN_SECONDS = 1e-3  # For a replication of a study that makes no guess.


class Backlog:
    """The spans that no task has yet. Costs start from the study's guess and follow what tasks measure.

    While ``probing``, tasks take only a little of each cell, in a shuffled order, to find code that never works.
    Nothing here takes longer for there being more cells.
    """

    def __init__(self, plan: Plan, probing: bool = False) -> None:
        self.probing, self._grains = probing, plan.grains
        self.guesses: list[float] = [_UNKNOWN_SECONDS] * len(plan.cells) if plan.costs is None else plan.costs.tolist()
        self._measured: dict[int, float] = {}
        self._ratios: deque[float] = deque(maxlen=25)
        self._set_ups: deque[float] = deque(maxlen=101)
        self._left = [0] * len(plan.cells)  # Replications, by cell.
        self._guessed_seconds = self._measured_seconds = (
            0.0  # Of what is left, in cells without and with a measurement.
        )
        self._spent = 0.0  # The seconds of the tasks taken so far.
        self._spans: deque[Span] = deque()

    def __bool__(self) -> bool:
        return bool(self._spans)

    def add(self, spans: Iterable[Span]) -> None:
        """Very slow replications go first, so that none of them is left to run alone at the end."""
        ordered = sorted(spans, key=lambda span: -int(self.guesses[span.cell] / SHORTEST_SECONDS))
        if self.probing:
            random.Random(0).shuffle(ordered)
        self.give_back(ordered)

    def give_back(self, spans: list[Span]) -> None:
        for span in reversed(spans):
            self._count(span.cell, span.length)
            self._spans.appendleft(span)

    def measure(self, cell: int, seconds_each: float, set_up_seconds: float = CELL_SECONDS) -> None:
        left = self._left[cell]
        self._count(cell, -left)
        self._measured[cell] = max(seconds_each, 1e-9)
        self._count(cell, left)
        self._ratios.append(self._measured[cell] / self.guesses[cell])
        self._set_ups.append(set_up_seconds)

    @property
    def seconds(self) -> float:
        """The work that is left, for one thread."""
        replications = max(0, self._measured_seconds + self._ratio * self._guessed_seconds)
        return replications + self._cell_seconds * len(self._spans)

    def tasks(self, threads: int) -> int:
        """About how many tasks ``take`` will make."""
        replications, count, total, spent = sum(self._left), 0, self.seconds, 0.0
        while spent < total:
            seconds = _length(total - spent, spent, threads)
            # Tasks of the greatest length are counted a hundredth of the rest at a time.
            more = max(1, int((total - spent) / seconds / 100)) if seconds >= LONGEST_SECONDS else 1
            count, spent = count + more, spent + more * seconds
        return min(replications, max(count, math.ceil(replications / MOST_REPLICATIONS)))

    def take(self, threads: int) -> tuple[list[tuple[Span, float]], float]:
        """The next task's spans, each with the seconds for one replication, and the seconds to allow the task."""
        seconds = _length(self.seconds, self._spent, threads)
        if not self._ratios:  # Until something is measured, a job that only looks small is shared among all threads.
            seconds = min(seconds, self.seconds / (3 * threads))
        ratio, cell_seconds = self._ratio, self._cell_seconds
        taken, time_left, room = [], seconds, MOST_REPLICATIONS
        for _ in range(len(self._spans)):
            cell, start, stop = self._spans.popleft()
            cost, grain = self._measured.get(cell) or ratio * self.guesses[cell], self._grains[cell]
            affordable = min(room, time_left / cost, _PROBE_CALLS * grain if self.probing else room)
            end = min(stop, batch_boundary(start, int(affordable), grain))
            if end < stop:
                put_back = self._spans.append if self.probing else self._spans.appendleft
                put_back(Span(cell, end, stop))
            taken.append((Span(cell, start, end), cost))
            self._count(cell, start - end)
            time_left -= (end - start) * cost + cell_seconds
            room -= end - start
            if time_left <= 0 or room <= 0 or (end < stop and not self.probing):
                break
        self._spent += seconds - time_left
        return taken, seconds

    @property
    def _ratio(self) -> float:
        """How the measured costs compare with the guesses."""
        return statistics.median(self._ratios or [1])

    @property
    def _cell_seconds(self) -> float:
        """The first set-ups on each worker include imports, so a few measurements do not outvote the guess."""
        return statistics.median([*self._set_ups, *[CELL_SECONDS] * 10])

    def _count(self, cell: int, replications: int) -> None:
        """Add to the work that is left; a negative number takes from it."""
        self._left[cell] += replications
        if cell in self._measured:
            self._measured_seconds += replications * self._measured[cell]
        else:
            self._guessed_seconds += replications * self.guesses[cell]


def _length(left: float, spent: float, threads: int) -> float:
    """A task's seconds, when ``left`` seconds of work remain and ``spent`` have been handed out."""
    crowded = threads / TASKS_A_SECOND
    usual = max(USUAL_SECONDS, crowded, min(LONGEST_SECONDS, spent / threads / 20))
    return min(usual, max(left / (3 * threads), SHORTEST_SECONDS, crowded / 3))
