"""``estimate`` with 1000 draws as a whole command and a whole script: starting, reading the file and tuning."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import Row, call_seconds, command_seconds


def regression(n: int, p: int) -> np.ndarray:
    """The response, then p correlated predictors of which a quarter matter."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((n, p)) + rng.standard_normal((n, 1))
    return np.column_stack([x[:, ::4].sum(axis=1) * 3 / np.sqrt(n) + rng.standard_normal(n), x])


def means(n: int, share: float) -> np.ndarray:
    """Noisy means, of which ``share`` are 3 and the rest 0."""
    rng = np.random.default_rng(0)
    return (3 * (rng.random(n) < share) + rng.standard_normal(n))[:, None]


def rows() -> Iterator[Row]:
    cases = [
        ("best_subset", "n = 500, p = 20", regression(500, 20), 3),
        ("ridge", "n = 10,000, p = 200", regression(10_000, 200), 3),
        ("soft_threshold", "n = 100,000, 1% signal", means(100_000, 0.01), 3),
        ("soft_threshold", "n = 100,000, all signal", means(100_000, 1), 3),
        ("best_subset", "n = 500, p = 30", regression(500, 30), None),
        ("nearest_neighbors", "n = 1000, p = 3", regression(1000, 3), None),
    ]
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "data.csv")
        for family, size, values, target in cases:
            header = ",".join(["y", *(f"x{j}" for j in range(1, values.shape[1]))])
            np.savetxt(file, values, fmt="%.17g", delimiter=",", header=header, comments="")
            arguments = ["estimate", file, "--family", family, "--response", "y", "--json"]
            arguments += ["--sigma", 1] * (values.shape[1] == 1)
            first, *later = (command_seconds(*arguments) for _ in range(3))
            detail = f"first run, with any compiling: {first:.3g} s"
            yield Row(f"estimate {family}, {size}", min(later), "s", target, at_most=True, detail=detail)
            call = f"estimate(frame, {family!r}, response='y', sigma={1 if values.shape[1] == 1 else None})"
            seconds = call_seconds(call, f"import pandas; frame = pandas.read_csv({str(file)!r})")
            yield Row(f"estimate {family}, {size}, Python", seconds, "s", target, at_most=True)
