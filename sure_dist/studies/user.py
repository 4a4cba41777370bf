"""A user's own function as a study."""

import inspect
import numbers
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from sure_dist.errors import InputError
from sure_dist.inputs.files import Files
from sure_dist.inputs.names import advice
from sure_dist.numerics.arrays import Array
from sure_dist.numerics.generators import Generators
from sure_dist.numerics.keys import stream_key
from sure_dist.plugins.failures import RAISING, USER_ERRORS, error_line, user_traceback
from sure_dist.plugins.loading import Plugin, load_plugin
from sure_dist.plugins.promises import Breach, Promise
from sure_dist.plugins.randomness import (
    OTHER_GENERATORS,
    disturbed,
    fresh_global_state,
    global_states,
    names_other_generators,
)
from sure_dist.studies.base import Block, Failure, Simulation, Study
from sure_dist.studies.parameters import Cell, Parameter
from sure_dist.studies.signature import Signature

USE_RNG = f"Draw every random number from rng (in SciPy, random_state=rng), not from {OTHER_GENERATORS}."

_SCALARS = frozenset({float, int, bool, np.float64, np.float32, np.int64, np.bool_})
_MAX_REPEATED = 1024  # In each cell, if time allows: a rare event must differ too.
_SHARE_FOR_REPEATS = 0.02


class UserStudy(Study):
    """``simulate(rng, **parameters)``, which returns numbers by name, or arrays of them if it takes ``batch``."""

    def __init__(self, files: Files, name: str, methods: Sequence[str] = ()) -> None:
        super().__init__(files)
        self.name, self.methods = name, tuple(methods)
        self.plugin = load_plugin(files, name)
        self.signature = Signature(self.plugin.name, self.plugin.target)
        self.description = (inspect.getdoc(self.plugin.target) or "Your own study.").partition("\n")[0]
        self.grain = self.signature.batch or 1
        self._declared: dict[str, Parameter | None] = {}
        self.parameters = {key: known for key in self.signature.arguments if (known := self.parameter(key))}
        for method in self.methods:
            if self.parameter(method) is None:
                raise InputError(
                    f"methods lists {method!r}, which {name} does not take. {advice(method, self.parameters)}"
                )
        self.suspect = names_other_generators(self.plugin.tree)
        self.spare_seconds = 0.5  # For computing replications again. More is earned as the job runs.
        self.draws = False  # Whether any cell has been seen to draw from rng.

    def parameter(self, name: str) -> Parameter | None:
        if name not in self._declared:
            self._declared[name] = self.signature.parameter(name, data=name not in self.methods)
        return self._declared[name]

    def identity(self) -> dict[str, Any]:
        return {} if self.signature.batch is None else {"batch": self.signature.batch}

    def simulation(self, cell: Cell, seed: int) -> Simulation:
        return Calls(self, cell, seed)


class Calls:
    """The simulation of one cell of a user's study."""

    def __init__(self, study: UserStudy, cell: Cell, seed: int) -> None:
        self.study, self.name, self.batch = study, study.plugin.name, study.signature.batch
        data = {name: value for name, value in study.data(cell).items() if value is not None}
        self.generators = Generators(stream_key("user", seed, data))
        self.keywords = study.signature.keywords(cell)
        self.names: tuple[str, ...] = ()
        self._seed, self._repeated, self._drew, self._draws_checked = seed, 0, False, False

    def __call__(self, start: int, stop: int) -> Block:
        """Where there are signs of another generator, a few replications are computed twice, and must agree."""
        states, began = global_states(self.study.plugin.tree), time.perf_counter()
        block = self.compute(start, stop)
        ended, study = time.perf_counter(), self.study
        study.spare_seconds += _SHARE_FOR_REPEATS * (ended - began)
        if self._repeated < _MAX_REPEATED and study.spare_seconds > 0 and (study.suspect or disturbed(states)):
            count = min(stop - start, max(study.grain, _MAX_REPEATED // 4))
            self.repeat(block, start, count)
            self._repeated += count
            study.spare_seconds -= time.perf_counter() - ended
        return block

    def repeat(self, block: Block, start: int, count: int) -> None:
        """Compute the first ``count`` replications of ``block`` again, here and in a second copy of the file."""
        for plugin in (self.study.plugin, self.study.plugin.twin):
            if changed := _differences(block, self.compute(start, start + count, plugin), start):
                raise Breach(
                    Promise.REPEATABLE,
                    f"{self.name} gave other values of {', '.join(changed)} when a replication was computed again, so "
                    f"its results could not be reproduced. {USE_RNG} Keep nothing between calls, and return no times.",
                )

    def check_draws(self, others: Sequence[Cell] = (), replicated: bool = False) -> None:
        """Refuse a study that draws from ``rng`` neither in this cell nor in any of ``others``.

        One that has been ``replicated`` before goes on, unless it names another generator.
        """
        study = self.study
        study.draws |= self._draws() or (replicated and not study.suspect)
        if not (study.draws or any(Calls(study, cell, self._seed)._draws() for cell in others)):
            raise Breach(
                Promise.USES_RNG,
                f"{self.name} never draws from rng, so all of its replications would be the same. {USE_RNG} "
                "If nothing in it is random, set replications = 1.",
            )
        study.draws = True

    def _draws(self) -> bool:
        """One call tells: until its first draw, nothing tells a call which replication it is."""
        if self._drew or self._draws_checked:
            return self._drew
        grain = self.study.grain
        with fresh_global_state():
            states, block = global_states(None), self.compute(0, 2 * grain)
            used_global_state = disturbed(states)
        same = (np.array_equal(each[:grain], each[grain:], equal_nan=True) for each in block.values.values())
        if not (self._drew or all(same)):
            self.repeat(block, 0, 2 * grain)
            self._drew = True  # It must have read the state, as ``rng.bit_generator.jumped()`` does.
        if not self._drew and block.values and used_global_state:
            raise Breach(
                Promise.USES_RNG,
                f"{self.name} never draws from rng{f' at {given}' if (given := self.keywords()) else ''}, but from "
                f"np.random, so all of its replications would be the same. {USE_RNG}",
            )
        self._draws_checked = True
        return self._drew

    def compute(self, start: int, stop: int, plugin: Plugin | None = None) -> Block:
        plugin = plugin or self.study.plugin
        with plugin.scope:
            block = self._compute(start, stop, plugin.target)
        self._drew = self._drew or self.generators.drawn
        return block

    def _compute(self, start: int, stop: int, function: Callable[..., Any]) -> Block:
        size = self.batch or 1
        first, last = int(start) // size, -(-int(stop) // size)
        convert = self._numbers if self.batch is None else self._arrays
        rows, succeeded, failures = [], [], {}
        for call in range(first, last):
            try:
                result = function(self.generators.open(call), **self.keywords())
            except USER_ERRORS as error:
                if RAISING.get():
                    raise
                failure = Failure(error_line(error), user_traceback(error))
                failures.update(dict.fromkeys(range(max(call * size, start), min((call + 1) * size, stop)), failure))
                continue
            if type(result) is not dict or tuple(result) != self.names or not result:
                result = self._in_order(result)
            rows.append(convert(result))
            succeeded.append(call - first)
        table = np.full((len(self.names), last - first, size), np.nan)
        if rows:
            table[:, succeeded] = np.array(rows, dtype=float).reshape(len(rows), -1, size).swapaxes(0, 1)
        cut = slice(start - first * size, stop - first * size)
        return Block({name: values.ravel()[cut] for name, values in zip(self.names, table, strict=True)}, failures)

    def _in_order(self, result: Any) -> dict[str, Any]:
        """``result``, with its names in the order of the first call."""
        if not isinstance(result, Mapping) or not result or not all(isinstance(name, str) for name in result):
            raise InputError(
                f"{self.name} returned {_brief(result)}; expected a dict with a name for each result, "
                'as in {"error": error}.'
            )
        self.names = self.names or tuple(map(str, result))
        if set(result) != set(self.names):
            raise InputError(
                f"{self.name} returned the names {list(self.names)} in one call and {list(result)} in another. "
                "Return the same names every time, with nan for a value that does not apply."
            )
        return {name: result[name] for name in self.names}

    def _numbers(self, result: dict[str, Any]) -> tuple[float, ...]:
        try:
            if _SCALARS.issuperset(map(type, result.values())):
                return tuple(map(float, result.values()))
        except OverflowError:
            pass
        return tuple(float(self._real(name, value, ())) for name, value in result.items())

    def _arrays(self, result: dict[str, Any]) -> list[Array]:
        return [self._real(name, value, (self.study.grain,)) for name, value in result.items()]

    def _real(self, name: str, value: Any, shape: tuple[int, ...]) -> Array:
        """A copy of ``value`` as floats."""
        try:
            array = np.asanyarray(float(value) if isinstance(value, numbers.Real) else value)
        except (ValueError, TypeError, OverflowError):
            array = np.asarray(None)
        if array.dtype.kind not in "biuf":
            raise InputError(
                f"{self.name} returned {_brief(value)} for {name!r}; expected real numbers or booleans. "
                "Use nan for a value that does not apply."
            )
        if array.shape != shape:
            expected = f"{shape}, one value for each replication of the batch. If it is a sum or mean, pass axis=-1"
            if not shape:
                expected = "one number. Give each element a name of its own"
            raise InputError(f"{self.name} returned shape {array.shape} for {name!r}; expected {expected}.")
        return array.astype(float) if type(array) is np.ndarray else np.ma.filled(array.astype(float), np.nan)


def _differences(block: Block, again: Block, start: int) -> list[str]:
    """The variables in which ``again`` differs from the beginning of ``block``, where neither failed."""
    failed = [number - start for number in (*block.failures, *again.failures)]
    changed = []
    for name in block.values.keys() & again.values.keys():
        both = np.setdiff1d(np.arange(len(again.values[name])), failed).astype(int)
        if not np.array_equal(block.values[name][both], again.values[name][both], equal_nan=True):
            changed.append(name)
    return sorted(changed)


def _brief(value: Any) -> str:
    text = " ".join(repr(value).split())
    return text if len(text) < 60 else f"a {type(value).__name__}, {text[:40]}..."
