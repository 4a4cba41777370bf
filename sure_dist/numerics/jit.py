"""Compile kernels with numba: serial, without the GIL or fastmath, and once per machine."""

import hashlib
import re
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
import platformdirs
from filelock import FileLock

from sure_dist.numerics.clock import paused

Function = TypeVar("Function", bound=Callable[..., Any])

_ROOT = Path(__file__).parents[2]
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
_IMPORT = re.compile(r"^from (sure_dist[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def inline(function: Function, **options: bool) -> Function:
    """Compile a piece of a kernel, to be merged into its callers. Called from Python, it stays Python."""
    return numba.extending.register_jitable(forceinline=True, **_OPTIONS, **options)(function)


def kernel(function: Function) -> Function:
    """Compile ``function`` at its first call, and keep the machine code on disk where that is possible."""
    dispatcher: Any = numba.njit(nogil=True, **_OPTIONS)(function)
    folder = _cache_folder(function.__module__)
    if folder is None:
        return dispatcher

    # numba reads this setting once per function, so the user's own kernels keep their usual cache.
    config: Any = numba.config
    usual, config.CACHE_DIR = config.CACHE_DIR, str(folder)
    try:
        dispatcher.enable_caching()
    finally:
        config.CACHE_DIR = usual

    compile_now = dispatcher.compile

    def compile_in_turn(signature: Any) -> Any:
        """Let one process compile while the others wait for its result. numba's own lock is always taken first."""
        lock = FileLock(folder / f"{function.__name__}.lock")  # One made earlier would be refused after a fork.
        with paused(), numba.core.compiler_lock.global_compiler_lock, lock:
            return compile_now(signature)

    dispatcher.compile = compile_in_turn
    return dispatcher


@cache
def _cache_folder(module: str) -> Path | None:
    """A writable folder named after every source that ``module`` builds on.

    numba alone would serve stale code after a change to a callee in another file.
    """
    sources = _sources(module)
    if not sources:
        return None
    digest = hashlib.sha256(f"{sys.version} {numba.__version__}".encode())
    for name in sorted(sources):
        digest.update(sources[name].encode())
    homes = [numba.config.CACHE_DIR, platformdirs.user_cache_dir("sure-dist")]  # type: ignore[attr-defined]
    for home in filter(None, homes):
        folder = Path(home, f"{module}-{digest.hexdigest()[:16]}")
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
            return folder
    return None


def _sources(module: str) -> dict[str, str]:
    """The text of ``module`` and of all that it imports from this package, directly or not."""
    found: dict[str, str] = {}
    waiting = [module] if module.startswith("sure_dist.") else []
    while waiting:
        name = waiting.pop()
        if name not in found and (source := _source(name)):
            found[name], imports = source
            waiting += imports
    return found


@cache
def _source(module: str) -> tuple[str, list[str]] | None:
    """The text of ``module``, if there is one, and the names that it imports from this package."""
    path = _ROOT.joinpath(*module.split(".")).with_suffix(".py")
    if not path.is_file():
        return None
    text, imports = path.read_text(encoding="utf-8"), []
    for parent, members in _IMPORT.findall(text):
        imports += [parent, *(f"{parent}.{member}" for member in re.findall(r"\w+", members))]
    return text, imports
