"""Sorting networks that order each lane on its own, largest first.

They act on lines of ``WIDTH`` values, four lines to a block. A network's comparator is the merge of two sorted blocks,
which does nine comparisons for eight loads (Knuth, The Art of Computer Programming, 5.2.2 M and exercise 5.3.4-38).
It goes through the lanes a register at a time, so that all eight stay in registers. Values must not be NaN.
"""

from typing import TypeAlias

from sure_dist.numerics.arrays import Array
from sure_dist.numerics.jit import inline
from sure_dist.numerics.lanes import PART, WIDTH, Lanes, load_part, maximum, minimum, splat, store

BLOCK = 4

_Block: TypeAlias = tuple[Lanes, Lanes, Lanes, Lanes]


@inline
def pad_blocks(lines: Array, count: int) -> int:
    """Add ``BLOCK - 1`` lines of zeros after the first ``count``, and return the number of blocks that those need."""
    for extra in range(BLOCK - 1):
        store(lines, (count + extra) * WIDTH, splat(0.0))
    return (count + BLOCK - 1) // BLOCK


@inline
def sort_blocks(lines: Array, count: int) -> None:
    """Sort the first ``count`` blocks by Batcher's merge exchange."""
    for block in range(count):
        for part in range(0, WIDTH, PART):
            a, b, c, d = _load_block(lines, block, part)
            (a, b), (c, d) = _order(a, b), _order(c, d)
            (a, c), (b, d) = _order(a, c), _order(b, d)
            b, c = _order(b, c)
            _store_block(lines, block, part, (a, b, c, d))
    top = stride = _power_below(count)
    while stride:
        gap, reach, phase = stride, top, 0
        while gap:
            _exchange_all(lines, count, gap, stride, phase)
            gap, reach, phase = reach - stride, reach // 2, stride
        stride //= 2


@inline
def merge_blocks(lines: Array, count: int) -> None:
    """Sort ``count`` sorted blocks that hold two sorted runs, the first with its blocks in reverse order."""
    gap = _power_below(count)
    while gap:
        _exchange_all(lines, count, gap, gap, 0)
        gap //= 2


@inline
def _power_below(count: int) -> int:
    """The largest power of two below ``count``, or 0."""
    power = 1
    while power < count:
        power *= 2
    return power // 2


@inline
def _exchange_all(lines: Array, count: int, gap: int, bit: int, phase: int) -> None:
    """Merge blocks i and i + gap, for each i whose ``bit`` equals ``phase``."""
    block = phase
    while block + gap < count:
        for part in range(0, WIDTH, PART):
            a, b, c, d = _load_block(lines, block, part)
            e, f, g, h = _load_block(lines, block + gap, part)
            (a, e), (b, f), (c, g), (d, h) = _order(a, e), _order(b, f), _order(c, g), _order(d, h)
            (c, e), (d, f) = _order(c, e), _order(d, f)
            (b, c), (d, e), (f, g) = _order(b, c), _order(d, e), _order(f, g)
            _store_block(lines, block, part, (a, b, c, d))
            _store_block(lines, block + gap, part, (e, f, g, h))
        block += 1
        block += (block & bit) ^ phase


@inline
def _order(a: Lanes, b: Lanes) -> tuple[Lanes, Lanes]:
    return maximum(a, b), minimum(b, a)


@inline
def _load_block(lines: Array, block: int, part: int) -> _Block:
    at = block * BLOCK * WIDTH + part
    a, b = load_part(lines, at), load_part(lines, at + WIDTH)
    return a, b, load_part(lines, at + 2 * WIDTH), load_part(lines, at + 3 * WIDTH)


@inline
def _store_block(lines: Array, block: int, part: int, values: _Block) -> None:
    at = block * BLOCK * WIDTH + part
    store(lines, at, values[0])
    store(lines, at + WIDTH, values[1])
    store(lines, at + 2 * WIDTH, values[2])
    store(lines, at + 3 * WIDTH, values[3])
