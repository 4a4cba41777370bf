"""Shorten sums over many eigenvalues, so that the search for ŝ costs the same at any length.

The search needs only sums Σ y_i² f(e_i), where f(e) is a polynomial in s/(e + s). As a function of log e that has no
pole within π of the real line. So on a band of eigenvalues it equals its interpolant at a few Chebyshev points, to
about twelve digits, and the band can be replaced by weights on those points.
"""

from typing import NamedTuple

import numpy as np

from sure_dist.families.tiles import drawn
from sure_dist.numerics.arrays import Array, Integers
from sure_dist.numerics.jit import kernel
from sure_dist.numerics.lanes import WIDTH, fma, lane, load, load_first, splat, store, total
from sure_dist.numerics.products import multiply
from sure_dist.numerics.workspace import aligned_array, aligned_rows

_BAND = 1.5  # The width of a band in log e.
_CROWD = 20  # A band with no more eigenvalues than this keeps them, since pooling has its own cost.
_EQUAL = 1e-13  # A band as narrow as this is one point.
_ANGLES = np.pi * (np.arange(WIDTH) + 0.5) / WIDTH
_WEIGHTS_FROM_MOMENTS = np.cos(np.outer(np.arange(WIDTH), _ANGLES)) * 2 / WIDTH
_WEIGHTS_FROM_MOMENTS[0] /= 2


class Pooling(NamedTuple):
    """``nodes`` stand in for the eigenvalues.

    The coordinates ``order[: bounds[0]]`` keep a node each. Band b is ``order[bounds[b] : bounds[b + 1]]``, which lie
    at ``positions`` between -1 and 1, and it has ``sizes[b]`` nodes.
    """

    nodes: Array
    order: Integers
    bounds: Integers
    sizes: Integers
    positions: Array

    @classmethod
    def of(cls, eigenvalues: Array) -> "Pooling":
        order = np.argsort(eigenvalues, kind="stable")
        logs, positions = np.log(eigenvalues), np.zeros(len(order))
        band_numbers = (logs[order] - logs.min()) // _BAND
        single, bands, nodes = [order[:0]], [], []
        for band in np.split(order, np.flatnonzero(np.diff(band_numbers)) + 1):
            middle, radius = (logs[band[-1]] + logs[band[0]]) / 2, (logs[band[-1]] - logs[band[0]]) / 2
            if len(band) > 1 and radius <= _EQUAL:
                nodes.append(eigenvalues[band[:1]])
                bands.append(band)
            elif len(band) > _CROWD:
                positions[band] = (logs[band] - middle) / radius
                nodes.append(np.exp(middle + radius * np.cos(_ANGLES)))
                bands.append(band)
            else:
                single.append(band)
        alone = np.concatenate(single)
        order = np.concatenate([alone, *bands])
        bounds = np.cumsum([len(alone), *map(len, bands)])
        sizes = np.array([len(band) for band in nodes], dtype=np.int64)
        return cls(np.concatenate([eigenvalues[alone], *nodes]), order, bounds, sizes, positions[order])

    def weights(self, y: Array) -> Array:
        """What the squares of each row put on each node, as blocks × nodes × ``WIDTH`` rows, padded with zeros."""
        out = np.zeros((-(-len(y) // WIDTH), len(self.nodes), WIDTH))
        _pool(y, self.order, self.bounds, self.sizes, self.positions, _WEIGHTS_FROM_MOMENTS, np.empty(y.shape[1]), out)
        return out

    def table(self) -> Array:
        """What a square of 1 puts on each node of its band, as ``WIDTH`` × coordinates in ``order``."""
        size = len(self.order)
        weights, bounds, sizes = np.empty((size, WIDTH)), np.arange(size + 1), np.full(size, WIDTH)  # A band for each.
        ones, out = np.ones((1, size)), weights.reshape(1, -1, 1)
        _pool(ones, self.order, bounds, sizes, self.positions, _WEIGHTS_FROM_MOMENTS, np.empty(size), out)
        weights[self.bounds[0] :][self.sizes.repeat(np.diff(self.bounds)) == 1] = 1
        return np.ascontiguousarray(weights.T)

    def weights_of_tiles(self, centres: Array, noise: Array, table: Array) -> Array:
        """``weights`` for draws in tiles, with a block for each step of each tile."""
        out = aligned_array(noise.shape[0] * noise.shape[1], len(self.nodes), WIDTH)
        _pool_tiles(centres, noise, self.order, self.bounds, self.sizes, table, out)
        return out


@kernel
def _pool(
    y: Array,
    order: Integers,
    bounds: Integers,
    sizes: Integers,
    positions: Array,
    from_moments: Array,
    squares: Array,
    out: Array,
) -> None:
    """The weights of a band's nodes follow from its Chebyshev moments Σ y²·T_k(position). ``squares`` is work space."""
    moments = np.empty((WIDTH, WIDTH))
    for row in range(len(y)):
        block, slot, node = row // WIDTH, row % WIDTH, bounds[0]
        for i in range(node):
            out[block, i, slot] = y[row, np.uint64(order[i])] ** 2
        for i in range(np.uint64(node), np.uint64(len(order))):
            squares[i] = y[row, np.uint64(order[i])] ** 2
        for band in range(len(sizes)):
            size, stop = sizes[band], bounds[band + 1]
            for k in range(size):
                store(moments, k * WIDTH, splat(0.0))
            for at in range(bounds[band], stop, WIDTH):
                x, term = load_first(positions, at, stop - at), load_first(squares, at, stop - at)
                previous, twice = term * x, x + x
                for k in range(size):  # The term is y² times the Chebyshev polynomial T_k(x).
                    store(moments, k * WIDTH, load(moments, k * WIDTH) + term)
                    previous, term = term, fma(twice, term, -previous)
            if size == 1:
                out[block, node, slot] = total(load(moments, 0))
            else:
                weights = splat(0.0)
                for k in range(WIDTH):
                    weights = fma(total(load(moments, k * WIDTH)), load(from_moments, k * WIDTH), weights)
                for k in range(WIDTH):
                    out[block, node + k, slot] = lane(weights, k)
            node += size


@kernel
def _pool_tiles(
    centres: Array, noise: Array, order: Integers, bounds: Integers, sizes: Integers, table: Array, out: Array
) -> None:
    tiles, steps, dimension, _ = noise.shape
    squares, alone = aligned_rows(dimension), bounds[0]
    for tile in range(tiles):
        for step in range(steps):
            first = (tile * steps + step) * out.shape[1]
            for i in range(alone):
                y, _ = drawn(centres, noise, tile, step, order[i])
                store(out, (first + i) * WIDTH, y * y)
            for i in range(alone, dimension):
                y, _ = drawn(centres, noise, tile, step, order[i])
                store(squares, i * WIDTH, y * y)
            node = alone
            for band in range(len(sizes)):
                low, high = bounds[band], bounds[band + 1]
                sums = out[tile * steps + step, node : node + sizes[band]]
                multiply(table[:, low:], squares[low:high], sums, sums, False, None)
                node += sizes[band]
