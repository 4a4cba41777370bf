import numba
import numpy as np
import pytest
from scipy import special, stats

from sure_dist.numerics.bulk import PARKING
from sure_dist.numerics.keys import stream_key
from sure_dist.numerics.lanes import WIDTH, lane_numbers, splat
from sure_dist.numerics.order_statistics import draw_depths, size_table, store_sizes
from sure_dist.numerics.streams import open_stream


@numba.njit
def sizes_at(table, depths):
    sizes = np.empty_like(depths)
    store_sizes(table, depths, len(depths), 1.0, sizes, 0)
    return sizes


@numba.njit
def depths_of(key, group, count, step=1):
    depths = np.empty((count // step + PARKING, WIDTH))
    draw_depths(open_stream(key, group, 0, lane_numbers()), splat(0.0), count, step, depths, count // step)
    return depths[:-PARKING]


@pytest.mark.parametrize("lines", [1, 20, 3000])
def test_sizes_are_accurate_at_every_depth(lines):
    depths = 2 ** np.sort(np.random.default_rng(0).uniform(-88, 9, (lines, WIDTH)), axis=0)
    depths[:, 0] = 2 ** np.floor(np.log2(depths[:, 0]))
    expected = -special.ndtri(-np.expm1(-depths) / 2)
    np.testing.assert_allclose(sizes_at(size_table(), depths), expected, rtol=0, atol=1e-12)


def test_each_rank_has_the_law_of_its_order_statistic():
    count, key = 7, stream_key("order statistics")
    sizes = np.hstack([sizes_at(size_table(), depths_of(key, group, count)) for group in range(2000)])
    for rank, values in enumerate(sizes, start=1):
        assert stats.kstest(2 * stats.norm.sf(values), stats.beta(rank, count + 1 - rank).cdf).pvalue > 1e-4


@pytest.mark.parametrize("step", [4, 16])
def test_long_steps_bound_the_depths_that_they_pass(step):
    count, key = 96, stream_key("order statistics")
    exact, bounds = depths_of(key, 0, count)[step - 1 :: step], depths_of(key, 0, count, step)
    ratios = np.diff(exact, axis=0, prepend=0) / np.diff(bounds, axis=0, prepend=0)
    left = np.arange(count, 0, -step)[:, None]
    assert ((ratios > 1) & (ratios < left / (left - step + 1))).all()
