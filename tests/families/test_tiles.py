"""Draws in tiles: their noise, and each family's scan against ``tune`` and ``fixed`` on the very same noise."""

from itertools import combinations

import numpy as np
import pytest
from scipy import stats

from sure_dist.families.base import Draws, Problem
from sure_dist.families.bootstrap import scanned_draws
from sure_dist.families.catalogue import family_class
from sure_dist.families.design import Design
from sure_dist.families.monte_carlo import trial
from sure_dist.families.resampling import gaussian_noise, resample, residual_noise
from sure_dist.families.tiles import FEW_DRAWS, TiledDraws
from sure_dist.numerics.keys import stream_key

KEY = stream_key("tiles test")
FOUR_ERRORS = 6e-5  # The chance of being four standard errors out.
X = np.random.default_rng(0).standard_normal((12, 6)).cumsum(axis=1)
X[:, 3] = X[:, 0]
DESIGN = Problem(12, design=Design.of(X))
MODELS = [[1], [2, 3], [1, 2, 3], [], [4], [2, 5, 6]]
HALVES = [[j for j in range(2, 260) if bit[j]] for bit in np.random.default_rng(0).random((9, 260)) < 0.5]
NEAR = [sorted(set(base) ^ {j, j + 64, 259 - j}) for base in (HALVES[0], range(2, 260)) for j in range(60, 70)]
FAMILIES = {
    "shrinkage, n = 1": ("shrinkage", Problem(1), {}),
    "james_stein": ("james_stein", DESIGN, {}),
    "least_squares": ("least_squares", DESIGN, {}),
    "ridge": ("ridge", DESIGN, {}),
    "equal eigenvalues": ("ridge", Problem(5, sigma=3.0), {}),
    "pooled eigenvalues": ("heteroskedastic_shrinkage", Problem(99, sigmas=np.geomspace(9, 1.5, 99)), {}),
    "nearest_neighbors": ("nearest_neighbors", DESIGN, {}),
    "nested_subsets": ("nested_subsets", DESIGN, {}),
    "hard_threshold": ("hard_threshold", Problem(17), {"penalty": 3}),
    "listed": ("subsets", Problem(9), {"models": MODELS}),
    "listed, long runs": ("subsets", Problem(44), {"models": [range(1, 19), [2, 19, 20], range(1, 41), range(21, 42)]}),
    "listed, correlated": ("subsets", DESIGN, {"models": MODELS[:5]}),
    "listed, in stretches": ("subsets", Problem(262), {"models": HALVES + NEAR}),
    "listed, every small model": ("subsets", Problem(9), {"models": list(combinations(range(2, 9), 3))}),
    "listed, three correlated": ("subsets", DESIGN, {"models": [[5], [2, 6], [2], [2, 5, 6], [5, 6], []]}),
    "listed, empty": ("subsets", Problem(3), {"models": [[]]}),
    "best_subset": ("best_subset", DESIGN, {}),
    "best pair": ("best_subset", DESIGN, {"size": 2}),
} | {f"largest {size}": ("best_subset", Problem(9), {"size": size}) for size in (0, 2, 7, 9)}


def noise_in_rows(noise, count, dimension, draws):
    """What the tiles hold, as centres × draws × d."""

    def coordinate(i):
        def scan(tiles):
            tiles.found[:] = tiles.noise[:, :, i, None]

        return Draws(*TiledDraws(scan, np.zeros((count, dimension)), np.zeros(count), np.ones(count), noise, draws)).edf

    return np.ascontiguousarray(np.stack([coordinate(i) for i in range(dimension)], axis=2))


@pytest.mark.parametrize(("count", "draws"), [(1, 1), (19, 7), (3, FEW_DRAWS + 3)])
@pytest.mark.parametrize("kind", ["gaussian", "residual"])
@pytest.mark.parametrize("case", FAMILIES)
def test_a_scan_gives_what_the_monte_carlo_step_does(case, kind, count, draws):
    name, problem, options = FAMILIES[case]
    family, rng = family_class(name)(problem, **options), np.random.default_rng(1)
    # Whole numbers make ties among resampled values common.
    centres = np.round(rng.standard_normal((count, family.dimension)) * np.linspace(2, 0.3, count)[:, None])
    pools = rng.integers(-2, 3, (count, problem.n)) * 1.0 if "largest" in case else rng.normal(size=(count, problem.n))
    variances, noise = np.full(count, 0.7), gaussian_noise(KEY, np.arange(count), 0.7, family.dimension)
    if kind == "residual":
        variances, noise = rng.uniform(0.5, 3, count), residual_noise(KEY, np.arange(count), pools, family.basis_rows)
    values, anchors = noise_in_rows(noise, count, family.dimension, draws), family.anchor(centres, variances)
    plain = trial(family, centres, values, variances, anchors)
    expected = np.reshape([plain.fit.tuning, plain.plain_term - plain.fixed_term, plain.fit.df], (3, count, draws))

    assert family.can_scan(centres).all()
    in_rows = family.scan_rows(centres, anchors, variances, values)
    for found in filter(None, (scanned_draws(family, centres, variances, noise, draws), in_rows)):
        np.testing.assert_allclose([*found], expected, rtol=1e-7, atol=1e-8)
        sums = np.sum([expected[1], expected[1] ** 2, expected[2]], axis=2)
        np.testing.assert_allclose(found.sums(), sums, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize(("count", "draws"), [(3001, 5), (400, FEW_DRAWS + 1), (2, 30_001)])
def test_gaussian_noise_is_independent_and_has_its_law(count, draws):
    noise = gaussian_noise(KEY, np.arange(count), 0.25, 3, gathered={0: 1.0, 2: 40.0})
    values = 2 * noise_in_rows(noise, count, 3, draws)
    assert len(np.unique(values)) == values.size
    units = np.stack([law.cdf(values[..., i]) for i, law in enumerate([stats.chi(1), stats.norm, stats.chi(40)])])
    for coordinate in units:
        assert stats.kstest(coordinate.ravel(), "uniform", method="asymp").pvalue > FOUR_ERRORS
    neighbors = np.reshape([units[:, :-1, :-1], units[:, 1:, :-1], units[:, :-1, 1:]], (9, -1))
    correlations = np.corrcoef(neighbors)[np.triu_indices(9, 1)]
    assert np.abs(correlations).max() * np.sqrt(neighbors.shape[1]) < stats.norm.isf(FOUR_ERRORS / 2 / 36)


@pytest.mark.parametrize("n", [1, 3, 37])
@pytest.mark.parametrize("draws", [11, 3001])
@pytest.mark.parametrize("tiled", [False, True])
def test_each_centre_picks_evenly_and_independently_from_its_own_pool(tiled, draws, n):
    count = 1 + 20_000 // draws
    pools, replications = np.arange(count * n, dtype=float).reshape(count, n), np.arange(count)
    if tiled:
        picks = noise_in_rows(residual_noise(KEY, replications, pools, None), count, n, draws).reshape(count, -1)
    else:
        picks = resample(KEY, replications, pools, draws * n, part=0)
    places = (picks - pools[:, :1]).astype(int).ravel()
    assert set(places) == set(range(n))
    for lag in (1, 16, draws * n) if n > 1 else ():
        pairs = places[: len(places) // (2 * lag) * 2 * lag].reshape(-1, 2, lag)
        cells = np.bincount((pairs[:, 0] * n + pairs[:, 1]).ravel(), minlength=n * n)
        assert stats.chisquare(cells).pvalue > FOUR_ERRORS


@pytest.mark.parametrize("dimension", [1, 4, 7])
def test_resampled_residuals_are_turned_into_the_basis(dimension):
    rng, replications = np.random.default_rng(2), np.arange(18)
    pools, basis = rng.standard_normal((18, 11)), rng.standard_normal((dimension, 11)).T
    picks = noise_in_rows(residual_noise(KEY, replications, pools, None), 18, 11, 5)
    turned = noise_in_rows(residual_noise(KEY, replications, pools, basis.T.copy()), 18, dimension, 5)
    np.testing.assert_allclose(turned, picks @ basis, atol=1e-12)


@pytest.mark.parametrize("draws", [1, FEW_DRAWS, FEW_DRAWS + 1, 2500])
def test_noise_depends_only_on_its_replication(draws):
    pools, some = np.random.default_rng(3).standard_normal((40, 30)), np.array([39, 0, 17])
    for make in (
        lambda rows: gaussian_noise(KEY, rows, 1.0, 30, gathered={1: 5.0}),
        lambda rows: residual_noise(KEY, rows, pools[rows], None),
    ):
        whole = noise_in_rows(make(np.arange(40)), 40, 30, draws)
        np.testing.assert_array_equal(noise_in_rows(make(some), 3, 30, draws), whole[some])
