"""Users' own code: a family against the tuning that they would write, and a trivial study through the command."""

import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from scipy.optimize import minimize_scalar

from benchmarks.harness import ROOT, Row, command_seconds, cpu_seconds, ratio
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
        return ((row - family.estimate(row, s)) ** 2).sum() + 2 * np.sum(family.df(row, s))

    shares = np.array([minimize_scalar(sure, bounds=(0, 1), args=(row[None],), method="bounded").x for row in y])
    return shares / (1 - shares)


def grid_search(grid, family, y):
    return grid[np.argmin([((y - family.estimate(y, s)) ** 2).sum(axis=1) + 2 * family.df(y, s) for s in grid], axis=0)]


def by_hand(search, family, mean, replications):
    """The losses and edf, in batches that fit the cache, with the oracle's s given and no Stein term."""
    found = []
    rng, size = np.random.default_rng(0), max(4, 2**15 // len(mean))
    for start in range(0, replications, size):
        noise = rng.standard_normal((min(size, replications - start), len(mean)))
        y, fresh = mean + noise, mean + rng.standard_normal(noise.shape)
        for s in (1.0, search(family, y)[:, None]):
            estimate = family.estimate(y, s)
            found += [np.vecdot(estimate, noise) - np.ravel(family.df(y, s)), ((estimate - mean) ** 2).sum(axis=1)]
        found += [((estimate - y) ** 2).sum(axis=1), ((estimate - fresh) ** 2).sum(axis=1)]
    return found


def family_rows(name, replications, searches, **given) -> Iterator[Row]:
    """Our time is for every variable, and includes the survey and the oracle. Theirs is scaled up from fewer draws."""
    given |= {"family": f"{FAMILIES}:{name}", "signal": "weak_sparsity"}
    study = ExcessOptimism(Files(ROOT))
    cell = make_cell(study, **given)
    family, mean = study.family(cell).code.instance, study.model(cell).mean
    simulate(1, folder=ROOT, **given)
    start = time.process_time()
    simulate(replications, folder=ROOT, **given)
    ours = time.process_time() - start
    for peer, search in searches.items():
        share = min(replications // 10, 1000) if search is scalar_search else replications // 10
        theirs = cpu_seconds(partial(by_hand, search, family, mean, share), repeats=2) * replications / share
        yield ratio(f"user's {name}, n = {given['n']}", ours=ours, theirs=theirs, target=2, peer=peer)


def study_rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "study.py").write_text(STUDY)
        for name, replications, target in (("single", 2_000_000, 1e5), ("batched", 50_000_000, 5e6)):
            job = Path(folder, f"{name}.toml")
            job.write_text(f'study = "study.py:{name}"\nreplications = {replications}\n')
            seconds = command_seconds("submit", job, "--workers", 2, cwd=folder)
            detail = f"{replications:,} in {seconds:.1f} s, the whole command"
            yield Row(f"user's study, {name}", replications / seconds, "replications/s", target, detail=detail)


def rows() -> Iterator[Row]:
    both = {"minimize_scalar": scalar_search, "a grid of 200": partial(grid_search, np.geomspace(1e-3, 1e3, 200))}
    # The SURE of soft thresholding is a sawtooth: a local search fails on it, and a coarse grid biases edf.
    grid = {"a grid of 1000": partial(grid_search, np.linspace(0, 5, 1000))}
    for n, replications in ((10, 100_000), (200, 20_000), (5000, 4000)):
        yield from family_rows("Shrinkage", replications, both, n=n)
        yield from family_rows("Soft", replications // 2, grid, n=n)
    for n, p, replications in ((30, 10, 50_000), (1000, 100, 3000)):
        yield from family_rows("Ridge", replications, both, n=n, p=p, design="gaussian", correlation=0.9)
    yield from study_rows()
