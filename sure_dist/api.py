"""Run jobs and look after their stores, from Python.

Each function imports what it needs, so that ``run`` can start its workers before anything slow.
"""

import os
import time
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from sure_dist.errors import InputError, SureDistError

if TYPE_CHECKING:
    import xarray as xr

    from sure_dist.engine.jobs.job import Job
    from sure_dist.engine.running.replay import Replay
    from sure_dist.engine.running.stopping import Goal
    from sure_dist.store.journal import Journal
    from sure_dist.store.status import Status

Place: TypeAlias = str | os.PathLike[str]
JobLike: TypeAlias = "Job | Place | Mapping[str, Any]"

_LOADED_BYTES = 2**28


def run(
    job: JobLike,
    out: Place | None = None,
    *,
    client: Any = None,
    scheduler: str | None = None,
    workers: int | None = None,
    progress: bool = True,
) -> "xr.Dataset":
    """Compute what the store ``out`` lacks of ``job``, and return the job's results.

    ``job`` is the path of a job file, a dict of the same shape, or a ``Job``. ``out`` defaults to
    ``results/<job name>.zarr``. The work goes to a Dask ``client``, to a ``scheduler`` (an address or a scheduler
    file), or else to a local cluster of ``workers`` processes. Results of up to 256 MiB are loaded into memory, and
    larger ones are read from the store as they are needed, like those of ``open_store``.
    """
    from sure_dist.engine.running.local import head_start

    with head_start(likely=client is None and scheduler is None) as local:
        from sure_dist.engine.running.submit import submit

        goal = submit(
            _as_job(job), out, client=client, scheduler=scheduler, workers=workers, progress=progress, local=local
        )

    tally = goal.journal.tally(goal.request.wanted, goal.cells)
    if tally.failed:
        message = f"{tally.failed:,} of {tally.total:,} replications failed, most with: {next(iter(tally.failures))}"
        warnings.warn(message, stacklevel=2)
    results = results_of(goal)
    # The journal's blocks never change, whereas a later run replaces the Zarr arrays under whoever has them open.
    return results.load() if results.nbytes <= _LOADED_BYTES else results


def submit_detached(job: JobLike, out: Place | None = None, *, client: Any = None, scheduler: str | None = None) -> str:
    """Leave ``job`` on a cluster, and return the store to follow it by."""
    from sure_dist.engine.running.submit import submit

    return str(submit(_as_job(job), out, client=client, scheduler=scheduler, detach=True).journal.location)


def status(store: Place) -> "Status":
    """The state of a store and its counts of replications. A store at rest is checked for damage."""
    from sure_dist.store.status import store_status

    return store_status(_journal(store))


def cancel(store: Place) -> bool:
    """Stop the job that is filling ``store``, wherever it runs, and wait for that. False if none was."""
    from sure_dist.store.runs import SILENT_SECONDS, last_run

    location = _journal(store).location
    record = last_run(location)
    if record is None or record.ended:
        return False
    record.request_cancel(location)
    deadline = time.monotonic() + 3 * SILENT_SECONDS
    while (now := last_run(location)) and now.name == record.name and not now.ended:
        if not now.alive:
            record.save(location, "cancelled", "Cancelled. Submit the job again to resume.")
        elif time.monotonic() > deadline:
            raise SureDistError(f"The job filling {location} has been told to stop, but has not done so yet.")
        time.sleep(0.2)
    return True


def open_store(store: Place) -> "xr.Dataset":
    """What ``xarray.open_zarr`` gives, but read lazily from the journal: so up to date even while a job runs."""
    from sure_dist.analysis.results import opened

    return opened(store)


def replay(
    store: Place, where: Mapping[str, Any] | Sequence[str], replication: int, *, job: Place | None = None
) -> "Replay":
    """Recompute one replication in this process. An exception in your own code propagates.

    ``where`` gives the cell's axis values, as a dict or as AXIS=VALUE texts. Input files and your own code are read
    from where the job had them, or from beside ``job``, and must still have the hash that the store recorded.
    """
    from sure_dist.analysis.results import axes_of, label_text, select, store_cells
    from sure_dist.engine.running import replay as engine
    from sure_dist.store.dataset import journal_dataset

    if isinstance(where, Mapping):
        where = [f"{axis}={label_text(value)}" for axis, value in where.items()]
    journal = _journal(store)
    cell = select(journal_dataset(journal), where)
    if open_axes := [axis for axis in axes_of(cell) if cell.sizes[axis] > 1]:
        example = " ".join(f"--where {axis}={label_text(cell[axis].values.tolist()[0])}" for axis in open_axes)
        raise InputError(f"Choose one value of {', '.join(open_axes)}, as in {example}.")
    folder = None
    if job is not None:
        folder = Path(job) if Path(job).is_dir() else Path(job).parent
    return engine.replay(journal, store_cells(cell).item(), replication, folder)


def results_of(goal: "Goal") -> "xr.Dataset":
    """The cells and replications of one job, in its order, from a store that may hold more."""
    from sure_dist.store.dataset import journal_dataset
    from sure_dist.store.names import REPLICATION

    results = journal_dataset(goal.journal.only(goal.request))
    positions = goal.journal.grid.positions_of(goal.request)
    fewer = {name: found for name, found in positions.items() if found != list(range(results.sizes[name]))}
    return results.isel(fewer | {REPLICATION: slice(max(goal.request.wanted))})


def _journal(store: Place) -> "Journal":
    from sure_dist.store.journal import Journal
    from sure_dist.store.location import Location

    return Journal(Location(store))


def _as_job(job: JobLike) -> "Job":
    from sure_dist.engine.jobs.job import Job

    if isinstance(job, Job):
        return job
    return Job(job) if isinstance(job, Mapping) else Job.load(job)
