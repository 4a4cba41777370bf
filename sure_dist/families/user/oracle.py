"""The fixed s of least risk for a user's family: that of least mean loss on a fixed, balanced sample of the noise."""

import math
from functools import cache

import numpy as np

from sure_dist.families.user.code import chunks, rows_together
from sure_dist.families.user.domain import Grid, Range, working_rows
from sure_dist.families.user.search import Plan, minimise
from sure_dist.numerics.arrays import Array, Integers
from sure_dist.numerics.jit import kernel
from sure_dist.numerics.keys import stream_key
from sure_dist.numerics.sampling import Noise, uniforms

_ENDS = (-math.inf, math.inf)
_ENOUGH_PAIRS = 128
_LEAST_SCOUTS = 32  # Rows that look at every knot: these, or an eighth of the sample.
_STANDARD_ERRORS = 8  # By which the scouts must find a knot worse than another, to spare it the other rows.


def oracle_position(domain: Grid | Range, plan: Plan | None, centre: Array, noise: Noise, linear: bool) -> float:
    """``centre`` is the whitened mean. Draws for which the code fails are left out."""
    code, n = domain.code, len(centre)
    errors = _balanced(noise, n, linear)
    y = np.concatenate([working_rows(domain, code.in_units(centre + errors[part])) for part in chunks(*errors.shape)])
    truth = np.tile(centre * code.scale, (min(len(y), rows_together(n)), 1))

    def losses(rows: Array, position: float) -> Array:
        found = np.empty(len(rows))
        for part in chunks(*rows.shape):
            estimate = code.tolerant(rows[part], domain.argument(position, len(rows[part])), with_df=False).estimate
            found[part] = code.distances(estimate, truth[: len(estimate)])
        return found

    @cache
    def risk(position: float) -> float:
        found = losses(y, position)
        return math.inf if np.isnan(found).all() else float(np.nanmean(found))

    def criterion(rows: Integers, positions: Array) -> Array:
        risks = [math.inf if position in beaten else risk(position) for position in positions]
        return np.array([risks, np.zeros(len(positions))])

    if isinstance(domain, Grid):
        return float(min(range(len(domain.values)), key=risk))
    assert plan is not None
    knots = plan.knots
    if (linear or noise.gaussian) and len(y) >= 2 * _LEAST_SCOUTS:  # Otherwise a rare, huge draw may decide.
        scouts = y[: max(_LEAST_SCOUTS, len(y) // 8)]
        knots = knots[_contenders(np.array([losses(scouts, knot) for knot in knots]))]
    ends = [end for end in _ENDS if end in knots]
    beaten = set(_ENDS) - set(ends)
    short_list = Plan(np.union1d(knots, _ENDS), monotone=False, smooth=plan.smooth)
    found = minimise(criterion, 1, short_list, n, typical=True)[0]
    # A finite sample cannot tell a threshold above all its values from an infinite one, so an end wins a tie.
    return min((*ends, found), key=risk) if ends else found


def _contenders(losses: Array) -> Integers:
    """From losses (knots × rows), the knots that could have the least mean, with their neighbours."""
    count, rows = losses.shape
    excess = losses - losses[losses.mean(axis=1).argmin()]
    beaten = excess.mean(axis=1) > _STANDARD_ERRORS * excess.std(axis=1, ddof=1) / math.sqrt(rows)
    around = np.flatnonzero(~beaten) + np.arange(-1, 2)[:, None]
    return np.unique(around.clip(0, count - 1))


def _balanced(noise: Noise, n: int, linear: bool) -> Array:
    """Rows of noise in a Latin hypercube, each followed by its negative: every column samples the whole law evenly.

    Columns get variance 1 exactly, which makes the risk of a diagonal linear rule exact, unless that would distort
    tails that matter: those of a heavy-tailed law, or of a short column.
    """
    # About 2¹⁷ values, in at most 4096 rows. Long rows may take 2²² values, to make enough pairs.
    pairs = min(max(2**17 // n, min(_ENOUGH_PAIRS, 2**22 // n), 1), 4096)
    key, rows = stream_key("oracle"), np.arange(pairs)
    values = noise.draw(key, rows, n)
    sizes = np.abs(values).ravel()
    order = np.minimum(sizes, 6e4).astype(np.float16).view(np.uint16).argsort(kind="stable")  # A quick, radix sort.
    sample = np.copysign(sizes[order].reshape(pairs, n), values)
    _shuffle(sample, uniforms(key, rows, n, 2), uniforms(key, rows, n, 1))
    if linear or (noise.gaussian and pairs >= _ENOUGH_PAIRS):
        sample /= np.sqrt(np.mean(sample**2, axis=0))
    return np.stack([sample, -sample], axis=1).reshape(-1, n)


@kernel
def _shuffle(values: Array, along: Array, down: Array) -> None:
    """Shuffle each row, and then each column, by Fisher and Yates's method with these uniform numbers."""
    count, size = values.shape
    for row in range(count):
        for i in range(size):
            other = min(int(along[row, i] * (i + 1)), i)
            values[row, i], values[row, other] = values[row, other], values[row, i]
    for row in range(count):
        for i in range(size):
            other = min(int(down[row, i] * (row + 1)), row)
            values[row, i], values[other, i] = values[other, i], values[row, i]
