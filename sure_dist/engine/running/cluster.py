"""Give one job's tasks to Dask, and take their results as they come. Where and how often they run is Dask's affair."""

import asyncio
import itertools
import operator
import pickle
import queue
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import dask

from sure_dist.engine.interrupts import uninterrupted
from sure_dist.engine.jobs.plan import Work
from sure_dist.engine.jobs.versions import PACKAGES, check_cluster
from sure_dist.errors import SureDistError
from sure_dist.numerics.clock import is_paused

LOST = "The connection to the scheduler was lost. What was finished is kept: submit again to resume."

_INLINE_BYTES = 2**15
"""A job no larger than this travels with each task. A larger one is put on the cluster once."""
_MOST_FETCHED = 8  # A result may hold a whole block, so few are brought here at a time.
_LOOK_SECONDS, _ANSWER_SECONDS = 1, 5
_STALLED_UNANSWERED, _LOST_UNANSWERED = 3, 12
_NO_WORKERS_LOOKS, _NO_LOCAL_WORKERS_LOOKS = 3, 15
"""Troubles are counted in questions to the scheduler, and not by the clock, which runs on while we are suspended."""


class Cluster:
    """One thread uses it. ``own`` is the number of workers if we started them, and ``resources`` close with it."""

    def __init__(self, client: Any, work: Work, own: int = 0, resources: ExitStack | None = None) -> None:
        from distributed import as_completed

        self.client, self.work, self.own = client, work, own
        self.threads = own or 1
        """How many tasks can run at once, or 1 with no workers."""
        self.addresses: list[str] = []
        self._job: Any = None
        self._numbers = itertools.count()
        self._out: dict[Any, Any] = {}  # Each task's tag, by its future.
        self._completed = as_completed(loop=client.loop)
        self._fetched: queue.Queue[tuple[Any, Any]] = queue.Queue()
        self._next_look, self._unanswered, self._unmanned = 0.0, 0, 0
        self._closed, self._resources = threading.Event(), resources or ExitStack()
        self._fetcher = threading.Thread(target=self._fetch, name="sure-dist results", daemon=True)
        self._fetcher.start()

    @property
    def trouble(self) -> str:
        """Why no work is being done, if that is so."""
        if self._unanswered >= _STALLED_UNANSWERED:
            return "The scheduler does not answer. Waiting for it."
        if self._unmanned >= (_NO_LOCAL_WORKERS_LOOKS if self.own else _NO_WORKERS_LOOKS):
            return "The cluster has no workers. Waiting for some to join."
        return ""

    def check_versions(self) -> None:
        """Of the scheduler and the present workers. One that answers late, or joins later, checks its own."""
        with self.connection(), suppress(TimeoutError):
            # Dask's own handler answers this, so it sends no code that a mismatched process could die of.
            found = self.client.sync(self.client.get_versions, packages=PACKAGES, callback_timeout=2 * _ANSWER_SECONDS)
            check_cluster(self.work.versions, {"the scheduler": found["scheduler"], **found["workers"]})
        self._look()

    def is_compiling(self) -> bool:
        with self.connection(), suppress(TimeoutError):
            return any(self.client.run(is_paused, on_error="ignore", callback_timeout=_LOOK_SECONDS).values())
        return False

    def submit(self, function: Callable[..., Any], *arguments: Any, tag: Any) -> None:
        """Run ``function(work, *arguments)``."""
        self.map(function.__name__, function, [arguments], [tag])

    def map(
        self, name: str, function: Callable[..., Any], calls: Sequence[Any], tags: Sequence[Any], delay: float = 0
    ) -> None:
        """Run ``function(work, *arguments)`` for each of ``calls``. Dask keeps the durations of tasks by ``name``.

        They are due in ``delay`` seconds. What is due first has priority, so that jobs share a cluster.
        """
        keys = [f"{name}-{self.work.token}-{next(self._numbers)}" for _ in calls]
        functions = [_unpickled(pickle.dumps(partial(_call, function, arguments))) for arguments in calls]
        with self.connection():
            jobs = [self._place_job()] * len(keys)
            futures = self.client.map(operator.call, functions, jobs, key=keys, priority=-round(time.time() + delay))
        self._out |= zip(futures, tags, strict=True)
        self._completed.update(futures)

    def next_result(self, seconds: float) -> tuple[Any, Any] | None:
        """A task's tag and its result, which is None if the workers that tried it died. Waits up to ``seconds``."""
        from distributed import KilledWorker

        self._look()
        try:
            future, result = self._fetched.get(timeout=seconds)
        except queue.Empty:
            return None
        future.release()
        if isinstance(result, ImportError):  # A worker that joined late may lack this package.
            self.check_versions()
        if isinstance(result, BaseException) and not isinstance(result, KilledWorker):
            with self.connection():
                raise result
        return self._out.pop(future), None if isinstance(result, KilledWorker) else result

    def close(self) -> None:
        """Give our tasks up, which stops them, and leave other jobs on the cluster alone."""
        with uninterrupted(), self._resources:
            self._closed.set()
            with suppress(RuntimeError):  # The client's loop may have been closed.
                while self._out:
                    self._out.popitem()[0].release()
            self._job = None
            self._fetcher.join(1)  # It may be waiting for a machine that does not answer.

    @contextmanager
    def connection(self) -> Iterator[None]:
        """Dask reports a lost scheduler in many ways."""
        from distributed.comm import CommClosedError

        try:
            yield
        except (Exception, asyncio.CancelledError) as error:
            cut_off = isinstance(error, CommClosedError | CancelledError | asyncio.CancelledError)
            if cut_off or self.client.status != "running":
                raise SureDistError(LOST) from error
            raise

    def _place_job(self) -> Any:
        """By a task rather than scattered data, so that the scheduler can make it again after losing every worker."""
        if self._job is None:
            content = pickle.dumps(self.work)
            large = len(content) > _INLINE_BYTES
            # Dask's advice, to load large inputs on the workers, would need a shared disk.
            with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
                self._job = self.client.submit(pickle.loads, content, pure=False) if large else _unpickled(content)
        return self._job

    def _look(self) -> None:
        """Count the workers now and then."""
        if time.monotonic() > self._next_look:
            try:
                threads = self.client.nthreads(callback_timeout=_ANSWER_SECONDS)
            except Exception:  # Dask reports a lost scheduler in many ways.
                self._unanswered += 1
            else:
                self.addresses, self.threads = list(threads), self.own or sum(threads.values()) or 1
                self._unanswered, self._unmanned = 0, 0 if threads else self._unmanned + 1
                self._next_look = time.monotonic() + _LOOK_SECONDS
        if self._unanswered >= _LOST_UNANSWERED or self.client.status != "running":
            raise SureDistError(LOST)

    def _fetch(self) -> None:
        """In a thread, since a frozen machine can hold it up for minutes. It also keeps the scheduler from idling."""
        active = time.monotonic()
        while not self._closed.is_set() and self.client.status == "running":
            if self._fetched.qsize() < _MOST_FETCHED and (first := next(self._completed, None)):
                futures = [first]
                while len(futures) < _MOST_FETCHED and self._completed.has_ready():
                    futures.append(next(self._completed))
                self._gather(futures)
                active = time.monotonic()
            elif not self._closed.wait(0.01) and time.monotonic() > active + _LOOK_SECONDS:
                # A scheduler's idle_timeout counts only tasks, and we may be writing arrays or waiting for storage.
                with suppress(Exception):
                    self.client.submit(int, pure=False).release()
                active = time.monotonic()

    def _gather(self, futures: list[Any]) -> None:
        from distributed.comm import CommClosedError

        try:
            results = self.client.gather(dict(enumerate(futures)), errors="skip")
            for number, future in enumerate(futures):
                if future.cancelled():
                    raise CancelledError
                self._fetched.put((future, future.exception() if results[number] is None else results[number]))
        except CommClosedError:  # As when this process was suspended in the middle of a transfer.
            self._completed.update(futures)
        except (Exception, asyncio.CancelledError) as error:
            self._fetched.put((futures[0], error))


def _unpickled(content: bytes) -> Any:
    """An argument that travels as bytes, and is unpickled as a part of its task.

    Dask would search other values for tasks, and a worker that cannot unpickle a message dies of it.
    """
    from dask.task_spec import Task

    return Task(None, pickle.loads, content)


def _call(function: Callable[..., Any], arguments: tuple[Any, ...], work: Work) -> Any:
    return function(work, *arguments)
