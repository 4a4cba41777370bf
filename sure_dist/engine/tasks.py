"""What a worker does: compute some spans for a while, and commit them as one block."""

import math
import threading
import time
import weakref
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from sure_dist.engine.isolation import ChildLostError, IsolatedSimulator
from sure_dist.engine.plan import Order, Work
from sure_dist.engine.simulator import Simulator
from sure_dist.engine.versions import mismatches, versions
from sure_dist.errors import InputError, SureDistError
from sure_dist.store.blocks import SEGMENT_LENGTH, BlockBuilder, Segment
from sure_dist.store.location import Location
from sure_dist.store.names import check_names
from sure_dist.store.secrets import without_secrets
from sure_dist.studies.base import Block, Failure

_MOST_BYTES = 2**25
_SLICE_SECONDS = 0.1
_TRACEBACKS = 3  # For each segment. Any other can be had again by replaying its replication.
_LOOK_AGAIN_SECONDS = 60


class Destination(NamedTuple):
    """A store, and a file that only the true store has. A folder of the same name on another machine does not."""

    url: str
    witness: str


@dataclass
class Outcome:
    """How far a task came with one order."""

    stop: int
    seconds_each: float = math.nan
    variables: list[str] = field(default_factory=list)
    failed: int = 0
    failure: Failure | None = None


class Receipt(NamedTuple):
    """An outcome for each order that was begun. ``content`` is the block, if the worker could not write it."""

    outcomes: list[Outcome]
    path: str
    content: bytes | None


class _Resources(threading.local):
    """What a worker's thread keeps between the tasks of one run."""

    simulator: Simulator | IsolatedSimulator | None = None
    location: Location | None = None
    look_again = 0.0


_resources: dict[int, _Resources] = {}


def compute_block(work: Work, destination: Destination, orders: list[Order], seconds: float) -> Receipt:
    """Work through ``orders``, but not for much longer than ``seconds`` or past a size that is easy to hold."""
    simulator, builder, outcomes = _simulator(work), BlockBuilder(work.identity), []
    deadline = time.monotonic() + 2 * seconds + 0.25

    for order in orders:
        simulator.prepare(order.parameters)
        theory = _known(vars(simulator.theory(order.parameters))) if order.span.start == 0 else {}
        outcome = Outcome(order.span.start)
        outcomes.append(outcome)
        for stop, block, seconds_each in slices(simulator, order, work):
            variables = list(block.values) if len(block.failures) < stop - outcome.stop else []
            if not outcome.variables:
                check_names(work.coordinates, variables)
            outcome.variables = same_variables(outcome.variables, variables, order.axis_values)
            segment = Segment(order.axis_values, outcome.stop, stop, variables, _runs(block.failures), theory)
            builder.add(segment, block.values)
            outcome.stop, outcome.seconds_each, theory = stop, seconds_each, {}
            outcome.failed += len(block.failures)
            if segment.failures and not outcome.failure:
                outcome.failure = Failure(*segment.failures[0][2:])
            if time.monotonic() > deadline or builder.size > _MOST_BYTES:
                return _commit(work, destination, builder, outcomes)
    return _commit(work, destination, builder, outcomes)


def recompute(work: Work, order: Order) -> dict[str, np.ndarray]:
    """The values of a short span, for comparison with stored ones."""
    simulator = _simulator(work)
    simulator.prepare(order.parameters)
    block = simulator.run(order.span.start, order.span.stop)
    return {} if block.failures else {name: np.asarray(values, float) for name, values in block.values.items()}


def sees(destination: Destination) -> bool:
    with suppress(SureDistError):
        return bool(Location(destination.url).read(destination.witness))
    return False


def same_variables(before: list[str], now: list[str], axis_values: Mapping[str, Any]) -> list[str]:
    """The names that a cell has. An empty list stands for replications that all failed."""
    if before and now and set(before) != set(now):
        raise InputError(
            f"The outputs changed between calls{f' at {dict(axis_values)}' if axis_values else ''}: first "
            f"{', '.join(before)}, then {', '.join(now)}. Return the same names every time, with NaN for no value."
        )
    return before or now


def _resources_of(work: Work) -> _Resources:
    """They last until the worker drops ``work``."""
    if id(work) not in _resources:
        weakref.finalize(work, _resources.pop, id(work), None)
    return _resources.setdefault(id(work), _Resources())


def _simulator(work: Work) -> Simulator | IsolatedSimulator:
    resources = _resources_of(work)
    if resources.simulator is None:
        if differences := mismatches(work.versions, versions()):
            raise InputError(f"A worker has {', '.join(differences)}. Install the same versions on every machine.")
        resources.simulator = IsolatedSimulator(work) if work.has_user_code else Simulator(work)
    return resources.simulator


def slices(simulator: Simulator | IsolatedSimulator, order: Order, work: Work) -> Iterator[tuple[int, Block, float]]:
    """Each slice's end, its values and the seconds that a replication took. Slices are sized by the one before."""
    _, start, end = order.span
    seconds_each, suspect_until, grain = order.seconds_each, 0, work.grain
    aim = min(_SLICE_SECONDS, (work.timeout or math.inf) / 4)
    most = SEGMENT_LENGTH if not work.has_user_code else max(1, start)  # Untried code may be far slower than guessed.
    while start < end:
        count = 1 if start < suspect_until else int(min(aim / seconds_each, most, SEGMENT_LENGTH))
        stop = min(end, max(start // grain + 1, (start + count) // grain) * grain)
        began = time.perf_counter()
        try:
            block = simulator.run(start, stop)
        except ChildLostError:
            suspect_until = stop
            continue
        seconds_each, most = max(time.perf_counter() - began, 1e-9) / (stop - start), 16 * max(most, stop - start)
        yield stop, block, seconds_each
        start = stop


def _known(theory: Mapping[str, Mapping[str, float]]) -> dict[str, dict[str, float]]:
    return {
        kind: {name: float(value) for name, value in values.items() if not math.isnan(value)}
        for kind, values in theory.items()
        if values
    }


def _runs(failures: Mapping[int, Failure]) -> list[list[Any]]:
    """[start, stop, message, traceback] for each stretch of replications that failed with one message."""
    runs: list[list[Any]] = []
    for number, failure in sorted(failures.items()):
        if runs and runs[-1][1:3] == [number, failure.message]:
            runs[-1][1] += 1
        else:
            runs.append([int(number), int(number) + 1, failure.message, failure.traceback * (len(runs) < _TRACEBACKS)])
    texts = without_secrets([text for run in runs for text in run[2:]])
    return [[*run[:2], texts[2 * i][:500], texts[2 * i + 1][-10_000:]] for i, run in enumerate(runs)]


def _commit(work: Work, destination: Destination, builder: BlockBuilder, outcomes: list[Outcome]) -> Receipt:
    """Write the block if this worker can. If not, the driver does, and reports whatever is wrong with the store."""
    resources, (path, parts) = _resources_of(work), builder.finish()
    if resources.location is None and time.monotonic() >= resources.look_again:
        resources.location = Location(destination.url) if sees(destination) else None
        resources.look_again = time.monotonic() + _LOOK_AGAIN_SECONDS
    if resources.location:
        with suppress(SureDistError):
            resources.location.write(path, *parts)
            return Receipt(outcomes, path, None)
        resources.location = None
    return Receipt(outcomes, path, b"".join(parts))
