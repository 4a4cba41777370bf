"""The files that a job names, read once and then carried with the job to wherever it runs."""

import hashlib
import os
from dataclasses import dataclass, field
from pathlib import Path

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
        return self.folder / os.path.expanduser(name)  # noqa: PTH111 (Path's raises on a name such as ~data.csv.)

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
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_FILE_BYTES // 2**30} GiB for an input file.")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
