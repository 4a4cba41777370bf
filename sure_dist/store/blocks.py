"""The journal's blocks: one immutable, checksummed file for each task.

A file is ``MAGIC``, the header's length (8 bytes, little-endian), the header in JSON, and then each segment's values as
little-endian float64, variable by variable. Its name is a hash of the header, which holds each segment's CRC-32C.
"""

import hashlib
import json
from array import array
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from functools import lru_cache
from typing import Any, NamedTuple

import google_crc32c
import numpy as np

from sure_dist.store.location import JOURNAL, Location

FOLDER = f"{JOURNAL}/blocks"
MAGIC = b"suredist"
SEGMENT_LENGTH = 2**15
"""The most replications in a segment, which is the least that can be read and verified."""

_HEADER_START = len(MAGIC) + 8
_LONGEST_HEADER = 2**30  # A longer one is a damaged length.
_FIRST_READ = 2**14  # Most headers fit in this, so one read fetches them.


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def checksum(content: Any) -> int:
    return google_crc32c.value(np.frombuffer(content, np.uint8))


class Failed(NamedTuple):
    """The replications ``start`` to ``stop - 1``, which failed in one way. In JSON it is a list."""

    start: int
    stop: int
    message: str
    traceback: str


@dataclass(slots=True)
class Segment:
    """The replications ``start`` to ``stop - 1`` of the cell with these axis values.

    ``failures`` lists those without values, in order. ``theory`` holds the cell's "exact" and "bound" values by
    variable, in one segment or more.
    """

    cell: dict[str, Any]
    start: int
    stop: int
    variables: list[str]
    failures: list[Failed] = field(default_factory=list)
    theory: Mapping[str, "Mapping[str, float] | _Packed"] = field(default_factory=dict)
    checksum: int = 0

    @property
    def size(self) -> int:
        return 8 * len(self.variables) * (self.stop - self.start)

    def decode(self, content: Any) -> np.ndarray | None:
        """The values, variables × replications, or None if ``content`` is not what was written."""
        if len(content) != self.size or checksum(content) != self.checksum:
            return None
        return np.frombuffer(content, "<f8").reshape(len(self.variables), self.stop - self.start)


class Origin(NamedTuple):
    """What a block's values rest on, beyond what its store's requests say. Blocks of format 1 do not tell."""

    processor: str
    libraries: dict[str, str]
    """The versions of the installed releases that the user's code imported."""
    inputs: dict[str, str | None]
    """The fingerprints of the files and modules that it read. None marks a file that it wrote."""


UNKNOWN_ORIGIN = Origin("", {}, {})


@dataclass(frozen=True)
class Header:
    """What a block holds. ``identity`` ties it to its store, and its values begin at ``offset``."""

    name: str
    identity: str
    segments: list[Segment]
    offset: int
    origin: Origin

    @property
    def path(self) -> str:
        return f"{FOLDER}/{self.name}"


class BlockBuilder:
    """Collects segments in memory. One that continues the last is joined to it, which keeps the header short."""

    def __init__(self, identity: str) -> None:
        self.identity = identity
        self.size = 0
        self._pieces: list[tuple[Segment, list[np.ndarray]]] = []

    def add(self, segment: Segment, values: Mapping[str, Any]) -> None:
        """What ``values`` holds for failed replications becomes NaN."""
        table = np.empty((len(segment.variables), segment.stop - segment.start), "<f8")
        for row, name in enumerate(segment.variables):
            table[row] = values[name]
        for failed in segment.failures:
            table[:, failed.start - segment.start : failed.stop - segment.start] = np.nan
        self.size += segment.size
        if self._pieces and _continues(segment, last := self._pieces[-1][0]):
            last.stop, last.failures = segment.stop, last.failures + segment.failures
            self._pieces[-1][1].append(table)
        else:
            self._pieces.append((segment, [table]))

    def finish(self, origin: Origin = UNKNOWN_ORIGIN) -> tuple[str, list[Any]]:
        """The file's path in the store, and its content in parts."""
        values = [(tables[0] if len(tables) == 1 else np.hstack(tables)).ravel() for _, tables in self._pieces]
        segments = [
            {name: getattr(segment, name) for name in _FIELDS} | {"checksum": checksum(content)}
            for (segment, _), content in zip(self._pieces, values, strict=True)
        ]
        header = json.dumps({"identity": self.identity, "origin": origin._asdict(), "segments": segments}).encode()
        header += b" " * (-len(header) % 8)  # Aligns the values.
        return f"{FOLDER}/{digest(header)}", [MAGIC, len(header).to_bytes(8, "little"), header, *values]


_FIELDS = [each.name for each in fields(Segment)]


def _continues(segment: Segment, last: Segment) -> bool:
    """The cell must be the same object, since for == the axis values 1 and true are alike."""
    same = segment.cell is last.cell and segment.variables == last.variables and not segment.theory
    return same and segment.start == last.stop and segment.stop - last.start <= SEGMENT_LENGTH


def read_header(location: Location, name: str) -> Header | None:
    """None if the file is damaged."""
    content = location.read(f"{FOLDER}/{name}", 0, _FIRST_READ)
    end = _HEADER_START + int.from_bytes(content[len(MAGIC) : _HEADER_START], "little")
    if not content.startswith(MAGIC) or end > _LONGEST_HEADER:
        return None
    if end > len(content):
        content = location.read(f"{FOLDER}/{name}", 0, end)
    if digest(content[_HEADER_START:end]) != name:
        return None
    found = json.loads(content[_HEADER_START:end])
    origin = _shared_origin(json.dumps(found["origin"])) if "origin" in found else UNKNOWN_ORIGIN
    return Header(name, found["identity"], [_segment(**each) for each in found["segments"]], end, origin)


@lru_cache(maxsize=256)
def _shared_origin(text: str) -> Origin:
    """One object for all the blocks that have this origin."""
    return Origin(**json.loads(text))


def _segment(variables: list[str], failures: list[Any], theory: dict[str, dict[str, float]], **rest: Any) -> Segment:
    """From its fields in a header."""
    return Segment(
        variables=_shared(*variables),
        failures=[Failed(*failed) for failed in failures],
        theory={kind: _Packed(values) for kind, values in theory.items()},
        **rest,
    )


class _Packed:
    """Numbers by name, in a quarter of the memory of a dict. A journal holds two for each of its cells."""

    __slots__ = ("_names", "_numbers")

    def __init__(self, values: Mapping[str, float]) -> None:
        self._names, self._numbers = _shared(*values), array("d", list(values.values()))

    def items(self) -> Iterator[tuple[str, float]]:
        return zip(self._names, self._numbers, strict=True)


@lru_cache(maxsize=256)
def _shared(*variables: str) -> list[str]:
    """One list for all the segments that have these names, which would otherwise take most of their memory."""
    return list(variables)
