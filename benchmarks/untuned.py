"""The comparison of ``families`` on random cases, new each day, so that nobody can have tuned to them."""

import datetime
from collections.abc import Iterator

import numpy as np

from benchmarks import families
from benchmarks.harness import Row

_CASES = 25  # For each family.
_SIGNALS = ("zero", "weak_sparsity", "strong_sparsity", "constant")
_ALWAYS_ON_A_DESIGN = ("best_subset", "ridge")
_OFTEN_ON_A_DESIGN = ("shrinkage", "least_squares", "nested_subsets", "subsets")


def rows() -> Iterator[Row]:
    seed = datetime.date.today().toordinal()
    rng, missed = np.random.default_rng(seed), 0
    for family in families.CASES:
        for _ in range(_CASES):
            yield (row := families.compare(_random_case(rng, family)))
            missed += row.missed
    yield Row(f"misses among {_CASES * len(families.CASES)} cases, with seed {seed}", missed, "")


def _random_case(rng: np.random.Generator, family: str) -> dict:
    def between(low: float, high: float) -> int:
        return round(np.exp(rng.uniform(np.log(low), np.log(high))))

    n = between(3, 400 if family == "nearest_neighbors" else 200_000) | 1
    draws = between(10, np.clip(10**6 / n, 11, 10_000)) if rng.random() < 0.85 else 0
    case = {"family": family, "n": n, "bootstrap_draws": draws, "signal": str(rng.choice(_SIGNALS))}
    case |= {"bootstrap": str(rng.choice(families.BOOTSTRAPS)), "amplitude": between(6, 200) / 10}
    case |= {"sigma": rng.uniform(0.4, 3)}
    if rng.random() < 0.25:
        case["noise"] = str(rng.choice(["laplace", "student_t"]))
    if family == "heteroskedastic_shrinkage":
        case["sigma_ratio"] = between(2, 30)
    if family in _ALWAYS_ON_A_DESIGN or (family in _OFTEN_ON_A_DESIGN and rng.random() < 0.6):
        widest = min(n - 1, 12 if family == "best_subset" else 300, 4e6 / n)
        case |= {"design": "gaussian", "p": between(2, widest), "correlation": rng.uniform(0, 0.9)}
    if family == "subsets":
        case["models"] = families.random_models(case.get("p", n), between(2, 30))
    return case
