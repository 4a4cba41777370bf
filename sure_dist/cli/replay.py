"""``sure-dist replay``."""

import sys
from pathlib import Path

import click

from sure_dist.cli.output import echo
from sure_dist.errors import SureDistError


@click.command()
@click.argument("store")
@click.option("--where", metavar="AXIS=V", multiple=True, help="The cell: one value for each axis. Repeatable.")
@click.option("--replication", type=int, metavar="K", required=True, help="Its number, counted from 0.")
@click.option("--job", type=click.Path(exists=True, path_type=Path), help="The job file, if it has moved.")
@click.option("--pdb", "debug", is_flag=True, help="Open the debugger where your code raises.")
def replay(store: str, where: tuple[str, ...], replication: int, job: Path | None, debug: bool) -> None:
    """Recompute one replication here, and compare it with the stored one."""
    from sure_dist import api
    from sure_dist.analysis.tables import aligned

    try:
        found = api.replay(store, where, replication, job=job)
    except Exception as error:
        if isinstance(error, SureDistError) or not debug:
            raise
        import pdb
        import traceback

        traceback.print_exception(error)
        pdb.post_mortem(error.__traceback__)
        sys.exit(1)
    lines = [
        [
            name,
            repr(value),
            repr(found.stored[name]) if name in found.stored else "",
            "differs" if name in found.differing else "",
        ]
        for name, value in found.values.items()
    ]
    click.echo(aligned(["quantity", "recomputed", "stored", ""], lines, [False, True, True, False]), nl=False)
    if found.differing:
        raise SureDistError(f"The store has other values of {', '.join(found.differing)}.")
    if found.stored:
        echo("Identical, bit for bit." if found.identical else "Equal to rounding.", err=True)
    else:
        echo(f"It failed in the run: {found.failure}" if found.failure else "It is not stored yet.", err=True)
