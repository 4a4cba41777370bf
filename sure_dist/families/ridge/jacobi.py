"""LAPACK's Jacobi SVD, called without the GIL.

SciPy's Python wrapper holds the GIL, for minutes on a large design, and Dask then takes the worker for frozen.
"""

import ctypes

import numpy as np
from numba.extending import get_cython_function_address

from sure_dist.numerics.arrays import Array


def jacobi_svd(wide: Array) -> tuple[Array, Array]:
    """The left singular vectors and the singular values, which are accurate whatever the units of the columns."""
    tall = np.array(wide.T, dtype=float, order="F")  # LAPACK overwrites it.
    m, n = tall.shape
    values, right, left = np.zeros(n), np.zeros((m, n), order="F"), np.zeros((n, n), order="F")
    work, integer_work = np.zeros(max(2 * m + n, 6 * n + 2 * n * n)), np.zeros(m + 3 * n, np.intc)
    rows, columns, work_size, info = (np.array(number, np.intc) for number in (m, n, len(work), 0))
    # Full pivoting, and both sets of vectors, with no values cut off, no transposing and no perturbing.
    options = [np.array(letter, "S1") for letter in "FUVNNN"]
    arguments = [*options, rows, columns, tall, rows, values, right, rows, left, columns]
    arguments += [work, work_size, integer_work, info]
    signature = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(arguments))
    dgejsv = signature(get_cython_function_address("scipy.linalg.cython_lapack", "dgejsv"))
    dgejsv(*(argument.ctypes.data for argument in arguments))
    if info:
        raise np.linalg.LinAlgError("SVD did not converge")
    return left, values * (work[0] / work[1])
