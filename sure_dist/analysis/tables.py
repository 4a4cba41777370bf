"""A summary as text: a table to read, and CSV or JSON at full precision."""

import csv
import io
import itertools
import json
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from sure_dist.analysis.results import axes_of, label_text, recorded
from sure_dist.analysis.rounding import rounded
from sure_dist.analysis.summary import COUNTS

_FIRST_COLUMNS = ("mean", "se", "count", "failed", "exact")
_HEADLINE_ROWS = 24
_HEADLINE_QUANTITIES = 4


class Row(NamedTuple):
    labels: tuple[Any, ...]
    quantity: str
    statistics: dict[str, Any]


def rows(summary: xr.Dataset) -> Iterator[Row]:
    """One for each quantity of each cell that the job has."""
    axes, statistics = axes_of(summary), summary["statistic"].values.tolist()
    tables = {str(name): summary[name].values.reshape(-1, len(statistics)) for name in summary.data_vars}
    for number, labels in enumerate(itertools.product(*(summary[axis].values.tolist() for axis in axes))):
        for quantity, table in tables.items():
            values = dict(zip(statistics, table[number].tolist(), strict=True))
            values |= {name: int(values[name]) for name in COUNTS}
            if any(values[name] for name in COUNTS):
                yield Row(labels, quantity, values)


def as_csv(summary: xr.Dataset) -> str:
    """NaN is an empty field."""
    axes, statistics = _columns(summary)
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(map(_field, [*axes, "quantity", *statistics]))
    for row in rows(summary):
        writer.writerow(map(_field, [*row.labels, row.quantity, *(row.statistics[name] for name in statistics)]))
    return out.getvalue()


def as_json(summary: xr.Dataset) -> str:
    """A list with an object for each line of the CSV. JSON has no NaN or infinity: they are null, "inf" and "-inf"."""
    axes, statistics = _columns(summary)
    records = (
        dict(zip(axes, row.labels, strict=True))
        | {"quantity": row.quantity}
        | {name: _json_number(row.statistics[name]) for name in statistics}
        for row in rows(summary)
    )
    return "[\n" + ",\n".join(json.dumps(record, ensure_ascii=False, allow_nan=False) for record in records) + "\n]\n"


def as_table(summary: xr.Dataset) -> str:
    """A line for each cell and quantity. Quantities that no cell has are left out, and so are empty columns."""
    axes, found = axes_of(summary), list(rows(summary))
    present = {row.quantity for row in found if row.statistics["count"]} or set(map(str, summary.data_vars))
    lines = []
    for labels, quantity, values in found:
        if quantity in present:
            mean, se, exact, bound = rounded(*(values[name] for name in ("mean", "se", "exact", "bound")))
            sd = "" if math.isnan(values["sd"]) else f"{values['sd']:.3g}"
            numbers = [mean or "n/a", se, sd, str(values["count"]), exact, bound]
            lines.append([*map(label_text, labels), quantity, *numbers, note(values)])
    header = [*axes, "quantity", "mean", "se", "sd", "count", "exact", "bound", "note"]
    return aligned(header, lines, [*_is_numeric(summary), False, *[True] * 6, False])


def as_headline(summary: xr.Dataset) -> str:
    """The short table at the end of a run: a line for each of a few cells, with "mean (se)" for a few quantities."""
    names = [str(name) for name in summary.data_vars if summary[name].sel(statistic="count").any()]
    names = names[:_HEADLINE_QUANTITIES]
    lines = []
    for labels, group in itertools.groupby(rows(summary[names]) if names else (), key=lambda row: row.labels):
        lines.append([*map(label_text, labels), *(mean_and_se(row.statistics) for row in group)])
    shown = np.unique(np.linspace(0, len(lines) - 1, min(len(lines), _HEADLINE_ROWS)).round().astype(int))
    header = [*axes_of(summary), *(f"{name} (se)" for name in names)]
    table = aligned(header, [lines[i] for i in shown], [*_is_numeric(summary), *[True] * len(names)])
    return table + f"({len(shown)} of {len(lines):,} cells)\n" * (len(shown) < len(lines))


def headline_quantities(results: xr.Dataset) -> list[str]:
    return recorded(results, "headline", []) or list(map(str, results.data_vars))[: 2 * _HEADLINE_QUANTITIES]


def mean_and_se(values: dict[str, Any]) -> str:
    mean, se = rounded(values["mean"], values["se"])
    return f"{mean} ({se})" if se else mean or "n/a"


def note(values: dict[str, Any]) -> str:
    """What a reader must know of the replications that are not plainly in the mean."""
    parts = []
    if values["infinite"]:
        rest = f", mean of the rest {values['finite_mean']:.3g}" * (values["count"] > values["infinite"])
        parts.append(f"{values['infinite']} infinite{rest}")
    if values["undefined"]:
        parts.append(f"{values['undefined']} undefined" if values["count"] else "not defined here")
    parts += [f"{values[name]} {name}" for name in ("failed", "pending") if values[name]]
    return "; ".join(parts)


def aligned(header: Sequence[str], lines: Sequence[Sequence[str]], right: Sequence[bool]) -> str:
    """Columns as wide as they need, never cut or wrapped. Control characters in users' text are escaped."""
    columns = []
    for column, to_right in zip(zip(header, *lines, strict=True), right, strict=True):
        if any(column[1:]):
            texts = [text if text.isprintable() else repr(text)[1:-1] for text in column]
            width = max(map(len, texts))
            texts.insert(1, "-" * width)
            columns.append([text.rjust(width) if to_right else text.ljust(width) for text in texts])
    return "".join("  ".join(line).rstrip() + "\n" for line in zip(*columns, strict=True))


def _is_numeric(summary: xr.Dataset) -> list[bool]:
    return [summary[axis].dtype.kind in "if" for axis in axes_of(summary)]


def _columns(summary: xr.Dataset) -> tuple[list[str], list[str]]:
    """The names of the axes and of the statistics. An axis named like another column becomes ``sweep.NAME``."""
    statistics = list(dict.fromkeys([*_FIRST_COLUMNS, *summary["statistic"].values.tolist()]))
    return [f"sweep.{axis}" if axis in (*statistics, "quantity") else axis for axis in axes_of(summary)], statistics


def _field(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    if isinstance(value, str):
        return "'" + value if value.startswith(("=", "+", "-", "@", "\t", "\r")) else value
    if isinstance(value, bool):
        return label_text(value)
    return "" if math.isnan(value) else value


def _json_number(value: float) -> float | str | None:
    return value if math.isfinite(value) else None if math.isnan(value) else str(value)
