import os
import platform
import subprocess
import sys

import pytest

SCRIPT = """
import resource
import numpy as np
from sure_dist.numerics.memory import keep_freed_memory

def page_faults():
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range(100):
        np.ones(2**16) + np.ones(2**16)
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

without = page_faults()
keep_freed_memory()
print(without, page_faults())
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the setting is glibc's")
def test_freed_arrays_are_reused_in_the_environment_of_a_dask_worker():
    environment = os.environ | {"MALLOC_TRIM_THRESHOLD_": "65536"}
    output = subprocess.run([sys.executable, "-c", SCRIPT], env=environment, capture_output=True, check=True).stdout
    without, kept = map(int, output.split())
    assert kept < without / 10
