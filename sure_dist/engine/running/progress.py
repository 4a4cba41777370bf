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
        self._compiling, self._next_question = False, time.monotonic() + 2
        self._began = time.monotonic()
        self._advanced: float | None = None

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
        self.done, self.failed, self._advanced = self.done + done, self.failed + failed, time.monotonic()

    def finish(self) -> None:
        if self._bar:
            self._bar.update(self._task, completed=self.total, description="writing the arrays")

    def show(self, seconds_left: Callable[[], float], is_compiling: Callable[[], bool]) -> None:
        """``seconds_left`` counts from the last ``advance``. When they have run out, no time is claimed."""
        if not self._shown or time.monotonic() < self._next_show:
            return
        text = f"{self.done:,} of {self.total:,} replications"
        if self.failed:
            text += f", {self.failed:,} failed"
        if self._advanced is None:
            text += f", {self._starting(is_compiling)}"
        elif (left := self._advanced + seconds_left() - time.monotonic()) > 0:
            text += f", {duration(left)} left"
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

    def _starting(self, is_compiling: Callable[[], bool]) -> str:
        if time.monotonic() > self._next_question:
            self._compiling, self._next_question = is_compiling(), time.monotonic() + 2
        return "compiling, as on a first run" if self._compiling else "starting"


def duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.{1 if seconds < 10 * length else 0}f} {unit}"
    return f"{math.ceil(seconds)} s"
