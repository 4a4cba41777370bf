"""The short table at the end of a run."""

import xarray as xr

from sure_dist.analysis.formats.layout import QUANTITY, lay_out
from sure_dist.analysis.formats.plain import aligned, footer
from sure_dist.analysis.results import recorded
from sure_dist.analysis.summary import present

_ROWS = 24
_QUANTITIES = 4


def as_headline(summary: xr.Dataset) -> str:
    """A line for each of a few cells, with "mean (se)" for a few quantities."""
    names = present(summary)[:_QUANTITIES]
    if not names:
        return ""
    layout = lay_out(summary[names], QUANTITY, _ROWS)
    table = aligned([*layout.stubs, *(f"{name} (se)" for name in names)], layout.lines, layout.to_right)
    part = "" if len(layout.rows) == layout.all_rows else f"({len(layout.rows)} of {layout.all_rows:,} cells)\n"
    return table + part + footer(*layout.footnotes.lines)


def headline_quantities(results: xr.Dataset) -> list[str]:
    """Those that the study names, or else the first few, with some to spare in case they have no values."""
    names = list(map(str, results.data_vars))
    return [name for name in recorded(results, "headline", []) if name in names] or names[: 2 * _QUANTITIES]
