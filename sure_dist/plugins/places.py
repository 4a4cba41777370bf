"""Which files count as inputs of users' code, and what they are called on any machine."""

import os
import posixpath
import sys
import sysconfig
from functools import cache
from pathlib import Path, PurePosixPath

import platformdirs

from sure_dist.inputs.files import Files
from sure_dist.plugins.identity import is_python_file

_SYSTEM = ("/dev", "/etc", "/private/etc", "/proc", "/run/secrets", "/sys", "/usr/lib", "/usr/share", "/System")
_BY_PRODUCTS = ("__pycache__", ".dist-info", ".egg-info", ".nbc", ".nbi")


def is_installed(path: Path) -> bool:
    """Whether it belongs to Python, to an installed release or to sure-dist."""
    return not {"site-packages", "dist-packages"}.isdisjoint(path.parts) or any(map(path.is_relative_to, _libraries()))


def is_hidden(files: Files, path: Path) -> bool:
    """Whether it, or what it links to, is hidden. Folders that also hold the job or its code do not count."""
    homes = [files.path(name) for name in _homes(files)]
    homes += [home.resolve() for home in homes]
    return any(
        part.name.startswith(".") and not any(home.is_relative_to(part) for home in homes)
        for place in (path, path.resolve())
        for part in (place, *place.parents)
    )


def input_name(files: Files, path: Path) -> str | None:
    """Relative to the job's folder if it lies there, and otherwise in full. None for a file that is no input."""
    if is_installed(path) or any(part.endswith(_BY_PRODUCTS) for part in path.parts) or is_hidden(files, path):
        return None
    for home in _homes(files):
        for place in (files.path(home), files.path(home).resolve(), Path(files.original(home))):
            if path.is_relative_to(place):
                return posixpath.normpath(posixpath.join(home, path.relative_to(place).as_posix()))
    if files.root and path.is_relative_to(files.root):
        return f"/{path.relative_to(files.root).as_posix()}"
    return None if any(map(path.is_relative_to, _machine_folders())) else path.as_posix()


def may_send(files: Files, name: str) -> bool:
    """Whether it truly lies under the job's folder or, if it is a module, under that of the file that imports it."""
    path = files.path(name).resolve()
    homes = _homes(files) if is_python_file(name) else ["."]
    return any(path.is_relative_to(files.path(home).resolve()) for home in homes)


def _homes(files: Files) -> list[str]:
    """The job's folder and those of its code, as the job names them."""
    code = filter(is_python_file, files.contents)
    return list(dict.fromkeys([".", *(str(PurePosixPath(name.replace("\\", "/")).parent) for name in code)]))


@cache
def _libraries() -> list[Path]:
    folders = [Path(sysconfig.get_path("stdlib")), Path(sys.base_prefix, "DLLs"), Path(__file__).parents[1]]
    return [*folders, *(folder.resolve() for folder in folders)]


@cache
def _machine_folders() -> list[Path]:
    """Where libraries find fonts, time zones, certificates and their caches, which differ between machines."""
    shared = [Path(prefix, part) for prefix in (sys.prefix, sys.base_prefix) for part in ("etc", "lib", "share", "ssl")]
    others = [*_SYSTEM, platformdirs.user_cache_dir(), os.environ.get("SYSTEMROOT"), os.environ.get("MPLCONFIGDIR")]
    return [*shared, *map(Path, filter(None, others))]
