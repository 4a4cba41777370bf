"""The files that a job names, read once and then carried with the job to wherever it runs."""

import hashlib
import io
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from sure_dist.errors import InputError

MAX_FILE_BYTES = 2**30


@dataclass
class Files:
    """Contents by the name that the job gives them. A name is looked up in ``folder`` the first time it is read."""

    folder: Path = field(default_factory=Path.cwd)
    contents: dict[str, bytes] = field(default_factory=dict)
    sealed: bool = False
    """Whether ``contents`` is all there is, so that nothing more is looked up."""

    def path(self, name: str) -> Path:
        """Where the file is on the machine that submitted the job."""
        # Path.expanduser would raise on a name such as ~data.csv.
        return self.folder / os.path.expanduser(name)  # noqa: PTH111

    def read(self, name: str) -> bytes:
        if name not in self.contents:
            if self.sealed:
                raise InputError(f"{name} is not one of the job's recorded files.")
            self.contents[name] = read_file(self.path(name))
        return self.contents[name]

    def hashes(self) -> dict[str, str]:
        """The SHA-256 of each file read so far."""
        return {name: hashlib.sha256(content).hexdigest() for name, content in sorted(self.contents.items())}


def read_file(path: Path) -> bytes:
    try:
        _check_size(str(path), path.stat().st_size)
        with path.open("rb") as stream:
            return read_stream(str(path), stream)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def read_stream(name: str, stream: BinaryIO) -> bytes:
    """All of it, within the limit. A pipe does not say its size beforehand."""
    content = io.BytesIO()
    while chunk := stream.read(2**20):
        content.write(chunk)
        _check_size(name, content.tell())
    return content.getvalue()


def _check_size(name: str, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(f"{name} is larger than the limit of {MAX_FILE_BYTES / 2**30:g} GiB for an input file.")
