"""What one replication records."""

from typing import Any

import numpy as np

from sure_dist.families.glm.algebra import vectors
from sure_dist.families.glm.selection import Centres, NestedModels
from sure_dist.numerics.arrays import Array, Integers
from sure_dist.numerics.keys import stream_key
from sure_dist.numerics.lanes import WIDTH
from sure_dist.studies.base import Block, Failure

_VALUES_AT_ONCE = 2**16
_BOOTSTRAPPED = ("excess_optimism", "excess_optimism_fixed", "optimism", "separated")
_UNCONVERGED = Failure("Maximum likelihood did not converge. More observations or fewer predictors would help.")


class Replications:
    """The simulation of one cell. ``truth`` holds the true linear predictors, and ``label`` names the data."""

    def __init__(self, models: NestedModels, truth: Array, draws: int, label: Any) -> None:
        self.models, self.draws = models, draws
        self._truth = models.centres(truth[None], np.zeros(0, dtype=np.int64))
        self._keys = {use: stream_key(label, use) for use in ("data", "test", "bootstrap")}
        self._packs_at_once = max(1, _VALUES_AT_ONCE // (models.n * WIDTH))
        self._data_room, self._fit_room = (vectors(self._packs_at_once, models.n) for _ in range(2))

    def __call__(self, start: int, stop: int) -> Block:
        step = self._packs_at_once * WIDTH
        parts = [self._record(at, min(step, stop - at)) for at in range(start, stop, step)]
        values = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        failed = np.flatnonzero(values.pop("unconverged")) + start
        return Block(values, dict.fromkeys(failed.tolist(), _UNCONVERGED))

    def _responses(self, truth: Centres, replications: Integers, use: str) -> Array:
        return self.models.draw(truth, self._keys[use], replications, np.zeros_like(replications), self._data_room)

    def _record(self, start: int, count: int) -> dict[str, Array]:
        """Every variable for ``count`` replications from ``start``. The next ones fill the last pack."""
        models, packed = self.models, np.arange(start, start + count + -count % WIDTH).reshape(-1, WIDTH)
        truth = self._truth._replace(rows=np.zeros(len(packed), dtype=np.int64))
        y = self._responses(truth, packed, "data")
        choice, predictors = models.choose(y, truth, self._fit_room)
        train_error = models.errors(y, predictors)
        test_error = models.errors(self._responses(truth, packed, "test"), predictors)
        criterion = train_error + choice.estimate
        values = {
            "tuning": choice.size,
            "criterion_min": criterion,
            "train_error": train_error,
            "test_error": test_error,
            "optimism": choice.optimism,
            "optimism_estimate": choice.estimate,
            "excess_optimism": choice.excess,
            "excess_optimism_fixed": choice.fixed_excess,
            "excess_optimism_net": choice.excess - choice.fixed_excess,
            "excess_optimism_observed": test_error - criterion,
            "separated": choice.clipped,
            "separated_any": choice.any_clipped,
            "unconverged": choice.unconverged,
        }
        values = {name: found[:count] for name, found in values.items()}
        if self.draws:
            fitted = predictors.transpose(0, 2, 1).reshape(-1, models.n)[:count].copy()
            means = self._bootstrap(np.arange(start, start + count), fitted)
            values |= {f"{name}_bootstrap": means[name] for name in _BOOTSTRAPPED}
            values["error_bootstrap"] = values["criterion_min"] + means["excess_optimism"]
            values["unconverged"] += means["unconverged"]
        return values

    def _bootstrap(self, replications: Integers, fitted: Array) -> dict[str, Array]:
        """Means over draws about each row of ``fitted``. They are added pack by pack, in order."""
        models, packs_each = self.models, -(-self.draws // WIDTH)
        names = (*_BOOTSTRAPPED, "unconverged")
        centres, sums = models.centres(fitted, replications[:0]), np.zeros((len(fitted), len(names)))
        for at in range(0, len(fitted) * packs_each, self._packs_at_once):
            rows, packs = np.divmod(np.arange(at, min(at + self._packs_at_once, len(fitted) * packs_each)), packs_each)
            numbers = packs[:, None] * WIDTH + np.arange(WIDTH)
            addresses = np.repeat(replications[rows, None], WIDTH, axis=1)
            centres = centres._replace(rows=rows)
            y = models.draw(centres, self._keys["bootstrap"], addresses, numbers, self._data_room)
            found, _ = models.choose(y, centres, self._fit_room)
            terms = np.array([found.excess, found.fixed_excess, found.optimism, found.clipped, found.unconverged])
            wanted = np.where(numbers < self.draws, terms.reshape(len(names), -1, WIDTH), 0.0)
            np.add.at(sums, rows, wanted.sum(axis=2).T)
        return dict(zip(names, sums.T / self.draws, strict=True))
