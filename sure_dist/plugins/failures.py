"""Report the errors of users' code in their own terms."""

import os
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

USER_ERRORS = (Exception, SystemExit)
"""What counts as a failure of the user's code. An interrupt does not."""

RAISING = ContextVar("raising", default=False)

_PACKAGE = f"{Path(__file__).parents[1]}{os.sep}"
_MAX_MESSAGE = 500
_MAX_TRACEBACK = 8000


@contextmanager
def raising() -> Iterator[None]:
    """Let failures of the user's code propagate instead of being recorded, so that a debugger can stop at them."""
    token = RAISING.set(True)
    try:
        yield
    finally:
        RAISING.reset(token)


def error_line(error: BaseException) -> str:
    """The type and message of ``error`` on one line."""
    summary = traceback.TracebackException(type(error), error, None, compact=True)
    text = " ".join(str(summary).split())
    return _printable(f"{type(error).__name__}: {text}" if text else type(error).__name__, _MAX_MESSAGE)


def user_traceback(error: BaseException, frames: bool = True) -> str:
    """The traceback of ``error`` and its causes, without the frames of this package."""
    report = traceback.TracebackException(type(error), error, error.__traceback__ if frames else None)
    waiting = [report]
    while waiting:
        part = waiting.pop()
        part.stack[:] = [frame for frame in part.stack if not frame.filename.startswith(_PACKAGE)]
        waiting += filter(None, [part.__cause__, part.__context__, *(part.exceptions or ())])
    return _printable("".join(report.format()).rstrip(), _MAX_TRACEBACK)


def _printable(text: str, limit: int) -> str:
    if len(text) > limit:
        text = f"{text[: limit // 2]} ... {text[-limit // 2 :]}"
    return text.encode(errors="backslashreplace").decode()
