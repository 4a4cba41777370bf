"""Random streams in lanes, one generator to a lane.

A stream is xoshiro256++ (Blackman and Vigna, 2021). Its state is the Threefry-4x64-20 encryption (Salmon, Moraes, Dror
and Shaw, 2011) of its address under a key, so any stream opens in constant time, in any order, on any worker.
Each sampler returns its values and the advanced stream.
"""

import math
from typing import TypeAlias

from sure_dist.numerics.arrays import Integers
from sure_dist.numerics.elementary import ONE_BITS, cosine_and_sine, log
from sure_dist.numerics.jit import inline
from sure_dist.numerics.keys import Key
from sure_dist.numerics.lanes import (
    WIDTH,
    Lanes,
    Words,
    any_lane,
    fma,
    lane_numbers,
    load_first,
    maximum,
    reinterpret,
    select,
    splat,
    sqrt,
)

Stream: TypeAlias = tuple[Words, Words, Words, Words]

_EVEN_ROTATIONS = ((14, 16), (52, 57), (23, 40), (5, 37))
_ODD_ROTATIONS = ((25, 33), (46, 12), (58, 22), (32, 32))
_PARITY = 0x1BD11BDAA9FC1A22


@inline
def _rotate(word: Words, bits: int) -> Words:
    return (word << bits) | (word >> (64 - bits))


@inline
def _mix(words: Stream, rotations: tuple[tuple[int, int], ...]) -> Stream:
    a, b, c, d = words
    for first, second in rotations:
        a, c = a + b, c + d
        b, d = _rotate(d, second) ^ c, _rotate(b, first) ^ a
    return a, b, c, d


@inline
def threefry(key: Key, a: Words, b: Words, c: Words, d: Words) -> Stream:
    """Encrypt the four-word counter in each lane."""
    k0, k1, k2, k3 = splat(key[0]), splat(key[1]), splat(key[2]), splat(key[3])
    k4 = k0 ^ k1 ^ k2 ^ k3 ^ _PARITY
    a, b, c, d = a + k0, b + k1, c + k2, d + k3
    for injection in range(5):
        # With a branch, rather than a table, each rotation is by a constant, and so one instruction.
        a, b, c, d = _mix((a, b, c, d), _ODD_ROTATIONS) if injection & 1 else _mix((a, b, c, d), _EVEN_ROTATIONS)
        k0, k1, k2, k3, k4 = k1, k2, k3, k4, k0
        a, b, c, d = a + k0, b + k1, c + k2, d + k3 + (injection + 1)
    return a, b, c, d


@inline
def open_stream(key: Key, replication: Words | int, part: Words | int, number: Words | int) -> Stream:
    """The streams at an address of three numbers. At least one of them must differ between the lanes."""
    zero = splat(0)
    return threefry(key, zero + replication, zero + part, zero + number, zero)


@inline
def tile_stream(key: Key, replications: Integers, across: bool, tile: int, part: int, step: int = 0) -> Stream:
    """The streams of a tile, whose lanes go ``across`` as many replications, or else all belong to one."""
    at = tile * WIDTH
    owners = load_first(replications, at, len(replications) - at) if across else splat(replications[tile])
    return open_stream(key, owners, part, select(across, splat(0), lane_numbers()) + step * WIDTH)


@inline
def next_word(stream: Stream) -> tuple[Words, Stream]:
    """64 random bits."""
    a, b, c, d = stream
    word = _rotate(a + d, 23) + a
    c, d = c ^ a, d ^ b
    return word, (a ^ d, b ^ c, c ^ (b << 17), _rotate(d, 45))


@inline
def to_unit(word: Words) -> Lanes:
    """Uniform on (0, 1), ends excluded, from the top 52 bits. The low 12 are left for other uses."""
    return reinterpret((word >> 12) | ONE_BITS) - (1 - 2.0**-53)


@inline
def flip_sign(value: Lanes, word: Words) -> Lanes:
    """``value``, negated where the lowest bit of ``word`` is set."""
    return reinterpret(reinterpret(value) ^ (word << 63))


@inline
def uniform(stream: Stream) -> tuple[Lanes, Stream]:
    word, stream = next_word(stream)
    return to_unit(word), stream


@inline
def squared_length(word: Words, variance: float) -> Lanes:
    """That of two independent normals."""
    return log(to_unit(word)) * (-2 * variance)


@inline
def on_circle(square: Lanes, word: Words) -> tuple[Lanes, Lanes]:
    """A uniform point at the distance √``square`` from 0: an angle in one quadrant, and two bits to reflect it."""
    cosine, sine = cosine_and_sine(fma(to_unit(word), math.pi / 2, -math.pi / 4))
    radius = sqrt(square)
    x, y, swapped = flip_sign(cosine, word) * radius, sine * radius, (word & 2) == 0
    return select(swapped, y, x), select(swapped, x, y)


@inline
def normal_pair(stream: Stream) -> tuple[Lanes, Lanes, Stream]:
    """Two independent standard normals, by the Box–Muller transform."""
    length, stream = next_word(stream)
    angle, stream = next_word(stream)
    first, second = on_circle(squared_length(length, 1.0), angle)
    return first, second, stream


@inline
def chi_square(stream: Stream, degrees: float) -> Lanes:
    """χ² with a whole number of ``degrees`` of freedom, 0 included, by Marsaglia and Tsang's method (2000).

    This ends the stream, because how far it advances depends on rejections in the other lanes.
    """
    if degrees < 2:
        normal, _, stream = normal_pair(stream)
        return normal * normal * degrees
    shape = degrees / 2 - 1 / 3
    slope = 1 / math.sqrt(9 * shape)
    value = splat(-1.0)
    while any_lane(value < 0.0):
        normal, _, stream = normal_pair(stream)
        unit, stream = uniform(stream)
        root = fma(normal, slope, 1.0)
        cube = maximum(root * root * root, 1e-300)
        accepted = log(unit) < fma(0.5 * normal, normal, shape * (1.0 - cube + log(cube)))
        value = select(accepted & (value < 0.0), 2 * shape * cube, value)
    return value
