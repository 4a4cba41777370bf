"""How much of the excess optimism does ``estimate`` remove? ``python -m benchmarks.correction`` prints the table.

The apparent error falls short of the true one by E[loss + nσ² − sure_min]. A method removes its mean correction.
With σ estimated, the true error stays that of the real σ.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from sure_dist.estimation import estimate

REPLICATIONS = 3000
DRAWS = 48


@dataclass(frozen=True)
class Case:
    family: str
    signal: str
    mean: np.ndarray
    x: np.ndarray | None = None
    se: np.ndarray | None = None


def cases() -> Iterator[Case]:
    rng = np.random.default_rng(0)
    x = rng.standard_normal((50, 10)) + rng.standard_normal((50, 1))
    x = (x - x.mean(axis=0)) / np.linalg.norm(x - x.mean(axis=0), axis=0)
    for family in ("shrinkage", "ridge", "nested_subsets", "best_subset"):
        yield Case(family, "none", np.zeros(50), x)
        yield Case(family, "4/j", x @ (4 / np.arange(1, 11)), x)
    decay = 4 / np.sqrt(np.arange(1, 101))
    for family in ("soft_threshold", "hard_threshold", "heteroskedastic_shrinkage"):
        se = np.geomspace(1, 10, 100) if family == "heteroskedastic_shrinkage" else None
        yield Case(family, "none", np.zeros(100), se=se)
        yield Case(family, "4/√i", decay, se=se)


def shortfalls(case: Case, known: bool, methods: list[str]) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """For each replication, a term whose mean is the excess optimism, and each method's estimate of that."""
    rng, n = np.random.default_rng(1), len(case.mean)
    scale = np.ones(n) if case.se is None else case.se
    noise_level: dict[str, Any] = {"se": case.se} if case.se is not None else {"sigma": 1.0 if known else None}
    truth, found = np.empty(REPLICATIONS), {method: np.empty(REPLICATIONS) for method in methods}
    # Terms of mean zero, which take most of the chance out of the true shortfall.
    controls = np.empty((REPLICATIONS, 4))
    basis = np.eye(n) if case.x is None else np.linalg.qr(case.x)[0]
    for replication in range(REPLICATIONS):
        noise = rng.standard_normal(n)
        y = case.mean + scale * noise
        for method in methods:
            result = estimate(y, case.family, case.x, method=method, draws=DRAWS, seed=replication, **noise_level)
            found[method][replication] = result.excess_optimism
        # loss + n − sure_min, less terms of mean zero.
        truth[replication] = 2 * ((result.fitted - case.mean) / scale) @ noise - 2 * result.sigma**2 * result.df_naive
        inside = np.sum((noise @ basis) ** 2) - basis.shape[1]
        controls[replication] = (case.mean / scale) @ noise, inside, n * noise.mean() ** 2 - 1, result.sigma**2 - 1
    slopes = np.linalg.lstsq(controls - controls.mean(axis=0), truth)[0]
    return truth - controls @ slopes, found


def share(part: np.ndarray, whole: np.ndarray) -> str:
    """The ratio of two means in per cent, with its standard error by the delta method."""
    ratio = part.mean() / whole.mean()
    se = np.std(part - ratio * whole, ddof=1) / math.sqrt(len(part)) / abs(whole.mean())
    return f"{100 * ratio:.0f}% ({round(100 * se) or '<1'})"


def main() -> None:
    print("| family | signal | σ | excess optimism | `stein` | `bootstrap` | `perturbation` |\n|" + " --- |" * 7)
    for case in cases():
        methods = ["stein"] * (case.family == "shrinkage") + ["bootstrap", "perturbation"]
        for known in (True, False) if case.x is not None else (True,):
            truth, found = shortfalls(case, known, methods)
            cells = [case.family, case.signal, "known" if known else "estimated"]
            cells.append(f"{truth.mean():.2f} ({truth.std(ddof=1) / math.sqrt(len(truth)):.2f})")
            cells += [""] * ("stein" not in found) + [share(values, truth) for values in found.values()]
            print("| " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
