"""Whole jobs by the command and from Python, start-up and storage included, against NumPy for each core.

Each job is as long as NumPy would take ``_NUMPY_SECONDS`` over. Its target is that of ``families``, cell by cell.
"""

import json
import os
import tempfile
from collections.abc import Iterator
from itertools import count, product
from pathlib import Path

import numpy as np

from benchmarks import families, q_error
from benchmarks.harness import CORES, Row, command_seconds, cpu_seconds, ratio, script_seconds, seconds_each

_NUMPY_SECONDS = 150
_TIMED_CELLS = 30  # NumPy is timed on about so many of a job's cells.

MEANS = {"n": [29, 613], "signal": "weak_sparsity", "amplitude": 7, "sigma": 1.4}
DESIGN = MEANS | {"design": "gaussian", "p": 11, "correlation": 0.35}
FAMILIES = dict.fromkeys(families.CASES, MEANS) | {
    "least_squares": DESIGN,
    "nested_subsets": DESIGN,
    "subsets": DESIGN | {"models": ((1,), (1, 2), (2, 3, 5), (1, 4, 7, 9), tuple(range(1, 12)))},
    "best_subset": DESIGN,
    "ridge": DESIGN,
    "heteroskedastic_shrinkage": MEANS | {"sigma_ratio": 6},
    "nearest_neighbors": MEANS | {"n": [29, 157]},
}
THRESHOLDED = {"family": "soft_threshold", "signal": "weak_sparsity", "sigma": 0.7, "bootstrap": "parametric"}
SHAPES = {
    "one cell, n = 999,983": THRESHOLDED | {"n": 999_983, "bootstrap_draws": 50},
    "one cell, n = 17, many replications": THRESHOLDED | {"n": 17, "bootstrap_draws": 200},
    "3000 cells, n up to 101": THRESHOLDED
    | {"n": list(range(3, 103, 2)), "amplitude": [step / 8 for step in range(60)], "bootstrap_draws": 200},
}
Q_ERROR = {"distribution": "bernoulli", "measure": "deviance", "n": 271, "p": 6, "signal": "weak_sparsity"}
THRESHOLDING = {"rule": "soft", "variance": "unknown", "n": 41, "k": 35, "theta": 1, "eta": 0.05}


class Jobs:
    """Writes and runs jobs in one folder, which also holds the compiled kernels of first runs."""

    def __init__(self, folder: str) -> None:
        self._paths = (Path(folder, str(number)) for number in count())

    def write(self, sweep: dict, replications: int, study: str = "excess_optimism") -> Path:
        """A list in ``sweep`` is an axis, and a tuple is one value."""
        lines = [f'study = "{study}"', f"replications = {replications}", "[sweep]"]
        for key, value in sweep.items():
            text = json.dumps(value)
            lines.append(f"{key} = {{ value = {text} }}" if isinstance(value, tuple) else f"{key} = {text}")
        path = next(self._paths).with_suffix(".toml")
        path.write_text("\n".join(lines))
        return path

    def submit(self, job: Path, **options: object) -> float:
        return command_seconds("submit", job, "--out", next(self._paths), "--workers", CORES, **options)

    def first_run(self, name: str, sweep: dict, study: str = "excess_optimism") -> Row:
        job, no_kernels = self.write(sweep, 20, study), os.environ | {"NUMBA_CACHE_DIR": str(next(self._paths))}
        first, second = (self.submit(job, env=no_kernels) for _ in range(2))
        return Row(f"{name}: a small job's first run", first, "s", 20, at_most=True, detail=f"then {second:.2g} s")

    def compare(
        self, name: str, sweep: dict, each: float, target: float, study: str = "excess_optimism"
    ) -> Iterator[Row]:
        """``each`` is what NumPy takes for one replication of every cell."""
        replications = round(_NUMPY_SECONDS / each)
        self.submit(self.write(sweep, 2, study))  # Compiles.
        job = self.write(sweep, replications, study)
        for way, wall in (("command", self.submit(job)), ("Python", script_seconds(job, next(self._paths)))):
            yield ratio(f"{name}, {way}", ours=CORES * wall, theirs=replications * each, target=round(target, 1))


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        jobs = Jobs(folder)
        for family, data in FAMILIES.items():
            sweep = data | {"family": family, "bootstrap_draws": 300}
            yield jobs.first_run(family, sweep)
            sweep |= {"bootstrap": list(families.BOOTSTRAPS)}
            yield from jobs.compare(f"{family}, every bootstrap", sweep, *_numpy_seconds_and_target(sweep))
        for name, sweep in SHAPES.items():
            yield from jobs.compare(name, sweep, *_numpy_seconds_and_target(sweep))

        yield jobs.first_run("thresholding", THRESHOLDING, "thresholding")
        sweep = Q_ERROR | {"bootstrap_draws": 300}
        yield jobs.first_run("q_error", sweep, "q_error")
        each = cpu_seconds(lambda: q_error.plain_study(*Q_ERROR.values(), 10, 300)) / 10
        yield from jobs.compare("q_error", sweep, each, 2, "q_error")


def _numpy_seconds_and_target(sweep: dict) -> tuple[float, float]:
    """For one replication of every cell. The target is met if each cell meets its own."""
    axes = [value if isinstance(value, list) else [value] for value in sweep.values()]
    cells = [dict(zip(sweep, values, strict=True)) for values in product(*axes)]
    timed = cells[:: len(cells) // _TIMED_CELLS + 1]
    seconds = np.array(seconds_each(*(families.set_up(cell)[1] for cell in timed)))
    allowed = seconds / [families.target(cell) for cell in timed]
    return seconds.mean() * len(cells), seconds.sum() / allowed.sum()
