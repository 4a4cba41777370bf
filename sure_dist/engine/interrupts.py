"""Ctrl-C, SIGTERM and a closed pipe, which may come at any moment."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO

from sure_dist.errors import SureDistError

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class _Signalled(KeyboardInterrupt):
    """Once a plain KeyboardInterrupt has passed through ``exec``, Python ends by SIGINT even if it is caught."""


class DiscardingStream:
    """Stands in for ``stream``. Once its reader has gone, as after ``| head``, what is written is thrown away."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with self._discarding():
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._discarding():
            self._stream.flush()

    @contextmanager
    def _discarding(self) -> Iterator[None]:
        try:
            yield
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())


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
    """For a command: either signal unwinds the stack, and ends as an error with ``message``.

    A closed pipe does not end it.
    """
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
        with (
            _handled_by(interrupt),
            redirect_stdout(DiscardingStream(sys.stdout)),
            redirect_stderr(DiscardingStream(sys.stderr)),
        ):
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
