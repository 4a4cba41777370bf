"""How many replications each cell needs: a fixed number, or as many as it takes to reach a precision."""

import json
import math
from dataclasses import replace

import numpy as np

from sure_dist.engine.jobs.plan import Plan, Span
from sure_dist.errors import InputError
from sure_dist.inputs.names import advice
from sure_dist.numerics.moments import PIECE, Moments, is_constant, may_hide_outcomes, rests_on_few
from sure_dist.store.journal import Journal
from sure_dist.studies.caveats import caveats_of

_FEW = 30
"""A cell goes on while a variance rests on fewer replications than this, which is more than a summary asks for.

To stop at the k-th event of a rare outcome overstates its rate by about 1/k.
"""


class Goal:
    """With a precision, cells are judged at the minimum and then at each half as many again, up to the cap.

    The checkpoints are fixed and the values are too, so a cell stops at the same place on any cluster.
    """

    def __init__(self, plan: Plan, journal: Journal) -> None:
        _refuse_without_standard_error(plan)
        self.plan, self.journal, self.request = plan, journal, plan.request
        # The cells that are not yet precise enough, and the checkpoint at which they were last judged.
        self._open = np.flatnonzero(plan.request.wanted) if plan.precision else np.zeros(0, np.int64)
        self._judged = 0
        self._moments = {name: Moments(len(plan.cells)) for name in plan.precision}

    @property
    def cells(self) -> list[int]:
        """The store's index for each of the job's cells."""
        return self.journal.grid.cells_of(self.request).tolist()

    def missing(self) -> list[Span]:
        """What the store lacks, failed replications included, since the last checkpoint."""
        return [
            Span(number, max(start, self._judged), stop)
            for number, (cell, wanted) in enumerate(zip(self.cells, self.request.wanted, strict=True))
            for start, stop in self.journal.missing(cell, wanted)
            if stop > self._judged
        ]

    def skip_ahead(self) -> list[Span]:
        """Pass the checkpoints that the store already reaches, and return what the next one lacks."""
        while not (spans := self.missing()) and self.advance():
            pass
        return spans

    def advance(self) -> bool:
        """Judge the cells at the checkpoint that has just been computed. Return whether any must go on."""
        if not len(self._open):
            return False
        wanted = np.array(self.request.wanted)
        checkpoint = int(wanted.max())
        self._gather(checkpoint)
        self._open = self._open[~self._precise(checkpoint)[self._open]]
        if len(self._open) and checkpoint < self.plan.replications:
            wanted[self._open] = min(self.plan.replications, math.ceil(1.5 * checkpoint))
            self.request, self._judged = replace(self.request, wanted=wanted.tolist()), checkpoint
            return True
        self.request, self._open = replace(self.request, imprecise=self._open.tolist()), self._open[:0]
        return False

    def _gather(self, checkpoint: int) -> None:
        """Add the open cells' replications since the last checkpoint to their moments."""
        cells = np.array(self.cells)
        variables = dict.fromkeys(name for cell in self.cells for name in self.journal.variables_of(cell))
        for name in self.plan.precision:
            if name not in variables:
                raise InputError(f"precision: no cell of this job has {name!r}. {advice(name, variables)}")
        for start in range(self._judged, checkpoint, PIECE):
            stop = min(start + PIECE, checkpoint)
            step = PIECE // (stop - start)
            for rows in (self._open[at : at + step] for at in range(0, len(self._open), step)):
                found = self.journal.read(cells[rows].tolist(), start, stop).variables
                for name in self._moments.keys() & found.keys():
                    self._moments[name].add(rows, found[name])

    def _precise(self, checkpoint: int) -> np.ndarray:
        """A variable that a cell lacks holds nothing up."""
        has = [self.journal.variables_of(cell) for cell in self.cells]
        precise = np.array(list(map(bool, has)))
        for name, target in self.plan.precision.items():
            reached = is_precise(self._moments[name], target, self._exact(name), checkpoint / self.plan.replications)
            precise &= reached | np.array([name not in variables for variables in has])
        return precise

    def _exact(self, name: str) -> np.ndarray:
        """By open cell, the mean of a variable if the study knows it, and otherwise NaN."""
        cells, exact = self.cells, np.full(len(self.plan.cells), np.nan)
        for number in self._open.tolist():
            for entry in self.journal.entries.get(cells[number], ()):
                if "exact" in entry.segment.theory:
                    exact[number] = dict(entry.segment.theory["exact"].items()).get(name, np.nan)
        return exact


def is_precise(moments: Moments, target: float, exact: np.ndarray, share_of_cap: float) -> np.ndarray:
    """Whether each standard error is within ``target``, and can be trusted.

    No statistic reveals a rare outcome that has not happened yet. But values that vary far less than the target allows
    for suggest one. So if m replications would seem to be enough, 1/m of the cap is run, unless the mean is confirmed
    by an ``exact`` one. That costs an ordinary cell nothing, and takes a constant one to the cap.
    """
    mean, sd = moments.mean, moments.sd
    with np.errstate(over="ignore"):
        too_soon = (share_of_cap * np.maximum((sd / target) ** 2, 1) < 1) & ~(abs(mean - exact) <= target)
    few = rests_on_few(moments.effective_count, moments.count, _FEW)
    doubtful = np.where(is_constant(mean, sd), may_hide_outcomes(mean, sd, exact), few | too_soon)
    return (moments.se <= target) & ~doubtful


def _refuse_without_standard_error(plan: Plan) -> None:
    if not plan.precision:
        return
    cells = {number: cell for number, cell in enumerate(plan.cells) if cell is not None}

    def parameter(name: str) -> np.ndarray:
        implied = plan.request.by_cell.get(name)
        return np.fromiter((implied[number] if implied else cell.get(name) for number, cell in cells.items()), object)

    for caveat, by_variable in caveats_of(plan.request.study).known(parameter):
        for name in plan.precision:
            if caveat.withholds_se and np.any(where := by_variable.get(name, False)):
                cell = list(cells.values())[np.argmax(where)]
                at = ", ".join(f"{axis} = {json.dumps(cell[axis])}" for axis in plan.request.axes)
                raise InputError(
                    f"precision: {name} has no standard error{f' at {at}' if at else ''}. {caveat.text} Set the "
                    "precision of another variable, or remove precision and choose the number of replications."
                )
