"""Let a running task know that nobody wants its result any more. Dask cannot stop it, and would wait."""

from collections.abc import Callable
from typing import Any

from distributed import Status, WorkerPlugin, get_worker

_NAME = "sure-dist-cancellation"


class _Listener(WorkerPlugin):
    """Keeps the keys of the tasks that are cancelled and still running."""

    def __init__(self) -> None:
        self.cancelled: set[Any] = set()

    def transition(self, key: Any, start: str, finish: str, **_: Any) -> None:
        if (start, finish) == ("executing", "released"):
            self.cancelled.add(key)
        elif finish in ("waiting", "forgotten"):  # It is wanted again, or over.
            self.cancelled.discard(key)


def abandonment() -> Callable[[], bool]:
    """Within a task: a function that tells whether it has been cancelled, or its worker is closing."""
    worker = get_worker()
    key = worker.get_current_task()
    # Registered with the scheduler, it would stay there, and keep workers without this package from starting.
    if _NAME not in worker.plugins:
        worker.loop.add_callback(worker.plugin_add, plugin=_Listener(), name=_NAME)

    def abandoned() -> bool:
        cancelled = getattr(worker.plugins.get(_NAME), "cancelled", ())
        return key in cancelled or worker.status in (Status.closing, Status.closed)

    return abandoned
