"""A clock for each thread that stands still while kernels are compiled, so that costs are measured without that."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_thread = threading.local()


def working_seconds() -> float:
    return time.perf_counter() - getattr(_thread, "paused", 0.0)


@contextmanager
def paused() -> Iterator[None]:
    """Afterwards the clock reads what it did before, so pauses may be nested."""
    before = working_seconds()
    try:
        yield
    finally:
        _thread.paused = time.perf_counter() - before
