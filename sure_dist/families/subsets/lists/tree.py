"""A list of models as a tree of shared prefixes.

A node adds one column to the model of its parent, and so one Gram–Schmidt direction. The fitted sum of squares of a
model is the sum of the squared coordinates of y along the directions on its path.

A model that holds nearly all the columns has a shorter path from the other end. That starts at the full model and drops
a column at each node. The direction that it loses comes from the column's dual, at right angles to all the others.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sure_dist.families.subsets.spans import combine, dot, extend, project
from sure_dist.numerics.arrays import Array, Flags, Integers
from sure_dist.numerics.jit import kernel

_LEAST_SAVING = 4  # In nodes, for a path from the full model to be worth its start.


class Tree(NamedTuple):
    """The nodes in depth-first order, from the root, which is the empty model. ``leaves`` has the node of each model.

    With p = ``width`` columns, the move j adds column j, and the move 2p − 1 − j drops it. The move 2p takes them all.
    """

    width: int
    moves: Integers
    depths: Integers
    parents: Integers
    leaves: Integers

    @property
    def adding(self) -> Flags:
        return self.moves < self.width

    @property
    def full(self) -> Flags:
        return self.moves == 2 * self.width

    @property
    def columns(self) -> Integers:
        """The column that each node adds or drops, or -1."""
        return np.where(self.adding, self.moves, 2 * self.width - 1 - self.moves)

    def path(self, position: int) -> list[int]:
        """The nodes from a model up to the root, which is left out."""
        nodes = [self.leaves[position]]
        while nodes[-1]:
            nodes.append(self.parents[nodes[-1]])
        return nodes[:-1]

    def uncles(self) -> Integers:
        """For each node, the one that makes the same move from its grandparent, or 0. An uncle comes first."""
        scale = 2 * self.width + 1
        names, wanted = self.parents * scale + self.moves, self.parents[self.parents] * scale + self.moves
        order = np.argsort(names[1:]) + 1
        found = np.append(order, 0)[np.searchsorted(names[order], wanted)]
        return np.where((self.depths > 1) & (names[found] == wanted), found, 0)


def grow(models: list[list[int]], width: int, may_drop: bool) -> Tree:
    """The tree of ``models``, each a sorted list of numbers below ``width``."""
    paths = list(models)
    for index in _nearly_full(models, width) if may_drop else ():
        left_out = set(range(width)).difference(models[index])
        paths[index] = [2 * width, *sorted(2 * width - 1 - column for column in left_out)]
    moves, depths, parents = [0], [0], [0]
    leaves, previous, nodes = np.empty(len(paths), np.int64), list[int](), [0]
    for index in sorted(range(len(paths)), key=lambda index: [-move for move in paths[index]]):
        path = paths[index]
        shared = _shared_length(previous, path)
        nodes[shared + 1 :] = range(len(moves), len(moves) + len(path) - shared)
        moves += path[shared:]
        depths += range(shared + 1, len(path) + 1)
        parents += nodes[shared:-1]
        leaves[index], previous = nodes[-1], path
    return Tree(width, np.array(moves), np.array(depths), np.array(parents), leaves)


def _nearly_full(models: list[list[int]], width: int) -> list[int]:
    """The positions of the models that leave out fewer columns than they add to the tree of all the others."""
    distinct = sorted(set(map(tuple, models)))
    shared = dict.fromkeys(distinct, 0)
    for first, second in pairwise(distinct):
        shared[second] = _shared_length(first, second)
        shared[first] = max(shared[first], shared[second])
    savings = (len(model) - shared[tuple(model)] - (width - len(model)) for model in models)
    return [position for position, saving in enumerate(savings) if saving >= _LEAST_SAVING]


def _shared_length(first: Sequence[int], second: Sequence[int]) -> int:
    differences = (k for k, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differences, min(len(first), len(second)))


def node_directions(tree: Tree, unit: Array, duals: Array | None) -> tuple[Array, Array]:
    """The unit direction of each node, or 0 if its column depends on those above it, and the rank of each node's model.

    ``unit`` and ``duals`` hold the columns and their duals as rows of length 1.
    """
    vectors = unit if duals is None else np.vstack([unit, duals[::-1], np.zeros(len(unit))])
    directions = np.zeros((len(tree.moves), unit.shape[1]))
    directions[1:] = vectors[tree.moves[1:]]
    added = _orthogonalise(tree.depths, directions)
    return directions, np.where(tree.adding | (tree.depths == 0), added, tree.width - added)


@kernel
def _orthogonalise(depths: Integers, directions: Array) -> Array:
    """Run Gram–Schmidt down every path, in place, and count the nonzero directions on the way to each node."""
    counts, path, weights = np.zeros(len(depths)), np.empty(len(depths), np.int64), np.empty(len(depths))
    for node in range(1, len(depths)):
        above = depths[node] - 1
        path[above] = node
        counts[node] = (counts[path[above - 1]] if above else 0.0) + (
            extend(directions, path, above, node, weights) > 0
        )
    return counts


@kernel
def column_weights(columns: Integers, depths: Integers, directions: Array, unit: Array) -> Array:
    """The direction of each node as a weighted sum of the ``unit`` ``columns`` on its path, or 0 for the column -1."""
    width, size = unit.shape
    out, path, overlaps = np.zeros((len(depths), width)), np.empty(len(depths), np.int64), np.empty(len(depths))
    for node in range(1, len(depths)):
        above, column = depths[node] - 1, columns[node]
        path[above] = node
        distance = dot(directions, node * size, unit, column * size, size) if column >= 0 else 0.0
        if distance > 0:
            for k in range(above):
                overlaps[k] = -dot(directions, path[k] * size, unit, column * size, size) / distance
            out[node, column] = 1 / distance
            combine(out, path, above, overlaps, 1.0, out, node * width)
    return out


@kernel
def project_on_paths(parents: Integers, adding: Flags, directions: Array, y: Array, nodes: Integers) -> Array:
    """Project ``y`` (nodes × draws × at least the coordinates of ``directions``) on the model of each node."""
    _, draws, size = y.shape
    out, path, weights = np.zeros(y.shape), np.empty(len(parents), np.int64), np.empty(len(parents))
    for index in range(len(nodes)):
        node, depth = nodes[index], 0
        while node:
            path[depth], node, depth = node, parents[node], depth + 1
        for draw in range(draws):
            project(directions, path, depth, y, (index * draws + draw) * size, weights, out)
            if depth and not adding[nodes[index]]:
                for i in range(directions.shape[1]):
                    out[index, draw, i] = y[index, draw, i] - out[index, draw, i]
    return out
