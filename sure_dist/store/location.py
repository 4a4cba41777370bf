"""The folder or bucket prefix that holds a store, with writes that happen whole or not at all."""

import os
import threading
import uuid
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from fsspec.implementations.local import LocalFileSystem

from sure_dist.errors import InputError, SureDistError
from sure_dist.store import remote
from sure_dist.store.secrets import without_secrets

JOURNAL = "sure-dist-journal"
_PARTIAL = ".partial"
_ONE_CONNECTION = threading.RLock()


class StorageError(SureDistError):
    """The disk or the object store did not do what was asked. What it already holds is unharmed."""


class RefusedError(StorageError, InputError):
    """The bucket or the credentials are wrong."""


class Location:
    """Files by their name within the store. ``url`` means the same place in any process, and ``str`` is as typed.

    It is on a ``local`` disk, in an object store, or on a file server such as SFTP, which has real folders and a
    connection that threads cannot share.
    """

    def __init__(self, place: str | os.PathLike[str]) -> None:
        self._typed = text = os.fspath(place)
        self.filesystem: Any
        if "://" in text:
            try:
                self.filesystem, self.root = remote.open_url(text)
            except InputError:
                raise
            except Exception as error:  # A file server is connected to at once.
                raise self._failure("open", error, remote.refusal(error)) from None
        else:
            # Not through fsspec's parser, for which "::" and "*" in a folder's name would mean something.
            self.filesystem, self.root = LocalFileSystem(), Path(text).expanduser().absolute().as_posix()
        self.root = self.root.rstrip("/")
        self.local = isinstance(self.filesystem, LocalFileSystem)
        self.url = self.root if self.local else text
        self._on_server = not (self.local or self.filesystem.async_impl)

    def __str__(self) -> str:
        return self._typed

    def is_store(self) -> bool:
        return JOURNAL in self.names("")

    def is_vacant(self) -> bool:
        """Whether there is nothing here, or only an empty folder."""
        with self._access("read"):
            return not self.names("") and not self.filesystem.isfile(self.root)

    def names(self, folder: str) -> list[str]:
        """The sorted entries of ``folder``, without unfinished writes."""
        return [name for name in self._entries(folder) if not name.endswith(_PARTIAL)]

    def read(self, name: str, start: int | None = None, stop: int | None = None) -> bytes:
        """A file or a range of it. What is missing reads as empty, which no checksum accepts."""
        with self._access("read", if_there=True):
            return self.filesystem.cat_file(self._path(name), start=start, end=stop)
        return b""

    def write(self, name: str, *parts: Any, durable: bool = True) -> None:
        """Join the buffers ``parts`` into a file. A ``durable`` one survives a power cut once this returns."""
        path = self._path(name)
        with self._access("write"):
            if self.local:
                _replace(Path(path), parts, durable)
            elif self._on_server:
                _replace_on_server(self.filesystem, path, b"".join(parts))
            else:
                self.filesystem.pipe_file(path, b"".join(parts))

    def delete(self, name: str) -> None:
        """Remove a file or a whole folder, if it is there."""
        path, paths = self._path(name), []
        with self._access("write", if_there=True):
            if self._on_server and not self.filesystem.isdir(path):  # FTP can search only a folder.
                paths = [path] if self.filesystem.isfile(path) else []
            else:
                paths = self.filesystem.find(path)
        with ThreadPoolExecutor(8) as pool:
            list((pool.map if self.filesystem.async_impl else map)(self._remove, paths))

    def discard_partial(self, folder: str) -> None:
        """Remove what killed writers left behind."""
        for name in self._entries(folder):
            if name.endswith(_PARTIAL):
                self.delete(f"{folder}/{name}")

    def _remove(self, path: str) -> None:
        with self._access("write", if_there=True):
            self.filesystem.rm_file(path)

    def _entries(self, folder: str) -> list[str]:
        here = self._path(folder)
        with self._access("read", if_there=True):
            paths = (path.rstrip("/") for path in self.filesystem.ls(here, detail=False))
            return sorted({path.rpartition("/")[2] for path in paths if path != here})
        return []

    def _path(self, name: str) -> str:
        return f"{self.root}/{name}" if name else self.root

    @contextmanager
    def _access(self, action: str, if_there: bool = False) -> Iterator[None]:
        """Report what goes wrong inside. With ``if_there``, a missing file just ends the block."""
        try:
            with _ONE_CONNECTION if self._on_server else nullcontext():
                yield
        except StorageError:
            raise
        except Exception as error:  # Each fsspec back end has exceptions of its own.
            if if_there and remote.means_absent(error):
                return
            # Otherwise a notebook would keep the wrong keys or endpoint after the user has mended them.
            self.filesystem.clear_instance_cache()
            raise self._failure(action, error, None if self.local else remote.refusal(error)) from None

    def _failure(self, action: str, error: Exception, refusal: str | None) -> StorageError:
        cause = without_secrets([str(getattr(error, "strerror", None) or error) or type(error).__name__])[0]
        text = f"Cannot {action} the store {self}: {cause.splitlines()[0].rstrip('.:')}."
        return RefusedError(f"{text} {refusal}") if refusal else StorageError(f"{text} {remote.advice(error)}".strip())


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


def _replace_on_server(filesystem: Any, path: str, content: bytes) -> None:
    folder = path.rpartition("/")[0]
    partial = f"{folder}/{uuid.uuid4().hex}{_PARTIAL}"
    filesystem.makedirs(folder, exist_ok=True)
    filesystem.pipe_file(partial, content)
    filesystem.mv(partial, path)
