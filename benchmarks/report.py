"""``report`` as a whole command and a whole script, for the paper's store and for sweeps of other shapes."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import ROOT, Row, call_seconds, command_seconds

# The bootstrap's draws change neither the size of the paper's store nor the work of its report.
CASES = (
    ("the paper's store", "paper", ["bootstrap_draws=2"], 10),
    ("the slides' six laws", "thresholding_slides", [], None),
    ("3,000 cells", "paper", ["bootstrap_draws=0", "replications=50", "n={lin_space=[10,509],count=500}"], None),
)


def rows() -> Iterator[Row]:
    for case, job, settings, target in CASES:
        with tempfile.TemporaryDirectory() as folder:
            store, changes = Path(folder, "store.zarr"), [f"--set={setting}" for setting in settings]
            command_seconds("submit", ROOT / "jobs" / f"{job}.toml", "--out", store, *changes)
            # The first use of matplotlib on a machine also lists its fonts.
            seconds = min(command_seconds("report", store) for _ in range(2))
            yield Row(f"report: {case}", seconds, "s", target, at_most=True)
            yield Row(f"report: {case}, Python", call_seconds(f"report({str(store)!r})"), "s", target, at_most=True)
