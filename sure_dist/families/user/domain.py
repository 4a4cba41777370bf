"""The values that s may take. Our code speaks of a *position*: an index in a grid, or a real number for a range."""

import math
import numbers
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from scipy.special import expit

from sure_dist.errors import InputError
from sure_dist.families.user.code import Code, CodeFailure, Values, chunks, joined
from sure_dist.numerics.arrays import Array

Call: TypeAlias = Callable[[Array, Any], Values]

MAX_GRID = 10**5

_LIMITS = np.array([math.inf, 230, 70, 35, 23])  # Positions that may stand for an end: s = ∞, 1e100, 1e30, 1e15, 1e10.


@dataclass(frozen=True)
class Grid:
    code: Code
    values: tuple[Any, ...]

    def tuning(self, positions: Array) -> Array:
        return np.array(self.values, dtype=float)[positions.astype(int)]

    def spread(self, count: int) -> Array:
        """Up to ``count`` positions, evenly from the first to the last."""
        return np.unique(np.linspace(0, len(self.values) - 1, count).round())

    def argument(self, position: float, rows: int) -> Any:
        """What the user's code receives as s, for ``rows`` rows at one position."""
        return self.values[int(position)]

    def fit(self, y: Array, positions: Array, call: Call | None = None) -> tuple[Array, Array]:
        """The whitened estimate and the df of each row of ``y``, in the user's units, at its own position.

        ``call`` stands in for the code, if failures are to be treated in another way.
        """
        estimate, df = np.empty(y.shape), np.empty(len(y))
        for position in np.unique(positions):
            rows = positions == position
            estimate[rows], df[rows], _ = (call or self.code)(y[rows], self.values[int(position)])
        return self.code.whitened(estimate), df


@dataclass(frozen=True)
class Range:
    """s from ``low`` to ``high``, at positions from −∞ to ∞.

    A position is the logit of s in a finite range, and its logarithm on a half-line, so that no scale is assumed.
    The code is never called beyond the positions in ``reach``: there, the last value stands for the limit.
    """

    code: Code
    low: float
    high: float
    reach: tuple[float, float] = (-math.inf, math.inf)

    def tuning(self, positions: Array) -> Array:
        low, high = self.low, self.high
        if math.isinf(low):
            return 2 * np.sinh(positions) if math.isinf(high) else high - np.exp(-positions)
        if math.isinf(high):
            return low + np.exp(positions)
        share = (high - low) * expit(-np.abs(positions))
        return np.where(positions < 0, low + share, high - share)

    def argument(self, position: float | Array, rows: int) -> Array:
        s = np.empty((rows, 1))
        s[:, 0] = self.tuning(np.minimum(np.maximum(position, self.reach[0]), self.reach[1]))  # np.clip is slower.
        return s

    def at(self, y: Array, positions: float | Array, with_df: bool = True) -> Values:
        return self.code(y, self.argument(positions, len(y)), with_df)

    def fit(self, y: Array, positions: Array, call: Call | None = None) -> tuple[Array, Array]:
        """As for a grid."""
        fits = [(call or self.code)(y[part], self.argument(positions[part], len(y[part]))) for part in chunks(*y.shape)]
        return self.code.whitened(joined([fit.estimate for fit in fits])), joined([fit.df for fit in fits])

    def with_limits(self, y: Array) -> "Range":
        """Approach an end as a limit if no row of ``y`` has a value there, as with s/(1 + s) at infinity."""

        def furthest(side: int) -> float:
            for position in side * _LIMITS:
                if np.isfinite(self.code.tolerant(y, self.argument(position, len(y))).df).any():
                    return position
            return side * math.inf

        return replace(self, reach=(furthest(-1), furthest(1)))


def domain_of(code: Code) -> Grid | Range:
    grid, ends = code.attribute("s_grid"), code.attribute("s_range")
    if (grid is None) == (ends is None):
        raise InputError(f"{code.name} must have exactly one of s_range = (low, high) and s_grid = [...].")
    if grid is not None:
        values = _numbers(grid)
        if not 1 <= len(values) <= MAX_GRID:
            raise InputError(f"{code.name}.s_grid must be a list of 1 to {MAX_GRID:,} numbers, without nan.")
        return Grid(code, values)
    values = _numbers(ends)
    if len(values) != 2 or not values[0] < values[1]:
        raise InputError(f"{code.name}.s_range must be two numbers, the lower first, as in (0, np.inf).")
    return Range(code, float(values[0]), float(values[1]))


def reaches_infinity(target: Any, code: Code) -> bool:
    """Whether s may be infinite. This is asked before a run, so ``target`` is built only if its class does not say."""
    names = ("s_grid", "s_range")
    values = [value for name in names for value in _numbers(getattr(target, name, None))]
    with suppress(CodeFailure):  # The run reports it.
        values = values or [value for name in names for value in _numbers(code.attribute(name))]
    return not values or any(map(math.isinf, values))


def working_rows(domain: Grid | Range, y: Array) -> Array:
    """The rows for which the code works at one s."""
    return y[np.isfinite(domain.code.tolerant(y, domain.argument(0, len(y))).df)]


def _numbers(given: Any) -> tuple[Any, ...]:
    """The items of ``given``, or none if they are not all numbers."""
    listed = isinstance(given, list | tuple | range) or (isinstance(given, np.ndarray) and given.ndim == 1)
    values = tuple(given[: MAX_GRID + 1]) if listed else ()
    return values if all(isinstance(value, numbers.Real) and not math.isnan(value) for value in values) else ()
