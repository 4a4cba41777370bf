"""The Dask cluster that a run uses, and all that we ask of it."""

import logging
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import dask
from dask.system import CPU_COUNT

from sure_dist.engine.isolation import release
from sure_dist.engine.local import LOOPBACK, LocalWorkers
from sure_dist.engine.plan import Work
from sure_dist.engine.versions import MUST_MATCH, mismatches
from sure_dist.errors import InputError, SureDistError

MAX_WORKERS = 1024

_ANSWER_SECONDS = 60
_LOST = "The connection to the scheduler was lost. What was finished is kept: submit again to resume."


class Cluster:
    """A client, with the job's ``Work`` placed on its cluster."""

    def __init__(self, client: Any, work: Work, workers: LocalWorkers | None = None) -> None:
        self.client, self.work, self.workers = client, work, workers
        self.trouble = ""
        """Why no work is being done, if that is so."""
        self._placed: Any = None
        self._threads, self._next_look, self._last_manned = 1, 0.0, time.monotonic()
        self._checked: set[str] = set()

    def submit(self, function: Callable[..., Any], *arguments: Any, key: str) -> Any:
        """Run ``function(work, *arguments)``."""
        with self._connection():
            if self._placed is None:
                self._placed = self.client.submit(_place, _Opaque(self.work), key=f"job-{self.work.token}")
            return self.client.submit(_call, function, self._placed, _Opaque(arguments), key=key)

    def result(self, future: Any, meanwhile: Callable[[], None]) -> Any:
        """The result of ``future``, or None if every worker that tried it died."""
        from distributed import KilledWorker

        while True:
            if future.done():
                with self._connection(), suppress(TimeoutError):
                    try:
                        return future.result(timeout=10)
                    except KilledWorker:
                        if self._placed.status == "error":
                            self._placed.retry()
                        return None
            else:
                time.sleep(0.02)
            self.threads()
            meanwhile()

    def threads(self) -> int:
        """How many tasks can run at once, or 1 with no workers. Asking also looks after the cluster's health."""
        if self.client.status != "running":
            raise SureDistError(_LOST)
        if self.workers:
            self.workers.revive()
            return len(self.workers.processes)
        if time.monotonic() >= self._next_look:
            workers = self._ask(self.client.scheduler.ncores)
            if not self._checked >= workers.keys():
                self.check_versions()
                self._checked |= workers.keys()
            now = time.monotonic()
            self._threads, self._next_look = max(1, sum(workers.values())), now + 1
            self._last_manned = now if workers else self._last_manned
            waited = now - self._last_manned > 2
            self.trouble = "The cluster has no workers. Waiting for some to join." * waited
        return self._threads

    def check_versions(self) -> None:
        """Dask's own handlers answer this, so it sends no code that a mismatched process could die of."""
        modules = {name: name.replace("-", "_") for name in MUST_MATCH}
        request = {"op": "versions", "packages": [module for module in modules.values() if module != "python"]}
        found = {"the scheduler": self._ask(self.client.scheduler.versions, packages=request["packages"])}
        with suppress(SureDistError):  # A worker that does not answer is checked by its first task.
            found |= self._ask(self.client.scheduler.broadcast, msg=request, on_error="ignore", seconds=15)
        problems: dict[str, list[str]] = {}
        for place, report in found.items():
            there = {name: report["packages"].get(module) for name, module in modules.items()}
            if differences := mismatches(self.work.versions, there):
                problems.setdefault(", ".join(differences), []).append(place)
        if problems:
            lines = [
                f"  {places[0]}{f' and {len(places) - 1} more' * (len(places) > 1)}: {text}"
                for text, places in problems.items()
            ]
            raise InputError("\n".join(["The cluster does not match this machine. Install the same versions:", *lines]))

    def release(self, futures: list[Any]) -> None:
        """Stop our tasks and free what they hold, leaving other jobs on the cluster alone."""
        if self.workers:
            self.workers.close()
        elif self._placed is not None and self.client.status == "running":
            with suppress(Exception):  # The cluster may be gone, which releases everything too.
                self.client.cancel([*futures, self._placed], force=True)
                if self.work.has_user_code:
                    self.client.run(release, self.work.token, on_error="ignore", callback_timeout=5)
        self._placed = None

    def _ask(self, call: Callable[..., Any], seconds: float = _ANSWER_SECONDS, **arguments: Any) -> Any:
        try:
            return self.client.sync(call, callback_timeout=seconds, **arguments)
        except (OSError, RuntimeError, CancelledError) as error:
            raise SureDistError(_LOST) from error

    @contextmanager
    def _connection(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if isinstance(error, CancelledError) or self.client.status != "running":
                raise SureDistError(_LOST) from error
            raise


class _Opaque:
    """Dask would search lists, tuples and dataclasses for tasks, which is slow and could misread a user's value."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _place(work: _Opaque) -> _Opaque:
    """A task rather than scattered data, so that the scheduler can make it again after losing every worker."""
    return work


def _call(function: Callable[..., Any], work: _Opaque, arguments: _Opaque) -> Any:
    return function(work.value, *arguments.value)


def configured_scheduler() -> str | None:
    return dask.config.get("scheduler-address", None) or dask.config.get("scheduler-file", None)


@contextmanager
def open_cluster(work: Work, client: Any, scheduler: str | None, workers: int | None) -> Iterator[Cluster]:
    """The given ``client``, or one for ``scheduler`` (an address or a scheduler file), or else a local cluster."""
    with ExitStack() as stack:
        local = None
        if client is None and scheduler is None:
            local = LocalWorkers(workers or CPU_COUNT)
            stack.callback(local.close)
            client = _start_local(stack, local)
        elif client is None:
            stack.enter_context(_quiet_dask())
            client = _connect(str(scheduler))
            stack.callback(_close, client)
        cluster = Cluster(client, work, local)
        stack.callback(cluster.release, [])
        if local is None:
            cluster.check_versions()
        yield cluster


def _start_local(stack: ExitStack, workers: LocalWorkers) -> Any:
    from distributed import Client, LocalCluster, Security

    stack.enter_context(_quiet_dask())
    plain = Security(require_encryption=False)  # Dask's TLS settings are for the user's real cluster.
    scheduler = LocalCluster(
        n_workers=0,
        host=LOOPBACK,
        protocol="tcp://",
        security=plain,
        dashboard_address=f"{LOOPBACK}:0",
        # With no time to live, workers survive a laptop's sleep. Those that die are noticed at once all the same.
        scheduler_kwargs={"dashboard": False, "worker_ttl": "365 days"},
        silence_logs=False,
    )
    stack.callback(_close, scheduler)
    workers.connect(scheduler.scheduler_address)
    client = Client(scheduler.scheduler_address, security=plain, set_as_default=False)
    stack.callback(_close, client)
    return client


def _connect(scheduler: str) -> Any:
    from distributed import Client

    is_file = "://" not in scheduler and (os.path.isfile(scheduler) or ":" not in scheduler)  # noqa: PTH113
    if is_file and not os.path.isfile(scheduler):  # noqa: PTH113
        raise InputError(f"--scheduler {scheduler} is neither a scheduler file nor an address like tcp://host:8786.")
    try:
        with dask.config.set({"scheduler-address": None}):
            return Client(**{"scheduler_file" if is_file else "address": scheduler}, set_as_default=False)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"Cannot use the scheduler {scheduler}: {error}") from None
    except OSError as error:
        raise SureDistError(f"Cannot reach the scheduler {scheduler}: {error}. Is it running?") from None


def _close(resource: Any) -> None:
    with suppress(Exception):  # Its other end may be gone.
        resource.close(timeout=3)


@contextmanager
def _quiet_dask() -> Iterator[None]:
    """What goes wrong on a cluster of ours reaches the user as one message, not as Dask's log of it."""
    import distributed  # noqa: F401  Importing it sets the levels.

    logger = logging.getLogger("distributed")
    usual = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(usual)
