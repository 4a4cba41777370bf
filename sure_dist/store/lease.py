"""A run's hold on its store: keep its record fresh, and notice when it is told to stop."""

import threading
import time
from contextlib import suppress

from sure_dist.errors import SureDistError
from sure_dist.store.location import Location, StorageError
from sure_dist.store.runs import BEAT_SECONDS, Run
from sure_dist.store.secrets import without_secrets

_LONGEST_INTERVAL = 30.0
"""Between two writes of the record. A bucket with versioning keeps every one of them."""


class StoppedError(SureDistError):
    """The run was cancelled."""


class Heartbeat(threading.Thread):
    """A context manager, which records how the run ends. Until then the record shows ``news``: a state and why."""

    def __init__(self, run: Run, location: Location) -> None:
        super().__init__(daemon=True, name="sure-dist heartbeat")
        self.record, self.location, self.news = run, location, ("running", "")
        self._connection = Location(location.url)  # Of its own, so that it never waits out an outage.
        self._reason: str | None = None
        self._ended = threading.Event()

    def __enter__(self) -> "Heartbeat":
        self.start()
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, KeyboardInterrupt | StoppedError):
            self.news = "cancelled", "Stopped. Submit the job again to resume."
        else:
            self.news = ("failed", without_secrets([str(error)])[0]) if error else ("finished", "")
        self._ended.set()
        self.join(3 if error else 60)

    def run(self) -> None:
        """Only this thread writes the record, so no late beat can follow its last word.

        It looks for a reason to stop at every beat. It writes less often as the run grows old, unless there is news.
        """
        began = time.monotonic()
        written, interval, told, ended = began, 0.0, self.news, False
        while not ended:
            ended, news, now = self._ended.is_set(), self.news, time.monotonic()
            with suppress(StorageError):  # The driver meets the same error, and deals with it.
                if ended or now >= written + (interval if news == told else interval / 6):
                    longer = min(_LONGEST_INTERVAL, (now - began) / 4)
                    self.record.save(self._connection, *news, longer)
                    written, interval, told = now, longer, news
            with suppress(StorageError):
                self.look(self._connection)
            self._ended.wait(BEAT_SECONDS)

    def look(self, location: Location | None = None) -> None:
        reason = self.record.reason_to_stop(location or self.location)
        self._reason = self._reason if self._reason == "replaced" else reason or self._reason

    def check_ownership(self) -> None:
        if self._reason == "replaced":
            raise SureDistError(f"Another submit has taken over {self.location}, so this one stops.")

    def check(self) -> None:
        self.check_ownership()
        if self._reason:
            raise StoppedError("The job was cancelled. Submit it again to resume.")
