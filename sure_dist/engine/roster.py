"""Which workers of a cluster can be given work: those that match this machine, and still answer."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from sure_dist.engine.versions import MUST_MATCH, mismatches
from sure_dist.errors import InputError, SureDistError

LOST = "The connection to the scheduler was lost. What was finished is kept: submit again to resume."
SILENT_SECONDS = 15.0
"""A worker that the scheduler has not heard from for this long is passed over. Dask itself waits five minutes."""

_ANSWER_SECONDS = 60.0
_WORKERS_A_SECOND = 300  # Looking at a large cluster takes the scheduler's time, so it is done less often.
_MODULES = {name: name.replace("-", "_") for name in MUST_MATCH}
_PACKAGES = [module for module in _MODULES.values() if module != "python"]


class Look(NamedTuple):
    """Workers by address: the threads of those that are fit, and the names of the silent, with their tasks' keys."""

    threads: dict[str, int]
    silent: dict[str, Any]
    stuck: frozenset[str] = frozenset()


class Roster:
    """``watch`` runs in the client's event loop, so that whoever reads ``look`` never waits for the network.

    ``own`` is the number of workers on a cluster that we started, whose versions need no check.
    """

    def __init__(self, client: Any, versions: Mapping[str, str], own: int, changed: Callable[[], None]) -> None:
        self.look = Look({}, {})
        self.settled = False
        """Whether the scheduler and every worker seen so far have told their versions."""
        self._client, self._versions, self._own, self._changed = client, versions, own, changed
        self._differences: dict[str, list[str]] = {}
        self._asking: dict[str, asyncio.Task[None]] = {}
        self._turns = asyncio.Semaphore(32)
        self._last_seen: dict[str, float] = {}
        self._silences: dict[str, float] = {}  # Seconds, by address.
        self._lost = False

    async def watch(self) -> None:
        try:
            if not self._own:
                self._note("the scheduler", await self._ask("versions", packages=_PACKAGES))
            while True:
                await asyncio.sleep(await self._look_again())
        except Exception:
            self._lost = True
        finally:
            for task in self._asking.values():
                task.cancel()
            self._changed()

    def check(self) -> None:
        if self._lost or self._client.status != "running":
            raise SureDistError(LOST)
        places: dict[str, list[str]] = {}
        for place, differences in self._differences.copy().items():
            if differences:
                places.setdefault(", ".join(differences), []).append(place)
        if places:
            lines = [
                f"  {first} and {len(others)} more: {text}" if others else f"  {first}: {text}"
                for text, (first, *others) in places.items()
            ]
            raise InputError("\n".join(["The cluster does not match this machine. Install the same versions:", *lines]))

    async def _look_again(self) -> float:
        """Returns the seconds until the next look. Silence is counted in these, so a pause of ours does not count."""
        workers = (await self._ask("identity", n_workers=-1))["workers"]
        unknown = set() if self._own else workers.keys() - self._differences.keys()
        for address in unknown - self._asking.keys():
            self._asking[address] = asyncio.create_task(self._ask_versions(address))
        pause = max(0.5, len(workers) / _WORKERS_A_SECOND)
        if len(workers) < self._own:  # They are about to join, and nothing is computed until they are seen.
            pause /= 20
        elif unknown:
            pause /= 5

        threads, silent = {}, {}
        for address, worker in workers.items():
            heard = worker["last_seen"] != self._last_seen.get(address) and worker["status"] == "running"
            self._silences[address] = 0 if heard else self._silences.get(address, 0) + pause
            self._last_seen[address] = worker["last_seen"]
            if self._silences[address] > SILENT_SECONDS:
                silent[address] = worker["name"]
            elif address not in unknown and not self._differences.get(address):
                threads[address] = worker["nthreads"]
        held = await self._ask("processing") if silent else {}
        self.look = Look(threads, silent, frozenset(key for address in silent for key in held.get(address, ())))
        self.settled = not unknown
        self._changed()
        return pause

    async def _ask_versions(self, address: str) -> None:
        """Dask's own handler answers this, so it sends no code that a mismatched process could die of."""
        request = {"op": "versions", "packages": _PACKAGES}
        with suppress(Exception):  # It is asked again at the next look.
            async with self._turns:
                self._note(address, (await self._ask("broadcast", msg=request, workers=[address]))[address])
        del self._asking[address]

    def _note(self, place: str, report: Mapping[str, Any]) -> None:
        there = {name: report["packages"].get(module) for name, module in _MODULES.items()}
        there["python"] = ".".join(there["python"].split(".")[:3])
        self._differences[place] = mismatches(self._versions, there)

    async def _ask(self, question: str, **arguments: Any) -> Any:
        async with asyncio.timeout(_ANSWER_SECONDS):
            return await getattr(self._client.scheduler, question)(**arguments)
