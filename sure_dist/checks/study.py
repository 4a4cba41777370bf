"""The checks of a user's study."""

import pickle
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from sure_dist.checks.report import cell_of
from sure_dist.errors import InputError
from sure_dist.inputs.files import Files
from sure_dist.plugins.failures import USER_ERRORS
from sure_dist.plugins.promises import Promise
from sure_dist.plugins.randomness import generators_used
from sure_dist.store.names import check_names
from sure_dist.studies.base import Block
from sure_dist.studies.user import USE_RNG, Calls, UserStudy

_SECONDS = 1.0
_MAX_CALLS = 1000


class StudyChecks:
    def __init__(self, files: Files, name: str, parameters: Mapping[str, Any]) -> None:
        self.study = UserStudy(files, name)
        cell = cell_of(self.study, parameters)
        self.setting: Mapping[str, Any] = {key: value for key, value in cell.items() if value is not None}
        self.calls = Calls(self.study, cell, seed=0)

    def listed(self) -> dict[Promise, Callable[[], str | None]]:
        return {
            Promise.SHAPES: self.shapes,
            Promise.UNCHANGED: self.inputs_unchanged,
            Promise.REPEATABLE: self.repeatable,
            Promise.USES_RNG: self.draws_from_rng,
        }

    @cached_property
    def count(self) -> int:
        """As many replications as take about a second, once anything is compiled."""
        grain = self.study.grain
        self.calls.compute(0, grain)
        start = time.perf_counter()
        self.calls.compute(grain, 2 * grain)
        calls = min(_SECONDS / max(time.perf_counter() - start, 1e-6), _MAX_CALLS, 10**5 / grain)
        return grain * max(3, int(calls))

    @cached_property
    def block(self) -> Block:
        return self.calls.compute(0, self.count)

    def shapes(self) -> str | None:
        """Every call returns the same names, which a store can hold, with real numbers of the right shape."""
        failures = list(self.block.failures.values())
        if len(failures) == self.count:
            raise InputError(f"Every replication failed.\n{failures[0].traceback}")
        check_names([], self.block.values)
        if failures:
            return f"{len(failures)} of {self.count} replications failed, the first with {failures[0].message}"
        return None

    def inputs_unchanged(self) -> None:
        given, used = self.calls.keywords(), self.calls.keywords()
        self._call(self.calls.generators.open(0), used)
        for name, value in given.items():
            with suppress(pickle.PicklingError, AttributeError, TypeError):  # A default may hold anything.
                if value is not used[name] and pickle.dumps(value) != pickle.dumps(used[name]):
                    raise InputError(
                        f"{self.calls.name} changes its parameter {name}. Each call gets a copy, so the next one never "
                        "sees the change. Work on a copy of your own."
                    )

    def repeatable(self) -> None:
        count = max(self.study.grain, self.count // 4)
        if used := generators_used(lambda: self.calls.compute(0, count), self.study.plugin.tree):
            raise InputError(f"{self.calls.name} uses the global random state of {' and '.join(used)}. {USE_RNG}")
        self.calls.repeat(self.block, 0, self.count)

    def draws_from_rng(self) -> None:
        self.calls.check_draws()

    def _call(self, rng: np.random.Generator, keywords: Mapping[str, Any]) -> None:
        with self.study.plugin.scope, suppress(*USER_ERRORS):  # `shapes` has reported it.
            self.study.plugin.target(rng, **keywords)
