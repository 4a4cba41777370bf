"""Run users' code in a child of the worker, so that a crash or an endless loop costs one replication or batch."""

import faulthandler
import os
import pickle
import signal
import subprocess
import sys
import time
import traceback
import weakref
from contextlib import suppress
from dataclasses import replace
from typing import Any

from sure_dist.engine.isolation.processes import SIGNALLED, become_child, end, spawn
from sure_dist.engine.jobs.plan import Work
from sure_dist.errors import SureDistError
from sure_dist.numerics.memory import keep_freed_memory
from sure_dist.plugins.inputs import merge, unpack
from sure_dist.store.blocks import UNKNOWN_ORIGIN, Origin
from sure_dist.studies.base import Block, Theory

_SET_UP_SECONDS = 60.0
"""With a timeout, importing the user's file and setting a cell up may take this long, or ten timeouts."""


class ChildLostError(SureDistError):
    """The child died or ran out of time."""


class IsolatedSimulator:
    """Stands in for a ``Simulator`` in a child process, which is started again whenever it is lost."""

    def __init__(self, work: Work) -> None:
        keep_freed_memory()
        files, self._folder = unpack(work.files)
        self._work = pickle.dumps(replace(work, files=files))
        self._timeout = work.timeout
        self._set_up_seconds = work.timeout and max(_SET_UP_SECONDS, 10 * work.timeout)
        self._origin = UNKNOWN_ORIGIN
        self._child: subprocess.Popen[bytes] | None = None
        self._parameters: dict[str, Any] = {}
        self._closed = False

    def prepare(self, parameters: dict[str, Any]) -> None:
        self._parameters = parameters
        self._set_up("prepare", parameters)

    def theory(self, parameters: dict[str, Any]) -> Theory:
        return self._set_up("theory", parameters)

    def run(self, start: int, stop: int) -> Block:
        """Raises ``ChildLostError`` if the code crashes or runs out of time."""
        if self._child is None:
            self.prepare(self._parameters)
        block = self._call("run", (start, stop), self._timeout)
        origin = self._call("origin", (), None)  # At once, since a child that is lost later cannot tell.
        merge(origin.inputs, self._origin.inputs)
        self._origin = origin
        return block

    def check_draws(self) -> None:
        if self._child:
            with suppress(ChildLostError):  # The cell at fault reports that when its turn comes.
                self._call("check_draws", (), self._set_up_seconds)

    def origin(self) -> Origin:
        return self._origin

    def try_out(self, seconds: float) -> dict[str, str | None]:
        return self._call("try_out", (seconds,), _SET_UP_SECONDS)

    def close(self) -> None:
        """End the child, even if it is busy. Any thread may call this."""
        self._closed = True
        if self._child:
            self._end_child()
        if self._folder:
            self._folder.cleanup()

    def _set_up(self, method: str, parameters: dict[str, Any]) -> Any:
        try:
            return self._call(method, (parameters,), self._set_up_seconds)
        except ChildLostError as loss:
            raise SureDistError(f"Your code could not be set up for {parameters}. {loss}") from None

    def _call(self, method: str, arguments: tuple[Any, ...], timeout: float | None) -> Any:
        if self._closed:
            raise SureDistError("The run has ended.")
        message = pickle.dumps((method, arguments, timeout))
        if self._child is None:
            child, message = spawn(__name__), self._work + message
            self._end_child, self._child = weakref.finalize(self, end, child), child
        child, started = self._child, time.monotonic()
        assert child.stdin is not None
        assert child.stdout is not None
        try:
            child.stdin.write(message)
            child.stdin.flush()
            result, error = pickle.load(child.stdout)
        except (OSError, EOFError, ValueError, pickle.UnpicklingError):
            self._end_child()
            self._child = None
            if timeout and time.monotonic() - started >= timeout:
                raise ChildLostError(f"Timeout: no result after {timeout:g} seconds.") from None
            raise ChildLostError(f"The process running it died ({_cause(child.wait())}).") from None
        if error:
            raise error
        return result


def _cause(code: int) -> str:
    if (number := code - SIGNALLED if code > 0 else -code) not in signal.valid_signals():
        return f"exit status {code}"
    return f"signal {number}, {signal.strsignal(number)}" + ", as when memory runs out" * (number == 9)


class _Watchdog:
    """Ends the process when a call overruns, even one that holds the GIL. Time spent compiling is not counted."""

    def __init__(self) -> None:
        self._silence = os.open(os.devnull, os.O_WRONLY)
        self._timeout: float | None = None
        self._compiling = 0
        self._listening = False

    def set(self, timeout: float | None) -> None:
        self._timeout = timeout
        if timeout and not self._listening and "numba" in sys.modules:
            from numba.core import event

            handlers = {"on_start": lambda *_: self._compile(1), "on_end": lambda *_: self._compile(-1)}
            event.register("numba:compiler_lock", type("Listener", (event.Listener,), handlers)())
            self._listening = True
        if timeout and not self._compiling:
            faulthandler.dump_traceback_later(timeout, file=self._silence, exit=True)
        else:
            faulthandler.cancel_dump_traceback_later()

    def _compile(self, change: int) -> None:
        self._compiling += change
        self.set(self._timeout)


def _serve() -> None:
    requests, replies = become_child()
    from sure_dist.engine.isolation.simulator import Simulator

    work, simulator, watchdog = pickle.load(requests), None, _Watchdog()
    while requests.peek(1):  # type: ignore[attr-defined]
        method, arguments, timeout = pickle.load(requests)
        watchdog.set(timeout)
        reply: tuple[Any, Exception | None]
        try:
            simulator = simulator or Simulator(work)
            reply = getattr(simulator, method)(*arguments), None
        except SureDistError as error:
            reply = None, error
        except MemoryError as error:
            reply = None, MemoryError(str(error))
        except Exception:  # It may be of a class that only this process has.
            reply = None, SureDistError(traceback.format_exc())
        watchdog.set(None)
        try:
            pickle.dump(reply, replies, protocol=5)
            replies.flush()
        except BrokenPipeError:  # The worker has died.
            os._exit(1)


if __name__ == "__main__":
    _serve()
