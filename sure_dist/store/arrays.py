"""The Zarr arrays: a view of the journal that plain ``xarray.open_zarr`` reads.

The view is rebuilt whole, beside the last one. Zarr has two schemes for naming chunks, and each view takes the one that
the last did not. Replacing the root's metadata then switches readers from the one to the other in a single step.
"""

import json
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from sure_dist.errors import InputError
from sure_dist.store.blocks import digest
from sure_dist.store.grid import Grid
from sure_dist.store.journal import Journal
from sure_dist.store.location import JOURNAL, PARTIAL, WINDOWS, Location, StorageError
from sure_dist.store.names import METADATA, REPLICATION, STATUS, check_names, name_on_windows
from sure_dist.store.seal import Seal, mark

_CHUNK_NAMES = {"default": re.compile(r"c(\.\d+)*"), "v2": re.compile(r"\d+(\.\d+)*")}
"""By Zarr's name for the scheme."""


def load_libraries() -> None:
    """Import now what writing would import later."""
    import dask.array  # noqa: F401  xarray imports it when it first looks at an array.

    import sure_dist.store.encoding  # noqa: F401


def write_arrays(journal: Journal, check: Callable[[], None] = lambda: None) -> None:
    """``check`` is called before each step, and may raise to stop the writing."""
    from sure_dist.store.encoding import Encoder, journal_metadata

    check()
    location, folders = journal.location, _folders(journal)
    added = added_metadata(journal)
    before = Seal.read(location).folders.intersection(location.names("")) - {JOURNAL}
    old, new = ("v2", "default") if _scheme_in_use(location) == "v2" else ("default", "v2")
    encoder = Encoder(journal, folders, {"name": new, "separator": "."})
    marks: dict[str, str] = {}

    def write(file: tuple[str, Any]) -> None:
        location.write(*file, durable=False)
        marks[file[0]] = mark(file[1])

    def write_tile(tile: tuple[slice, ...]) -> None:
        check()
        for file in encoder.chunks(tile):
            write(file)

    _remove_chunks(location, folders.values(), new)  # Those of an attempt that was cut short.
    try:
        location.each(write_tile, encoder.tiles())
        location.each(write, journal_metadata().items())
    except StorageError:
        if location.local:  # Half a view is of no use, and on a full disk it leaves no room to say why.
            with suppress(StorageError):
                _remove_chunks(location, folders.values(), new)
        raise
    metadata = encoder.metadata(added)
    check()
    # A reader that does without the root's metadata must never find some arrays old and others new.
    Seal.remove(location)
    location.each(location.delete, [f"{folder}/{METADATA}" for folder in before.union(folders.values())])
    write((METADATA, metadata.pop(METADATA)))
    location.each(write, metadata.items())
    _remove_chunks(location, folders.values(), old)
    for folder in before.difference(folders.values()):
        location.delete_folder(folder)
    Seal(_fingerprint(journal), marks, list(journal.requests.found), list(journal.headers)).write(location)


def remove_arrays(journal: Journal) -> None:
    folders = _folders(journal)
    Seal.remove(journal.location)
    journal.location.delete(METADATA)
    for folder in folders.values():
        journal.location.delete_folder(folder)


def arrays_are_current(journal: Journal) -> bool:
    """Whether the arrays were last built, to the end, from what the journal now holds."""
    return Seal.read(journal.location).journal == _fingerprint(journal)


def has_attributes(location: Location) -> bool:
    """When a user adds a variable, xarray replaces the view's attributes with those of the Dataset that it writes."""
    return "format_version" in _node(location.read(METADATA)).get("attributes", {})


def damaged_arrays(journal: Journal) -> list[str]:
    """The files of the view that are no longer as they were written.

    When a user adds a variable, Zarr writes the metadata again. It is then enough that their two copies agree.
    """
    location, seal = journal.location, Seal.read(journal.location)
    found = location.each(lambda path: mark(location.read(path)), seal.files)
    changed = [path for path, value in zip(seal.files, found, strict=True) if seal.files[path] != value]
    if METADATA in changed and (listed := _listed(location)).keys() > seal.folders - {JOURNAL}:
        copies = {f"{folder}/{METADATA}": node for folder, node in listed.items()}
        changed = [
            path
            for path in changed
            if path != METADATA and not (path in copies and copies[path] == _node(location.read(path)))
        ]
    return sorted(changed)


def added_metadata(journal: Journal) -> dict[str, bytes]:
    """By path, those of the arrays and groups that the user has added. Refuses if a new view would not fit them."""
    location, folders, seal = journal.location, _folders(journal), Seal.read(journal.location)
    ours = (seal.folders or set(folders.values())) | {JOURNAL, METADATA}
    added = _metadata_below(location, [name for name in location.names("") if name not in ours])
    if not added:
        return added
    grid, stored = journal.grid, journal.requests.found
    shown = Grid([stored[name] for name in seal.requests if name in stored] or list(stored.values()) or [grid.latest])
    # The size that an array must have on each of our dimensions. None has the right size if the labels have moved.
    sizes = {folders[axis]: len(values) * (values == shown.axes[axis]) for axis, values in grid.axes.items()}
    sizes[REPLICATION] = grid.replications
    misfits = []
    for path, content in added.items():
        folder, node = path.removesuffix(f"/{METADATA}"), _node(content)
        dimensions = zip(node.get("dimension_names") or (), node.get("shape", ()), strict=False)
        if "/" not in folder and (folder in folders.values() or any(sizes.get(d, n) != n for d, n in dimensions)):
            misfits.append(folder)
    if misfits:
        raise InputError(
            f"You have added {', '.join(misfits)} to {location}, and the arrays of this job would not fit what you "
            f"added. Save it elsewhere, remove {', '.join(f'{location}/{name}' for name in misfits)} and submit again, "
            "or choose a new store with --out."
        )
    return added


def _metadata_below(location: Location, folders: Iterable[str]) -> dict[str, bytes]:
    found = {}
    for folder in folders:
        content = location.read(f"{folder}/{METADATA}")
        if kind := _node(content).get("node_type"):
            found[f"{folder}/{METADATA}"] = content
            if kind == "group":
                found |= _metadata_below(location, [f"{folder}/{name}" for name in location.names(folder)])
    return found


def _folders(journal: Journal) -> dict[str, str]:
    """Each array's folder, by its name. Names come from the store, so they are checked before they become paths."""
    coordinates, variables = [*journal.grid.axes, *journal.grid.latest.formulas], journal.variables
    check_names(coordinates, variables)
    folder = name_on_windows if WINDOWS and journal.location.local else str
    return {name: folder(name) for name in [*coordinates, *variables, REPLICATION, STATUS]}


def _remove_chunks(location: Location, folders: Iterable[str], scheme: str) -> None:
    """And unfinished writes. Format 1 has the scheme "default", with the chunks in a folder named c."""
    folders = list(folders)
    paths = []
    for folder, names in zip(folders, location.each(location.names, folders), strict=True):
        paths += [
            f"{folder}/{name}" for name in names if _CHUNK_NAMES[scheme].fullmatch(name) or name.endswith(PARTIAL)
        ]
    for path in paths:
        if path.endswith("/c"):
            location.delete_folder(path)
    location.each(location.delete, paths)


def _scheme_in_use(location: Location) -> str | None:
    node = _listed(location).get(STATUS) or _node(location.read(f"{STATUS}/{METADATA}"))
    return node.get("chunk_key_encoding", {}).get("name")


def _listed(location: Location) -> dict[str, Any]:
    """The metadata that the root repeats, by folder."""
    return (_node(location.read(METADATA)).get("consolidated_metadata") or {}).get("metadata", {})


def _node(content: bytes) -> dict[str, Any]:
    """The metadata of an array or a group. Empty if they are missing or cannot be read."""
    with suppress(ValueError):
        if isinstance(node := json.loads(content), dict):
            return node
    return {}


def _fingerprint(journal: Journal) -> str:
    """Of what the journal holds, not of its files: a task that ran twice may add a block that changes nothing."""
    gaps = [
        (journal.missing(cell, wanted), [(failed.start, failed.stop) for failed in journal.failures(cell, wanted)])
        for cell, wanted in enumerate(journal.grid.wanted.tolist())
    ]
    return digest(json.dumps([list(journal.requests.found), gaps]).encode())
