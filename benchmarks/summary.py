"""Summaries of 10⁸ values, in a few huge cells and in 10,000 small ones, from the command and from Python."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Row, command_seconds, wall_seconds

VALUES, VARIABLES = 10**8, 4
CELLS = {"2 cells": 2, "10,000 cells": 10_000}

JOB = """
study = "thresholding"
seed = 1
replications = {replications}

[sweep]
rule = ["hard", "soft"]
variance = "known"
n = 100
eta = 0.2
theta = {theta}
"""

FROM_PYTHON = """
import sys, time, dask.array, xarray, zarr
from sure_dist import summarize
start = time.perf_counter()
summarize(xarray.open_zarr(sys.argv[1]))
print(time.perf_counter() - start)
"""


def rows() -> Iterator[Row]:
    for name, cells in CELLS.items():
        with tempfile.TemporaryDirectory() as folder:
            yield from store_rows(name, make_store(Path(folder), cells))


def make_store(folder: Path, cells: int) -> Path:
    job, store = folder / "job.toml", folder / "store.zarr"
    theta = json.dumps([i / cells for i in range(cells // 2)])
    job.write_text(JOB.format(replications=VALUES // VARIABLES // cells, theta=theta))
    command_seconds("submit", job, "--out", store)
    return store


def store_rows(name: str, store: Path) -> Iterator[Row]:
    command = ["-m", "sure_dist", "summarize", str(store)]
    for case, arguments, target in (
        ("whole command, CSV", [*command, "--format", "csv"], 50),
        ("whole command, table", command, 50),
        ("Python on open_zarr", ["-c", FROM_PYTHON, str(store)], 50),
        ("whole command, --versus", [*command, "--versus", "rule=hard"], None),
        ("whole command, --quantile", [*command, "--quantile", "0.5"], None),
    ):
        seconds, megabytes = min(_measure(arguments) for _ in range(3))
        yield Row(f"summarize {name}: {case}", VALUES / seconds / 1e6, "M values/s", target, detail=f"{seconds:.2f} s")
        yield Row(f"summarize {name}: {case}, memory", megabytes, "MB", 1000, at_most=True)


def _measure(arguments: list[str]) -> tuple[float, float]:
    """The wall time of a Python process, or what a script prints as its own, and the peak memory."""
    found = []

    def run() -> None:
        with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE) as process:
            output = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise subprocess.CalledProcessError(status, arguments)
        found.extend([usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3), output])

    seconds, (megabytes, output) = wall_seconds(run), found
    return float(output) if arguments[0] == "-c" else seconds, megabytes
