"""The arithmetic that tries every model of a tree, laid out once for ``scan.py`` to run on any data.

It works on lines of ``WIDTH`` values, one for each data set, and names a line by the offset of its first value. The
first lines hold the data, and the next a zero. The coordinate at a node comes from the cheapest of three sums:

- two terms, its parent's coordinate and its uncle's, which is all that a dense list such as every subset needs;
- a term for each column on its path, from the products of y with the columns or their duals, which suits short paths;
- a term for each coordinate of y that its direction touches.
"""

from typing import NamedTuple

import numpy as np

from sure_dist.families.subsets.lists.tree import Tree, column_weights
from sure_dist.numerics.arrays import Array, Flags, Integers
from sure_dist.numerics.lanes import WIDTH

BLOCK = 6
"""Sums that are taken together. Each is two registers wide, which leaves four of the sixteen in AVX2."""

STEP = np.dtype(
    [(name, np.int32) for name in ("start", "stop", "line", "uncle_line", "first_heir", "end_heir")]
    + [(name, np.int32) for name in ("level", "parent_level", "parent", "position")]
    + [(name, np.float64) for name in ("uncle_factor", "parent_factor", "sign", "penalties", "handicap")]
)
"""A step goes from its ``parent`` step down to the next node where a model ends or the tree forks.

It adds ``sign`` times the squares of the ``Plan.runs`` from ``start`` to ``stop``. The last of them is its ``line``,
and the root's is the zero. Sums of squares wait at the ``level`` of the node's depth. The model at ``position`` in the
list pays so many ``penalties`` and a ``handicap``, which is infinite if no model ends here.

An *heir* goes down one node, whose coordinate it works out from ``uncle_line`` and its parent's, and leaves in
``line``. The heirs come after all the other steps. Each step tries its own, from ``first_heir`` up to ``end_heir``,
while its coordinate is still in registers.
"""

_TIE = 1e-9  # The last model pays this much more than the first, so that rounding does not decide between equals.
_ROUNDING = 1e-15  # An entry of a unit vector that is this small stands for 0.
_LEAST_OVERLAP = 1e-3  # With its uncle's direction. Building on less would magnify rounding.


class Plan(NamedTuple):
    """Block b fills the next ``BLOCK`` lines with sums over the terms from ``bounds[b]`` to ``bounds[b + 1]``.

    A term is a line of ``sources`` times a row of ``factors``. All the blocks come before the ``steps``.
    """

    bounds: Integers
    sources: Integers
    factors: Array
    steps: np.ndarray
    runs: Integers

    def owners(self) -> Integers:
        """The step that each of the ``runs`` belongs to, if none is an heir."""
        return np.arange(len(self.steps)).repeat(self.steps["stop"] - self.steps["start"])


def orthogonal_plan(tree: Tree, penalties: Array) -> Plan:
    """Each column is a coordinate of the data. ``penalties`` says how many each model pays."""
    steps, runs, _ = _steps(tree, penalties, tree.width, tree.columns * WIDTH, np.zeros(len(tree.moves), dtype=bool))
    return Plan(*_Blocks(tree.width).arrays(), _heirs_last(steps), runs)


def correlated_plan(tree: Tree, penalties: Array, unit: Array, duals: Array | None, directions: Array) -> Plan:
    """The same for ``unit`` columns and their ``duals``, which give each node one of the ``directions``."""
    uncles = tree.uncles()
    # The uncle's direction lies in the plane of the node's own and the parent's. These are its two coordinates.
    (own, parental), nephews = np.zeros((2, len(uncles))), np.flatnonzero(uncles)
    own[nephews] = np.vecdot(directions[uncles[nephews]], directions[nephews])
    parental[nephews] = np.vecdot(directions[uncles[nephews]], directions[tree.parents[nephews]])
    inherits = tree.adding & (own > _LEAST_OVERLAP)
    summed = ~inherits & ~tree.full & (tree.depths > 0)

    blocks, lines = _Blocks(unit.shape[1]), np.zeros(len(uncles), np.int64)
    for vectors, side in [(unit, tree.adding)] + ([] if duals is None else [(duals, ~tree.adding)]):
        savings = (touched(directions).sum(axis=1) - tree.depths).clip(min=0) * (summed & side)
        if savings.sum() > touched(vectors).sum():
            products = blocks.add(vectors, np.arange(len(vectors)), 0)
            weights = column_weights(np.where(side, tree.columns, -1), tree.depths, directions, vectors)
            lines[savings > 0] = blocks.add(weights, np.flatnonzero(savings), products[0])
            summed &= savings == 0
    lines[summed] = blocks.add(directions, np.flatnonzero(summed), 0)
    lines[inherits] = blocks.end + np.arange(inherits.sum()) * WIDTH

    steps, runs, ends = _steps(tree, penalties, unit.shape[1], lines, inherits)
    nodes, chosen = np.flatnonzero(inherits), inherits[ends]
    steps["uncle_line"][chosen], steps["uncle_factor"][chosen] = lines[uncles[nodes]], 1 / own[nodes]
    steps["parent_factor"][chosen] = -parental[nodes] / own[nodes]
    return Plan(*blocks.arrays(), _heirs_last(steps), runs)


def _steps(
    tree: Tree, penalties: Array, size: int, lines: Integers, inherits: Flags
) -> tuple[np.ndarray, Integers, Integers]:
    """The steps but for what they inherit, their runs, and the node at which each ends. The first is the root."""
    stops = inherits | tree.full | (np.bincount(tree.parents, minlength=len(lines)) > 1)
    stops[0] = stops[tree.leaves] = stops[tree.parents[inherits]] = True
    ends, step_of = np.flatnonzero(stops), np.cumsum(stops) - 1
    origins = tree.parents[np.append(0, ends[:-1] + 1)]

    counts = np.where(tree.full, tree.width, 1) * (tree.depths > 0)
    runs = lines.repeat(counts)
    runs[tree.full.repeat(counts)] = np.arange(counts[tree.full].sum()) * WIDTH
    bounds = np.append(0, np.cumsum(counts)[ends])

    steps = np.zeros(len(ends), STEP)
    steps["start"], steps["stop"] = bounds[:-1], bounds[1:]
    steps["line"] = np.append(size * WIDTH, runs)[bounds[1:]]
    steps["sign"] = np.where(tree.adding | tree.full, 1, -1)[ends]
    steps["level"], steps["parent_level"] = tree.depths[ends] * WIDTH, tree.depths[origins] * WIDTH
    steps["parent"], steps["handicap"] = step_of[origins], np.inf
    scored, firsts = np.unique(step_of[tree.leaves], return_index=True)
    steps["position"][scored], steps["penalties"][scored] = firsts, penalties[firsts]
    steps["handicap"][scored] = _TIE * firsts / len(tree.leaves)
    return steps, runs, ends


def _heirs_last(steps: np.ndarray) -> np.ndarray:
    """Move the heirs to the end, in order of their parents. One that is a parent also stays, with no model."""
    inherits = steps["uncle_line"] > 0
    stays = ~inherits
    stays[steps["parent"]] = True
    steps["parent"] = (np.cumsum(stays) - 1)[steps["parent"]]
    front, heirs = steps[stays], steps[inherits]
    heirs = heirs[np.argsort(heirs["parent"], kind="stable")]
    bounds = len(front) + np.searchsorted(heirs["parent"], np.arange(len(front) + 1))
    front["first_heir"], front["end_heir"], front["handicap"][inherits[stays]] = bounds[:-1], bounds[1:], np.inf
    return np.concatenate([front, heirs])


def touched(vectors: Array) -> Flags:
    return (vectors > _ROUNDING) | (vectors < -_ROUNDING)


class _Blocks:
    """Collects the blocks of a plan for data of ``size`` coordinates. ``end`` is the first line that is still free."""

    def __init__(self, size: int) -> None:
        self.end = (size + 1) * WIDTH
        self._sources, self._factors = [np.empty(0, np.int64)], [np.empty((0, BLOCK))]

    def add(self, matrix: Array, rows: Integers, first: int) -> Integers:
        """Arrange for some ``rows`` of ``matrix`` times the lines from ``first`` on, and return the line of each."""
        lines = self.end + np.arange(len(rows)) * WIDTH
        for top in range(0, len(rows), BLOCK):
            block = matrix[np.resize(rows[top : top + BLOCK], BLOCK)]  # The last block repeats rows to fill up.
            terms = np.flatnonzero(touched(block).any(axis=0))
            self._sources.append(first + terms * WIDTH)
            self._factors.append(block.T[terms])
            self.end += BLOCK * WIDTH
        return lines

    def arrays(self) -> tuple[Integers, Integers, Array]:
        bounds = np.cumsum([len(sources) for sources in self._sources])
        return bounds, np.concatenate(self._sources), np.ascontiguousarray(np.concatenate(self._factors))
