"""Who is filling a store, and how the last attempt ended.

Each run keeps one small file fresh. The run with the last name owns the store; one that finds a later name must stop.
These files are advice only: results stay right whatever happens to them.
"""

import json
import os
import re
import socket
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from sure_dist.errors import InputError
from sure_dist.store.blocks import digest
from sure_dist.store.location import JOURNAL, Location

FOLDER = f"{JOURNAL}/runs"
BEAT_SECONDS = 1.0
SILENT_SECONDS = 20.0
"""A run whose next write is this late is taken to be gone."""

_NAME = re.compile(r"\d{6}-[0-9a-f]{32}")


@dataclass(frozen=True)
class Run:
    """``state`` is "running", "stalled" (alive but unable to work), "finished", "cancelled" or "failed"."""

    name: str
    state: str = "running"
    message: str = ""
    written: float = 0.0
    machine: str = ""
    process: int = 0
    interval: float = 0.0
    """The seconds until it means to write again."""

    @property
    def path(self) -> str:
        return f"{FOLDER}/{self.name}"

    @property
    def ended(self) -> bool:
        return self.state not in ("running", "stalled")

    @property
    def alive(self) -> bool:
        """Whether it has not ended, was heard from lately, and is not known to have died."""
        if self.ended or time.time() > self.written + self.interval + SILENT_SECONDS:
            return False
        with suppress(psutil.NoSuchProcess):
            return self.machine != _machine() or psutil.Process(self.process).status() != psutil.STATUS_ZOMBIE
        return False

    @property
    def seen_working(self) -> bool:
        """Whether it is another process on this machine, and one that is not suspended."""
        with suppress(psutil.NoSuchProcess):
            nearby = self.machine == _machine() and self.process != os.getpid()
            return nearby and psutil.Process(self.process).status() != psutil.STATUS_STOPPED
        return False

    def save(self, location: Location, state: str = "running", message: str = "", interval: float = 0.0) -> None:
        now = Run(self.name, state, message, time.time(), _machine(), os.getpid(), interval)
        location.write(self.path, json.dumps(vars(now)).encode(), durable=False)

    def request_cancel(self, location: Location) -> None:
        location.write(f"{self.path}.cancel", b"cancel\n")

    def reason_to_stop(self, location: Location) -> str | None:
        """None, "cancelled" or "replaced"."""
        names = location.names(FOLDER)
        if any(name > self.name for name in names if _NAME.fullmatch(name)):
            return "replaced"
        return "cancelled" if f"{self.name}.cancel" in names else None


def last_run(location: Location) -> Run | None:
    names = [name for name in location.names(FOLDER) if _NAME.fullmatch(name)]
    if not names:
        return None
    try:
        fields = json.loads(location.read(f"{FOLDER}/{names[-1]}"))
        return Run(
            names[-1],
            state=str(fields["state"]),
            message=str(fields["message"]),
            written=float(fields["written"]),
            machine=str(fields["machine"]),
            process=int(fields["process"]),
            interval=float(fields.get("interval", 0)),
        )
    except (ValueError, TypeError, KeyError):
        return Run(names[-1], "failed", "The record of the last run is damaged.")


def refuse_if_busy(location: Location) -> None:
    """A run on another machine may just have died, so wait until it either writes again or has been silent too long."""
    first = run = last_run(location)
    deadline = time.monotonic() + SILENT_SECONDS + (run.interval if run else 0)
    while run and run.alive and time.monotonic() < deadline:
        if run != first or run.seen_working:
            raise InputError(
                f"Another submit is filling {location}. "
                "Follow it with sure-dist status, or stop it with sure-dist cancel."
            )
        time.sleep(BEAT_SECONDS / 5)
        run = last_run(location)


def start_run(location: Location) -> Run:
    refuse_if_busy(location)
    previous = last_run(location)
    number = int(previous.name[:6]) + 1 if previous else 1
    run = Run(f"{number:06}-{uuid.uuid4().hex}")
    run.save(location)
    return run


def _machine() -> str:
    """A hash of what must match for a process id to mean the same process: the host, its boot and the namespace."""
    parts = [socket.gethostname()]
    with suppress(OSError):
        parts += [Path("/proc/sys/kernel/random/boot_id").read_text(), str(Path("/proc/self/ns/pid").readlink())]
    return digest(" ".join(parts).encode())
