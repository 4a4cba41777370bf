"""Call the user's class, in the user's units, and hold what it returns to the contract."""

import inspect
import sys
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from sure_dist.errors import InputError, ParameterError, SureDistError
from sure_dist.families.base import Problem
from sure_dist.inputs.names import advice
from sure_dist.numerics.arrays import Array
from sure_dist.numerics.jit import kernel
from sure_dist.numerics.lanes import WIDTH, fma, load_first, splat, total
from sure_dist.plugins.failures import USER_ERRORS, error_line, user_traceback
from sure_dist.plugins.loading import Plugin
from sure_dist.plugins.promises import Breach, Promise

CACHED_VALUES = 2**17  # The user's code gets about this many values a call. Changing it can change last bits.
MAX_IDENTITY = 5000

_MOST_VALUES = 2**20
_LONG_ROW = 512  # NumPy broadcasts s against such rows sooner if its buffer is too short to join them.
_ATTEMPTS = 3
_OFFERED = ("n", "sigma", "sigmas", "x")


class CodeFailure(SureDistError):
    """The user's code raised ``__cause__``, or gave a value that is not finite, for some row of a batch."""

    @property
    def line(self) -> str:
        return str(self) if self.__cause__ is None else error_line(self.__cause__)

    @property
    def traceback(self) -> str:
        return "" if self.__cause__ is None else user_traceback(self.__cause__)


class Values(NamedTuple):
    """For each row: the estimate in the user's units, its df, and its whitened squared distance from the data."""

    estimate: Array
    df: Array
    train: Array

    @property
    def sure(self) -> Array:
        return self.train + 2 * self.df


class Code:
    """The user's family on one problem. Making this checks its outline, and runs none of it."""

    def __init__(self, plugin: Plugin, problem: Problem) -> None:
        self.name, self._target, self._problem = plugin.name, plugin.target, problem
        self._scope = plugin.scope
        if missing := [name for name in ("estimate", "df") if not callable(getattr(self._target, name, None))]:
            raise InputError(
                f"{self.name} lacks {' and '.join(missing)}. A family is a class with the methods "
                "estimate(self, y, s) and df(self, y, s), and either s_range = (low, high) or s_grid = [...]."
            )
        self.asked = self._asks()
        if self.asked.get("x") is inspect.Parameter.empty and problem.design is None and problem.n > MAX_IDENTITY:
            message = (
                f"{self.name} asks for x, which without a design is the identity: the limit is n = {MAX_IDENTITY}."
            )
            raise ParameterError(message, "family", "design", "n")

    @cached_property
    def scale(self) -> Array:
        """From whitened values to the user's. Only a family that asks for ``sigmas`` sees unequal variances."""
        problem = self._problem
        unequal = "sigmas" in self.asked and problem.sigmas is not None
        return np.array(problem.sigmas) if unequal else np.full(problem.n, float(problem.sigma))

    @cached_property
    def instance(self) -> Any:
        if not inspect.isclass(self._target):
            return self._target
        with self._scope, np.errstate(all="ignore"):
            return _guarded(self._construct)

    def attribute(self, name: str) -> Any:
        with self._scope:
            return _guarded(getattr, self.instance, name, None)

    def flag(self, name: str) -> bool:
        value = self.attribute(name)
        if not isinstance(value, bool | np.bool_ | None):
            raise InputError(f"{self.name}.{name} must be True or False.")
        return bool(value)

    @np.errstate(all="ignore")  # The search visits 0 and infinity, and results are checked anyway.
    def __call__(self, y: Array, s: Any, with_df: bool = True) -> Values:
        """The family at ``s``, which is one value of its grid, or a column with a value of its range for each row.

        Unless it is ``with_df``, df is given as 0.
        """
        if y.shape[1] >= _LONG_ROW:  # Leaving errstate undoes this.
            np.setbufsize(min(y.shape[1] // 16 * 16, 8192))
        given = _read_only(y), _read_only(s) if isinstance(s, np.ndarray) else s
        estimate, fresh = self._result("estimate", *given), np.zeros(len(y))
        # An array that the user's code still refers to may be written into at its next call.
        alone = estimate.flags.owndata and sys.getrefcount(estimate) == sys.getrefcount(fresh)
        if estimate.shape != y.shape:
            raise self._misshapen("estimate", estimate, y, s, f"{y.shape}, the estimate of the mean of each row.")
        if estimate.dtype != np.float64 or not estimate.flags.carray or not alone:
            estimate = np.array(estimate, dtype=float, order="C")
        df = self._result("df", *given) if with_df else fresh
        if df.shape not in ((len(y),), (len(y), 1)) and (df.shape or np.ndim(s)):
            expected = f"({len(y)},), one value for each row. If it sums over y, pass axis=-1, keepdims=True."
            raise self._misshapen("df", df, y, s, expected)
        values = Values(estimate, df.ravel() + fresh, self.distances(y, estimate))
        finite = np.isfinite(values.train) & np.isfinite(values.df)
        if not finite[row := finite.argmin()]:
            method, at = "df" if np.isfinite(values.train[row]) else "estimate", s[row, 0] if np.ndim(s) else s
            raise CodeFailure(f"{self.name}.{method} returned a value that is not finite at s = {at:.6g}")
        return values

    def tolerant(self, y: Array, s: Any, with_df: bool = True) -> Values:
        """The same, with NaN for the rows that fail."""
        try:
            return self(y, s, with_df)
        except CodeFailure as failure:
            if len(y) == 1:
                return Values(np.full(y.shape, np.nan), np.full(1, np.nan), np.full(1, np.nan))
            halves = (slice(len(y) // 2), slice(len(y) // 2, None))
            parts = [self.tolerant(y[half], s[half] if np.ndim(s) else s, with_df) for half in halves]
            values = Values(*map(np.concatenate, zip(*parts, strict=True)))
            if np.isfinite(values.df).all():
                raise Breach(
                    Promise.ROWS,
                    f"{self.name} works on single rows, but not on a batch. y has a row for each data set. With "
                    "s_range, s is a column with a value for each row; with s_grid, it is one number.\n"
                    f"{failure.traceback or failure.line}",
                ) from None
            return values

    def distances(self, rows: Array, others: Array) -> Array:
        """Whitened squared distances between rows in the user's units."""
        return _distances(rows, others, self.weights, self._equal)

    @cached_property
    def weights(self) -> Array:
        """From the user's values to whitened ones."""
        return 1 / self.scale

    def in_units(self, y: Array) -> Array:
        """Whitened rows in the user's units. The result may be ``y`` itself."""
        return y if self._equal and self.scale[0] == 1 else y * self.scale

    def whitened(self, rows: Array) -> Array:
        """The reverse."""
        return rows if self._equal and self.scale[0] == 1 else rows * self.weights

    @cached_property
    def _equal(self) -> bool:
        return bool((self.scale == self.scale[0]).all())

    def _asks(self) -> dict[str, Any]:
        """What the constructor asks for, with its defaults."""
        found = inspect.signature(self._target).parameters if inspect.isclass(self._target) else {}
        for name, argument in found.items():
            starred = argument.kind in (argument.VAR_KEYWORD, argument.VAR_POSITIONAL)
            if name not in _OFFERED and argument.default is argument.empty and not starred:
                raise InputError(f"{self.name} asks for {name}, which a family is not given. {advice(name, _OFFERED)}")
        return {name: argument.default for name, argument in found.items() if name in _OFFERED}

    def _construct(self) -> Any:
        offered = {"n": self._problem.n, "sigma": self._problem.sigma, "sigmas": self.scale.copy()}
        return self._target(**{name: self._design() if name == "x" else offered[name] for name in self.asked})

    def _design(self) -> Array | None:
        design = self._problem.design
        if design is not None:
            return design.matrix * (self.scale / self._problem.sigma)[:, None]
        return np.eye(self._problem.n) if self.asked["x"] is inspect.Parameter.empty else self.asked["x"]

    def _result(self, method: str, y: Array, s: Any) -> Array:
        try:
            with self._scope:
                found = _guarded(getattr(self.instance, method), y, s)
        except CodeFailure as failure:
            if isinstance(failure.__cause__, ValueError) and "read-only" in failure.line:
                message = f"{self.name}.{method} writes into y or s. Work on a copy.\n{failure.traceback}"
                raise Breach(Promise.UNCHANGED, message) from None
            raise
        if not isinstance(found, np.ndarray):
            found = _guarded(np.asarray, found)
        if found.dtype.kind not in "biuf":
            kind = "None" if found.shape == () and found.item() is None else f"values of type {found.dtype}"
            raise InputError(f"{self.name}.{method} returned {kind}; expected an array of real numbers.")
        return np.asarray(found)

    def _misshapen(self, method: str, found: Array, y: Array, s: Any, expected: str) -> InputError:
        given = f"y of shape {y.shape}" + (f" and s of shape {s.shape}" if np.ndim(s) else "")
        return InputError(f"{self.name}.{method} returned shape {found.shape} for {given}; expected {expected}")


def chunks(count: int, n: int) -> list[slice]:
    """Cut ``count`` rows of length ``n`` into batches that stay in the cache."""
    size = rows_together(n)
    return [slice(start, start + size) for start in range(0, count, size)]


def joined(parts: list[Array]) -> Array:
    """The results for `chunks` as one array. A single part is not copied."""
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def rows_together(n: int) -> int:
    """Long rows still come a few at a time, for the sake of matrix products, while memory allows."""
    return max(CACHED_VALUES // n, min(16, _MOST_VALUES // n), 1)


def _guarded(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call the user's code, and again if it raises.

    A failure splits its batch, which can change the last bits of the other rows, so a passing one must not count.
    """
    for _ in range(_ATTEMPTS):
        try:
            return function(*arguments)
        except USER_ERRORS as error:
            last = error
    raise CodeFailure(error_line(last)) from last


def _read_only(array: Array) -> Array:
    view = array.view()
    view.setflags(write=False)
    return view


@kernel
def _distances(rows: Array, others: Array, weights: Array, equal: bool) -> Array:
    """Weights that are ``equal`` are read only once."""
    count, size = rows.shape
    out, first = np.empty(count), splat(weights[0])
    for row in range(count):
        sums = splat(0.0)
        for at in range(0, size, WIDTH):
            here, left = row * size + at, size - at
            weight = first if equal else load_first(weights, at, left)
            gap = (load_first(rows, here, left) - load_first(others, here, left)) * weight
            sums = fma(gap, gap, sums)
        out[row] = total(sums)
    return out
