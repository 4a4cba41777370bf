"""The journal's blocks: one immutable, checksummed file for each task.

A file is ``MAGIC``, the header's length (8 bytes, little-endian), the header in JSON, and then each segment's values as
little-endian float64, variable by variable. Its name is a hash of the header, which holds each segment's CRC-32C.
"""

import hashlib
import json
import re
import time
from array import array
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import lru_cache
from typing import Any, NamedTuple

import google_crc32c
import numpy as np

from sure_dist.store.location import JOURNAL, PARTIAL, Location

FOLDER = f"{JOURNAL}/blocks"
MAGIC = b"suredist"
SEGMENT_LENGTH = 2**15
"""The most replications in a segment, which is the least that can be read and verified."""

_FOLDER_SECONDS = 100  # The blocks of so long a stretch share a folder, which keeps folders small.
_JOINED_BYTES = 2**24  # Segments are not joined beyond this, which long vectors reach in a few replications.
_PATH = re.compile(rf"{FOLDER}/([0-9]{{8}}/)?[0-9a-f]{{32}}")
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
    vectors: Mapping[str, int | list[Any]] = field(default_factory=dict)
    """For each variable that is a vector: its labels, or else its length."""
    warnings: Mapping[str, Sequence[Sequence[int]]] = field(default_factory=dict)
    """For each message: the ranges [start, stop] of the replications that gave it."""
    copied_from: Mapping[str, Any] = field(default_factory=dict)
    """The store that computed these values, if it was another."""
    checksum: int = 0

    @property
    def width(self) -> int:
        """The number of values in a replication."""
        return len(self.variables) + sum(_length(vector) - 1 for vector in self.vectors.values())

    @property
    def size(self) -> int:
        return 8 * self.width * (self.stop - self.start)

    def rows(self) -> Iterator[tuple[str, int | slice]]:
        """Each variable, and where it is in a table of ``width`` × replications."""
        row = 0
        for name in self.variables:
            length = _length(self.vectors.get(name, 1))
            yield name, slice(row, row + length) if name in self.vectors else row
            row += length

    def decode(self, content: Any) -> np.ndarray | None:
        """The table of values, or None if ``content`` is not what was written."""
        if len(content) != self.size or checksum(content) != self.checksum:
            return None
        return np.frombuffer(content, "<f8").reshape(self.width, self.stop - self.start)


def _length(vector: int | list[Any]) -> int:
    return vector if isinstance(vector, int) else len(vector)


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

    path: str
    identity: str
    segments: list[Segment]
    offset: int
    origin: Origin


class BlockBuilder:
    """Collects segments in memory. One that continues the last is joined to it, which keeps the header short."""

    def __init__(self, identity: str) -> None:
        self.identity = identity
        self.size = 0
        self._pieces: list[tuple[Segment, list[np.ndarray]]] = []

    def add(self, segment: Segment, values: Mapping[str, Any]) -> None:
        """A vector's ``values`` are elements × replications. What they hold for failed replications becomes NaN."""
        table = np.empty((segment.width, segment.stop - segment.start), "<f8")
        for name, rows in segment.rows():
            table[rows] = values[name]
        for failed in segment.failures:
            table[:, failed.start - segment.start : failed.stop - segment.start] = np.nan
        self.size += segment.size
        if self._pieces and _continues(segment, last := self._pieces[-1][0]):
            last.stop, last.failures = segment.stop, last.failures + segment.failures
            last.warnings = {
                message: [*last.warnings.get(message, ()), *segment.warnings.get(message, ())]
                for message in {**last.warnings, **segment.warnings}
            }
            self._pieces[-1][1].append(table)
        else:
            self._pieces.append((segment, [table]))

    def finish(self, origin: Origin = UNKNOWN_ORIGIN) -> tuple[str, list[Any]]:
        """The file's path in the store, and its content in parts."""
        values = [(tables[0] if len(tables) == 1 else np.hstack(tables)).ravel() for _, tables in self._pieces]
        segments = [
            {name: value for name in _FIELDS if (value := getattr(segment, name)) or name not in _OPTIONAL}
            | {"checksum": checksum(content)}
            for (segment, _), content in zip(self._pieces, values, strict=True)
        ]
        header = json.dumps({"identity": self.identity, "origin": origin._asdict(), "segments": segments}).encode()
        header += b" " * (-len(header) % 8)  # Aligns the values.
        path = f"{FOLDER}/{_folder(time.time())}/{digest(header)}"
        return path, [MAGIC, len(header).to_bytes(8, "little"), header, *values]


_FIELDS = [each.name for each in fields(Segment)]
_OPTIONAL = {"failures", "theory", "vectors", "warnings", "copied_from"}  # Left out of a header when they are empty.


def _continues(segment: Segment, last: Segment) -> bool:
    """The cell must be the same object, since for == the axis values 1 and true are alike."""
    same = segment.cell is last.cell and segment.variables == last.variables and not segment.theory
    same = same and (segment.vectors, segment.copied_from) == (last.vectors, last.copied_from)
    short = segment.stop - last.start <= SEGMENT_LENGTH and last.size + segment.size <= _JOINED_BYTES
    return same and short and segment.start == last.stop


def _folder(moment: float) -> str:
    return f"{int(moment // _FOLDER_SECONDS):08}"


def list_blocks(location: Location, since: float = 0) -> list[str]:
    """The paths of the blocks, and of unfinished writes. Folders that were filled before ``since`` are passed over."""
    top = location.names(FOLDER)  # Format 1 has its blocks here.
    folders = [f"{FOLDER}/{name}" for name in top if re.fullmatch("[0-9]{8}", name) and name >= _folder(since)]
    listings = zip([FOLDER, *folders], [top, *location.each(location.names, folders)], strict=True)
    paths = (f"{folder}/{name}" for folder, names in listings for name in names)
    return [path for path in paths if is_block(path.removesuffix(PARTIAL))]


def is_block(path: str) -> bool:
    return bool(_PATH.fullmatch(path))


def read_header(location: Location, path: str) -> Header | None:
    """None if the file is damaged or missing."""
    content = location.read(path, 0, _FIRST_READ)
    end = _HEADER_START + int.from_bytes(content[len(MAGIC) : _HEADER_START], "little")
    if not content.startswith(MAGIC) or end > _LONGEST_HEADER:
        return None
    if end > len(content):
        content = location.read(path, 0, end)
    if digest(content[_HEADER_START:end]) != path.rpartition("/")[2]:
        return None
    found = json.loads(content[_HEADER_START:end])
    origin = _shared_origin(json.dumps(found["origin"])) if "origin" in found else UNKNOWN_ORIGIN
    return Header(path, found["identity"], list(map(_segment, found["segments"])), end, origin)


@lru_cache(maxsize=256)
def _shared_origin(text: str) -> Origin:
    """One object for all the blocks that have this origin."""
    return Origin(**json.loads(text))


def _segment(found: dict[str, Any]) -> Segment:
    """From its fields in a header."""
    segment = Segment(**found)
    segment.variables = _shared(*segment.variables)
    segment.failures = [Failed(*failed) for failed in segment.failures]
    segment.theory = {kind: _Packed(values) for kind, values in found.get("theory", {}).items()}
    return segment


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
