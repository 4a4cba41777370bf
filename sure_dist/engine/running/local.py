"""The default cluster: Dask's ``LocalCluster``, on loopback and with temporary TLS keys.

It lives in a process of its own, the launcher. Started from ours, its workers would import the user's ``__main__``.
"""

import asyncio
import logging
import math
import multiprocessing
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from sure_dist.engine.interrupts import uninterrupted
from sure_dist.engine.isolation.processes import become_child, end, spawn
from sure_dist.errors import SureDistError

_SETTINGS: dict[str, Any] = {
    # The scheduler looks this often, so it notices a frozen worker in up to twice the time.
    "distributed.scheduler.worker-ttl": "7s",
    "distributed.scheduler.idle-timeout": None,
    "distributed.scheduler.no-workers-timeout": None,
    # TLS does not cover HTTP, and Dask always listens for it.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    # A worker has no data to spill, so one that paused for memory would never go on. Its nanny still ends it.
    "distributed.worker.memory.target": False,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.pause": False,
    "distributed.worker.use-file-locking": False,
    # With a method named here, Dask would replace the modules that the fork server loads.
    "distributed.worker.multiprocessing-method": None,
}
_WITH_DASHBOARD = {
    "distributed.scheduler.http.routes": ["distributed.http.statics"],
    "distributed.scheduler.dashboard.bokeh-application.allow_websocket_origin": ["127.0.0.1", "localhost"],
}
_WITHOUT_DASHBOARD = {
    # Dask's measurements of itself wake each process a hundred times a second.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.admin.system-monitor.gil.enabled": False,
}
_LEAST_MEMORY = 2 * 10**9
"""For each worker, however many there are: they share their libraries, and seldom all have a large cell at once."""
_LONGEST_FOLDER = 70  # For the fork server's socket, whose whole path must be under 108 bytes.
_CGROUP = Path("/sys/fs/cgroup")


class Launcher:
    """After ``prepare``, the launcher imports its libraries while we import ours."""

    def __init__(self, dashboard: bool = False) -> None:
        self.dashboard = dashboard
        self._process: subprocess.Popen[bytes] | None = None
        self._stack = ExitStack()

    def prepare(self) -> "subprocess.Popen[bytes]":
        with uninterrupted():
            if self._process is None:
                scratch = tempfile.TemporaryDirectory(prefix="sure-dist-", ignore_cleanup_errors=True)
                self._process = spawn(__name__, self._stack.enter_context(scratch))
                self._stack.callback(end, self._process)
        return self._process

    def start(self, workers: int) -> tuple[str, Any, str]:
        """The scheduler's address, its keys and the link to its dashboard. The workers join a moment later."""
        process = self.prepare()
        assert process.stdin is not None
        assert process.stdout is not None
        try:
            pickle.dump((workers, self.dashboard), process.stdin)
            process.stdin.flush()
            return pickle.load(process.stdout)
        except (OSError, EOFError):
            raise SureDistError("The local cluster did not start. If memory is short, use fewer --workers.") from None

    def close(self) -> None:
        """When this returns, the workers are gone and can write nothing more."""
        with uninterrupted():
            self._stack.close()
            self._process = None


@contextmanager
def head_start(likely: bool, dashboard: bool = False) -> Iterator[Launcher]:
    """If a local cluster is ``likely`` to be needed, prepare it before the job has even been read."""
    with closing(Launcher(dashboard)) as launcher:
        if likely:
            launcher.prepare()
        yield launcher


def cores() -> int:
    """Those that this process may use. Dask's count misses a container's quota where it is mounted in these ways."""
    from dask.system import CPU_COUNT

    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):  # With no quota, it is "max" or -1.
            quota, period = (int(word) for file in files for word in (_CGROUP / file).read_text().split())
            if quota > 0:
                return min(CPU_COUNT, math.ceil(quota / period))
    return CPU_COUNT


def _launch(scratch: str) -> None:
    requests, replies = become_child()
    tempfile.tempdir = scratch
    if sys.platform != "win32":
        import resource

        # Each worker takes some twenty files here, and the usual limit is 256 or 1024.
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 2**15)), hard))
    if sys.platform == "linux" and len(bytes(Path(scratch))) <= _LONGEST_FOLDER:
        from multiprocessing import forkserver

        multiprocessing.set_start_method("forkserver")
        forkserver.set_forkserver_preload([f"{__package__}.preload"])
        forkserver.ensure_running()
    else:
        multiprocessing.set_start_method("spawn")
    asyncio.run(_serve(requests, replies, scratch))


async def _serve(requests: BinaryIO, replies: BinaryIO, scratch: str) -> None:
    import dask
    from distributed import LocalCluster
    from distributed.system import MEMORY_LIMIT

    from sure_dist.engine.running.tls import Keys

    security = Keys.temporary()
    if not requests.peek(1):  # type: ignore[attr-defined]
        return
    workers, dashboard = pickle.load(requests)
    logging.disable()  # What goes wrong reaches the user as one message, not as Dask's log of it.
    dask.config.set(_SETTINGS | (_WITH_DASHBOARD if dashboard else _WITHOUT_DASHBOARD), temporary_directory=scratch)
    cluster = await LocalCluster(
        n_workers=0,
        threads_per_worker=1,
        memory_limit=max(MEMORY_LIMIT // workers, _LEAST_MEMORY),
        host="127.0.0.1",
        security=security,
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": dashboard},
        silence_logs=logging.CRITICAL,
        asynchronous=True,
    )
    pickle.dump((cluster.scheduler_address, security, cluster.dashboard_link), replies)
    replies.flush()
    cluster.scale(workers)
    await cluster
    await cluster.scheduler.finished()


if __name__ == "__main__":
    _launch(sys.argv[1])
