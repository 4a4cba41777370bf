"""``sure-dist summarize``."""

import click


@click.command()
@click.argument("store")
@click.option("--format", "form", type=click.Choice(["table", "csv", "json"], case_sensitive=False), default="table")
@click.option("--quantity", "quantities", metavar="Q", multiple=True, help="Show only this quantity. Repeatable.")
@click.option("--where", metavar="AXIS=V", multiple=True, help="Show only the cells with this value. Repeatable.")
def summarize(store: str, form: str, quantities: tuple[str, ...], where: tuple[str, ...]) -> None:
    """Print means and standard errors, beside exact values where theory has them."""
    from sure_dist.analysis import summary, tables
    from sure_dist.analysis.results import select
    from sure_dist.cli.status import status_lines
    from sure_dist.store.dataset import journal_dataset
    from sure_dist.store.journal import Journal
    from sure_dist.store.location import Location
    from sure_dist.store.status import store_status

    journal = Journal(Location(store))
    found = summary.summarize(select(journal_dataset(journal), where, quantities))
    click.echo({"table": tables.as_table, "csv": tables.as_csv, "json": tables.as_json}[form](found), nl=False)
    now = store_status(journal)
    if now.state != "complete" or now.imprecise_cells:
        click.echo("\n".join(status_lines(now)), err=True)
    if now.state == "damaged":
        raise click.exceptions.Exit(1)
