"""Read a store's journal: which replications it holds, and their values."""

import copy
import time
from bisect import bisect_left, insort
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from sure_dist.errors import InputError
from sure_dist.store import blocks
from sure_dist.store.blocks import Failed, Header, Origin, Segment
from sure_dist.store.grid import Grid
from sure_dist.store.location import PARTIAL, Location
from sure_dist.store.names import DONE, FAILED, NOT_WANTED, PENDING
from sure_dist.store.requests import Request, Requests
from sure_dist.store.runs import last_run
from sure_dist.store.seal import Seal

_LATE_SECONDS = 120  # How long after it was named a block may still appear, clocks that differ included.
_MAX_MESSAGES = 20
_START = attrgetter("segment.start")


class Entry(NamedTuple):
    """A segment, and where its values are."""

    segment: Segment
    path: str
    offset: int


class Tally(NamedTuple):
    """Counts of replications. ``failures`` counts the commonest messages."""

    done: int
    failed: int
    total: int
    failures: dict[str, int]


class Values(NamedTuple):
    """Arrays of cells × replications. Variables that none of the cells has are left out.

    A vector is cells × elements × replications, with NaN after the end of those that are shorter than the longest.
    """

    status: np.ndarray
    variables: dict[str, np.ndarray]


class Journal:
    """A snapshot, brought up to date by ``refresh``. Nothing is read as a number before its checksum has passed.

    Segments may overlap, as when a task ran twice. They then hold the same values, and a success outranks a failure.
    """

    def __init__(self, location: Location, incoming: Request | None = None) -> None:
        """With ``incoming``, the store is seen as if it already held that request, and it need not exist yet."""
        self.location, self._incoming = location, incoming
        # In this order, a store that another submit is just creating is never taken for a stranger's folder.
        if not ((incoming and location.is_vacant()) or location.is_store()):
            if incoming is None:
                raise InputError(f"{location} is not a sure-dist store. Give the results/NAME.zarr that submit made.")
            raise InputError(
                f"{location} exists and is not a sure-dist store, so it is left alone. Choose another --out."
            )
        self.headers: dict[str, Header] = {}  # By path.
        self.damaged_blocks: set[str] = set()
        self._received: set[str] = set()
        self._listed_at = 0.0
        self._verified: set[tuple[str, int]] = set()
        self._indexed: set[str] = set()
        self._indexed_axes = ""
        self._longest = 0  # The most replications in any segment.
        self.refresh()

    def refresh(self, recent: bool = False) -> None:
        """With ``recent``, a store that is being filled is searched only for the blocks that have come lately."""
        # First, so that a run which has ended is seen with all of its blocks.
        self.run = last_run(self.location)
        self.active = bool(self.run and self.run.alive)
        # On NFS a listing may be a minute old, so the files that are known to have been written are asked for by name.
        sealed = Seal() if self.active else Seal.read(self.location)
        self.requests = Requests.read(self.location, sealed.requests)
        if self._incoming:
            self.requests.check(self._incoming)
        elif not self.requests.found:
            raise InputError(f"The store {self.location} does not say which job it holds. Submit the job again.")
        self.grid = Grid([*self.requests.found.values(), *filter(None, [self._incoming])])

        since = self._listed_at - _LATE_SECONDS if recent and self.active else 0
        self._listed_at = time.time()
        paths = {*blocks.list_blocks(self.location, since), *sealed.blocks, *self._received}
        self._unfinished = {path for path in paths if path.endswith(PARTIAL)}
        self._read_headers({*filter(blocks.is_block, paths), *(self.headers if since > 0 else ())})

        identity = self.grid.latest.identity
        if any(header.identity != identity for header in self.headers.values()):
            raise InputError(f"The store {self.location} holds results of another experiment. Choose a new store.")
        self._index()

    def receive(self, path: str, content: bytes | None) -> None:
        """Take a task's block, for the next ``refresh``. Without ``content``, its worker has written it."""
        if content is not None:
            self.location.write(path, content)
        self._received.add(path)

    def wants(self, request: Request) -> bool:
        """Whether the stored requests already ask for all that ``request`` does."""
        stored = list(self.requests.found.values())
        return bool(stored) and Grid([*stored, request]).same_as(Grid(stored))

    def ask_for(self, request: Request) -> None:
        """Store ``request``, unless it adds nothing. A run at work adds its format, if the store's is older."""
        older = all(stored.format_version < request.format_version for stored in self.requests.found.values())
        if not self.wants(request) or (self.active and older):
            self.requests.add(request)
        self._incoming = None
        self.refresh()

    def only(self, request: Request) -> "Journal":
        """For reading: this snapshot without what only other requests asked for."""
        part = copy.copy(self)
        part.grid = self.grid.only(request)
        return part

    def verify(self) -> None:
        """Read every segment that has not been verified yet, and forget the blocks that are damaged."""

        def verify_block(header: Header) -> None:
            if waiting := [entry for entry in _entries(header) if (entry.path, entry.offset) not in self._verified]:
                for _ in self._decode(waiting):  # Decoding notes what is sound and what is damaged.
                    pass

        self.location.each(verify_block, self.headers.values())
        self._index()

    def repair(self) -> None:
        """Drop damaged blocks, whose replications then count as missing, and restore damaged requests."""
        self.verify()
        self.location.each(self.location.delete, self.damaged_blocks | self._unfinished)
        self.headers = {path: header for path, header in self.headers.items() if path not in self.damaged_blocks}
        self.requests.repair()
        self.refresh()

    @property
    def size(self) -> int:
        """The bytes of values in the blocks."""
        return sum(segment.size for header in self.headers.values() for segment in header.segments)

    @property
    def origins(self) -> list[Origin]:
        """Those of the blocks that hold any values."""
        with_values = (header for header in self.headers.values() if any(each.variables for each in header.segments))
        return list({id(header.origin): header.origin for header in with_values}.values())

    @property
    def damaged(self) -> list[str]:
        """The files found damaged so far."""
        return sorted(self.damaged_blocks) + self.requests.damaged

    @property
    def variables(self) -> dict[str, str]:
        """Descriptions by name: those that the study declares, then the others in the order of the cells."""
        found = (name for cell in sorted(self.entries) for name in self.variables_of(cell))
        declared = self.grid.latest.variables
        return declared | {name: "" for name in found if name not in declared}

    def variables_of(self, cell: int) -> list[str]:
        """Empty until one of the cell's replications has succeeded."""
        return next((entry.segment.variables for entry in self.entries.get(cell, ()) if entry.segment.variables), [])

    def missing(self, cell: int, wanted: int) -> list[tuple[int, int]]:
        """The ranges below ``wanted`` that have no values, failed replications included."""
        done = _joined(piece for entry in self.entries.get(cell, ()) for piece in _successes(entry.segment))
        edges = [0, *(min(edge, wanted) for piece in done for edge in piece), wanted]
        return [(start, stop) for start, stop in zip(edges[::2], edges[1::2], strict=True) if start < stop]

    def warnings(self, cell: int, wanted: int) -> dict[str, list[tuple[int, int]]]:
        """For each message, the ranges below ``wanted`` that gave it, in order and each replication once."""
        found: dict[str, list[tuple[int, int]]] = defaultdict(list)
        for entry in self.entries.get(cell, ()):
            for message, ranges in entry.segment.warnings.items():
                found[message] += [(start, min(stop, wanted)) for start, stop in ranges if start < wanted]
        return {message: _joined(ranges) for message, ranges in found.items() if ranges}

    def failures(self, cell: int, wanted: int) -> Iterator[Failed]:
        """The replications below ``wanted`` that have failed and never succeeded, in order and each once."""
        tried = sorted(failed for entry in self.entries.get(cell, ()) for failed in entry.segment.failures)
        gaps = self.missing(cell, wanted)[::-1] if tried else []  # A stack, with the earliest gap on top.
        for failed in tried:
            while gaps and gaps[-1][0] < failed.stop:
                low, high = gaps.pop()
                if high > failed.stop:
                    gaps.append((failed.stop, high))
                if high > failed.start:
                    yield failed._replace(start=max(low, failed.start), stop=min(high, failed.stop))

    def tally(self, wanted: Sequence[int] | np.ndarray, cells: Sequence[int] | np.ndarray | None = None) -> Tally:
        """Count the ``wanted`` replications of ``cells``, which are all of them by default."""
        done, failures = 0, Counter[str]()
        for cell, count in zip(range(self.grid.size) if cells is None else cells, map(int, wanted), strict=True):
            done += count - sum(stop - start for start, stop in self.missing(cell, count))
            for failed in self.failures(cell, count):
                failures[failed.message] += failed.stop - failed.start
        return Tally(done, failures.total(), int(np.sum(wanted)), dict(failures.most_common(_MAX_MESSAGES)))

    def read(self, cells: Sequence[int], start: int, stop: int) -> Values:
        """The replications ``start`` to ``stop - 1`` of distinct ``cells``. What is damaged counts as pending."""
        shape = (len(cells), stop - start)
        found = Values(np.full(shape, PENDING, np.int8), {})
        by_file: dict[str, list[Entry]] = defaultdict(list)
        rows: dict[int, int] = {}  # By the id of an entry.
        for row, cell in enumerate(cells):
            entries = self.entries.get(cell, [])
            first, last = (bisect_left(entries, at, key=_START) for at in (start - self._longest, stop))
            for entry in entries[first:last]:
                if start < entry.segment.stop:
                    by_file[entry.path].append(entry)
                    rows[id(entry)] = row
        for entries in by_file.values():
            for entry, table in self._decode(entries):
                _overlay(found, rows[id(entry)], start, entry.segment, table)
        for row, cell in enumerate(cells):
            beyond = max(0, self.grid.wanted[cell] - start)
            if beyond < shape[1]:
                found.status[row, beyond:] = NOT_WANTED
                for values in found.variables.values():
                    values[row, ..., beyond:] = np.nan
        return found

    def _read_headers(self, paths: set[str]) -> None:
        """Those of ``paths`` that are not there are not damaged, since a listing may name what has been removed."""
        location, new = self.location, sorted(paths - self.headers.keys())
        known = self.headers | dict(zip(new, location.each(partial(blocks.read_header, location), new), strict=True))
        self.headers = {path: header for path, header in known.items() if header and path in paths}
        self.damaged_blocks &= self.headers.keys()
        self.damaged_blocks |= {path for path in new if path not in self.headers and location.exists(path)}

    def _index(self) -> None:
        """List each cell's entries by their first replication. Only new blocks are looked at, unless much changed."""
        sound = self.headers.keys() - self.damaged_blocks
        if self._indexed_axes != repr(self.grid.axes) or not self._indexed <= sound:
            self.entries: dict[int, list[Entry]] = {}
            self._indexed, self._indexed_axes = set(), repr(self.grid.axes)
        for path in sorted(sound - self._indexed):
            for entry in _entries(self.headers[path]):
                if (cell := self.grid.index(entry.segment.cell)) is not None:
                    insort(self.entries.setdefault(cell, []), entry, key=_START)
                    self._longest = max(self._longest, entry.segment.stop - entry.segment.start)
        self._indexed = sound

    def _decode(self, entries: list[Entry]) -> Iterator[tuple[Entry, np.ndarray]]:
        """The sound ones among segments of one file, fetched in one read."""
        first = min(entry.offset for entry in entries)
        last = max(entry.offset + entry.segment.size for entry in entries)
        content = memoryview(self.location.read(entries[0].path, first, last) if first < last else b"")
        for entry in entries:
            table = entry.segment.decode(content[entry.offset - first :][: entry.segment.size])
            if table is None:
                self.damaged_blocks.add(entry.path)
            else:
                self._verified.add((entry.path, entry.offset))
                yield entry, table


def _entries(header: Header) -> Iterator[Entry]:
    path, offset = header.path, header.offset
    for segment in header.segments:
        yield Entry(segment, path, offset)
        offset += segment.size


def _joined(ranges: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    """The same replications, as ranges in order that do not touch."""
    joined: list[tuple[int, int]] = []
    for start, stop in sorted(ranges):
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(stop, joined[-1][1])
        else:
            joined.append((start, stop))
    return joined


def _successes(segment: Segment) -> Iterator[tuple[int, int]]:
    """The ranges between the segment's failures."""
    start = segment.start
    for failed in segment.failures:
        if start < failed.start:
            yield start, failed.start
        start = failed.stop
    if start < segment.stop:
        yield start, segment.stop


def _overlay(found: Values, row: int, start: int, segment: Segment, table: np.ndarray) -> None:
    """Copy a segment's successes into a ``row`` of ``found``, whose first column is the replication ``start``."""
    low, high = max(start, segment.start), min(start + found.status.shape[1], segment.stop)
    here: slice | np.ndarray = slice(low - start, high - start)
    there: slice | np.ndarray = slice(low - segment.start, high - segment.start)
    if segment.failures:
        status = found.status[row, here]
        status[status != DONE] = FAILED
        numbers = np.arange(low, high)
        edges = np.ravel([(failed.start, failed.stop) for failed in segment.failures])
        good = numbers[np.searchsorted(edges, numbers, "right") % 2 == 0]  # A failure is past an odd number of edges.
        here, there = good - start, good - segment.start
    found.status[row, here] = DONE
    table, (cells, length) = table[:, there], found.status.shape
    for name, rows in segment.rows():
        values = table[rows]
        if name not in found.variables:
            found.variables[name] = np.full((cells, *values.shape[:-1], length), np.nan)
        if values.ndim == 1:
            found.variables[name][row, here] = values
            continue
        if (more := len(values) - found.variables[name].shape[1]) > 0:
            found.variables[name] = np.pad(found.variables[name], [(0, 0), (0, more), (0, 0)], constant_values=np.nan)
        found.variables[name][row, : len(values)][:, here] = values
