"""Submit a job to a store: refuse what must be refused, before anything is written, and then do what is missing."""

import os
import shutil
import sys
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sure_dist.engine.jobs.job import Job
from sure_dist.engine.jobs.plan import Span
from sure_dist.engine.jobs.settings import about
from sure_dist.engine.running.connect import choose_scheduler, open_cluster
from sure_dist.engine.running.detach import check_reach, hand_over
from sure_dist.engine.running.driver import Driver
from sure_dist.engine.running.inputs import (
    adopt_stored_inputs,
    discover_inputs,
    sent_names,
    with_stored_fingerprints,
    workers_have_folder,
)
from sure_dist.engine.running.local import Launcher
from sure_dist.engine.running.progress import Progress
from sure_dist.engine.running.reproduction import check_reproduction
from sure_dist.engine.running.stopping import Goal
from sure_dist.errors import InputError
from sure_dist.store import blocks, requests
from sure_dist.store.arrays import added_metadata, has_attributes, remove_arrays
from sure_dist.store.journal import Journal
from sure_dist.store.lease import Heartbeat
from sure_dist.store.location import Location, StorageError
from sure_dist.store.runs import last_run, refuse_if_busy, start_run
from sure_dist.store.status import store_status


def open_goal(job: Job, out: str | os.PathLike[str] | None) -> Goal:
    """The job set against its store, which need not exist yet. Nothing is written."""
    location, plan = _location(job, out), job.plan()
    if plan.request.files:
        folder = Path(job.files.folder)
        with suppress(ValueError):  # On Windows, another drive has no relative path.
            folder = Path(os.path.relpath(folder, Path(location.root).resolve())) if location.local else folder
        request = with_stored_fingerprints(plan.request, job.files, requests.Requests.read(location))
        work = replace(plan.work, identity=request.identity)
        plan = replace(plan, work=work, request=replace(request, folder=folder.as_posix()))
    with about(str(job.path or "job")):
        journal = Journal(location, plan.request)
        cells = journal.grid.cells_of(plan.request)[np.flatnonzero(plan.request.wanted)]
        adopt_stored_inputs(plan.work.files, journal, has_every_cell=journal.entries.keys() <= set(cells.tolist()))
        replicated = any(
            each.variables and each.stop > 1 for head in journal.headers.values() for each in head.segments
        )
        return Goal(replace(plan, work=replace(plan.work, replicated=replicated)), journal)


def submit(
    job: Job,
    out: str | os.PathLike[str] | None = None,
    *,
    client: Any = None,
    scheduler: str | None = None,
    workers: int | None = None,
    detach: bool = False,
    progress: bool = True,
    local: Launcher | None = None,
) -> Goal:
    """Returns when the store is complete or, with ``detach``, when the scheduler has the job.

    ``local`` launches a local cluster, and may have had a head start.
    """
    local = local or Launcher()
    scheduler = choose_scheduler(client, scheduler, workers, local.dashboard)
    if detach and client is None and scheduler is None:
        raise InputError(
            "--detach needs a cluster that goes on without this command. Start one (dask scheduler, then dask worker "
            "ADDRESS) and pass --scheduler ADDRESS."
        )
    _clear_false_start(job, _location(job, out))
    goal = open_goal(job, out)
    journal, location = goal.journal, goal.journal.location
    refuse_if_busy(location)
    journal.verify()
    missing = goal.skip_ahead()
    if not missing and journal.wants(goal.request):
        journal.ask_for(goal.request)  # This writes nothing, and drops what we only supposed it to want.
        if store_status(journal).state == "complete" and has_attributes(location):
            return goal
    _check_room(goal, missing)
    added_metadata(journal)  # Refuses a job whose arrays would not fit the user's own.

    with ExitStack() as stack:
        cluster = None
        if missing:
            cluster = stack.enter_context(open_cluster(goal.plan.work, client, scheduler, workers, local))
            if (client is not None or scheduler) and not workers_have_folder(cluster.client, goal.plan.work):
                discover_inputs(goal.plan)
            if progress and (sent := sent_names(goal.plan.work.files)):
                print(f"Sending to the workers: {sent}", file=sys.stderr)
        shown = stack.enter_context(Progress(progress))
        # A job can be left on a cluster whose workers are still to come. It is then checked when they do.
        check_later = bool(detach and cluster and not cluster.addresses)
        if cluster and not check_later:
            check_reproduction(goal, cluster, lambda: shown.trouble(cluster.trouble))
        if cluster and detach:
            check_reach(cluster, location)
            hand_over(cluster, goal, start_run(location), check_later and bool(journal.entries))
        else:
            with Heartbeat(start_run(location), location) as heartbeat:
                Driver(goal, heartbeat, cluster, shown).run()
    return goal


def _location(job: Job, out: str | os.PathLike[str] | None) -> Location:
    return Location(out or Path("results", f"{job.name}.zarr"))


def _clear_false_start(job: Job, location: Location) -> None:
    """A store whose run failed before its first value has nothing to lose or mix, so mended code may take it over."""
    run = last_run(location)
    if run is None or run.state != "failed" or not requests.Requests.read(location).found:
        return
    journal = Journal(location)
    if job.request.differences(journal.grid.latest) and not (
        journal.damaged or any(map(journal.variables_of, journal.entries))
    ):
        remove_arrays(journal)
        for folder in (blocks.FOLDER, *requests.FOLDERS):
            location.delete_folder(folder)


def _check_room(goal: Goal, missing: list[Span]) -> None:
    location = goal.journal.location
    if not location.local:
        return
    folder = next(path for path in (Path(location.root), *Path(location.root).parents) if path.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"Cannot write to {location}: {folder} is not a writable folder. Choose another --out.")
    # A cell may lack some variables and the arrays may shrink, so only 8 of a value's 16 bytes are counted on.
    needed = 8 * sum(span.length for span in missing) * max(1, len(goal.request.variables))
    if needed > (free := shutil.disk_usage(folder).free):
        raise StorageError(
            f"The results need at least {needed / 1e6:,.1f} MB, and {folder} has {free / 1e6:,.1f} MB free. "
            "Make room, or choose another --out."
        )
