"""Tables for a terminal."""

import math
from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np
import xarray as xr

from sure_dist.analysis.caveats import CAVEATS, Footnotes
from sure_dist.analysis.formats.layout import Layout, comparison_text
from sure_dist.analysis.formats.lines import Lines
from sure_dist.analysis.results import is_numeric, printable, short_labels
from sure_dist.analysis.rounding import rounded_columns
from sure_dist.analysis.summary import estimate_name, present


def as_table(summary: xr.Dataset) -> str:
    """A line for each cell and quantity. Quantities that no cell has are left out, and so are empty columns."""
    lines = Lines(summary, present(summary) or list(map(str, summary.data_vars)))
    names = [estimate_name(summary), "se", "exact", "bound", "lower", "upper"]
    names = names[:2] + [name for name in names[2:] if not np.isnan(lines[name]).all()]
    estimates, errors, *others = rounded_columns(*(lines[name] for name in names))
    numbers = {
        "difference" if "versus" in summary.attrs else names[0]: [text or "n/a" for text in estimates],
        "se": errors,
        "sd": ["" if math.isnan(sd) else f"{sd:.3g}" for sd in lines["sd"].tolist()],
        "count": list(map(str, lines["count"].tolist())) if "count" in lines.statistics else [""] * len(lines),
        **dict(zip(names[2:], others, strict=True)),
    }
    footnotes = Footnotes(summary, lines[CAVEATS])
    marks = [letters and f"[{letters}]" for letters in footnotes.letters(lines[CAVEATS])]
    notes = [f"{mark} {note}".strip() for mark, note in zip(marks, lines.notes(), strict=True)]
    words = {"pairing": lines.pairing(), "note": notes}
    header = [*lines.axes, "quantity", *numbers, *words]
    columns = [*lines.labels(partial(short_labels, summary), lines.quantities), *numbers.values(), *words.values()]
    to_right = [*(is_numeric(summary, axis) for axis in lines.axes), False, *[True] * len(numbers), False, False]
    return _side_by_side(header, columns, to_right) + footer(comparison_text(lines), *footnotes.lines)


def as_plain(layout: Layout) -> str:
    caption = f"{layout.comparison} {layout.caption}".strip()
    return aligned(layout.header, layout.lines, layout.to_right) + footer(caption, *layout.footnotes.lines)


def aligned(header: Sequence[str], lines: Iterable[Sequence[str]], to_right: Sequence[bool]) -> str:
    """Columns as wide as they need, never cut or wrapped. Control characters in users' text are spelt out."""
    return _side_by_side(header, list(zip(*lines, strict=True)) or [()] * len(header), to_right)


def _side_by_side(header: Sequence[str], columns: Sequence[Sequence[str]], to_right: Sequence[bool]) -> str:
    kept, forms = [], []
    for head, column, right in zip(header, columns, to_right, strict=True):
        if any(column):
            texts = [printable(head), *(column if "".join(column).isprintable() else map(printable, column))]
            width = max(map(len, texts))
            texts.insert(1, "-" * width)
            kept.append(texts)
            forms.append(f"%{width if right else -width}s")
    return "\n".join([*map(str.rstrip, map("  ".join(forms).__mod__, zip(*kept, strict=True))), ""])


def footer(*lines: str) -> str:
    text = "\n".join(map(printable, filter(None, lines)))
    return f"\n{text}\n" if text else ""
