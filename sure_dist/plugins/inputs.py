"""The files and modules that users' code reads: recording them, checking them and taking them to a worker."""

import glob
import os
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from sure_dist.errors import InputError
from sure_dist.inputs.files import MAX_FILE_BYTES, Files, read_file
from sure_dist.plugins.identity import fingerprint, fingerprint_at, stamp
from sure_dist.plugins.places import is_hidden, may_send

Inputs = Mapping[str, str | None]
"""Fingerprints by name. None marks a file that the code writes, and so is no input whoever reads it."""

MODULE = "module "
"""Begins the name of a module that is found on Python's path, and may lie elsewhere on each machine."""

MAX_SENT_BYTES = 2**26
"""Of all the inputs that are sent without being listed in the job."""

_JOURNAL = "sure-dist-journal"  # The folder that every store holds.

NOT_SENT = (
    "This worker lacks the job's folder, and has only what was sent: list what is missing under files in the job."
)


class ChangedInputError(InputError):
    """Results would rest on two versions of one input."""

    def __str__(self) -> str:
        return (
            f"{self.args[0]} has changed since the job began, or differs between machines. Results are never mixed: "
            "restore it on every machine and submit again, or choose a new store with --out."
        )


def merge(known: dict[str, str | None], more: Inputs) -> None:
    for name, new in more.items():
        old = known.setdefault(name, new)
        if old and new and old != new:
            raise ChangedInputError(name)
        known[name] = old and new


def record(files: Files, inputs: Inputs) -> None:
    """Add ``inputs`` to a job's. On the machine that submits it, keep the contents of those that are sent."""
    merge(files.inputs, inputs)
    room = MAX_SENT_BYTES - sum(len(files.sent[name]) for name in files.sent.keys() - files.listed)
    for name in inputs:
        if files.inputs[name] is None:
            files.sent.pop(name, None)
        elif not (files.sealed or name in files.sent or name.startswith(MODULE)):
            path = files.path(name)
            if (found := stamp(path)) and found.size <= room and may_send(files, name) and not is_hidden(files, path):
                files.sent[name] = read_file(path)
                room -= found.size


def record_listed(files: Files, patterns: Iterable[str], job: Path | None = None) -> None:
    """Add the files that a job lists. A folder stands for all that it holds."""
    for pattern in patterns:
        for name in _matching(files, pattern):
            path = files.path(name)
            if job and job.exists() and path.samefile(job):  # It changes whenever the study grows.
                continue
            if not os.path.isabs(name) and path.stat().st_size <= MAX_FILE_BYTES:  # noqa: PTH117
                files.sent[name] = read_file(path)
            if (found := fingerprint_at(path)) is None:
                raise InputError(f"Cannot read {path}. Check its permissions.")
            merge(files.inputs, {name: found})
            files.listed.append(name)


def changed(files: Files, inputs: Inputs) -> list[str]:
    """Those of ``inputs`` that this machine has in another version. It need not have them all."""
    return [name for name, known in inputs.items() if known and _fingerprint_here(files, name) not in (known, None)]


def removed(files: Files, inputs: Inputs) -> list[str]:
    """Those of ``inputs`` that lay in the job's folder, and are gone. Any other may be on the workers alone."""
    inside = [name for name in inputs if not name.startswith((MODULE, "/")) and name[1:2] != ":"]
    return [name for name in inside if not files.path(name).exists()]


def check_unchanged(files: Files, inputs: Inputs) -> None:
    if names := changed(files, inputs):
        raise ChangedInputError(names[0])


def unpack(files: Files) -> "tuple[Files, TemporaryDirectory[str] | None]":
    """The files as a worker finds them. Unless it has the job's own folder, they are laid out in a temporary one."""
    here, carried = files.copy(), files.contents | files.sent
    here.sealed, here.sent = True, {}
    if here.path(".").is_dir() and all(
        fingerprint_at(here.path(name)) == fingerprint(name, content) for name, content in carried.items()
    ):
        return here, None
    temporary = TemporaryDirectory(prefix="sure-dist-", ignore_cleanup_errors=True)
    here.root = str(Path(temporary.name).resolve())
    for folder in (".", files.directory):
        here.path(folder).mkdir(parents=True, exist_ok=True)
    for name, content in carried.items():
        here.path(name).parent.mkdir(parents=True, exist_ok=True)
        here.path(name).write_bytes(content)
    for name in files.inputs.keys() - carried.keys():
        if files.inputs[name] and stamp(files.path(name)):
            with suppress(OSError):  # On Windows, not everyone may make links.
                here.path(name).parent.mkdir(parents=True, exist_ok=True)
                here.path(name).symlink_to(files.path(name))
    return here, temporary


def find_module(name: str, path: Any = None, finders: Iterable[Any] = sys.meta_path) -> ModuleSpec | None:
    """Where ``import`` would find it, whatever is imported already."""
    return next(filter(None, (finder.find_spec(name, path) for finder in finders)), None)


def _fingerprint_here(files: Files, name: str) -> str | None:
    if not name.startswith(MODULE):
        return None if is_hidden(files, files.path(name)) else fingerprint_at(files.path(name))
    top, *rest = name.removeprefix(MODULE).split(".")
    spec = find_module(top)
    for part in rest:  # Asking for the dotted name would run the packages above it.
        folders = spec and spec.submodule_search_locations
        spec = find_module(part, list(folders), [PathFinder]) if folders else None
    return fingerprint_at(Path(spec.origin)) if spec and spec.origin else None


def _matching(files: Files, pattern: str) -> list[str]:
    pattern = os.path.expanduser(pattern)  # noqa: PTH111
    if files.path(pattern).exists():
        pattern = glob.escape(pattern) + "/**" * files.path(pattern).is_dir()
    names = glob.glob(pattern, root_dir=files.folder, recursive=True)  # noqa: PTH207
    names = [name for name in names if stamp(files.path(name)) and "__pycache__" not in name]
    names = [name for name in names if not _in_unnamed_store(files, name, pattern)]
    shown = sorted(Path(name).as_posix() for name in names if not is_hidden(files, files.path(name)))
    if names and not shown:
        raise InputError(f"{pattern} is hidden, and hidden files are never sent or hashed. If it is data, rename it.")
    if not shown:
        raise InputError(f"No file matches {pattern} in {files.folder}. Paths are relative to the job file.")
    return shown


def _in_unnamed_store(files: Files, name: str, pattern: str) -> bool:
    """A folder or a wildcard may take in the job's own results, which change with every run."""
    folders = (folder for folder in Path(name).parents if folder.name not in Path(pattern).parts)
    return any((files.path(str(folder)) / _JOURNAL).is_dir() for folder in folders)
