"""Fill a store: submit tasks until nothing is missing, then rebuild the arrays.

The driver keeps nothing that matters. Whenever it dies, the next one finds what is left by listing the journal.
"""

import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

from sure_dist.engine.interrupts import uninterrupted
from sure_dist.engine.jobs.plan import Span
from sure_dist.engine.running.cluster import Cluster
from sure_dist.engine.running.inputs import accept_inputs
from sure_dist.engine.running.progress import Progress
from sure_dist.engine.running.sizing import Backlog, Task
from sure_dist.engine.running.stopping import Goal
from sure_dist.engine.running.tasks import Destination, Outcome, Receipt, compute_block, same_variables
from sure_dist.errors import SureDistError
from sure_dist.numerics.memory import keep_freed_memory
from sure_dist.store.arrays import load_libraries, write_arrays
from sure_dist.store.lease import Heartbeat
from sure_dist.store.location import StorageError
from sure_dist.store.names import check_names

_QUICK_BYTES_ON_DISK, _QUICK_BYTES_REMOTE = 4 * 10**8, 2 * 10**7
"""After an early stop, the arrays are rebuilt only if there is no more than this to write."""
_FIRST_ARRAYS_SECONDS = 3.0
"""A new store opens once its run has lasted this long. A shorter run writes its arrays only at its end."""
_MOST_KILLS = 3
"""The run stops when so many tasks in a row have killed their workers."""
_HOPELESS_CELLS, _HOPELESS_CALLS = 500, 200
_HOPELESS_SLOW_CALLS, _HOPELESS_SECONDS = 5, 10
_QUIET_SECONDS = 30.0
"""When no result has come for this long, beyond what tasks should take, the user is told."""


class Driver:
    """``cluster`` may be None if the store already holds every replication."""

    def __init__(self, goal: Goal, heartbeat: Heartbeat, cluster: Cluster | None, progress: Progress) -> None:
        self.goal, self.plan, self.journal = goal, goal.plan, goal.journal
        self.heartbeat, self.cluster, self.progress = heartbeat, cluster, progress
        self._destination = Destination(self.journal.location.url, heartbeat.record.path)
        self._backlog = Backlog(self.plan)
        self._queued_seconds = 0.0  # Of the tasks that Dask has.
        self._result_due = 0.0
        self._variables: dict[int, list[str]] = {}  # By cell.
        self._names: dict[str, None] = {}  # The variables of all cells.
        self._kills = 0
        self._something_works = False
        self._probed: Counter[int] = Counter()  # Failed replications, for each cell that has been tried.
        self._failed_calls = 0.0
        self._cells = sum(wanted > 0 for wanted in goal.request.wanted)
        self._started, self._has_arrays = time.monotonic(), bool(self.journal.headers)
        # In a thread, these imports keep no worker waiting for its tasks, and no signal leaves them half done.
        self._loading = threading.Thread(target=load_libraries, name="sure-dist imports")

    def run(self) -> None:
        self._loading.start()
        try:
            with self.journal.location.waiting_out_outages(self._during_outage):
                self._fill()
        except BaseException as error:
            if self.cluster:
                self.cluster.close()
            if not isinstance(error, StorageError):
                self._show_what_is_there()
            raise
        finally:
            self._wait_for_libraries()

    def _wait_for_libraries(self) -> None:
        with uninterrupted():  # After an interrupted ``join``, Python may take a running thread for ended.
            self._loading.join()

    def _fill(self) -> None:
        self.journal.repair()
        more = True
        while more:
            self.journal.ask_for(self.goal.request)
            if spans := self.goal.missing():
                self._compute(spans)
            more = self.goal.advance()
        self.journal.ask_for(self.goal.request)
        self.progress.finish()
        self._write_arrays(self.heartbeat.check)
        done, failed, total, _ = self.journal.tally(self.goal.request.wanted, self.goal.cells)
        if done + failed < total or self.journal.damaged:
            raise SureDistError(f"Files in {self.journal.location} were damaged during the run. Submit the job again.")

    def _show_what_is_there(self) -> None:
        """After an early stop, if that is quick. An object store that has gone away is not waited for."""
        local = self.journal.location.local
        with suppress(SureDistError):
            if local or self.heartbeat.news[0] == "running":
                self.journal.refresh()
                if self.journal.size <= (_QUICK_BYTES_ON_DISK if local else _QUICK_BYTES_REMOTE):
                    self._write_arrays(self.heartbeat.check_ownership)

    def _prepare_arrays(self) -> None:
        """While the workers are busy. From now on a new store opens, mostly NaN."""
        due = time.monotonic() > self._started + _FIRST_ARRAYS_SECONDS
        if due and not (self._has_arrays or self._loading.is_alive()):
            self._write_arrays(self.heartbeat.check)
            self._has_arrays = True

    def _write_arrays(self, check: Callable[[], None]) -> None:
        self._wait_for_libraries()
        keep_freed_memory()
        self.heartbeat.look()
        write_arrays(self.journal, check)

    def _compute(self, spans: list[Span]) -> None:
        if (cluster := self.cluster) is None:
            raise SureDistError(f"{self.journal.location} changed while it was being checked. Submit the job again.")
        cells = self.goal.cells
        done, _, total, _ = self.journal.tally(self.goal.request.wanted, cells)
        not_retried = total - done - sum(span.length for span in spans)  # They failed before the last checkpoint.
        self.progress.begin(done, not_retried, total)
        self._variables = {number: self.journal.variables_of(cell) for number, cell in enumerate(cells)}
        self._names = dict.fromkeys(self.journal.variables)
        self._something_works = bool(done) or not self.plan.work.has_user_code
        self._backlog.add(spans)
        self._result_due = time.monotonic()
        while self._backlog:
            self.heartbeat.check()
            self._submit(cluster, self._backlog.next_tasks(cluster.threads))
            self._prepare_arrays()
            if finished := cluster.next_result(0.25):
                self._collect(*finished)
            self._report(cluster)
        self.journal.refresh()

    def _submit(self, cluster: Cluster, tasks: list[Task]) -> None:
        """A few for each thread are due together, when those before them should be done."""
        name, step = "pilot" if self._backlog.in_pilot else "simulate", 4 * cluster.threads
        for some in (tasks[at : at + step] for at in range(0, len(tasks), step)):
            calls = [(self._destination, task.orders, task.seconds) for task in some]
            cluster.map(name, compute_block, calls, some, delay=self._queued_seconds / cluster.threads)
            self._queued_seconds += sum(task.seconds for task in some)

    def _collect(self, task: Task, receipt: Receipt | None) -> None:
        self._queued_seconds -= task.seconds
        self._result_due = time.monotonic() + 3 * task.seconds
        self._kills = 0 if receipt else self._kills + 1
        if self._kills >= _MOST_KILLS:
            cell = task.orders[0].axis_values
            raise SureDistError(
                f"Workers keep dying{f' on the cell {cell}' if cell else ''}, most likely for lack of memory. "
                "Give them more, or use fewer of them (--workers); submitting again resumes."
            )
        self._backlog.finish(task, [outcome.stop for outcome in receipt.outcomes] if receipt else [])
        if receipt is None:
            return
        if receipt.inputs:
            inputs = dict(self._destination.inputs)
            accept_inputs(self.plan.work.files, inputs, receipt.inputs)
            self._destination = self._destination._replace(inputs=inputs)
        self.journal.receive(receipt.path, receipt.content)
        for order, outcome in zip(task.orders, receipt.outcomes, strict=False):
            self._account(order.span, outcome)
        if self._something_works:
            self._backlog.end_pilot()
        else:
            self._stop_if_hopeless(receipt.outcomes[0])

    def _account(self, span: Span, outcome: Outcome) -> None:
        count = outcome.stop - span.start
        self.progress.advance(count - outcome.failed, outcome.failed)
        self._backlog.measure(span.cell, outcome.seconds_each, outcome.size / count, outcome.set_up_seconds)
        self._probed[span.cell] += outcome.failed
        self._failed_calls += outcome.failed / self.plan.grains[span.cell]
        self._something_works |= count > outcome.failed
        if outcome.variables != self._variables[span.cell]:
            axis_values = self.plan.order(span).axis_values
            self._variables[span.cell] = same_variables(self._variables[span.cell], outcome.variables, axis_values)
        if not self._names.keys() >= set(outcome.variables):
            self._names |= dict.fromkeys(outcome.variables)
            check_names(self.plan.work.coordinates, self._names)

    def _stop_if_hopeless(self, outcome: Outcome) -> None:
        """Nothing has worked so far. Give up once that is so for every cell, or hundreds, and enough calls or time."""
        slow = time.monotonic() - self._started > _HOPELESS_SECONDS
        enough_calls = self._failed_calls >= (_HOPELESS_SLOW_CALLS if slow else _HOPELESS_CALLS)
        enough_cells = len(self._probed) >= min(self._cells, _HOPELESS_CELLS)
        if (enough_calls and enough_cells) or not self._backlog:
            assert outcome.failure is not None
            raise SureDistError(
                f"All {self._probed.total():,} replications tried so far have failed, so the run is stopped.\n"
                f"{outcome.failure.traceback or outcome.failure.message}"
            )

    def _report(self, cluster: Cluster) -> None:
        if trouble := cluster.trouble:
            self._result_due = time.monotonic()
            self._tell("stalled", trouble)
        elif time.monotonic() > self._result_due + _QUIET_SECONDS:
            unlimited = self.plan.work.has_user_code and not self.plan.work.timeout
            cure = " If your code may never return, set timeout (in seconds) in the job." if unlimited else ""
            cure += "" if cluster.own else " A frozen worker keeps its tasks for as long as Dask's worker-ttl allows."
            self._tell("running", f"Tasks are taking far longer than expected.{cure}")
        else:
            self._tell("running", "")
        self.progress.show(lambda: self._backlog.seconds_left(cluster.threads), cluster.is_compiling)

    def _tell(self, state: str, message: str) -> None:
        self.heartbeat.news = state, message
        self.progress.trouble(message)

    def _during_outage(self, trouble: str) -> None:
        self._tell("stalled" if trouble else "running", trouble)
        self.heartbeat.check()
