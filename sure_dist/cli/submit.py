"""``sure-dist submit``."""

import os
import shlex
import subprocess
import time
from pathlib import Path
from typing import TYPE_CHECKING

import click

from sure_dist.engine.interrupts import interruptible
from sure_dist.errors import SureDistError

if TYPE_CHECKING:
    from sure_dist.engine.running.forecast import Forecast
    from sure_dist.engine.running.stopping import Goal

_HEADLINE_REPLICATIONS = 10**9  # With more, reading them all for the closing table would keep the user waiting.


@click.command()
@click.argument("job_file", metavar="JOB", type=click.Path(path_type=Path))
@click.option("--out", metavar="STORE", help="A folder or URL for the results.  [default: results/<job name>.zarr]")
@click.option("--workers", type=int, metavar="N", help="Processes in the local cluster.  [default: one for each core]")
@click.option("--scheduler", metavar="ADDRESS", help="Use this Dask scheduler: an address or a scheduler file.")
@click.option("--set", "assignments", metavar="KEY=VALUE", multiple=True, help="Override a key with a TOML value.")
@click.option("--detach", is_flag=True, help="Return once the scheduler has the job.")
@click.option("--dashboard", is_flag=True, help="Serve Dask's dashboard for the local cluster, on this machine only.")
@click.option("--dry-run", is_flag=True, help="Check the job and estimate its size and time, without storing anything.")
@interruptible("Interrupted. What was finished is kept, and the same command resumes.")
def submit(
    job_file: Path,
    out: str | None,
    workers: int | None,
    scheduler: str | None,
    assignments: tuple[str, ...],
    detach: bool,
    dashboard: bool,
    dry_run: bool,
) -> None:
    """Run a job, or resume or extend it."""
    from sure_dist.engine.isolation.processes import collect_seldom
    from sure_dist.engine.running.local import head_start

    started = time.monotonic()
    collect_seldom()
    # Once loaded, OpenBLAS has a thread spin on each other core for 2²⁸ cycles, where the workers are starting.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")

    with head_start(likely=scheduler is None and not (dry_run or detach), dashboard=dashboard) as local:
        from sure_dist.engine.jobs.job import Job
        from sure_dist.engine.jobs.settings import parse_assignment
        from sure_dist.engine.running import submit as engine
        from sure_dist.engine.running.connect import choose_scheduler
        from sure_dist.engine.running.forecast import forecast
        from sure_dist.engine.running.progress import duration

        job = Job.load(job_file, dict(map(parse_assignment, assignments)))
        if dry_run:
            choose_scheduler(None, scheduler, workers)
            _show_forecast(forecast(job, out, workers), bool(job.precision))
            return
        goal = engine.submit(job, out, scheduler=scheduler, workers=workers, detach=detach, local=local)
    store = str(goal.journal.location)
    store = subprocess.list2cmdline([store]) if os.name == "nt" else shlex.quote(store)
    if detach:
        click.echo(f"The job is with the cluster. Follow it with: sure-dist status {store} --watch")
        return

    from sure_dist.analysis.wording import cap_lines
    from sure_dist.cli.status import failure_lines

    _show_results(goal)
    done, failed, total, failures = goal.journal.tally(goal.request.wanted, goal.cells)
    notes = [f"{done:,} of {total:,} replications are in {store} ({duration(time.monotonic() - started)})."]
    notes += cap_lines(len(goal.request.imprecise))
    click.echo("\n".join([*notes, f"For every quantity: sure-dist summarize {store}"]), err=True)
    if failed:
        lines = [f"{failed:,} replications failed. Submitting again retries them.", *failure_lines(failures)]
        raise SureDistError("\n".join(lines))


def _show_results(goal: "Goal") -> None:
    from sure_dist.analysis.results import select
    from sure_dist.analysis.summary import summarize
    from sure_dist.analysis.tables import as_headline, headline_quantities
    from sure_dist.api import results_of

    if sum(goal.request.wanted) <= _HEADLINE_REPLICATIONS:
        results = results_of(goal)
        click.echo(as_headline(summarize(select(results, quantities=headline_quantities(results)))))
    click.echo(f"import xarray; results = xarray.open_zarr({str(goal.journal.location)!r})")


def _show_forecast(forecast: "Forecast", at_most: bool) -> None:
    from rich.filesize import decimal

    from sure_dist.engine.running.progress import duration

    about = "at most about" if at_most else "about"
    replications = f"at most {forecast.replications:,}" if at_most else f"{forecast.replications:,}"
    if stored := forecast.replications - forecast.missing:
        replications += f" ({stored:,} stored)"
    size = decimal(forecast.store_bytes)
    if at_most:
        size = f"{decimal(forecast.least_bytes)} to {size}, by how soon the cells reach the precision,"
    lines = {
        "cells": f"{forecast.cells:,}",
        "replications": replications,
        "tasks": f"{about} {forecast.tasks:,}",
        "store size": f"about {size} in {forecast.store}",
        "time": f"{about} {duration(forecast.seconds)} on {forecast.workers} worker{'s' * (forecast.workers > 1)}",
        "files sent": forecast.sent,
    }
    click.echo("\n".join(f"{name:<14}{text}" for name, text in lines.items() if text))
    if forecast.missing:
        basis = "a short trial on this machine" if forecast.tried else "a guess, as a replication is too slow to try"
        click.echo(
            f"The time comes from {basis}. It assumes a free core for each worker, and is rough: "
            "it leaves out compiling, storing and cells that are slow to set up.",
            err=True,
        )
