"""``sure-dist estimate``: the corrected error of a family tuned on the user's own data."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import click

from sure_dist.cli.output import echo
from sure_dist.errors import InputError, SureDistError

_PLOT_FORMATS = (".png", ".pdf", ".svg")


def _separator(_context: click.Context, _option: click.Parameter, value: str | None) -> str | None:
    if value is None:
        return None
    value = {"tab": "\t", r"\t": "\t", "space": " "}.get(value.lower(), value)
    if len(value) != 1 or not value.isascii() or value in '"\r\n':
        raise click.BadParameter(f"{value!r} is not tab, space or one ASCII character other than a quote.")
    return value


@click.command()
@click.argument("data", type=click.Path(dir_okay=False, allow_dash=True, path_type=Path))
@click.option("--family", metavar="NAME", required=True, help='One from "sure-dist list", or your own file.py:Name.')
@click.option("--response", metavar="COLUMN", help="The column to fit. A file of one column needs none.")
@click.option("--predictors", metavar="A,B", multiple=True, help="The columns of the design, in order.")
@click.option("--ignore", metavar="A,B", multiple=True, help="Columns that are not predictors.")
@click.option("--factors", metavar="A,B", multiple=True, help="Predictors whose values are levels, even if numbers.")
@click.option(
    "--sigma",
    type=float,
    help="The standard deviation of the noise.  [default: estimated in a way that suits the family]",
)
@click.option("--se", metavar="COLUMN", help="In place of --sigma: the standard error of each row.")
@click.option(
    "--intercept/--no-intercept", default=True, help="Give a design an unpenalised intercept.  [default: yes]"
)
@click.option(
    "--standardize/--no-standardize",
    default=None,
    help="Scale the predictors.  [default: for ridge and nearest_neighbors]",
)
@click.option("--penalty", type=float, help="best_subset, hard_threshold: a variable's cost in σ².  [default: 2]")
@click.option("--size", type=int, help="best_subset: the number of predictors, in place of a penalty.")
@click.option("--model", "models", metavar="A,B", multiple=True, help="subsets: one candidate. Repeat it for each.")
@click.option(
    "--method",
    metavar="NAME",
    default="auto",
    help="The correction: stein, bootstrap or perturbation.  [default: the least biased for the family]",
)
@click.option("--draws", "--bootstrap-draws", default=1000, show_default=True, help="Bootstrap draws.")
@click.option("--seed", default=0, show_default=True, help="Seeds the bootstrap.")
@click.option("--header/--no-header", default=None, help="Whether the table starts with names.  [default: guessed]")
@click.option("--sep", metavar="S", callback=_separator, help="One character, tab or space.  [default: guessed]")
@click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark.  [default: guessed]")
@click.option(
    "--na", metavar="TEXT", multiple=True, help="Marks a missing value. Repeat it for each.  [default: NA, ?, ...]"
)
@click.option("--skip", metavar="N", type=click.IntRange(0), help="The lines above the table.  [default: guessed]")
@click.option("--encoding", metavar="E", help="Such as latin2.  [default: UTF-8, UTF-16 or Windows-1252]")
@click.option("--sheet", metavar="NAME", help="The sheet of a workbook that has several.")
@click.option("--plot", type=click.Path(dir_okay=False, path_type=Path), help="Draw the SURE curve: PNG, PDF or SVG.")
@click.option("--json", "as_json", is_flag=True, help='Print JSON, with the fit. Infinity is the string "Infinity".')
def estimate(data: Path, plot: Path | None, as_json: bool, **options: Any) -> None:
    """Tune a family on your own data, and correct its Cp or SURE for the tuning.

    DATA is CSV, TSV, a spreadsheet or .npy, or - for standard input. Families for regression, such as ridge, take every
    column but the response as a predictor. The others take the response as noisy means, and need --sigma or --se.

    \b
      sure-dist estimate data.csv --family best_subset --response y
      sure-dist estimate means.csv --family soft_threshold --sigma 1
    """
    from sure_dist.engine.isolation.processes import collect_seldom

    collect_seldom()
    from sure_dist import estimation
    from sure_dist.inputs.files import read_file, read_stream
    from sure_dist.inputs.tables import Options, read_table

    if plot is not None and plot.suffix.lower() not in _PLOT_FORMATS:
        raise InputError(f"--plot {plot} must end in one of {', '.join(_PLOT_FORMATS)}.")
    if plot is not None and not plot.parent.is_dir():
        raise InputError(f"--plot {plot}: the folder {plot.parent} does not exist.")
    source = "standard input" if str(data) == "-" else str(data)
    content = read_stream(source, sys.stdin.buffer) if str(data) == "-" else read_file(data)
    reading = {name: options.pop(name) for name in ("header", "sep", "decimal", "na", "skip", "encoding", "sheet")}
    table = read_table(source, content, Options(**reading, response=options["response"]))
    known = {column.name.casefold() for column in table.columns}
    options["predictors"] = _names(options["predictors"], known) if options["predictors"] else None
    options["ignore"] = _names(options["ignore"], known)
    options["factors"] = _names(options["factors"], known)
    options["models"] = [_names((model,), known) for model in options["models"]] or None

    try:
        with _users_code():
            result = estimation.estimate(table, **options)
    except InputError:
        _print_notes(table.notes)  # A wrong guess about the file may be the cause.
        raise
    echo(result.to_json() if as_json else str(result))
    _print_notes(result.notes)
    if plot is not None:
        try:
            with _users_code():
                result.plot().savefig(plot, dpi=150)
        except OSError as error:
            raise InputError(f"Cannot write {plot}: {error.strerror}.") from None


def _print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        echo(f"Note: {note}", err=True)


@contextmanager
def _users_code() -> Iterator[None]:
    """Keep what a user's family prints out of the results, and show where it fails."""
    from sure_dist.families.user.code import CodeFailure

    try:
        with redirect_stdout(sys.stderr):
            yield
    except CodeFailure as failure:
        raise SureDistError(f"Your family failed.\n{failure.traceback or failure.line}") from None


def _names(values: tuple[str, ...], known: set[str]) -> list[str]:
    """Split at commas, except in a value that is one column's whole name."""
    parts = (part for value in values for part in ([value] if value.casefold() in known else value.split(",")))
    return [part.strip() for part in parts if part.strip()]
