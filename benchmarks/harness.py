"""What every benchmark shares: a row of the table, and ways to time things."""

import math
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

ROOT = Path(__file__).parents[1]
CORES = 2  # Whole commands run on so many workers, and are charged for all of them throughout.
_SECONDS = 0.02  # The least length of one timing,
_TURNS_SECONDS = 0.15  # and of all those of one side.


@dataclass(frozen=True)
class Row:
    """One measurement. ``target`` is a floor for ``value``, or a ceiling if ``at_most``; None means there is none."""

    case: str
    value: float
    unit: str
    target: float | None = None
    at_most: bool = False
    detail: str = ""

    @property
    def missed(self) -> bool:
        return self.target is not None and bool(self.value > self.target if self.at_most else self.value < self.target)


def ratio(case: str, *, ours: float, theirs: float, target: float | None, peer: str = "NumPy") -> Row:
    """How many times as fast we are, from two timings of the same work in seconds."""
    return Row(case, theirs / ours, f"× {peer}", target, detail=f"{ours:.3g} s against {theirs:.3g} s")


def cpu_seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The least processor time of a few calls, after one that compiles and warms up."""
    work()
    return min(_timed(work, time.process_time) for _ in range(repeats))


def seconds_each(*runs: Callable[[int], object], least: int = 1) -> list[float]:
    """For each of ``runs``, which take a number of replications, the processor time of one among ``least`` or more.

    They take turns, and each keeps its best, so that a slow spell of the machine does not fall on one alone.
    """
    counts = [_enough(run, least) for run in runs]
    rounds: list[list[float]] = []
    while len(rounds) < 2 or sum(map(sum, rounds)) < _TURNS_SECONDS * len(runs):
        rounds.append([_timed(partial(run, count), time.process_time) for run, count in zip(runs, counts, strict=True)])
    return [min(turns) / count for count, *turns in zip(counts, *rounds, strict=True)]


def _enough(run: Callable[[int], object], count: int) -> int:
    """So many replications take long enough to time. Each count is warmed up, as more may call for another kernel."""
    while (seconds := cpu_seconds(partial(run, count), repeats=1)) < _SECONDS:
        count = math.ceil(count * min(1.2 * _SECONDS / seconds, 30))
    return count


def wall_seconds(work: Callable[[], object]) -> float:
    return _timed(work, time.perf_counter)


def command_seconds(*arguments: object, **options: object) -> float:
    """The wall time of one whole ``sure-dist`` command. ``options`` go to ``subprocess.run``."""
    return _python_seconds("-m", "sure_dist", *map(str, arguments), **options)


def script_seconds(job: Path, out: Path) -> float:
    """The wall time of a whole Python script that runs ``job`` and loads its results."""
    return call_seconds(f"run({str(job)!r}, {str(out)!r}, workers={CORES})")


def call_seconds(call: str, set_up: str = "pass") -> float:
    """The wall time of a whole Python script that makes one ``call`` to ``sure_dist``."""
    return _python_seconds("-c", f"{set_up}; import sure_dist; sure_dist.{call}")


def _python_seconds(*arguments: str, **options: object) -> float:
    command = [sys.executable, *arguments]
    return wall_seconds(lambda: subprocess.run(command, check=True, capture_output=True, **options))


def _timed(work: Callable[[], object], clock: Callable[[], float]) -> float:
    start = clock()
    work()
    return clock() - start
