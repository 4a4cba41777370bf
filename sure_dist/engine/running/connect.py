"""Find the cluster that a run is to use, or start one."""

import json
import logging
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import dask

from sure_dist.engine.interrupts import uninterrupted
from sure_dist.engine.jobs.plan import Work
from sure_dist.engine.running.cluster import Cluster
from sure_dist.engine.running.local import Launcher, cores
from sure_dist.errors import InputError, SureDistError
from sure_dist.inputs.files import read_file

MAX_WORKERS = 1024
_MOST_ON_WINDOWS = 80  # There, the launcher's event loop can watch only 512 sockets, and a worker takes about five.


def choose_scheduler(client: Any, scheduler: str | None, workers: int | None, dashboard: bool = False) -> str | None:
    """The scheduler that was asked for or, unless a local cluster or a client was, the one in Dask's configuration."""
    if sum(choice is not None for choice in (client, scheduler, workers)) > 1:
        raise InputError("Give only one of workers (a local cluster), scheduler and client (an existing one).")
    if workers is not None and not 1 <= workers <= MAX_WORKERS:
        raise InputError(f"workers must be from 1 to {MAX_WORKERS}, not {workers}.")
    if scheduler is not None and not os.fspath(scheduler):
        raise InputError("The scheduler's address is empty. Give one like tcp://host:8786, or a scheduler file.")
    if scheduler is None and client is None and workers is None:
        scheduler = dask.config.get("scheduler-address", None) or dask.config.get("scheduler-file", None)
    if dashboard and scheduler:
        raise InputError(f"--dashboard is for a local cluster. The scheduler {scheduler} serves its own.")
    if dashboard and not find_spec("bokeh"):
        raise InputError("--dashboard needs more libraries: pip install 'sure-dist[dashboard]'")
    return os.fspath(scheduler) if scheduler else None


def local_workers(workers: int | None) -> int:
    """How many a local cluster gets."""
    return min(workers or cores(), _MOST_ON_WINDOWS if sys.platform == "win32" else MAX_WORKERS)


@contextmanager
def open_cluster(
    work: Work, client: Any, scheduler: str | None, workers: int | None, local: Launcher
) -> Iterator[Cluster]:
    """The given ``client``, or one for ``scheduler`` (an address or a scheduler file), or else a ``local`` cluster."""
    stack, own = ExitStack(), local_workers(workers) if client is None and scheduler is None else 0
    try:
        if not own:
            local.close()
        if client is not None:
            _check_client(client)
        elif scheduler is not None:
            client = _connect(stack, scheduler)
        else:
            client = _start_local(stack, local, own)
        with uninterrupted():
            cluster = Cluster(client, work, own, stack.pop_all())
            stack.callback(cluster.close)
        if not own:
            cluster.check_versions()
        yield cluster
    finally:
        with uninterrupted():
            stack.close()


def _check_client(client: Any) -> None:
    from distributed import Client

    if not isinstance(client, Client):
        raise InputError(f"client must be a distributed.Client, not {type(client).__name__}. Pass Client(cluster).")
    if client.status != "running" or client.asynchronous:
        raise InputError("This client is closed or asynchronous. Pass one that is connected, and not asynchronous.")


def _start_local(stack: ExitStack, launcher: Launcher, workers: int) -> Any:
    stack.callback(launcher.close)
    with uninterrupted():
        stack.enter_context(_quiet_dask())
    from distributed import Client

    address, security, link = launcher.start(workers)
    with uninterrupted():
        client = Client(address, security=security, set_as_default=False)
        stack.callback(_close, client)
    if launcher.dashboard:
        print(f"The dashboard is at {link}", file=sys.stderr, flush=True)
    return client


def _connect(stack: ExitStack, scheduler: str) -> Any:
    is_file = "://" not in scheduler and (Path(scheduler).is_file() or ":" not in scheduler)
    if is_file and not Path(scheduler).is_file():
        raise InputError(f"--scheduler {scheduler} is neither a scheduler file nor an address like tcp://host:8786.")
    with uninterrupted():
        stack.enter_context(_quiet_dask())
    from distributed import Client

    try:
        address = _address_in(scheduler) if is_file else scheduler
        with dask.config.set({"scheduler-address": None}), warnings.catch_warnings():
            # Our own check says more of these. A Dask of another version is still warned of.
            warnings.filterwarnings("ignore", r"(?s)Mismatched versions(?!.*\| (dask|distributed) )")
            client = Client(address, set_as_default=False)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"Cannot use the scheduler {scheduler}: {error}") from None
    except OSError as error:
        cause = error.__cause__ or error
        raise SureDistError(f"Cannot reach the scheduler {scheduler}: {cause}. Is it running?") from None
    stack.callback(_close, client)
    return client


def _address_in(scheduler_file: str) -> str:
    with suppress(ValueError, TypeError, KeyError):
        return json.loads(read_file(Path(scheduler_file)))["address"]
    raise ValueError("it is not a file that dask scheduler --scheduler-file wrote.")


def _close(resource: Any) -> None:
    with suppress(Exception):  # Its other end may be gone.
        resource.close(timeout=3)


@contextmanager
def _quiet_dask() -> Iterator[None]:
    """What goes wrong on a cluster of ours reaches the user as one message, not as Dask's log of it."""
    import distributed  # noqa: F401  Importing it sets up the handlers.

    def mute(_: logging.LogRecord) -> bool:
        return False

    with ExitStack() as stack:
        for handler in logging.getLogger("distributed").handlers:
            handler.addFilter(mute)
            stack.callback(handler.removeFilter, mute)
        yield
