"""Draw the nulls of a soft-thresholded centre, largest first, until a lower threshold is out of the question.

Only those that may decide the threshold are worked out. The scan looks past the next ones several at a time, for little
more than the cost of their random bits, and stops where stopping.py allows. docs/shortcuts.md has the proof.
"""

from typing import NamedTuple

import numpy as np

from sure_dist.families.threshold.stopping import STRIDE, Pauses, is_safe
from sure_dist.numerics.arrays import Array
from sure_dist.numerics.bulk import PARKING
from sure_dist.numerics.lanes import WIDTH, Lanes, any_lane, fma, load, maximum, minimum, select, splat
from sure_dist.numerics.order_statistics import draw_depths, store_sizes
from sure_dist.numerics.streams import Stream
from sure_dist.numerics.workspace import borrowing

_ROUNDING = 1e-6  # Far more than the rounding in a value of SURE.
_CAP = 100  # No standard normal reaches this size.
_LINES = 6  # Steps of the look ahead that are worked out together, at least.
_SHORTEST_STEP = 4
_HEADROOM = 3.0  # The bound on SURE dips by up to about 2 for each null in a step, so a step needs some more than that.


class Centre(NamedTuple):
    """A ``row`` of the centres: its numbers of nulls and other coordinates, its anchor, and the scale of the noise."""

    row: int
    nulls: int
    others: int
    anchor: float
    scale: float


class _Place(NamedTuple):
    """Where the scan stands, just below the last null drawn, whose size is the root of ``square``.

    ``kept`` counts the coordinates kept there. SURE is at least ``height`` above a value that it took earlier.
    """

    stream: Stream
    pause: int
    depth: Lanes
    square: Lanes
    kept: Lanes
    height: Lanes


@borrowing
def draw_nulls(
    stream: Stream, centre: Centre, pauses: Pauses, table: Array, sizes: Array, gaps: Array, depths: Array, out: Array
) -> tuple[int, int]:
    """Write the sizes of the nulls to ``out`` until they are past the anchor and the best threshold in each lane.

    ``sizes`` are those of the other coordinates, sorted. Returns the number drawn, or 0 if the work space ``depths``
    has fewer lines, and how many of them reach every threshold that may be the best. SURE is counted here from that of
    keeping nothing.
    """
    depth, kept, squares, least, last = splat(0.0), splat(0.0), splat(0.0), splat(np.inf), splat(_CAP * centre.scale)
    drawn, live, passed, doubt = 0, 0, 0, 0
    for pause in range(len(pauses.ranks)):
        rank, before = min(pauses.ranks[pause], centre.nulls), last
        if (rank + PARKING) * WIDTH > len(depths):
            break
        depth, stream = draw_depths(stream, depth, centre.nulls - drawn, 1, depths, rank - drawn)
        store_sizes(table, depths, rank - drawn, centre.scale, out, drawn)
        if rank == centre.nulls:
            return rank, rank
        square, lowest = splat(0.0), splat(np.inf)
        for line in range(drawn, rank):
            last = load(out, line * WIDTH)
            square = last * last
            lowest = minimum(fma(square + 2.0, kept, -squares), lowest)
            kept, squares = kept + 1.0, squares + square
        # The others that were passed on the way have added at most 2 each, and no less than ``each``.
        count, their_squares, passed = _others_between(sizes, passed, centre, last, before)
        drawn, kept, squares = rank, kept + count, squares + their_squares
        sure = fma(square + 2.0, kept, -squares)
        least = minimum(minimum(fma(count, 2.0, lowest), sure - 2.0), least)
        each = minimum(square + 2.0 - before * before, 0.0)
        if any_lane(fma(count, each, lowest) < least + _ROUNDING):
            live = rank
        if rank >= doubt and not any_lane((last > centre.anchor) | (sure - least < _HEADROOM * _SHORTEST_STEP)):
            place = _Place(stream, pause, depth, square, kept, sure - least - _ROUNDING)
            doubt = _look_ahead(place, centre, pauses, table, sizes, gaps, depths, out)
            if not doubt:
                return rank, live
    return 0, 0


@borrowing
def _others_between(sizes: Array, start: int, centre: Centre, low: Lanes, high: Lanes) -> tuple[Lanes, Lanes, int]:
    """The number and sum of squares of the sizes in (``low``, ``high``], and the line to ``start`` from next time.

    No null reaches the cap on the sizes, so it changes SURE only by a constant, and keeps the sum accurate.
    """
    count, squares = splat(0.0), splat(0.0)
    for line in range(start, centre.others):
        size = minimum(load(sizes, line * WIDTH), _CAP * centre.scale)
        if not any_lane(size > low):
            break
        inside = (size > low) & (size <= high)
        count, squares = select(inside, count + 1.0, count), select(inside, fma(size, size, squares), squares)
        start += not any_lane(size <= low)
    return count, squares, start


@borrowing
def _look_ahead(
    place: _Place, centre: Centre, pauses: Pauses, table: Array, sizes: Array, gaps: Array, depths: Array, out: Array
) -> int:
    """Follow a lower bound on SURE. Returns the rank where it may fall to its least value, or 0 if it never does.

    ``square`` becomes an upper bound, and ``fall`` is one on how far t² moves in a step. The others that are not yet
    kept can lower SURE only once t² has used up its ``spare`` 2. The lines of ``out`` after those drawn are work space.
    """
    stream, pause, depth, square, kept, height = place
    ranks, nulls, others = pauses.ranks, centre.nulls, centre.others
    drawn = rank = ranks[pause]
    unkept, spare, high = (others + rank) - kept, splat(2.0), 0
    while any_lane((square > 2.0) | (height < square * float(rank + others))):
        while high < others and any_lane(load(sizes, high * WIDTH) > pauses.floors[centre.row, pause]):
            high += 1
        if is_safe(height - 2.0, pauses, centre.row, pause, nulls, high, others, gaps):
            break
        step = STRIDE
        while step > _SHORTEST_STEP and any_lane(height < _HEADROOM * step):
            step //= 2
        while ranks[pause] < rank + _LINES * step and ranks[pause + 1] < nulls:
            pause += 1
        lines = (ranks[pause] - rank) // step
        if lines == 0 or (lines + PARKING) * WIDTH > len(depths):
            return ranks[pause + 1]
        depth, stream = draw_depths(stream, depth, nulls - rank, step, depths, lines)
        store_sizes(table, depths, lines, centre.scale, out, drawn)
        for line in range(drawn, drawn + lines):
            size = load(out, line * WIDTH)
            fall = fma(-size, size, square) * ((nulls - rank) / (nulls - rank - step + 1))
            height = fma(-fall, kept + (step - 1.0), fma(unkept, minimum(spare - fall, 0.0), height))
            rank += step
            if any_lane(height < 0.0):
                return rank
            square, spare = size * size, maximum(spare - fall, 0.0)
            height, kept = height + 2.0 * step, kept + float(step)
    return 0
