"""The NumPy versions that the benchmarks time do the same work as the product."""

import pytest
from scipy.stats import sem

from benchmarks.families import BOOTSTRAPS, CASES, set_up
from tests.simulate import assert_mean


@pytest.mark.parametrize("bootstrap", BOOTSTRAPS)
@pytest.mark.parametrize("family", CASES)
def test_the_yardstick_has_the_same_means(family, bootstrap):
    given = CASES[family][0] | {"family": family, "bootstrap": bootstrap, "n": 11, "bootstrap_draws": 3}
    ours, theirs = (run(20_000) for run in set_up(given))
    for name, values in zip(("sure_min", "loss", "test_error", "edf_plain", "edf_bootstrap"), theirs, strict=True):
        scale = 1 if name.startswith("edf") else given["sigma"] ** 2
        # Without a design, residuals can be tiny, and dividing by their variance leaves tails too long for a mean.
        if name != "edf_bootstrap" or bootstrap != "residual" or "p" in given:
            assert_mean(ours.values[name] / scale, values.mean(), target_se=sem(values), sees=0.6)
