"""The headline: whole commands on two workers, against the NumPy baseline for each core."""

import os
import resource
import tempfile
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from benchmarks import baseline
from benchmarks.harness import CORES, ROOT, Row, command_seconds, ratio, script_seconds

PAPER, QUICKSTART = ROOT / "jobs/paper.toml", ROOT / "jobs/quickstart.toml"


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        stores = (Path(folder, str(number)) for number in count())

        def submit(job, *assignments, workers=CORES, out=None, **options):
            settings = [part for assignment in assignments for part in ("--set", assignment)]
            return command_seconds(
                "submit", job, "--out", out or next(stores), "--workers", workers, *settings, **options
            )

        yield Row("--help", min(command_seconds("--help") for _ in range(3)), "s", 0.3, at_most=True)
        no_kernels = os.environ | {"NUMBA_CACHE_DIR": str(next(stores))}
        yield Row("quickstart, first use", submit(QUICKSTART, env=no_kernels), "s", 20, at_most=True)
        submit(PAPER, "replications=20", 'signal=["zero", "constant"]')  # Compiles what the rows below need.
        yield Row("quickstart, compiled", submit(QUICKSTART), "s", 3, at_most=True)

        finished = next(stores)
        theirs, wall = baseline.core_seconds(), submit(PAPER, out=finished)
        yield ratio("paper.toml, command", ours=CORES * wall, theirs=theirs, target=70)
        ours = CORES * script_seconds(PAPER, next(stores))
        yield ratio("paper.toml, Python", ours=ours, theirs=theirs, target=70)
        yield Row("paper.toml, finished and submitted again", submit(PAPER, out=finished), "s", 3, at_most=True)
        yield ratio("paper.toml, two workers", ours=wall, theirs=submit(PAPER, workers=1), target=1.9, peer="one")

        ours = CORES * submit(PAPER, "signal=constant", "replications=1000")
        theirs = baseline.core_seconds(signals=["constant"], replications=1000)
        yield ratio("paper.toml, constant signal, 1000 replications", ours=ours, theirs=theirs, target=5)
        sizes, signals = (13, 211, 1777, 20011), ("weak_sparsity", "strong_sparsity")
        ours = CORES * submit(PAPER, f"n={list(sizes)}", f"signal={list(signals)}", "bootstrap_draws=777", "seed=7")
        yield ratio(
            "other sizes, 777 draws", ours=ours, theirs=baseline.core_seconds(sizes, signals, draws=777), target=20
        )

        largest = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
        yield Row("peak memory of any process above", largest, "MB", 500, at_most=True)
