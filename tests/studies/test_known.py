"""Every exact mean agrees with simulation, no bound is exceeded, and nothing unproved is claimed."""

import itertools

import numpy as np
import pytest

from sure_dist.errors import ParameterError
from sure_dist.studies.excess_optimism.schema import VARIABLES
from sure_dist.theory import nested_pair_bound, nested_window_bound, two_models_edf
from tests.simulate import simulate, theory

METHODS = [
    *({"family": name} for name in ("shrinkage", "james_stein", "least_squares", "soft_threshold", "garrote")),
    *({"family": name} for name in ("ridge", "heteroskedastic_shrinkage", "nearest_neighbors")),
    {"family": "shrinkage", "bootstrap": "perturbation", "bootstrap_scale": 0.6, "bootstrap_draws": 3},
    {"family": "james_stein", "bootstrap": "perturbation", "bootstrap_draws": 3},
    {"family": "shrinkage", "bootstrap_draws": 3},
    {"family": "least_squares", "bootstrap": "residual", "bootstrap_draws": 2},
]
SUBSETS = [
    *({"family": name} for name in ("hard_threshold", "nested_subsets", "best_subset")),
    *({"family": name, "penalty": value} for name in ("hard_threshold", "best_subset") for value in (0, 0.7, 6)),
    *({"family": "best_subset", "size": size} for size in (0, 1, 2, 4)),
    *({"family": "subsets", "models": models} for models in ([[2]], [[1], [2]], [[1, 2, 3], [1]], [[], [2], [2, 4]])),
    {"family": "subsets", "models": [[1, 2], [1, 3], [1, 4], [2, 1]]},
]
DATA = [
    {"n": 1, "signal": "constant", "amplitude": 1},
    {"n": 2, "signal": "weak_sparsity", "amplitude": 1},
    {"n": 4, "signal": "zero", "sigma": 3},
    {"n": 6, "signal": "strong_sparsity", "sigma": 0.2},
    {"n": 80, "signal": "weak_sparsity", "sigma": 2},
    {"n": 5, "signal": "constant", "amplitude": 1e4},
    {"n": 4, "signal": "constant", "amplitude": 1e-12},
    {"n": 7, "signal": "weak_sparsity", "sigma_ratio": 5},
    {"n": 7, "signal": "weak_sparsity", "noise": "laplace", "sigma": 1.5},
    {"n": 5, "signal": "zero", "noise": "laplace"},
    {"n": 12, "p": 4, "design": "orthogonal", "signal": "weak_sparsity", "amplitude": 2, "condition": 3},
    {"n": 9, "p": 5, "design": "orthogonal", "signal": "constant", "noise": "student_t", "noise_df": 9, "sigma": 3},
    {"n": 30, "p": 8, "design": "orthogonal", "signal": "strong_sparsity", "noise": "laplace"},
    {"n": 15, "p": 5, "design": "gaussian", "signal": "zero", "correlation": 0.7, "sigma": 0.5},
    {"n": 15, "p": 4, "design": "gaussian", "signal": "weak_sparsity", "correlation": -0.5, "sigma_ratio": 0.3},
    {"n": 3, "p": 6, "design": "gaussian", "signal": "strong_sparsity"},
    {"n": 3, "p": 6, "design": "gaussian", "signal": "zero"},
    *(
        {"design_file": x, "signal_file": y, "sigma": 0.7}
        for x in ("x.npy", "deficient.npy", "axes.npy")
        for y in ("mean.npy", "outside.npy")
    ),
    {"design_file": "rounded.npy", "signal": "zero"},
    {"design_file": "rounded.npy", "signal_file": "mean.npy"},
    {"design_file": "deficient.npy", "signal_file": "mean.npy", "noise": "laplace"},
    {"design_file": "axes.npy", "signal": "strong_sparsity", "noise": "laplace"},
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("known"), np.random.default_rng(0)
    x, mean = rng.standard_normal((9, 4)), rng.standard_normal(9)
    x[-1] = 0
    arrays = {
        "x": x,
        "deficient": np.column_stack([x[:, 0], -2 * x[:, 0], x[:, 1], x[:, 0] + x[:, 1], 0 * mean, x[:, 2]]),
        "rounded": np.column_stack([x[:, 0], x[:, 1], x[:, 0] + x[:, 1], x[:, 2]]).round(11),
        "axes": np.eye(9, 4) * [1, -2, 3, 4],
        "mean": mean,
        "outside": 3 * np.eye(9)[-1],
    }
    for name, values in arrays.items():
        np.save(folder / f"{name}.npy", values)
    return folder


@pytest.mark.parametrize("method", METHODS + SUBSETS, ids=lambda method: "-".join(map(str, method.values())))
def test_simulation_agrees_with_every_exact_mean_and_keeps_every_bound(method, folder):
    """Thousands of means are compared, so each is allowed 5 standard errors, or 3.5% of a standard deviation."""
    checked, count = 0, 20_000
    for data in DATA:
        try:
            known = theory(folder=folder, **method, **data)
        except ParameterError:
            continue
        values = simulate(count, folder=folder, **method, **data)
        assert known.exact.keys() | known.bound.keys() <= values.keys() <= VARIABLES.keys(), data
        for name, target in itertools.chain(known.exact.items(), known.bound.items()):
            # An event too rare to have been drawn can still move a mean by about 1/count.
            slack = 5 * values[name].std() / count**0.5 + 1e-9 * abs(target) + 20 / count * data.get("sigma", 1) ** 2
            assert values[name].mean() <= target + slack, (data, name)
            assert name not in known.exact or values[name].mean() >= known.exact[name] - slack, (data, name)
            checked += 1
    assert checked > 20


def test_shrinkage_has_the_bounds_of_the_paper_in_the_users_units():
    given = {"n": 10, "signal": "constant", "sigma": 3}
    tuned, stein = theory(family="shrinkage", **given), theory(family="james_stein", **given)
    assert (tuned.bound["edf"], tuned.bound["excess_optimism"]) == (2, 36)
    assert tuned.bound["loss"] == pytest.approx(tuned.exact["loss_oracle"] + 36)
    assert stein.bound["loss"] == pytest.approx(tuned.exact["loss_oracle"] + 18)
    assert "sure_min" not in stein.bound


@pytest.mark.parametrize("method", METHODS[:2] + METHODS[3:] + SUBSETS[:3])
def test_other_noise_leaves_only_what_needs_no_normality(method):
    known = theory(n=6, signal="weak_sparsity", noise="laplace", **method)
    pointwise = {"sure_min", "edf_stein", "error_stein", "edf_bootstrap", "error_bootstrap"}
    linear = method["family"] not in ("soft_threshold", "garrote")
    if method["family"] != "least_squares":
        assert set(known.exact) == ({"loss_oracle", "edf_fixed"} if linear else {"loss_oracle"})
        assert set(known.bound) <= (pointwise if linear else set())


@pytest.mark.parametrize("family", ["soft_threshold", "garrote"])
def test_the_oracle_threshold_has_no_exact_risk_where_columns_mix_other_noise(family, folder):
    def is_known(**data):
        return "loss_oracle" in theory(family=family, folder=folder, **data).exact

    mixing = {"n": 30, "p": 8, "design": "orthogonal"}
    assert not is_known(**mixing, signal="strong_sparsity", noise="laplace")
    assert is_known(**mixing, signal="strong_sparsity")
    assert is_known(design_file="axes.npy", signal="strong_sparsity", noise="laplace")


def test_search_bounds_need_models_that_fit_the_mean_alike():
    given = {"n": 20, "p": 5, "design": "gaussian"}
    for method in ({"family": "best_subset"}, {"family": "best_subset", "size": 2}, SUBSETS[-1]):
        assert "edf" in theory(signal="zero", **given, **method).bound
        assert "edf" not in theory(signal="constant", **given, **method).bound
    assert "edf" in theory(signal="strong_sparsity", **given, **SUBSETS[-1]).bound
    assert theory(family="best_subset", signal="zero", **given).bound["edf"] == pytest.approx(2.29 * 5, abs=0.01)


def test_theorem_1_needs_the_penalty_of_sure():
    given = {"family": "hard_threshold", "n": 10, "signal": "zero"}
    assert {"excess_risk", "sure_min"} <= theory(**given).bound.keys()
    assert not {"excess_risk", "loss", "test_error", "sure_min"} & theory(penalty=3, **given).bound.keys()


def test_nested_models_have_exact_values_without_signal_and_bounds_with_it():
    null = theory(family="nested_subsets", n=20, signal="zero")
    assert null.exact["edf"] == pytest.approx(1.594493, abs=1e-6)
    assert null.exact["edf"] < null.bound["edf"] < 10
    sparse = theory(family="nested_subsets", n=20, signal="strong_sparsity")
    assert "edf" in sparse.bound.keys() - sparse.exact.keys()


def test_long_chains_get_the_lesser_of_the_two_bounds():
    means = 4 / np.sqrt(np.arange(1, 301))
    least = min(nested_pair_bound(means), nested_window_bound(means))
    assert theory(family="nested_subsets", n=300, signal="weak_sparsity").bound["edf"] == pytest.approx(least)
    assert "edf" not in theory(family="nested_subsets", n=2001, signal="weak_sparsity").bound


def test_a_huge_mean_does_not_hide_a_small_one(tmp_path):
    np.save(tmp_path / "mean.npy", [1e12, 0.9, 0])
    known = theory(family="subsets", models=[[1], [1, 2]], signal_file="mean.npy", folder=tmp_path)
    assert known.exact["edf"] == pytest.approx(two_models_edf(0.9))
