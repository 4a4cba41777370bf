"""The folder or bucket prefix that holds a store, with writes that happen whole or not at all."""

import os
import re
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

from sure_dist.errors import InputError, SureDistError

JOURNAL = "sure-dist-journal"
_PARTIAL = ".partial"


class StorageError(SureDistError):
    """The disk or the object store did not do what was asked. What it already holds is unharmed."""


class Location:
    """Files by their name within the store. ``url`` means the same place in any process, and ``str`` is as typed."""

    def __init__(self, place: str | os.PathLike[str]) -> None:
        self._typed = text = os.fspath(place)
        self.filesystem: Any
        if "://" not in text:
            # Not through fsspec's parser, for which "::" and "*" in a folder's name would mean something.
            self.filesystem, self.root = LocalFileSystem(), Path(text).expanduser().absolute().as_posix()
        elif re.search(r"://[^/]*:[^/]*@|://[^@]*:[^@]*@|\?.*=", text):
            raise InputError("The store's URL seems to hold a credential. Give credentials in the environment instead.")
        else:
            try:
                self.filesystem, self.root = fsspec.url_to_fs(text, use_listings_cache=False)
            except (ImportError, ValueError) as error:
                raise InputError(f"Cannot use {text}: {error}. For s3://, install sure-dist[s3].") from None
        self.root = self.root.rstrip("/")
        self.local = isinstance(self.filesystem, LocalFileSystem)
        self.url = self.root if self.local else text

    def __str__(self) -> str:
        return self._typed

    def is_store(self) -> bool:
        return JOURNAL in self.names("")

    def is_vacant(self) -> bool:
        """Whether there is nothing here, or only an empty folder."""
        with self._reporting("read"):
            return not self.names("") and not self.filesystem.isfile(self.root)

    def names(self, folder: str) -> list[str]:
        """The sorted entries of ``folder``, without unfinished writes."""
        return [name for name in self._entries(folder) if not name.endswith(_PARTIAL)]

    def read(self, name: str, start: int | None = None, stop: int | None = None) -> bytes:
        """A file or a range of it. A missing file reads as empty, which no checksum accepts."""
        with self._reporting("read"), suppress(FileNotFoundError):
            return self.filesystem.cat_file(self._path(name), start, stop)
        return b""

    def write(self, name: str, *parts: Any, durable: bool = True) -> None:
        """Join the buffers ``parts`` into a file. A ``durable`` one survives a power cut once this returns."""
        with self._reporting("write"):
            if self.local:
                _replace(Path(self._path(name)), parts, durable)
            else:
                self.filesystem.pipe_file(self._path(name), b"".join(parts))

    def delete(self, name: str) -> None:
        """Remove a file or a whole folder, if it is there."""
        with self._reporting("write"), suppress(FileNotFoundError):
            for path in self.filesystem.find(self._path(name)):
                self.filesystem.rm_file(path)

    def discard_partial(self, folder: str) -> None:
        """Remove what killed writers left behind."""
        for name in self._entries(folder):
            if name.endswith(_PARTIAL):
                self.delete(f"{folder}/{name}")

    def _entries(self, folder: str) -> list[str]:
        here = self._path(folder)
        with self._reporting("read"), suppress(FileNotFoundError, NotADirectoryError):
            paths = (path.rstrip("/") for path in self.filesystem.ls(here, detail=False))
            return sorted({path.rpartition("/")[2] for path in paths if path != here})
        return []

    def _path(self, name: str) -> str:
        return f"{self.root}/{name}" if name else self.root

    @contextmanager
    def _reporting(self, action: str) -> Iterator[None]:
        try:
            yield
        except StorageError:
            raise
        except Exception as error:  # Each fsspec back end has exceptions of its own.
            cause = getattr(error, "strerror", None) or error
            raise StorageError(f"Cannot {action} the store {self}: {cause}.") from error


def _replace(path: Path, parts: Iterable[Any], durable: bool) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(uuid.uuid4().hex + _PARTIAL)
    try:
        with partial.open("wb") as file:
            file.writelines(parts)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    if durable and os.name == "posix":
        folder = os.open(path.parent, os.O_RDONLY)
        with suppress(OSError):  # Some network file systems cannot sync a folder.
            os.fsync(folder)
        os.close(folder)
