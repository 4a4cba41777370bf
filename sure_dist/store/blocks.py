"""The journal's blocks: one immutable, checksummed file for each task.

A file is ``MAGIC``, the header's length (8 bytes, little-endian), the header in JSON, and then each segment's values as
little-endian float64, variable by variable. Its name is a hash of the header, which holds each segment's CRC-32C.
"""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import google_crc32c
import numpy as np

from sure_dist.store.location import JOURNAL, Location

FOLDER = f"{JOURNAL}/blocks"
MAGIC = b"suredist"
SEGMENT_LENGTH = 2**15
"""The most replications in a segment, which is the least that can be read and verified."""

_FIRST_READ = 2**14


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def checksum(content: Any) -> int:
    return google_crc32c.value(np.frombuffer(content, np.uint8))


@dataclass
class Segment:
    """The replications ``start`` to ``stop - 1`` of the cell with these axis values.

    ``failures`` holds [start, stop, message, traceback], in order, for those without values. ``theory`` holds the
    cell's "exact" and "bound" values by variable, in one segment or more.
    """

    cell: dict[str, Any]
    start: int
    stop: int
    variables: list[str]
    failures: list[list[Any]] = field(default_factory=list)
    theory: dict[str, dict[str, float]] = field(default_factory=dict)
    checksum: int = 0

    @property
    def size(self) -> int:
        return 8 * len(self.variables) * (self.stop - self.start)

    def decode(self, content: Any) -> np.ndarray | None:
        """The values, variables × replications, or None if ``content`` is not what was written."""
        if len(content) != self.size or checksum(content) != self.checksum:
            return None
        return np.frombuffer(content, "<f8").reshape(len(self.variables), self.stop - self.start)


@dataclass(frozen=True)
class Header:
    """What a block holds. ``identity`` ties it to its store, and its values begin at ``offset``."""

    name: str
    identity: str
    segments: list[Segment]
    offset: int

    @property
    def path(self) -> str:
        return f"{FOLDER}/{self.name}"


class BlockBuilder:
    """Collects segments in memory."""

    def __init__(self, identity: str) -> None:
        self.identity = identity
        self.segments: list[Segment] = []
        self.size = 0
        self._values: list[np.ndarray] = []

    def add(self, segment: Segment, values: Mapping[str, Any]) -> None:
        """What ``values`` holds for failed replications becomes NaN."""
        table = np.empty((len(segment.variables), segment.stop - segment.start), "<f8")
        for row, name in zip(table, segment.variables, strict=True):
            row[:] = values[name]
        for start, stop, *_ in segment.failures:
            table[:, start - segment.start : stop - segment.start] = np.nan
        segment.checksum = checksum(table)
        self.segments.append(segment)
        self._values.append(table.ravel())
        self.size += segment.size

    def finish(self) -> tuple[str, list[Any]]:
        """The file's path in the store, and its content in parts."""
        header = json.dumps({"identity": self.identity, "segments": list(map(vars, self.segments))}).encode()
        header += b" " * (-len(header) % 8)
        return f"{FOLDER}/{digest(header)}", [MAGIC, len(header).to_bytes(8, "little"), header, *self._values]


def read_header(location: Location, name: str) -> Header | None:
    """None if the file is damaged."""
    content = location.read(f"{FOLDER}/{name}", 0, _FIRST_READ)
    end = 16 + int.from_bytes(content[8:16], "little")
    if not content.startswith(MAGIC) or end > 2**30:
        return None
    if end > len(content):
        content = location.read(f"{FOLDER}/{name}", 0, end)
    if digest(content[16:end]) != name:
        return None
    fields = json.loads(content[16:end])
    return Header(name, fields["identity"], [Segment(**segment) for segment in fields["segments"]], end)
