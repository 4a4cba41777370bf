import numpy as np
import pytest

from sure_dist.numerics.rows import row_dot, row_product


@pytest.mark.parametrize("size", [0, 1, 3, 6, 7, 15, 16, 17, 100, 1003])
def test_row_dot_matches_numpy_in_any_batch(size):
    left, right = np.random.default_rng(size).standard_normal((2, 9, size))
    whole = row_dot(left, right)
    np.testing.assert_allclose(whole, np.vecdot(left, right), atol=1e-12)
    np.testing.assert_array_equal(row_dot(left[3:8:2], np.asfortranarray(right[3:8:2])), whole[3:8:2])


@pytest.mark.parametrize("size", [1, 15, 16, 33, 1029])
@pytest.mark.parametrize("inner", [0, 1, 127, 128, 129, 300])
def test_row_product_matches_numpy_in_any_batch(inner, size):
    rng = np.random.default_rng([inner, size])
    rows, matrix = rng.standard_normal((11, inner)), rng.standard_normal((size, inner)).T
    whole = row_product(rows, matrix)
    np.testing.assert_allclose(whole, rows @ matrix, atol=1e-12)
    for start, stop in [(0, 0), (0, 1), (1, 3), (2, 9), (10, 11)]:
        np.testing.assert_array_equal(row_product(rows[start:stop], matrix), whole[start:stop])


def test_a_bad_row_spoils_no_other():
    rows = np.ones((3, 5))
    rows[1] = np.nan
    np.testing.assert_array_equal(row_dot(rows, rows), [5, np.nan, 5])
    np.testing.assert_array_equal(row_product(rows, np.ones((5, 2)))[:, 1], [5, np.nan, 5])


def test_shapes_that_do_not_match_are_refused():
    with pytest.raises(ValueError, match="one shape"):
        row_dot(np.ones((2, 3)), np.ones((2, 4)))
    with pytest.raises(ValueError, match="as many columns"):
        row_product(np.ones((2, 3)), np.ones((4, 2)))
