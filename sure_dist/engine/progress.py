"""A run's progress on standard error: a bar on a terminal, and plain lines elsewhere."""

import math
import sys
import time
from collections.abc import Callable
from typing import Any

_LINE_SECONDS = 5.0
_REPEAT_SECONDS = 30.0


class Progress:
    """Use it as a context manager. Unless ``shown``, it only counts."""

    def __init__(self, shown: bool = True) -> None:
        self.done = self.failed = self.total = 0
        self._shown = shown
        self._bar: Any = None
        self._next_show = self._next_repeat = 0.0
        self._trouble = ""
        self._measured, self._began = False, time.monotonic()

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()

    def begin(self, done: int, failed: int, total: int) -> None:
        if done and not self.total:
            self.note(f"Resuming: {done:,} of {total:,} replications are already stored.")
        self.done, self.failed, self.total = done, failed, total
        if self._shown and self._bar is None and sys.stderr.isatty():
            from rich import console, progress

            columns = progress.BarColumn(None), progress.TextColumn("{task.description}", markup=False)
            self._bar = progress.Progress(*columns, console=console.Console(stderr=True), transient=True, expand=True)
            self._task = self._bar.add_task("")
            self._bar.start()

    def advance(self, done: int, failed: int) -> None:
        self.done, self.failed, self._measured = self.done + done, self.failed + failed, True

    def finish(self) -> None:
        if self._bar:
            self._bar.update(self._task, completed=self.total, description="writing the arrays")

    def show(self, seconds_left: Callable[[], float]) -> None:
        if not self._shown or time.monotonic() < self._next_show:
            return
        text = f"{self.done:,} of {self.total:,} replications"
        if self.failed:
            text += f", {self.failed:,} failed"
        if self._measured:
            text += f", {duration(seconds_left())} left"
        elif time.monotonic() < self._began + _LINE_SECONDS:
            text += ", starting"
        else:
            text += ", starting (a first run may have to compile)"
        if self._bar:
            self._bar.update(self._task, completed=self.done + self.failed, total=self.total, description=text)
        else:
            self.note(text)
        now = time.monotonic()  # Lines grow rarer, so that a night's log stays short.
        self._next_show = now + (0.2 if self._bar else max(_LINE_SECONDS, (now - self._began) / 20))

    def trouble(self, message: str) -> None:
        """Say what holds the run up, and repeat it now and then."""
        if message and (message != self._trouble or time.monotonic() > self._next_repeat):
            self.note(message)
            self._next_repeat = time.monotonic() + _REPEAT_SECONDS
        self._trouble = message

    def note(self, text: str) -> None:
        if self._shown:
            print(text, file=sys.stderr, flush=True)


def duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.{1 if seconds < 10 * length else 0}f} {unit}"
    return f"{math.ceil(seconds)} s"
