import numpy as np
import pytest
from scipy import stats

from sure_dist.numerics.keys import stream_key
from sure_dist.numerics.sampling import Noise, normal_and_chi_square, uniforms

KEY = stream_key("noise test")
FOUR_ERRORS = 6e-5  # The chance of being four standard errors out.
SAMPLERS = {
    "gaussian": (Noise().draw, stats.norm()),
    "laplace": (Noise("laplace").draw, stats.laplace(scale=0.5**0.5)),
    "student_t": (Noise("student_t", 4.5).draw, stats.t(4.5, scale=(2.5 / 4.5) ** 0.5)),
    "uniform": (uniforms, stats.uniform()),
}


@pytest.mark.parametrize("size", [1, 3, 32, 33, 70])
@pytest.mark.parametrize("name", SAMPLERS)
def test_values_are_independent_draws_of_their_law(name, size):
    draw, law = SAMPLERS[name]
    count = 300_000 // (size + 10)
    units = law.cdf(np.hstack([draw(KEY, np.arange(count), size, part) for part in (0, 1)]))
    assert stats.kstest(units.ravel(), "uniform", method="asymp").pvalue > FOUR_ERRORS
    # Between any two places in two neighbouring replications, in value and in size.
    pairs = np.hstack([units[0 : count - 1 : 2], units[1::2]]) - 0.5
    for values in (pairs, np.abs(pairs)):
        correlations = np.corrcoef(values.T)[np.triu_indices(4 * size, 1)]
        assert np.abs(correlations).max() * np.sqrt(len(pairs)) < stats.norm.isf(FOUR_ERRORS / 2 / len(correlations))


@pytest.mark.parametrize("size", [1, 3, 32, 33])
@pytest.mark.parametrize("name", SAMPLERS)
def test_a_row_depends_only_on_its_replication(name, size):
    draw, some = SAMPLERS[name][0], np.array([39, 0, 17])
    np.testing.assert_array_equal(draw(KEY, some, size, 2), draw(KEY, np.arange(40), size, 2)[some])


@pytest.mark.parametrize("degrees", [1.0, 2.0, 3.0, 23.0, 24.0, 25.0, 1e7])
def test_the_normal_and_the_chi_square_are_independent_and_have_their_laws(degrees):
    normals, chi_squares = normal_and_chi_square(KEY, np.arange(100_001), degrees)
    assert stats.kstest(normals, "norm", method="asymp").pvalue > FOUR_ERRORS
    assert stats.kstest(chi_squares, stats.chi2(degrees).cdf, method="asymp").pvalue > FOUR_ERRORS
    assert stats.spearmanr(np.abs(normals), chi_squares).pvalue > FOUR_ERRORS
