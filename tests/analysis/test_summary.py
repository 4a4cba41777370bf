import math
from fractions import Fraction

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import sure_dist
from sure_dist import InputError, summarize
from sure_dist.analysis import stream
from sure_dist.analysis.results import select
from sure_dist.analysis.rounding import rounded, rounded_columns
from sure_dist.numerics.moments import PIECE
from sure_dist.store.names import DONE, FAILED, NOT_WANTED, PENDING
from tests.analysis.datasets import noise, read, results
from tests.stores import run, small_job

INF, NAN = math.inf, math.nan


def exact_moments(values):
    """The mean and variance as fractions."""
    ratios = [value.as_integer_ratio() for value in values.tolist()]
    scale = max(denominator for _, denominator in ratios)
    whole, m = [numerator * (scale // denominator) for numerator, denominator in ratios], len(ratios)
    total = sum(whole)
    return Fraction(total, m * scale), Fraction(m * sum(k * k for k in whole) - total**2, m * (m - 1) * scale**2)


@pytest.mark.parametrize("length", [2, 1000, 2 * PIECE + 17])
@pytest.mark.parametrize(("centre", "spread"), [(1e9, 1), (-1e14, 1), (1e200, 1e191), (1e-200, 1e-209), (1e308, 1e299)])
def test_sums_agree_with_exact_arithmetic_when_the_mean_dwarfs_the_spread(length, centre, spread):
    values = centre + spread * np.random.default_rng(0).normal(size=length)
    mean, variance = exact_moments(values)
    found = read(summarize(results({"x": values})))
    assert abs(Fraction(found["mean"]) - mean) <= math.ulp(centre)
    assert float(Fraction(found["sd"]) ** 2 / variance) == pytest.approx(1, abs=1e-12)
    assert found["se"] == pytest.approx(found["sd"] / math.sqrt(length), rel=1e-15, abs=0)


@pytest.mark.parametrize("value", [0.0, 0.1, -1e9 / 3])
def test_a_constant_has_its_value_and_no_spread(value):
    found = read(summarize(results({"x": np.full(PIECE + 1001, value)})))
    assert (found["mean"], found["sd"]) == (value, 0)


def test_infinite_lacking_failed_and_pending_values_are_kept_apart():
    cells = {
        "infinite": ([1, 3, INF, INF], DONE),
        "both signs": ([1, 3, INF, -INF], DONE),
        "lacking": ([NAN] * 4, DONE),
        "mixed": ([1, NAN, NAN, NAN], [DONE, DONE, FAILED, PENDING]),
        "stopped early": ([1, 3, NAN, NAN], [DONE, DONE, NOT_WANTED, NOT_WANTED]),
    }
    values, status = zip(*((row, np.broadcast_to(state, 4)) for row, state in cells.values()), strict=True)
    found = summarize(results({"x": values}, {"case": list(cells)}, status))
    columns = ["mean", "se", "finite_mean", "count", "infinite", "undefined", "failed", "pending"]
    expected = [
        [INF, NAN, 2, 4, 2, 0, 0, 0],
        [NAN, NAN, 2, 4, 2, 0, 0, 0],
        [NAN, NAN, NAN, 0, 0, 4, 0, 0],
        [1, NAN, 1, 1, 0, 1, 1, 1],
        [2, 1, 2, 2, 0, 0, 0, 0],
    ]
    np.testing.assert_allclose(found["x"].sel(statistic=columns), expected, rtol=1e-15)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.lists(st.integers(1, 4), max_size=3), st.integers(2, 40), st.integers(1, 200), st.integers(1, 9))
def test_any_tiling_gives_the_same_bits_and_agrees_with_numpy(shape, length, tile, chunk):
    data = noise({f"a{i}": list(range(size)) for i, size in enumerate(shape)}, length, ("x", "y"))
    data["y"][..., 2::3] = NAN
    whole = summarize(data)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stream, "_TILE_VALUES", tile)
        xr.testing.assert_identical(summarize(data), whole)
    xr.testing.assert_identical(summarize(data.chunk(replication=chunk)), whole)
    np.testing.assert_allclose(whole["y"].sel(statistic="mean"), np.nanmean(data["y"], -1), atol=1e-14)
    np.testing.assert_allclose(whole["y"].sel(statistic="sd"), np.nanstd(data["y"], -1, ddof=1), rtol=1e-13)


def test_long_rows_give_the_same_bits_however_they_are_held(monkeypatch):
    data = noise({"a": [1, 2]}, 2 * PIECE + 5, ("x", "y"))
    data["x"][0, : PIECE + 3] = NAN
    whole = summarize(data)
    monkeypatch.setattr(stream, "_TILE_VALUES", PIECE)
    for other in (data.chunk(replication=100_003), data.transpose("replication", "a").copy(), data):
        xr.testing.assert_identical(summarize(other), whole)
    xr.testing.assert_equal(summarize(data["y"].sel(a=2)), whole[["y"]].sel(a=2))
    assert read(whole, a=1)["sd"] == pytest.approx(np.nanstd(data["x"][0], ddof=1), rel=1e-13)


def test_exact_values_follow_their_cells_through_selections():
    data = noise({"a": ["u", "v"], "n": [1, 2, 3]}, exact={"x": [0, 1, 2, 3, None, 5]}, bound={"x": [9] * 6})

    def exact(part):
        return summarize(part)["x"].sel(statistic="exact").values

    np.testing.assert_equal(exact(data.sel(a="v", n=[3, 2, 1])), [5, NAN, 3])
    np.testing.assert_equal(exact(data.transpose("n", "replication", "a")), [[0, 3], [1, NAN], [2, 5]])
    np.testing.assert_equal(exact(data.sel(a="v", drop=True)), [NAN] * 3)
    assert read(summarize(data), a="u", n=1)["bound"] == 9


def test_a_store_gives_one_summary_by_every_route(tmp_path, client):
    store = tmp_path / "store.zarr"
    found = summarize(run(small_job(), store, client))
    for route in (store, sure_dist.open_store(store), xr.open_zarr(store), xr.open_zarr(store, chunks=None)):
        np.testing.assert_array_equal(summarize(route)[list(found)].to_dataarray(), found.to_dataarray())
    edf = read(found, "edf", family="shrinkage", n=40)
    assert abs(edf["mean"] - edf["exact"]) < 4 * edf["se"] < edf["exact"]


def test_dask_is_passed_over_only_where_it_would_just_fetch_the_chunks(tmp_path, monkeypatch):
    data = noise({"a": [1, 2, 3]}, 30)
    data.to_zarr(tmp_path, consolidated=False, encoding={"x": {"chunks": (2, 7)}})
    changed, lazy = (xr.open_zarr(tmp_path, consolidated=False) for _ in range(2))
    changed["x"][0, 0] = 100
    for derived in (changed, lazy + 1, lazy.isel(a=[2, 1, 0]), lazy.transpose("replication", "a"), lazy.persist()):
        xr.testing.assert_identical(summarize(derived), summarize(derived.compute(scheduler="synchronous")))
    monkeypatch.setattr("dask.threaded.get", None)
    monkeypatch.setattr(xr.Dataset, "compute", None)
    xr.testing.assert_identical(summarize(lazy), summarize(data))


def test_without_xarrays_private_adapter_dask_does_the_reading(tmp_path, monkeypatch):
    data = noise({"a": [1, 2]})
    data.to_zarr(tmp_path, consolidated=False)
    monkeypatch.setattr(stream, "indexing", object())
    xr.testing.assert_identical(summarize(xr.open_zarr(tmp_path, consolidated=False)), summarize(data))


@pytest.mark.parametrize("way", ["memory", "dask", "loaded from zarr"])
def test_a_variable_may_lack_axes_or_have_them_in_another_order(way, tmp_path):
    data = noise({"a": [1, 2], "b": [1, 2, 3]})
    data = data.assign(turned=data["x"].transpose("b", "a", ...), part=data["x"].sel(a=2, drop=True).variable)
    plain = data.map(lambda values: values.broadcast_like(data["x"]).transpose(*data["x"].dims))
    if way == "dask":
        data = data.chunk()
    elif way == "loaded from zarr":
        data.to_zarr(tmp_path, consolidated=False)
        data = xr.open_zarr(tmp_path, consolidated=False)[list(plain)].load()
    for reduce in (summarize, sure_dist.quantiles, lambda results: sure_dist.compare(results, "b=2")):
        xr.testing.assert_equal(reduce(data), reduce(plain))


def test_odd_datasets_are_summarized_or_refused():
    data = noise({"a": [1, 2]})
    assert read(summarize(data.isel(replication=[])), a=1)["count"] == 0
    assert summarize(data.isel(a=[])).sizes["a"] == 0
    assert list(summarize(data.assign(words=data["x"].astype(str), fixed=("a", [1, 2])))) == ["x"]
    assert read(summarize(data["x"] > -9), a=1)["mean"] == 1
    with pytest.raises(InputError, match="no replication dimension"):
        summarize(summarize(data))


def test_selections_take_values_as_a_user_types_them():
    axes = {"family": ["Ridge", "a=b"], "eta": [0.1 + 0.2, 2.0, INF], "n": [1000, 2**53 + 1], "on": [True, False]}
    data = noise(axes, 2, ("x", "y"))
    for typed, axis, position in [
        ("family=ridge", "family", 0), ("family='a=b'", "family", 1), ("eta=0.3", "eta", 0), ("eta = 2", "eta", 1),
        ("eta=inf", "eta", 2), ("n=1e3", "n", 0), (f"n={2**53 + 1}", "n", 1), ("on=False", "on", 1),
    ]:  # fmt: skip
        assert select(data, typed)[axis].values.tolist() == [axes[axis][position]]
    part = select(data, {"eta": [2.0, 0.3], "on": True}, ["y"])
    assert (list(part), part.sizes["eta"], part.sizes["on"]) == (["y"], 2, 1)
    for typed, message in [("n", "AXIS=VALUE"), ("famly=a", "mean family"), ("n=1001", "1000"), ("eta=nan", "eta")]:
        with pytest.raises(InputError, match=message):
            select(data, typed)
    with pytest.raises(InputError, match="No value is given for n"):
        select(data, {"n": []})
    assert select(noise({"penalty": ["cv", "2"]}), "penalty=2.0")["penalty"].item() == "2"
    assert list(select(noise({}, names=["edf", "e"]), quantities="edf")) == ["edf"]


@pytest.mark.parametrize(
    ("numbers", "texts"),
    [
        ((1.23456, 0.0123, 1.2), ["1.235", "0.012", "1.200"]),
        ((1.23456, 0.0996), ["1.23", "0.10"]),
        ((-0.0001, 0.5), ["0.00", "0.50"]),
        ((123456.7, 432.1), ["123460", "430"]),
        ((1e9 + 0.123456, 0.001), ["1000000000.1235", "0.0010"]),
        ((1.23456e-20, 1.1e-22), ["1.235e-20", "1.1e-22"]),
        ((2.0, 0.0), ["2", "0"]),
        ((1e9 + 0.5, 0.0), ["1000000000.5", "0"]),
        ((1 / 3, 0.0), ["0.333333", "0"]),
        ((1.7e308, 1e308), ["1.7e+308", "1.0e+308"]),
        ((INF, 0.0), ["inf", ""]),
        ((INF, NAN, NAN), ["inf", "", ""]),
    ],
)
def test_a_mean_has_the_digits_that_its_standard_error_supports(numbers, texts):
    assert rounded(*numbers) == texts


def test_columns_are_rounded_as_their_lines_are():
    edges = np.outer([0.9949, 0.995, 0.9951, 1, 3.3], 10.0 ** np.arange(-14, 4)).ravel()
    errors = [*edges, *np.nextafter(edges, 0), *np.nextafter(edges, INF), 0, 5e-324, 1.7e308, INF, NAN]
    means = [0, -1e-20, 0.125, -1 / 3, 1e9 + 0.1, 1e15 / 3, 1e300, -INF, NAN]
    lines = [(mean, float(se), other) for mean in means for se in errors for other in (2 / 3, 1e17, NAN)]
    assert np.transpose(rounded_columns(*np.transpose(lines))).tolist() == [rounded(*line) for line in lines]
    assert rounded_columns(np.zeros(0), np.zeros(0)) == [[], []]


@settings(derandomize=True, deadline=None)
@given(st.floats(-1e300, 1e300), st.floats(1e-300, 1e300))
def test_rounding_moves_a_mean_by_little_of_its_standard_error(mean, se):
    text, error = map(float, rounded(mean, se))
    assert abs(text - mean) <= 0.051 * se + 1e-14 * abs(mean)
    assert error == pytest.approx(se, rel=0.051, abs=0)
