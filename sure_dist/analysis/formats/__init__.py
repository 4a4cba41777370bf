"""A summary as text, for readers, manuscripts and programs."""

from sure_dist.analysis.formats.layout import lay_out
from sure_dist.analysis.formats.markup import as_latex, as_markdown
from sure_dist.analysis.formats.plain import as_plain, as_table
from sure_dist.analysis.formats.records import as_csv, as_json
from sure_dist.analysis.results import Results
from sure_dist.analysis.summary import summarized
from sure_dist.errors import InputError
from sure_dist.inputs.names import choose

_LONG = {"table": as_table, "csv": as_csv, "json": as_json}
_WIDE = {"table": as_plain, "markdown": as_markdown, "latex": as_latex}


def table(results: Results, format: str = "table", *, across: str | None = None) -> str:
    """Results, a summary, a comparison or quantiles as text: a table, csv, json, markdown or latex.

    Markdown and LaTeX have "mean (se)" in each place, and so has the table if ``across`` is given. ``across`` is the
    axis whose values head the columns, or "quantity".
    """
    format = choose(format, _LONG | _WIDE, "format")
    if across is None and format in _LONG:
        return _LONG[format](summarized(results))
    if format not in _WIDE:
        raise InputError(f"{format} has a line for each cell and quantity. Use across with table, markdown or latex.")
    return _WIDE[format](lay_out(summarized(results), across))
