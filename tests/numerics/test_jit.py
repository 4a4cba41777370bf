"""Compiled kernels work in a forked process, and give the same bits whatever the processor."""

import os
import subprocess
import sys

import pytest
from numba.core.codegen import get_host_cpu_features

from tests.stores import ROOT

FORKING = """
import multiprocessing
import numpy as np
from sure_dist.numerics.rows import row_dot

with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply(row_dot, [np.ones((1, 9)), np.ones((1, 9))]))
"""
DIGESTS = """
import hashlib
import numpy as np
from tests.simulate import simulate
from tests.test_pinned_values import PINNED

for case in PINNED:
    sweep = {key: value["value"] if isinstance(value, dict) else value for key, value in case["sweep"].items()}
    if ".py" not in case["study"] + sweep.get("family", ""):
        values = simulate(37, case["study"], **sweep)
        print(sweep, hashlib.sha256(np.array(list(values.values()), float).tobytes()).hexdigest())
"""


def output(script, **environment):
    options = {"cwd": ROOT, "env": os.environ | environment, "text": True, "timeout": 1200}
    return subprocess.check_output([sys.executable, "-c", script], **options).splitlines()


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_kernel_that_was_imported_before_a_fork_runs_after_it():
    assert output(FORKING) == ["[9.]"]


@pytest.mark.slow
@pytest.mark.skipif("+avx2" not in get_host_cpu_features(), reason="needs a processor that can stand in for others")
@pytest.mark.parametrize(
    "changes",
    # Where a feature comes twice, LLVM obeys the last. So the first case runs our code for AVX-512 without it.
    ["+avx512f,-avx512f", "-avx512f,-avx2"],
    ids=["as for AVX-512", "without AVX2"],
)
def test_every_study_gives_the_same_bits_on_another_processor(changes):
    removed = [name[1:] for name in changes.split(",") if name.startswith("-")]
    kept = [name for name in get_host_cpu_features().split(",") if not name[1:].startswith(tuple(removed))]
    found = output(DIGESTS, NUMBA_CPU_FEATURES=",".join([*kept, changes]))
    assert len(found) > 10
    assert found == output(DIGESTS)
