"""The numbers from which `sketch` predicts the SURE curve of a data set, and the choice among them.

Two clues are free: 1 and |y|². The fit at a knot, a *probe*, gives more. Its estimate alone gives the training error,
⟨y, estimate⟩, and moments of the shares tᵢ = estimateᵢ/yᵢ. Those say much about a rule that treats each value by
itself, whose terms of SURE at other knots are nearly polynomials in tᵢ. SURE is a clue too, but costs a call of df.
"""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sure_dist.families.user.code import Values
from sure_dist.numerics.arrays import Array, Integers
from sure_dist.numerics.jit import inline, kernel
from sure_dist.numerics.lanes import WIDTH, fma, load_first, minimum, select, splat, total

FREE, PER_PROBE = 2, 13
SURE, TRAIN, INNER, MOMENTS = range(4)  # Among the clues of a probe. The moments go on to its end.
MAX_SHAPES = 32

# On the sample, a prediction at a knot may be off by a share of the height of the curve there or at the next knots,
# above its least value, plus an amount in units of σ². The knots themselves can hide a dip as shallow as that.
_RELATIVE_ERROR, _ABSOLUTE_ERROR = 1e-2, 1e-3
_NEAR = 0.1  # Next to the least value, the share is this much smaller: a minimum that is off costs two more fits.
_NOVELTY = 1e-6  # A clue is left out if the others explain all but this share of it.
_USEFUL = 0.8  # A moment must leave at most this share of the squared errors.


def free_clues(y: Array) -> Array:
    """For whitened rows."""
    return np.column_stack([np.ones(len(y)), np.vecdot(y, y)])


def probe_clues(y: Array, data: Array, values: Values, last: int) -> Array:
    """For the whitened rows ``y``, which are ``data`` in the user's units. Clues after the ``last`` may be left 0."""
    out = np.zeros((len(y), PER_PROBE))
    out[:, SURE], out[:, TRAIN] = values.sure, values.train
    if last >= INNER:
        out[:, INNER] = np.vecdot(y, values.estimate)
    if last >= MOMENTS:
        _moments(y, data, values.estimate, out)
    return out


def sure_of(table: Array) -> Array:
    """The curves in a table that holds the free clues, and then those of each knot."""
    return table[:, FREE + SURE :: PER_PROBE]


@inline
def allowed_error(height: Any) -> Any:
    return _ABSOLUTE_ERROR + _RELATIVE_ERROR * height


def eliminate(table: Array) -> tuple[list[tuple[int, int]], Array]:
    """Take in clues until all errors are allowed. It clears ``table`` in place.

    A useful moment of a probe comes first, and otherwise the knot that is predicted worst is probed, or has its df read
    if it is a probe already. Returns the row and column of each pivot, and the errors that are left in SURE, as shares
    of `allowed_error`.
    """
    highest = sliding_window_view(np.pad(sure_of(table), ((0, 0), (1, 1)), "edge"), 3, axis=1).max(axis=2)
    heights = highest - sure_of(table).min(axis=1, keepdims=True)
    near = np.abs(np.arange(heights.shape[1]) - sure_of(table).argmin(axis=1, keepdims=True)) <= 1
    allowed = allowed_error(np.where(near, _NEAR * heights, heights))
    negligible, pivots, columns = _NOVELTY * np.abs(table).max(axis=0), list[tuple[int, int]](), list(range(FREE))
    moments = np.empty(0, dtype=int)
    while True:
        for column in columns:
            row = int(np.abs(table[:, column]).argmax())
            if abs(table[row, column]) > negligible[column]:
                table -= np.outer(table[:, column], table[row] / table[row, column])
                pivots.append((row, column))
        errors = np.abs(sure_of(table)) / allowed
        if len(pivots) > MAX_SHAPES or not errors.max() > 1:
            return pivots, np.abs(sure_of(table)) / allowed_error(heights)
        novel = moments[np.abs(table[:, moments]).max(axis=0) > negligible[moments]]
        worst = FREE + PER_PROBE * int(errors.max(axis=0).argmax())
        if len(novel) and (left := _left_by(table, novel, allowed)).min() < _USEFUL:
            columns = [novel[left.argmin()]]
        elif worst + MOMENTS in moments:
            negligible[worst + SURE], columns = 0, [worst + SURE]
        else:
            columns = [worst + TRAIN, worst + INNER]
            moments = np.append(moments, np.arange(worst + MOMENTS, worst + PER_PROBE))


def _left_by(table: Array, columns: Integers, allowed: Array) -> Array:
    """The share of the squared errors that a pivot in each of ``columns`` would leave."""
    clues, errors, weights = table[:, columns].T, sure_of(table), allowed**-2
    rows = np.abs(clues).argmax(axis=1)
    clues, shapes = clues / table[rows, columns, None], errors[rows]
    change = np.vecdot(shapes, shapes * (clues**2 @ weights) - 2 * clues @ (weights * errors))
    return 1 + change / np.sum(weights * errors**2)


@kernel
def _moments(y: Array, data: Array, estimate: Array, out: Array) -> None:
    """Σ tᵏ for k from 1 to 6, and Σ y² tᵏ from 3, with t held between 0 and 1. The other clues cover lower powers."""
    count, size = y.shape
    for row in range(count):
        a1 = a2 = a3 = a4 = a5 = a6 = b3 = b4 = b5 = b6 = splat(0.0)
        for at in range(0, size, WIDTH):
            here, left = row * size + at, size - at
            value, t = load_first(y, here, left), load_first(estimate, here, left) / load_first(data, here, left)
            t = select(t > 0.0, minimum(t, 1.0), 0.0)
            square = t * t
            cube = square * t
            a1, a2, a3 = a1 + t, a2 + square, a3 + cube
            a4, a5, a6 = fma(cube, t, a4), fma(cube, square, a5), fma(cube, cube, a6)
            term = value * value * cube
            b3, b4, b5, b6 = b3 + term, fma(term, t, b4), fma(term, square, b5), fma(term, cube, b6)
        for index, sums in enumerate((a1, a2, a3, a4, a5, a6, b3, b4, b5, b6)):
            out[row, MOMENTS + index] = total(sums)
