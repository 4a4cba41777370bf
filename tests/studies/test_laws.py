"""The oracle and the test data follow the laws that plain simulation gives."""

import numpy as np
import pytest

from tests.simulate import assert_mean, simulate

MIXING = {"design": "orthogonal", "n": 400, "p": 300, "signal": "strong_sparsity"}


@pytest.mark.parametrize(("family", "risk", "excess"), [("soft_threshold", 27.1, 4.2), ("garrote", 22.3, 5.1)])
def test_the_oracle_suits_noise_that_the_columns_have_mixed(family, risk, excess):
    """The targets come from plain NumPy. The threshold for one observation's noise has risks of 29.7 and 26.9."""
    found = simulate(4000, family=family, noise="laplace", **MIXING)
    assert_mean(found["loss_oracle"], risk, sees=1, target_se=0.1)
    assert_mean(found["excess_risk"], excess, sees=1, target_se=0.1)


def test_the_oracle_beats_tuning_under_heavy_tails():
    found = simulate(2000, family="soft_threshold", noise="student_t", noise_df=3, **MIXING)
    assert found["excess_risk"].mean() > 0


@pytest.mark.parametrize("signal", ["zero", "constant"])
def test_a_pilot_oracle_may_lie_at_either_end(signal):
    given = {"design": "orthogonal", "n": 30, "p": 8, "signal": signal, "amplitude": 50, "noise": "laplace"}
    found = simulate(4000, family="soft_threshold", **given)
    assert_mean(found["loss_oracle"], 0 if signal == "zero" else 8, sees=0.4)


def test_paired_cells_are_tested_on_the_same_data():
    """Shrinkage against least squares, with n = 10 means of 2. The share of wins rests on the joint law."""
    y, fresh = 2 + np.random.default_rng(0).standard_normal((2, 200_000, 10))
    shrunk = y * np.maximum(1 - 10 / np.vecdot(y, y), 0)[:, None]
    wins = np.vecdot(fresh - shrunk, fresh - shrunk) < np.vecdot(fresh - y, fresh - y)
    given = {"n": 10, "signal": "constant", "amplitude": 2}
    first, second = (simulate(20_000, family=name, **given)["test_error"] for name in ("shrinkage", "least_squares"))
    assert_mean(first < second, wins.mean(), sees=0.02, target_se=wins.std() / len(wins) ** 0.5)


@pytest.mark.parametrize("noise", ["gaussian", "laplace"])
@pytest.mark.parametrize("other", ["ridge", "nested_subsets", "nearest_neighbors"])
def test_the_test_data_are_shared_whatever_coordinates_a_family_works_in(tmp_path, other, noise):
    """Test error less loss is mostly the squared length of the test noise. With other noise it would not correlate."""
    np.save(tmp_path / "mean.npy", np.sin(np.arange(40)))
    given = {"design": "gaussian", "n": 40, "p": 3, "signal_file": "mean.npy", "noise": noise, "folder": tmp_path}
    first, second = (simulate(4000, family=name, **given) for name in ("least_squares", other))
    assert_mean(second["test_error"] - second["loss"], 40, sees=1.2)
    extras = [found["test_error"] - found["loss"] for found in (first, second)]
    assert np.corrcoef(*extras)[0, 1] > 0.7
