"""The data that a replication sees, and what holds for every family whatever its size."""

import tracemalloc

import numpy as np
import pytest

from sure_dist.families.catalogue import FAMILIES
from sure_dist.inputs.files import Files
from sure_dist.studies.catalogue import load_study
from tests.simulate import make_cell, simulate


@pytest.mark.parametrize("noise", ["gaussian", "student_t"])
@pytest.mark.parametrize("signal", [{"signal": "constant"}, {"signal_file": "means.npy"}], ids=str)
@pytest.mark.parametrize(("n", "p"), [(11, 4), (5, 4), (4, 7)])
def test_every_family_sees_the_same_data_in_its_own_coordinates(tmp_path, n, p, signal, noise):
    np.save(tmp_path / "means.npy", np.arange(n) ** 2.0)
    study, replications, seen = load_study("excess_optimism", Files(tmp_path)), np.arange(9), []
    for name in ("nearest_neighbors", "shrinkage", "ridge", "nested_subsets"):
        cell = make_cell(study, family=name, n=n, p=p, design="gaussian", noise=noise, sigma_ratio=3, **signal)
        source = study.simulation(cell, seed=0).source
        basis = np.eye(n) if source.family.basis is None else source.family.basis
        inside, outside = source.sample(replications)
        estimate = np.random.default_rng(0).standard_normal(inside.shape)
        seen.append(data := source.residuals(replications, estimate) + estimate @ basis.T)
        np.testing.assert_allclose(data, seen[0], atol=1e-10)
        np.testing.assert_allclose(data @ basis, source.centre + inside, atol=1e-10)
        np.testing.assert_allclose(((data - data @ basis @ basis.T) ** 2).sum(axis=1), outside, atol=1e-10)


@pytest.mark.parametrize("bootstrap", ["perturbation", "residual"])
@pytest.mark.parametrize("family", FAMILIES)
def test_values_do_not_depend_on_the_cut_on_either_side_of_each_change_of_method(family, bootstrap):
    options = {"subsets": {"models": [[1], [1, 2]]}, "heteroskedastic_shrinkage": {"sigma_ratio": 5}}.get(family, {})
    long = [] if family == "nearest_neighbors" else [(1025, 2), (4097, 2)]
    sizes = [(2, 1), (7, 128), (9, 129), (65, 128), (260, 33), *long]
    for n, draws in sizes:
        given = {"n": n, "bootstrap_draws": draws, "bootstrap": bootstrap, "signal": "weak_sparsity"} | options
        whole = simulate(35, family=family, **given)
        assert np.isfinite(whole["edf_bootstrap"]).all()
        for start, count in [(3, 1), (15, 18)]:
            for name, values in simulate(count, start=start, family=family, **given).items():
                np.testing.assert_array_equal(values, whole[name][start : start + count], err_msg=f"{name}, {given}")


def test_memory_does_not_grow_with_replications_times_the_columns_of_a_wide_design():
    given = {"family": "nested_subsets", "n": 3, "p": 50_000, "design": "gaussian", "signal": "strong_sparsity"}
    simulate(1, **given)
    tracemalloc.start()
    simulate(4000, **given)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4000 * 50_000 / 4


@pytest.mark.parametrize(
    ("family", "draws", "grain"),
    [("nearest_neighbors", 0, 16), ("nearest_neighbors", 19, 16), ("nearest_neighbors", 500, 1), ("shrinkage", 19, 1)],
)
def test_slow_replications_that_share_lanes_are_not_cut_apart(tmp_path, family, draws, grain):
    study = load_study("excess_optimism", Files(tmp_path))
    assert study.grain_of(make_cell(study, family=family, n=5000, signal="zero", bootstrap_draws=draws)) == grain
