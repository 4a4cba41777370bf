"""Leave a job on the cluster. Its driver becomes a thread of the scheduler, which outlives clients and workers."""

import copy
import logging
import threading
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from sure_dist.engine.jobs.plan import Plan
from sure_dist.engine.running.cluster import Cluster
from sure_dist.engine.running.driver import Driver
from sure_dist.engine.running.progress import Progress
from sure_dist.engine.running.reproduction import check_reproduction
from sure_dist.engine.running.stopping import Goal
from sure_dist.engine.running.tasks import Destination, sees
from sure_dist.errors import InputError, SureDistError
from sure_dist.store.journal import Journal
from sure_dist.store.lease import Heartbeat
from sure_dist.store.location import JOURNAL, Location
from sure_dist.store.runs import Run

_ANSWER_SECONDS = 120
_log = logging.getLogger("distributed.sure_dist")


def check_reach(cluster: Cluster, location: Location) -> None:
    """With no client to pass results through, the cluster itself must see the store and be able to write to it."""
    with _marked(location) as destination, cluster.connection():
        found = {"the scheduler": cluster.client.run_on_scheduler(_can_write, destination)}
        if workers := cluster.addresses:
            with suppress(TimeoutError):  # What a silent worker computes can go through the scheduler.
                found |= cluster.client.run(
                    _can_write, destination, workers=workers, on_error="ignore", callback_timeout=_ANSWER_SECONDS
                )
    if blind := [place for place, can in found.items() if not can]:
        raise InputError(
            f"--detach needs a store that the scheduler and workers can write to, and {location} is out of reach of "
            f"{', '.join(blind[:3])}. Use --out on a shared disk or an s3:// URL (with credentials on the cluster), "
            "or leave out --detach, so that results come back through this machine."
        )


def hand_over(cluster: Cluster, goal: Goal, run: Run, unchecked: bool) -> None:
    """Returns once the scheduler has the job. If ``unchecked``, it must first see that the store is reproduced."""
    if not unchecked:
        goal.journal.ask_for(goal.request)
    with cluster.connection():
        cluster.client.run_on_scheduler(_start, goal.plan, goal.journal.location.url, run, unchecked)


def _start(plan: Plan, url: str, run: Run, unchecked: bool, dask_scheduler: Any = None) -> None:
    run.save(Location(url))  # From here on, the record names this process rather than the client.
    security = copy.copy(dask_scheduler.security)
    if security.tls_client_cert is None:
        security.tls_client_cert, security.tls_client_key = security.tls_scheduler_cert, security.tls_scheduler_key
    arguments = plan, Location(url), run, unchecked, dask_scheduler.address, security
    threading.Thread(target=_drive, args=arguments, name="sure-dist driver", daemon=True).start()


def _drive(plan: Plan, location: Location, run: Run, unchecked: bool, address: str, security: Any) -> None:
    from distributed import Client

    def while_checking() -> None:
        heartbeat.check()
        heartbeat.news = "stalled" if cluster.trouble else "running", cluster.trouble

    try:
        with (
            Heartbeat(run, location) as heartbeat,
            Client(address, security=security, set_as_default=False) as client,
            closing(Cluster(client, plan.work)) as cluster,
        ):
            goal = Goal(plan, Journal(location, plan.request))
            if unchecked:
                check_reproduction(goal, cluster, while_checking)
            Driver(goal, heartbeat, cluster, Progress(shown=False)).run()
    except Exception as error:
        _log.warning("The job for %s ended early: %s", location, error, exc_info=not isinstance(error, SureDistError))


def _can_write(destination: Destination) -> bool:
    with suppress(SureDistError):
        if sees(destination):
            location, name = Location(destination.url), f"{destination.marker}-{uuid.uuid4().hex}"
            location.write(name, b"probe", durable=False)
            location.delete(name)
            return True
    return False


@contextmanager
def _marked(location: Location) -> Iterator[Destination]:
    """A file in the store for others to look for. Afterwards all is as it was, even if there was no store."""
    name, folder = f"{JOURNAL}/probe-{uuid.uuid4().hex}", Path(location.root, JOURNAL)
    made = [path for path in (folder, *folder.parents) if location.local and not path.exists()]
    location.write(name, b"probe", durable=False)
    try:
        yield Destination(location.url, name)
    finally:
        location.delete(name)
        for path in made:
            with suppress(OSError):
                path.rmdir()
