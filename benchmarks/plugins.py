"""Users' own code: a family against the tuning that they would write, and a trivial study as a whole job."""

import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy.optimize import minimize_scalar

from benchmarks.harness import CORES, ROOT, Row, command_seconds, cpu_seconds, ratio, script_seconds
from sure_dist.inputs.files import Files
from sure_dist.studies.excess_optimism.study import ExcessOptimism
from tests.simulate import make_cell, simulate

FAMILIES = "tests/plugins/families.py"

STUDY = """
def single(rng):
    x = rng.normal()
    return {"x": x, "square": x * x}


def batched(rng, batch):
    x = rng.normal(size=batch)
    return {"x": x, "square": x * x}
"""


def scalar_search(family, y):
    """One local search for each data set, over s/(1 + s)."""

    def sure(share, row):
        s = share / (1 - share)
        residual = (row - family.estimate(row, s))[0]
        return residual @ residual + 2 * np.asarray(family.df(row, s)).item()

    shares = np.array([minimize_scalar(sure, bounds=(0, 1), args=(row[None],), method="bounded").x for row in y])
    return shares / (1 - shares)


def sure_of(family, y, s):
    """The estimate and its SURE, for each row."""
    estimate = family.estimate(y, s)
    residual = y - estimate
    return estimate, np.vecdot(residual, residual) + 2 * np.ravel(family.df(y, s))


def grid_search(grid, family, y):
    return grid[np.argmin([sure_of(family, y, s)[1] for s in grid], axis=0)]


def stein_by_hand(family, y, s, sure):
    """Theorem 3 by central differences in log s, from four more fits."""
    (before, low), (after, high) = (sure_of(family, y, s * step) for step in (1 / 1.001, 1.001))
    shifted = y + 0.01 * (after - before)
    shifted_low, shifted_high = (sure_of(family, shifted, s * step)[1] for step in (1 / 1.001, 1.001))
    return (high - low - shifted_high + shifted_low) / (0.04 * (high - 2 * sure + low))


def by_hand(search, family, mean, replications, draws, stein):
    """The losses, edf and the parametric bootstrap, in batches that fit the cache. The oracle's s is given."""
    rng, size = np.random.default_rng(0), max(4, 2**15 // len(mean))

    def tuned(centre, count):
        """For each batch of data about ``centre``: the data, ŝ, the two estimates and their terms of edf."""
        for start in range(0, count, size):
            noise = rng.standard_normal((min(size, count - start), len(mean)))
            y = centre + noise
            s = search(family, y)[:, None]
            estimates = [family.estimate(y, value) for value in (1.0, s)]
            dfs = [np.ravel(family.df(y, value)) for value in (1.0, s)]
            yield y, s, estimates, dfs[1], np.vecdot(estimates[1], noise) - np.vecdot(estimates[0], noise) + dfs[0]

    found = []
    for y, s, (fixed, estimate), df, covariance in tuned(mean, replications):
        gaps = (fixed - mean, estimate - mean, estimate - mean - rng.standard_normal(y.shape), estimate - y)
        found += [covariance - df, *(np.vecdot(gap, gap) for gap in gaps)]
        if stein:
            found.append(stein_by_hand(family, y, s, found[-1] + 2 * df))
        for centre in estimate if draws else ():
            found.append(sum((terms - dfs).sum() for *_, dfs, terms in tuned(centre, draws)) / draws)
    return found


def family_rows(name, replications, searches, **given) -> Iterator[Row]:
    """Our time is for every variable, and includes the survey and the oracle. Theirs is scaled up from fewer draws."""
    given |= {"family": f"{FAMILIES}:{name}", "signal": "weak_sparsity"}
    study = ExcessOptimism(Files(ROOT))
    cell = make_cell(study, **given)
    family, mean, draws = study.family(cell).code.instance, study.model(cell).mean, cell["bootstrap_draws"]
    simulate(1, folder=ROOT, **given)
    start = time.process_time()
    stein = "edf_stein" in simulate(replications, folder=ROOT, **given)
    ours = time.process_time() - start

    def theirs(search, stein):
        share = min(replications // 10, 1000) if search is scalar_search else replications // 10
        with np.errstate(all="ignore"):
            return cpu_seconds(partial(by_hand, search, family, mean, share, draws, stein), 2) * replications / share

    case = f"user's {name}, n = {given['n']}" + (f", {draws} draws" if draws else "")
    for peer, search in searches.items():
        row = ratio(case, ours=ours, theirs=theirs(search, stein), target=2, peer=peer)
        if stein and search is scalar_search and not draws:
            row = replace(row, detail=f"{row.detail}; {theirs(search, False) / ours:.2g} × if it skips edf_stein")
        yield row


def study_rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "study.py").write_text(STUDY)
        for name, replications, target in (("single", 2_000_000, 1e5), ("batched", 50_000_000, 5e6)):
            job = Path(folder, f"{name}.toml")
            job.write_text(f'study = "study.py:{name}"\nreplications = {replications}\n')
            command = command_seconds("submit", job, "--workers", CORES, cwd=folder)
            for way, seconds in (("command", command), ("Python", script_seconds(job, job.with_suffix(".zarr")))):
                case, detail = f"user's study, {name}, {way}", f"{replications:,} in {seconds:.1f} s"
                yield Row(case, replications / seconds, "replications/s", target, detail=detail)


def rows() -> Iterator[Row]:
    local, correlated = {"minimize_scalar": scalar_search}, {"design": "gaussian", "correlation": 0.9}
    both = local | {"a grid of 200": partial(grid_search, np.geomspace(1e-3, 1e3, 200))}
    # The SURE of soft thresholding is a sawtooth: a local search fails on it, and a coarse grid biases edf.
    grid = {"a grid of 1000": partial(grid_search, np.linspace(0, 5, 1000))}
    for n, replications in ((10, 100_000), (200, 20_000), (5000, 5000)):
        yield from family_rows("Shrinkage", replications, both, n=n)
        yield from family_rows("Soft", replications // 2, grid, n=n)
    for n, p, replications in ((30, 10, 50_000), (1000, 100, 5000)):
        yield from family_rows("Ridge", replications, both, n=n, p=p, **correlated)
    yield from family_rows("Shrinkage", 100, local, n=5000, bootstrap_draws=100)
    yield from family_rows("Ridge", 100, local, n=1000, p=100, bootstrap_draws=100, **correlated)
    for n, replications in ((50, 20_000), (2000, 2000)):  # Its own arithmetic is slow, and no quicker in batches.
        yield from family_rows("Tanh", replications, local, n=n)
    yield from study_rows()
