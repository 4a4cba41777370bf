"""``sure-dist summarize``."""

from typing import TYPE_CHECKING

import click

from sure_dist.cli.output import echo
from sure_dist.errors import InputError

if TYPE_CHECKING:
    from sure_dist.store.status import Status

_FORMATS = click.Choice(["table", "csv", "json", "markdown", "latex"], case_sensitive=False)

where_option = click.option(
    "--where", metavar="AXIS=V", multiple=True, help="Show only the cells with this value. Repeatable."
)
quantity_option = click.option(
    "--quantity", "quantities", metavar="Q", multiple=True, help="Show only this quantity. Repeatable."
)


@click.command()
@click.argument("store")
@click.option("--format", "form", type=_FORMATS, default="table", show_default=True)
@quantity_option
@where_option
@click.option("--across", metavar="AXIS", help='Give "mean (se)" with this axis, or quantity, across the top.')
@click.option("--versus", metavar="AXIS=V", multiple=True, help="Give every other value's difference from this one.")
@click.option(
    "--quantile", "levels", metavar="P", type=float, multiple=True, help="Give this quantile, not the mean. Repeatable."
)
def summarize(
    store: str,
    form: str,
    quantities: tuple[str, ...],
    where: tuple[str, ...],
    across: str | None,
    versus: tuple[str, ...],
    levels: tuple[float, ...],
) -> None:
    """Print means, differences or quantiles with their standard errors."""
    from sure_dist.engine.isolation.processes import collect_seldom

    if versus and levels:
        raise InputError("--versus compares means, so it cannot go with --quantile. Give one of them.")
    collect_seldom()

    from sure_dist.analysis import comparison, quantiles, summary
    from sure_dist.analysis.formats import table
    from sure_dist.analysis.results import locate, select
    from sure_dist.store.dataset import journal_dataset
    from sure_dist.store.journal import Journal
    from sure_dist.store.location import Location
    from sure_dist.store.status import store_status

    journal = Journal(Location(store))
    results = journal_dataset(journal)
    narrowed = {locate(results, condition)[0] for condition in where}
    kept = [condition for condition in versus if locate(results, condition)[0] in narrowed]
    results = select(results, [*where, *kept], quantities)
    if versus:
        found = comparison.compare(results, versus)
    else:
        found = quantiles.quantiles(results, levels) if levels else summary.summarize(results)
    summary.require_cells(found)
    click.echo(table(found, form, across=across), nl=False)
    there = summary.present(found)
    if quantities and (absent := [str(name) for name in found if name not in there]):
        echo(f"Note: no line has a value of {', '.join(absent)}.", err=True)
    end_with_status(store_status(journal))


def end_with_status(now: "Status") -> None:
    """Say so if the store is not complete, and exit 1 if it is damaged."""
    from sure_dist.cli.status import status_lines

    if now.state != "complete" or now.imprecise_cells:
        echo("\n".join(status_lines(now)), err=True)
    if now.state == "damaged":
        raise click.exceptions.Exit(1)
