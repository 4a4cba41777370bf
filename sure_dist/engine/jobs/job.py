"""A job, validated whole before anything starts."""

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from sure_dist.engine.jobs.plan import Plan, Work, varied
from sure_dist.engine.jobs.settings import about, read_job_file, validated
from sure_dist.engine.jobs.sweep import Sweep
from sure_dist.engine.jobs.versions import versions
from sure_dist.errors import InputError
from sure_dist.inputs.files import Files
from sure_dist.inputs.names import choose
from sure_dist.plugins.identity import fingerprint
from sure_dist.plugins.inputs import record_listed
from sure_dist.store.grid import MAX_VALUES
from sure_dist.store.requests import Request
from sure_dist.studies.catalogue import load_study

_SAMPLE = 500


class Job:
    """The contents of a job file. ``overrides`` replace top-level or sweep keys, as ``--set`` does."""

    def __init__(
        self,
        document: Mapping[str, Any],
        overrides: Mapping[str, Any] | None = None,
        *,
        path: Path | None = None,
        files: Files | None = None,
    ) -> None:
        """Input files are looked for beside ``path``, or else in the working directory, unless ``files`` holds them."""
        self.path = path
        self.files = files or Files(path.absolute().parent if path else Path.cwd())
        with about(str(path or "job")):
            self.settings = validated(document, overrides or {})
            with about("files"):
                record_listed(self.files, self.settings["files"], path)
            with about("study"):
                self.study = load_study(self.settings["study"], self.files, self.settings["methods"])
            self.sweep = Sweep(self.study, self.settings["sweep"], self.settings["exclude"])
            self.precision = {self._variable(name): se for name, se in self.settings["precision"].items()}
            self._check_size()

    @classmethod
    def load(cls, path: str | os.PathLike[str], overrides: Mapping[str, Any] | None = None) -> "Job":
        return cls(read_job_file(Path(path)), overrides, path=Path(path))

    @property
    def name(self) -> str:
        """The file's stem. A job without a file is named after what identifies its results."""
        return self.path.stem if self.path else f"job-{self.request.identity[:8]}"

    @property
    def replications(self) -> int:
        return self.settings["replications"]

    @cached_property
    def included(self) -> np.ndarray:
        """By cell of the grid: whether no exclusion drops it."""
        return np.array([cell is not None for cell in self.sweep.cells])

    def parameters(self, index: int) -> dict[str, Any]:
        """What the study is given for the cell at ``index``."""
        return self.sweep.parameters(self._cell(index))

    def plan(self) -> Plan:
        """What one run of this job needs."""
        request, indices = self.request, np.flatnonzero(self.included).tolist()
        guesses, grains = [], [1] * len(self.included)
        for index in indices:
            parameters = self.parameters(index)
            guesses.append(self.study.cost(parameters))
            grains[index] = self.study.grain_of(parameters)
        costs = None
        if None not in guesses:
            costs = np.ones(len(self.included))
            costs[indices] = guesses
        work = Work(
            study=self.settings["study"],
            files=self.files.copy(),
            methods=self.settings["methods"],
            seed=request.seed,
            identity=request.identity,
            timeout=self.settings["timeout"],
            versions=versions(),
            coordinates=(*request.axes, *request.formulas),
            must_draw=self.replications > 1,
        )
        if work.has_user_code:
            sample = varied([self._cell(index) for index in indices], _SAMPLE)
            work = replace(work, sample=[self.parameters(indices[position]) for position in sample])
        return Plan(
            work=work,
            request=request,
            cells=self.sweep.cells,
            parameter_names=list(self.parameters(indices[0])),
            costs=costs,
            grains=grains,
            precision=self.precision,
            replications=self.replications,
        )

    @cached_property
    def request(self) -> Request:
        """What the job first asks of its store: every replication or, with a precision, the minimum."""
        first = min(self.replications, self.settings["min_replications"]) if self.precision else self.replications
        keys = [*self.sweep.axes, *self.sweep.formulas, *self.sweep.fixed]
        return Request(
            study=self.study.name,
            seed=self.settings["seed"],
            axes=self.sweep.axes,
            wanted=(first * self.included).tolist(),
            fixed=self.sweep.fixed,
            formulas={name: formula.text for name, formula in self.sweep.formulas.items()},
            files={name: fingerprint(name, content) for name, content in sorted(self.files.contents.items())},
            settings=self.study.identity(),
            by_cell=self._by_cell(),
            data_parameters=[key for key in keys if (parameter := self.study.parameter(key)) and parameter.data],
            variables=dict(self.study.variables),
            headline=list(self.study.headline),
            job=self.settings,
            versions=versions(),
        )

    def _cell(self, index: int) -> dict[str, Any]:
        cell = self.sweep.cells[index]
        assert cell is not None, "the cell is excluded"
        return cell

    def _by_cell(self) -> dict[str, list[Any]]:
        """Each cell's value of the parameters that formulas or files determine."""
        columns: dict[str, list[Any]] = {}
        for index in np.flatnonzero(self.included).tolist():
            worked_out = {name: self._cell(index)[name] for name in self.sweep.formulas}
            for name, value in (self.study.implied(self.parameters(index)) | worked_out).items():
                if name not in columns:
                    columns[name] = [None] * len(self.included)
                columns[name][index] = value
        return columns

    def _variable(self, name: str) -> str:
        with about("precision"):
            return choose(name, self.study.variables, "variable") if self.study.variables else name

    def _check_size(self) -> None:
        """The arrays span the whole grid. A user's study has at least one variable."""
        values = len(self.included) * self.replications * max(1, len(self.study.variables))
        if values > MAX_VALUES:
            raise InputError(
                f"replications = {self.replications:,}: cells × replications × variables is {values:,}, past the "
                f"limit of {MAX_VALUES:,} stored values. Use fewer, or split the job."
            )
