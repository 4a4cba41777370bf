"""The default cluster: a scheduler in this process and single-threaded workers beside it, all on loopback."""

import logging
import os
import subprocess
import sys
import time
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from sure_dist.engine.processes import become_child, end, kill, spawn
from sure_dist.errors import SureDistError

LOOPBACK = "127.0.0.1"
UNOBSERVED = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.admin.system-monitor.gil.enabled": False,
}
"""Dask's measurements of itself wake each process a hundred times a second, and here nobody reads them."""

_MOST_EARLY_DEATHS = 10


class LocalWorkers:
    """The processes start at once, so that they import Dask while we do. They wait for ``connect``."""

    def __init__(self, count: int, scratch: str) -> None:
        self._scratch = scratch
        self.processes: list[subprocess.Popen[bytes]] = [spawn(__name__, scratch) for _ in range(count)]
        self._address = ""
        self._deaths: list[float] = []

    def connect(self, address: str) -> None:
        self._address = address
        for process in self.processes:
            self._introduce(process)

    def revive(self, frozen: Collection[str]) -> None:
        """Replace the workers that have died, and those whose names are in ``frozen``."""
        for number, process in enumerate(self.processes):
            if process.poll() is not None or str(process.pid) in frozen:
                end(process)
                self._deaths = [moment for moment in self._deaths if moment > time.monotonic() - 60]
                self._deaths.append(time.monotonic())
                if len(self._deaths) > _MOST_EARLY_DEATHS * len(self.processes):
                    raise SureDistError(
                        f"Local workers keep dying (last with status {process.returncode}). If memory is short, "
                        "use fewer with --workers; submitting again resumes."
                    )
                self.processes[number] = spawn(__name__, self._scratch)
                self._introduce(self.processes[number])

    def close(self) -> None:
        for process in self.processes:
            kill(process)
        while self.processes:
            end(self.processes.pop())

    def _introduce(self, process: "subprocess.Popen[bytes]") -> None:
        assert process.stdin is not None
        with suppress(OSError):
            process.stdin.write(f"{self._address}\n".encode())
            process.stdin.flush()


def _work() -> None:
    requests, _ = become_child()
    import asyncio

    import dask
    from distributed import Security, Worker

    import sure_dist.engine.tasks  # noqa: F401  Loaded while the scheduler is still starting.

    async def serve(address: str) -> None:
        options: dict[str, Any] = {"host": LOOPBACK, "dashboard": False, "dashboard_address": f"{LOOPBACK}:0"}
        options |= {"name": str(os.getpid()), "local_directory": sys.argv[2]}
        security = Security(require_encryption=False)
        async with Worker(address, nthreads=1, memory_limit=0, security=security, **options) as worker:
            await worker.finished()

    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    dask.config.set(UNOBSERVED | {"distributed.worker.use-file-locking": False})
    with suppress(OSError):
        asyncio.run(serve(requests.readline().decode().strip()))
    os._exit(1)


if __name__ == "__main__":
    _work()
