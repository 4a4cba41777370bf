"""A list of models as a tree of shared prefixes, and the kernels that try them all on ``WIDTH`` data sets at once.

A node adds one column to the model of its parent, and so one Gram–Schmidt direction. The coordinate of y along it
follows from ⟨column, y⟩ and its ancestors' coordinates by forward substitution, at a cost that does not grow with d.
The node's uncle, if it has one, is the same model without the parent's column. It has done all of that but one step.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from sure_dist.families.subsets.spans import aligned, dot, extend, project
from sure_dist.families.tiles import drawn
from sure_dist.numerics.arrays import Array, Flags, Integers
from sure_dist.numerics.jit import inline, kernel
from sure_dist.numerics.lanes import WIDTH, Lanes, fma, load, load_first, minimum, select, splat, store

_DEEP = 12  # From this depth, it pays to start on four nodes of a chain at once.
_TIE = 1e-9  # The last model pays this much more than the first, so that rounding does not decide between equals.

Fields: TypeAlias = tuple[Any, ...]
"""A tree as a plain tuple. numba is slow to take a named one from Python."""


class Tree(NamedTuple):
    """Nodes in depth-first order, after the root, which is the empty model. The tree numbers its columns from 0.

    ``forks`` marks those with several children. ``ends`` gives the first model in the list that ends at each node, or
    -1, and ``weights`` the number of penalties that it pays. ``unit`` holds the columns, end to end. ``links`` holds,
    from ``starts``, each node's substitution: the factors of its ancestors, then its own. These three and the
    ``directions`` are empty where the columns are orthogonal. A node leaves its coordinate at the offset in ``homes``,
    and finds its uncle's at the one in ``uncles``, or has 0 there. With an uncle, its own factor applies to that.
    """

    columns: Integers
    depths: Integers
    parents: Integers
    forks: Flags
    ends: Array
    weights: Array
    ranks: Array
    starts: Integers
    unit: Array
    links: Array
    directions: Array
    homes: Integers
    uncles: Integers


def grow(models: list[list[int]], unit: Array | None) -> tuple[Tree, Integers]:
    """The tree of ``models``, each of them sorted, and the node at which each ends.

    ``unit`` holds the unit columns in their own Gram–Schmidt basis, or is None if they are orthogonal.
    """
    columns, depths, parents, path = [0], [0], [0], [0]
    leaves, previous = np.empty(len(models), np.int64), list[int]()
    for index in sorted(range(len(models)), key=lambda index: [-column for column in models[index]]):  # Uncles first.
        model = models[index]
        shared = next((k for k, (a, b) in enumerate(zip(model, previous, strict=False)) if a != b), len(previous))
        path[shared + 1 :] = range(len(columns), len(columns) + len(model) - shared)
        columns += model[shared:]
        depths += range(shared + 1, len(model) + 1)
        parents += path[shared:-1]
        leaves[index], previous = path[-1], model
    shape = np.array(columns), np.array(depths), np.array(parents), np.bincount(parents, minlength=len(parents)) > 1
    ends = np.full(len(columns), -1.0)
    nodes, first = np.unique(leaves, return_index=True)
    ends[nodes] = first
    sizes = shape[1].astype(float)
    if unit is None:
        none, empty = np.empty(0, np.int64), np.empty(0)
        return Tree(*shape, ends, sizes, sizes.copy(), none, empty, empty, np.empty((0, 0)), none, none), leaves
    starts = np.append(0, np.cumsum(depths))
    directions = unit[columns]
    ranks, links = _factorise(unit, shape[0], shape[1], starts, directions)
    homes, uncles = _link_uncles(*shape[:3], starts, links)
    return Tree(*shape, ends, sizes, ranks, starts, unit.ravel(), links, directions, homes, uncles), leaves


def _link_uncles(
    columns: Integers, depths: Integers, parents: Integers, starts: Integers, links: Array
) -> tuple[Integers, Integers]:
    """A tree's ``homes`` and ``uncles``, with its ``links`` changed to suit.

    Uncles of one depth and column are never needed at once, so they share a home.
    """
    width, own = columns.max() + 1, starts[1:] - 1
    names, wanted = parents * width + columns, parents[parents] * width + columns
    order = np.argsort(names)
    found = order[np.searchsorted(names, wanted, sorter=order).clip(max=len(names) - 1)]
    nephews = np.flatnonzero((depths > 1) & (names[found] == wanted))
    nephews = nephews[links[own[found[nephews]]] > 0]  # A dependent column leaves nothing to build on.
    found = found[nephews]
    links[own[nephews]] /= links[own[found]]
    homes, uncles = np.zeros((2, len(names)), np.int64)
    numbers = np.unique(depths[found] * width + columns[found], return_inverse=True)[1]
    homes[found] = uncles[nephews] = WIDTH * (1 + numbers)
    return homes, uncles


@kernel
def _factorise(
    unit: Array, columns: Integers, depths: Integers, starts: Integers, directions: Array
) -> tuple[Array, Array]:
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
def _weigh(factors: Array, start: int, vectors: Array, low: int, high: int, sums: Lanes) -> Lanes:
    """Add the ``vectors`` from ``low`` up to ``high`` to ``sums``, times their factors, which count from ``start``."""
    for k in range(low, high):
        sums = fma(factors[np.uint64(start + k)], load(vectors, k * WIDTH), sums)
    return sums


@inline
def _weigh_four(factors: Array, starts: tuple[int, ...], vectors: Array, count: int, out: Array, at: int) -> None:
    """Store four weighted sums of the same ``count`` vectors. Reading each vector once makes this much the faster."""
    first = second = third = fourth = splat(0.0)
    for k in range(count):
        vector = load(vectors, k * WIDTH)
        first = fma(factors[np.uint64(starts[0] + k)], vector, first)
        second = fma(factors[np.uint64(starts[1] + k)], vector, second)
        third = fma(factors[np.uint64(starts[2] + k)], vector, third)
        fourth = fma(factors[np.uint64(starts[3] + k)], vector, fourth)
    store(out, at, first)
    store(out, at + WIDTH, second)
    store(out, at + 2 * WIDTH, third)
    store(out, at + 3 * WIDTH, fourth)


@inline
def _scan(tree: Tree, data: Array, shifts: Array, are_centres: bool, anchor: Lanes, work: Array, found: Array) -> None:
    """Try every model on the ``WIDTH`` data sets in ``data``, at the penalties in ``found[0]``.

    The next rows of ``found`` get the position of the best model, and its ⟨Py, y − centre⟩ less that of the
    model at the position ``anchor``. ``shifts`` holds the coordinates of the centres at each node, and is filled in if
    the data ``are_centres``. Orthogonal columns need just a row for each column.
    """
    columns, depths, ends, starts, links = tree.columns, tree.depths, tree.ends, tree.starts, tree.links
    weights, tie, penalty = tree.weights, _TIE / len(columns), load(found, 0)
    gains, crosses, products, homes = work.shape[1], 2 * work.shape[1], 3 * work.shape[1], 4 * work.shape[1]
    size, count = len(data), len(tree.unit) // max(len(data), 1)
    for j in range(0, count & ~3, 4):  # Column j lies in the first j + 1 coordinates.
        rows = j * size, (j + 1) * size, (j + 2) * size, (j + 3) * size
        _weigh_four(tree.unit, rows, data, min(j + 4, size), work, products + j * WIDTH)
    for j in range(count & ~3, count):
        store(work, products + j * WIDTH, _weigh(tree.unit, j * size, data, 0, size, splat(0.0)))

    least, best = splat(tie * ends[0] if ends[0] >= 0 else np.inf), splat(ends[0])
    best_cross = anchor_cross = coordinate = gain = cross = splat(0.0)
    begun, summed = 0, 0  # The nodes before this one have the sum over so many ancestors waiting in their places.
    store(work, gains, gain)
    store(work, crosses, cross)
    for node in range(np.uint64(1), np.uint64(len(columns))):
        above = depths[node] - 1
        if above != depths[node - np.uint64(1)]:
            gain, cross = load(work, gains + above * WIDTH), load(work, crosses + above * WIDTH)
            coordinate = load(work, max(above - 1, 0) * WIDTH)
        if len(links):
            start, slot = starts[node], np.int64(node)
            if tree.uncles[node]:
                inherited = load(work, homes + tree.uncles[node]) * links[np.uint64(start + above)]
                coordinate = fma(links[np.uint64(start + above - 1)], coordinate, inherited)
            else:
                coordinate = load(work, products + columns[node] * WIDTH) * links[np.uint64(start + above)]
                if above >= _DEEP and slot >= begun and slot + 3 < len(depths) and depths[slot + 3] == above + 4:
                    rows = start, starts[slot + 1], starts[slot + 2], starts[slot + 3]
                    _weigh_four(links, rows, work, above, work, above * WIDTH)
                    begun, summed = int(slot) + 4, above
                if slot < begun:
                    coordinate = _weigh(links, start, work, summed, above, coordinate + load(work, above * WIDTH))
                else:
                    coordinate = _weigh(links, start, work, 0, above, coordinate)
            store(work, above * WIDTH, coordinate)
            store(work, homes + tree.homes[node], coordinate)
        else:
            coordinate, slot = load(data, columns[node] * WIDTH), columns[node]
        gain = fma(coordinate, coordinate, gain)
        if are_centres:
            store(shifts, slot * WIDTH, coordinate)
        cross = fma(coordinate, coordinate - load(shifts, slot * WIDTH), cross)
        if tree.forks[node]:
            store(work, gains + (above + 1) * WIDTH, gain)
            store(work, crosses + (above + 1) * WIDTH, cross)
        if ends[node] >= 0:
            position = splat(ends[node])
            cost = fma(penalty, weights[node], tie * position) - gain
            better = cost < least
            best = select(better, position, best)
            least, best_cross = minimum(cost, least), select(better, cross, best_cross)
            anchor_cross = select(anchor == position, cross, anchor_cross)
    store(found, WIDTH, best)
    store(found, 2 * WIDTH, best_cross - anchor_cross)


@inline
def _workspace(tree: Tree, size: int) -> tuple[Array, Array, Array, Array]:
    """The arrays ``data``, ``shifts``, ``work`` and ``found`` of a scan."""
    shifts, deepest = (
        aligned(len(tree.columns) if len(tree.unit) else size, WIDTH),
        max(size, len(tree.unit) // max(size, 1)),
    )
    width, last_home = (deepest + 1) * WIDTH, 0
    for home in tree.homes:
        last_home = max(home, last_home)
    return aligned(size, WIDTH), shifts, aligned(5 + last_home // width, width), aligned(3, WIDTH)


@kernel
def choose_in_tree(fields: Fields, y: Array, penalties: Array) -> Integers:
    """The position of the best model for each row of ``y``, which holds only the coordinates that the tree uses."""
    tree = Tree(*fields)
    count, size = y.shape
    data, shifts, work, found = _workspace(tree, size)
    positions = np.empty(count, np.int64)
    for top in range(0, count, WIDTH):
        for i in range(min(WIDTH, count - top)):
            for j in range(size):
                data[j, i] = y[np.uint64(top + i), j]
        store(found, 0, load_first(penalties, top, count - top))
        _scan(tree, data, shifts, True, splat(-1.0), work, found)
        for i in range(min(WIDTH, count - top)):
            positions[top + i] = np.int64(found[1, i])
    return positions


@kernel
def scan_tree(
    centres: Array,
    anchors: Array,
    variances: Array,
    noise: Array,
    out: Array,
    fields: Fields,
    places: Integers,
    labels: Array,
    ranks: Array,
    penalty: float,
) -> None:
    """The tree's coordinates are at ``places`` in the tiles. ``labels`` and ``ranks`` go by position in the list."""
    tree = Tree(*fields)
    data, shifts, work, found = _workspace(tree, len(places))
    store(found, 0, splat(penalty))
    fixed_ranks = np.empty(WIDTH)
    for tile in range(len(noise)):
        for slot in range(WIDTH):
            fixed_ranks[slot] = ranks[np.uint64(np.int64(anchors[tile, 0, slot]))]
        anchor, precision = load(anchors, tile * WIDTH), 1.0 / load(variances, tile * WIDTH)
        for step in range(-1, noise.shape[1]):  # The centres go first.
            for j in range(len(places)):
                centre = load(centres, (tile * centres.shape[1] + places[j]) * WIDTH)
                store(data, j * WIDTH, centre if step < 0 else drawn(centres, noise, tile, step, places[j])[0])
            _scan(tree, data, shifts, step < 0, anchor, work, found)
            if step >= 0:
                store(found, 2 * WIDTH, fma(load(found, 2 * WIDTH), precision, load(fixed_ranks, 0)))
                for slot in range(WIDTH):
                    position, here = np.uint64(np.int64(found[1, slot])), np.uint64(step)
                    out[tile, here, 0, slot], out[tile, here, 2, slot] = labels[position], ranks[position]
                    out[tile, here, 1, slot] = found[2, slot] - ranks[position]


@kernel
def project_in_tree(fields: Fields, y: Array, nodes: Integers) -> Array:
    """Project ``y`` (nodes × draws × at least the tree's coordinates) on the model that ends at each node."""
    tree, (_, draws, size) = Tree(*fields), y.shape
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
