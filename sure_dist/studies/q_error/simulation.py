"""What one replication records."""

from typing import Any

import numpy as np

from sure_dist.families.glm.algebra import vectors
from sure_dist.families.glm.selection import NestedModels
from sure_dist.numerics.arrays import Array, Integers
from sure_dist.numerics.keys import stream_key
from sure_dist.numerics.lanes import WIDTH
from sure_dist.studies.base import Block, Failure

_VALUES_AT_ONCE = 2**16
_UNCONVERGED = Failure("Maximum likelihood did not converge. More observations or fewer predictors would help.")


class Replications:
    """The simulation of one cell. ``truth`` holds the true linear predictors, and ``label`` names the data."""

    def __init__(self, models: NestedModels, truth: Array, draws: int, label: Any) -> None:
        self.models, self.draws = models, draws
        self._truth = models.centres(truth[None], np.zeros(1, dtype=np.int64))
        self._keys = {use: stream_key(label, use) for use in ("data", "test", "bootstrap")}
        self._packs_at_once = max(1, _VALUES_AT_ONCE // (models.n * WIDTH))
        self._data_room, self._fit_room = (vectors(self._packs_at_once, models.n) for _ in range(2))

    def __call__(self, start: int, stop: int) -> Block:
        step = self._packs_at_once * WIDTH
        parts = [self._record(at, min(step, stop - at)) for at in range(start, stop, step)]
        values = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        failed = np.flatnonzero(values.pop("unconverged")) + start
        return Block(values, dict.fromkeys(failed.tolist(), _UNCONVERGED))

    def _responses(self, start: int, count: int, use: str) -> Array:
        """Packs of responses for ``count`` replications from ``start``. The next ones fill the last pack."""
        replications = np.arange(start, start + count + -count % WIDTH).reshape(-1, WIDTH)
        centres = self._truth._replace(rows=np.zeros(len(replications), dtype=np.int64))
        return self.models.draw(centres, self._keys[use], replications, np.zeros_like(replications), self._data_room)

    def _record(self, start: int, count: int) -> dict[str, Array]:
        models, y = self.models, self._responses(start, count, "data")
        choice, predictors = models.choose(
            y, self._truth._replace(rows=np.zeros(len(y), dtype=np.int64)), self._fit_room
        )
        train_error = models.errors(y, predictors)
        test_error = models.errors(self._responses(start, count, "test"), predictors)
        criterion = train_error + choice.estimate
        excess, fixed = choice.optimism - choice.estimate, choice.fixed_optimism - choice.fixed_estimate
        values = {
            "tuning": choice.size,
            "criterion_min": criterion,
            "train_error": train_error,
            "test_error": test_error,
            "optimism": choice.optimism,
            "optimism_estimate": choice.estimate,
            "excess_optimism": excess,
            "excess_optimism_fixed": fixed,
            "excess_optimism_net": excess - fixed,
            "excess_optimism_observed": test_error - criterion,
            "separated": choice.clipped,
            "separated_any": choice.any_clipped,
            "unconverged": choice.unconverged,
        }
        values = {name: found[:count] for name, found in values.items()}
        if self.draws:
            fitted = predictors.transpose(0, 2, 1).reshape(-1, models.n)[:count].copy()
            optimism, excess, fixed, clipped, unconverged = self._bootstrap(np.arange(start, start + count), fitted)
            values["excess_optimism_bootstrap"] = excess
            values["excess_optimism_fixed_bootstrap"] = fixed
            values["optimism_bootstrap"] = optimism
            values["error_bootstrap"] = criterion[:count] + excess
            values["separated_bootstrap"] = clipped
            values["unconverged"] += unconverged
        return values

    def _bootstrap(self, replications: Integers, fitted: Array) -> Array:
        """Means over draws about each row of ``fitted``. They are added pack by pack, in order."""
        models, packs_each = self.models, -(-self.draws // WIDTH)
        centres, sums = models.centres(fitted, replications[:0]), np.zeros((len(fitted), 5))
        for at in range(0, len(fitted) * packs_each, self._packs_at_once):
            rows, packs = np.divmod(np.arange(at, min(at + self._packs_at_once, len(fitted) * packs_each)), packs_each)
            numbers = packs[:, None] * WIDTH + np.arange(WIDTH)
            addresses = np.repeat(replications[rows, None], WIDTH, axis=1)
            centres = centres._replace(rows=rows)
            y = models.draw(centres, self._keys["bootstrap"], addresses, numbers, self._data_room)
            found, _ = models.choose(y, centres, self._fit_room)
            excess, fixed = found.optimism - found.estimate, found.fixed_optimism - found.fixed_estimate
            terms = np.array([found.optimism, excess, fixed, found.clipped, found.unconverged]).reshape(5, -1, WIDTH)
            np.add.at(sums, rows, np.where(numbers < self.draws, terms, 0.0).sum(axis=2).T)
        return sums.T / self.draws
