import importlib
import math

import numpy as np
import pytest
import xarray as xr
from scipy import stats

from sure_dist import InputError, quantiles
from sure_dist.analysis import stream
from sure_dist.analysis.neighbourhood import Neighbourhood
from tests.analysis.datasets import noise, read, results

LEVELS = [0.001, 0.125, 0.5, 0.75, 0.999]
MODULE = importlib.import_module("sure_dist.analysis.quantiles")


@pytest.mark.parametrize("length", [1, 2, 9, 100, 5001])
def test_values_and_intervals_are_those_of_numpy_and_of_the_binomial_test(length):
    data = noise({"a": [1, 2]}, length)
    found = quantiles(data, LEVELS)
    for level in LEVELS:
        x, ours = data["x"].values[1], read(found, a=2, quantile=level)
        assert ours["value"] == np.quantile(x, level, method="inverted_cdf")
        np.testing.assert_equal(
            (ours["lower"], ours["upper"]), tuple(stats.quantile_test(x, p=level).confidence_interval())
        )


def test_the_standard_error_is_the_spread_between_runs_and_the_interval_covers():
    runs = 4000
    data = results({"x": np.random.default_rng(0).exponential(size=(runs, 1000))}, {"run": list(range(runs))})
    value, se, lower, upper = quantiles(data, 0.8)["x"].sel(statistic=["value", "se", "lower", "upper"]).values[:, 0].T
    assert se.mean() == pytest.approx(value.std(), rel=0.08)
    covered = np.mean((lower <= np.log(5)) & (np.log(5) <= upper))
    assert 0.95 - 4 * math.sqrt(0.05 * 0.95 / runs) < covered < 0.975


def test_infinite_values_count_and_missing_ones_do_not():
    x = [*range(1, 41), *[math.inf] * 60, *[math.nan] * 50]
    found = quantiles(results({"x": x, "none": [math.nan]}), [0.07, 0.35, 0.9])
    assert [read(found, quantile=0.07)[key] for key in ("value", "count", "infinite", "undefined")] == [7, 100, 60, 50]
    assert [read(found, quantile=0.35)[key] for key in ("value", "se")] == [35, math.inf]
    assert [read(found, quantile=0.9)[key] for key in ("value", "se")] == [math.inf, 0]
    assert found["none"].sel(statistic="value").isnull().all()


@pytest.fixture
def passes(monkeypatch):
    """Rows are read in pieces of 500, and each pass over the results is listed."""
    monkeypatch.setattr(stream, "PIECE", 500)
    monkeypatch.setattr(stream, "_TILE_VALUES", 500)
    made = []
    monkeypatch.setattr(MODULE, "pieces", lambda data, digest: made.append(data) or stream.pieces(data, digest))
    return made


@pytest.mark.parametrize("order", ["random", "rising", "falling"])
def test_rows_that_come_in_pieces_give_the_same_answer_and_replications_are_read_once(order, request):
    rng, shape = np.random.default_rng(0), (2, 20_001)
    wild = rng.normal(size=shape) * 10.0 ** rng.integers(-300, 300, size=shape)
    wild[1, :1200] = math.nan
    tied = rng.choice([-math.inf, -1, 0, 1, np.nextafter(1, 2), math.inf, math.nan], size=shape)
    tied[1] = math.nan
    arrange = {"random": np.asarray, "rising": np.sort, "falling": lambda x: np.sort(x)[:, ::-1]}[order]
    data = results({"wild": arrange(wild), "tied": arrange(tied)}, {"a": [1, 2]})
    expected = quantiles(data, LEVELS)
    passes = request.getfixturevalue("passes")
    xr.testing.assert_identical(quantiles(data, LEVELS), expected)
    assert (len(passes) == 1) == (order == "random")
    xr.testing.assert_identical(quantiles(data.chunk(replication=7000), LEVELS), expected)


@pytest.mark.parametrize("ties", [False, True])
def test_a_long_row_is_not_held_in_memory(ties):
    rng, near = np.random.default_rng(0), Neighbourhood(0.5, 8)
    for _ in range(1000):
        near.add(np.sort(rng.integers(3, size=1000).astype(float) if ties else rng.normal(size=1000)))
    assert sum(len(values) for values, _ in near._kept) < 20 * math.sqrt(1000 * 1000)
    assert near.order_statistics(np.array([500_000])) == pytest.approx(int(ties), abs=4 * 1.25e-3)  # 4 se.


def test_a_users_axis_named_quantile_is_left_alone():
    assert quantiles(noise({"quantile": [1, 2]}))["x"].dims == ("quantile", "quantile_", "statistic")


@pytest.mark.parametrize("levels", [0, 1, 50, math.nan, [], "half"])
def test_probabilities_lie_between_0_and_1(levels):
    with pytest.raises(InputError, match="between 0 and 1"):
        quantiles(noise({}), levels)
