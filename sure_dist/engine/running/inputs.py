"""Keep all of a store's values on one version of each file and module that the user's code reads."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from sure_dist.engine.isolation.child import IsolatedSimulator
from sure_dist.engine.jobs.plan import Plan, Work
from sure_dist.errors import InputError, SureDistError
from sure_dist.inputs.files import Files
from sure_dist.plugins.identity import matches
from sure_dist.plugins.inputs import MODULE, Inputs, changed, check_unchanged, merge, record, removed
from sure_dist.store.blocks import UNKNOWN_ORIGIN
from sure_dist.store.journal import Journal
from sure_dist.store.requests import Request, Requests

_TRIAL_SECONDS = 5.0
_ANSWER_SECONDS = 3
_MOST_NAMED = 12


def with_stored_fingerprints(request: Request, files: Files, stored: Requests) -> Request:
    """Files that are unchanged keep the fingerprints that the store has for them, of whichever format."""
    kept = {name: sha for name, sha in stored.files.items() if name in files.contents}
    kept = {name: sha for name, sha in kept.items() if matches(sha, name, files.contents[name])}
    return replace(request, files=request.files | kept)


def adopt_stored_inputs(files: Files, journal: Journal, has_every_cell: bool = False) -> None:
    """Refuse a store whose values rest on other inputs than ``files`` has. Otherwise its inputs become the job's.

    Unless the job has every cell of the store, the files that it lacks may be those of the other cells.
    """
    # A file outside the job's folder is named in full, so a copy of the project reads it under another name.
    read = {(Path(name).name, found) for name, found in files.inputs.items() if found}
    stored = {
        name: found
        for name, found in stored_inputs(journal).items()
        if name in files.inputs or (Path(name).name, found) not in read
    }
    relevant = {name: found for name, found in stored.items() if found and files.inputs.get(name, "") is not None}
    differing = [name for name, found in relevant.items() if files.inputs.get(name, found) != found]
    if names := differing or changed(files, relevant) or (has_every_cell and removed(files, relevant)):
        raise InputError(
            f"{', '.join(names)} {'has' if len(names) == 1 else 'have'} changed since the results in "
            f"{journal.location} were computed. Undo the change, or choose a new store with --out."
        )
    refuse_new_inputs(files, journal, files.inputs)
    record(files, stored)


def refuse_new_inputs(files: Files, journal: Journal, read: Inputs) -> None:
    """Refuse if the same code, doing again what it did for the stored values, has ``read`` other data than then."""
    recorded = journal.origins and UNKNOWN_ORIGIN not in journal.origins
    if not recorded or files.contents.keys() - journal.requests.files.keys():
        return
    stored = stored_inputs(journal)
    known, excused = {None, *stored.values()}, {*stored, *files.listed}
    if names := [name for name in read.keys() - excused if read[name] not in known and not name.startswith(MODULE)]:
        raise InputError(
            f"Your code reads {', '.join(sorted(names))}, which the results in {journal.location} were not computed "
            "from. Undo the change, or choose a new store with --out."
        )


def stored_inputs(journal: Journal) -> dict[str, str | None]:
    inputs: dict[str, str | None] = {}
    for origin in journal.origins:
        merge(inputs, origin.inputs)
    return inputs


def accept_inputs(files: Files, known: dict[str, str | None], read: dict[str, str | None]) -> None:
    """Add what a worker has ``read`` to what is ``known``, unless that or this machine has another version."""
    new = {name: found for name, found in read.items() if name not in known}
    check_unchanged(files, new)
    merge(known, read)


def workers_have_folder(client: Any, work: Work) -> bool:
    """Whether a cluster has workers, and each has the user's code where this machine does."""
    files = work.files
    if not work.has_user_code:
        return True
    paths = [files.original(name) for name in files.contents]
    with suppress(OSError):  # A timeout too.
        answers = client.run(_all_exist, paths, on_error="return", callback_timeout=_ANSWER_SECONDS)
        return bool(answers) and all(answer is True for answer in answers.values())
    return False


def _all_exist(paths: list[str]) -> bool:
    return all(Path(path).exists() for path in paths)


def discover_inputs(plan: Plan) -> None:
    """Try a replication of several cells here, so that what they read can be sent to workers that lack it."""
    if not plan.work.has_user_code:
        return
    simulator = IsolatedSimulator(plan.work)
    try:
        with suppress(SureDistError):  # The run itself reports what is wrong.
            record(plan.work.files, simulator.try_out(_TRIAL_SECONDS))
    finally:
        simulator.close()


def sent_names(files: Files) -> str:
    """What goes to the workers, on one line. A long list is summed up by folder."""
    names = list(files.contents | files.sent)
    if len(names) > _MOST_NAMED:
        folders: dict[str, list[str]] = {}
        for name in names:
            folders.setdefault(name.rpartition("/")[0], []).append(name)
        names = [
            f"{len(some)} files in {folder}/" if folder and len(some) > _MOST_NAMED else ", ".join(some)
            for folder, some in folders.items()
        ]
    return ", ".join(names)
