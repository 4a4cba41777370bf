"""Fill a store: hand out tasks until nothing is missing, then rebuild the arrays.

The driver keeps nothing that matters. Whenever it dies, the next one finds what is left by listing the journal.
"""

import queue
import time
import uuid
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

from sure_dist.engine.goal import Goal
from sure_dist.engine.heartbeat import Heartbeat, StoppedError
from sure_dist.engine.plan import Span
from sure_dist.engine.progress import Progress
from sure_dist.engine.sizing import Backlog
from sure_dist.engine.tasks import Destination, Outcome, Receipt, compute_block, same_variables
from sure_dist.errors import SureDistError
from sure_dist.store.arrays import write_arrays
from sure_dist.store.location import StorageError
from sure_dist.store.names import check_names
from sure_dist.store.runs import Run
from sure_dist.store.secrets import without_secrets

if TYPE_CHECKING:
    from sure_dist.engine.cluster import Cluster

Result = TypeVar("Result")

_OUTAGE_SECONDS = 600
"""How long to wait for an object store that has gone away."""
_QUICK_VALUES = 5 * 10**7
"""After an early stop, the arrays are rebuilt only if there is no more than this to write."""
_MOST_KILLS = 3


class Driver:
    """``cluster`` may be None if the store already holds every replication."""

    def __init__(self, goal: Goal, run: Run, cluster: "Cluster | None", progress: Progress) -> None:
        self.goal, self.plan, self.journal = goal, goal.plan, goal.journal
        self.cluster, self.progress = cluster, progress
        self.heartbeat = Heartbeat(run, self.journal.location)
        self._destination = Destination(self.journal.location.url, run.path)
        self._backlog = Backlog(self.plan)
        self._running: dict[Any, list[Span]] = {}
        self._finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._variables: dict[int, list[str]] = {}
        self._names: dict[str, None] = {}
        self._kills: Counter[int] = Counter()
        self._probed: Counter[int] = Counter()
        self._started = time.monotonic()

    def run(self) -> None:
        self.heartbeat.start()
        try:
            self._fill()
        except BaseException as error:
            self._wind_up(error)
            raise
        self.heartbeat.end("finished")

    def _fill(self) -> None:
        self._patiently(self.journal.repair)
        more = True
        while more:
            self._patiently(lambda: self.journal.ask_for(self.goal.request))
            if spans := self.goal.missing():
                self._compute(spans)
            more = self._patiently(self.goal.advance)
        self._patiently(lambda: self.journal.ask_for(self.goal.request))
        if self.cluster:
            self.cluster.release([])
        self._patiently(self._write_arrays)
        done, failed, total, _ = self.journal.tally(self.goal.request.wanted, self.goal.cells)
        if done + failed < total or self.journal.damaged:
            raise SureDistError(f"Files in {self.journal.location} were damaged during the run. Submit the job again.")

    def _wind_up(self, error: BaseException) -> None:
        if self.cluster:
            self.cluster.release(list(self._running))
        cancelled = isinstance(error, KeyboardInterrupt | StoppedError)
        message = "Stopped. Submit the job again to resume." if cancelled else without_secrets([str(error)])[0]
        try:
            if not isinstance(error, StorageError):
                with suppress(SureDistError):
                    self.journal.refresh()
                    if sum(s.size for h in self.journal.headers.values() for s in h.segments) <= 8 * _QUICK_VALUES:
                        self._write_arrays()
        finally:
            self.heartbeat.end("cancelled" if cancelled else "failed", message)

    def _write_arrays(self) -> None:
        self.heartbeat.look()
        if self.heartbeat.replaced:
            self.heartbeat.check()
        write_arrays(self.journal)

    def _compute(self, spans: list[Span]) -> None:
        assert self.cluster is not None
        cells = self.goal.cells
        done, _, total, _ = self.journal.tally(self.goal.request.wanted, cells)
        self.progress.begin(done, total - done - sum(span.stop - span.start for span in spans), total)
        self._variables = {number: self.journal.variables_of(cell) for number, cell in enumerate(cells)}
        self._names = dict.fromkeys(self.journal.variables)
        self._backlog.probing = self.plan.work.has_user_code and not done
        self._backlog.add(spans)
        empty = not self.journal.headers
        while self._backlog or self._running:
            self.heartbeat.check()
            threads = self.cluster.threads()
            self._trouble(self.cluster.trouble)
            self._top_up(threads)
            if empty:  # While the workers start: from now on the store opens, all NaN.
                self._patiently(self._write_arrays)
                empty = False
            with suppress(queue.Empty):
                self._collect(self._finished.get(timeout=0.25))
            self.progress.show(lambda threads=threads: self._seconds_left(threads))  # type: ignore[misc]
        self._patiently(self.journal.refresh)

    def _top_up(self, threads: int) -> None:
        """Keep one task waiting behind each running one. A cluster that scales on demand sees some at all times."""
        assert self.cluster is not None
        while self._backlog and len(self._running) < 2 * threads:
            spans, seconds = self._backlog.take(threads)
            costs = self._backlog.costs
            orders = [self.plan.order(span, float(costs[span.cell])) for span in spans]
            key = f"replications-{uuid.uuid4().hex}"
            future = self.cluster.submit(compute_block, self._destination, orders, seconds, key=key)
            self._running[future] = spans
            future.add_done_callback(self._finished.put)

    def _collect(self, future: Any) -> None:
        assert self.cluster is not None
        receipt: Receipt | None = self.cluster.result(future, self.heartbeat.check)
        spans = self._running.pop(future)
        if receipt is None:
            self._kills.update({span.cell for span in spans})
            if max(self._kills.values()) >= _MOST_KILLS:
                raise SureDistError(
                    f"Workers keep dying on the cell {self.plan.order(spans[0]).axis_values}, most likely for lack "
                    "of memory. Give them more, or use fewer of them; submitting again resumes."
                )
            self._backlog.give_back(spans)
            return
        if (content := receipt.content) is not None:
            self._patiently(lambda: self.journal.location.write(receipt.path, content))
        rest = []
        for span, outcome in zip(spans, receipt.outcomes, strict=False):
            self._account(span, outcome)
            rest += [span._replace(start=outcome.stop)] * (outcome.stop < span.stop)
        self._backlog.give_back(rest + spans[len(receipt.outcomes) :])
        if self._backlog.probing:
            self._stop_if_hopeless(receipt.outcomes[0])

    def _account(self, span: Span, outcome: Outcome) -> None:
        done = outcome.stop - span.start - outcome.failed
        self.progress.advance(done, outcome.failed)
        self._backlog.measure(span.cell, outcome.seconds_each)
        self._kills.pop(span.cell, None)
        self._probed[span.cell] += outcome.failed
        if done:
            self._backlog.probing = False
        if outcome.variables != self._variables[span.cell]:
            axis_values = self.plan.order(span).axis_values
            self._variables[span.cell] = same_variables(self._variables[span.cell], outcome.variables, axis_values)
        if not self._names.keys() >= set(outcome.variables):
            self._names |= dict.fromkeys(outcome.variables)
            check_names(self.plan.work.coordinates, self._names)

    def _stop_if_hopeless(self, outcome: Outcome) -> None:
        """Nothing has worked so far. Give up once that is so for every cell, or hundreds, and enough calls or time."""
        cells = sum(wanted > 0 for wanted in self.goal.request.wanted)
        calls = self._probed.total() / self.plan.work.grain
        enough = calls >= 200 or (calls >= 5 and time.monotonic() - self._started > 10)
        if (enough and len(self._probed) >= min(cells, 500)) or not (self._backlog or self._running):
            assert outcome.failure is not None
            raise SureDistError(
                f"All {self._probed.total():,} replications tried so far have failed, so the run is stopped.\n"
                f"{outcome.failure.traceback or outcome.failure.message}"
            )

    def _seconds_left(self, threads: int) -> float:
        costs = self._backlog.costs
        running = sum((stop - start) * costs[cell] for spans in self._running.values() for cell, start, stop in spans)
        return (self._backlog.seconds + 0.75 * running) / threads

    def _trouble(self, message: str) -> None:
        self.heartbeat.trouble = message
        self.progress.trouble(message)

    def _patiently(self, action: Callable[[], Result]) -> Result:
        """Wait out an object store's absence. A local disk that fails will not get better by itself."""
        deadline = time.monotonic() + _OUTAGE_SECONDS
        while True:
            try:
                return action()
            except StorageError as error:
                if self.journal.location.local or time.monotonic() > deadline:
                    raise StorageError(f"{error} What was finished is kept: submit again to resume.") from error
                self._trouble(f"{error} Trying again.")
                time.sleep(2)
