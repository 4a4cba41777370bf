"""How many replications each cell needs: a fixed number, or as many as it takes to reach a precision."""

import math
from dataclasses import replace

import numpy as np

from sure_dist.engine.plan import Plan, Span
from sure_dist.errors import InputError
from sure_dist.inputs.names import advice
from sure_dist.numerics.moments import PIECE, Moments
from sure_dist.store.journal import Journal


class Goal:
    """With a precision, cells are judged at the minimum and then at each half as many again, up to the cap.

    The checkpoints are fixed and the values are too, so a cell stops at the same place on any cluster.
    """

    def __init__(self, plan: Plan, journal: Journal) -> None:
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
        self._open = self._open[~self._precise()[self._open]]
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

    def _precise(self) -> np.ndarray:
        """A standard error of 0 may be a rare event that has not happened yet, so it does not count.

        A variable that a cell lacks holds nothing up.
        """
        has = [self.journal.variables_of(cell) for cell in self.cells]
        precise = np.array(list(map(bool, has)))
        for name, target in self.plan.precision.items():
            se = self._moments[name].se
            precise &= ((se > 0) & (se <= target)) | np.array([name not in variables for variables in has])
        return precise
