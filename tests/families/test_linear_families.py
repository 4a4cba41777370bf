"""What holds for every family whose estimate is linear at a fixed s."""

from pathlib import Path

import numpy as np
import pytest
from scipy.stats import sem

from sure_dist.families.catalogue import family_class
from sure_dist.inputs.files import Files
from sure_dist.studies.catalogue import load_study
from sure_dist.studies.excess_optimism.model import Model
from sure_dist.studies.excess_optimism.simulation import Replications
from tests.families.linear_references import make_family
from tests.simulate import assert_mean, make_cell, simulate

DESIGN = {"design": "gaussian", "correlation": 0.8}
CELLS = {
    "shrinkage": {"family": "shrinkage", "n": 9},
    "shrinkage, design": {"family": "shrinkage", "n": 14, "p": 5, "sigma_ratio": 3} | DESIGN,
    "james_stein, wide": {"family": "james_stein", "n": 6, "p": 11} | DESIGN,
    "least_squares": {"family": "least_squares", "n": 9, "p": 3} | DESIGN,
    "ridge": {"family": "ridge", "n": 14, "p": 6} | DESIGN,
    "ridge, wide": {"family": "ridge", "n": 7, "p": 12, "sigma_ratio": 2} | DESIGN,
    "heteroskedastic": {"family": "heteroskedastic_shrinkage", "n": 11, "sigma_ratio": 8},
    "heteroskedastic, pooled": {"family": "heteroskedastic_shrinkage", "n": 71, "sigma_ratio": 2},
    "neighbors": {"family": "nearest_neighbors", "n": 13},
    "neighbors, design": {"family": "nearest_neighbors", "n": 13, "p": 2, "sigma_ratio": 2} | DESIGN,
}
SIGNAL = {"signal": "weak_sparsity", "amplitude": 2.0, "sigma": 1.5}
IN_SQUARED_UNITS = ("sure_min", "train_error", "test_error", "loss", "excess", "error")


@pytest.mark.parametrize("noise", ["gaussian", "laplace"])
@pytest.mark.parametrize("cell", CELLS)
def test_the_estimates_of_edf_agree_and_bound_the_excess_risk(cell, noise):
    values = simulate(150_000, noise=noise, **CELLS[cell], **SIGNAL)
    assert_mean(values["edf_plain"] - values["edf"], 0, sees=0.1)
    assert_mean(values["edf_observed"] - values["edf"], 0, sees=0.2)
    if CELLS[cell]["family"] not in ("james_stein", "least_squares"):
        assert values["edf"].mean() > 0.3
        # Theorem 1.
        room = values["excess_optimism"] - values["excess_risk"]
        assert room.mean() > 4 * sem(room)


@pytest.mark.parametrize("bootstrap", ["parametric", "perturbation", "residual"])
@pytest.mark.parametrize("cell", CELLS)
def test_scaling_the_data_scales_the_errors_and_nothing_else(cell, bootstrap):
    given, factor = CELLS[cell] | {"bootstrap": bootstrap, "bootstrap_draws": 7, "signal": "weak_sparsity"}, 1e-7
    found = []
    for sigma in (1.0, factor):
        study = load_study("excess_optimism", Files(Path()))
        full = make_cell(study, sigma=sigma, amplitude=2 * sigma, **given)
        model = Model(full, read=np.load)
        # One label gives both the same noise, which two cells of a job would not have.
        found.append(Replications(full, model, family_class(full["family"])(model.problem), "shared")(0, 50).values)
    for name, values in found[0].items():
        scale = factor**2 if name.startswith(IN_SQUARED_UNITS) else 1
        if name == "tuning" and given["family"] == "heteroskedastic_shrinkage":
            scale = factor**-2
        np.testing.assert_allclose(found[1][name] / scale, values, rtol=1e-6, atol=1e-6, err_msg=name)


@pytest.mark.parametrize(
    "more",
    [
        {"bootstrap_draws": 5},
        {"bootstrap_draws": 21, "bootstrap": "perturbation", "noise": "student_t"},
        {"bootstrap_draws": 3, "bootstrap": "residual"},
        {"bootstrap_draws": 3001, "bootstrap": "residual", "noise": "laplace"},
    ],
    ids=str,
)
@pytest.mark.parametrize("cell", CELLS)
def test_values_do_not_depend_on_the_batch(cell, more):
    given = CELLS[cell] | SIGNAL | more
    whole = simulate(37, **given)
    for start, count in [(0, 1), (5, 19), (36, 1)]:
        for name, values in simulate(count, start=start, **given).items():
            np.testing.assert_array_equal(values, whole[name][start : start + count], err_msg=name)


@pytest.mark.parametrize(
    ("name", "problem"),
    [
        ("shrinkage", {}),
        ("james_stein", {}),
        ("least_squares", {}),
        ("ridge", {"x": np.random.default_rng(0).standard_normal((8, 11)) * np.geomspace(1, 100, 11)}),
        ("heteroskedastic_shrinkage", {"sigmas": np.geomspace(0.3, 9, 8)}),
    ],
)
def test_stein_is_the_divergence_less_the_naive_df(name, problem):
    family, step = make_family(name, 8, **problem), 1e-5
    y = np.random.default_rng(1).standard_normal((60, 8)) * np.geomspace(0.4, 4, 60)[:, None]
    fit = family.tune(y)
    changes = [
        (family.tune(y + nudge).estimate - family.tune(y - nudge).estimate) @ nudge for nudge in step * np.eye(8)
    ]
    np.testing.assert_allclose(family.stein(y, fit), sum(changes) / (2 * step**2) - fit.df, atol=1e-5)
    assert name == "least_squares" or 5 < np.count_nonzero(family.stein(y, fit)) < 60
