"""``estimate`` against plain least squares, enumeration and a bootstrap written out in full."""

import itertools
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sure_dist.errors import InputError
from sure_dist.estimation import estimate
from sure_dist.families.catalogue import FAMILIES
from tests.simulate import assert_mean

DIABETES = pd.read_csv(Path(__file__).with_name("diabetes.csv"), comment="#")
FEW = {"draws": 20}


def sample(seed, n=40, p=5):
    rng = np.random.default_rng(seed)
    x = (rng.standard_normal((n, p)) + rng.standard_normal((n, 1)) + 3) * np.geomspace(0.1, 30, p)
    return 7 + x @ (rng.standard_normal(p) / x.std(axis=0) / 2) + 1.5 * rng.standard_normal(n), x


def hat(x, columns, intercept=True):
    design = np.column_stack([np.ones((len(x), int(intercept))), x[:, list(columns)]])
    return design @ np.linalg.pinv(design)


def cp(y, matrix, sigma):
    return np.sum((y - matrix @ y) ** 2) + 2 * sigma**2 * np.trace(matrix)


def all_subsets(p):
    return [subset for size in range(p + 1) for subset in itertools.combinations(range(p), size)]


def test_the_best_subset_of_the_diabetes_data_is_the_one_that_enumeration_finds():
    result = estimate(DIABETES, "best_subset", response="target")
    y, x = DIABETES["target"].to_numpy(float), DIABETES.drop(columns="target")

    def rss(subset):
        design = np.column_stack([np.ones(442), x.to_numpy()[:, list(subset)]])
        return np.linalg.lstsq(design, y)[1][0]

    variance = rss(range(10)) / 431
    values = {subset: rss(subset) + 2 * variance * (len(subset) + 1) for subset in all_subsets(10)}
    best = min(values, key=values.get)
    assert result.selected == list(x.columns[list(best)]) == ["sex", "bmi", "bp", "s1", "s2", "s5"]
    assert (result.sigma**2, result.sure_min, result.df_naive) == pytest.approx((variance, values[best], 7))
    assert result.error_corrected == pytest.approx(result.sure_min + 2 * variance * result.edf)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    ("family", "options", "candidates"),
    [
        ("best_subset", {}, all_subsets(5)),
        ("best_subset", {"size": 2}, list(itertools.combinations(range(5), 2))),
        ("nested_subsets", {}, [range(size) for size in range(6)]),
        ("subsets", {"models": [["x1", "X5"], [2], [], [3, "x4"]]}, [(0, 4), (1,), (), (2, 3)]),
    ],
)
def test_subsets_match_enumeration(family, options, candidates, intercept, seed):
    y, x = sample(seed)
    result = estimate(y, family, x, 1.5, intercept=intercept, **options, **FEW)
    best = min(candidates, key=lambda subset: cp(y, hat(x, subset, intercept), 1.5))
    assert result.selected == [f"x{j + 1}" for j in best]
    assert result.sure_min == pytest.approx(cp(y, hat(x, best, intercept), 1.5))
    assert result.fitted == pytest.approx(hat(x, best, intercept) @ y)
    assert result.fitted == pytest.approx((result.intercept or 0) + x @ list(result.coefficients.values()))


@pytest.mark.parametrize("standardize", [None, False])
@pytest.mark.parametrize("shape", [(40, 5), (12, 30)])
def test_ridge_is_the_minimum_of_sure_with_a_free_intercept(shape, standardize):
    y, x = sample(1, *shape)
    result = estimate(y, "ridge", x, 1.5, standardize=standardize, **FEW)
    design = np.column_stack([np.ones(len(y)), x])
    penalties = np.diag([0, *(x.var(axis=0) if standardize is None else np.ones(shape[1]))])

    def solver(s):
        return np.linalg.solve(design.T @ design + s * penalties, design.T)

    assert [result.intercept, *result.coefficients.values()] == pytest.approx(solver(result.tuning) @ y, rel=1e-5)
    assert result.sure_min == pytest.approx(cp(y, design @ solver(result.tuning), 1.5))
    assert result.sure_min <= min(cp(y, design @ solver(s), 1.5) for s in np.geomspace(1e-2, 1e7, 200)) + 1e-6


def test_shrinkage_on_a_design_moves_towards_the_mean_and_takes_steins_correction():
    y, x = sample(2)
    result = estimate(y, "shrinkage", x, 1.5)
    explained = hat(x, range(5)) @ y - y.mean()
    share = 5 * 1.5**2 / (explained @ explained)
    assert result.fitted == pytest.approx(y.mean() + (1 - share) * explained)
    assert (result.df_naive, result.edf) == pytest.approx((1 + 5 * (1 - share), 2 * share))
    assert (result.method, result.edf_mc_se) == ("stein", 0)


def test_standard_errors_weight_a_regression():
    y, x = sample(3)
    se = np.geomspace(0.5, 4, len(y))
    result = estimate(y, "least_squares", x, se=se)
    design = np.column_stack([np.ones(len(y)), x])
    solution, (rss,), *_ = np.linalg.lstsq(design / se[:, None], y / se)
    assert [result.intercept, *result.coefficients.values()] == pytest.approx(solution)
    assert result.fitted == pytest.approx(design @ solution)
    assert (result.sure_min, result.sigma, result.edf) == pytest.approx((rss + 12, 1, 0))


def test_standard_errors_set_each_means_shrinkage():
    rng, se = np.random.default_rng(4), np.geomspace(0.5, 4, 30)
    y = 2 * rng.standard_normal(30) + se * rng.standard_normal(30)
    result = estimate(y, "heteroskedastic_shrinkage", se=se, **FEW)
    shares = 1 / (1 + se**2 * result.tuning)
    assert result.fitted == pytest.approx(shares * y)
    assert result.sure_min == pytest.approx(np.sum(((1 - shares) * y / se) ** 2) + 2 * shares.sum())


def test_soft_thresholding_is_in_the_users_units_and_counts_rows_from_one():
    y = np.array([0.5, np.nan, -9, 0.2, 12, -1, 0.7])
    result = estimate(y, "soft_threshold", sigma=2, **FEW)
    assert (result.tuning, result.selected, result.rows_dropped) == (1, [3, 5], 1)
    np.testing.assert_allclose(result.fitted, [0, np.nan, -8, 0, 11, 0, 0])
    assert result.sure_min == pytest.approx(0.25 + 0.04 + 0.49 + 3 + 2 * 4 * 2)


@pytest.mark.parametrize(("method", "share"), [("bootstrap", 1), ("perturbation", 0.1)])
def test_the_bootstrap_agrees_with_one_written_out_in_full(method, share):
    y, x = sample(5, n=20, p=4)
    result = estimate(y, "best_subset", x, 1.5, method=method, draws=200_000)
    noise = 1.5 * share**0.5 * np.random.default_rng(0).standard_normal((200_000, 20))
    data = noise + (result.fitted if method == "bootstrap" else y)
    matrices = [hat(x, subset) for subset in all_subsets(4)]
    values = [np.sum((data - data @ matrix) ** 2, axis=1) + 2 * 1.5**2 * np.trace(matrix) for matrix in matrices]
    terms = [np.vecdot(data @ matrix - y.mean(), noise) / (share * 1.5**2) - np.trace(matrix) for matrix in matrices]
    terms = np.choose(np.argmin(values, axis=0), terms) - terms[-1]
    se = np.hypot(result.edf_mc_se, terms.std() / len(terms) ** 0.5)
    assert 4 * se < 0.15 * terms.mean()
    assert abs(result.edf - terms.mean()) < 4 * se


@pytest.mark.parametrize(
    ("family", "mean", "edf"),
    [
        ("nested_subsets", 4 / np.sqrt(np.arange(1, 101)), 6.45),  # The parametric bootstrap finds 41%.
        ("soft_threshold", np.zeros(5000), 7.29),  # Perturbation by a tenth of σ² finds 180%.
    ],
)
def test_the_default_correction_finds_the_optimism_on_average(family, mean, edf):
    """The true values are from independent simulations."""
    data = mean + np.random.default_rng(0).standard_normal((600, len(mean)))
    found = [estimate(y, family, sigma=1, seed=seed, **FEW).edf for seed, y in enumerate(data)]
    assert_mean(found, edf, sees=0.3 * edf)


@pytest.mark.parametrize("step", [0.25, 0.5])
def test_rounding_the_data_leaves_the_correction_of_hard_thresholding_near_its_exact_value(step):
    """Each null mean adds 2tφ(t) at t = √2. Noise that did not bridge the steps would give 75% and 150% of that."""
    y = step * np.round(np.random.default_rng(0).standard_normal(20_000) / step)
    assert estimate(y, "hard_threshold", sigma=1, draws=200).edf == pytest.approx(0.41511 * len(y), rel=0.1)


def test_the_monte_carlo_error_is_the_spread_over_seeds():
    y, x = sample(6)
    results = [estimate(y, "ridge", x, draws=200, seed=seed) for seed in range(200)]
    ratio = np.std([result.edf for result in results]) / np.mean([result.edf_mc_se for result in results])
    assert abs(ratio - 1) < 4 / (2 * 200) ** 0.5
    assert estimate(y, "ridge", x, draws=200, seed=7).edf == results[7].edf


@pytest.mark.parametrize("family", ["shrinkage", "ridge", "best_subset", "nested_subsets"])
def test_units_and_origins_change_nothing(family):
    y, x = sample(7)
    plain, moved = estimate(y, family, x, **FEW), estimate(1e3 * y + 1e8, family, x * np.geomspace(1e-6, 1e6, 5), **FEW)
    assert (moved.sure_min / 1e6, moved.df_naive) == pytest.approx((plain.sure_min, plain.df_naive))
    assert (moved.fitted - 1e8) / 1e3 == pytest.approx(plain.fitted)


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_has_its_method_and_a_curve_that_bottoms_out_at_its_fit(family):
    y, x = sample(8)
    options = {"x": x} if "subset" in family or family in ("ridge", "least_squares") else {"sigma": 1.5}
    options |= {"models": [[1], [2, 3], [1, 2, 3, 4]]} if family == "subsets" else {}
    result = estimate(y - y.mean(), family, **options, **FEW)
    exact = family in ("shrinkage", "james_stein", "least_squares")
    assert result.method == ("stein" if exact else "perturbation")
    if not exact:
        with pytest.raises(InputError, match="misses the jumps"):
            estimate(y, family, **options, method="stein")
    curve = result.curve()
    assert curve.chosen == result.tuning
    assert np.interp(result.tuning, curve.s, curve.sure) == pytest.approx(result.sure_min, rel=1e-3)
    assert (curve.sure.min() == pytest.approx(result.sure_min)) == (family not in ("james_stein", "least_squares"))
    assert result.plot().axes[0].lines[2].get_ydata()[0] == result.error_corrected


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("family", ["shrinkage", "least_squares", "nested_subsets"])
def test_a_figure_survives_a_signal_that_dwarfs_the_noise(family):
    y, x = sample(8)
    assert estimate(1e10 * y, family, x, 1, **FEW).plot().axes[0].lines


def test_the_curve_shows_both_local_minima():
    se = np.repeat([1.0, 100.0], 20)
    result = estimate(se * np.repeat([2.1, 1.05], 20), "heteroskedastic_shrinkage", se=se, **FEW)
    s, sure, *_ = result.curve()
    shares = 1 / (1 + s[:, None] * se**2)
    assert sure == pytest.approx(((1 - shares) ** 2 * np.repeat([2.1, 1.05], 20) ** 2 + 2 * shares).sum(axis=1))
    assert np.count_nonzero((sure[1:-1] < sure[:-2]) & (sure[1:-1] < sure[2:])) == 2


def test_neighbours_ignore_the_origin_and_the_units_of_each_predictor():
    y, x = sample(10, p=2)
    found = estimate(y, "nearest_neighbors", x + np.array([2000, 0]), 1.5, **FEW)
    scaled = x / x.std(axis=0)
    nearest = np.argsort(((scaled[:, None] - scaled) ** 2).sum(axis=-1))
    fits = [y[nearest[:, :k]].mean(axis=1) for k in range(1, 41)]
    sure = [np.sum((y - fit) ** 2) + 2 * 1.5**2 * 40 / k for k, fit in enumerate(fits, 1)]
    assert found.sure_min == pytest.approx(min(sure))


@pytest.mark.parametrize("half", [150, 50_000])
def test_a_close_up_on_a_log_scale_has_ticks_to_read(half):
    axes = estimate(np.repeat([0, 1.7], half), "james_stein", sigma=1).plot().axes[1]
    low, high = axes.get_xlim()
    assert sum(low <= tick <= high for tick in axes.get_xticks()) >= 2


@pytest.mark.parametrize(("shrink", "wrong"), [("np.sign(y) * s", False), ("0", True)])
def test_a_users_df_that_misses_the_jumps_is_pointed_out(tmp_path, shrink, wrong):
    (tmp_path / "own.py").write_text(
        "import numpy as np\n"
        "class Threshold:\n"
        "    s_grid = [1, 1.5, 2]\n"
        f"    def estimate(self, y, s): return (y - {shrink}) * (abs(y) > s)\n"
        "    def df(self, y, s): return (abs(y) > s).sum(axis=-1)\n"
    )
    y = np.repeat([0, 50], [90, 10]) + np.random.default_rng(0).standard_normal(100)
    result = estimate(y, f"{tmp_path}/own.py:Threshold", sigma=1, **FEW)
    assert any("too low at a fixed s" in note for note in result.notes) == wrong
    # Each of the 90 nulls adds 2tφ(t), at least 0.2, to the edf of the hard rule.
    assert (result.edf > 15) == wrong


def test_a_users_family_gets_the_predictors(tmp_path):
    (tmp_path / "own.py").write_text(
        "import numpy as np\n"
        "class Damped:\n"
        "    s_range = (0, np.inf)\n"
        "    def __init__(self, x):\n"
        "        self.hat = x @ np.linalg.pinv(x)\n"
        "    def estimate(self, y, s):\n"
        "        return y @ self.hat / (1 + s)\n"
        "    def df(self, y, s):\n"
        "        return np.trace(self.hat) / (1 + s)\n"
    )
    y, x = sample(9)
    own = estimate(pd.DataFrame(x).assign(y=y), f"{tmp_path}/own.py:Damped", sigma=9, response="y", **FEW)
    built_in = estimate(y, "shrinkage", x, 9, intercept=False)
    assert (own.tuning, own.sure_min) == pytest.approx((built_in.tuning, built_in.sure_min), rel=1e-5)
    assert own.curve().sure.min() == pytest.approx(own.sure_min)
    assert own.method == "perturbation"


def test_an_estimate_with_predictors_can_be_pickled():
    rng = np.random.default_rng(0)
    found = estimate(rng.normal(size=30), family="ridge", x=rng.normal(size=(30, 4)), sigma=1.0, draws=10)
    assert str(pickle.loads(pickle.dumps(found))) == str(found)
