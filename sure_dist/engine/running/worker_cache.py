"""What a worker keeps between the tasks of one run, and how it lets go of that without being told to.

Nobody may be left to tell it: the client can be killed at any moment.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from sure_dist.engine.isolation.child import IsolatedSimulator
from sure_dist.engine.isolation.simulator import Simulator
from sure_dist.engine.jobs.plan import Work
from sure_dist.engine.jobs.versions import mismatches, versions
from sure_dist.errors import InputError

_IDLE_SECONDS = 5.0


@dataclass(eq=False)
class CacheEntry:
    """One task uses it at a time. A worker that did not see the store does not look until ``look_again``."""

    token: str
    simulator: Simulator | IsolatedSimulator
    abandoned: Callable[[], bool]
    """Whether nobody wants the present task's result any more."""
    idle_since: float | None = None
    look_again: float = 0.0


_lock = threading.Lock()
_entries: set[CacheEntry] = set()


def simulator_for(work: Work) -> Simulator | IsolatedSimulator:
    return IsolatedSimulator(work) if work.has_user_code else Simulator(work)


@contextmanager
def borrowed_entry(work: Work) -> Iterator[CacheEntry]:
    from sure_dist.engine.running.cancellation import abandonment

    abandoned = abandonment()
    entry = _idle_entry(work, abandoned) or _new_entry(work, abandoned)
    try:
        yield entry
    finally:
        with _lock:
            entry.idle_since = time.monotonic()


def _idle_entry(work: Work, abandoned: Callable[[], bool]) -> CacheEntry | None:
    with _lock:
        for entry in _entries:
            if entry.token == work.token and entry.idle_since is not None:
                entry.idle_since, entry.abandoned = None, abandoned
                return entry
    return None


def _new_entry(work: Work, abandoned: Callable[[], bool]) -> CacheEntry:
    if differences := mismatches(work.versions, versions()):
        raise InputError(f"A worker has {', '.join(differences)}. Install the same versions on every machine.")
    entry = CacheEntry(work.token, simulator_for(work), abandoned)
    with _lock:
        _entries.add(entry)
    threading.Thread(target=_expire, args=[entry], name="sure-dist cache", daemon=True).start()
    return entry


def _expire(entry: CacheEntry) -> None:
    """Drop ``entry`` once it has lain idle or its task is abandoned. This also ends code that would never return."""
    while entry in _entries:
        time.sleep(0.25)
        with _lock:
            if entry.abandoned() if entry.idle_since is None else time.monotonic() - entry.idle_since > _IDLE_SECONDS:
                _entries.remove(entry)
    if isinstance(entry.simulator, IsolatedSimulator):
        entry.simulator.close()
