"""CSV and JSON at full precision, with a record for each cell and quantity."""

import json
import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import xarray as xr

from sure_dist.analysis.caveats import CAVEATS, Footnotes
from sure_dist.analysis.formats.lines import Lines
from sure_dist.analysis.results import label_text
from sure_dist.analysis.summary import estimate_name
from sure_dist.analysis.wording import without_escapes
from sure_dist.numerics.strict_json import json_number


def as_csv(summary: xr.Dataset) -> str:
    """NaN is an empty field."""
    names, columns = _columns(summary, _field)
    return "\n".join([",".join(map(_field, names)), *map(",".join, zip(*columns, strict=True)), ""])


def as_json(summary: xr.Dataset) -> str:
    """A list with an object for each line of the CSV. NaN is null, and infinity "Infinity" or "-Infinity"."""
    names, columns = _columns(summary, _json)
    record = "{" + ", ".join(f"{_json(name).replace('%', '%%')}: %s" for name in names) + "}"
    return "[\n" + ",\n".join(record % line for line in zip(*columns, strict=True)) + "\n]\n"


def _columns(summary: xr.Dataset, text: Callable[[Any], str]) -> tuple[list[str], list[list[str]]]:
    """The names and the texts of the columns. An axis named like another column becomes ``sweep.NAME``."""
    lines = Lines(summary, list(map(str, summary.data_vars)))
    first = [name for name in (estimate_name(summary), "se", "count", "failed", "exact") if name in lines.statistics]
    statistics = {name: lines[name] for name in (*first, *lines.statistics)}
    if "paired" in statistics:
        statistics["paired"] = statistics["paired"] == 1
    values = {name: _texts(column, text) for name, column in statistics.items()}
    if CAVEATS in values:
        values[CAVEATS] = list(map(cache(text), Footnotes(summary, lines[CAVEATS]).names(lines[CAVEATS])))
    if "versus" in summary.attrs:
        values["versus"] = [text(summary.attrs["versus"].replace(" = ", "=", 1))] * len(lines)
    labels = lines.labels(
        lambda axis: list(map(text, summary[axis].values.tolist())), list(map(text, lines.quantities))
    )
    axes = [f"sweep.{axis}" if axis in (*values, "quantity") else axis for axis in lines.axes]
    return [*axes, "quantity", *values], [*labels, *values.values()]


def _texts(column: np.ndarray, text: Callable[[Any], str]) -> list[str]:
    """Most columns have few distinct values, and each is written once."""
    distinct, positions = np.unique(column, return_inverse=True)
    texts = np.array(list(map(repr if column.dtype.kind == "f" else text, distinct.tolist())), dtype=object)
    special = ~np.isfinite(distinct)
    texts[special] = list(map(text, distinct[special].tolist()))
    return texts[positions].tolist()


def _field(value: Any) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe. Quoting follows RFC 4180."""
    if isinstance(value, float):
        return "" if math.isnan(value) else repr(value)
    if not isinstance(value, str):
        return label_text(value)
    value = without_escapes(value)
    if value.lstrip().startswith(("=", "+", "-", "@")) or value.startswith(("\t", "\r")):
        value = "'" + value
    return '"' + value.replace('"', '""') + '"' if set(value) & set(',;"\t\r\n') else value


def _json(value: Any) -> str:
    if isinstance(value, float) and isinstance(value := json_number(value), float):
        return repr(value)  # As json.dumps would, in a fraction of its time.
    return without_escapes(json.dumps(value, ensure_ascii=False))
