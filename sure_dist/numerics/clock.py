"""A clock for each thread that stands still while kernels are compiled, so that costs are measured without that."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_thread = threading.local()
_pauses: list[None] = []  # One for each that is under way, in any thread.


def working_seconds() -> float:
    return time.perf_counter() - getattr(_thread, "paused", 0.0)


def is_paused() -> bool:
    """Whether some thread of this process is compiling."""
    return bool(_pauses)


@contextmanager
def paused() -> Iterator[None]:
    """Afterwards the clock reads what it did before, so pauses may be nested."""
    before = working_seconds()
    _pauses.append(None)
    try:
        yield
    finally:
        _pauses.pop()
        _thread.paused = time.perf_counter() - before
