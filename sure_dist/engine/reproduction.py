"""Before adding to a store, check that this software still gives the numbers in it."""

from collections.abc import Callable

import numpy as np

from sure_dist.engine.cluster import Cluster
from sure_dist.engine.goal import Goal
from sure_dist.engine.plan import Order
from sure_dist.engine.stored import files_of, stored_order
from sure_dist.engine.tasks import recompute
from sure_dist.errors import InputError, SureDistError
from sure_dist.store.journal import Journal
from sure_dist.store.names import value_key

_MOST_CELLS = 24


def check_reproduction(goal: Goal, cluster: Cluster, meanwhile: Callable[[], None]) -> None:
    """Recompute one stored replication in each of a few cells, on the workers, and compare bit for bit."""
    journal, waiting = goal.journal, 0
    for cell in _varied_cells(journal):
        gaps = journal.missing(cell, journal.grid.wanted[cell])
        number = gaps[0][1] if gaps and gaps[0][0] == 0 else 0  # The first replication that has values.
        # The store may have cells that this job lacks. They serve too, unless they need a file that it lacks.
        if number < journal.grid.wanted[cell] and files_of(journal, cell).keys() <= goal.request.files.keys():
            order = stored_order(journal, cell, number, goal.plan.parameter_names.__contains__)
            cluster.submit(recompute, order, tag=(cell, order))
            waiting += 1
    while waiting:
        meanwhile()
        if finished := cluster.next_result(0.25):
            (cell, order), now = finished
            if now is None:
                raise SureDistError(f"Workers keep dying on the cell {order.axis_values}. Give them more memory.")
            _compare(goal, order, journal.read([cell], order.span.start, order.span.stop).variables, now)
            waiting -= 1


def _compare(goal: Goal, order: Order, stored: dict[str, np.ndarray], now: dict[str, np.ndarray]) -> None:
    for name in sorted(stored.keys() | now.keys()):
        old, new = (np.ravel(values.get(name, np.nan))[0] for values in (stored, now))
        if not np.array_equal(old, new, equal_nan=True):
            raise InputError(
                f"This software no longer reproduces {goal.journal.location}: replication {order.span.start} of "
                f"{order.axis_values or 'its cell'} has {name} = {old} there and {new} here. {_cure(goal)}"
            )


def _varied_cells(journal: Journal) -> list[int]:
    """Stored cells that between them have many of the axis values: all the families first, then sizes."""
    chosen: dict[int, None] = {}
    seen: set[tuple[str, str]] = set()
    cells = {cell: journal.grid.cell(cell) for cell in sorted(journal.entries) if journal.variables_of(cell)}
    for kinds in (str, object):
        for cell, values in cells.items():
            pairs = {(name, value_key(value)) for name, value in values.items() if isinstance(value, kinds)}
            if not chosen or not pairs <= seen:
                chosen[cell] = None
                seen |= pairs
    return list(chosen)[:_MOST_CELLS]


def _cure(goal: Goal) -> str:
    made_with = next(iter(goal.journal.requests.found.values()), goal.request).versions
    changed = [f"{name} {old}" for name, old in made_with.items() if goal.request.versions.get(name) != old]
    if changed:
        return f"It was made with {', '.join(changed)}: use those, or choose a new store with --out."
    if goal.plan.work.has_user_code:
        return "Your code must take all of its randomness from rng, and nothing from outside its file."
    return "It may have been made on another kind of processor. Choose a new store with --out."
