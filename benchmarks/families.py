"""Every family with every bootstrap, in this process, against the same replications in batched NumPy."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import plain, plain_subsets
from benchmarks.harness import Row, ratio, seconds_each
from benchmarks.plain_study import plain_study
from sure_dist.inputs.files import Files
from sure_dist.studies.catalogue import load_study
from sure_dist.studies.excess_optimism.model import Model
from tests.simulate import make_cell

STUDY = load_study("excess_optimism", Files(Path()))
PLAIN = plain.PLAIN | plain_subsets.PLAIN
BOOTSTRAPS = ("parametric", "perturbation", "residual")

WEAK, DENSE = {"signal": "weak_sparsity", "sigma": 1.7}, {"signal": "constant", "sigma": 1.7}
MODERATE = {"signal": "weak_sparsity", "amplitude": 30, "sigma": 0.6}
HEAVY = {"signal": "strong_sparsity", "noise": "student_t", "sigma": 0.6}
UNEQUAL = {"signal": "weak_sparsity", "sigma": 0.8, "sigma_ratio": 4}
LAPLACE = {"signal": "constant", "amplitude": 1.5, "noise": "laplace", "sigma": 1.3}


def _case(n: int, draws: int, data: dict, p: int | None = None, **more: object) -> dict:
    design = {} if p is None else {"design": "gaussian", "p": p, "correlation": 0.6}
    return {"n": n, "bootstrap_draws": draws} | data | design | more


def random_models(p: int, count: int = 10) -> list[list[int]]:
    rng, most = np.random.default_rng(p), min(p, 3000)
    return [sorted((1 + rng.choice(p, rng.integers(1, most), replace=False)).tolist()) for _ in range(count)]


MEANS = [_case(3, 10, WEAK), _case(37, 10_000, DENSE), _case(1001, 100, HEAVY), _case(100_003, 10, MODERATE)]
DESIGNS = [_case(11, 10, WEAK, 3), _case(101, 10_000, DENSE, 13), _case(1001, 100, HEAVY, 75)]
MORE_MEANS = [_case(7, 30, UNEQUAL), _case(211, 50, UNEQUAL), _case(5, 0, WEAK), _case(2503, 0, LAPLACE)]
MORE_DESIGNS = [_case(23, 30, UNEQUAL, 7), _case(9, 0, WEAK, 4), _case(2503, 3, LAPLACE, 5)]
TALL = [_case(50_001, 16, WEAK, 40), _case(50_001, 0, LAPLACE, 40)]
HUGE = _case(1_000_003, 2, UNEQUAL)
MODELS = [[1], [2], [1, 2], [1, 3], [1, 2, 3]]
CASES = {
    "shrinkage": [*MEANS, *MORE_MEANS, DESIGNS[2], MORE_DESIGNS[2], *TALL, HUGE],
    "james_stein": [MEANS[0], MEANS[3]],
    "least_squares": [DESIGNS[0], MEANS[3]],
    "soft_threshold": [*MEANS, *MORE_MEANS, _case(5001, 100, DENSE)],
    "garrote": [*MEANS, *MORE_MEANS],
    "hard_threshold": [*MEANS, *MORE_MEANS, HUGE],
    "nested_subsets": [*DESIGNS, *MORE_DESIGNS, MORE_MEANS[1], MEANS[3]],
    "subsets": [case | {"models": MODELS} for case in (*DESIGNS[:2], *MORE_DESIGNS[:2], MORE_MEANS[0])]
    + [_case(1000, 10, WEAK, models=random_models(1000)), _case(500, 100, WEAK, 400, models=random_models(400))],
    "best_subset": [DESIGNS[0], _case(101, 1000, DENSE, 9), _case(301, 100, HEAVY, 13), *MORE_DESIGNS[:2]],
    "ridge": [*DESIGNS, *MORE_DESIGNS, _case(301, 100, WEAK, 201, design="orthogonal", condition=100, correlation=0)],
    "heteroskedastic_shrinkage": [case | {"sigma_ratio": 10} for case in (*MEANS, *MORE_MEANS)],
    "nearest_neighbors": [MEANS[0], _case(37, 10_000, WEAK), _case(301, 100, HEAVY, 2), *MORE_MEANS[:3]],
}


def rows() -> Iterator[Row]:
    for family in CASES:
        yield from family_rows(family)
    yield _independence_of_n()


def family_rows(family: str) -> Iterator[Row]:
    for case in CASES[family]:
        for bootstrap in BOOTSTRAPS if case["bootstrap_draws"] else BOOTSTRAPS[:1]:
            yield compare(case | {"family": family, "bootstrap": bootstrap})


def set_up(given: dict) -> tuple[Callable, Callable]:
    """Our way and NumPy's to run a number of replications of one cell."""
    cell = make_cell(STUDY, **given)
    model = Model(cell, read=np.load)
    takes = {"subsets": ["models"], "heteroskedastic_shrinkage": ["sigma_ratio"]}
    options = {name: cell[name] for name in takes.get(cell["family"], [])}
    basis, fit = PLAIN[cell["family"]](model.problem.design and model.problem.design.matrix, model.n, **options)
    theirs = partial(plain_study, basis, fit, model.mean, cell, np.random.default_rng(0))
    return partial(STUDY.simulation(cell, seed=0), 0), theirs


def target(given: dict) -> int:
    """5 for a bootstrap, or 3 if it thresholds a centre with no zeros. 2 for any work on all n coordinates."""
    family, bootstrap = given["family"], given["bootstrap"]
    if not given["bootstrap_draws"] or bootstrap == "residual" or "noise" in given or family == "nearest_neighbors":
        return 2
    dense = bootstrap == "perturbation" or given["signal"] == "constant"
    return 3 if dense and family in ("soft_threshold", "garrote") else 5


def compare(given: dict) -> Row:
    ours, theirs = seconds_each(*set_up(given), least=STUDY.grain_of(make_cell(STUDY, **given)))
    family, bootstrap = given["family"], given["bootstrap"]
    sizes = ", ".join(f"{name} = {given[name]:,}" for name in ("n", "p") if name in given)
    data = ", ".join(given[name] for name in ("signal", "noise") if name in given)
    data += ", unequal variances" * ("sigma_ratio" in given)
    data += f", {len(given['models'])} models" if "models" in given else ""
    draws = f"{given['bootstrap_draws']:,} {bootstrap}" if given["bootstrap_draws"] else "no bootstrap"
    name = f"{family}, {sizes}, {data}, {draws}"
    return ratio(name, ours=ours, theirs=theirs, target=target(given))


def _independence_of_n() -> Row:
    small, large = seconds_each(*(set_up(_case(n, 100, WEAK, 20, family="ridge"))[0] for n in (101, 100_001)))
    case, detail = "ridge, p = 20, once factorised: n = 100,001 against 101", f"{large:.3g} s against {small:.3g} s"
    return Row(case, large / small, "× the time", 1.5, at_most=True, detail=detail)
