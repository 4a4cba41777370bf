import numba
import numpy as np
import pytest
from scipy import special, stats

from sure_dist.families.base import Draws, Problem
from sure_dist.families.bootstrap import gaussian_bootstrap, gaussian_draws, scanned_draws
from sure_dist.families.control import LinearRule
from sure_dist.families.monte_carlo import controlled, trial
from sure_dist.families.resampling import gaussian_noise, residual_noise
from sure_dist.families.threshold import Garrote, SoftThreshold, sparse
from sure_dist.families.threshold.short import LONGEST_SORTED
from sure_dist.families.threshold.stopping import FAILURE, plan_pauses, safe_gap
from sure_dist.families.tiles import TiledDraws
from sure_dist.numerics.keys import stream_key
from sure_dist.numerics.lanes import WIDTH, lane_numbers, store
from sure_dist.numerics.sampling import GAUSSIAN
from sure_dist.numerics.streams import normal_pair, open_stream, uniform

KEY = stream_key("threshold shortcut")


def centre_of(n, count, height):
    centre, rng = np.zeros(n), np.random.default_rng(n)
    centre[rng.permutation(n)[:count]] = height * rng.exponential(size=count) * rng.choice([-1, 1], count)
    return centre


@numba.njit
def random_numbers(key, first_draw, others, nulls):
    """The normals and uniforms of sixteen draws, as a scan that never stops would take them."""
    normals, units = np.empty((others + 1, WIDTH)), np.empty((nulls, WIDTH))
    stream = open_stream(key, 0, 0, lane_numbers() + first_draw)
    for line in range(0, others, 2):
        first, second, stream = normal_pair(stream)
        store(normals, line * WIDTH, first)
        store(normals, (line + 1) * WIDTH, second)
    for line in range(nulls):
        unit, stream = uniform(stream)
        store(units, line * WIDTH, unit)
    return normals[:others], units


def noise_in_rows(noise, count, n, draws):
    """What the tiles hold, as centres × draws × n."""
    values = []

    def keep(tiles):
        tiles.found[:] = (len(values) + np.arange(tiles.found[:, :, 0].size)).reshape(*tiles.found.shape[:2], 1, WIDTH)
        values.extend(tiles.noise.transpose(0, 1, 3, 2).copy().reshape(-1, n))

    places = Draws(*TiledDraws(keep, np.zeros((count, n)), np.zeros(count), np.ones(count), noise, draws)).edf
    return np.ascontiguousarray(np.array(values)[places.astype(int)])


def full_scan(family, centre, variance, draws):
    """The plain Monte Carlo step on the shortcut's own random numbers, with every null drawn."""
    n, nulls, means, noise = len(centre), np.count_nonzero(centre == 0), centre, []
    if not isinstance(family, Garrote) and sparse.is_sparse(centre[None], draws)[0]:
        means = np.append(centre[centre != 0], np.zeros(nulls))
        for at in range(0, draws, WIDTH):
            normals, units = random_numbers(KEY, at, n - nulls, nulls)
            depths = np.cumsum(-np.log(units) / np.arange(nulls, 0, -1)[:, None], axis=0)
            noise.append(np.vstack([normals, -special.ndtri(-np.expm1(-depths) / 2)]).T)
    elif n <= LONGEST_SORTED:
        noise = noise_in_rows(gaussian_noise(KEY, np.arange(1), 1.0, n), 1, n, draws)[0]
    else:
        noise = [GAUSSIAN.draw(KEY, np.arange(1), n, part) for part in range(draws)]
    variances = np.array([variance])
    anchor = family.anchor(centre[None], variances)
    found = trial(family, means[None], np.sqrt(variance) * np.vstack(noise)[None, :draws], variances, anchor)
    return found.fit.tuning, found.edf, found.fit.df


def draw(family, centre, variance, draws):
    assert family.which_shortcut(centre[None], draws)[0]
    return [values[0] for values in family.shortcut(centre[None], variance, KEY, np.arange(1), draws)]


CASES = [
    (SoftThreshold, 1, 0, 0, 1.0),
    (SoftThreshold, 1, 1, 2, 1.0),
    (SoftThreshold, 10, 3, 2, 1.0),
    (SoftThreshold, 79, 79, 3, 0.1),
    (SoftThreshold, 113, 0, 0, 1.0),
    (SoftThreshold, 172, 44, 1, 2.5),
    (SoftThreshold, 192, 0, 0, 1.0),
    (SoftThreshold, 316, 55, 0.6, 1.0),
    (SoftThreshold, 500, 339, 4, 1.0),
    (SoftThreshold, 555, 555, 2, 1.0),
    (SoftThreshold, 2507, 2000, 1, 1.0),
    (SoftThreshold, 1257, 30, 1, 0.3),
    (SoftThreshold, 1257, 30, 1, 1.7),
    (SoftThreshold, 2000, 500, 5, 1.0),
    (SoftThreshold, 5000, 0, 0, 1.0),
    (SoftThreshold, 5000, 90, 0.7, 1.0),
    (Garrote, 1, 0, 0, 1.0),
    (Garrote, 21, 21, 2, 0.1),
    (Garrote, 316, 20, 2, 1.0),
    (Garrote, 1051, 20, 2, 0.5),
]


@pytest.mark.parametrize(
    ("kind", "n", "count", "height", "variance"),
    [*CASES, (SoftThreshold, 1000, 5, 1e6, 1.0), (SoftThreshold, 40_000, 3000, 4, 1.0)],
)
def test_the_shortcut_equals_a_full_scan_of_the_same_numbers(kind, n, count, height, variance):
    family, centre, draws = kind(Problem(n, sigma=3.0)), centre_of(n, count, height), 5 + min(2000, 10**6 // n)
    found, expected = draw(family, centre, variance, draws), full_scan(family, centre, variance, draws)
    for ours, plain, tolerance in zip(found, expected, (1e-11, 1e-8 * (1 + height), 1e-11), strict=True):
        np.testing.assert_allclose(ours, plain, rtol=0, atol=tolerance)


@pytest.mark.parametrize(("kind", "n", "count", "height", "variance"), CASES)
def test_the_shortcut_matches_plain_draws_in_distribution(kind, n, count, height, variance):
    """A distance of 0.035 between the distribution functions would fail."""
    family, centre = kind(Problem(n)), centre_of(n, count, height)
    plain = gaussian_draws(family, centre[None], variance, stream_key("plain"), np.arange(1), 6000)
    for ours, expected in zip(draw(family, centre, variance, 20_000), plain, strict=True):
        assert stats.ks_2samp(ours.round(8), expected[0].round(8), method="asymp").pvalue > 1e-4


@pytest.mark.parametrize("kind", [SoftThreshold, Garrote])
@pytest.mark.parametrize(("n", "count", "draws"), [(1, 3, 2), (3, 19, 10), (38, 2, 70)])
def test_resampled_residuals_get_only_the_centre_as_a_control_variate(kind, n, count, draws):
    family, rng = kind(Problem(n, sigma=3.0)), np.random.default_rng(0)
    centres, pools, variances = rng.normal(size=(count, n)), rng.normal(size=(count, n)), rng.uniform(0.5, 3, count)
    noise = residual_noise(KEY, np.arange(count), pools, None)
    values = noise_in_rows(noise, count, n, draws)
    plain = trial(family, centres, values, variances, np.zeros(count))
    controls = np.einsum("ci,cdi,c->cd", centres, values, 1 / variances).ravel()
    expected = np.reshape([plain.fit.tuning, plain.plain_term - controls, plain.fit.df], (3, count, draws))
    np.testing.assert_allclose([*scanned_draws(family, centres, variances, noise, draws)], expected, atol=1e-11)
    found = controlled(family, centres, values, variances, LinearRule(centres, 0 * centres))
    np.testing.assert_allclose(np.reshape(found, expected.shape), expected, atol=1e-11)


def test_the_look_ahead_alone_never_hides_the_minimum(monkeypatch):
    """With no gap safe, only the lower bound on SURE ends a scan. Random centres and variances put it to the test."""
    monkeypatch.setattr(sparse, "plan_pauses", lambda *given: plan_pauses(*given)._replace(surprise=np.inf))
    rng = np.random.default_rng(0)
    for _ in range(30):
        n, variance = rng.integers(165, 400), rng.uniform(0.3, 2.2)
        family, centre = SoftThreshold(Problem(n)), centre_of(n, rng.integers(50), rng.choice([0.1, 1, 4]))
        found, expected = (scan(family, centre, variance, 1600)[0] for scan in (draw, full_scan))
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-11)


@pytest.mark.parametrize(("n", "draws"), [(1000, 5), (1000, 21), (1000, 48), (300, 21)])
def test_draws_depend_only_on_the_key_and_the_replication(n, draws):
    family, centres = SoftThreshold(Problem(n)), np.array([centre_of(n, count, 1) for count in (40, n, 0, 7)])
    assert list(family.which_shortcut(centres, draws)) == [2, 1, 2, 2]
    together = gaussian_bootstrap(family, centres, 1.0, KEY, np.arange(4), draws)
    for row in range(4):
        alone = gaussian_bootstrap(family, centres[row : row + 1], 1.0, KEY, np.array([row]), draws)
        np.testing.assert_array_equal(np.array(together[:3])[:, row], np.array(alone[:3])[:, 0])
    tunings = [Draws(*family.shortcut(centres[[k, k]], 1.0, KEY, np.arange(2) + 2 * k, draws)).tuning for k in (0, 1)]
    assert len(np.unique(tunings)) == np.size(tunings)


def test_a_scan_that_stops_too_soon_would_be_noticed(monkeypatch):
    def reckless(*arguments):
        pauses = plan_pauses(*arguments)
        return pauses._replace(slopes=pauses.slopes / 10, surprise=0.1)

    family, centre = SoftThreshold(Problem(5000)), np.zeros(5000)
    careful = draw(family, centre, 1.0, 20_000)[0]
    monkeypatch.setattr(sparse, "plan_pauses", reckless)
    assert (draw(family, centre, 1.0, 20_000)[0] != careful).any()


@numba.njit
def safe_gaps(pauses, pause, nulls, highs, others):
    return np.array([safe_gap(pauses, 0, pause, nulls, high, others) for high in highs])


@pytest.mark.parametrize(
    ("n", "count", "height", "variance", "pause"),
    [(2000, 0, 0, 1.0, 11), (2000, 40, 0.7, 1.0, 12), (600, 60, 100, 1.0, 11), (1000, 0, 0, 1.2, 12)],
)
def test_a_loosened_gap_is_beaten_no_more_often_than_it_allows(n, count, height, variance, pause):
    """And not so much less often that a gap of a third of the size would pass."""
    draws, chance, rng, nulls = 4000, 0.05, np.random.default_rng(0), n - count
    centre = centre_of(n, count, height)
    sizes = np.abs(centre + np.sqrt(variance) * rng.standard_normal((draws, n)))
    pauses = plan_pauses(n, np.array([nulls]), variance)._replace(surprise=-np.log(chance))
    start = np.sort(sizes[:, centre == 0])[:, -pauses.ranks[pause], None]
    high = (sizes[:, centre != 0] > pauses.floors[0, pause]).sum(axis=1)

    ordered = np.sort(np.column_stack([np.zeros(draws), sizes]))
    sure = np.cumsum(ordered**2, axis=1) + np.arange(n, -1, -1) * (ordered**2 + 2)
    fall = sure[ordered == start] - np.where(ordered <= start, sure, np.inf).min(axis=1)
    gaps = safe_gaps(pauses, pause, nulls, high * 1.0, float(count))
    assert np.mean(fall > gaps) < chance < np.mean(fall > gaps / 3)


@pytest.mark.parametrize(("n", "nulls"), [(200, 170), (5000, 4000), (10**7, 10**7)])
def test_the_chances_of_failure_add_up_to_the_stated_one(n, nulls):
    """The tail probability of the null of rank j is beta distributed, so the bands' chances are known exactly."""
    pauses = plan_pauses(n, np.array([nulls]), 4.0)
    used = pauses.ranks <= nulls
    tail = stats.beta(pauses.ranks[used], nulls + 1 - pauses.ranks[used])
    grid = np.linspace(0, 8, 80_001)
    ceilings = np.interp(pauses.slopes[0, used], 4 * grid * stats.norm.sf(grid) / stats.norm.pdf(grid), grid)
    outside = tail.sf(2 * stats.norm.sf(pauses.floors[0, used] / 2)) + tail.cdf(2 * stats.norm.sf(ceilings))
    assert FAILURE / 10 < outside.sum() + used.sum() * np.exp(-pauses.surprise) <= FAILURE
    assert not pauses.floors[0, ~used].any()
