"""The seal: which journal the arrays were built from, and a checksum of each of their files."""

import json
from dataclasses import dataclass, field
from typing import Any

from sure_dist.store.blocks import checksum, digest
from sure_dist.store.location import JOURNAL, Location

FOLDER = f"{JOURNAL}/view"

_PATH, _PATH_IN_FORMAT_1 = f"{FOLDER}/seal.jsonl", f"{JOURNAL}/seal.jsonl"


@dataclass(frozen=True)
class Seal:
    """Empty if the file is missing or damaged. Format 1 has no ``requests`` or ``blocks``."""

    journal: str = ""
    """A hash of the requests, and of the replications that were missing or had failed."""
    files: dict[str, str] = field(default_factory=dict)
    """The ``mark`` of each file of the arrays, by path."""
    requests: list[str] = field(default_factory=list)
    blocks: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, location: Location) -> "Seal":
        """The file's first line is the hash of its second."""
        stated, _, body = (location.read(_PATH) or location.read(_PATH_IN_FORMAT_1)).partition(b"\n")
        return cls(**json.loads(body)) if stated == json.dumps(digest(body)).encode() else cls()

    def write(self, location: Location) -> None:
        body = json.dumps(vars(self)).encode()
        location.write(_PATH, json.dumps(digest(body)).encode(), b"\n", body, durable=False)

    @staticmethod
    def remove(location: Location) -> None:
        location.delete(_PATH_IN_FORMAT_1)
        location.delete(_PATH)

    @property
    def folders(self) -> set[str]:
        """The folders at the top of the store that hold the sealed files."""
        return {path.partition("/")[0] for path in self.files if "/" in path}


def mark(content: Any) -> str:
    """The CRC-32C of all but the last four bytes, and those. With its own CRC at its end, every chunk has the same."""
    content = memoryview(content)
    return (checksum(content[:-4]).to_bytes(4, "little") + content[-4:]).hex()
