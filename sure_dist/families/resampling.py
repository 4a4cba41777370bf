"""The bootstraps' noise in tiles, and resampled residuals in rows as well."""

import math

import numpy as np

from sure_dist.families.tiles import Seats, TileNoise, owners
from sure_dist.numerics.arrays import Array, Integers
from sure_dist.numerics.jit import kernel
from sure_dist.numerics.keys import Key
from sure_dist.numerics.lanes import WIDTH, sqrt, store
from sure_dist.numerics.products import multiply
from sure_dist.numerics.rows import PANEL
from sure_dist.numerics.sampling import fill_tiles_with_normals
from sure_dist.numerics.streams import chi_square, next_word, tile_stream

_LENGTH_PARTS = 2**32  # Stream parts from here on are for lengths. All others are numbered by their first step.
_PICKS = 32 * WIDTH  # Places that are drawn before any is looked up.


def gaussian_noise(
    key: Key, replications: Integers, variance: float, dimension: int, gathered: dict[int, float] | None = None
) -> TileNoise:
    """Independent normals. A coordinate in ``gathered`` holds instead the length of that many of them."""
    scale = math.sqrt(variance)
    slots, degrees = np.fromiter(gathered or {}, np.int64), np.fromiter((gathered or {}).values(), float)

    def fill(seats: Seats, first: int, out: Array) -> None:
        address = (key, replications[seats.centres], seats.across, first)
        fill_tiles_with_normals(*address, scale, out.reshape(len(out), -1))
        if gathered:
            _fill_lengths(*address, scale, slots, degrees, out)

    return TileNoise(fill, dimension)


def residual_noise(key: Key, replications: Integers, pools: Array, basis_rows: Array | None) -> TileNoise:
    """n picks from each centre's pool of n, as coordinates along ``basis_rows``."""

    def fill(seats: Seats, first: int, out: Array) -> None:
        picks = out if basis_rows is None else np.empty((*out.shape[:2], pools.shape[1], WIDTH))
        _pick(key, replications[seats.centres], seats.across, first, pools[seats.centres], picks.reshape(len(out), -1))
        if basis_rows is not None:
            _rotate(picks, basis_rows, out)

    return TileNoise(fill, pools.shape[1])


def resample(key: Key, replications: Integers, pools: Array, size: int, part: int) -> Array:
    """A row of ``size`` picks from each pool."""
    out = np.empty((len(pools), size))
    _pick(key, replications, False, part, pools, out)
    return out


@kernel
def _fill_lengths(
    key: Key,
    replications: Integers,
    across: bool,
    first: int,
    scale: float,
    slots: Integers,
    degrees: Array,
    out: Array,
) -> None:
    tiles, steps, dimension, _ = out.shape
    for tile in range(tiles):
        for step in range(steps):
            for k in range(len(slots)):
                stream = tile_stream(key, replications, across, tile, _LENGTH_PARTS + k, first + step)
                length = scale * sqrt(chi_square(stream, degrees[k]))
                store(out, ((tile * steps + step) * dimension + slots[k]) * WIDTH, length)


@kernel
def _pick(key: Key, replications: Integers, across: bool, part: int, pools: Array, out: Array) -> None:
    """Each lane picks from its owner's pool: of n members, number ⌊n × word/2⁶⁴⌋."""
    n, size, members = pools.shape[1], out.shape[1], pools.reshape(-1)
    places = np.empty(_PICKS, np.uint64)
    for tile in range(len(out)):
        stream = tile_stream(key, replications, across, tile, part)
        starts = owners(len(pools), across, tile) * n
        for low in range(0, size, _PICKS):
            count = min(_PICKS, size - low)
            for at in range(0, count, WIDTH):
                word, stream = next_word(stream)
                store(places, at, starts + (((word >> 32) * n + ((word & 0xFFFFFFFF) * n >> 32)) >> 32))
            for i in range(count):
                out[tile, np.uint64(low + i)] = members[places[i]]


@kernel
def _rotate(picks: Array, basis_rows: Array, out: Array) -> None:
    for low in range(0, basis_rows.shape[1], PANEL):
        for tile in range(len(out)):
            for step in range(out.shape[1]):
                sums = out[tile, step]
                multiply(basis_rows[:, low:], picks[tile, step, low : low + PANEL], sums, sums, low > 0, None)
