"""Many lines of random numbers from one stream: those that ``streams`` gives singly, but in short passes.

A stream is four vectors, which alone fill the registers of AVX2. So it is parked in memory, and advanced by halves.
"""

from sure_dist.numerics.arrays import Array
from sure_dist.numerics.lanes import PAIR, WIDTH, load, load_pair, reinterpret, store, store_first
from sure_dist.numerics.streams import Stream, next_word, on_circle, squared_length, uniform
from sure_dist.numerics.workspace import borrowing

PARKING = 4
"""The lines that a parked stream takes."""

_PASS = 64
NORMAL_LINES = _PASS + PARKING


@borrowing
def fill_normals(stream: Stream, scale: float, out: Array, start: int, count: int, work: Array) -> Stream:
    """Write ``scale`` times what ``normal_pair`` would give to ``count`` places of ``out.ravel()``, from ``start``.

    ``work`` has ``NORMAL_LINES`` lines.
    """
    stop, parked = start + count, _PASS * WIDTH
    _park(stream, work, parked)
    for low in range(start, stop, _PASS * WIDTH):
        size = min(_PASS * WIDTH, stop - low + (low - stop) % (2 * WIDTH))
        for part in range(0, WIDTH, PAIR):
            half = _parked_pair(work, parked + part)
            for at in range(part, size, WIDTH):
                word, half = next_word(half)
                store(work, at, reinterpret(word))
            _park(half, work, parked + part)
        for at in range(0, size, 2 * WIDTH):
            store(work, at, squared_length(reinterpret(load(work, at)), scale * scale))
        for at in range(0, size, 2 * WIDTH):
            first, second = on_circle(load(work, at), reinterpret(load(work, at + WIDTH)))
            store_first(out, low + at, stop - low - at, first)
            if low + at + WIDTH < stop:
                store_first(out, low + at + WIDTH, stop - low - at - WIDTH, second)
    return _parked(work, parked)


@borrowing
def fill_products(stream: Stream, factors: int, out: Array, count: int) -> Stream:
    """Fill ``count`` lines with products of so many uniform ``factors``. The next ``PARKING`` lines are work space."""
    parked = count * WIDTH
    _park(stream, out, parked)
    for part in range(0, WIDTH, PAIR):
        half = _parked_pair(out, parked + part)
        for at in range(part, parked, WIDTH):
            product, half = uniform(half)
            for _ in range(factors - 1):
                unit, half = uniform(half)
                product *= unit
            store(out, at, product)
        _park(half, out, parked + part)
    return _parked(out, parked)


@borrowing
def _park(stream: Stream, lines: Array, at: int) -> None:
    for line in range(PARKING):
        store(lines, at + line * WIDTH, reinterpret(stream[line]))


@borrowing
def _parked(lines: Array, at: int) -> Stream:
    a, b, c, d = load(lines, at), load(lines, at + WIDTH), load(lines, at + 2 * WIDTH), load(lines, at + 3 * WIDTH)
    return reinterpret(a), reinterpret(b), reinterpret(c), reinterpret(d)


@borrowing
def _parked_pair(lines: Array, at: int) -> Stream:
    a, b = load_pair(lines, at), load_pair(lines, at + WIDTH)
    c, d = load_pair(lines, at + 2 * WIDTH), load_pair(lines, at + 3 * WIDTH)
    return reinterpret(a), reinterpret(b), reinterpret(c), reinterpret(d)
