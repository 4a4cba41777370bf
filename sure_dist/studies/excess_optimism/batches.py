"""Run a user's family, whose last bits may depend on the batch, and which may fail for some data."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import TypeAlias

import numpy as np

from sure_dist.families.user.code import CACHED_VALUES, CodeFailure
from sure_dist.inputs.plugins import RAISING
from sure_dist.numerics.arrays import Array
from sure_dist.studies.base import Block, Failure
from sure_dist.studies.excess_optimism.simulation import Replications

_Piece: TypeAlias = tuple[range, dict[str, Array] | CodeFailure]


class Batches:
    """Replications are computed in aligned batches whose size depends on the cell alone, and then cut.

    A batch that fails is halved until each failure stands alone, which is just as independent of the tasks.
    """

    def __init__(self, set_up: Callable[[], Replications], n: int, draws: int) -> None:
        self.size = max(1, max(8, CACHED_VALUES // n) // max(1, draws)) if n <= 4 * CACHED_VALUES else 1
        self._batch = lru_cache(maxsize=1)(lambda start: list(self._pieces(range(start, start + self.size))))
        self.replications: Replications | CodeFailure
        try:
            self.replications = set_up()
        except CodeFailure as failure:
            self.replications = failure

    def __call__(self, start: int, stop: int) -> Block:
        values: dict[str, Array] = {}
        failures: dict[int, Failure] = {}
        for first in range(start - start % self.size, stop, self.size):
            for numbers, result in self._batch(first):
                low, high = max(numbers.start, start), min(numbers.stop, stop)
                if low >= high:
                    continue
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

    def _pieces(self, numbers: range) -> Iterator[_Piece]:
        if isinstance(self.replications, CodeFailure):
            yield numbers, self.replications
            return
        result: dict[str, Array] | CodeFailure
        try:
            result = self.replications.record(np.array(numbers))
        except CodeFailure as failure:
            result = failure
        if isinstance(result, CodeFailure) and len(numbers) > 1:
            yield from self._pieces(numbers[: len(numbers) // 2])
            yield from self._pieces(numbers[len(numbers) // 2 :])
        else:
            yield numbers, result
