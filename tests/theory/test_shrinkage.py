"""The means for shrinkage against closed forms, high-precision sums and the paper's inequalities."""

import csv
import math
import subprocess
import sys
from pathlib import Path

import mpmath
import numpy as np
import pytest
from scipy import stats

from sure_dist import theory
from sure_dist.errors import InputError
from tests.simulate import assert_mean
from tests.simulate import theory as known


def by_poisson_sum(rank, noncentrality, offset):
    """Every term of the mixture of central χ² laws, each in closed form."""
    with mpmath.workdps(40):
        half, c, sums = mpmath.mpf(noncentrality) / 2, mpmath.mpf(offset), mpmath.zeros(3, 1)
        for count in range(int(half + 12 * mpmath.sqrt(half) + 30)):
            shape = mpmath.mpf(rank) / 2 + count
            above = mpmath.gammainc(shape, c / 2, regularized=True)
            inverse = mpmath.gammainc(shape - 1, c / 2) / mpmath.gamma(shape) / 2
            below = 2 * shape * mpmath.gammainc(shape + 1, 0, c / 2, regularized=True)
            sums += mpmath.exp(-half) * half**count / mpmath.factorial(count) * mpmath.matrix([above, inverse, below])
        edf, df, train = 2 * c * sums[1], rank * (sums[0] - c * sums[1]), sums[2] + c * c * sums[1]
        return [float(value) for value in (edf, df, train, train + 2 * (df + edf) - rank)]


@pytest.mark.parametrize("rank", [1, 2, 3, 10, 401])
@pytest.mark.parametrize("noncentrality", [0, 1e-9, 0.7, 30, 260])
def test_means_match_the_poisson_mixture(rank, noncentrality):
    assert theory.shrinkage_means(rank, noncentrality)[:4] == pytest.approx(
        by_poisson_sum(rank, noncentrality, rank), rel=1e-10
    )
    if rank > 2:
        expected = by_poisson_sum(rank, noncentrality, rank - 2)
        assert theory.james_stein_means(rank, noncentrality)[:4] == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("rank", [3, 10, 5000, 10**7])
def test_edf_without_signal_has_its_closed_form(rank):
    means = theory.shrinkage_means(rank, 0)
    assert means.edf == pytest.approx(2 * rank / (rank - 2) * stats.chi2.sf(rank, rank - 2), rel=1e-10)
    assert means.risk == pytest.approx(means.edf, rel=1e-9)


@pytest.mark.parametrize("rank", [1, 7, 10**4, 10**7])
@pytest.mark.parametrize("noncentrality", [1e6, 1e9, 3.3e15, 1e17, 1e24, 1e40])
def test_means_with_a_strong_signal_match_an_integral_of_the_laplace_transform(rank, noncentrality):
    with mpmath.workdps(100):
        r, signal = mpmath.mpf(rank), mpmath.mpf(noncentrality)
        m = r + signal

        def transform(u):
            return (1 + 2 * u / m) ** (-r / 2) * mpmath.exp(-signal * u / (m + 2 * u))

        inverse = mpmath.quad(transform, [0, 20, 80, 260], method="gauss-legendre") / m
        expected = [2 * r * inverse, r - r * r * inverse, r * r * inverse, r * r / m - r * (r - 4) * inverse]
    means = theory.shrinkage_means(rank, noncentrality)
    found = [means.edf, means.df_naive, means.train_error, means.excess_risk]
    assert found == pytest.approx([float(value) for value in expected], rel=1e-9, abs=0)


@pytest.mark.parametrize("noncentrality", [300, 4000, 20_000])
def test_a_weak_signal_in_ten_million_coordinates_matches_the_mixture(noncentrality):
    rank, counts = 10**7, np.arange(noncentrality)
    degrees = rank + 2 * counts - 2
    expected = 2 * rank * stats.poisson.pmf(counts, noncentrality / 2) @ (stats.chi2.sf(rank, degrees) / degrees)
    assert theory.shrinkage_means(rank, noncentrality).edf == pytest.approx(expected, rel=1e-7)


def test_the_inequalities_of_the_paper_hold_everywhere():
    rng = np.random.default_rng(0)
    for _ in range(400):
        rank = round(10 ** rng.uniform(0, rng.choice([1.5, 7])))
        noncentrality = 10 ** rng.uniform(-3, rng.choice([3, 24]))
        tuned, stein = theory.shrinkage_means(rank, noncentrality), theory.james_stein_means(rank, noncentrality)
        assert 0 < tuned.edf <= theory.SHRINKAGE_EDF_BOUND
        assert tuned.excess_risk <= 2 * tuned.edf * (1 + 1e-9)
        assert tuned.risk <= theory.shrinkage_risk_bound(rank, noncentrality) == tuned.oracle_risk + 4
        assert stein.risk <= theory.james_stein_risk_bound(rank, noncentrality) == tuned.oracle_risk + 2
        if rank >= 5:
            assert max(stein.excess_risk, tuned.excess_risk) < rank**2 / (rank + noncentrality)  # Least squares'.


def test_james_stein_beats_tuned_shrinkage_only_when_there_is_enough_signal():
    """Remark 7 of the paper says that it always does."""
    energies = np.random.default_rng(0).chisquare(10, 400_000)
    for means, offset, rounded in [(theory.shrinkage_means, 10, 0.66), (theory.james_stein_means, 8, 1.26)]:
        assert_mean(np.maximum(1 - offset / energies, 0) ** 2 * energies, means(10, 0).risk, sees=0.02)
        assert round(means(10, 0).risk, 2) == rounded
    assert theory.james_stein_means(10, 20).risk < theory.shrinkage_means(10, 20).risk


def test_the_oracle_has_the_least_risk_of_any_fixed_factor():
    s = np.linspace(0, 3, 30_001)
    risks = (s**2 * 20 + 8) / (1 + s) ** 2
    assert theory.shrinkage_oracle(8, 20) == pytest.approx((s[risks.argmin()], risks.min()))
    assert theory.shrinkage_oracle(8, 0) == (math.inf, 0)


def test_the_exact_rows_of_the_reference_sweep():
    with (Path(__file__).parents[1] / "paper_sweep.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if float(row["se"]) == 0]
    assert len(rows) > 150
    for row in rows:
        exact = known(family=row["family"], signal=row["signal"], n=int(row["n"])).exact
        assert exact[row["quantity"]] == pytest.approx(float(row["value"]), rel=1e-7), row


@pytest.mark.parametrize(
    ("call", "word"),
    [
        (lambda: theory.shrinkage_means(0, 1), "rank"),
        (lambda: theory.shrinkage_means(2.5, 1), "whole"),
        (lambda: theory.shrinkage_means(10**400, 1), "rank"),
        (lambda: theory.james_stein_means("5", 1), "real number"),
        (lambda: theory.shrinkage_means(5, math.nan), "noncentrality"),
        (lambda: theory.shrinkage_means(5, [1, 2]), "one number"),
        (lambda: theory.risk_bound(1, -1), "edf"),
        (lambda: theory.hard_threshold_means([1, math.inf]), "means"),
        (lambda: theory.hard_threshold_means([1], penalty=-1), "penalty"),
        (lambda: theory.nested_pair_bound([]), "one or more"),
        (lambda: theory.nested_pair_bound([[1], [1, 2]]), "regular"),
        (lambda: theory.nested_pair_bound([1, 2], sizes=[0, 3]), "sizes"),
        (lambda: theory.nested_window_bound(np.ones(10**5)), "limit"),
        (lambda: theory.gaussian_surface_area([1, 2], [1, 2, 3]), "broadcast"),
        (lambda: theory.search_bound(None), "ranks"),
    ],
)
def test_bad_arguments_are_named(call, word):
    with pytest.raises(InputError, match=word):
        call()


def test_importing_the_theory_loads_nothing_heavy():
    heavy = "{'numba', 'pandas', 'scipy.stats', 'scipy.optimize', 'scipy.integrate'}"
    subprocess.run(
        [sys.executable, "-c", f"import sys, sure_dist.theory; assert not {heavy} & set(sys.modules)"], check=True
    )
