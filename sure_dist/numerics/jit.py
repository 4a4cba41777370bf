"""Compile kernels with numba: serial, without the GIL or fastmath, and once per machine."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba

from sure_dist.numerics.clock import paused
from sure_dist.numerics.code_cache import CodeCache

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parents[1]
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}


def inline(function: Function, **options: bool) -> Function:
    """Compile a piece of a kernel, to be merged into its callers. Called from Python, it stays Python."""
    return numba.extending.register_jitable(forceinline=True, **_OPTIONS, **options)(function)


def kernel(function: Function) -> Function:
    """Compile ``function`` at its first call, and keep the machine code on disk where that is possible."""
    dispatcher: Any = numba.njit(nogil=True, **_OPTIONS)(function)
    sources = _SOURCES if function.__module__.startswith("sure_dist.") else None
    cache = dispatcher._cache = _KernelCache(function, sources)
    compile_now = dispatcher.compile

    def compile_in_turn(signature: Any) -> Any:
        # numba's lock comes first, as it does for a kernel that is compiled as part of another.
        with paused(), numba.core.compiler_lock.global_compiler_lock, cache.in_turn(signature, dispatcher.targetctx):
            return compile_now(signature)

    dispatcher.compile = compile_in_turn
    return dispatcher


class _KernelCache(CodeCache):
    def save_overload(self, signature: Any, result: Any) -> None:
        """After an edit or an upgrade, this process may have imported a mixture of two versions."""
        if _hash_of_package() == self.sources:
            super().save_overload(signature, result)


def _hash_of_package() -> str | None:
    """None if the source cannot be read. A kernel's code holds that of its callees, whichever files they are in."""
    try:
        files = [hashlib.sha256(path.read_bytes()).digest() for path in sorted(_PACKAGE.rglob("[!.]*.py"))]
    except OSError:
        return None
    return hashlib.sha256(b"".join(files)).hexdigest() if files else None


_SOURCES = _hash_of_package()
