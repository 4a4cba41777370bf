"""Before adding to a store, check that this software still gives the numbers in it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sure_dist.engine.jobs.plan import Order, varied
from sure_dist.engine.running.agreement import Values, disagreements, flips_allowed, on_other_processor, tolerance_for
from sure_dist.engine.running.cluster import Cluster
from sure_dist.engine.running.inputs import accept_inputs, refuse_new_inputs
from sure_dist.engine.running.stopping import Goal
from sure_dist.engine.running.stored import files_of, stored_order
from sure_dist.engine.running.tasks import Recomputed, recompute
from sure_dist.errors import InputError, SureDistError
from sure_dist.store.blocks import Origin

_SECONDS = 1.0
_MOST_CELLS = 24
_MOST_REPLICATIONS = 2**16  # Of one cell.


class Comparison(NamedTuple):
    """Of some replications of one cell."""

    replications: int
    differing: int
    example: str
    rounds_differently: bool
    origin: Origin


def check_reproduction(goal: Goal, cluster: Cluster, meanwhile: Callable[[], None]) -> None:
    """Recompute a second's worth of stored replications, in several cells and on the workers."""
    orders, files = _orders(goal), goal.plan.work.files
    for cell, order in orders.items():
        cluster.submit(recompute, order, _SECONDS / len(orders), tag=cell)
    comparisons, known, ours = [], dict(files.inputs), set(goal.cells)
    while orders:
        meanwhile()
        if finished := cluster.next_result(0.25):
            cell, now = finished
            order = orders.pop(cell)
            if now is None:
                raise SureDistError(f"Workers keep dying on the cell {order.axis_values}. Give them more memory.")
            first_seen = {name: found for name, found in now.origin.inputs.items() if name not in files.inputs}
            refuse_new_inputs(files, goal.journal, first_seen)
            accept_inputs(files, known, now.origin.inputs)
            if now.values or cell in ours:  # A cell of an earlier job may need a file that is gone.
                comparisons.append(_compare(goal, cell, order, now))
    if worst := _beyond_rounding(comparisons):
        raise InputError(
            f"This software no longer reproduces {goal.journal.location}: {worst.example} ({worst.differing:,} of the "
            f"{worst.replications:,} tried there differ). {_cure(goal, worst.origin)}"
        )


def _orders(goal: Goal) -> dict[int, Order]:
    """By cell of the store, its first unbroken run of values. Cells that this job lacks serve too, if they can."""
    journal = goal.journal
    cells = [cell for cell in sorted(journal.entries) if journal.variables_of(cell)]
    grains, orders = dict(zip(goal.cells, goal.plan.grains, strict=True)), {}
    for cell in (cells[at] for at in varied(list(map(journal.grid.cell, cells)), _MOST_CELLS)):
        wanted = int(journal.grid.wanted[cell])
        gaps = [*journal.missing(cell, wanted), (wanted, wanted)]
        start = gaps.pop(0)[1] if gaps[0][0] == 0 else 0
        if start < wanted and files_of(journal, cell).keys() <= goal.request.files.keys():
            stop = min(gaps[0][0], start + _MOST_REPLICATIONS)
            order = stored_order(journal, cell, start, stop, goal.plan.parameter_names.__contains__)
            orders[cell] = order._replace(grain=grains.get(cell, 1))
    return orders


def _compare(goal: Goal, cell: int, order: Order, now: Recomputed) -> Comparison:
    start = order.span.start
    stored: Values = {name: row[0] for name, row in goal.journal.read([cell], start, now.stop).variables.items()}
    other_processor = on_other_processor(goal.journal, now.origin)
    wrong = disagreements(stored, now.values, tolerance_for(goal.plan.work, other_processor))
    differing, example = np.any(list(wrong.values()), axis=0), ""
    if differing.any():
        at = int(differing.argmax())
        name = next(name for name in wrong if wrong[name][at])
        old, new = (values[name][at] if name in values else np.nan for values in (stored, now.values))
        where = order.axis_values or "its cell"
        example = f"replication {start + at} of {where} has {name} = {old} there and {new} here"
    other_bits = any(
        not np.array_equal(stored[name][~differing], now.values[name][~differing], equal_nan=True)
        for name in stored.keys() & now.values.keys()
    )
    return Comparison(now.stop - start, int(differing.sum()), example, other_bits or other_processor, now.origin)


def _beyond_rounding(comparisons: list[Comparison]) -> Comparison | None:
    """The worst cell, unless ties explain all. They explain nothing where there is no sign of other rounding."""
    worst = max(comparisons, key=lambda each: each.differing / each.replications, default=None)
    if worst is None or not worst.differing:
        return None
    only_ties = (
        any(each.rounds_differently for each in comparisons)
        and all(each.differing <= max(flips_allowed(each.replications), each.replications > 10) for each in comparisons)
        and sum(each.differing for each in comparisons) <= flips_allowed(sum(each.replications for each in comparisons))
    )
    return None if only_ties else worst


def _cure(goal: Goal, origin: Origin) -> str:
    journal, now = goal.journal, goal.request.versions | origin.libraries
    made_with = [next(iter(journal.requests.found.values()), goal.request).versions]
    made_with += [each.libraries for each in journal.origins]
    changed = {f"{name} {old}" for versions in made_with for name, old in versions.items() if now.get(name, old) != old}
    if changed:
        return f"It was made with {', '.join(sorted(changed))}: use those, or choose a new store with --out."
    if others := {each.processor for each in journal.origins} - {origin.processor, ""}:
        return f"It was made on {' and '.join(sorted(others))}: use that processor, or choose a new store with --out."
    if goal.plan.work.has_user_code:
        return (
            "Your code must take all of its randomness from rng. If something that it reads has changed, choose a new "
            "store with --out."
        )
    return "Choose a new store with --out."
