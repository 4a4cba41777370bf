"""``sure-dist report``."""

import click

from sure_dist.cli.summarize import end_with_status, quantity_option, where_option


@click.command()
@click.argument("store")
@click.option("--out", metavar="DIR", help="A folder for the report.  [default: NAME-report, beside NAME.zarr]")
@where_option
@quantity_option
def report(store: str, out: str | None, where: tuple[str, ...], quantities: tuple[str, ...]) -> None:
    """Write a page of figures and tables, with each figure as PDF and PNG."""
    from sure_dist.engine.isolation.processes import collect_seldom

    collect_seldom()

    from sure_dist.analysis.report import write_report

    page, now = write_report(store, out, where, quantities)
    click.echo(page)
    if now:
        end_with_status(now)
