"""The fixed s of least risk where no closed form gives it: that of least mean loss on a pilot sample.

The sample is fixed, independent of the replications, and follows the law of the noise as the family sees it.
"""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from sure_dist.families.base import Family
from sure_dist.families.pilot import balanced_noise
from sure_dist.families.user.code import chunks
from sure_dist.families.user.search import Plan, minimise
from sure_dist.numerics.arrays import Array, Integers
from sure_dist.numerics.keys import stream_key
from sure_dist.numerics.rows import row_dot, row_product
from sure_dist.numerics.sampling import Noise

_ENDS = (-math.inf, math.inf)
_ENOUGH_PAIRS = 128
_LEAST_SCOUTS = 32  # Rows that look at every knot: these, or an eighth of the sample.
_STANDARD_ERRORS = 8  # By which the scouts must find a knot worse than another, to spare it the other rows.


def pilot_oracle(
    family: Family,
    centre: Array,
    noise: Noise,
    candidates: int | Plan,
    choice_at: Callable[[Array], Array] = np.asarray,
) -> Array:
    """Among so many ``candidates``, or along the positions of a plan. ``choice_at`` turns a position into a choice.

    Draws for which the family fails are left out.
    """
    errors = _pilot_noise(family, noise)
    y = centre + np.stack([errors, -errors], axis=1).reshape(-1, len(centre))

    def losses(rows: Array, position: float) -> Array:
        found, choice = np.empty(len(rows)), choice_at(np.array([position]))
        for part in chunks(*rows.shape):
            misses = family.estimates(rows[part], choice) - centre
            found[part] = row_dot(misses, misses)
        return found

    y = y[np.isfinite(losses(y, 0.0))]

    @cache
    def risk(position: float) -> float:
        found = losses(y, position)
        return math.inf if np.isnan(found).all() else float(np.nanmean(found))

    def criterion(rows: Integers, positions: Array) -> Array:
        risks = [math.inf if position in beaten else risk(position) for position in positions]
        return np.array([risks, np.zeros(len(positions))])

    if isinstance(candidates, int):
        return choice_at(np.array([min(range(candidates), key=risk)], float))
    knots = candidates.knots
    if (family.linear or noise.gaussian) and len(y) >= 2 * _LEAST_SCOUTS:  # Otherwise a rare, huge draw may decide.
        scouts = y[: max(_LEAST_SCOUTS, len(y) // 8)]
        knots = knots[_contenders(np.array([losses(scouts, knot) for knot in knots]))]
    ends = [end for end in _ENDS if end in knots]
    beaten = set(_ENDS) - set(ends)
    short_list = Plan(np.union1d(knots, _ENDS), monotone=False, smooth=candidates.smooth)
    found = minimise(criterion, 1, short_list, len(centre), typical=True)[0]
    # A finite sample cannot tell a threshold above all its values from an infinite one, so an end wins a tie.
    return choice_at(np.array([min((*ends, found), key=risk)]))


def _contenders(losses: Array) -> Integers:
    """From losses (knots × rows), the knots that could have the least mean, with their neighbours."""
    count, rows = losses.shape
    excess = losses - losses[losses.mean(axis=1).argmin()]
    beaten = excess.mean(axis=1) > _STANDARD_ERRORS * excess.std(axis=1, ddof=1) / math.sqrt(rows)
    around = np.flatnonzero(~beaten) + np.arange(-1, 2)[:, None]
    return np.unique(around.clip(0, count - 1))


def _pilot_noise(family: Family, noise: Noise) -> Array:
    """About 2¹⁷ values in the family's coordinates, in at most 4096 rows. Long rows may take 2²², to make enough."""
    key, size, n = stream_key("oracle"), family.dimension, family.problem.n
    pairs = min(max(2**17 // size, min(_ENOUGH_PAIRS, 2**22 // size), 1), 4096)
    if family.basis is not None:  # A coordinate is a weighted sum of the n values, and has a law of its own.
        rows = np.arange(min(pairs, max(_ENOUGH_PAIRS, 2**25 // n)))
        parts = chunks(len(rows), n)
        return np.concatenate([row_product(noise.draw(key, rows[part], n), family.basis) for part in parts])
    # Unit variance makes the risk of a diagonal linear rule exact. It would distort heavy tails, or a short column's.
    return balanced_noise(noise, key, pairs, size, family.linear or (noise.gaussian and pairs >= _ENOUGH_PAIRS))
