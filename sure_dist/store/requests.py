"""The journal's requests: what each submitted job asked the store to hold.

A request is an immutable JSON file named by its place in line and its hash. Unlike results it cannot be computed again,
so it is kept twice.
"""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from sure_dist.errors import InputError
from sure_dist.store.blocks import digest
from sure_dist.store.location import JOURNAL, Location
from sure_dist.store.names import value_key

FORMAT_VERSION = 2
FOLDERS = (f"{JOURNAL}/requests", f"{JOURNAL}/requests-copy")

_NAME = re.compile(r"\d{6}-([0-9a-f]{32})\.json")


@dataclass(frozen=True)
class Request:
    """Lists by cell run over the whole grid of ``axes``, the last axis fastest."""

    study: str
    seed: int
    axes: dict[str, list[Any]]
    wanted: list[int]
    """Replications by cell; 0 for an excluded one."""
    fixed: dict[str, Any] = field(default_factory=dict)
    formulas: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    """The fingerprints of the files that the job's parameters name."""
    settings: dict[str, Any] = field(default_factory=dict)
    """Whatever else the study's values depend on."""
    by_cell: dict[str, list[Any]] = field(default_factory=dict)
    """Parameters that formulas or files determine."""
    imprecise: list[int] = field(default_factory=list)
    """The cells that reached the cap on replications before the precision asked for."""
    data_parameters: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    headline: list[str] = field(default_factory=list)
    job: dict[str, Any] = field(default_factory=dict)
    folder: str = "."
    """Where the job's files were: relative to a local store, and otherwise absolute."""
    versions: dict[str, str] = field(default_factory=dict)
    format_version: int = FORMAT_VERSION

    @property
    def identity(self) -> str:
        """A hash of what all the requests of a store share. Blocks carry it, so that they never join another store."""
        on_axes = files_named(value for values in self.axes.values() for value in values)
        files = {name: sha for name, sha in self.files.items() if name not in on_axes}
        return digest(json.dumps([self._shared(), files], sort_keys=True).encode())

    def differences(self, stored: "Request") -> list[str]:
        """Why this request's results cannot join those of ``stored``."""
        ours, theirs = self._shared(), stored._shared()
        return [
            f"{key} is {ours.get(key, 'not set')} here and {theirs.get(key, 'not set')} in the store"
            for key in ours | theirs
            if ours.get(key) != theirs.get(key)
        ] + [f"the file {name} has changed" for name, sha in self.files.items() if stored.files.get(name, sha) != sha]

    def _shared(self) -> dict[str, str]:
        top = {"study": self.study, "seed": self.seed} | self.settings
        sweep = {name: value_key(value) for name, value in self.fixed.items() if value is not None}
        sweep |= {name: f"the formula {text}" for name, text in self.formulas.items()}
        sweep |= dict.fromkeys(self.axes, "an axis")
        return {key: value_key(value) for key, value in top.items()} | {f"sweep.{k}": v for k, v in sweep.items()}


@dataclass
class Requests:
    """The requests of a store by file name, oldest first, and the paths of copies that are damaged or missing."""

    location: Location
    found: dict[str, Request] = field(default_factory=dict)
    damaged: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, location: Location, expected: Iterable[str] = ()) -> "Requests":
        """Those that are ``expected`` are looked for even if the listing lacks them."""
        self = cls(location)
        names = {name for folder in FOLDERS for name in location.names(folder)}.union(expected)
        for name in sorted(filter(_NAME.fullmatch, names)):
            for path in (f"{folder}/{name}" for folder in FOLDERS):
                content = location.read(path)
                if digest(content) not in name:
                    self.damaged.append(path)
                elif name not in self.found:
                    self.found[name] = _decode(content, location)
        return self

    @property
    def files(self) -> dict[str, str]:
        """The fingerprint of every file that a job named, by name."""
        return {name: sha for request in self.found.values() for name, sha in request.files.items()}

    def check(self, request: Request) -> None:
        for stored in self.found.values():
            if differences := request.differences(stored):
                raise InputError(
                    f"The store {self.location} holds another experiment: {'; '.join(differences)}. "
                    "Results are never mixed: choose a new store with --out, or restore those values."
                )

    def add(self, request: Request) -> None:
        """Append ``request``. It is withdrawn if one that conflicts with it was written meanwhile."""
        self.check(request)
        content = _encode(request)
        number = max((int(name[:6]) for name in self.found), default=0) + 1
        name = f"{number:06}-{digest(content)}.json"
        for folder in FOLDERS:
            self.location.write(f"{folder}/{name}", content)
        now = Requests.read(self.location)
        try:
            now.check(request)
        except InputError:
            for folder in FOLDERS:
                self.location.delete(f"{folder}/{name}")
            raise
        self.found = now.found

    def repair(self) -> None:
        """Restore each damaged copy from its twin, or drop it if that is lost too."""
        for path in self.damaged:
            if request := self.found.get(path.rpartition("/")[2]):
                self.location.write(path, _encode(request))
            else:
                self.location.delete(path)
        self.damaged = []


def files_named(values: Iterable[Any]) -> set[str]:
    """What parameter values would name if they were files, as in "x.csv" or "code.py:Name"."""
    return {name for value in values if isinstance(value, str) for name in (value, value.rpartition(":")[0])}


def _encode(request: Request) -> bytes:
    return json.dumps(vars(request)).encode()


def _decode(content: bytes, location: Location) -> Request:
    fields = json.loads(content)
    if fields["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"The store {location} has format {fields['format_version']}, and this sure-dist reads up to "
            f"{FORMAT_VERSION}. Upgrade sure-dist."
        )
    return Request(**fields)
