"""How far a store has come, from the store alone."""

from dataclasses import dataclass

from sure_dist.store.arrays import arrays_are_current, damaged_arrays
from sure_dist.store.journal import Journal
from sure_dist.store.runs import last_run


@dataclass(frozen=True)
class Status:
    """``done``, ``failed`` and ``total`` count replications. ``state`` is one of:

    running    a submit is at work
    complete   every replication is in, and the arrays show them
    failed     some replications raised, or an error stopped the run
    cancelled  it was stopped by cancel or Ctrl-C
    stalled    the run has no workers, or its process is gone
    damaged    files are corrupt or missing
    """

    state: str
    done: int
    failed: int
    total: int
    active: bool
    """Whether a submit is alive, so that the state may still change by itself."""
    message: str
    failures: dict[str, int]
    damaged: list[str]
    imprecise_cells: int


def store_status(journal: Journal) -> Status:
    """Of the snapshot ``journal``. Every file of a store at rest is checked."""
    active, damaged = journal.active, []
    if not active:
        journal.verify()
        damaged = journal.damaged + damaged_arrays(journal)
        if last_run(journal.location) != journal.run:  # A submit has begun meanwhile, and is changing the files.
            journal.refresh()
            return store_status(journal)
    done, failed, total, failures = journal.tally(journal.grid.wanted)
    state, message = _state(journal, bool(damaged), total - done, failed)
    return Status(
        state=state,
        done=done,
        failed=failed,
        total=total,
        active=active,
        message=message,
        failures=failures,
        damaged=damaged,
        imprecise_cells=int(journal.grid.imprecise.sum()),
    )


def _state(journal: Journal, damaged: bool, missing: int, failed: int) -> tuple[str, str]:
    run = journal.run
    if run and journal.active:
        return run.state, run.message
    if damaged:
        return "damaged", "Files are corrupt or missing. Submit the job again to repair them."
    if run and run.state in ("cancelled", "failed"):
        return run.state, run.message
    current = arrays_are_current(journal)
    if current and not missing:
        return "complete", ""
    if current and missing == failed:
        return "failed", "Some replications failed. Submit the job again to retry them."
    if run and not run.ended:
        return "stalled", "The process that ran this job is gone. Submit the job again to resume."
    if current:
        return "cancelled", "An earlier, larger job was left unfinished. Submit it again to resume."
    return "damaged", "The journal and the arrays do not match: a file is missing. Submit the job again to repair it."
