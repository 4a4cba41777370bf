"""``sure-dist status`` and ``sure-dist cancel``. They need only the store."""

import json
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING

import click

from sure_dist.analysis.wording import cap_lines
from sure_dist.cli.output import echo

if TYPE_CHECKING:
    from sure_dist.store.status import Status

_WATCH_SECONDS = 2
_LISTED = 5


@click.command()
@click.argument("store")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object; with --watch, one for each change.")
@click.option("--watch", is_flag=True, help="Follow the job until it ends, and exit 1 unless it is complete.")
def status(store: str, as_json: bool, watch: bool) -> None:
    """Show how far a job has come, and check its store for damage."""
    from sure_dist.store.journal import Journal
    from sure_dist.store.location import Location
    from sure_dist.store.status import store_status

    journal, before = Journal(Location(store)), None
    spent = time.process_time()
    while True:
        now = store_status(journal)
        if now != before:
            echo(json.dumps(vars(now)) if as_json else "\n".join(status_lines(now)))
        if not (watch and now.active):
            break
        before = now
        time.sleep(max(_WATCH_SECONDS, 10 * (time.process_time() - spent)))  # Counting a large store takes a while.
        spent = time.process_time()
        journal.refresh(recent=True)
    if now.state == "damaged" or (watch and now.state != "complete"):
        raise click.exceptions.Exit(1)


@click.command()
@click.argument("store")
def cancel(store: str) -> None:
    """Stop the job that is filling a store. What it has finished is kept."""
    from sure_dist import api

    echo("Cancelled. Submitting again resumes." if api.cancel(store) else "No job is running there.")


def status_lines(now: "Status") -> list[str]:
    share = f"{1000 * now.done // now.total / 10:g}%"  # Rounded down, so that 100% means all.
    lines = [f"{now.state}: {now.done:,} of {now.total:,} replications done ({share}), {now.failed:,} failed"]
    if now.message:
        lines.append(now.message)
    lines += failure_lines(now.failures)
    lines += [f"  damaged: {name}" for name in now.damaged[:_LISTED]]
    if len(now.damaged) > _LISTED:
        lines.append(f"  and {len(now.damaged) - _LISTED:,} more")
    return lines + cap_lines(now.imprecise_cells)


def failure_lines(failures: Mapping[str, int]) -> list[str]:
    commonest = list(failures.items())[:_LISTED]
    return [f"  {count:,} × {text if text.isprintable() else repr(text)}" for text, count in commonest]
