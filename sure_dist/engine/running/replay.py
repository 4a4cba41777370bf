"""Compute one stored replication again, in this process."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sure_dist.engine.isolation.simulator import Simulator
from sure_dist.engine.jobs.plan import Work
from sure_dist.engine.running.agreement import TOLERANCE, disagreements, on_other_processor, tolerance_for
from sure_dist.engine.running.inputs import adopt_stored_inputs
from sure_dist.engine.running.stored import files_of, stored_order
from sure_dist.errors import InputError
from sure_dist.inputs.files import Files, read_file
from sure_dist.plugins.failures import raising
from sure_dist.plugins.identity import is_python_file, matches
from sure_dist.store.journal import Journal


@dataclass(frozen=True)
class Replay:
    """``stored`` is empty if the store has no values for the replication; ``failure`` then says why, if it failed."""

    cell: dict[str, Any]
    replication: int
    values: dict[str, float]
    stored: dict[str, float]
    failure: str
    tolerance: float = TOLERANCE

    @property
    def differing(self) -> list[str]:
        """The variables whose stored value differs from the new one by more than rounding."""
        stored = {name: np.array([value]) for name, value in self.stored.items()}
        now = {name: np.array([self.values.get(name, np.nan)]) for name in stored}
        return [name for name, wrong in disagreements(stored, now, self.tolerance).items() if wrong[0]]

    @property
    def identical(self) -> bool:
        """Whether the stored values are the new ones, bit for bit."""
        return all(np.array_equal(self.values.get(name, np.nan), old, True) for name, old in self.stored.items())


def replay(journal: Journal, cell: int, replication: int, job_folder: Path | None = None) -> Replay:
    """An exception in the user's code propagates, with its frames, so that a debugger can stop at it."""
    request, wanted = journal.grid.latest, int(journal.grid.wanted[cell])
    if not wanted:
        raise InputError(f"The job excludes the cell {journal.grid.cell(cell)}. Choose another.")
    if not 0 <= replication < wanted:
        raise InputError(f"This cell has the replications 0 to {wanted - 1:,}, not {replication}.")
    files = _users_files(journal, files_of(journal, cell), job_folder)
    adopt_stored_inputs(files, journal)
    work = Work(request.study, files, request.job["methods"], request.seed, request.identity, timeout=None, versions={})
    simulator = Simulator(work)
    order = stored_order(journal, cell, replication, replication + 1, simulator.study.parameter)
    with raising():
        simulator.prepare(order.parameters)
        block = simulator.run(replication, replication + 1)
    stored = journal.read([cell], replication, replication + 1).variables
    failed = [each.message for each in journal.failures(cell, wanted) if each.start <= replication < each.stop]
    return Replay(
        order.axis_values,
        replication,
        {name: float(values[0]) for name, values in block.values.items()},
        {} if failed else {name: float(values[0, 0]) for name, values in stored.items()},
        failed[0] if failed else "",
        tolerance_for(work, on_other_processor(journal, simulator.origin())),
    )


def _users_files(journal: Journal, hashes: dict[str, str], job_folder: Path | None) -> Files:
    """The files from where the user keeps them. None is taken from inside the store."""
    location = journal.location
    recorded = Path(location.root if location.local else ".", journal.grid.latest.folder)
    folders = [job_folder] if job_folder else [recorded.resolve(), Path.cwd()]
    found = {name: _find(name, sha, folders, Path(location.root).resolve()) for name, sha in hashes.items()}
    folder = next((folder for name, (folder, _) in found.items() if is_python_file(name)), folders[0])
    return Files(folder, {name: content for name, (_, content) in found.items()}, sealed=True)


def _find(name: str, sha: str, folders: Iterable[Path], store: Path) -> tuple[Path, bytes]:
    problem = f"{name} is not where the job had it, nor here"
    for folder in folders:
        path = Files(folder).path(name)
        if path.is_file() and not path.resolve().is_relative_to(store):
            if matches(sha, name, content := read_file(path)):
                return folder, content
            problem = f"{path} has changed since the results were computed"
    raise InputError(f"{problem}. Give the job file that lies beside the original with --job.")
