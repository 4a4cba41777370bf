"""How much of the excess optimism does ``estimate`` remove? ``python -m benchmarks.correction`` prints the table.

``estimate`` sets up the family, and its own correction then runs on many data sets at once. They are drawn in the
family's coordinates: all that lies outside those, the intercept included, matters only through the estimate of σ.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from benchmarks.harness import ROOT
from sure_dist.estimation import estimate
from sure_dist.estimation.correction import Method
from sure_dist.families.base import Family
from sure_dist.families.bootstrap import gaussian_bootstrap
from sure_dist.numerics.keys import stream_key

DRAWS = 4  # For each data set. The mean over many data sets needs few.
BATCHES = 40  # Standard errors come from their spread.
SIGNALS = {
    "none": lambda j: 0.0 * j,
    "decaying": lambda j: 4 / np.sqrt(j),
    "sparse": lambda j: 4.0 * (j <= math.log(len(j))),
    "weak": lambda j: 0.3 * (-1.0) ** (j // 8),
    "dense": lambda j: (-1.0) ** (j // 8),
}


class Case(NamedTuple):
    """``p`` predictors, or if that is 0, ``n`` means."""

    family: str
    n: int
    p: int
    data_sets: int


def cases() -> Iterator[Case]:
    for family in ("shrinkage", "ridge", "nested_subsets", "subsets"):
        yield Case(family, 50, 10, 40_000)
        yield Case(family, 110, 100, 40_000)
    yield Case("best_subset", 50, 10, 20_000)
    yield Case("best_subset", 30, 20, 4000)
    for family in ("soft_threshold", "garrote"):
        yield Case(family, 100, 0, 20_000)
        yield Case(family, 50_000, 0, 3000)
    yield Case("hard_threshold", 100, 0, 4000)
    yield Case("hard_threshold", 50_000, 0, 80)
    yield Case("heteroskedastic_shrinkage", 100, 0, 20_000)
    yield Case("heteroskedastic_shrinkage", 5000, 0, 3000)
    yield Case("nearest_neighbors", 50, 0, 20_000)
    yield Case("nearest_neighbors", 300, 0, 10_000)
    yield Case(f"{ROOT}/jobs/my_family.py:ShrinkToMean", 100, 0, 10_000)
    yield Case(f"{ROOT}/jobs/my_family.py:ShrinkToMean", 2000, 0, 2000)


def set_up(case: Case, signal: str) -> tuple[Family, np.ndarray, str]:
    """The family as ``estimate`` builds it, the true mean in its coordinates, and the default method."""
    rng, options = np.random.default_rng(0), dict[str, Any](sigma=1.0)
    mean, se = SIGNALS[signal](np.arange(1, (case.p or case.n) + 1)), np.ones(case.n)
    if case.p:
        options["x"] = rng.standard_normal((case.n, case.p)) + rng.standard_normal((case.n, 1))
    if case.family == "subsets":
        options["models"] = [1 + rng.choice(case.p, size, replace=False) for size in rng.integers(1, case.p, 20)]
    if case.family == "heteroskedastic_shrinkage":
        options = {"se": (se := np.geomspace(1, 10, case.n))}
    y = se * rng.standard_normal(case.n) + (0 if case.p else mean)
    result = estimate(y, case.family, draws=2, **options)
    family = result._tuned[0]
    mean = mean if case.p else mean / se
    return family, mean if family.rotation is None else mean @ family.rotation, result.method


def batch(case: Case, family: Family, mean: np.ndarray, default: str, seed: int) -> list[float]:
    """With σ = 1, half the true excess optimism and half the mean correction, in three pairs.

    They are for the default method, for the parametric bootstrap, and for the default with σ estimated.
    """
    rng, count = np.random.default_rng(seed), case.data_sets // BATCHES
    truth = gaussian_bootstrap(family, mean[None], 1.0, stream_key("truth", seed), np.arange(1), DRAWS * count).edf[0]
    noise = rng.standard_normal((count, len(mean)))
    y = mean + noise
    fit = family.tune(y)
    found = [Method(name, DRAWS, seed).correct(family, y, fit).edf.mean() for name in (default, "bootstrap")]
    if not case.p:
        return [truth, found[0], truth, found[1], math.nan, math.nan]

    degrees = case.n - case.p - 1
    variances = rng.chisquare(degrees, count) / degrees
    sigmas = np.sqrt(variances)[:, None]
    refit = family.tune(y / sigmas)
    # What the estimate of σ adds to the covariance less the penalty. The last part has mean 0, and cancels much noise.
    added = np.vecdot(sigmas * refit.estimate - fit.estimate, noise) - (variances * refit.df - fit.df)
    added += (variances - 1) * fit.df
    estimated = variances * Method(default, DRAWS, seed).correct(family, y / sigmas, refit).edf
    return [truth, found[0], truth, found[1], truth + added.mean(), estimated.mean()]


def measure(case: Case, signal: str) -> tuple[float, np.ndarray, np.ndarray]:
    """The excess optimism, and the share of it that each of the three finds, with its standard error."""
    family, mean, default = set_up(case, signal)
    pairs = np.array([batch(case, family, mean, default, seed) for seed in range(BATCHES)])
    truth, found = pairs[:, ::2], pairs[:, 1::2]
    shares = found.mean(axis=0) / truth.mean(axis=0)
    errors = np.std(found - shares * truth, axis=0, ddof=1) / math.sqrt(BATCHES) / truth.mean(axis=0)
    return 2 * truth[:, 0].mean(), 100 * shares, 100 * errors


def span(values: np.ndarray, digits: int = 0) -> str:
    return "" if np.isnan(values).any() else f"{values.min():,.{digits}f} to {values.max():,.{digits}f}"


def main() -> None:
    heads = ["family", "size", "excess optimism", *SIGNALS, "se", "`bootstrap`", "σ estimated"]
    print("| " + " | ".join(heads) + " |\n|" + " --- |" * len(heads))
    for case in cases():
        optimism, shares, errors = map(np.array, zip(*(measure(case, signal) for signal in SIGNALS), strict=True))
        cells = [case.family.rpartition(":")[2], f"{case.n:,} × {case.p}" if case.p else f"{case.n:,}"]
        cells += [span(optimism, 1 if optimism.min() < 10 else 0), *(f"{share:.0f}" for share in shares[:, 0])]
        cells += [f"{math.ceil(errors[:, :2].max())}", span(shares[:, 1]), span(shares[:, 2])]
        print("| " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
