"""Ctrl-C and SIGTERM, which may come at any moment."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from sure_dist.errors import SureDistError

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class _Signalled(KeyboardInterrupt):
    """Once a plain KeyboardInterrupt has passed through ``exec``, Python ends by SIGINT even if it is caught."""


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold signals back during a short step that would leave a mess half done, such as an import or a start."""
    held: list[int] = []
    try:
        with _handled_by(lambda number, _: held.append(number)):
            yield
    finally:
        if held:
            signal.raise_signal(held[0])


@contextmanager
def interruptible(message: str) -> Iterator[None]:
    """For a command: either signal unwinds the stack, and ends as an error with ``message``."""
    received = False

    def interrupt(*_: object) -> None:
        nonlocal received
        received = True
        raise _Signalled

    def again(lost: Any) -> None:
        """Python drops an exception that is raised in a finaliser."""
        if lost.exc_type is _Signalled:
            threading.Timer(0.01, signal.raise_signal, [signal.SIGTERM]).start()
        else:
            usual(lost)

    usual, sys.unraisablehook = sys.unraisablehook, again
    try:
        with _handled_by(interrupt):
            yield
    except BaseException:
        if received:  # Whatever it has become: an interrupted import may end as an ImportError.
            raise SureDistError(message) from None
        raise
    finally:
        sys.unraisablehook = usual


@contextmanager
def _handled_by(handler: Callable[[int, Any], None]) -> Iterator[None]:
    """Signals reach only the main thread, and one that is ignored stays so."""
    ours = threading.current_thread() is threading.main_thread()
    numbers = [number for number in _SIGNALS if ours and signal.getsignal(number) not in (None, signal.SIG_IGN)]
    usual = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, previous in usual.items():
            signal.signal(number, previous)
