"""Make ``numba.njit(cache=True)`` work in users' files.

numba ties its cache to the file on disk, which a worker may lack, or hold in another version than the job's.
"""

from functools import cache
from typing import Any

import platformdirs
from numba.core import caching


@cache
def cache_by_source(prefix: str) -> None:
    """Cache by module name for the modules whose names are ``prefix`` and a hash of their source."""

    class Locator(caching.InTreeCacheLocator):
        def __init__(self, function: Any, file: str) -> None:
            super().__init__(function, file)
            self.module = function.__module__

        def get_cache_path(self) -> str:
            return str(platformdirs.user_cache_path("sure-dist") / self.module)

        def get_source_stamp(self) -> str:
            return self.module

        @classmethod
        def from_function(cls, function: Any, file: str) -> Any:
            if not str(function.__module__).startswith(prefix):
                return None
            locator = cls(function, file)
            try:
                locator.ensure_cache_path()
            except OSError:
                return None
            return locator

    caching.CacheImpl._locator_classes.insert(0, Locator)
