"""Run a job's study in this process."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

from sure_dist.engine.isolation.processes import SERIAL
from sure_dist.engine.jobs.plan import Work
from sure_dist.engine.jobs.versions import libraries, processor
from sure_dist.errors import SureDistError
from sure_dist.numerics.memory import keep_freed_memory
from sure_dist.plugins.inputs import NOT_SENT, check_unchanged
from sure_dist.plugins.watching import Watch
from sure_dist.store.blocks import Origin
from sure_dist.studies.base import Block, Failure, Simulation, Theory
from sure_dist.studies.catalogue import load_study
from sure_dist.studies.user import Calls


class Simulator:
    """Keeps the last cell set up, since the next task often continues it. One thread uses it at a time."""

    def __init__(self, work: Work) -> None:
        keep_freed_memory()
        self._work, self._our_modules = work, _top_level_modules()
        check_unchanged(work.files, work.files.inputs)
        self.study, self._seed = load_study(work.study, work.files, work.methods), work.seed
        self._last: tuple[str, Simulation] | None = None

    def prepare(self, parameters: dict[str, Any]) -> None:
        """Set up the cell that ``run`` works on."""
        if self._last is None or self._last[0] != repr(parameters):  # Not ==, for which 1 is True.
            self._last = None
            with serial_blas():
                self._last = repr(parameters), self.study.simulation(parameters, self._seed)

    def theory(self, parameters: dict[str, Any]) -> Theory:
        with serial_blas():
            return self.study.theory(parameters)

    def run(self, start: int, stop: int) -> Block:
        assert self._last is not None, "no cell is prepared"
        with serial_blas():
            block = self._last[1](start, stop)
        if self._work.files.root and block.failures:
            return replace(block, failures={number: _with_cure(each) for number, each in block.failures.items()})
        return block

    def check_draws(self) -> None:
        """Stop a study that never draws from ``rng``. Some of its cells may have nothing random in them."""
        assert self._last is not None, "no cell is prepared"
        if isinstance(calls := self._last[1], Calls):
            with serial_blas():
                calls.check_draws(self._work.sample, self._work.replicated)

    def origin(self) -> Origin:
        """What the values so far rest on."""
        files = self._work.files
        check_unchanged(files, {name: files.inputs[name] for name in files.listed})  # Nobody sees these being read.
        imported = libraries(_top_level_modules() - self._our_modules) if self._work.has_user_code else {}
        return Origin(_processor(), imported, dict(files.inputs))

    def try_out(self, seconds: float) -> dict[str, str | None]:
        """The inputs of a replication in several cells. One that outlasts ``seconds`` is left running."""

        def try_cells() -> None:
            deadline = None  # It is set after the first cell, which may spend long on imports.
            for parameters in self._work.sample:
                with suppress(SureDistError):
                    self.prepare(parameters)
                    self.run(0, 1)
                deadline = deadline or time.monotonic() + seconds / 5
                if time.monotonic() > deadline:
                    break

        thread = threading.Thread(target=try_cells, daemon=True)
        thread.start()
        thread.join(seconds)
        if watch := Watch.active:
            watch.settle()
        return dict(self._work.files.inputs)


def _with_cure(failure: Failure) -> Failure:
    """For a worker that has only the files that were sent."""
    if failure.message.startswith(("FileNotFoundError", "ModuleNotFoundError")):
        return Failure(f"{failure.message} {NOT_SENT}", f"{failure.traceback}\n{NOT_SENT}")
    return failure


def _top_level_modules() -> frozenset[str]:
    return frozenset(name for name in list(sys.modules) if "." not in name)


@cache
def _processor() -> str:
    return processor(_blas().info())


_lock = threading.Lock()
_limits: list[Any] = []


@cache
def _blas() -> ThreadpoolController:
    """SciPy has a BLAS of its own, which is found only once it is loaded. One that starts serial need not be found."""
    if not SERIAL.items() <= os.environ.items():
        import scipy.linalg  # noqa: F401

    return ThreadpoolController()


@contextmanager
def serial_blas() -> Iterator[None]:
    """BLAS rounds differently with other numbers of threads. The limit is process-wide: the last one out lifts it."""
    with _lock:
        _limits.append(None if _limits else _blas().limit(limits=1))
    try:
        yield
    finally:
        with _lock:
            if limit := _limits.pop():
                limit.restore_original_limits()
