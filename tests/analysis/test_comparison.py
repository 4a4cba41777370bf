import math

import numpy as np
import pytest
import xarray as xr
from scipy import stats

from sure_dist import InputError, compare, summarize
from sure_dist.analysis import stream
from sure_dist.store.names import DONE, FAILED, NOT_WANTED, PENDING
from tests.analysis.datasets import noise, read, results
from tests.stores import run, small_job

INF, NAN = math.inf, math.nan
METHODS = {"method": ["a", "b"]}


@pytest.mark.parametrize("tile", [50, 200, 10**6])
def test_standard_errors_are_those_of_the_paired_and_of_welchs_test(tile, monkeypatch):
    monkeypatch.setattr(stream, "_TILE_VALUES", tile)
    data = noise({"n": [5, 10], "method": ["a", "b", "c"]}, data_parameters=["n"], exact={"x": [0, 1, 4, 9, 16, 25]})
    x = data["x"].values
    paired, apart = compare(data, {"method": "b"}), compare(data, "n=5")
    assert paired["method"].values.tolist() == ["a", "c"]
    for found, test, kind, exact in [
        (read(paired, n=10, method="c"), stats.ttest_rel(x[1, 2], x[1, 1]), 1, 9),
        (read(apart, n=10, method="c"), stats.ttest_ind(x[1, 2], x[0, 2], equal_var=False), 0, 21),
    ]:
        assert found["mean"] / found["se"] == pytest.approx(test.statistic, rel=1e-12)
        assert found["mean"] == pytest.approx(np.mean(test.confidence_interval()), rel=1e-10)
        assert (found["paired"], found["exact"], found["count"], found["versus_count"]) == (kind, exact, 30, 30)
    xr.testing.assert_identical(compare(data.chunk(replication=7), "method=b"), paired)


def test_pairs_use_only_common_replications_and_account_for_the_rest():
    values = [[1, 2, 3, NAN, 5, 6, 7], [2, 5, NAN, 9, NAN, NAN, NAN]]
    status = [[DONE] * 3 + [FAILED] + [DONE] * 3, [DONE, DONE, FAILED, DONE, PENDING, DONE, NOT_WANTED]]
    found = read(compare(results({"x": values}, METHODS, status, data_parameters=[]), "method=a"), method="b")
    assert [found[key] for key in ("mean", "se", "count", "failed", "pending", "undefined")] == [2, 1, 2, 2, 1, 1]


@pytest.mark.parametrize("data_parameters", [[], ["method"]])
def test_infinity_less_infinity_leaves_no_mean_and_is_counted(data_parameters):
    data = results(
        {"x": [[1, 2, INF], [2, 5, INF]], "y": [[1, 2, INF], [2, 5, 0]]}, METHODS, data_parameters=data_parameters
    )
    found = compare(data, "method=a")
    both = read(found, method="b")
    assert math.isnan(both["mean"])
    assert (both["count"], both["finite_mean"], both["undefined"], both["infinite"] > 0) == (3, 2, 0, True)
    assert read(found, "y", method="b")["mean"] == -INF


@pytest.mark.parametrize("data_parameters", [[], ["method"]])
def test_a_cell_whose_partner_is_excluded_has_no_difference_but_is_listed(data_parameters):
    data = results({"x": [[NAN, NAN], [1, 2]]}, METHODS, [[NOT_WANTED], [DONE]], data_parameters=data_parameters)
    assert [read(compare(data, "method=a"), method="b")[key] for key in ("count", "undefined")] == [0, 2]
    assert [read(compare(data, "method=b"), method="a")[key] for key in ("count", "undefined")] == [0, 0]


@pytest.mark.parametrize("correlation", [-0.9, 0, 0.9])
def test_without_a_record_of_the_data_the_standard_error_is_right_however_cells_are_related(correlation):
    first, other = np.random.default_rng(0).normal(size=(2, 10_000))
    data = results({"x": [first, correlation * first + math.sqrt(1 - correlation**2) * other]}, METHODS)
    for bare in (data["x"], data.drop_attrs()):
        found = read(compare(bare, "method=a"), method="b")
        assert found["paired"] == 1
        # An estimated standard error has the relative error 1/√(2m).
        assert found["se"] == pytest.approx(math.sqrt(2 * (1 - correlation) / 10_000), rel=4 / math.sqrt(20_000))


def test_a_comparison_needs_one_value_and_another_to_compare_it_with():
    with pytest.raises(InputError, match="no other value"):
        compare(noise({"method": ["a"]}), "method=a")
    with pytest.raises(InputError, match="one value of one axis"):
        compare(noise(METHODS), ["method=a", "method=b"])


def test_cells_are_called_paired_exactly_where_their_data_agree(tmp_path, client):
    """The threshold is too small to matter, so the estimate is the data. θ is 0 at nu = 0, whatever the power."""
    sweep = {"rule": "hard", "variance": "known", "n": 16, "nu": [0, 1], "power": [1, 2]}
    sweep |= {"theta": {"formula": "nu * n ** -power"}, "eta": {"formula": "1e-12 * power"}}
    data = run({"study": "thresholding", "seed": 1, "replications": 400, "sweep": sweep}, tmp_path / "s.zarr", client)
    for nu, paired in [(0, 1), (1, 0)]:
        assert (np.corrcoef(data["estimate"].sel(nu=nu))[0, 1] > 0.5) == paired
        assert read(compare(data, "power=1"), "estimate", nu=nu, power=2)["paired"] == paired
        assert read(compare(data.sel(nu=nu, drop=True), "power=1"), "estimate", power=2)["paired"] == paired


def test_pairing_resolves_the_gain_of_james_stein(tmp_path, client):
    data = run(small_job(2000, bootstrap_draws=0), tmp_path / "s.zarr", client)
    found = read(compare(data, "family=james_stein"), "loss", family="shrinkage", n=5)
    assert abs(found["mean"] - found["exact"]) < 4 * found["se"] < found["exact"]
    assert found["se"] < read(summarize(data), "loss", family="shrinkage", n=5)["se"] / 2
