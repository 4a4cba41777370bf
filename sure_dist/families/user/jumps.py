"""Look for a jump in a function of the position, however steep and curved it is elsewhere."""

from collections.abc import Callable

import numpy as np

from sure_dist.families.user.positions import MAX_GAP, interpolated, midpoints
from sure_dist.numerics.arrays import Array, Integers

_HALVINGS = 60
# The points around an interval, counted from its lower end. All but the first predict its middle, and so do all but the
# last. On a smooth curve the two err in opposite directions, so its bends cannot cancel a jump in both.
_AROUND = np.arange(-3, 6)[:, None]
_OFF = 1 / 8  # A jump puts the middle off by about half its size, and hardly ever by less than this share.
_WIDE = MAX_GAP / 4  # Wider intervals, as towards an end, are too coarse to be ranked by how far off they are.
_FEWEST = 16  # Of the others, this many may always go on.


def find_jump(
    measure: Callable[[Integers, Array], Array], count: int, knots: Array, least: float, width: float
) -> float | None:
    """A position where the ``measure`` of one of ``count`` rows changes by ``least`` within ``width``, if one is seen.

    An interval is halved until its middle lies on polynomials through the points around it. On a smooth curve each
    halving brings it 256 times closer, and across a jump no closer. So after a few, only the furthest off need go on.
    """
    rows, positions = np.repeat(np.arange(count), len(knots)), np.tile(knots, count)
    values, lows = measure(rows, positions), np.flatnonzero(positions < np.inf)
    for depth in range(_HALVINGS):
        change = np.abs(values[lows + 1] - values[lows]).sum(axis=1)
        narrow = positions[lows + 1] - positions[lows] < width
        if len(jumps := lows[narrow & (change > least)]):
            return float(positions[jumps + 1].max())
        wanted = ~narrow & (change > 0)  # A small change says nothing, as a slope can cancel a jump.
        if not wanted.any():
            break
        lows, change = lows[wanted], change[wanted]
        low, high = positions[lows], positions[lows + 1]
        middles, around = midpoints(low, high), (lows + _AROUND) % len(rows)
        found = measure(rows[lows], middles)
        known = (rows[around] == rows[lows]) & (around == lows + _AROUND) & np.isfinite(values[around]).all(axis=2)
        nodes, levels = np.where(known, positions[around], np.nan), values[around]
        guesses = [interpolated(nodes[part], levels[part], middles) for part in (slice(1, None), slice(-1))]
        off = np.where(np.isinf(high - low), change, np.abs(found - guesses).sum(axis=2).max(axis=0))
        wide, most = high - low > _WIDE, max(_FEWEST, int(count * len(knots) * 2.0 ** (4 - depth)))
        furthest = np.argsort(np.where(wide, 0, -off), kind="stable")[:most]
        kept = np.union1d(furthest, np.flatnonzero(wide))
        kept = kept[off[kept] > _OFF * least]
        rows, positions = np.insert(rows, lows + 1, rows[lows]), np.insert(positions, lows + 1, middles)
        values = np.insert(values, lows + 1, found, axis=0)
        lows = ((lows[kept] + kept)[:, None] + np.arange(2)).ravel()
    return None
