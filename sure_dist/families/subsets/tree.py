"""A list of models as a tree of shared prefixes, and the kernels that try them all on ``WIDTH`` data sets at once.

A node adds one column to the model of its parent, and so one Gram–Schmidt direction. The coordinate of y along it
follows from ⟨column, y⟩ and its ancestors' coordinates by forward substitution, at a cost that does not grow with d.
"""

from typing import NamedTuple

import numpy as np

from sure_dist.families.subsets.spans import dot, extend, project
from sure_dist.numerics.arrays import Array, Integers
from sure_dist.numerics.jit import inline, kernel
from sure_dist.numerics.lanes import WIDTH, Lanes, fma, lane, load, minimum, select, splat, store, store_first

_TIE = 1e-9  # The last model pays this much more than the first, so that rounding does not decide between equals.


class Tree(NamedTuple):
    """Nodes in depth-first order, after the root, which is the empty model. The tree numbers its columns from 0.

    ``ends`` gives the first model in the list that ends at each node, or -1. ``weights`` is the number of penalties
    that it pays. ``links`` holds, from ``starts``, each node's substitution: the factors of its ancestors, then its
    own. With orthogonal columns there are none, and no ``directions``.
    """

    columns: Integers
    depths: Integers
    parents: Integers
    ends: Integers
    weights: Array
    ranks: Array
    starts: Integers
    links: Array
    directions: Array


def grow(models: list[list[int]], unit: Array | None, pay_by_rank: bool) -> tuple[Tree, Integers]:
    """The tree of ``models``, each of them sorted, and the node at which each ends.

    ``unit`` holds the unit columns in their own Gram–Schmidt basis, or is None if they are orthogonal.
    """
    columns, depths, parents, path = [0], [0], [0], [0]
    leaves, previous = np.empty(len(models), np.int64), list[int]()
    for index in sorted(range(len(models)), key=models.__getitem__):
        model = models[index]
        shared = next((k for k, (a, b) in enumerate(zip(model, previous, strict=False)) if a != b), len(previous))
        path[shared + 1 :] = range(len(columns), len(columns) + len(model) - shared)
        columns += model[shared:]
        depths += range(shared + 1, len(model) + 1)
        parents += path[shared:-1]
        leaves[index], previous = path[-1], model
    shape = np.array(columns), np.array(depths), np.array(parents)
    ends = np.full(len(columns), -1)
    nodes, first = np.unique(leaves, return_index=True)
    ends[nodes] = first
    sizes = shape[1].astype(float)
    if unit is None:
        return Tree(*shape, ends, sizes, sizes, np.empty(0, np.int64), np.empty(0), np.empty((0, 0))), leaves
    starts = np.append(0, np.cumsum(depths))
    directions = unit[columns] if len(unit) else np.zeros((1, unit.shape[1]))
    ranks, links = _factorise(unit, shape[0], shape[1], starts, directions)
    return Tree(*shape, ends, ranks if pay_by_rank else sizes, ranks, starts, links, directions), leaves


@kernel
def _factorise(unit: Array, columns: Integers, depths: Integers, starts: Integers, directions: Array) -> Lanes:
    size = unit.shape[1]
    ranks, links = np.zeros(len(columns)), np.zeros(starts[-1])
    path, weights = np.zeros(len(unit) + 1, np.int64), np.empty(len(unit) + 1)
    for node in range(1, len(columns)):
        above = depths[node] - 1
        path[above] = node
        distance = extend(directions, path, above, node, weights)
        ranks[node] = (ranks[path[above - 1]] if above else 0.0) + (distance > 0)
        if distance > 0:
            for k in range(above):
                links[starts[node] + k] = -dot(directions, path[k] * size, unit, columns[node] * size, size) / distance
            links[starts[node] + above] = 1 / distance
    return ranks, links


@inline
def _correlate(unit: Array, y: Array, out: Array) -> None:
    """⟨column, y⟩ for each column. Column j lies in the first j + 1 coordinates."""
    for column in range(len(unit)):
        store(out, column * WIDTH, _weigh(unit, column * unit.shape[1], y, min(column + 1, unit.shape[1]), splat(0.0)))


@inline
def _weigh(factors: Array, start: int, vectors: Array, count: int, sums: Lanes) -> Lanes:
    """Add ``count`` vectors to ``sums``, times the factors from a flat offset. Four sums hide the latency."""
    flat, done = factors.flat, 0
    if count >= 8:
        second, third, fourth, done = splat(0.0), splat(0.0), splat(0.0), count & ~3
        for k in range(0, done, 4):
            sums = fma(flat[start + k], load(vectors, k * WIDTH), sums)
            second = fma(flat[start + k + 1], load(vectors, (k + 1) * WIDTH), second)
            third = fma(flat[start + k + 2], load(vectors, (k + 2) * WIDTH), third)
            fourth = fma(flat[start + k + 3], load(vectors, (k + 3) * WIDTH), fourth)
        sums = (sums + second) + (third + fourth)
    for k in range(done, count):
        sums = fma(flat[start + k], load(vectors, k * WIDTH), sums)
    return sums


@inline
def _scan(tree: Tree, products: Array, penalty: Lanes, shifts: Array, anchor: int, work: Array, record: bool) -> Lanes:
    """Try every model on the data whose inner products with the columns are ``products``.

    Returns the position of the best in the list, its rank, and its ⟨Py, y − centre⟩ less that of the node ``anchor``.
    ``shifts`` holds the centre's coordinate at each node; ``record`` fills it from the first lane.
    """
    columns, depths, ends, starts, links = tree.columns, tree.depths, tree.ends, tree.starts, tree.links
    weights, ranks, tie = tree.weights, tree.ranks, _TIE / len(columns)
    gains, crosses = work.shape[1] * WIDTH, 2 * work.shape[1] * WIDTH
    zero = splat(0.0)
    least, best, best_rank = splat(tie * ends[0] if ends[0] >= 0 else np.inf), splat(float(ends[0])), zero
    best_cross, anchor_cross = zero, zero
    store(work, gains, zero)
    store(work, crosses, zero)
    for node in range(np.uint64(1), np.uint64(len(columns))):
        above = depths[node] - 1
        coordinate = load(products, columns[node] * WIDTH)
        if len(links):
            start = starts[node]
            coordinate = _weigh(links, start, work, above, coordinate * links[np.uint64(start + above)])
            store(work, above * WIDTH, coordinate)
        if record:
            shifts[node] = lane(coordinate, 0)
        gain = fma(coordinate, coordinate, load(work, gains + above * WIDTH))
        cross = fma(coordinate, coordinate - shifts[node], load(work, crosses + above * WIDTH))
        store(work, gains + (above + 1) * WIDTH, gain)
        store(work, crosses + (above + 1) * WIDTH, cross)
        if ends[node] >= 0:
            position = float(ends[node])
            cost = fma(penalty, weights[node], tie * position) - gain
            better = cost < least
            best, best_rank = select(better, position, best), select(better, ranks[node], best_rank)
            least, best_cross = minimum(cost, least), select(better, cross, best_cross)
            if np.int64(node) == anchor:
                anchor_cross = cross
    return best, best_rank, best_cross - anchor_cross


@inline
def _workspace(tree: Tree, unit: Array, size: int) -> tuple[Array, Array, Array, Array]:
    """Room for the data, their inner products (the same array for orthogonal columns), the scan and the shifts."""
    data = np.zeros((size, WIDTH))
    products = np.empty((len(unit), WIDTH)) if len(unit) else data
    return data, products, np.empty((3, tree.depths.max() + 1, WIDTH)), np.zeros(len(tree.columns))


@kernel
def choose_in_tree(tree: Tree, unit: Array, y: Array, penalties: Array) -> Integers:
    """The position of the best model for each row of ``y``, which holds only the coordinates that the tree uses."""
    count, size = y.shape
    data, products, work, shifts = _workspace(tree, unit, size)
    positions, lane_penalties = np.empty(count, np.int64), np.zeros(WIDTH)
    for top in range(0, count, WIDTH):
        height = min(WIDTH, count - top)
        for i in range(height):
            lane_penalties[i] = penalties[top + i]
            for j in range(size):
                data[j, i] = y[top + i, j]
        _correlate(unit, data, products)
        best, _, _ = _scan(tree, products, load(lane_penalties, 0), shifts, 0, work, False)
        for i in range(height):
            positions[top + i] = np.int64(lane(best, i))
    return positions


@kernel
def draw_in_tree(
    tree: Tree,
    unit: Array,
    centres: Array,
    anchors: Integers,
    normals: Array,
    scale: float,
    penalty: float,
    first: int,
    out: tuple[Array, Array, Array],
) -> None:
    """Fill in the position from 1, the edf term and the rank of each draw. ``anchors`` are nodes."""
    count, groups, size, _ = normals.shape
    data, products, work, shifts = _workspace(tree, unit, size)
    draws = out[0].shape[1]
    for row in range(count):
        for group in range(-1, groups):  # The extra pass is over the centre itself.
            for j in range(size):
                normal = load(normals, ((row * groups + max(group, 0)) * size + j) * WIDTH)
                store(data, j * WIDTH, fma(normal, scale if group >= 0 else 0.0, centres[row, j]))
            _correlate(unit, data, products)
            best, rank, cross = _scan(tree, products, penalty, shifts, anchors[row], work, group < 0)
            if group >= 0:
                at = first + group * WIDTH
                term = fma(cross, 1 / (scale * scale), tree.ranks[anchors[row]] - rank)
                store_first(out[0], row * draws + at, draws - at, best + 1.0)
                store_first(out[1], row * draws + at, draws - at, term)
                store_first(out[2], row * draws + at, draws - at, rank)


@kernel
def project_in_tree(tree: Tree, y: Array, nodes: Integers) -> Array:
    """Project ``y`` (nodes × draws × the tree's coordinates) on the model that ends at each node."""
    _, draws, size = y.shape
    deepest = tree.depths.max()
    out, path, weights = np.zeros(y.shape), np.empty(deepest, np.int64), np.empty(deepest)
    for index in range(len(nodes)):
        node = nodes[index]
        depth = tree.depths[node]
        for k in range(depth):
            path[k], node = node if len(tree.links) else tree.columns[node], tree.parents[node]
        for draw in range(draws):
            if len(tree.links):
                project(tree.directions, path, depth, y, (index * draws + draw) * size, weights, out)
            else:
                for k in range(depth):
                    out[index, draw, path[k]] = y[index, draw, path[k]]
    return out
