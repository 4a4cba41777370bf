"""Compute one stored replication again, in this process."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sure_dist.engine.plan import Work
from sure_dist.engine.simulator import Simulator
from sure_dist.engine.stored import files_of, stored_order
from sure_dist.errors import InputError
from sure_dist.inputs.files import Files, read_file
from sure_dist.plugins.failures import raising
from sure_dist.plugins.loading import is_python_file
from sure_dist.store.journal import Journal


@dataclass(frozen=True)
class Replay:
    """``stored`` is empty if the store has no values for the replication; ``failure`` then says why, if it failed."""

    cell: dict[str, Any]
    replication: int
    values: dict[str, float]
    stored: dict[str, float]
    failure: str

    @property
    def differing(self) -> list[str]:
        """The variables whose stored value is not the new one, bit for bit."""
        pairs = {name: (self.values.get(name, np.nan), value) for name, value in self.stored.items()}
        return [name for name, pair in pairs.items() if not np.array_equal(*pair, equal_nan=True)]


def replay(journal: Journal, cell: int, replication: int, job_folder: Path | None = None) -> Replay:
    """An exception in the user's code propagates, with its frames, so that a debugger can stop at it."""
    request, wanted = journal.grid.latest, int(journal.grid.wanted[cell])
    if not wanted:
        raise InputError(f"The job excludes the cell {journal.grid.cell(cell)}. Choose another.")
    if not 0 <= replication < wanted:
        raise InputError(f"This cell has the replications 0 to {wanted - 1:,}, not {replication}.")
    files = _users_files(journal, files_of(journal, cell), job_folder)
    work = Work(request.study, files, request.job["methods"], request.seed, request.identity, timeout=None, versions={})
    simulator = Simulator(work)
    order = stored_order(journal, cell, replication, simulator.study.parameter)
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
    )


def _users_files(journal: Journal, hashes: dict[str, str], job_folder: Path | None) -> Files:
    """The files from where the user keeps them. No other can be read, and none from inside the store."""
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
            if hashlib.sha256(content := read_file(path)).hexdigest() == sha:
                return folder, content
            problem = f"{path} has changed since the results were computed"
    raise InputError(f"{problem}. Give the job file that lies beside the original with --job.")
