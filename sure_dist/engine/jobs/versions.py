"""The versions that results depend on, which every process of a job must share."""

import platform
import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import cache, lru_cache
from importlib import metadata
from pathlib import Path
from typing import Any

from sure_dist.errors import InputError
from sure_dist.plugins.places import is_installed

MUST_MATCH = ("sure-dist", "numpy", "scipy", "numba", "python")
PACKAGES = [name.replace("-", "_") for name in MUST_MATCH if name != "python"]
"""As Dask is asked for them."""
_RECORDED = ("sure-dist", "numpy", "scipy", "numba", "llvmlite", "dask", "distributed", "xarray", "zarr")


@cache
def versions() -> dict[str, str]:
    machine = {"python": platform.python_version(), "platform": f"{platform.system()} {platform.machine()}"}
    return {name: _installed(name) for name in _RECORDED} | machine


def mismatches(submitted: Mapping[str, str], there: Mapping[str, str | None]) -> list[str]:
    """How another process differs from the one that submitted the job. Python's patch release may differ."""

    def essential(name: str, version: str | None) -> object:
        return str(version).split(".")[:2] if name == "python" else version

    return [
        f"{name} {there.get(name) or 'is missing'} (submitted with {submitted[name]})"
        for name in MUST_MATCH
        if essential(name, there.get(name)) != essential(name, submitted[name])
    ]


def check_cluster(submitted: Mapping[str, str], reports: Mapping[str, Any]) -> None:
    """``reports`` are what Dask's ``get_versions`` says of each place."""
    places: dict[str, list[str]] = {}
    for place, report in reports.items():
        there = {name: report["packages"].get(name.replace("-", "_")) for name in MUST_MATCH}
        there["python"] = ".".join(there["python"].split(".")[:3])
        if differences := mismatches(submitted, there):
            places.setdefault(", ".join(differences), []).append(place)
    if places:
        lines = [
            f"  {first} and {len(others)} more: {text}" if others else f"  {first}: {text}"
            for text, (first, *others) in places.items()
        ]
        raise InputError("\n".join(["The cluster does not match this machine. Install the same versions:", *lines]))


@lru_cache(maxsize=1)
def libraries(modules: frozenset[str]) -> dict[str, str]:
    """The versions of the installed releases that provide these top-level modules, but for those of ``versions``."""
    others = {name for name in modules - sys.stdlib_module_names - {"sure_dist", *_RECORDED} if name[0] != "_"}
    files = {name: getattr(sys.modules.get(name), "__file__", None) for name in others}
    installed = [name for name, file in files.items() if file and is_installed(Path(file))]
    return {release: _installed(release) for name in sorted(installed) for release in _releases(name)}


def processor(libraries: list[dict[str, Any]]) -> str:
    """The kind of CPU, and the kernels that the ``libraries`` of threadpoolctl's list have chosen for it."""
    kernels = {f"{each['internal_api']} {each['architecture']}" for each in libraries if each.get("architecture")}
    return ", ".join([_cpu(), *sorted(kernels)])


@cache
def _cpu() -> str:
    with suppress(OSError, StopIteration), Path("/proc/cpuinfo").open() as lines:
        return next(line for line in lines if line.startswith("model name")).partition(":")[2].strip()
    return platform.processor() or platform.machine()


@cache
def _releases(module: str) -> list[str]:
    """Most have their module's name, which spares reading the lists of all."""
    return [module] if any(metadata.distributions(name=module)) else _by_module().get(module, [])


_by_module = cache(metadata.packages_distributions)


@cache
def _installed(name: str) -> str:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return "not installed"
