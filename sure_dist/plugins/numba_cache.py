"""Make ``numba.njit(cache=True)`` safe in users' files, by giving them the cache of our own kernels.

numba ties its cache to one file. A worker may lack that file, and the compiled code also holds the values of global
variables and the functions of other modules.
"""

import hashlib
import inspect
from typing import Any

from numba.core import caching

from sure_dist.inputs.files import Files
from sure_dist.numerics.code_cache import CodeCache
from sure_dist.plugins.watching import Watch

_sources: dict[str, tuple[bytes, Files]] = {}


def cache_by_inputs(path: str, source: bytes, files: Files) -> None:
    """Cache the functions of this file under a hash of its source and of the job's inputs."""
    _sources[path] = source, files


def _new_cache(kind: type, py_func: Any = None) -> Any:
    """Each of numba's decorators makes its cache here. Functions from other files get the usual one."""
    if not inspect.isfunction(py_func) or py_func.__code__.co_filename not in _sources:
        return object.__new__(kind)
    if kind is not caching.FunctionCache:  # The small wrapper that guvectorize puts round a function.
        return caching.NullCache()
    if Watch.active:
        Watch.active.settle()
    source, files = _sources[py_func.__code__.co_filename]
    inputs = sorted((name, found) for name, found in files.inputs.items() if found)
    return CodeCache(py_func, hashlib.sha256(source + repr(inputs).encode()).hexdigest())


caching.Cache.__new__ = staticmethod(_new_cache)  # type: ignore[method-assign, assignment]
