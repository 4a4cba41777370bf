"""Many cells, many values and many tasks: time, memory, and how many workers one driver can feed."""

import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from unittest import mock

import numpy as np
import psutil

from benchmarks.harness import CORES, ROOT, Row, command_seconds, wall_seconds
from sure_dist.engine.jobs.job import Job
from sure_dist.engine.running import sizing
from sure_dist.engine.running.submit import submit
from sure_dist.numerics.memory import keep_freed_memory
from sure_dist.store.arrays import write_arrays
from sure_dist.store.blocks import SEGMENT_LENGTH, BlockBuilder, Segment
from sure_dist.store.journal import Journal
from sure_dist.store.location import Location
from sure_dist.store.requests import Request
from tests.service.processes import Processes, family

CELLS = """
replications = 20
[sweep]
family = "shrinkage"
signal = "weak_sparsity"
n = {{ lin_space = [5, 104], count = 100 }}
amplitude = {{ lin_space = [0.1, 10], count = {} }}
"""
VALUES = 'replications = {}\n[sweep]\nfamily = "shrinkage"\nsignal = "zero"\nn = [2, 3, 4, 5]'
VARIABLES = 17  # That the cells of VALUES have.


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        _submit(folder, "warm", VALUES.format(10))
        yield from _growth(folder, "10,000 cells", CELLS.format(10), CELLS.format(100))
        replications = -(-(10**7) // (4 * VARIABLES))
        yield from _growth(folder, "10⁸ values", VALUES.format(replications), VALUES.format(10 * replications))
        yield _resubmission(folder)
        yield from _storage(folder)
        yield from _task_costs(folder)


def _growth(folder: Path, case: str, tenth: str, whole: str) -> Iterator[Row]:
    short, _, _ = _submit(folder, f"{case} tenth", tenth)
    long, command, worker = _submit(folder, case, whole)
    yield Row(f"{case}: time", long / short, "× a tenth of it", 10, True, f"{long:.1f} s against {short:.1f} s")
    yield Row(f"{case}: memory of the command", command, "MB", 1000, True)
    yield Row(f"{case}: memory of any other process", worker, "MB", 500, True)


def _submit(folder: Path, name: str, job: str) -> tuple[float, float, float]:
    """The wall seconds of a whole command on two workers, its greatest resident MB, and that of any of its children."""
    (folder / f"{name}.toml").write_text(job)
    command = [sys.executable, "-m", "sure_dist", "submit", f"{name}.toml", "--workers", str(CORES)]
    start, peaks = time.perf_counter(), Counter[int]()
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while members := family(process):
            for member in members:
                with suppress(psutil.NoSuchProcess):
                    peaks[member.pid] = max(peaks[member.pid], member.memory_info().rss)
            time.sleep(0.05)
    assert process.returncode == 0, f"{name} failed"
    return time.perf_counter() - start, peaks.pop(process.pid) / 1e6, max(peaks.values()) / 1e6


def _resubmission(folder: Path) -> Row:
    """Fewer bootstrap draws leave the store's shape as it is. To look for the scheduler would be an error."""
    job = "submit", ROOT / "jobs/paper.toml", "--set", "bootstrap_draws=2"
    command_seconds(*job, cwd=folder)
    seconds = command_seconds(*job, "--scheduler", "none.json", cwd=folder)
    return Row("the paper's finished job, submitted again", seconds, "s", 3, True)


def _storage(folder: Path) -> Iterator[Row]:
    """Made-up values, so that only the store is timed."""
    names = [f"x{i}" for i in range(4)]
    values = dict.fromkeys(names, np.random.default_rng(0).random(SEGMENT_LENGTH))

    def timed(blocks: int, segments: int) -> tuple[float, float, float]:
        request = Request("made up", 0, {}, [blocks * segments * SEGMENT_LENGTH])
        journal = Journal(Location(folder / f"{blocks} blocks"), request)
        journal.ask_for(request)

        def write_blocks() -> None:
            for starts in np.arange(0, request.wanted[0], SEGMENT_LENGTH).reshape(blocks, segments).tolist():
                builder = BlockBuilder(request.identity)
                for start in starts:
                    builder.add(Segment({}, start, start + SEGMENT_LENGTH, names), values)
                path, parts = builder.finish()
                journal.location.write(path, *parts)

        return wall_seconds(write_blocks), wall_seconds(journal.refresh), wall_seconds(lambda: write_arrays(journal))

    keep_freed_memory()
    writing, listing, _ = timed(100, 1)
    yield Row("a task: writing a block of 1 MB, durably", 1e3 * writing / 100, "ms")
    yield Row("a task: finding its block in the journal", 1e3 * listing / 100, "ms")
    writing, listing, arrays = timed(25, 16)  # A study that is this fast fills its blocks.
    rate = 25 * 16 * SEGMENT_LENGTH / (writing + listing + arrays) / 1e6
    detail = f"journal {writing:.2f} s, arrays {arrays:.2f} s"
    yield Row("storing replications of 4 variables", rate, "million a second", 5, detail=detail)


def _task_costs(folder: Path) -> Iterator[Row]:
    """Processor time for each further task, in a sweep of 10,000 cells cut into few tasks and then into many."""
    (folder / "tasks.toml").write_text(CELLS.format(100))
    spent = []
    with Processes(folder) as processes:
        scheduler = processes.cluster()
        for most in (500, 500, 4):
            job, parts = Job.load(folder / "tasks.toml", {"replications": 1}), [psutil.Process(), family(scheduler)[0]]
            before = [sum(part.cpu_times()[:2]) for part in parts]
            with mock.patch.object(sizing, "MOST_REPLICATIONS", most):
                goal = submit(job, folder / f"tasks {len(spent)}", scheduler=scheduler.address, progress=False)
            spent.append(
                [*np.subtract([sum(part.cpu_times()[:2]) for part in parts], before), len(goal.journal.headers)]
            )
    driver, scheduling, tasks = np.subtract(spent[2], spent[1]).tolist()
    yield Row("a task: the driver", 1e3 * driver / tasks, "ms")
    yield Row("a task: the scheduler", 1e3 * scheduling / tasks, "ms")
    # In a detached job they share one process. 1000 workers start with tasks of this length, which then grow.
    seconds = 1000 / sizing.TASKS_A_SECOND
    detail = f"with tasks of {seconds:g} s, and driver and scheduler on half of one core"
    yield Row(
        "workers fed (a projection)", 0.5 * seconds * tasks / (driver + scheduling), "workers", 1000, False, detail
    )
