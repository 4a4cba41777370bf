"""Read a store's journal: which replications it holds, and their values."""

import copy
import re
from bisect import bisect_left, insort
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from operator import attrgetter
from typing import NamedTuple, TypeVar

import numpy as np

from sure_dist.errors import InputError
from sure_dist.store import blocks
from sure_dist.store.blocks import Failed, Header, Origin, Segment
from sure_dist.store.grid import Grid
from sure_dist.store.location import Location
from sure_dist.store.names import DONE, FAILED, NOT_WANTED, PENDING
from sure_dist.store.requests import Request, Requests
from sure_dist.store.runs import last_run

Item = TypeVar("Item")
Result = TypeVar("Result")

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
    """Arrays of cells × replications. Variables that none of the cells has are left out."""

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
        self.headers: dict[str, Header] = {}
        self.damaged_blocks: set[str] = set()
        self._verified: set[tuple[str, int]] = set()
        self._indexed: set[str] = set()
        self._indexed_axes = ""
        self._longest = 0  # The most replications in any segment.
        self.refresh()

    def refresh(self) -> None:
        # First, so that a run which has ended is seen with all of its blocks.
        self.run = last_run(self.location)
        self.active = bool(self.run and self.run.alive)
        self.requests = Requests.read(self.location)
        if self._incoming:
            self.requests.check(self._incoming)
        elif not self.requests.found:
            raise InputError(f"The store {self.location} does not say which job it holds. Submit the job again.")
        self.grid = Grid([*self.requests.found.values(), *filter(None, [self._incoming])])

        names = [name for name in self.location.names(blocks.FOLDER) if re.fullmatch("[0-9a-f]{32}", name)]
        new = [name for name in names if name not in self.headers]
        known = self.headers | dict(zip(new, self.each(self._read_header, new), strict=True))
        self.headers = {name: header for name in names if (header := known[name])}
        self.damaged_blocks &= {header.path for header in self.headers.values()}
        self.damaged_blocks |= {f"{blocks.FOLDER}/{name}" for name in names if name not in self.headers}

        identity = self.grid.latest.identity
        if any(header.identity != identity for header in self.headers.values()):
            raise InputError(f"The store {self.location} holds results of another experiment. Choose a new store.")
        self._index()

    def wants(self, request: Request) -> bool:
        """Whether the stored requests already ask for all that ``request`` does."""
        stored = list(self.requests.found.values())
        return bool(stored) and Grid([*stored, request]).same_as(Grid(stored))

    def ask_for(self, request: Request) -> None:
        """Store ``request``, unless it adds nothing to the stored ones."""
        if not self.wants(request):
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

        self.each(verify_block, self.headers.values())
        self._index()

    def repair(self) -> None:
        """Drop damaged blocks, whose replications then count as missing, and restore damaged requests."""
        self.verify()
        for path in self.damaged_blocks:
            self.location.delete(path)
        self.location.discard_partial(blocks.FOLDER)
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
        done = sorted(piece for entry in self.entries.get(cell, ()) for piece in _successes(entry.segment))
        gaps, reached = [], 0
        for start, stop in [*done, (wanted, wanted)]:
            if reached < min(start, wanted):
                gaps.append((reached, min(start, wanted)))
            reached = max(reached, stop)
        return gaps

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
                    values[row, beyond:] = np.nan
        return found

    def each(self, work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """``map`` on as many threads as suit the storage."""
        pool = ThreadPoolExecutor(2 if self.location.local else 8)
        try:
            return list(pool.map(work, items))
        finally:
            pool.shutdown(cancel_futures=True)

    def _read_header(self, name: str) -> Header | None:
        return blocks.read_header(self.location, name)

    def _index(self) -> None:
        """List each cell's entries by their first replication. Only new blocks are looked at, unless much changed."""
        sound = {name for name, header in self.headers.items() if header.path not in self.damaged_blocks}
        if self._indexed_axes != repr(self.grid.axes) or not self._indexed <= sound:
            self.entries: dict[int, list[Entry]] = {}
            self._indexed, self._indexed_axes = set(), repr(self.grid.axes)
        for name in sorted(sound - self._indexed):
            for entry in _entries(self.headers[name]):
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
    for name, values in zip(segment.variables, table[:, there], strict=True):
        if name not in found.variables:
            found.variables[name] = np.full(found.status.shape, np.nan)
        found.variables[name][row, here] = values
