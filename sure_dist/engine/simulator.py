"""Run a job's study in this process."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

from sure_dist.engine.plan import Work
from sure_dist.engine.processes import SERIAL
from sure_dist.numerics.memory import keep_freed_memory
from sure_dist.studies.base import Block, Simulation, Theory
from sure_dist.studies.catalogue import load_study


class Simulator:
    """Keeps the last cell set up, since the next task often continues it. One thread uses it at a time."""

    def __init__(self, work: Work) -> None:
        keep_freed_memory()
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
            return self._last[1](start, stop)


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
