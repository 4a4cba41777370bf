"""``sure-dist check``."""

import sys
from contextlib import redirect_stdout

import click

from sure_dist.cli.output import echo


@click.command("check")
@click.argument("name", metavar="FILE.py:NAME")
@click.option("--set", "assignments", metavar="KEY=VALUE", multiple=True, help="A parameter, as in n=10. Repeatable.")
def check(name: str, assignments: tuple[str, ...]) -> None:
    """Check your own family or study against its contract.

    NAME is the family's class or the study's function in FILE.py. The name of a built-in family works too. Exits 1 if
    a check fails.
    """
    from sure_dist import checks
    from sure_dist.engine.jobs.settings import parse_assignment

    with redirect_stdout(sys.stderr):  # The user's code may print.
        report = checks.check(name, dict(map(parse_assignment, assignments)))
    echo(report)
    if not report.passed:
        raise click.exceptions.Exit(1)
