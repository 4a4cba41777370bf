"""The default cluster's workers: single-threaded processes beside the scheduler, all on loopback.

Their parent is one process, the nursery. It imports the libraries once for all of them, which is most of the work
of starting a worker, and replaces those that die.
"""

import gc
import logging
import multiprocessing
import multiprocessing.connection
import os
import signal
import subprocess
import sys
import time
from collections.abc import Collection
from contextlib import suppress
from importlib import import_module
from typing import Any

import psutil

from sure_dist.engine.processes import become_child, end, follow_parent, kill_family, spawn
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


class LocalWorkers:
    """The nursery starts at once, so that it imports while we do. The workers wait for ``connect``.

    Workers do not compute a job with ``user_code`` themselves, so they then need fewer libraries.
    """

    def __init__(self, count: int, scratch: str, user_code: bool) -> None:
        self.count = count
        self._arguments = [str(count), scratch, *_FOR_TASKS, *(() if user_code else _FOR_KERNELS)]
        self._nursery = spawn(__name__, *self._arguments)
        self._address = ""
        self._deaths = _Deaths(_MOST_DEATHS_A_MINUTE)

    def connect(self, address: str) -> None:
        self._address = address
        assert self._nursery.stdin is not None
        with suppress(OSError):
            self._nursery.stdin.write(f"{address}\n".encode())
            self._nursery.stdin.flush()

    def revive(self, frozen: Collection[str]) -> None:
        """Have the ``frozen`` workers replaced, which are named by their process ids, and the nursery if it died."""
        if frozen:
            with suppress(psutil.NoSuchProcess):
                workers = psutil.Process(self._nursery.pid).children()
                kill_family(*(worker.pid for worker in workers if str(worker.pid) in frozen))
        if (status := self._nursery.poll()) is not None:
            if status == _GAVE_UP or self._deaths.one_too_many():
                raise SureDistError(
                    "Local workers keep dying. If memory is short, use fewer with --workers; submitting again resumes."
                )
            end(self._nursery)
            self._nursery = spawn(__name__, *self._arguments)
            self.connect(self._address)

    def close(self) -> None:
        """The nursery is asked first, since only it can wait for the workers."""
        if os.name == "posix":
            self._nursery.terminate()
            with suppress(subprocess.TimeoutExpired):
                self._nursery.wait(_CLOSING_SECONDS)
        end(self._nursery)


class _Deaths:
    def __init__(self, most_a_minute: int) -> None:
        self._most = most_a_minute
        self._moments: list[float] = []

    def one_too_many(self) -> bool:
        """Count a death."""
        now = time.monotonic()
        self._moments = [*(moment for moment in self._moments if moment > now - 60), now]
        return len(self._moments) > self._most


def _nurse(count: int, scratch: str, modules: list[str]) -> None:
    """Keep ``count`` workers alive. This process has no threads, so on Linux it is safe to fork."""
    requests, _ = become_child()
    context: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    if context.get_start_method() == "fork":
        for module in modules:
            import_module(module)
        gc.freeze()  # A collection in a worker would copy every page that it shares with the others.
    arguments = os.getpid(), requests.readline().decode().strip(), scratch
    signal.signal(signal.SIGTERM, lambda *_: _end_workers(status=0))
    deaths = _Deaths(_MOST_DEATHS_A_MINUTE * count)
    workers: dict[int, Any] = {}  # By the handle that tells of each one's end.
    while True:
        while len(workers) < count:
            worker = context.Process(target=_work, args=arguments)
            worker.start()
            workers[worker.sentinel] = worker
        for sentinel in multiprocessing.connection.wait(list(workers)):
            workers.pop(sentinel).join()  # type: ignore[arg-type]
            if deaths.one_too_many():
                _end_workers(status=_GAVE_UP)


def _end_workers(status: int) -> None:
    """And exit, without the time that Python takes to unload its libraries."""
    workers = multiprocessing.active_children()
    kill_family(*(worker.pid for worker in workers if worker.pid))
    for worker in workers:
        worker.join()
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
    _nurse(int(sys.argv[2]), sys.argv[3], sys.argv[4:])
