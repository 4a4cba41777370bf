"""Brent's method (1973) on many brackets in step, so that each round is one call of the user's code.

A bracket is searched in the coordinate t = expit(position − centre). It is linear in s towards a finite end of the
range and in 1/s towards an infinite one, so a minimum close to an end is still a parabola.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from sure_dist.numerics.arrays import Array, Integers
from sure_dist.numerics.jit import kernel

_TOLERANCE = 1e-7  # Of the first width of the bracket.
_VERTEX_TOLERANCE = 1e-5  # The same for `_propose`'s generous bound on the error of a vertex.
_EDGE_TOLERANCE = 0.01  # The same for the edge of a level stretch at an end.
_ROUNDING = 4e-15
_GOLDEN = 0.381966
_MAX_ROUNDS = 100

# A bracket's state, in Brent's notation. x, w and v are the best three points, the best first, and f is their value.
# While x is a limit of the bracket, the function is level from there to the edge.
_LOW, _HIGH, _X, _W, _V, _FX, _FW, _FV, _STEP, _EARLIER_STEP, _EDGE, _FIRST_WIDTH = range(12)


class Brackets(NamedTuple):
    """Each has a finite centre, two limits (2 × brackets), and three positions in order with their values (3 ×).

    The positions may lie on the limits. The middle one repeats its neighbour if that is an end of the range.
    """

    centres: Array
    limits: Array
    positions: Array
    values: Array


def refine(value: Callable[[Integers, Array], Array], brackets: Brackets, smooth: bool) -> tuple[Array, Array]:
    """The least value in each bracket, and its position. ``value(numbers, positions)`` gives more values.

    If the function is ``smooth``, the vertex of a parabola through three close points is accepted untried.
    """
    centres = brackets.centres
    state = _start(expit(brackets.limits - centres), expit(brackets.positions - centres), brackets.values)
    active = np.arange(len(state))
    for turn in range(_MAX_ROUNDS):
        active, trials = _propose(state, active, turn, smooth)
        if not len(active):
            break
        _learn(state, active, trials, value(active, centres[active] + logit(trials)))
    return state[:, _FX], centres + logit(state[:, _X])


@kernel
def _start(limits: Array, points: Array, values: Array) -> Array:
    state = np.empty((limits.shape[1], _FIRST_WIDTH + 1))
    for at, row in enumerate(state):
        left, middle, right = values[0, at], values[1, at], values[2, at]
        rounding = _ROUNDING * abs(middle)
        if left <= right and left < middle + (rounding if points[0, at] == 0 else -rounding):
            order, row[_LOW], row[_HIGH] = (0, 1, 2), limits[0, at], points[1, at]
        elif right < middle + (rounding if points[2, at] == 1 else -rounding):
            order, row[_LOW], row[_HIGH] = (2, 1, 0), points[1, at], limits[1, at]
        else:
            order, row[_LOW], row[_HIGH] = (1, 0, 2), points[0, at], points[2, at]
        if row[_LOW] == row[_HIGH]:  # The best point is an end of the range, given twice.
            row[_LOW], row[_HIGH] = points[0, at], points[2, at]
        for rank in range(3):
            row[_X + rank], row[_FX + rank] = points[order[rank], at], values[order[rank], at]
        row[_EDGE] = row[_X]
        row[_STEP] = row[_EARLIER_STEP] = row[_FIRST_WIDTH] = limits[1, at] - limits[0, at]
    return state


@kernel
def _propose(state: Array, active: Integers, turn: int, smooth: bool) -> tuple[Integers, Array]:
    """The brackets that are still open, and the next t to try in each."""
    still, trials, count = np.empty_like(active), np.empty(len(active)), 0
    for at in active:
        low, high, x, w, v, fx, fw, fv, step, earlier, edge, width = state[at]
        tolerance, far = _TOLERANCE * width, (low if x - low > high - x else high) - x
        if abs(far) <= 2 * tolerance:
            continue
        if not low < x < high and edge != x:  # A dip can only be between the level stretch and the rise.
            if abs(x + far - edge) <= _EDGE_TOLERANCE * width:
                continue
            step = (edge - x + far) / 2
        elif not low < x < high:
            step = far * min(_GOLDEN, max(abs(far) / width, 0.01))  # Close in on the end, faster each time.
        else:
            r, q = (x - w) * (fx - fv), (x - v) * (fx - fw)
            vertex = ((x - w) * r - (x - v) * q) / (2 * (q - r))
            if abs(vertex) < abs(earlier) / 2 and low < x + vertex < high:
                if not smooth and turn > 1 and abs(vertex) < tolerance:
                    continue
                # The vertex is off by the sum of these products times f‴/6f″, which is under 1/width.
                a, b, c = abs(vertex), abs(x + vertex - w), abs(x + vertex - v)
                bend = ((fw - fx) / (w - x) - (fv - fx) / (v - x)) / (w - v)
                if smooth and bend > 0 and a * b + a * c + b * c < _VERTEX_TOLERANCE * width**2:
                    state[at, _X], state[at, _FX] = x + vertex, fx - bend * vertex**2
                    continue
                earlier, step = step, vertex
            else:
                earlier, step = far, _GOLDEN * far
            if abs(step) < tolerance:
                step = tolerance if far > 0 else -tolerance
        state[at, _STEP], state[at, _EARLIER_STEP] = step, earlier
        still[count], trials[count] = at, x + step
        count += 1
    return still[:count], trials[:count]


@kernel
def _learn(state: Array, active: Integers, trials: Array, values: Array) -> None:
    """Narrow each active bracket by its new point u, and keep the best three points."""
    for index in range(len(active)):
        row, u, fu = state[active[index]], trials[index], values[index]
        low, high, x, w, v, fx, fw, fv = row[:_STEP]
        at_end = not low < x < high
        if at_end and abs(fu - fx) <= _ROUNDING * abs(fx):  # Rounding alone must not pull a minimum off an end.
            row[_EDGE] = u
        elif fu < fx:
            row[_LOW if u > x else _HIGH] = row[_EDGE] if at_end else x
            if w == x:
                w, fw = v, fv
            row[_X], row[_W], row[_V], row[_FX], row[_FW], row[_FV] = u, x, w, fu, fx, fw
        else:
            row[_HIGH if u > x else _LOW] = u
            if fu <= fw or w == x:
                row[_W], row[_FW] = u, fu
                if w != x:
                    row[_V], row[_FV] = w, fw
            elif fu <= fv or v == x or v == w:  # noqa: SIM109
                row[_V], row[_FV] = u, fu
