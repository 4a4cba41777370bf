"""Means that cannot be taken at face value are marked, in every place that shows one."""

import csv
import io
import json

import numpy as np
import pytest
import xarray as xr
from matplotlib.text import Annotation

import sure_dist
from sure_dist.analysis.results import select
from sure_dist.analysis.tables import as_headline
from sure_dist.numerics.moments import Moments
from tests.analysis.datasets import noise, read, results

GAUSSIAN = {"family": "shrinkage", "noise": "gaussian", "design": "identity", "n": 10}


def of_the_study(dataset, **fixed):
    return dataset.assign_attrs(study="excess_optimism", seed=0, fixed_parameters=json.dumps(GAUSSIAN | fixed))


def caveats(summary, quantity="x"):
    """By cell, as a program reads them."""
    return [line["caveats"] for line in json.loads(sure_dist.table(summary[[quantity]], "json"))]


@pytest.fixture
def heavy():
    dataset = noise({"noise_df": [3, 4, 5]}, names=("loss", "edf_stein", "df_naive"))
    return of_the_study(dataset, noise="student_t")


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-200, 0), (1e200, 0), (1e-90, 0), (1e90, 0), (1, 1e9)])
def test_the_effective_count_is_the_same_in_any_pieces_and_units(scale, shift):
    rng = np.random.default_rng(0)
    values = np.sort(rng.lognormal(size=(5, 400)))  # So that the pieces have different means.
    values[rng.random(values.shape) < 0.1] = values[0, :50] = np.nan
    deviations = values - np.nanmean(values, axis=1, keepdims=True)
    moments = Moments(5)
    for piece in np.split(values * scale + shift, [1, 3, 50, 300], axis=1):
        moments.add(np.arange(5), piece)
    expected = np.nansum(deviations**2, axis=1) ** 2 / np.nansum(deviations**4, axis=1)
    np.testing.assert_allclose(moments.effective_count, expected, rtol=1e-5)


def test_rare_and_constant_outcomes_are_marked_unless_theory_confirms_them():
    events = np.arange(1000) < np.array([0, 0, 1, 4, 6, 500])[:, None]
    summary = sure_dist.summarize(results({"x": events}, {"k": list(range(6))}, exact={"x": [0, 1e-4, *[None] * 4]}))
    assert caveats(summary) == ["", "no_variation", "few_replications", "few_replications", "", ""]


def test_ordinary_skewed_quantities_and_small_samples_are_not_marked():
    rng, shape = np.random.default_rng(0), (200, 1000)
    for values in (rng.exponential(size=shape), rng.chisquare(1, shape), rng.normal(size=(200, 8))):
        assert set(caveats(sure_dist.summarize(results({"x": values}, {"k": list(range(200))})))) == {""}


def test_an_infinite_variance_leaves_the_mean_and_no_standard_error(heavy):
    summary = sure_dist.summarize(heavy)
    assert np.isnan(summary["loss"].sel(statistic="se")).values.tolist() == [True, True, False]
    assert read(summary, "loss", noise_df=3)["mean"] == pytest.approx(heavy["loss"][0].mean())
    assert caveats(summary, "loss") == ["infinite_variance", "infinite_variance", ""]
    assert caveats(summary, "df_naive") == ["", "", ""]
    lines = csv.DictReader(io.StringIO(sure_dist.table(summary["loss"].sel(noise_df=4), "csv")))
    assert [(line["se"], line["caveats"]) for line in lines] == [("", "infinite_variance")]


def test_a_constant_has_a_variance_under_any_noise(heavy):
    summary = sure_dist.summarize(heavy.assign(loss_oracle=xr.zeros_like(heavy["loss"])))
    assert read(summary, "loss_oracle", noise_df=3)["se"] == 0


@pytest.mark.parametrize("data_parameters", [[], ["noise_df"]])
def test_a_difference_has_the_caveats_of_either_cell(heavy, data_parameters):
    found = sure_dist.compare(heavy.assign_attrs(data_parameters=json.dumps(data_parameters)), "noise_df=3")
    assert caveats(found, "loss") == ["infinite_variance"] * 2
    assert np.isnan(found["loss"].sel(statistic="se")).all()


@pytest.mark.parametrize(("data_parameters", "expected"), [([], ["few_replications", ""]), (["k"], ["", ""])])
def test_a_difference_is_judged_by_its_own_variance(data_parameters, expected):
    common, other = np.random.default_rng(0).normal(size=(2, 1000))
    values = np.array([common, common + (np.arange(1000) < 2), other])
    dataset = results({"x": values}, {"k": [0, 1, 2]}, data_parameters=data_parameters)
    assert caveats(sure_dist.compare(dataset, "k=0")) == expected


def test_a_rare_outcome_that_dominates_an_unpaired_difference_marks_it():
    small = 1e-3 * np.random.default_rng(0).normal(size=1000)
    dataset = results({"x": np.array([np.arange(1000) < 2, small])}, {"k": [0, 1]}, data_parameters=["k"])
    assert caveats(sure_dist.compare(dataset, "k=0")) == ["few_replications"]


@pytest.mark.parametrize(
    ("form", "across", "mark"),
    [
        ("table", None, "[%s]"),
        ("table", "quantity", "[%s]"),
        ("markdown", None, "[%s"),
        ("latex", None, r"\textsuperscript{%s}"),
    ],
)
def test_each_reason_has_one_letter_and_one_footnote(heavy, form, across, mark):
    text = sure_dist.table(heavy, form, across=across)
    assert (text.count(mark % "a"), text.count(mark % "b"), text.count(mark % "c")) == (2 + 1, 3 + 1, 0)
    assert text.count("quantiles") == text.count("needs Gaussian noise") == 1
    assert mark % "a" not in sure_dist.table(heavy[["df_naive"]], form, across=across)


def test_a_figure_has_the_letters_and_the_footnotes(heavy):
    figure = sure_dist.plot(heavy.isel(noise_df=[2, 0, 1]), "loss")
    marks = [(text.get_text(), text.xy[0]) for text in figure.axes[0].texts if isinstance(text, Annotation)]
    assert sorted(marks) == [("a", 3), ("a", 4)]
    assert [text.get_text()[:16] for text in figure.texts] == ["a: This can grow"]


def with_shortfall(values):
    axes = {"family": ["good.py:Good", "bad.py:Bad"], "k": list(range(values.shape[1]))}
    other = np.random.default_rng(1).normal(size=values.shape)
    return of_the_study(results({"edf": other, "loss": other, "df_shortfall": values}, axes))


@pytest.mark.parametrize(
    ("sd", "shortfall", "words"), [(0.01, 1, "falls short of"), (1e-15, -1, "exceeds"), (0, 1, "falls short of")]
)
def test_a_biased_df_is_told_in_words_whichever_quantities_are_shown(sd, shortfall, words, tmp_path):
    values = sd * np.random.default_rng(0).normal(size=(2, 3, 100)) + np.array([1e-13, shortfall])[:, None, None]
    dataset = with_shortfall(values)
    sentence = f"The df of bad.py:Bad {words} the covariance by about 1 at a fixed s; edf includes that."
    assert caveats(sure_dist.summarize(dataset), "edf") == [""] * 3 + ["biased_df"] * 3
    loss = select(dataset, quantities="loss")
    texts = [sure_dist.table(loss), as_headline(sure_dist.summarize(loss))]
    texts.append(sure_dist.table(sure_dist.compare(loss, "k=0"), "markdown"))
    if not sd:
        texts.append(sure_dist.report(dataset, tmp_path, quantities="loss").read_text("utf-8"))
    for text in texts:
        assert text.count(sentence) == 1
        assert "df of good" not in text


@pytest.mark.parametrize(("cells", "replications"), [(5000, 3), (2000, 200)])
def test_many_cells_with_an_unbiased_df_raise_no_alarm(cells, replications):
    values = np.random.default_rng(0).normal(size=(2, cells, replications))
    assert "The df of" not in as_headline(sure_dist.summarize(with_shortfall(values)))
