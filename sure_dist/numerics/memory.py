"""Let the arrays of one batch be reused by the next."""

import ctypes
import platform
from functools import cache

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # From <malloc.h>.


@cache
def keep_freed_memory() -> None:
    """Have glibc keep up to 256 MB of freed memory in this process: all the arrays of a replication at n = 10⁶.

    Otherwise each batch faults its pages in afresh, which can take longer than its arithmetic. Dask's workers are the
    worst case: they start with MALLOC_TRIM_THRESHOLD_ set, and then every array above 128 kB is mapped and unmapped.
    """
    if platform.libc_ver()[0] == "glibc":
        library = ctypes.CDLL(None)
        library.mallopt(_MMAP_THRESHOLD, 2**25)
        library.mallopt(_TRIM_THRESHOLD, 2**28)
