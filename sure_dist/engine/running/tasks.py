"""What a worker does: compute some spans for a while, and commit them as one block."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from sure_dist.engine.isolation.child import ChildLostError, IsolatedSimulator
from sure_dist.engine.isolation.simulator import Simulator, serial_blas
from sure_dist.engine.jobs.plan import Order, Work, batch_boundary
from sure_dist.engine.running.sizing import BLOCK_BYTES
from sure_dist.engine.running.worker_cache import CacheEntry, borrowed_entry
from sure_dist.errors import InputError, SureDistError
from sure_dist.numerics.clock import working_seconds
from sure_dist.store.blocks import SEGMENT_LENGTH, BlockBuilder, Failed, Origin, Segment
from sure_dist.store.location import Location
from sure_dist.store.names import check_names
from sure_dist.store.secrets import without_secrets
from sure_dist.studies.base import Block, Failure

_SLICE_SECONDS = 0.1
_SLICE_GROWTH = 16
_IMPORT_SECONDS = 1.0  # A first slice may spend this long on imports, which is not held against it.
_WARM_UP_SLICES, _WARM_UP_SECONDS = 2, 5.0
"""A cell's first slices may be far slower than the rest. A task runs over by up to this long to measure a later one."""
_TRACEBACKS = 3  # For each span. Any other can be had again by replaying its replication.
_MESSAGE_LENGTH, _TRACEBACK_LENGTH = 500, 10_000
_LOOK_AGAIN_SECONDS = 60  # For a store that this worker did not see.
_check_names = lru_cache(maxsize=16)(check_names)


class Destination(NamedTuple):
    """A store, and a file that only the true store has. A folder of the same name on another machine does not."""

    url: str
    marker: str
    inputs: Mapping[str, str | None] = {}
    """What the user's code has been found to read since the run began. Only the driver adds to a store's inputs."""


@dataclass
class Outcome:
    """How far a task came with one order."""

    stop: int
    set_up_seconds: float
    seconds_each: float = math.nan
    size: int = 0
    variables: list[str] = field(default_factory=list)
    failed: int = 0
    failure: Failure | None = None


class Receipt(NamedTuple):
    """An outcome for each order that was begun. ``content`` is the block, if the worker has not written it."""

    outcomes: list[Outcome]
    path: str
    content: bytes | None
    inputs: dict[str, str | None]
    """What the block rests on that was not known. The block may be written only once that has been accepted."""


class Recomputed(NamedTuple):
    """The values of an order's replications below ``stop``, with NaN for failures."""

    stop: int
    values: dict[str, np.ndarray]
    origin: Origin


def compute_block(work: Work, destination: Destination, orders: list[Order], seconds: float) -> Receipt | None:
    """Work through ``orders``, but not for much longer than ``seconds`` or past a size that is easy to hold.

    A task that is abandoned writes nothing, since its store may be another job's by now.
    """
    builder, outcomes = BlockBuilder(work.identity), []
    # BLAS is limited once here, which is quicker than for each of a thousand small cells.
    with borrowed_entry(work) as entry, nullcontext() if work.has_user_code else serial_blas():
        deadline = time.monotonic() + 2 * seconds + 0.25

        def must_stop(extra_seconds: float = 0) -> bool:
            return time.monotonic() > deadline + extra_seconds or builder.size > BLOCK_BYTES or entry.abandoned()

        for order in orders:
            outcomes.append(_carry_out(order, entry.simulator, work, builder, must_stop))
            if outcomes[-1].stop < order.span.stop or must_stop():
                break
        return None if entry.abandoned() else _commit(entry, work, destination, builder, outcomes)


def recompute(work: Work, order: Order, seconds: float) -> Recomputed:
    """As much of ``order`` as takes about ``seconds``, for comparison with the store."""
    (_, start, end), values, spent = order.span, {}, 0.0
    with borrowed_entry(work) as entry:
        entry.simulator.prepare(order.parameters)
        for number, (stop, block, seconds_each) in enumerate(slices(entry.simulator, order, work)):
            for name, part in block.values.items():
                if name not in values:
                    values[name] = np.full(end - order.span.start, np.nan)
                values[name][start - order.span.start : stop - order.span.start] = part
            if block.failures:
                if not block.values and not (failure := block.failures[min(block.failures)]).traceback:
                    raise SureDistError(
                        f"A stored replication could not be recomputed, so nothing is added. {failure.message}"
                    )
                for column in values.values():
                    column[np.array(list(block.failures)) - order.span.start] = np.nan
            taken, start = seconds_each * (stop - start), stop
            spent += taken if number or taken > _IMPORT_SECONDS else 0
            if spent > seconds:
                break
        done = {name: column[: start - order.span.start] for name, column in values.items()}
        return Recomputed(start, done, entry.simulator.origin())


def sees(destination: Destination) -> bool:
    """Whether this process can read the true store."""
    with suppress(SureDistError):
        return bool(Location(destination.url).read(destination.marker))
    return False


def same_variables(before: list[str], now: list[str], axis_values: Mapping[str, Any]) -> list[str]:
    """The names that a cell has. An empty list stands for replications that all failed."""
    if before and now and set(before) != set(now):
        raise InputError(
            f"The outputs changed between calls{f' at {dict(axis_values)}' if axis_values else ''}: first "
            f"{', '.join(before)}, then {', '.join(now)}. Return the same names every time, with NaN for no value."
        )
    return before or now


def _carry_out(
    order: Order,
    simulator: Simulator | IsolatedSimulator,
    work: Work,
    builder: BlockBuilder,
    must_stop: Callable[[float], bool],
) -> Outcome:
    """Add ``order`` to ``builder`` slice by slice, until it is done or the task must stop."""
    began, size = time.perf_counter(), builder.size
    simulator.prepare(order.parameters)
    theory = _known(vars(simulator.theory(order.parameters))) if order.span.start == 0 else {}
    outcome, tracebacks = Outcome(order.span.start, time.perf_counter() - began), _TRACEBACKS
    for number, (stop, block, seconds_each) in enumerate(slices(simulator, order, work)):
        variables = list(block.values) if len(block.failures) < stop - outcome.stop else []
        _check_names(work.coordinates, tuple(variables))
        if variables and not outcome.variables and work.must_draw and work.has_user_code:
            simulator.check_draws()
        outcome.variables = same_variables(outcome.variables, variables, order.axis_values)
        failures = _stretches(block.failures, tracebacks)
        builder.add(Segment(order.axis_values, outcome.stop, stop, variables, failures, theory), block.values)
        theory, tracebacks = {}, tracebacks - len(failures)
        outcome.stop, outcome.seconds_each, outcome.size = stop, seconds_each, builder.size - size
        outcome.failed += len(block.failures)
        if failures and not outcome.failure:
            outcome.failure = Failure(failures[0].message, failures[0].traceback)
        if must_stop(_WARM_UP_SECONDS if number < _WARM_UP_SLICES else 0):
            break
    return outcome


def slices(simulator: Simulator | IsolatedSimulator, order: Order, work: Work) -> Iterator[tuple[int, Block, float]]:
    """Each slice's end, its values and the seconds that a replication took. Slices are sized by the one before."""
    _, start, end = order.span
    seconds_each, suspect_until, grain = order.seconds_each, 0, order.grain
    aim = min(_SLICE_SECONDS, (work.timeout or math.inf) / 4)
    most = 1 if work.has_user_code else SEGMENT_LENGTH  # Users' code may be far slower than guessed.
    while start < end:
        count = 1 if start < suspect_until else int(min(aim / seconds_each, most, SEGMENT_LENGTH))
        stop = min(end, batch_boundary(start, count, grain))
        began = working_seconds()
        try:
            block = simulator.run(start, stop)
        except ChildLostError as loss:
            if (stop - 1) // grain > start // grain:  # Any of these batches may be at fault, so try each alone.
                suspect_until = stop
                continue
            whole = f" Its whole batch of {grain:,} replications fails with it." if grain > 1 else ""
            block = Block({}, dict.fromkeys(range(start, stop), Failure(f"{loss}{whole}")))
        seconds_each = max(working_seconds() - began, 1e-9) / (stop - start)
        most = _SLICE_GROWTH * max(most, stop - start)
        yield stop, block, seconds_each
        start = stop


def _known(theory: Mapping[str, Mapping[str, float]]) -> dict[str, dict[str, float]]:
    return {
        kind: {name: float(value) for name, value in values.items() if not math.isnan(value)}
        for kind, values in theory.items()
        if values
    }


def _stretches(failures: Mapping[int, Failure], tracebacks: int) -> list[Failed]:
    """Join neighbours that failed with one message, fit to be stored. The first ``tracebacks`` keep their traceback."""
    joined: list[Failed] = []
    for number, failure in sorted(failures.items()):
        if joined and (joined[-1].stop, joined[-1].message) == (number, failure.message):
            joined[-1] = joined[-1]._replace(stop=int(number) + 1)
        else:
            traceback = failure.traceback if len(joined) < tracebacks else ""
            joined.append(Failed(int(number), int(number) + 1, failure.message, traceback))
    messages = without_secrets([failed.message for failed in joined])
    traces = without_secrets([failed.traceback for failed in joined])
    return [
        Failed(failed.start, failed.stop, message[:_MESSAGE_LENGTH], trace[-_TRACEBACK_LENGTH:])
        for failed, message, trace in zip(joined, messages, traces, strict=True)
    ]


def _commit(
    entry: CacheEntry, work: Work, destination: Destination, builder: BlockBuilder, outcomes: list[Outcome]
) -> Receipt:
    """Write the block if this worker can. If not, the driver does, and reports whatever is wrong with the store.

    The store is looked for each time: while the driver was suspended, it may have been replaced by another job's.
    """
    origin, known = entry.simulator.origin(), work.files.inputs | dict(destination.inputs)
    path, parts = builder.finish(origin)
    if new := {name: found for name, found in origin.inputs.items() if known.get(name, "") not in (found, None)}:
        return Receipt(outcomes, path, b"".join(parts), new)
    if time.monotonic() >= entry.look_again:
        with suppress(SureDistError):
            if sees(destination):
                Location(destination.url).write(path, *parts)
                return Receipt(outcomes, path, None, {})
        entry.look_again = time.monotonic() + _LOOK_AGAIN_SECONDS
    return Receipt(outcomes, path, b"".join(parts), {})
