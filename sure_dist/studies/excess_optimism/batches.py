"""Run a user's family, whose last bits may depend on the batch, and which may fail for some data."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import TypeAlias

import numpy as np

from sure_dist.families.user.code import CodeFailure, rows_together
from sure_dist.numerics.arrays import Array
from sure_dist.plugins.failures import RAISING
from sure_dist.studies.base import Block, Failure
from sure_dist.studies.excess_optimism.simulation import Replications

_Outcome: TypeAlias = dict[str, Array] | CodeFailure

_MAX_BATCH = 4096


def batch_size(n: int, draws: int) -> int:
    return max(1, min(rows_together(n) // max(1, draws), _MAX_BATCH))


class Batches:
    """Replications are computed in aligned batches whose size depends on the cell alone, and then cut.

    A batch that fails is halved until each failure stands alone, which is just as independent of the tasks.
    """

    def __init__(self, set_up: Callable[[], Replications], size: int) -> None:
        self.size = size
        # The next call may begin in the same batch, and then needs the same chain of halves.
        self._outcome = lru_cache(maxsize=2 * self.size.bit_length())(self._attempt)
        self.replications: Replications | CodeFailure
        try:
            self.replications = set_up()
        except CodeFailure as failure:
            self.replications = failure

    def __call__(self, start: int, stop: int) -> Block:
        values: dict[str, Array] = {}
        failures: dict[int, Failure] = {}
        for first in range(start - start % self.size, stop, self.size):
            for numbers, result in self._pieces(range(first, first + self.size), start, stop):
                low, high = max(numbers.start, start), min(numbers.stop, stop)
                if isinstance(result, CodeFailure):
                    if RAISING.get():
                        raise result.__cause__ or result
                    failures.update(dict.fromkeys(range(low, high), Failure(result.line, result.traceback)))
                    continue
                for name, column in result.items():
                    if name not in values:
                        values[name] = np.full(stop - start, np.nan)
                    values[name][low - start : high - start] = column[low - numbers.start : high - numbers.start]
        return Block(values, failures)

    def _pieces(self, numbers: range, start: int, stop: int) -> Iterator[tuple[range, _Outcome]]:
        """The parts of a batch that reach into the replications ``start`` to ``stop - 1``."""
        if numbers.stop <= start or stop <= numbers.start:
            return
        outcome = self._outcome(numbers)
        if isinstance(outcome, CodeFailure) and outcome is not self.replications and len(numbers) > 1:
            yield from self._pieces(numbers[: len(numbers) // 2], start, stop)
            yield from self._pieces(numbers[len(numbers) // 2 :], start, stop)
        else:
            yield numbers, outcome

    def _attempt(self, numbers: range) -> _Outcome:
        if isinstance(self.replications, CodeFailure):
            return self.replications
        try:
            return self.replications.record(np.arange(numbers.start, numbers.stop))
        except CodeFailure as failure:
            return failure
