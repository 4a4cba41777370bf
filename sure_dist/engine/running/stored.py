"""A stored cell as something that can be computed again."""

from collections.abc import Callable
from typing import Any

from sure_dist.engine.jobs.plan import Order, Span
from sure_dist.store.journal import Journal
from sure_dist.store.requests import files_named


def stored_order(journal: Journal, cell: int, start: int, stop: int, is_parameter: Callable[[str], Any]) -> Order:
    """``is_parameter`` tells the study's parameters from keys that only formulas use."""
    request, axis_values = journal.grid.latest, journal.grid.cell(cell)
    values = request.fixed | axis_values | {name: journal.grid.by_cell[name][cell] for name in request.formulas}
    parameters = {name: value for name, value in values.items() if is_parameter(name)}
    return Order(Span(0, start, stop), axis_values, parameters, seconds_each=1.0)


def files_of(journal: Journal, cell: int) -> dict[str, str]:
    """The fingerprint, by name, of the input files that ``cell`` needs."""
    request = journal.grid.latest
    named = files_named([request.study, *request.fixed.values(), *journal.grid.cell(cell).values()])
    return {name: sha for name, sha in journal.requests.files.items() if name in named}
