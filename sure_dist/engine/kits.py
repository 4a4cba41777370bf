"""What a worker keeps between the tasks of one run, and how it lets go of that without being told to.

Nobody may be left to tell it: the client can be killed at any moment.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from sure_dist.engine.isolation import IsolatedSimulator
from sure_dist.engine.plan import Work
from sure_dist.engine.simulator import Simulator
from sure_dist.engine.versions import mismatches, versions
from sure_dist.errors import InputError

_IDLE_SECONDS = 5.0


@dataclass(eq=False)
class Kit:
    """One task uses it at a time. A worker that did not see the store does not look until ``look_again``."""

    token: str
    simulator: Simulator | IsolatedSimulator
    abandoned: Callable[[], bool]
    """Whether nobody wants the present task's result any more."""
    idle_since: float | None = None
    look_again: float = 0.0


_lock = threading.Lock()
_kits: set[Kit] = set()


def simulator_for(work: Work) -> Simulator | IsolatedSimulator:
    return IsolatedSimulator(work) if work.has_user_code else Simulator(work)


@contextmanager
def borrowed_kit(work: Work) -> Iterator[Kit]:
    from sure_dist.engine.cancellation import abandonment

    abandoned = abandonment()
    kit = _idle_kit(work, abandoned) or _new_kit(work, abandoned)
    try:
        yield kit
    finally:
        with _lock:
            kit.idle_since = time.monotonic()


def _idle_kit(work: Work, abandoned: Callable[[], bool]) -> Kit | None:
    with _lock:
        for kit in _kits:
            if kit.token == work.token and kit.idle_since is not None:
                kit.idle_since, kit.abandoned = None, abandoned
                return kit
    return None


def _new_kit(work: Work, abandoned: Callable[[], bool]) -> Kit:
    if differences := mismatches(work.versions, versions()):
        raise InputError(f"A worker has {', '.join(differences)}. Install the same versions on every machine.")
    kit = Kit(work.token, simulator_for(work), abandoned)
    with _lock:
        _kits.add(kit)
    threading.Thread(target=_mind, args=[kit], name="sure-dist kit", daemon=True).start()
    return kit


def _mind(kit: Kit) -> None:
    """Drop ``kit`` once it has lain idle or its task is abandoned. This also ends code that would never return."""
    while kit in _kits:
        time.sleep(0.25)
        with _lock:
            if kit.abandoned() if kit.idle_since is None else time.monotonic() - kit.idle_since > _IDLE_SECONDS:
                _kits.remove(kit)
    if isinstance(kit.simulator, IsolatedSimulator):
        kit.simulator.close()
