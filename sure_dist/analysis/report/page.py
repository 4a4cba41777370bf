"""The report's page."""

import base64
import json
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

import jinja2
import numpy as np
import xarray as xr

from sure_dist.analysis.caveats import findings
from sure_dist.analysis.formats.layout import QUANTITY, Layout, lay_out
from sure_dist.analysis.report.pictures import Picture
from sure_dist.analysis.results import axes_of, printable, recorded, short_labels, store_cells
from sure_dist.analysis.summary import present, statistic
from sure_dist.analysis.tables import headline_quantities
from sure_dist.analysis.wording import cap_lines
from sure_dist.store.status import Status

_ROWS = 100  # The most in one table.
_HEADLINE = 6  # The most quantities in the first table.
_LISTED = 14  # The most values of an axis that are listed.


def page(
    title: str,
    summary: xr.Dataset,
    tuning: xr.Dataset | None,
    pictures: Mapping[str, Picture],
    status: Status | None,
    where: list[str],
) -> str:
    """``pictures`` is keyed by the stem of their files. Only a store has a ``status``."""
    there = present(summary)
    headline = [name for name in headline_quantities(summary) if name in there][:_HEADLINE]
    tables: dict[str, Layout] = {name: lay_out(summary[[name]], most_rows=_ROWS) for name in there}
    if tuning and "tuning" in tables:
        tables["tuning"] = lay_out(tuning, most_rows=_ROWS)
    capped = int(np.isin(store_cells(summary), recorded(summary, "imprecise_cells", [])).sum())
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters |= {"base64": lambda content: base64.b64encode(content).decode(), "count": "{:,}".format}
    environment.filters |= {"printable": printable, "number": lambda text: text.replace("inf", "∞").replace("-", "−")}
    return environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8")).render(
        title=title,
        attributes=summary.attrs,
        counts=_counts(summary),
        status=status,
        where=where,
        failures=status.failures if status else recorded(summary, "failures", {}),
        warnings=[*cap_lines(capped), *findings(summary)],
        axes={axis: _listed(short_labels(summary, axis)) for axis in axes_of(summary)},
        fixed={
            name: _value(value)
            for name, value in recorded(summary, "fixed_parameters", {}).items()
            if value is not None
        },
        job=_job_lines(recorded(summary, "job", {})),
        versions=recorded(summary, "versions", {}),
        inputs=recorded(summary, "files", {}),
        pictures=pictures,
        undrawn=len(there) > len(pictures),
        headline=lay_out(summary[headline], QUANTITY, _ROWS) if headline else None,
        tables=tables,
        descriptions={name: summary[name].attrs.get("description", "") for name in there},
    )


def _counts(summary: xr.Dataset) -> dict[str, int]:
    """Of cells and replications. Every quantity tells the same."""
    if not summary.data_vars:
        return dict.fromkeys(("cells", "done", "failed", "pending"), 0)
    count, undefined, failed, pending = (
        statistic(summary, str(next(iter(summary))), name) for name in ("count", "undefined", "failed", "pending")
    )
    found = {
        "cells": count + undefined + failed + pending > 0,
        "done": count + undefined,
        "failed": failed,
        "pending": pending,
    }
    return {name: int(values.sum()) for name, values in found.items()}


def _listed(labels: list[str]) -> str:
    if len(labels) <= _LISTED:
        return ", ".join(labels)
    return f"{', '.join(labels[: _LISTED - 2])}, …, {labels[-1]} ({len(labels):,} values)"


def _job_lines(job: dict[str, Any]) -> str:
    """The latest job that the store was given, as TOML."""
    tables = [
        ("", {key: value for key, value in job.items() if key not in ("sweep", "exclude") and value not in ([], {})})
    ]
    tables += [("\n[sweep]\n", job["sweep"])] if job.get("sweep") else []
    tables += [("\n[[exclude]]\n", table) for table in job.get("exclude") or ()]
    return "".join(head + "".join(f"{pair}\n" for pair in _pairs(table)) for head, table in tables)


def _pairs(table: dict[str, Any]) -> list[str]:
    given = {key: value for key, value in table.items() if value is not None}
    return [f"{key if key.isidentifier() and key.isascii() else _value(key)} = {_value(v)}" for key, v in given.items()]


def _value(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(_pairs(value))} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value))}]"
    return repr(value) if isinstance(value, float) else json.dumps(value, ensure_ascii=False)
