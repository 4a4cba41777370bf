"""Keep numba's machine code on disk. Whatever goes wrong there, the function is simply compiled again.

numba's own cache raises on a full disk, runs a damaged file, and mixes up signatures that two processes save at once.
This one takes its place in a dispatcher, through numba's private interface.
"""

import hashlib
import os
import pickle
import shutil
import sys
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numba
import numpy as np
import platformdirs
from numba.core import caching, compiler, serialize

FOLDERS_KEPT = 16
WAIT_SECONDS = 30  # For another process to compile a function. That one may be frozen.

_SUFFIX = ".nbc"  # numba's own, by which the folders are known not to be inputs of users' code.
_CHECKSUM_BYTES = hashlib.sha256().digest_size


class CodeCache(caching.NullCache):
    """A file with a checksum for each signature of ``function`` and each kind of processor.

    ``sources`` must change with anything that the code is built from. With None, nothing is kept.
    """

    def __init__(self, function: Any, sources: str | None) -> None:
        self.function, self.sources = function, sources

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        with suppress(Exception):
            path = self._path(signature, context)
            content = path.read_bytes()
            checksum, body = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
            if hashlib.sha256(body).digest() == checksum:
                with suppress(OSError):
                    os.utime(path.parent)
                saved_signature, code = pickle.loads(body)
                if saved_signature == signature:  # Two types may have one name.
                    return compiler.CompileResult._rebuild(context, *code)
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.lifted or result.library.has_dynamic_globals:  # Such code holds addresses in this process.
            return
        with suppress(Exception):
            path = self._path(signature, result.target_context)
            body = serialize.dumps((signature, result._reduce()))
            _make_folder(path.parent)
            draft = path.with_name(uuid.uuid4().hex)
            try:
                draft.write_bytes(hashlib.sha256(body).digest() + body)
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)

    def flush(self) -> None:
        """``recompile`` calls this, since something that ``sources`` does not cover has changed."""
        self.sources = None

    @contextmanager
    def in_turn(self, signature: Any, context: Any) -> Iterator[None]:
        """Make other processes wait while this one compiles, or wait for the one that came first."""
        with ExitStack() as held:
            with suppress(Exception):
                if not (path := self._path(signature, context)).exists():
                    from filelock import FileLock, Timeout

                    _make_folder(path.parent)
                    # A soft lock, which is just a file, would outlive a machine that dies.
                    lock = FileLock(path.with_suffix(".lock"), fallback_to_soft=False)
                    held.callback(_release, lock)
                    try:
                        lock.acquire(blocking=False)
                    except Timeout:
                        lock.acquire(WAIT_SECONDS)
                        lock.release()  # If nothing could be saved, those who waited compile side by side.
            yield

    def _path(self, signature: Any, context: Any) -> Path:
        if self.sources is None:
            raise FileNotFoundError("Nothing is kept.")
        chosen = numba.config.CACHE_DIR  # type: ignore[attr-defined]
        home = Path(chosen, "sure-dist") if chosen else platformdirs.user_cache_path("sure-dist")
        folder = _digest(self.sources, sys.version, numba.__version__, np.__version__)
        function, code = self.function, self.function.__code__
        closure = serialize.dumps([cell.cell_contents for cell in function.__closure__ or ()])
        place = function.__module__, function.__qualname__, code.co_firstlineno
        name = _digest(place, code.co_code, closure, signature, context.codegen().magic_tuple())
        return home / f"{folder}{_SUFFIX}" / name


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def _make_folder(folder: Path) -> None:
    """A new folder displaces those that were used longest ago."""
    if not folder.is_dir():
        others = sorted(folder.parent.glob(f"*{_SUFFIX}"), key=os.path.getmtime, reverse=True)
        for old in others[FOLDERS_KEPT - 1 :]:
            shutil.rmtree(old, ignore_errors=True)
        folder.mkdir(parents=True, exist_ok=True)


def _release(lock: Any) -> None:
    with suppress(OSError):
        lock.release()
