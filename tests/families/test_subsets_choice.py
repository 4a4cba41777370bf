"""The subset families choose what brute force chooses, on any design, row by row."""

from itertools import combinations

import numpy as np
import pytest

from benchmarks.plain_subsets import PLAIN
from sure_dist.errors import ParameterError
from sure_dist.families.base import Problem
from sure_dist.families.catalogue import family_class
from sure_dist.families.design import Design
from sure_dist.families.subsets import BestSubset, HardThreshold, NestedSubsets, Subsets
from sure_dist.families.subsets.branching import BranchingSearch, split
from sure_dist.families.subsets.rotations import search_by_rotations
from sure_dist.families.subsets.spans import unit_columns
from sure_dist.numerics.sampling import GAUSSIAN
from sure_dist.studies.excess_optimism.designs import gaussian_design, orthogonal_design

KINDS = ["identity", "orthogonal", "mild", "tight", "nearly_equal", "units", "duplicates", "dummies", "wide"]
MODELS = [[3], [], [1, 2], [2, 1, 1], [7, 1], [1, 2, 3, 4, 5, 6, 7], [2, 4, 5], [1, 2, 5], [5, 6]]


@pytest.fixture(params=["enumeration", "parts", "rotations"])
def each_search(request, monkeypatch):
    """Force one search on problems that are small enough for brute force."""
    if request.param != "enumeration":
        most = np.inf if request.param == "parts" else 0
        monkeypatch.setattr("sure_dist.families.subsets.best._MAX_ENUMERATED", 0)
        monkeypatch.setattr("sure_dist.families.subsets.branching.split", lambda unit, _: split(unit, most))


def design(kind, p, seed=0):
    rng = np.random.default_rng(seed)
    if kind in ("identity", "orthogonal"):
        return np.eye(p) if kind == "identity" else orthogonal_design(30, p, 1e3, seed)
    x = gaussian_design(p // 2 + 1 if kind == "wide" else p + 20, p, 0.999 if kind == "tight" else 0.5, seed).copy()
    if kind == "nearly_equal":
        x[:, 4] = x[:, 1] + 1e-6 * x[:, 4]
    if kind == "units":
        x *= 10.0 ** rng.uniform(-12, 12, p)
    if kind == "duplicates":
        x[:, 1], x[:, 2], x[:, 4] = -3 * x[:, 0], 0, x[:, 0] + x[:, 3]
    if kind == "dummies":
        x[:, 0], x[:, 1:5] = 1, np.eye(4)[np.arange(len(x)) % 4]
    return x


def build(kind, x, **options):
    square_identity = x.shape[0] == x.shape[1] and (x == np.eye(len(x))).all()
    return kind(Problem(len(x), design=None if square_identity else Design.of(x)), **options)


def unit(x):
    norms = np.linalg.norm(x, axis=0)
    return x / np.where(norms > 0, norms, 1)


def data(x, rows, amplitude=2.0, seed=1):
    rng = np.random.default_rng(seed)
    coefficients = amplitude * rng.standard_normal((rows, x.shape[1])) * (rng.random((rows, x.shape[1])) < 0.4)
    return coefficients @ unit(x).T + rng.standard_normal((rows, len(x)))


def least_squares(x, model, y):
    left, values, _ = np.linalg.svd(unit(x)[:, list(model)], full_matrices=False)
    span = left[:, values > 1e-11]
    return y @ span @ span.T, span.shape[1]


def criterion(x, model, y, penalty):
    estimate, rank = least_squares(x, model, y)
    return ((y - estimate) ** 2).sum(axis=-1) + penalty * rank


def every_subset(p, size=None):
    return [model for k in (range(p + 1) if size is None else [size]) for model in combinations(range(p), k)]


def rotate(family, y):
    return y if family.basis is None else y @ family.basis


def check_against_brute_force(family, x, y, models, penalty, tolerance=1e-7):
    rows = rotate(family, y)
    fit = family.tune(rows)
    estimates = fit.estimate if family.basis is None else fit.estimate @ family.basis.T
    costs = np.array([criterion(x, model, y, penalty) for model in models])
    found = ((y - estimates) ** 2).sum(axis=1) + penalty * fit.df
    np.testing.assert_allclose(found, costs.min(axis=0), rtol=0, atol=tolerance)
    kept = family.kept(rows, fit)
    for row, estimate, df, columns in zip(y, estimates, fit.df, kept, strict=True):
        assert tuple(np.flatnonzero(columns)) in models
        expected, rank = least_squares(x, np.flatnonzero(columns), row)
        np.testing.assert_allclose(estimate, expected, rtol=0, atol=tolerance)
        assert df == rank
    return fit, kept, (costs <= costs.min(axis=0) + tolerance).argmax(axis=0)


@pytest.mark.parametrize("kind", KINDS)
def test_nested_subsets_choose_the_smallest_best_model(kind):
    x = design(kind, 19)
    models = [tuple(range(k)) for k in range(20)]
    fit, _, first = check_against_brute_force(build(NestedSubsets, x), x, data(x, 60), models, 2)
    np.testing.assert_array_equal(fit.tuning, first)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("listed", [MODELS, [[9, 4], [6]], [[]], [[3]], [list(range(1, 20)), list(range(2, 18))]])
def test_subsets_choose_the_first_best_model(kind, listed):
    x = design(kind, 19)
    models = [tuple(sorted({column - 1 for column in model})) for model in listed]
    fit, _, first = check_against_brute_force(build(Subsets, x, models=listed), x, data(x, 60), models, 2)
    np.testing.assert_array_equal(fit.tuning, first + 1)


@pytest.mark.parametrize("kind", ["identity", "orthogonal", "mild", "duplicates"])
def test_models_that_share_long_runs_of_columns(kind):
    x = orthogonal_design(95, 90, 10, 0) if kind == "orthogonal" else design(kind, 90)
    models = [tuple(range(40)), tuple(range(20, 80)), (0, 1, 85), tuple(range(0, 80, 2)), tuple(range(80))]
    family = build(Subsets, x, models=[[column + 1 for column in model] for model in models])
    fit, _, first = check_against_brute_force(family, x, data(x, 60, amplitude=1.5), models, 2)
    np.testing.assert_array_equal(fit.tuning, first + 1)
    assert len(set(first)) > 3


@pytest.mark.parametrize("kind", ["mild", "tight", "duplicates"])
@pytest.mark.parametrize("shared", [0, 14])
@pytest.mark.parametrize("count", [12, 150])
def test_lists_in_which_only_some_nodes_have_uncles(kind, shared, count):
    x, rng = design(kind, shared + 9), np.random.default_rng(0)
    models = [(*range(shared), *shared + np.flatnonzero(rng.random(9) < 0.6)) for _ in range(count)]
    family = build(Subsets, x, models=[[column + 1 for column in model] for model in models])
    assert set(family.search.plan.steps["uncle_line"][1:] > 0) == {False, True}
    check_against_brute_force(family, x, data(x, 100), models, 2)


@pytest.mark.parametrize("kind", KINDS)
def test_models_that_leave_out_few_columns(kind):
    x, rng = design(kind, 24), np.random.default_rng(0)
    models = [tuple(np.flatnonzero(rng.random(24) < share)) for share in (0.2, 0.5, 0.9, 1) * 8]
    family = build(Subsets, x, models=[[column + 1 for column in model] for model in models])
    independent = kind not in ("nearly_equal", "duplicates", "dummies", "wide")
    assert (family.search.plan.steps["sign"] < 0).any() == independent
    fit, _, first = check_against_brute_force(family, x, data(x, 100), models, 2)
    np.testing.assert_array_equal(fit.tuning, first + 1)


@pytest.mark.parametrize("kind", KINDS[2:])
def test_many_small_models_among_many_columns(kind):
    x, rng = design(kind, 60), np.random.default_rng(0)
    models = [(0, 1, 3, 4), *(tuple(np.sort(rng.choice(60, size, replace=False))) for size in (2, 3, 5) * 50)]
    family = build(Subsets, x, models=[[column + 1 for column in model] for model in models])
    assert family.search.plan.factors.size < 15 * sum(map(len, models)), "the sums should be over the short paths"
    check_against_brute_force(family, x, data(x, 100), models, 2)


def rivals(p, sizes):
    rng = np.random.default_rng(0)
    return [tuple(np.sort(rng.choice(p, size, replace=False))) for size in sizes]


def test_many_nearly_full_models_among_many_columns():
    x, models = design("mild", 60), rivals(60, (55, 57, 58) * 50)
    family = build(Subsets, x, models=[[column + 1 for column in model] for model in models])
    assert family.search.plan.factors.size < 15 * sum(60 - len(model) for model in models), "the sums should be short"
    check_against_brute_force(family, x, data(x, 100), models, 2)


@pytest.mark.parametrize("kind", ["identity", "mild", "duplicates"])
@pytest.mark.parametrize("used", [230, 250])
def test_long_models_of_every_size_are_chosen_and_fitted_whatever_the_batch(kind, used):
    x, rng = design(kind, 250), np.random.default_rng(1)
    models = [(), *rivals(used, (1, 30, 60, 100, 130, 140, 200, 200, 200, 215, 215, 220))]
    y = np.array([8 * unit(x)[:, list(model)] @ rng.choice([-1, 1], len(model)) for model in models * 3])
    y += rng.standard_normal(y.shape)
    family = build(Subsets, x, models=[[column + 1 for column in model] for model in models])
    fit, _, first = check_against_brute_force(family, x, y, models, 2)
    assert len(set(first)) == len(models)
    np.testing.assert_array_equal(family.tune(rotate(family, y)[5:9]).estimate, fit.estimate[5:9])


def test_a_chain_of_models_needs_no_long_sums_in_any_order():
    x, order = design("mild", 90), np.random.default_rng(0).permutation(90)
    models = [tuple(np.sort(order[:size])) for size in (30, 90, 5, 60, 61)]
    family = build(Subsets, x, models=[[column + 1 for column in model] for model in models])
    assert len(family.search.plan.sources) <= 90 + 29
    check_against_brute_force(family, x, data(x, 100), models, 2)


@pytest.mark.parametrize(("n", "size"), [(300, 1), (300, 17), (300, 100), (300, 299), (5000, 3), (5000, 4000)])
@pytest.mark.parametrize("tied", [False, True])
def test_a_size_keeps_the_largest_of_a_long_row(n, size, tied):
    y = np.random.default_rng(0).standard_cauchy((30, n))
    y = np.round(y) if tied else y
    family, expected = BestSubset(Problem(n), size=size), np.zeros(y.shape, dtype=bool)
    np.put_along_axis(expected, np.argsort(-np.abs(y), kind="stable")[:, :size], True, axis=1)
    np.testing.assert_array_equal(family.kept(y, family.tune(y)), expected)


@pytest.mark.parametrize("kind", KINDS)
def test_best_subset_matches_enumeration(kind, each_search):
    x = design(kind, 8)
    y = data(x, 40)
    for penalty in (0.3, 2, 9):
        fit, kept, _ = check_against_brute_force(build(BestSubset, x, penalty=penalty), x, y, every_subset(8), penalty)
        np.testing.assert_array_equal(fit.tuning, kept.sum(axis=1))
        np.testing.assert_array_equal(fit.tuning, fit.df)
    check_against_brute_force(build(BestSubset, x, penalty=0), x, y, every_subset(8), 0)
    for size in range(9):
        fit, _, _ = check_against_brute_force(build(BestSubset, x, size=size), x, y, every_subset(8, size), 0)
        assert (fit.tuning == size).all()


@pytest.mark.parametrize("kind", ["mild", "tight", "duplicates", "wide"])
def test_branch_and_bound_matches_enumeration_at_13_columns(kind):
    x = design(kind, 13)
    family = build(BestSubset, x)
    assert isinstance(family.search, BranchingSearch)
    check_against_brute_force(family, x, data(x, 50), every_subset(13), 2)


@pytest.mark.parametrize(("p", "size"), [(20, None), (20, 7), (33, None), (33, 3)])
@pytest.mark.parametrize("kind", ["mild", "tight", "nearly_equal", "dummies"])
def test_the_two_branching_searches_agree(kind, p, size):
    x = design(kind, p)
    family = build(BestSubset, x, size=size)
    y = rotate(family, data(x, 3 if p > 20 else 40, amplitude=10))
    other = search_by_rotations(unit_columns(family.design), y, np.full(len(y), 2.0), size or -1)
    assert family.search.parts is not None
    fit, (estimate, df) = family.tune(y), family.fixed(y[:, None], other)
    np.testing.assert_allclose(fit.estimate, estimate[:, 0], rtol=0, atol=1e-7)
    np.testing.assert_array_equal(fit.df, df[:, 0])


@pytest.mark.parametrize("kind", ["identity", "mild", "duplicates"])
def test_a_huge_signal_does_not_swamp_the_choice_among_the_rest(kind, each_search):
    x = design(kind, 7)
    y = data(x, 30) + 1e10 * unit(x)[:, 0]
    models = every_subset(7)
    listed = [[column + 1 for column in model] for model in models]
    check_against_brute_force(build(BestSubset, x), x, y, models, 2, tolerance=1e-3)
    check_against_brute_force(build(Subsets, x, models=listed), x, y, models, 2, tolerance=1e-3)
    check_against_brute_force(build(NestedSubsets, x), x, y, [tuple(range(k)) for k in range(8)], 2, tolerance=1e-3)


@pytest.mark.parametrize("kind", ["identity", "tight", "duplicates"])
def test_oracles_have_the_least_risk(kind):
    x = design(kind, 7)
    cases = [
        (build(BestSubset, x, penalty=5), every_subset(7)),
        (build(BestSubset, x, size=3), [m for m in every_subset(7, 3) if np.linalg.matrix_rank(x[:, m]) == 3]),
        (build(NestedSubsets, x), [range(k) for k in range(8)]),
        (build(Subsets, x, models=MODELS), [{column - 1 for column in model} for model in MODELS]),
    ]
    for mean in np.random.default_rng(0).standard_normal((8, 7)) @ unit(x).T * 1.5:
        for family, models in cases:
            centre = rotate(family, mean)
            estimate, df = family.fixed(centre[None, None], family.oracle(centre, GAUSSIAN))
            risk = ((centre - estimate) ** 2).sum() + df.item()
            assert risk == pytest.approx(min(criterion(x, model, mean, 1) for model in models))


def test_small_awkward_designs_match_brute_force(each_search):
    rng = np.random.default_rng(0)
    for _ in range(60):
        n, p = rng.integers(1, 7), int(rng.integers(1, 6))
        x = rng.integers(-1, 2, (n, p)) * (rng.random(p) < 0.8) * 10.0 ** rng.integers(-150, 150, p)
        if not x.any():
            continue
        y, size = 2 * rng.standard_normal((5, n)), int(rng.integers(p + 1))
        models = [tuple(np.flatnonzero(rng.random(p) < 0.4)) for _ in range(rng.integers(1, 4))]
        listed = [[column + 1 for column in model] for model in models]
        check_against_brute_force(build(BestSubset, x), x, y, every_subset(p), 2)
        check_against_brute_force(build(BestSubset, x, size=size), x, y, every_subset(p, size), 0)
        check_against_brute_force(build(Subsets, x, models=listed), x, y, models, 2)
        check_against_brute_force(build(NestedSubsets, x), x, y, [tuple(range(k)) for k in range(p + 1)], 2)


@pytest.mark.parametrize("kind", ["orthogonal", "mild"])
@pytest.mark.parametrize(
    ("name", "p", "options"),
    [
        ("nested_subsets", 9, {}),
        ("subsets", 8, {"models": MODELS}),
        ("subsets", 25, {"models": MODELS}),
        ("best_subset", 6, {"penalty": 3}),
        ("best_subset", 6, {"size": 2}),
    ],
)
def test_the_speed_baselines_do_the_same_work(kind, name, p, options):
    x = design(kind, p)
    options = options | ({"models": [sorted(set(model)) for model in MODELS]} if "models" in options else {})
    family, y = build(family_class(name), x, **options), data(x, 50)
    basis, plain = PLAIN[name](x, len(x), **options)
    fit, (estimate, df) = family.tune(rotate(family, y)), plain(y @ basis)
    np.testing.assert_allclose(estimate @ basis.T, fit.estimate @ family.basis.T, atol=1e-9)
    np.testing.assert_array_equal(df, fit.df)


def test_hard_thresholding_needs_no_matrix_and_keeps_strictly_above():
    y = np.random.default_rng(0).standard_normal((2, 300_001)) * 2
    y[0, :2] = 2, -2
    fit = HardThreshold(Problem(y.shape[1]), penalty=4).tune(y)
    np.testing.assert_array_equal(fit.estimate, y * (np.abs(y) > 2))
    np.testing.assert_array_equal(fit.df, (np.abs(y) > 2).sum(axis=1))


@pytest.mark.parametrize("signal", [10, 2000, 1e6])
@pytest.mark.parametrize("n", [1, 5, 20])
def test_the_first_model_of_a_span_is_chosen_however_loud_the_signal(n, signal):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((n + 3, n)) @ rng.standard_normal((n, 40))
    models = [[], *(rng.permutation(40)[: n + 2] + 1 for _ in range(200))]
    family = build(Subsets, x, models=models)
    y = signal * np.linalg.svd(x)[0][:, :n].sum(axis=1) + rng.standard_normal((100, n + 3))
    np.testing.assert_array_equal(family.tune(rotate(family, y)).tuning, 2)


def test_ties_at_a_size_go_to_the_first_columns():
    y = np.array([[1.0, -1, 3, 1, 0], [0, 0, 0, 0, 0]])
    family = BestSubset(Problem(5), size=3)
    np.testing.assert_array_equal(family.kept(y, family.tune(y)), [[1, 1, 1, 0, 0]] * 2)


@pytest.mark.parametrize("kind", ["identity", "mild", "duplicates"])
@pytest.mark.parametrize(
    ("family", "p", "options"),
    [
        (NestedSubsets, 19, {}),
        (Subsets, 9, {"models": MODELS}),
        (BestSubset, 7, {}),
        (BestSubset, 17, {}),
        (BestSubset, 17, {"size": 6}),
    ],
)
def test_a_row_does_not_depend_on_its_batch(kind, family, p, options):
    x = design(kind, p)
    family = build(family, x, **options)
    y = rotate(family, data(x, 37))
    before, whole = y.copy(), family.tune(y)
    np.testing.assert_array_equal(y, before)
    for rows in (slice(0, 1), slice(5, 23), slice(36, 37)):
        for part, full in zip(family.tune(y[rows])[:3], whole[:3], strict=True):
            np.testing.assert_array_equal(part, full[rows])


def never_built():
    raise AssertionError("the design was built")


@pytest.mark.parametrize(
    ("family", "p", "options", "message"),
    [
        (BestSubset, 41, {}, "at most 40 correlated columns"),
        (BestSubset, 5, {"penalty": 2, "size": 1}, "not both"),
        (BestSubset, 5, {"size": 6}, "between 0 and the number of columns, 5"),
        (BestSubset, 5, {"penalty": -1}, "0 or more"),
        (HardThreshold, 5, {}, "Use best_subset"),
        (Subsets, 5, {}, "needs a list of models"),
        (Subsets, 5, {"models": [[1], [2, 6]]}, "Model 2 names column 6"),
        (Subsets, 5, {"models": [[0, 1]]}, "Model 1 names column 0"),
        (Subsets, 6000, {"models": [list(range(1, 6001))]}, "past the limit"),
    ],
)
def test_meaningless_problems_are_refused_before_any_work(family, p, options, message):
    with pytest.raises(ParameterError, match=message):
        family(Problem(10_000, design=Design(10_000, p, never_built, orthogonal=False)), **options)


def test_costs_do_not_build_the_design():
    problem = Problem(100, design=Design(100, 30, never_built, orthogonal=False))
    for family in (BestSubset(problem), BestSubset(problem, size=2), NestedSubsets(problem), Subsets(problem, MODELS)):
        assert 0 < family.gaussian_cost() <= family.cost() < 1
