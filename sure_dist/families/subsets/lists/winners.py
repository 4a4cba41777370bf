"""The results of a draw, from its ``ends``: a line of the steps that won, and then a line of the anchors' steps.

The edf term needs the *cross* ⟨Py, y − centre⟩ only at those. On orthogonal columns, a bit for each coordinate says
whether a step keeps it. Otherwise a second pass follows the paths to the ends. The *slot* of a step is its place among
those followed, or -1.
"""

from typing import Any

import numpy as np

from sure_dist.families.subsets.lists.plan import Plan
from sure_dist.numerics.arrays import Array, Integers
from sure_dist.numerics.lanes import PAIR, WIDTH, Lanes, any_lane, fma, load, load_pair, select, splat, store
from sure_dist.numerics.workspace import borrowing

FEW_STEPS = 12
"""Up to this many, it is quickest to follow every step, and to pick out the results in lanes."""

_BITS = 64
_FEW_RUNS = 32  # So few are followed sooner than the bits are fetched.
_MOST_WORDS = 2**21
_FOLLOWED = 32  # Up to this many steps stay followed from draw to draw, which is cheaper than finding them again.


def kept_bits(plan: Plan, size: int) -> np.ndarray:
    """For each step, the bits of the ``size`` coordinates that it keeps. No rows mean that paths are to be followed."""
    steps, words, has_sums = plan.steps, -(-size // _BITS), len(plan.bounds) > 1
    if has_sums or len(plan.runs) <= _FEW_RUNS or len(steps) * words > _MOST_WORDS:
        return np.empty((0, 0), np.uint64)
    bits, (word, bit) = np.zeros((len(steps), words), np.uint64), np.divmod(plan.runs // WIDTH, _BITS)
    np.bitwise_or.at(bits, (plan.owners(), word), np.uint64(1) << bit.astype(np.uint64))
    for row, parent in zip(bits[1:], steps["parent"][1:], strict=True):
        row ^= bits[parent]
    return bits


@borrowing
def cross_by_bits(
    bits: np.ndarray, ends: np.ndarray, places: Integers, centres: Array, noise: Array, at: tuple[int, int], out: Array
) -> None:
    """The cross of each winner less its anchor's, in the first line of ``out``. ``at`` has offsets into the data.

    Two more lines of ``ends`` are work space.
    """
    store(out, 0, splat(0.0))
    for word in range(bits.shape[1] if any_lane(load(ends, 0) != load(ends, WIDTH)) else 0):
        for i in range(2 * WIDTH):
            ends[2 * WIDTH + i] = bits[ends[i], word]
        for part in range(0, WIDTH, PAIR):
            won, anchored = load_pair(ends, 2 * WIDTH + part), load_pair(ends, 3 * WIDTH + part)
            changed, cross = won ^ anchored, load_pair(out, part)
            for j in range(min(_BITS, len(places) - word * _BITS)):
                line, bit = places[np.uint64(word * _BITS + j)] * WIDTH + part, 1 << j
                error = load_pair(noise, at[1] + line)
                product = (load_pair(centres, at[0] + line) + error) * error
                cross += select(changed & bit != 0, select(won & bit != 0, product, -product), 0.0)
            store(out, part, cross)


@borrowing
def follow(
    steps: np.ndarray, ends: np.ndarray, new_anchors: bool, slots: Integers, followed: np.ndarray, count: int
) -> int:
    """Add the paths to the ``ends`` to the ``count`` steps that are ``followed``, parents first. Returns the count."""
    if count > _FOLLOWED:
        for slot in range(1, count):
            slots[followed[slot]] = -1
        count, new_anchors = 1, True
    for i in range((1 + new_anchors) * WIDTH if count < len(steps) else 0):
        depth, number = 0, ends[i]
        while slots[number] < 0:
            depth, number = depth + 1, np.uint64(steps[number].parent)
        number = ends[i]
        for slot in range(count + depth - 1, count - 1, -1):
            followed[slot], slots[number], number = number, slot, np.uint64(steps[number].parent)
        count += depth
    return count


@borrowing
def _cross(read: Any, step: Any, runs: Integers, lines: Array, part: int, centres_at: int, above: Lanes) -> Lanes:
    """The cross at a step, from that ``above`` it, in the lanes that ``read`` takes from ``part`` on."""
    own, k = read(lines, step.line + part), step.start
    cross = own * (own - read(lines, centres_at + step.line + part))
    while k + 1 < step.stop:
        line = runs[np.uint64(k)] + part
        own, k = read(lines, line), k + 1
        cross = fma(own, own - read(lines, centres_at + line), cross)
    return fma(cross, step.sign, above)


@borrowing
def cross_by_paths(
    steps: np.ndarray,
    runs: Integers,
    ends: np.ndarray,
    slots: Integers,
    followed: np.ndarray,
    count: int,
    lines: Array,
    centres_at: int,
    out: Array,
) -> None:
    """As ``cross_by_bits``. The cross of each followed step waits in the line of its slot."""
    store(out, 0, splat(0.0))
    for slot in range(1, count):
        step = steps[followed[slot]]
        above = load(out, slots[np.uint64(step.parent)] * WIDTH)
        store(out, slot * WIDTH, _cross(load, step, runs, lines, 0, centres_at, above))
    for i in range(WIDTH):
        out[i] = out[np.uint64(slots[ends[i]] * WIDTH + i)] - out[np.uint64(slots[ends[WIDTH + i]] * WIDTH + i)]


@borrowing
def report(
    tunings: Array, ranks: Array, ends: np.ndarray, crosses: Array, precisions: Array, found: Array, at: int
) -> None:
    """Write the three lines of a draw in ``Tiles.found``, from the offset ``at``."""
    for i in range(WIDTH):
        won, anchor = ends[i], ends[WIDTH + i]
        tuning, rank, term = tunings[won], ranks[won], fma(crosses[i], precisions[i], ranks[anchor] - ranks[won])
        found.flat[at + i], found.flat[at + WIDTH + i], found.flat[at + 2 * WIDTH + i] = tuning, term, rank


@borrowing
def report_every_step(
    steps: np.ndarray,
    runs: Integers,
    tunings: Array,
    ranks: Array,
    ends: np.ndarray,
    lines: Array,
    centres_at: int,
    crosses: Array,
    precisions: Array,
    found: Array,
    at: int,
) -> None:
    """``cross_by_paths`` and ``report`` at once, for ``FEW_STEPS``. The first line of ``crosses`` must be 0."""
    for part in range(0, WIDTH, PAIR):
        best, anchor, precision = load_pair(ends, part), load_pair(ends, WIDTH + part), load_pair(precisions, part)
        best_term = anchor_term = rank = load_pair(crosses, 0)
        tuning = rank + tunings[0]
        for number in range(np.uint64(1), np.uint64(len(steps))):
            step = steps[number]
            cross = _cross(load_pair, step, runs, lines, part, centres_at, load_pair(crosses, step.parent * WIDTH))
            store(crosses, number * WIDTH, cross)
            won, term = best == number, fma(cross, precision, -ranks[number])
            tuning, rank = select(won, tunings[number], tuning), select(won, ranks[number], rank)
            best_term, anchor_term = select(won, term, best_term), select(anchor == number, term, anchor_term)
        store(found, at + part, tuning)
        store(found, at + WIDTH + part, best_term - anchor_term)
        store(found, at + 2 * WIDTH + part, rank)
