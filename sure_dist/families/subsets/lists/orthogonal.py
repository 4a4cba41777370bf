"""The search through a list of models on orthogonal columns."""

from functools import cached_property

import numpy as np

from sure_dist.families.base import Draws
from sure_dist.families.subsets.lists.base import ListSearch
from sure_dist.families.subsets.lists.plan import Plan, orthogonal_plan
from sure_dist.families.subsets.lists.scan import TreeScan
from sure_dist.families.subsets.lists.tree import grow
from sure_dist.families.subsets.marks import edf_terms, mask
from sure_dist.numerics.arrays import Array, Integers
from sure_dist.numerics.jit import kernel
from sure_dist.numerics.lanes import fma, sqrt

_LONG_RUN = 16  # One χ² costs about as much as this many normals.


class OrthogonalList(ListSearch):
    """Columns that belong to just the same models count only through the length of y across them.

    A long run of such columns takes two slots. The first lies along the centre, and in the second the noise of all the
    other directions is gathered as the root of a χ². Every other column that is used has a slot to itself.
    """

    def __init__(self, models: list[list[int]], columns: int) -> None:
        super().__init__(models, columns)
        self.places = np.unique(self.entries)
        self._model_places = members = [np.searchsorted(self.places, model) for model in models]
        labels = _labels_of_runs(members, len(self.places))
        _, leaders, run, lengths = np.unique(labels, return_index=True, return_inverse=True, return_counts=True)
        long = lengths >= _LONG_RUN
        widths = np.where(long[run], 0, 1)  # The slots that each column brings. A long run's come with its leader.
        widths[leaders[long]] = 2
        starts = np.cumsum(widths) - widths
        self.size, self._sources = int(widths.sum()), self.places.repeat(widths)
        in_runs = self.places[np.argsort(run, kind="stable")][long.repeat(lengths)]
        self._runs = starts[leaders[long]], np.append(0, lengths[long].cumsum()), in_runs
        self.gathered = dict(zip(starts[leaders[long]] + 1, lengths[long] - 1.0, strict=True))

        self._model_slots = [np.union1d(starts[at[widths[at] > 0]], starts[at[widths[at] > 1]] + 1) for at in members]
        self.ranks = self.penalties = self.lengths.astype(float)
        self.plan = self._plan(self._model_slots, self.size)

    def reduce(self, y: Array) -> Array:
        return y if self.size == y.shape[1] else _reduce(y, self._sources, *self._runs)

    def residuals(self, reduced: Array, position: int) -> Array:
        residuals = reduced.copy()
        residuals[:, self._model_slots[position]] = 0
        return residuals

    def project(self, y: Array, choice: Integers) -> tuple[Array, Array]:
        return mask(np.ascontiguousarray(y), self.members(choice)), self.ranks[choice]

    def scan_rows(self, centres: Array, anchors: Integers, variances: Array, noise: Array, penalty: float) -> Draws:
        y = (centres[:, None] + noise).reshape(-1, self.columns)
        choice = self.choose(y, np.full(len(y), penalty)).reshape(noise.shape[:2])
        ranks = self.ranks[choice]
        terms = edf_terms(y, noise, variances, self.members(choice.ravel()), self.members(anchors))
        return Draws(self.tuning(choice, ranks), terms, ranks)

    @cached_property
    def _column_scanner(self) -> TreeScan:
        plan = self._plan(self._model_places, len(self.places)) if self.gathered else self.plan
        return self._scanner_of(plan, self.places)

    def _plan(self, models: list[Integers], size: int) -> Plan:
        return orthogonal_plan(grow([model.tolist() for model in models], size, may_drop=True), self.penalties)


def _labels_of_runs(models: list[Integers], columns: int) -> Integers:
    """A label for each column, which two columns share if they are in just the same ``models``."""
    labels, fresh = np.zeros(columns, np.int64), 1
    for model in models:  # Each model splits the runs that it cuts.
        labels[model] = fresh + np.unique(labels[model], return_inverse=True)[1]
        fresh += len(model)
    return labels


@kernel
def _reduce(y: Array, sources: Integers, slots: Integers, bounds: Integers, columns: Integers) -> Array:
    """The ``sources`` in each row, but for the ``slots`` of long runs, whose ``columns`` lie between two ``bounds``."""
    out = np.empty((len(y), len(sources)))
    for row in range(len(y)):
        for slot in range(len(sources)):
            out[row, slot] = y[row, np.uint64(sources[slot])]
        for run in range(len(slots)):
            a = b = c = d = 0.0  # Four sums in turn, so that none waits for its last term.
            for k in range(np.uint64(bounds[run]), np.uint64(bounds[run + 1])):
                value = y[row, np.uint64(columns[k])]
                a, b, c, d = b, c, d, fma(value, value, a)
            out[row, slots[run]], out[row, slots[run] + 1] = sqrt(a + b + c + d), 0.0
    return out
