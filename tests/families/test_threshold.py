import csv
from pathlib import Path

import numpy as np
import pytest

from sure_dist.errors import ParameterError
from sure_dist.families.base import Problem
from sure_dist.families.design import Design
from sure_dist.families.monte_carlo import trial
from sure_dist.families.threshold import Garrote, SoftThreshold
from sure_dist.studies.signals import signal_shape
from sure_dist.theory.threshold_risk import oracle_threshold, threshold_risk
from tests.simulate import assert_mean, simulate

both = pytest.mark.parametrize("kind", [SoftThreshold, Garrote])
both_names = pytest.mark.parametrize("family", ["soft_threshold", "garrote"])

with (Path(__file__).parents[1] / "paper_sweep.csv").open() as file:
    REFERENCE = {
        (row["signal"], int(row["n"]), row["quantity"]): (float(row["value"]), float(row["se"]))
        for row in csv.DictReader(file)
        if row["family"] == "soft_threshold"
    }


def by_definition(kind, y, threshold):
    """The estimate, df and SURE along the last axis."""
    kept = np.abs(y) > threshold
    ratio = np.where(kept, threshold, 0) / np.where(kept, np.abs(y), 1)
    pull, df = (ratio, kept) if kind is SoftThreshold else (ratio**2, kept + ratio**2)
    residual = np.where(kept, pull * y, y)
    return y - residual, df.sum(axis=-1), (residual**2).sum(axis=-1) + 2 * df.sum(axis=-1)


def awkward_rows(n, rng):
    z = rng.standard_normal(n)
    return np.array(
        [
            z,
            z + 2,
            z + 5,
            z * 1.5,
            z + 4 * (rng.random(n) < 0.1),
            np.sort(np.abs(z)),
            np.round(z * 1.3),
            np.round(z * 12) / 8,
            rng.choice(z[: 1 + n // 20] * 1.4, n),
            np.where(rng.random(n) < 0.5, 0, 3 * z),
            np.where(np.arange(n) % 3, z, 1e12),
            np.where(np.arange(n) % 2, 3 * z, 1e-200 * z),
            rng.standard_cauchy(n),
            np.sqrt(rng.exponential(2, n)),  # SURE has no drift here, so little can be ruled out early.
            np.zeros(n),
            np.full(n, -1.0),
            np.full(n, 1.5),
        ]
    )


@both
@pytest.mark.parametrize("n", [1, 2, 3, 5, 16, 17, 63, 130, 320, 321, 777])
def test_tuning_equals_brute_force(kind, n):
    y = awkward_rows(n, np.random.default_rng(n))
    family = kind(Problem(n))
    fit = family.tune(y)
    estimate, df, sure = by_definition(kind, y, fit.tuning[:, None])
    np.testing.assert_allclose(fit.estimate, estimate, rtol=1e-13, atol=1e-14)
    np.testing.assert_allclose(fit.df, df, rtol=1e-13)
    np.testing.assert_array_equal(family.kept(y, fit), np.abs(y) > fit.tuning[:, None])
    for row, threshold, found in zip(y, fit.tuning, sure, strict=True):
        candidates = np.append(np.abs(row), 0)
        assert threshold in candidates
        others = np.append(candidates, np.linspace(0, 5, 50))
        assert found <= by_definition(kind, row, others[:, None])[2].min() * (1 + 1e-12)


@both
@pytest.mark.parametrize(("n", "repeats"), [(60_001, 1), (401, 100)])
def test_long_rows_equal_a_full_sort(kind, n, repeats):
    rng = np.random.default_rng(0)
    y = np.concatenate([awkward_rows(n, rng) for _ in range(repeats)])
    squares = np.sort(np.column_stack([np.zeros(len(y)), y**2]))
    sure = np.cumsum(squares, axis=1) + 2 * np.arange(n, -1, -1)
    if kind is SoftThreshold:
        sure += squares * np.arange(n, -1, -1)
    else:
        inverses = np.column_stack([1 / np.maximum(squares[:, 1:], 1e-290), np.zeros(len(y))])
        sure += squares * (squares + 2) * np.cumsum(inverses[:, ::-1], axis=1)[:, ::-1]
    found = by_definition(kind, y, kind(Problem(n)).tune(y).tuning[:, None])[2]
    np.testing.assert_allclose(found, sure.min(axis=1), rtol=1e-11)


def test_a_value_at_the_threshold_is_deleted_and_keeping_nothing_is_the_largest_size():
    fit = SoftThreshold(Problem(3, sigma=2.0)).tune(np.array([[0.5, -0.75, 0.25], [0.5, -9.0, 0.0]]))
    assert fit.tuning.tolist() == [1.5, 1.0]
    assert fit.df.tolist() == [0, 1]
    assert fit.estimate.tolist() == [[0, 0, 0], [0, -8.5, 0]]


@both
@pytest.mark.parametrize("n", [7, 100, 1000])
def test_a_row_does_not_depend_on_its_batch(kind, n):
    y, family = awkward_rows(n, np.random.default_rng(1)), kind(Problem(n))
    variances = np.linspace(0.01, 2, len(y))

    def everything(rows):
        return *family.tune(y[rows])[:3], family.anchor(y[rows], variances[rows])

    whole = everything(slice(None))
    for row in range(len(y)):
        for together, alone in zip(whole, everything(slice(row, row + 1)), strict=True):
            np.testing.assert_array_equal(together[row], alone[0])


@both
def test_each_centre_has_its_own_fixed_threshold(kind):
    y, thresholds = 2 * np.random.default_rng(2).standard_normal((3, 4, 21)), np.array([0, 1.2, np.inf])
    found = kind(Problem(21)).fixed(y, thresholds)
    for ours, expected in zip(found, by_definition(kind, y, thresholds[:, None, None])[:2], strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-13)


@both
def test_a_design_must_be_orthogonal(kind):
    assert kind(Problem(3, design=Design.of(np.array([[1.0, 0], [0, 5], [0, 0]])))).dimension == 2
    with pytest.raises(ParameterError, match="orthogonal") as error:
        kind(Problem(3, design=Design.of(np.array([[1.0, 1], [0, 5], [0, 0]]))))
    assert {"family", "design"} <= set(error.value.keys)


@both
@pytest.mark.parametrize("height", [0.5, 1, 2, 3, 40])
@pytest.mark.parametrize("share", [0.02, 0.3, 1])
def test_the_anchor_is_nearly_as_good_as_the_oracle(kind, height, share):
    centre = height * (np.arange(100) < 100 * share) * np.linspace(0.7, 1.3, 100)
    anchor = kind(Problem(100)).anchor(centre[None], np.ones(1))[0]
    risks = threshold_risk(kind.rule, centre, np.array([[anchor], [oracle_threshold(kind.rule, centre)]])).sum(axis=1)
    assert risks[0] < 1.005 * risks[1]


@both
@pytest.mark.parametrize("variance", [1.0, 0.1])
def test_the_anchor_gives_nearly_the_best_control_variate(kind, variance):
    n, rng = 5000, np.random.default_rng(3)
    family, centre = kind(Problem(n)), 2 + rng.standard_normal((1, n))
    noise, variances = np.sqrt(variance) * rng.standard_normal((1, 200, n)), np.array([variance])
    found = trial(family, centre, noise, variances, family.anchor(centre, variances))
    in_hindsight = trial(family, centre, noise, variances, np.median(found.fit.tuning, keepdims=True))
    spread = found.edf.std()
    assert spread < 1.2 * in_hindsight.edf.std() < found.plain_term.std() / 5


def test_the_oracle_risks_of_the_paper_sweep():
    exact = {key[:2]: value for key, (value, _) in REFERENCE.items() if key[2] == "loss_oracle"}
    assert len(exact) == 30
    for (signal, n), value in exact.items():
        means = 4 * signal_shape(signal, n)
        assert threshold_risk("soft", means, oracle_threshold("soft", means)).sum() == pytest.approx(value, rel=2e-9)


@pytest.mark.parametrize(
    ("signal", "n"), [("zero", 10), ("zero", 316), ("zero", 5000), ("weak_sparsity", 40), ("strong_sparsity", 630)]
)
def test_cells_of_the_paper_sweep(signal, n):
    values = simulate(4000, family="soft_threshold", n=n, signal=signal, bootstrap_draws=16)
    for name in ("edf", "df_naive", "sure_min", "test_error", "edf_bootstrap"):
        target, se = REFERENCE[signal, n, name]
        assert_mean(values[name], target, target_se=se, sees=0.15 * target)


def test_zero_is_a_candidate():
    assert_mean(simulate(2000, family="soft_threshold", n=100, signal="constant", amplitude=5)["loss"], 100, sees=2)


def test_the_control_variate_with_a_dense_signal():
    values = simulate(2000, family="soft_threshold", n=5000, signal="constant", amplitude=2)
    assert values["edf_plain"].std() == pytest.approx(165, rel=0.1)
    assert values["edf"].std() == pytest.approx(4.05, rel=0.15)


def test_the_bootstraps_are_biased_and_the_residual_one_fails():
    cell = {"family": "soft_threshold", "n": 200, "signal": "weak_sparsity"}
    assert_mean(simulate(20_000, **cell)["edf"], 6.99, target_se=0.04, sees=0.4)
    for bootstrap, target in [("parametric", 5.50), ("residual", -0.17)]:
        values = simulate(2000, bootstrap=bootstrap, bootstrap_draws=32, **cell)
        assert_mean(values["edf_bootstrap"], target, target_se=0.04, sees=0.5)


@both_names
@pytest.mark.parametrize("n", [200, 20_000])
def test_a_strong_signal_does_not_swamp_the_residual_bootstrap(family, n):
    """Without a control variate, the signal alone would add 20·√(20/32), or 16, to its standard deviation."""
    cell = {"design": "orthogonal", "p": 20, "signal": "constant", "amplitude": 20, "bootstrap": "residual"}
    assert simulate(30, family=family, n=n, bootstrap_draws=32, **cell)["edf_bootstrap"].std() < 2.5


@both_names
@pytest.mark.parametrize("data", [{}, {"design": "orthogonal", "p": 12, "condition": 2}, {"sigma_ratio": 3}])
def test_the_three_edfs_agree_and_theorem_1_holds(family, data):
    values = simulate(40_000, family=family, n=20, signal="weak_sparsity", sigma=1.5, **data)
    assert_mean(values["edf_plain"] - values["edf"], 0, sees=0.2)
    assert_mean(values["edf_observed"] - values["edf"], 0, sees=0.3)
    for positive in (values["edf"], values["excess_risk"], values["excess_optimism"] - values["excess_risk"]):
        assert positive.mean() > 4 * positive.std() / np.sqrt(len(positive))


@both_names
@pytest.mark.parametrize("bootstrap", ["parametric", "perturbation", "residual"])
def test_results_scale_with_sigma(family, bootstrap, monkeypatch):
    """With the seed's label held fixed, the same standard noise serves both values of sigma."""
    monkeypatch.setattr("sure_dist.studies.excess_optimism.study.ExcessOptimism.data", lambda self, cell: {})
    cell = {"family": family, "n": 400, "signal": "weak_sparsity", "bootstrap": bootstrap, "bootstrap_draws": 20}
    unit, scaled = simulate(20, **cell), simulate(20, sigma=8, amplitude=32, **cell)
    for name, power in {"tuning": 1, "sure_min": 2, "loss_oracle": 2, "edf": 0, "edf_bootstrap": 0}.items():
        np.testing.assert_allclose(scaled[name], 8**power * unit[name], rtol=1e-12)
