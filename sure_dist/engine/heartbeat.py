"""Keep a run's record fresh, and notice when it is told to stop."""

import threading
from contextlib import suppress

from sure_dist.engine.interrupts import uninterrupted
from sure_dist.errors import SureDistError
from sure_dist.store.location import Location, StorageError
from sure_dist.store.runs import BEAT_SECONDS, Run
from sure_dist.store.secrets import without_secrets


class StoppedError(SureDistError):
    """The run was cancelled."""


class Heartbeat(threading.Thread):
    """A context manager, which records how the run ends. Until then the record shows ``news``: a state and why."""

    def __init__(self, run: Run, location: Location) -> None:
        super().__init__(daemon=True, name="sure-dist heartbeat")
        self.record, self.location, self.news = run, location, ("running", "")
        self._reason: str | None = None
        self._ended = threading.Event()

    def __enter__(self) -> "Heartbeat":
        self.start()
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        with uninterrupted():
            if isinstance(error, KeyboardInterrupt | StoppedError):
                self.news = "cancelled", "Stopped. Submit the job again to resume."
            else:
                self.news = ("failed", without_secrets([str(error)])[0]) if error else ("finished", "")
            self._ended.set()
        self.join(3 if error else 60)

    def run(self) -> None:
        """Only this thread writes the record, so no late beat can follow its last word."""
        ended = False
        while not ended:
            ended = self._ended.is_set()
            with suppress(StorageError):  # The driver meets the same error, and deals with it.
                self.record.save(self.location, *self.news)
                self.look()
            self._ended.wait(BEAT_SECONDS)

    def look(self) -> None:
        reason = self.record.reason_to_stop(self.location)
        self._reason = self._reason if self._reason == "replaced" else reason or self._reason

    def check_ownership(self) -> None:
        if self._reason == "replaced":
            raise SureDistError(f"Another submit has taken over {self.location}, so this one stops.")

    def check(self) -> None:
        self.check_ownership()
        if self._reason:
            raise StoppedError("The job was cancelled. Submit it again to resume.")
