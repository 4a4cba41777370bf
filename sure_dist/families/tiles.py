"""Bootstrap draws with one data set in each lane, for all rows but the longest.

A tile is ``WIDTH`` lanes that take one draw each at every step. With few draws its lanes belong to as many centres,
and with many they all belong to one. That depends on the cell alone, and a lane's stream on nothing but its
replication, so a draw is the same whichever centres share its tile.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sure_dist.families.base import Draws, Tiles
from sure_dist.numerics.arrays import Array, Integers
from sure_dist.numerics.jit import inline, kernel
from sure_dist.numerics.lanes import WIDTH, Lanes, load, store, store_first
from sure_dist.numerics.workspace import aligned_array

# These decide which stream serves which draw, so changing them changes results.
FEW_DRAWS = 128
_FEW_VALUES = 2**13
_LONGEST = 2**14  # Random numbers in a draw. A step of longer ones would leave the cache.
_LONGEST_ACROSS = 2**12  # Longer rows are simulated fewer than ``WIDTH`` at a time.
_CACHED_VALUES = 2**16


class Seats(NamedTuple):
    """Whose draws the lanes hold: a centre for each lane of each tile, and a number that tells its lanes apart."""

    centres: Integers
    numbers: Integers


class TileNoise(NamedTuple):
    """``fill(seats, first, out)`` draws the steps from ``first`` on, each from ``width`` random numbers a lane."""

    fill: Callable[[Seats, int, Array], None]
    width: int


def suits_tiles(draws: int, width: int) -> bool:
    """Whether draws of ``width`` random numbers would keep most lanes busy, and a step in the cache."""
    return width <= (_LONGEST_ACROSS if across_centres(draws, width) else _LONGEST)


def draw_in_tiles(
    scan: Callable[[Tiles], None], centres: Array, anchors: np.ndarray, variances: Array, noise: TileNoise, draws: int
) -> Draws:
    """Run ``scan`` on ``draws`` draws about each centre, a cache-full at a time."""
    count, dimension = centres.shape
    across = across_centres(draws, noise.width)
    if across:  # Idle lanes repeat the last centre.
        owners, numbers = np.minimum(np.arange(count + -count % WIDTH), count - 1), np.zeros(WIDTH, np.int64)
    else:
        owners, numbers = np.arange(count).repeat(WIDTH), np.arange(WIDTH)
    owners, steps = owners.reshape(-1, WIDTH), draws if across else -(-draws // WIDTH)
    fitting = max(1, _CACHED_VALUES // (WIDTH * (noise.width + 3)))
    length, height = min(steps, fitting), min(len(owners), max(1, fitting // steps))

    given = [np.ascontiguousarray(np.atleast_2d(values.T).T, float) for values in (centres, anchors, variances)]
    spread = [aligned_array(height, values.shape[1], WIDTH) for values in given]
    noise_room, found_room = (aligned_array(height * length * size * WIDTH) for size in (dimension, 3))
    out = np.empty((3, draws, count) if across else (3, count, draws))
    for top in range(0, len(owners), height):
        seats = Seats(owners[top : top + height], numbers)
        tiles = len(seats.centres)
        for values, target in zip(given, spread, strict=True):
            _spread(values, seats.centres, target)
        for first in range(0, steps, length):
            taken = min(length, steps - first)
            values = np.ndarray((tiles, taken, dimension, WIDTH), buffer=noise_room)
            found = np.ndarray((tiles, taken, 3, WIDTH), buffer=found_room)
            noise.fill(seats, first, values)
            scan(Tiles(spread[0][:tiles], spread[1][:tiles], spread[2][:tiles], values, found))
            _collect(found, top, first, across, out)
    return Draws(*(out.transpose(0, 2, 1) if across else out))


@inline
def drawn(centres: Array, noise: Array, tile: int, step: int, coordinate: int) -> tuple[Lanes, Lanes]:
    """One coordinate of the data, and of the noise in them."""
    _, steps, dimension, _ = noise.shape
    error = load(noise, ((tile * steps + step) * dimension + coordinate) * WIDTH)
    return load(centres, (tile * dimension + coordinate) * WIDTH) + error, error


@inline
def report(found: Array, tile: int, step: int, tuning: Lanes, term: Lanes, df: Lanes) -> None:
    """Record ŝ, the edf term less its control variate, and the naive df."""
    at = (tile * found.shape[1] + step) * 3 * WIDTH
    store(found, at, tuning)
    store(found, at + WIDTH, term)
    store(found, at + 2 * WIDTH, df)


def across_centres(draws: int, width: int) -> bool:
    """Whether a centre is so little work that a task will hold many, or its draws would leave many lanes idle."""
    return (draws <= FEW_DRAWS and draws * width <= _FEW_VALUES) or draws < 2.5 * (-draws % WIDTH)


@kernel
def _spread(values: Array, owners: Integers, out: Array) -> None:
    for tile in range(len(owners)):
        for i in range(values.shape[1]):
            for slot in range(WIDTH):
                out[tile, i, slot] = values[np.uint64(owners[tile, slot]), i]


@kernel
def _collect(found: Array, top: int, first: int, across: bool, out: Array) -> None:
    (tiles, steps, _, _), (_, lines, size) = found.shape, out.shape
    first_line, start = (first, top) if across else (top, first)
    for k in range(3):
        for line in range(steps if across else tiles):
            for piece in range(tiles if across else steps):
                place, at = piece * steps + line if across else line * steps + piece, (start + piece) * WIDTH
                values = load(found, (place * 3 + k) * WIDTH)
                store_first(out, (k * lines + first_line + line) * size + at, size - at, values)
