"""``estimate`` takes σ from no model that the family does not assume."""

import numpy as np
import pytest

from sure_dist.errors import InputError
from sure_dist.estimation import estimate
from tests.simulate import assert_mean

OWN = """
import numpy as np

class Kernel:
    s_grid = [0.01, 0.03, 0.1, np.inf]
    def __init__(self, x):
        self.distances = abs(x - x.T)
    def hat(self, s):
        weights = np.exp(-self.distances / s)
        return weights / weights.sum(axis=0)
    def estimate(self, y, s):
        return y @ self.hat(s)
    def df(self, y, s):
        return np.trace(self.hat(s))

class Line(Kernel):
    def __init__(self, x):
        self.x = x - x.mean()
    def hat(self, s):
        return 1 / len(self.x) + self.x @ np.linalg.pinv(self.x) / (1 + s)
"""


def neighbours(y, x=None, **options):
    return estimate(y, "nearest_neighbors", x, draws=2, **options)


def sine(rng, x):
    return 3 * np.sin(2 * np.pi * x) + 0.5 * rng.standard_normal(len(x))


@pytest.mark.parametrize("layout", ["scattered", "replicated", "in order"])
def test_neighbours_find_the_noise_about_a_sine_curve(layout):
    """The residuals of a straight line would make the variance 2, not 0.25."""
    rng = np.random.default_rng(0)
    x = {"scattered": rng.random(300), "replicated": rng.integers(6, size=300) / 6}.get(layout, np.arange(300) / 300)
    variances, refused = [], 0
    for _ in range(100):
        try:
            variances.append(neighbours(sine(rng, x), None if layout == "in order" else x).sigma ** 2)
        except InputError:
            refused += 1
    assert refused <= 3
    assert_mean(variances, 0.25, sees=0.02)


def test_tied_rows_count_alike_in_any_order_and_units():
    rng = np.random.default_rng(1)
    x = np.append(np.arange(60), [10, 10, 40])
    y, order = sine(rng, x / 200), rng.permutation(63)
    distances = np.abs(x[:, None] - x) + np.diag(np.full(63, np.inf))
    halves = [np.mean((y[i] - y[row == row.min()]) ** 2) / 2 for i, row in enumerate(distances)]
    found = neighbours(y[order] + 1e6, 2000 + 0.1 * x[order])
    assert (found.sigma**2, found.sigma_source) == (pytest.approx(np.mean(halves)), "differences")
    assert "from differences between nearest rows" in str(found)


def test_neighbours_ask_for_sigma_where_differences_cannot_tell():
    rng = np.random.default_rng(2)
    x = rng.random((400, 8))
    y, grid = sine(rng, x[:, 0]), np.arange(400)
    for response, predictors, reason in [
        (y, x, "too far apart"),
        (y[:2], x[:2, 0], "too far apart"),
        (sine(rng, grid / 20), None, "changes too fast"),
        (np.append(y, y[:100]), np.append(x[:, 0], x[:100, 0]), "100 rows are copies"),
        (np.ones(400), x[:, 0], "the same in all neighbouring rows"),
    ]:
        with pytest.raises(InputError, match=f"{reason}.*--sigma"):
            neighbours(response, predictors)
        assert neighbours(response, predictors, sigma=0.5).sigma == 0.5


def test_a_rounded_response_is_not_taken_for_copies():
    rng = np.random.default_rng(3)
    x = np.arange(400) % 4
    y = np.round(x + 2 * rng.standard_normal(400))
    assert neighbours(y, x).sigma ** 2 == pytest.approx(np.mean([y[x == level].var(ddof=1) for level in range(4)]))


def test_too_many_rows_are_refused_before_their_pairs_are_compared():
    with pytest.raises(InputError, match="at most 10,000"):
        neighbours(np.random.default_rng(4).standard_normal(10**6))


@pytest.mark.parametrize("periods", [1, 30])
def test_a_users_family_gets_the_linear_models_sigma_only_if_its_fits_are_linear(tmp_path, periods):
    """With 30 periods the smoother is tuned to a constant, which does lie in the span."""
    (file := tmp_path / "own.py").write_text(OWN)
    x = np.arange(60) / 60
    y = sine(np.random.default_rng(5), periods * x + 0.25) + 1e7
    with pytest.raises(InputError, match=r"more than a linear model.*--sigma"):
        estimate(y, f"{file}:Kernel", x, draws=2)
    assert estimate(y, f"{file}:Kernel", x, 0.5, draws=2).sigma == 0.5
    residuals = y - np.polyval(np.polyfit(x, y, 1), x)
    assert estimate(y, f"{file}:Line", x, draws=2).sigma ** 2 == pytest.approx(residuals @ residuals / 58)
