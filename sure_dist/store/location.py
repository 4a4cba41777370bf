"""The folder or bucket prefix that holds a store, with writes that happen whole or not at all."""

import errno
import os
import shutil
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, TypeVar

from fsspec.implementations.local import LocalFileSystem

from sure_dist.errors import InputError, SureDistError
from sure_dist.store import remote
from sure_dist.store.secrets import without_secrets

Item = TypeVar("Item")
Result = TypeVar("Result")

JOURNAL = "sure-dist-journal"
PARTIAL = ".partial"
WINDOWS = os.name == "nt"

_LEFT_BY_FILE_BROWSERS = {".DS_Store", "Thumbs.db", "desktop.ini"}
_ONE_CONNECTION = threading.RLock()
_OUTAGE_SECONDS, _OUTAGE_PAUSE = 600.0, 2.0
_BUSY_SECONDS, _BUSY_PAUSE = 10.0, 0.05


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
        if not self.local and {"", ".", ".."} & set(self.root.split("/")[1:]):
            raise InputError(
                f"Cannot use {text}: servers differ on what // or a folder named . or .. means. Leave it out."
            )
        self._on_outage: Callable[[str], None] | None = None
        self._outage_began: float | None = None
        self._giving_up = threading.Event()

    def __str__(self) -> str:
        return self._typed

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process connects for itself, with its own credentials."""
        return Location, (self.url,)

    def is_store(self) -> bool:
        return JOURNAL in self.names("")

    def is_vacant(self) -> bool:
        """Whether there is nothing here, or only an empty folder."""
        empty = set(self.names("")) <= _LEFT_BY_FILE_BROWSERS
        return empty and not self._attempt("read", lambda: self.filesystem.isfile(self.root))

    def exists(self, name: str) -> bool:
        return self._attempt("read", lambda: bool(self.filesystem.info(self._path(name))), if_absent=False)

    def names(self, folder: str) -> list[str]:
        """The sorted entries of ``folder``, with unfinished writes, whose names end in ``PARTIAL``."""
        here = self._path(folder)
        paths = self._attempt("read", lambda: self.filesystem.ls(here, detail=False), if_absent=[])
        return sorted({path.rstrip("/").rpartition("/")[2] for path in paths if path.rstrip("/") != here})

    def read(self, name: str, start: int | None = None, stop: int | None = None) -> bytes:
        """A file or a range of it. What is missing reads as empty, which no checksum accepts."""
        path = self._path(name)
        return self._attempt("read", lambda: self.filesystem.cat_file(path, start=start, end=stop), if_absent=b"")

    def write(self, name: str, *parts: Any, durable: bool = True) -> None:
        """Join the buffers ``parts`` into a file. A ``durable`` one survives a power cut once this returns."""
        path = self._path(name)
        if self.local:
            self._attempt("write", lambda: _replace(Path(path), parts, durable))
        elif self._on_server:
            self._attempt("write", lambda: _replace_on_server(self.filesystem, path, b"".join(parts)))
        else:
            self._attempt("write", lambda: self.filesystem.pipe_file(path, b"".join(parts)))

    def delete(self, name: str) -> None:
        """Remove a file, if it is there."""
        path = self._path(name)

        def remove() -> None:
            if not self._on_server or self.filesystem.isfile(path):  # FTP has no error of its own for a missing file.
                self.filesystem.rm_file(path)

        self._attempt("write", remove, if_absent=True)

    def delete_folder(self, name: str) -> None:
        """Remove a folder with all that it holds, if it is there."""
        path = self._path(name)
        if self.local:
            self._attempt("write", lambda: shutil.rmtree(path), if_absent=True)
        elif not self._on_server or self._attempt("read", lambda: self.filesystem.isdir(path)):  # FTP needs a folder.
            found = self._attempt("read", lambda: self.filesystem.find(path), if_absent=[])
            self.each(self.delete, [name + inner.removeprefix(path) for inner in found])

    def each(self, work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """``map`` on as many threads as suit the storage."""
        pool = ThreadPoolExecutor(2 if self.local else 8)
        try:
            return list(pool.map(work, items))
        except BaseException:
            self._giving_up.set()  # Or Ctrl-C would have to wait for the threads that are waiting out an outage.
            raise
        finally:
            pool.shutdown(cancel_futures=True)
            self._giving_up.clear()

    @contextmanager
    def waiting_out_outages(self, tell: Callable[[str], None]) -> Iterator[None]:
        """Inside, a server that fails is asked again for the same file. A disk that fails will not mend by itself.

        ``tell`` is given the trouble before each pause, and "" when it is over. It may raise to end the waiting.
        """
        self._on_outage, self._outage_began = None if self.local else tell, None
        try:
            yield
        except StorageError as error:
            raise StorageError(f"{error} What was finished is kept: submit again to resume.") from error
        finally:
            self._on_outage = None

    def _path(self, name: str) -> str:
        return f"{self.root}/{name}" if name else self.root

    def _attempt(self, action: str, call: Callable[[], Any], if_absent: Any = None) -> Any:
        """What ``call`` returns, or else ``if_absent`` if that is given and the file is missing."""
        first = time.monotonic()
        while True:
            began = time.monotonic()
            try:
                with _ONE_CONNECTION if self._on_server else nullcontext():
                    result = call()
            except Exception as error:  # Each fsspec back end has exceptions of its own.
                if if_absent is not None and remote.means_absent(error):
                    result = if_absent
                elif self.local and _is_busy(error) and began < first + _BUSY_SECONDS:
                    time.sleep(_BUSY_PAUSE)
                    continue
                else:
                    # Otherwise a notebook would keep the wrong keys or endpoint after the user has mended them.
                    self.filesystem.clear_instance_cache()
                    self._wait_or_raise(
                        self._failure(action, error, None if self.local else remote.refusal(error)), began
                    )
                    continue
            if self._on_outage and self._outage_began is not None:
                self._outage_began = None
                self._on_outage("")
            return result

    def _wait_or_raise(self, failure: StorageError, began: float) -> None:
        """All threads share one clock, which starts with the first failure since the server last answered."""
        since = self._outage_began = self._outage_began or began
        if self._on_outage and time.monotonic() < since + _OUTAGE_SECONDS:
            self._on_outage(f"{failure} Trying again.")
            if not self._giving_up.wait(_OUTAGE_PAUSE):
                return
        raise failure from None

    def _failure(self, action: str, error: Exception, refusal: str | None) -> StorageError:
        cause = without_secrets([str(getattr(error, "strerror", None) or error) or type(error).__name__])[0]
        text = f"Cannot {action} the store {self}: {cause.splitlines()[0].rstrip('.:')}."
        return RefusedError(f"{text} {refusal}") if refusal else StorageError(f"{text} {remote.advice(error)}".strip())


def _is_busy(error: Exception) -> bool:
    """Windows cannot replace or remove a file that a reader holds, and on NFS that reader's handle goes stale."""
    return (WINDOWS and isinstance(error, PermissionError)) or getattr(error, "errno", None) == errno.ESTALE


def _replace(path: Path, parts: Iterable[Any], durable: bool) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(uuid.uuid4().hex + PARTIAL)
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
    partial = f"{folder}/{uuid.uuid4().hex}{PARTIAL}"
    filesystem.makedirs(folder, exist_ok=True)
    filesystem.pipe_file(partial, content)
    filesystem.mv(partial, path)
