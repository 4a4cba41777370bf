"""Keep a run's record fresh, and notice when it is told to stop."""

import threading
from contextlib import suppress

from sure_dist.errors import SureDistError
from sure_dist.store.location import Location, StorageError
from sure_dist.store.runs import BEAT_SECONDS, Run


class StoppedError(SureDistError):
    """The run was cancelled."""


class Heartbeat(threading.Thread):
    """While ``trouble`` holds a message, the run shows as stalled."""

    def __init__(self, run: Run, location: Location) -> None:
        super().__init__(daemon=True, name="sure-dist heartbeat")
        self.record, self.location, self.trouble = run, location, ""
        self._reason: str | None = None
        self._ended = threading.Event()

    def run(self) -> None:
        while not self._ended.is_set():
            with suppress(StorageError):  # The driver meets the same error, and deals with it.
                self.record.save(self.location, "stalled" if self.trouble else "running", self.trouble)
                self.look()
            self._ended.wait(BEAT_SECONDS)

    def look(self) -> None:
        self._reason = self._reason or self.record.reason_to_stop(self.location)

    @property
    def replaced(self) -> bool:
        return self._reason == "replaced"

    def check(self) -> None:
        if self.replaced:
            raise SureDistError(f"Another submit has taken over {self.location}, so this one stops.")
        if self._reason:
            raise StoppedError("The job was cancelled. Submit it again to resume.")

    def end(self, state: str, message: str = "") -> None:
        self._ended.set()
        self.join(5)
        with suppress(StorageError):
            self.record.save(self.location, state, message)
