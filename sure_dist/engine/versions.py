"""The versions that results depend on, which every process of a job must share."""

import platform
from collections.abc import Mapping
from functools import cache
from importlib import metadata

MUST_MATCH = ("sure-dist", "numpy", "scipy", "numba", "python")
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


def _installed(name: str) -> str:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return "not installed"
