"""Promises whose breach would give wrong numbers silently. They are tried on a few rows before any cell is run."""

import numpy as np

from sure_dist.errors import InputError
from sure_dist.families.user.domain import Grid, Range
from sure_dist.inputs.randomness import OTHER_GENERATORS
from sure_dist.numerics.arrays import Array


def repeatable(domain: Grid | Range, y: Array, positions: Array) -> None:
    for position in positions:
        if not np.array_equal(_table(domain, y, position), _table(domain, y, position), equal_nan=True):
            raise InputError(
                f"{domain.code.name} gave two different answers for the same y and s. A family must keep nothing "
                f"between calls, and draw no random numbers from {OTHER_GENERATORS}."
            )


def batch_equals_rows(domain: Grid | Range, y: Array, positions: Array) -> None:
    """Over a range, each row gets another s, as it does in the search."""
    mixed = [np.resize(positions, len(y))] if isinstance(domain, Range) else []
    for position in [*positions, *mixed]:
        each = np.broadcast_to(position, len(y))
        singly = np.vstack([_table(domain, y[row : row + 1], each[row]) for row in range(len(y))])
        if part := _mismatch(_table(domain, y, position), singly):
            raise InputError(
                f"{domain.code.name}.{part} gives a row another value in a batch than alone. Each row of y is a data "
                "set of its own: if it sums, averages or sorts y, pass axis=-1."
            )


def linear_if_declared(domain: Grid | Range, y: Array, positions: Array) -> None:
    if not domain.code.flag("linear"):
        return
    other = -2 * y[::-1]
    for position in positions:
        average = (_table(domain, y, position) + _table(domain, other, position)) / 2
        if _mismatch(_table(domain, (y + other) / 2, position), average):
            raise InputError(
                f"{domain.code.name} says linear = True, but at a fixed s its estimate is not linear in y, or its df "
                "depends on y. Remove that line."
            )


def _table(domain: Grid | Range, y: Array, position: float | Array) -> Array:
    """The whitened estimates, with df as a last column."""
    estimate, df, _ = domain.code.tolerant(y, domain.argument(position, len(y)))  # type: ignore[arg-type]
    return np.column_stack([estimate / domain.code.scale, df])


def _mismatch(found: Array, expected: Array) -> str | None:
    for part, columns in (("estimate", slice(-1)), ("df", slice(-1, None))):
        size = 1 + np.abs(expected[:, columns]).max(axis=1, keepdims=True)
        if (np.abs(found - expected)[:, columns] > 1e-5 * size).any():
            return part
    return None
