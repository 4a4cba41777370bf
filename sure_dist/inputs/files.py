"""The files that a job names, read once and then carried with the job to wherever it runs."""

import copy
import io
import os
import posixpath
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import BinaryIO

from sure_dist.errors import InputError

MAX_FILE_BYTES = 2**30


class Files:
    """A job's files by name. It holds only text and bytes, so it can travel from one kind of system to another.

    A name is looked up in ``folder`` the first time it is read, unless ``sealed`` says that ``contents`` is all.
    """

    def __init__(self, folder: Path | str = Path(), contents: dict[str, bytes] | None = None, sealed: bool = False):
        self.folder = folder if isinstance(folder, str) else folder.resolve().as_posix()
        self.directory = Path.cwd().as_posix()
        """Where the job was submitted from. Relative paths in the user's code start there, as in plain Python."""
        self.sealed = sealed
        self.contents = contents or {}
        """Of the files that the job's parameters name."""
        self.inputs: dict[str, str | None] = {}
        """The fingerprint of each other file or module that the user's code reads. None marks one that it writes."""
        self.sent: dict[str, bytes] = {}
        """The contents of those inputs that go to the workers."""
        self.listed: list[str] = []
        """The inputs that the job lists under ``files``."""
        self.root = ""
        """On a worker that lacks the files, the temporary folder in which they are laid out under their full paths."""

    def copy(self) -> "Files":
        return copy.deepcopy(self)  # Bytes are shared, not copied.

    def original(self, name: str) -> str:
        """The full path on the machine that submitted the job, with forward slashes."""
        system = PureWindowsPath if PureWindowsPath(self.folder).drive else PurePosixPath
        # Path.expanduser would raise on a name such as ~data.csv.
        return posixpath.normpath(system(self.folder, os.path.expanduser(name)).as_posix())  # noqa: PTH111

    def path(self, name: str) -> Path:
        """Where the file is on this machine."""
        original = self.original(name)
        return Path(self.root, original.replace(":/", "/", 1).lstrip("/")) if self.root else Path(original)

    def read(self, name: str) -> bytes:
        if name not in self.contents:
            if self.sealed:
                raise InputError(f"{name} is not one of the job's recorded files.")
            self.contents[name] = read_file(self.path(name))
        return self.contents[name]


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
