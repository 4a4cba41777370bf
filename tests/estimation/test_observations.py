"""What becomes of the user's columns: never a silent change of model."""

import numpy as np
import pandas as pd
import pytest

from sure_dist.errors import InputError
from sure_dist.estimation import estimate

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(RNG.standard_normal((30, 3)), columns=["y", "a", "b"])


def fit(frame, family="least_squares", **options):
    return estimate(frame, family, **{"response": "y", "draws": 10} | options)


def test_arrays_series_and_frames_agree():
    x = FRAME[["a", "b"]]
    results = [
        fit(FRAME, "ridge", response="Y "),
        estimate(FRAME["y"], "ridge", x, draws=10),
        estimate("y", "ridge", FRAME, draws=10),
        estimate(FRAME[["y"]], "ridge", x, draws=10),
        estimate(FRAME["y"].tolist(), family="ridge", x=x.to_numpy(), draws=10),
    ]
    assert len({(result["sure_min"], result["edf"]) for result in results}) == 1
    assert [list(result.coefficients) for result in results] == [["a", "b"]] * 4 + [["x1", "x2"]]


def test_shrinkage_uses_a_design_only_when_asked():
    assert fit(FRAME, "shrinkage", sigma=1).coefficients is None
    assert list(fit(FRAME, "shrinkage", predictors=["b"]).coefficients) == ["b"]


def test_nested_subsets_follow_the_order_of_the_predictors():
    frame = FRAME.assign(y=FRAME["b"] * 5)
    assert fit(frame, "nested_subsets", predictors=["b", "a"], sigma=1).selected == ["b"]
    assert fit(frame, "nested_subsets", sigma=1).selected == ["a", "b"]


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("kind", [str, object, "category"])
def test_text_becomes_dummies(kind, intercept):
    frame = pd.DataFrame({"y": FRAME["y"], "g": pd.Series(["b", "a", "c"] * 10).astype(kind)})
    result, means = fit(frame, intercept=intercept), frame.groupby("g")["y"].mean()
    expected = (means - means["a"]).drop("a") if intercept else means
    assert result.coefficients == pytest.approx({f"g={level}": value for level, value in expected.items()})
    assert result.df_naive == 3


def test_categories_keep_their_order():
    dose = pd.Categorical(["high", "placebo", "low"] * 10, categories=["unused", "placebo", "low", "high"])
    assert list(fit(FRAME[["y"]].assign(g=dose)).coefficients) == ["g=low", "g=high"]


def test_factors_make_levels_of_numbers_in_their_order():
    frame = FRAME[["y"]].assign(id=[10, 2.5, 9] * 10)
    means = frame.groupby("id")["y"].mean()
    expected = {"id=9": means[9] - means[2.5], "id=10": means[10] - means[2.5]}
    assert fit(frame, factors="ID").coefficients == pytest.approx(expected)


def test_consecutive_years_are_a_predictor_with_a_note():
    result = fit(FRAME.assign(year=range(1947, 1977)))
    assert list(result.coefficients) == ["a", "b", "year"]
    assert "year counts up from 1947" in result.notes[0]


def test_a_column_may_be_named_by_a_number_and_models_may_be_an_array():
    frame = FRAME.set_axis(["y", 7, 8], axis=1)
    assert list(fit(frame, ignore=7).coefficients) == ["8"]
    assert fit(FRAME, "subsets", models=np.array([[1, 2]])).selected == ["a", "b"]


def test_without_predictors_a_model_lists_rows_of_the_data_whichever_are_dropped():
    result = estimate([np.nan, 0, 9, 0], "subsets", sigma=1, models=[[1, "3"]], draws=10)
    assert result.selected == [3]
    np.testing.assert_array_equal(result.fitted, [np.nan, 0, 9, 0])


def test_a_masked_value_is_missing():
    y = np.ma.masked_greater([1.5, 99, -2], 50)
    assert estimate(y, "shrinkage", sigma=np.float32(1)).missing == {"y": 1}


def test_the_result_reads_like_a_dict():
    result = fit(FRAME)
    assert list(result) == list(dict(result))
    assert ("edf" in result, "_tuned" in result) == (True, False)


def test_levels_that_look_the_same_are_one_and_a_lone_one_is_noted():
    result = fit(FRAME[["y"]].assign(g=["caf\u00e9 noir", "cafe\u0301  noir", "tea"] * 9 + ["tea", "tea", "tae"]))
    assert list(result.coefficients) == ["g=tae", "g=tea"]
    assert "holds 'tae' only once" in result.notes[1]


def test_only_gaps_in_the_columns_in_use_drop_a_row():
    frame = FRAME.assign(g=["u", "v"] * 15).astype({"a": "Float64"})
    frame.loc[[1, 2], "a"], frame.loc[2, "y"], frame.loc[5, "b"], frame.loc[7, "g"] = pd.NA, np.nan, np.nan, None
    result = fit(frame, ignore="b")
    assert (result.n, result.rows_dropped, result.missing) == (27, 3, {"y": 1, "a": 2, "g": 1})
    assert np.flatnonzero(np.isnan(result.fitted)).tolist() == [1, 2, 7]
    assert result.sure_min == fit(frame.drop(columns="b").dropna()).sure_min


def test_constant_and_collinear_columns_add_no_degrees_of_freedom():
    result = fit(FRAME.assign(one=0.1, total=FRAME["a"] + FRAME["b"]))
    assert (result.df_naive, result.sigma) == pytest.approx((3, fit(FRAME).sigma))
    assert "one is the same in every row" in result.notes[0]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (range(1, 31), "looks like an identifier"),
        ([f"P{j}" for j in range(30)], "looks like an identifier"),
        (["5%", "10%", "15%"] * 10, "numbers with units"),
        (pd.to_datetime(["2020-01-01", "2020-02-01"] * 15), "dates"),
        (pd.to_timedelta([1, 2] * 15, unit="D"), "dates"),
        (["male", "Male", "female"] * 10, "both 'Male' and 'male'"),
        (["no", "no.", "yes"] * 10, "both 'no' and 'no.'"),
        (FRAME["y"], "a copy of the response"),
    ],
)
def test_a_doubtful_column_is_used_only_by_name(values, message):
    frame = FRAME.assign(odd=values)
    with pytest.raises(InputError, match=f"column odd .*{message}"):
        fit(frame)
    assert fit(frame, ignore=["odd"]).sure_min == fit(FRAME).sure_min
    assert fit(frame, predictors=["odd"], sigma=1).df_naive > 1


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (FRAME, {"response": "yy"}, "Unknown response column 'yy'. Did you mean y?"),
        (FRAME, {"response": None}, "Name the response"),
        (FRAME, {"predictors": ["a", "y"]}, "y is a predictor twice, or also the response"),
        (FRAME, {"factors": ["y"]}, "y is listed among the factors, but it is not a predictor"),
        (FRAME, {"predictors": ["c"]}, "Unknown predictor column 'c'"),
        (FRAME.assign(a=[*FRAME["a"][1:], "low"]), {}, "row 30, column a: 'low' is not a number"),
        (FRAME.assign(a=[*FRAME["a"][1:], np.inf]), {}, "row 30, column a: the value is infinite"),
        (FRAME.assign(y="high"), {}, "column y: 'high' is not a number"),
        (FRAME.assign(patient_id=[17, 4, 250] * 10), {}, "patient_id looks like an identifier"),
        (FRAME.assign(participant=range(101, 131)), {}, "participant looks like an identifier"),
        (FRAME[:0], {}, "no rows"),
        (FRAME, {"method": None}, "Unknown method"),
        (FRAME, {"family": "subsets", "models": 2}, "needs a list of models"),
        (FRAME.assign(c=np.nan), {}, "c lacks 30"),
        (FRAME.set_axis(["y", "a", "a"], axis=1), {}, "2 columns named a"),
        (FRAME.assign(g=["u", "v"] * 15, **{"g=v": FRAME["a"] ** 2}), {}, "2 columns named g=v"),
        (FRAME, {"sigma": np.float32("inf")}, "sigma must be one number"),
        (FRAME, {"se": 2.0}, "se must be a vector or a column's name, not float"),
        (FRAME[["y"]], {"family": "subsets", "sigma": 1, "models": [[31]]}, "a row, .* from 1 to 30, not 31"),
        (FRAME[:3], {}, "Give it with --sigma"),
        (FRAME.assign(y=FRAME["a"] * 3 + 1e6), {}, "Give it with --sigma"),
        (FRAME, {"family": "soft_threshold"}, "Give its standard deviation with --sigma"),
        (FRAME, {"se": "a"}, "column a: a standard error must be positive"),
        (FRAME, {"se": "a", "sigma": 1}, "not both"),
        (FRAME, {"sigma": np.nan}, "sigma must be one number"),
        (FRAME, {"sigma": 1e-20}, "lost in rounding"),
        (FRAME, {"draws": 1}, "draws must be a whole number"),
        (FRAME, {"method": "residual"}, "Unknown method"),
        (FRAME, {"family": "ridge", "size": 2}, "ridge takes no size"),
        (FRAME, {"family": "subsets"}, "needs a list of models"),
        (FRAME, {"family": "soft_threshold", "predictors": ["a", "b"]}, "cannot use these predictors"),
        (FRAME["y"], {"response": None, "x": FRAME[["a"]][::-1]}, "different indexes"),
        (FRAME["y"], {"response": None, "x": FRAME}, "y is passed both"),
        (np.ones(5), {"response": None, "x": np.eye(4)}, "y has 5 rows, but x1 has 4"),
    ],
)
def test_bad_input_is_named(frame, options, message):
    with pytest.raises(InputError, match=message):
        fit(frame, **options)
