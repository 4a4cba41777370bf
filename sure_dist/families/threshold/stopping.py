"""When a scan down the sorted null coordinates may stop, for soft thresholding. docs/shortcuts.md has the proof.

The scan pauses at fixed ranks j. Half of SURE then falls, from there on, by no more than the walk Σ (a_l·E_l - 1) over
l ≥ j rises, with E_l independent standard exponentials. Ville's inequality bounds that rise.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import special

from sure_dist.numerics.arrays import Array, Integers
from sure_dist.numerics.elementary import log
from sure_dist.numerics.jit import inline
from sure_dist.numerics.lanes import WIDTH, Lanes, any_lane, fma, least_lane, load, maximum, select, splat

FAILURE = 1e-9
"""The chance, at most, that a draw stops before it has seen its best threshold."""

STRIDE = 16
"""The scan pauses only at multiples of this rank."""

_LEVELS = 32  # Counts of high coordinates are rounded up to one of this many values.
_SHARES = np.arange(1, WIDTH + 1) / (WIDTH + 1)


class Pauses(NamedTuple):
    """The ``ranks`` where the scan pauses, the last of them past every null, and bounds for each centre and rank.

    Except with a small chance, the null of that rank is no smaller than ``floors``, and from it on, a_l is at most
    ``slopes`` times the number of coordinates charged over l. ``surprise`` is -log of the chance allowed each pause.
    """

    ranks: Integers
    floors: Array
    slopes: Array
    surprise: float


def plan_pauses(n: int, nulls: Integers, variance: float) -> Pauses:
    """The pauses for centres of length ``n`` that have these numbers of zeros."""
    ranks, fewest, most, surprise = _bands(n)
    low, high = (-special.ndtri(np.minimum(mean / np.maximum(nulls, 1)[:, None], 1) / 2) for mean in (most, fewest))
    slopes = variance * high * special.erfcx(high / math.sqrt(2)) * math.sqrt(math.pi / 2)
    return Pauses(ranks, math.sqrt(variance) * low, slopes, surprise)


@lru_cache(maxsize=64)
def _bands(n: int) -> tuple[Integers, Array, Array, float]:
    """For each rank j, the two means λ at which Chernoff's bound on a binomial count of j, e^(j-λ)(λ/j)^j, is small.

    Half of ``FAILURE`` is shared among the walks, and half among the two sides of these bands.
    """
    listed = [STRIDE]
    while listed[-1] <= n:
        listed.append(listed[-1] + STRIDE * (1 + listed[-1] // (12 * STRIDE)))
    ranks, surprise = np.array(listed), math.log(2 * len(listed) / FAILURE)
    argument = -np.exp(-1 - (surprise + math.log(2)) / ranks)
    fewest, most = (-ranks * special.lambertw(argument, branch).real for branch in (0, -1))
    return ranks, fewest, most, surprise


@inline
def gap_memory(pauses: Pauses) -> Array:
    """Room for ``is_safe``, to be filled with zeros for each centre."""
    return np.empty((len(pauses.ranks), _LEVELS + 1))


@inline
def is_safe(
    gap: Lanes, pauses: Pauses, row: int, pause: int, nulls: int, high: int, others: int, memory: Array
) -> bool:
    """Whether ``gap`` is a safe one in every lane. ``high`` is rounded up, so that few safe gaps need be worked out."""
    if any_lane(gap < 2.0 * pauses.surprise * pauses.slopes[row, pause]):  # No safe gap is smaller than this.
        return False
    width = others // _LEVELS + 1
    level = (high + width - 1) // width
    if memory[pause, level] == 0:
        memory[pause, level] = safe_gap(pauses, row, pause, nulls, float(min(level * width, others)), float(others))
    return not any_lane(gap < memory[pause, level])


@inline
def safe_gap(pauses: Pauses, row: int, pause: int, nulls: int, high: float, others: float) -> float:
    """How far SURE at this pause must lie above its least value so far for the scan to stop.

    Of the ``others``, the coordinates that are not null, at most ``high`` exceed this pause's floor. The rest can only
    add to SURE until t² is 2 below the floor's square. Each lane tries one exponent θ.
    """
    ranks, floors, slopes, surprise = pauses
    first = slopes[row, pause] * (1 + high / ranks[pause])
    exponent = load(_SHARES, 0) * (min(2.5 * max(1 - first, 0.0) + 8 / math.sqrt(ranks[pause]), 1.0) / first)
    running, highest, at = splat(0.0), splat(0.0), pause
    while ranks[at] <= nulls:
        charged = high if floors[row, at + 1] ** 2 >= floors[row, pause] ** 2 - 2 else others
        rest = fma(exponent, -slopes[row, at] * (1 + charged / ranks[at]), 1.0)
        cumulant = select(rest > 1e-300, -exponent - log(rest), np.inf)
        running = fma(cumulant, float(min(ranks[at + 1], nulls + 1) - ranks[at]), running)
        highest, at = maximum(running, highest), at + 1
    return least_lane(2.0 * (highest + surprise) / exponent)
