"""Bootstrap draws with one data set in each lane, for all rows but the longest.

A tile is ``WIDTH`` lanes that take one draw each at every step. With few draws its lanes belong to as many centres,
and with many they all belong to one. That depends on the cell alone, and a lane's stream on nothing but its
replication, so a draw is the same whichever centres share its tile.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sure_dist.families.base import Tiles
from sure_dist.numerics.arrays import Array
from sure_dist.numerics.jit import inline, kernel
from sure_dist.numerics.lanes import WIDTH, Lanes, Words, fma, lane_numbers, load, load_first, select, splat, store
from sure_dist.numerics.rows import row_sums
from sure_dist.numerics.workspace import aligned_array

# These decide which stream serves which draw, so changing them changes results.
FEW_DRAWS = 128
_FEW_VALUES = 2**13
_LONGEST = 2**14  # Random numbers in a draw. A step of longer ones would leave the cache.
_LONGEST_ACROSS = 2**12  # Longer rows are simulated fewer than ``WIDTH`` at a time.
_CACHED_VALUES = 2**16


class Seats(NamedTuple):
    """Whose draws some tiles hold. The ``centres`` take a lane each if they go ``across``, and otherwise a tile."""

    centres: slice
    across: bool


class TileNoise(NamedTuple):
    """``fill(seats, first, out)`` draws the steps from ``first`` on, each from ``width`` random numbers a lane."""

    fill: Callable[[Seats, int, Array], None]
    width: int


def suits_tiles(draws: int, width: int) -> bool:
    """Whether draws of ``width`` random numbers would keep most lanes busy, and a step in the cache."""
    return width <= (_LONGEST_ACROSS if across_centres(draws, width) else _LONGEST)


@dataclass(frozen=True)
class TiledDraws:
    """What ``scan`` finds in so many ``draws`` about each centre. They are made on demand, a cache-full at a time."""

    scan: Callable[[Tiles], None]
    centres: Array
    anchors: np.ndarray
    variances: Array
    noise: TileNoise
    draws: int

    def sums(self) -> Array:
        across, tiles, _ = self._layout()
        sums = aligned_array(3, tiles, WIDTH)
        for top, first, found in self._pieces():
            _add(found, first, self.draws * (WIDTH if across else 1), top, sums)
        return (sums if across else row_sums(sums.reshape(-1, WIDTH))).reshape(3, -1)[:, : len(self.centres)]

    def __iter__(self) -> Iterator[Array]:
        across, tiles, steps = self._layout()
        whole = np.empty((tiles, steps, 3, WIDTH))
        for top, first, found in self._pieces():
            whole[top : top + len(found), first : first + found.shape[1]] = found
        if across:
            return iter(whole.transpose(2, 0, 3, 1).reshape(3, -1, steps)[:, : len(self.centres)])
        return iter(whole.transpose(2, 0, 1, 3).reshape(3, tiles, -1)[:, :, : self.draws])

    def _layout(self) -> tuple[bool, int, int]:
        """Whether the lanes go across centres, and the numbers of tiles and of steps."""
        if across_centres(self.draws, self.noise.width):
            return True, -(-len(self.centres) // WIDTH), self.draws
        return False, len(self.centres), -(-self.draws // WIDTH)

    def _pieces(self) -> Iterator[tuple[int, int, Array]]:
        """The first tile and first step of each piece, and its ``Tiles.found``, which the next one overwrites."""
        (across, tile_count, steps), dimension = self._layout(), self.centres.shape[1]
        fitting, seated = max(1, _CACHED_VALUES // (WIDTH * (self.noise.width + 3))), WIDTH if across else 1
        length, height = min(steps, fitting), min(tile_count, max(1, fitting // steps))

        given = [np.ascontiguousarray(part, float) for part in (self.centres, self.anchors, self.variances)]
        given = [part.reshape(len(part), -1) for part in given]
        spread = [aligned_array(height, part.shape[1], WIDTH) for part in given]
        noise_room, found_room = (aligned_array(height * length * size * WIDTH) for size in (dimension, 3))
        for top in range(0, tile_count, height):
            tiles = min(height, tile_count - top)
            seats = Seats(slice(top * seated, (top + tiles) * seated), across)
            in_tiles = [room[:tiles] for room in spread]
            for part, room in zip(given, in_tiles, strict=True):
                _spread(part[seats.centres], across, room)
            for first in range(0, steps, length):
                taken = min(length, steps - first)
                noise = np.ndarray((tiles, taken, dimension, WIDTH), buffer=noise_room)
                found = np.ndarray((tiles, taken, 3, WIDTH), buffer=found_room)
                self.noise.fill(seats, first, noise)
                self.scan(Tiles(in_tiles[0], in_tiles[1], in_tiles[2], noise, found))
                yield top, first, found


@inline
def owners(count: int, across: bool, tile: int) -> Words:
    """Which of ``count`` centres each lane of a tile belongs to. Idle lanes repeat the last."""
    own = lane_numbers() + tile * WIDTH if across else splat(tile)
    return select(own < count, own, count - 1)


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
    """Whether a centre is so little work that a task will hold many, or a quarter of its lanes would be idle."""
    return (draws <= FEW_DRAWS and draws * width <= _FEW_VALUES) or draws <= 3 * (-draws % WIDTH)


@kernel
def _spread(values: Array, across: bool, out: Array) -> None:
    size, rows = values.shape[1], np.empty(WIDTH, np.uint64)
    for tile in range(len(out)):
        if not across:
            for i in range(size):
                store(out, (tile * size + i) * WIDTH, splat(values[tile, i]))
            continue
        store(rows, 0, owners(len(values), across, tile))
        for i in range(size):
            for slot in range(WIDTH):
                out[tile, i, slot] = values[rows[slot], i]


@kernel
def _add(found: Array, first: int, wanted: int, top: int, sums: Array) -> None:
    """Add the steps from ``first`` on to the ``sums`` of the tiles from ``top`` on. A tile has ``wanted`` draws."""
    (tiles, steps, _, _), stride = found.shape, sums.shape[1] * WIDTH
    for tile in range(tiles):
        at, edf, squares, df = (top + tile) * WIDTH, splat(0.0), splat(0.0), splat(0.0)
        if first:
            edf, squares, df = load(sums, at), load(sums, stride + at), load(sums, 2 * stride + at)
        for step in range(steps):
            place, left = (tile * steps + step) * 3 * WIDTH, wanted - (first + step) * WIDTH
            term = load_first(found, place + WIDTH, left)
            edf, squares, df = edf + term, fma(term, term, squares), df + load_first(found, place + 2 * WIDTH, left)
        store(sums, at, edf)
        store(sums, stride + at, squares)
        store(sums, 2 * stride + at, df)
