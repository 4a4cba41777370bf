"""Brent's method (1973) on many brackets in step, so that each round is one call of the user's code.

A bracket is searched in the coordinate t = expit(position − centre). It is linear in s towards a finite end of the
range and in 1/s towards an infinite one, so a minimum close to an end is still a parabola.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import expit, logit

from sure_dist.numerics.arrays import Array, Integers
from sure_dist.numerics.jit import kernel

_TOLERANCE = 1e-7  # Of the first width of the bracket.
_ROUNDING = 4e-15
_GOLDEN = 0.381966


def refine(value: Callable[[Integers, Array], Array], positions: Array, values: Array) -> tuple[Array, Array]:
    """The least value in each bracket, and its position.

    ``positions`` and ``values`` are 3 × brackets, with the least value in the middle. At an end of the range, the
    middle repeats that end. ``value(brackets, positions)`` gives more values.
    """
    centres = np.where(np.isinf(positions[1]), np.where(positions[1] > 0, positions[0], positions[2]), positions[1])
    low, best, high = expit(positions - centres)
    width = high - low
    state = np.column_stack([low, high, best, low, high, values[1], values[0], values[2], width, width, width])
    active = np.arange(len(state))
    for turn in range(100):
        active, trials = _propose(state, active, turn)
        if not len(active):
            break
        _learn(state, active, trials, value(active, centres[active] + logit(trials)))
    return state[:, 5], centres + logit(state[:, 2])


@kernel
def _propose(state: Array, active: Integers, turn: int) -> tuple[Integers, Array]:
    """The brackets that are still open, and the next t to try in each.

    A row of ``state`` is the bracket, the best three points, their values, the last two steps and the first width.
    """
    still, trials, count = np.empty_like(active), np.empty(len(active)), 0
    for at in active:
        low, high, x, w, v, fx, fw, fv, step, earlier, width = state[at]
        tolerance, far = _TOLERANCE * width, (low if x - low > high - x else high) - x
        if abs(far) <= 2 * tolerance:
            continue
        if not low < x < high:
            step = far * min(_GOLDEN, max(abs(far) / width, 0.01))  # Close in on the end, faster each time.
        else:
            r, q = (x - w) * (fx - fv), (x - v) * (fx - fw)
            vertex = ((x - w) * r - (x - v) * q) / (2 * (q - r))
            if abs(vertex) < abs(earlier) / 2 and low < x + vertex < high:
                if turn > 1 and abs(vertex) < tolerance:
                    continue
                earlier, step = step, vertex
            else:
                earlier, step = far, _GOLDEN * far
            if abs(step) < tolerance:
                step = tolerance if far > 0 else -tolerance
        state[at, 8], state[at, 9] = step, earlier
        still[count], trials[count] = at, x + step
        count += 1
    return still[:count], trials[:count]


@kernel
def _learn(state: Array, active: Integers, trials: Array, values: Array) -> None:
    for index in range(len(active)):
        row, u, fu = state[active[index]], trials[index], values[index]
        low, high, x, w, v, fx, fw, fv = row[:8]
        at_end = not low < x < high
        if fu < fx - (_ROUNDING * abs(fx) if at_end else 0.0):  # Rounding alone must not pull a minimum off an end.
            row[0 if u > x else 1] = x
            if w == x:
                w, fw = v, fv
            row[2], row[3], row[4], row[5], row[6], row[7] = u, x, w, fu, fx, fw
        else:
            row[1 if u > x else 0] = u
            if fu <= fw or w == x:
                row[3], row[6] = u, fu
                if w != x:
                    row[4], row[7] = w, fw
            elif fu <= fv or v == x or v == w:  # noqa: SIM109
                row[4], row[7] = u, fu
