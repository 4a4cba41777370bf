"""The folder of a report. It replaces only files that an earlier report wrote and that nobody has changed since."""

import hashlib
import json
import re
import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path

from sure_dist.errors import InputError, SureDistError
from sure_dist.store.location import JOURNAL

MANIFEST = ".sure-dist-report.json"

_CURE = "Choose another folder with --out."
_WINDOWS_DEVICES = r"con|prn|aux|nul|(com|lpt)\d"


def check_folder(folder: Path) -> None:
    for path in (folder.resolve(), *folder.resolve().parents):
        if path.exists() and not path.is_dir():
            raise InputError(f"{path} is a file, and a report needs a folder. {_CURE}")
        if (path / JOURNAL).exists():
            raise InputError(f"{path} is a store, and a report does not belong inside one. {_CURE}")


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write all of ``files`` or, if one would replace a stranger, none. The last report's other files are removed."""
    try:
        ours = _unchanged(folder)
        for name in files:
            if name not in ours and ((folder / name).exists() or (folder / name).is_symlink()):
                raise InputError(
                    f"{folder / name} is not as a report left it, so it is kept. "
                    "Move it, or choose another folder with --out."
                )
        folder.mkdir(parents=True, exist_ok=True)
        # The old and the new are both listed first, so that a report cut short can be written again.
        _replace(folder / MANIFEST, json.dumps([*ours.items(), *_listing(files)]).encode())
        for name in ours.keys() - files.keys():
            (folder / name).unlink()
        for name, content in files.items():
            _replace(folder / name, content)
        _replace(folder / MANIFEST, json.dumps(_listing(files)).encode())
    except OSError as error:
        raise SureDistError(f"Cannot write the report to {folder}: {error.strerror}.") from None


def file_stems(names: Iterable[str]) -> list[str]:
    """Names that are safe on any disk and in a link, and distinct even where letter case is ignored."""
    stems: dict[str, str] = {}
    for name in names:
        base = stem = re.sub(r"[^A-Za-z0-9_]+", "-", name).strip("-")[:60] or "figure"
        number = 1
        while stem.lower() in stems or re.fullmatch(_WINDOWS_DEVICES, stem.lower()):
            number += 1
            stem = f"{base}-{number}"
        stems[stem.lower()] = stem
    return list(stems.values())


def _unchanged(folder: Path) -> dict[str, str]:
    """The hashes, by name, of the files here that are as the manifest lists them."""
    if not (folder / MANIFEST).exists():
        return {}
    try:
        listed = {(name, sha) for name, sha in json.loads((folder / MANIFEST).read_bytes())}
    except (ValueError, TypeError):
        raise InputError(f"{folder / MANIFEST} is not a report's list of files. {_CURE}") from None
    names = {name for name, _ in listed}
    here = [path for path in folder.iterdir() if path.name in names and path.is_file() and not path.is_symlink()]
    return dict(listed.intersection(_listing({path.name: path.read_bytes() for path in here})))


def _listing(files: Mapping[str, bytes]) -> list[tuple[str, str]]:
    return [(name, hashlib.sha256(content).hexdigest()) for name, content in files.items()]


def _replace(path: Path, content: bytes) -> None:
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
