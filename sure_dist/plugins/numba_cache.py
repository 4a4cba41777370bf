"""Make ``numba.njit(cache=True)`` safe in users' files.

numba ties its cache to the time of one file. A worker may lack that file, and the compiled code also holds the values
of global variables and the functions of other modules.
"""

import hashlib
from typing import Any

import platformdirs
from numba.core import caching

from sure_dist.inputs.files import Files
from sure_dist.plugins.watching import Watch

_sources: dict[str, tuple[bytes, Files]] = {}


def cache_by_inputs(path: str, source: bytes, files: Files) -> None:
    """Cache the functions of this file under a hash of its source and of the job's inputs."""
    _sources[path] = source, files


class _Locator(caching.InTreeCacheLocator):
    def __init__(self, function: Any, file: str) -> None:
        super().__init__(function, file)
        if Watch.active:
            Watch.active.settle()
        source, files = _sources[file]
        inputs = sorted((name, found) for name, found in files.inputs.items() if found)
        self.key = hashlib.sha256(source + repr([function.__module__, inputs]).encode()).hexdigest()[:32]

    def get_cache_path(self) -> str:
        return str(platformdirs.user_cache_path("sure-dist") / f"plugin-{self.key}")

    def get_source_stamp(self) -> str:
        return self.key

    @classmethod
    def from_function(cls, function: Any, file: str) -> Any:
        if file not in _sources:
            return None
        locator = cls(function, file)
        try:
            locator.ensure_cache_path()
        except OSError:
            return None
        return locator


caching.CacheImpl._locator_classes.insert(0, _Locator)
