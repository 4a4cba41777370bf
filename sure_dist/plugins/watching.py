"""See which files users' code opens, through Python's audit events."""

import os
import sys
import threading
import time
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, ClassVar

from sure_dist.inputs.files import Files
from sure_dist.plugins.identity import Stamp, fingerprint_at, stamp
from sure_dist.plugins.inputs import ChangedInputError, record
from sure_dist.plugins.places import input_name

_EVENTS = frozenset({"open", "os.rename", "os.system", "subprocess.Popen", "tempfile.mkdtemp"})
_WRITING = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND
_SOURCE_READERS = {"importlib._bootstrap_external", "_frozen_importlib_external", "linecache", "tokenize"}
_MOST_WRITTEN = 1000  # That are recorded: a study may write a file for each replication.
_CLOCK_TICK = 2 * 10**7  # In nanoseconds. A file's time can lag the clock by this much.


class Watch:
    """While it is entered, it notes what is opened. On leaving, it records that among the job's inputs.

    Only the thread that entered is watched on the machine that submits a job, where others have business of their own.
    """

    active: ClassVar["Watch | None"] = None

    def __init__(self, files: Files) -> None:
        self.files = files
        self.imported: dict[str, str] = {}
        self._read: dict[str, Stamp | None] = {}
        self._written: set[str] = set()
        self._writable: set[str] = set()
        self._temporary: set[Path] = set()
        self._program_started: int | None = None
        self._name = lru_cache(maxsize=2**12)(lambda path: input_name(files, Path(path)))
        _listen()

    def __enter__(self) -> None:
        self._outer, self._thread = Watch.active, threading.get_ident()
        Watch.active = self

    def __exit__(self, *_: object) -> None:
        Watch.active = self._outer
        if self._read or self._written or self.imported:
            self.settle()
        self._program_started = None
        self._writable.clear()

    def hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if not self.files.sealed and threading.get_ident() != self._thread:
            return
        if event == "open":
            path = _absolute(arguments[0])
            if arguments[2] & _WRITING:
                self._written.add(path)
            elif path not in self._read:
                self._read[path] = stamp(Path(path))
            if arguments[2] & os.O_RDWR:
                self._writable.add(path)
        elif event == "os.rename":
            self._written.add(_absolute(arguments[1]))
        elif event == "tempfile.mkdtemp":
            self._temporary.add(Path(_absolute(arguments[0])))
        elif self._program_started is None:
            self._program_started = time.time_ns() - _CLOCK_TICK

    def settle(self) -> None:
        """Record what has been noted so far."""
        read, written, found = self._read, self._written, dict[str, str | None](self.imported)
        self._read, self._written, self.imported = {}, set(), {}
        for path in [*written, *read]:
            name = self._name(path)
            if not name or not (now := stamp(Path(path))) or not self._temporary.isdisjoint(Path(path).parents):
                continue
            if path in written or self._was_made_here(name, path, read[path], now):
                if path in read or name in self.files.inputs or len(self.files.inputs) + len(found) < _MOST_WRITTEN:
                    found[name] = None
            elif self.files.inputs.get(name, "") is not None and (content := fingerprint_at(Path(path))):
                if read[path] != stamp(Path(path)) and content != self.files.inputs.get(name):
                    raise ChangedInputError(name)
                found[name] = content
        self._temporary = set(filter(Path.exists, self._temporary))
        record(self.files, found)

    def _was_made_here(self, name: str, path: str, opened: Stamp | None, now: Stamp) -> bool:
        """Whether the code, or a program that it ran, wrote a file that it was only seen to read."""
        if opened is None or (path in self._writable and opened != now):
            return True
        started = self._program_started
        return started is not None and now.modified >= started and name not in self.files.inputs


def _absolute(path: Any) -> str:
    return os.path.abspath(os.fsdecode(path))  # noqa: PTH100


@cache
def _listen() -> None:
    """An audit hook stays for good, so there is just one."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event in _EVENTS and (watch := Watch.active):
            with suppress(TypeError, ValueError, OSError):  # Such as a file descriptor in place of a path.
                # Tracebacks and warnings read the source of any caller. Imports are recorded as they are loaded.
                if sys._getframe(1).f_globals.get("__name__") not in _SOURCE_READERS:
                    watch.hear(event, arguments)

    sys.addaudithook(hook)
