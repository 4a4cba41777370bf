"""Run one job's tasks on a Dask cluster, and take their results as they come."""

import asyncio
import itertools
import pickle
import queue
import random
import time
from collections import Counter, deque
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from sure_dist.engine.local import LocalWorkers
from sure_dist.engine.plan import Work
from sure_dist.engine.roster import LOST, Look, Roster
from sure_dist.errors import SureDistError

_DEPTH = 2
"""Tasks for each thread: one waits behind the one that runs."""
_INLINE_BYTES = 2**15
"""A job no larger than this travels with each task. A larger one is put on the cluster once."""
_MOST_FETCHED = 8  # A result may hold a whole block, so few are brought here at a time.
_MOST_DEATHS = 3  # Of the workers that had one task, before it is given up.
_SETTLING_SECONDS = 10.0  # To wait for the cluster's versions.
_NO_ANSWER_SECONDS, _NO_WORKERS_SECONDS, _NO_LOCAL_WORKERS_SECONDS = 15, 2, 15
"""How long each trouble lasts before the user hears of it. Local workers take a while to start."""


@dataclass
class _Call:
    """A task that is out. ``worker`` is the address that it was sent to, and ``tag`` comes back with its result."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    tag: Any
    worker: str | None = None
    future: Any = None
    deaths: int = 0


class Cluster:
    """One thread uses it. ``workers`` are those of a local cluster, which are replaced when they die or freeze.

    Each task names the worker that has room for it, as a preference: Dask may move it to an idle one.
    Left to itself, Dask would send tasks to wherever the job's files already are, and to workers that have frozen.
    """

    def __init__(self, client: Any, work: Work, workers: LocalWorkers | None = None) -> None:
        self.client, self.work, self.workers = client, work, workers
        self.threads = workers.count if workers else 1
        """How many tasks can run at once, or 1 with no workers."""
        # A task's key with its result or its error; None only wakes the reader.
        self._arrivals: queue.SimpleQueue[tuple[str, Any, BaseException | None] | None] = queue.SimpleQueue()
        own = self.threads if workers else 0
        self._roster = Roster(client, work.versions, own, lambda: self._arrivals.put(None))
        self._look = self._roster.look
        self._looked = self._manned = time.monotonic()  # When the scheduler last answered, and last had a fit worker.
        self._calls: dict[str, _Call] = {}
        self._passed_over: list[Any] = []  # The futures of tasks that were left with silent workers.
        self._loads: Counter[str | None] = Counter()
        self._vacancies: deque[str | None] = deque()  # A worker's address for each task that it has room for.
        self._placed: Any = None  # The job as tasks get it: itself, or its future.
        self._numbers = itertools.count()
        self._turns = asyncio.Semaphore(_MOST_FETCHED)
        self._watching = self._in_background(self._roster.watch())

    @property
    def addresses(self) -> list[str]:
        """Of the workers that are fit."""
        return list(self._roster.look.threads)

    @property
    def has_room(self) -> bool:
        return bool(self._vacancies)

    @property
    def trouble(self) -> str:
        """Why no work is being done, if that is so."""
        if time.monotonic() - self._looked > _NO_ANSWER_SECONDS:
            return "The scheduler does not answer. Waiting for it."
        patience = _NO_LOCAL_WORKERS_SECONDS if self.workers else _NO_WORKERS_SECONDS
        if self._look.threads or time.monotonic() - self._manned < patience:
            return ""
        if self._look.silent:
            return "The cluster's workers do not answer. Waiting for them, or for others to join."
        return "The cluster has no workers. Waiting for some to join."

    def check_versions(self) -> None:
        """Of the scheduler and the present workers. One that answers late, or joins later, is checked before use."""
        deadline = time.monotonic() + _SETTLING_SECONDS
        while not (self._roster.settled or self._watching.done()) and time.monotonic() < deadline:
            time.sleep(0.01)
        self._roster.check()

    def submit(self, function: Callable[..., Any], *arguments: Any, tag: Any) -> None:
        """Run ``function(work, *arguments)``."""
        self._send(_Call(function, arguments, tag))

    def next_result(self, seconds: float) -> tuple[Any, Any] | None:
        """A task's tag and its result, which is None if every worker that tried it died. Waits up to ``seconds``."""
        from distributed import KilledWorker

        arrival = None
        with suppress(queue.Empty):
            arrival = self._arrivals.get(timeout=seconds)
        self._look_after()
        if arrival is None or arrival[0] not in self._calls:
            return None
        key, result, error = arrival
        call = self._forget(key)
        call.future.release()
        with self.connection():
            if isinstance(error, KilledWorker) or call.deaths >= _MOST_DEATHS:
                if not isinstance(self._placed, _Opaque) and self._placed.status == "error":
                    self._placed.retry()
            elif error:
                raise error
        return call.tag, result

    def close(self, wait: bool = True) -> None:
        """Give our tasks up, which stops them, and leave other jobs on the cluster alone. It waits for no answer.

        Local workers are ended. With ``wait``, they are gone when this returns, and can write nothing more.
        """
        if self.workers and wait:
            self.workers.close()
        elif self.workers:
            self.workers.dismiss()
        with suppress(RuntimeError):  # The client's loop may have been closed.
            self._watching.cancel()
            for future in [*(call.future for call in self._calls.values()), *self._passed_over]:
                future.release()
        self._calls, self._passed_over, self._placed = {}, [], None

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

    def _send(self, call: _Call) -> None:
        key = f"{call.function.__name__}-{self.work.token}-{next(self._numbers)}"
        call.worker = self._vacancies.popleft() if self._vacancies else random.choice([*self._look.threads] or [None])
        where = {"workers": [call.worker], "allow_other_workers": True} if call.worker else {}
        with self.connection():
            # Dask keeps its last thousand messages, and as bytes the arguments take a tenth of the memory.
            parts = call.function, self._place(), pickle.dumps(call.arguments)
            call.future = self.client.submit(_call, *parts, key=key, **where)
            self._calls[key] = call
            self._loads[call.worker] += 1
            self._in_background(self._fetch(call.future))

    def _place(self) -> Any:
        """By a task rather than scattered data, so that the scheduler can make it again after losing every worker."""
        if self._placed is None:
            self._placed = _Opaque(self.work)
            if len(pickle.dumps(self.work)) > _INLINE_BYTES:
                self._placed = self.client.submit(_same, self._placed, key=f"job-{self.work.token}")
        return self._placed

    def _forget(self, key: str) -> _Call:
        call = self._calls.pop(key)
        self._loads[call.worker] -= 1
        if self._loads[call.worker] < _DEPTH * self._look.threads.get(call.worker or "", 0):
            self._vacancies.append(call.worker)
        return call

    async def _fetch(self, future: Any) -> None:
        try:
            await future.exception()  # Waits for the task without fetching its result.
            async with self._turns:
                while self._arrivals.qsize() > _MOST_FETCHED and future.key in self._calls:
                    await asyncio.sleep(0.005)
                self._arrivals.put((future.key, await future.result(), None))
        except (Exception, asyncio.CancelledError) as error:
            self._arrivals.put((future.key, None, error))

    def _look_after(self) -> None:
        """Act on the roster's latest look. All that takes a time in proportion to the cluster's size is here."""
        if self._look is self._roster.look and not self._watching.done() and self.client.status == "running":
            return
        self._roster.check()
        look = self._look = self._roster.look
        self._looked = time.monotonic()
        self._manned = self._looked if look.threads else self._manned
        threads: dict[Any, int] = look.threads
        if self.workers:
            self.workers.revive(frozen=look.silent.values())
        else:
            threads = threads or {None: 1}  # A cluster that scales on demand must see a task before it has a worker.
            self.threads = sum(threads.values())
        places = [(load, worker) for worker, n in threads.items() for load in range(self._loads[worker], _DEPTH * n)]
        self._vacancies = deque(worker for _, worker in sorted(places))
        if look.threads:
            self._move_stranded(look)

    def _move_stranded(self, look: Look) -> None:
        """Dask waits minutes for a frozen worker, and for ever for a named one that died when it had no other.

        Tasks move only to where there is room, so that a cluster which is silent from overload gets no more to do.
        """
        for key, call in list(self._calls.items()):
            if not (self._vacancies or call.worker in look.threads):  # If its worker is fit, it frees a place there.
                continue
            if key in look.stuck or call.worker in look.silent:
                # Were the first copy cancelled, Dask would take its worker for idle and move other tasks to it.
                self._passed_over.append(call.future)
                self._send(self._forget(key))
            elif call.worker and call.worker not in look.threads:
                call.future.release()
                call.deaths += 1
                if call.deaths < _MOST_DEATHS:
                    self._send(self._forget(key))
                else:
                    self._arrivals.put((key, None, None))

    def _in_background(self, coroutine: Coroutine[Any, Any, None]) -> Future[None]:
        return asyncio.run_coroutine_threadsafe(coroutine, self.client.loop.asyncio_loop)


class _Opaque:
    """Dask would search lists, tuples and dataclasses for tasks, which is slow and could misread a user's value."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _same(work: _Opaque) -> _Opaque:
    return work


def _call(function: Callable[..., Any], work: _Opaque, arguments: bytes) -> Any:
    return function(work.value, *pickle.loads(arguments))
