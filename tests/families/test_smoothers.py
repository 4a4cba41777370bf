import numpy as np
import pytest

from sure_dist.errors import ParameterError
from sure_dist.families.smoothers import MAX_NEIGHBORS_N
from sure_dist.numerics.sampling import GAUSSIAN
from tests.families.linear_references import make_family, neighbor_hats
from tests.simulate import simulate

LATTICE = np.random.default_rng(0).integers(4, size=(23, 2)) * 1.0  # Full of ties, and of repeated rows.
SIGMAS = np.geomspace(0.7, 31, 23)
CASES = {
    "one observation": (np.zeros((1, 1)), {}),
    "by index": (np.arange(19.0)[:, None], {}),
    "by index, unequal variances": (np.arange(23.0)[:, None], {"sigmas": SIGMAS}),
    "by rows": (LATTICE, {"x": LATTICE}),
    "by decimal rows": (LATTICE, {"x": 0.1 * LATTICE + 17.3}),
    "by huge rows": (LATTICE, {"x": 1e200 * LATTICE}),
    "by rows, unequal variances": (LATTICE, {"x": LATTICE, "sigma": 0.7, "sigmas": SIGMAS}),
}


@pytest.mark.parametrize("case", CASES)
def test_nearest_neighbors_against_its_matrices(case):
    points, problem = CASES[case]
    n, hats = len(points), neighbor_hats(points)
    family, traces = make_family("nearest_neighbors", n, **problem), np.einsum("kii->k", hats)
    trend = np.cos(points.sum(axis=1) / 2)
    y = np.linspace(0, 8, 37)[:, None] * trend + np.random.default_rng(1).standard_normal((37, n))
    estimates = np.einsum("kij,rj->rki", hats, y)

    best = (((y[:, None] - estimates) ** 2).sum(axis=2) + 2 * traces).argmin(axis=1)
    fit = family.tune(y)
    assert len(set(best)) > 3 or n == 1
    np.testing.assert_array_equal(fit.tuning, best + 1)
    np.testing.assert_allclose(fit.estimate, estimates[np.arange(37), best], atol=1e-13)
    np.testing.assert_allclose(fit.df, traces[best])

    every, df = family.fixed(np.tile(y, (n, 1, 1)), np.arange(n))
    np.testing.assert_allclose(every, estimates.transpose(1, 0, 2), atol=1e-13)
    np.testing.assert_allclose(df[:, 0], traces)

    risks = ((hats @ trend - trend) ** 2).sum(axis=1) + (hats**2).sum(axis=(1, 2))
    assert family.oracle(trend, GAUSSIAN) == [risks.argmin()]


def test_a_large_level_changes_nothing():
    family, y = make_family("nearest_neighbors", 30), np.random.default_rng(2).integers(-200, 200, (50, 30)) / 64
    np.testing.assert_array_equal(family.tune(y + 2.0**40).tuning, family.tune(y).tuning)


def test_n_past_the_limit_is_refused():
    with pytest.raises(ParameterError, match="at most 10,000") as error:
        simulate(1, family="nearest_neighbors", n=MAX_NEIGHBORS_N + 1, signal="zero")
    assert {"family", "n"} <= set(error.value.keys)
