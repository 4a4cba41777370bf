"""The default cluster's workers: single-threaded processes beside the scheduler, all on loopback.

Their parent is one process, the nursery. It imports the libraries once for all of them, which is most of the work
of starting a worker, and replaces those that die.
"""

import gc
import json
import logging
import multiprocessing
import multiprocessing.connection
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from importlib import import_module
from typing import Any, BinaryIO, NamedTuple

import psutil

from sure_dist.engine.interrupts import uninterrupted
from sure_dist.engine.processes import (
    adopt_orphans,
    become_child,
    end,
    end_descendants,
    follow_parent,
    kill_family,
    reap_orphans,
    spawn,
)
from sure_dist.errors import SureDistError

LOOPBACK = "127.0.0.1"
UNOBSERVED = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.admin.system-monitor.gil.enabled": False,
}
"""Dask's measurements of itself wake each process a hundred times a second, and here nobody reads them."""

_FOR_TASKS = ("distributed", "sure_dist.engine.tasks")
_FOR_KERNELS = ("numba", "scipy.linalg", "scipy.special")
_MOST_DEATHS_A_MINUTE = 10  # For each worker.
_GAVE_UP = 75
"""The nursery's exit status when its workers keep dying."""
_CLOSING_SECONDS = 2
_REAPING_SECONDS = 1


class _Orders(NamedTuple):
    """Workers do not compute a job with ``user_code`` themselves, so they then need fewer libraries."""

    workers: int
    scratch: str
    user_code: bool


class LocalWorkers:
    """After ``prepare``, the nursery imports while we do. The workers wait for ``order`` and ``connect``."""

    def __init__(self) -> None:
        self.count = 0
        self._nursery: subprocess.Popen[bytes] | None = None
        self._told: list[Any] = []
        self._deaths = _Deaths(_MOST_DEATHS_A_MINUTE)

    def prepare(self) -> "subprocess.Popen[bytes]":
        with uninterrupted():
            self._nursery = self._nursery or spawn(__name__)
        return self._nursery

    def order(self, count: int, scratch: str, user_code: bool) -> None:
        self.count = count
        self._tell(_Orders(count, scratch, user_code))

    def connect(self, address: str) -> None:
        self._tell(address)

    def revive(self, frozen: Collection[str]) -> None:
        """Have the ``frozen`` workers replaced, which are named by their process ids, and the nursery if it died."""
        nursery = self.prepare()
        if frozen:
            with suppress(psutil.NoSuchProcess):
                workers = psutil.Process(nursery.pid).children()
                kill_family(*(worker.pid for worker in workers if str(worker.pid) in frozen))
        if (status := nursery.poll()) is not None:
            if status == _GAVE_UP or self._deaths.one_too_many():
                raise SureDistError(
                    "Local workers keep dying. If memory is short, use fewer with --workers; submitting again resumes."
                )
            self.close()
            told, self._told = self._told, []
            for message in told:
                self._tell(message)

    def dismiss(self) -> None:
        """Have the nursery end the workers, and itself. Only it can wait for them."""
        if self._nursery and os.name == "posix":
            self._nursery.terminate()

    def close(self) -> None:
        with uninterrupted():
            self.dismiss()
            nursery, self._nursery = self._nursery, None
            if nursery:
                with suppress(subprocess.TimeoutExpired):
                    nursery.wait(_CLOSING_SECONDS if os.name == "posix" else 0)
                end(nursery)

    def _tell(self, message: Any) -> None:
        self._told.append(message)
        pipe = self.prepare().stdin
        assert pipe is not None
        with suppress(OSError):
            pipe.write(f"{json.dumps(message)}\n".encode())
            pipe.flush()


@contextmanager
def head_start(likely: bool) -> Iterator[LocalWorkers]:
    """If local workers are ``likely`` to be needed, prepare them before the job has even been read."""
    with closing(LocalWorkers()) as workers:
        if likely:
            workers.prepare()
        yield workers


class _Deaths:
    def __init__(self, most_a_minute: int) -> None:
        self._most = most_a_minute
        self._moments: list[float] = []

    def one_too_many(self) -> bool:
        """Count a death."""
        now = time.monotonic()
        self._moments = [*(moment for moment in self._moments if moment > now - 60), now]
        return len(self._moments) > self._most


def _nurse() -> None:
    """Keep the workers alive. This process has no threads, so on Linux it is safe to fork."""
    requests, _ = become_child()
    context: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    count, scratch, _ = _load_for_workers(requests) if sys.platform == "linux" else _hear(requests)
    address = _hear(requests)
    adopt_orphans()
    signal.signal(signal.SIGTERM, lambda *_: _end_workers(status=0))
    deaths = _Deaths(_MOST_DEATHS_A_MINUTE * count)
    workers: dict[int, Any] = {}  # By the handle that tells of each one's end.
    while True:
        while len(workers) < count:
            worker = context.Process(target=_work, args=(os.getpid(), address, scratch))
            worker.start()
            workers[worker.sentinel] = worker
        for sentinel in multiprocessing.connection.wait(list(workers), _REAPING_SECONDS):
            workers.pop(sentinel).join()  # type: ignore[arg-type]
            if deaths.one_too_many():
                _end_workers(status=_GAVE_UP)
        reap_orphans(but={worker.pid for worker in workers.values()})


def _load_for_workers(requests: BinaryIO) -> _Orders:
    """Load what each worker would, and return the orders. Until they come, the job is taken to need kernels."""
    gc.disable()
    for module in _FOR_TASKS:
        import_module(module)
    orders = None
    steps: list[Callable[[], object]] = [partial(import_module, module) for module in _FOR_KERNELS]
    for step in (*steps, _warm_numba):
        if not orders and select.select([requests], [], [], 0)[0]:
            orders = _Orders(*_hear(requests))
        if orders and orders.user_code:
            break
        step()
    gc.freeze()  # A collection in a worker would copy every page that it shares with the others.
    gc.enable()
    return orders or _Orders(*_hear(requests))


def _warm_numba() -> None:
    """numba sets up its compiler before it loads a first kernel, even one that is already compiled."""
    from numba.core.registry import cpu_target

    cpu_target.target_context.refresh()


def _hear(requests: BinaryIO) -> Any:
    if not (line := requests.readline()):  # The parent has died.
        os._exit(0)
    return json.loads(line)


def _end_workers(status: int) -> None:
    """And exit, without the time that Python takes to unload its libraries."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    end_descendants()
    os._exit(status)


def _work(nursery_id: int, address: str, scratch: str) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    follow_parent(nursery_id)
    if sys.platform == "linux":
        os.setsid()  # Linux shares a busy machine among sessions, and all the workers would get the share of one.
    import asyncio

    import dask
    from distributed import Security, Worker

    async def serve() -> None:
        options: dict[str, Any] = {"host": LOOPBACK, "dashboard": False, "dashboard_address": f"{LOOPBACK}:0"}
        options |= {"name": str(os.getpid()), "local_directory": scratch}
        security = Security(require_encryption=False)
        async with Worker(address, nthreads=1, memory_limit=0, security=security, **options) as worker:
            await worker.finished()

    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    dask.config.set(UNOBSERVED | {"distributed.worker.use-file-locking": False})
    with suppress(OSError):
        asyncio.run(serve())
    os._exit(1)


if __name__ == "__main__":
    _nurse()
