"""The paper's experiment against values computed independently of this package (se 0 there means exact)."""

import csv

import numpy as np
import pytest

import sure_dist
from tests.stores import ROOT, run


def reference_rows(summary):
    with (ROOT / "tests/paper_sweep.csv").open() as file:
        for row in csv.DictReader(file):
            ours = summary[row["quantity"]].sel(family=row["family"], signal=row["signal"], n=int(row["n"]))
            yield row["quantity"], float(row["value"]), float(row["se"]), ours.to_series()


def assert_agrees(summary, sees):
    """The z-scores look standard normal, and a relative error of ``sees`` in the typical edf would show."""
    scores, resolutions = [], []
    for quantity, value, se, ours in reference_rows(summary):
        if se == 0:
            assert ours["exact"] == pytest.approx(value, rel=1e-8, abs=1e-12)
        if ours["se"] == 0:
            assert ours["mean"] == value
            continue
        scores.append((ours["mean"] - value) / np.hypot(ours["se"], se))
        if quantity.startswith("edf"):
            resolutions.append(4 * np.hypot(ours["se"], se) / value)
    assert len(scores) == 340
    assert np.median(resolutions) < sees
    assert np.abs(scores).max() < 4.5  # One chance in 400 over all the rows.
    # Rows of one data set are correlated, so these count as about 100 independent scores, and the limits are 4 se.
    assert abs(np.mean(scores)) < 0.4
    assert 0.72 < np.std(scores) < 1.28


def test_a_reduced_run_agrees_with_the_reference(client, tmp_path):
    # The mean of edf_bootstrap does not depend on the number of draws.
    job = sure_dist.Job.load(ROOT / "jobs/paper.toml", {"replications": 2000, "bootstrap_draws": 16})
    assert_agrees(sure_dist.summarize(run(job, tmp_path, client)), sees=0.1)


@pytest.mark.slow
def test_the_full_run_agrees_with_the_reference(tmp_path):
    assert_agrees(sure_dist.summarize(sure_dist.run(ROOT / "jobs/paper.toml", tmp_path, progress=False)), sees=0.05)
