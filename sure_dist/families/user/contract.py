"""Promises whose breach would give wrong numbers silently. They are tried on a few rows before any cell is run."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from sure_dist.families.user.domain import Grid, Range
from sure_dist.numerics.arrays import Array
from sure_dist.plugins.promises import Breach, Promise
from sure_dist.plugins.randomness import OTHER_GENERATORS


class Rule(NamedTuple):
    """One estimator. For whitened rows, ``table`` gives the whitened estimates, with df as a last column.

    ``at`` describes its fixed s. It is None for a rule that chooses s from the data.
    """

    at: str | None
    table: Callable[[Array], Array]


def rules_of(domain: Grid | Range, positions: Array) -> list[Rule]:
    """The user's family at each position. Rows that fail are NaN."""

    def table(position: float | Array, y: Array) -> Array:
        s = domain.argument(position, len(y))  # type: ignore[arg-type]
        estimate, df, _ = domain.code.tolerant(y * domain.code.scale, s)
        return np.column_stack([estimate / domain.code.scale, df])

    def mixed(y: Array) -> Array:
        """Each row has an s of its own, as in the search. Its own digits pick it, so it keeps it in any batch."""
        picks = (np.abs(y[:, 0]) * 1e3 % len(positions)).astype(int)
        return table(positions[picks], y)

    values = domain.tuning(positions)
    rules = [Rule(f"s = {s:.4g}", partial(table, at)) for s, at in zip(values, positions, strict=True)]
    return [*rules, Rule(None, mixed)] if isinstance(domain, Range) else rules


def repeatable(name: str, y: Array, rules: Sequence[Rule], again: Sequence[Rule]) -> None:
    """``again`` holds the same rules, or those of a second copy of the family."""
    for rule, other in zip(rules, again, strict=True):
        if not np.array_equal(rule.table(y), other.table(y), equal_nan=True):
            raise Breach(
                Promise.REPEATABLE,
                f"{name} gave two different answers for the same y and s. A family must keep nothing between calls, "
                f"and draw no random numbers from {OTHER_GENERATORS}.",
            )


def batch_equals_rows(name: str, y: Array, rules: Sequence[Rule]) -> None:
    for rule in rules:
        if part := _mismatch(rule.table(y), np.vstack([rule.table(row[None]) for row in y])):
            raise Breach(
                Promise.ROWS,
                f"{name}.{part} gives a row another value in a batch than alone. Each row of y is a data set of its "
                "own: if it sums, averages or sorts y, pass axis=-1.",
            )


def linear(name: str, y: Array, rules: Sequence[Rule]) -> None:
    other = -2 * y[::-1]
    for rule in rules:
        if rule.at and _mismatch(rule.table((y + other) / 2), (rule.table(y) + rule.table(other)) / 2):
            raise Breach(
                Promise.LINEAR,
                f"{name} says linear = True, but at {rule.at} its estimate or df is not linear in y. Remove that line.",
            )


def _mismatch(found: Array, expected: Array) -> str | None:
    """The method whose part of two tables differs by more than single precision would explain, if any."""
    for part, columns in (("estimate", slice(-1)), ("df", slice(-1, None))):
        size = 1 + np.abs(expected[:, columns]).max(axis=1, keepdims=True)
        if (np.abs(found - expected)[:, columns] > 1e-5 * size).any():
            return part
    return None
