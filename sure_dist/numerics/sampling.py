"""Arrays of random numbers, in which the row of a replication depends on nothing but the key and its number."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from sure_dist.numerics.arrays import Array, Integers
from sure_dist.numerics.bulk import NORMAL_LINES, fill_normals
from sure_dist.numerics.elementary import exp, log
from sure_dist.numerics.jit import inline, kernel
from sure_dist.numerics.keys import Key
from sure_dist.numerics.lanes import (
    WIDTH,
    Lanes,
    fma,
    lane_numbers,
    load_first,
    maximum,
    splat,
    store_first,
)
from sure_dist.numerics.streams import (
    Stream,
    chi_square,
    flip_sign,
    next_word,
    normal_pair,
    on_circle,
    open_stream,
    tile_stream,
    to_unit,
    uniform,
)
from sure_dist.numerics.workspace import aligned_lines

_SHORT = 2 * WIDTH  # A row up to this long has one stream, where a longer one has a stream for each lane.
_FEW_DEGREES = 24  # Up to here, a χ² comes from one product of uniforms.


@dataclass(frozen=True)
class Noise:
    """A symmetric law of mean 0 and variance 1. ``degrees`` of freedom, above 2, are for Student's t."""

    name: Literal["gaussian", "laplace", "student_t"] = "gaussian"
    degrees: float = 5.0

    @property
    def gaussian(self) -> bool:
        return self.name == "gaussian"

    def draw(self, key: Key, replications: Integers, size: int, part: int = 0) -> Array:
        """``size`` values for each replication. Different ``part`` numbers give independent values."""
        count, across = len(replications), size <= _SHORT
        out = np.empty((-(-count // WIDTH), size * WIDTH) if across else (count, size))
        if self.name == "student_t":
            _fill_student(key, replications, across, part, float(self.degrees), out)
        elif self.name == "laplace":
            _fill_laplace(key, replications, across, part, out)
        else:
            fill_tiles_with_normals(key, replications, across, part, 1.0, out)
        return _rows_of(out, count) if across else out


GAUSSIAN = Noise()


@kernel
def fill_tiles_with_normals(
    key: Key, replications: Integers, across: bool, part: int, scale: float, out: Array
) -> None:
    """Each row of ``out`` is a tile, with the streams of ``tile_stream``."""
    size, work = out.shape[1], aligned_lines(NORMAL_LINES)
    for tile in range(len(out)):
        fill_normals(tile_stream(key, replications, across, tile, part), scale, out, tile * size, size, work)


@kernel
def _rows_of(tiles: Array, count: int) -> Array:
    """A row for each of the first ``count`` lanes."""
    size = tiles.shape[1] // WIDTH
    out = np.empty((len(tiles), WIDTH * size))
    for tile in range(len(tiles)):
        for i in range(size):
            for slot in range(WIDTH):
                out[tile, np.uint64(slot * size + i)] = tiles[tile, np.uint64(i * WIDTH + slot)]
    return out.reshape(len(tiles) * WIDTH, size)[:count]


@kernel
def _fill_laplace(key: Key, replications: Integers, across: bool, part: int, out: Array) -> None:
    size = out.shape[1]
    for tile in range(len(out)):
        stream = tile_stream(key, replications, across, tile, part)
        for at in range(0, size, WIDTH):
            word, stream = next_word(stream)
            store_first(out, tile * size + at, size - at, flip_sign(math.sqrt(0.5) * log(to_unit(word)), word))


@kernel
def _fill_student(key: Key, replications: Integers, across: bool, part: int, degrees: float, out: Array) -> None:
    """One coordinate of a bivariate t, whose radius has a closed-form quantile (Bailey, 1994)."""
    size = out.shape[1]
    for tile in range(len(out)):
        stream = tile_stream(key, replications, across, tile, part)
        for at in range(0, size, WIDTH):
            unit, stream = uniform(stream)
            angle, stream = next_word(stream)
            square = (degrees - 2) * (exp(log(unit) * (-2 / degrees)) - 1.0)
            store_first(out, tile * size + at, size - at, on_circle(maximum(square, 0.0), angle)[0])


@kernel
def uniforms(key: Key, replications: Integers, size: int, part: int) -> Array:
    """``size`` values in (0, 1) for each replication."""
    out = np.empty((len(replications), size))
    for row in range(len(out)):
        stream = open_stream(key, replications[row], part, lane_numbers())
        for at in range(0, size, WIDTH):
            unit, stream = uniform(stream)
            store_first(out, row * size + at, size - at, unit)
    return out


@inline
def _quick_chi_square(stream: Stream, spare_normal: Lanes, degrees: float) -> Lanes:
    """χ², without rejection where the degrees are few: each two of them are -2 log U."""
    if degrees > _FEW_DEGREES:
        return chi_square(stream, degrees)
    product = splat(1.0)
    for _ in range(int(degrees) // 2):
        unit, stream = uniform(stream)
        product = product * unit
    return fma(spare_normal * (degrees % 2), spare_normal, -2.0 * log(product))


@kernel
def normal_and_chi_square(key: Key, replications: Integers, degrees: float) -> tuple[Array, Array]:
    """One standard normal and one independent χ² for each replication. The normal does not depend on ``degrees``."""
    count = len(replications)
    normals, chi_squares = np.empty(count), np.empty(count)
    for at in range(0, count, WIDTH):
        normal, spare, stream = normal_pair(open_stream(key, load_first(replications, at, count - at), 0, 0))
        store_first(normals, at, count - at, normal)
        store_first(chi_squares, at, count - at, _quick_chi_square(stream, spare, degrees))
    return normals, chi_squares
