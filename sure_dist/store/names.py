"""Which names a store can give to an axis or a variable, and how it tells axis values apart."""

import json
import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np

from sure_dist.errors import InputError
from sure_dist.store.location import JOURNAL

REPLICATION = "replication"
STATUS = "replication_status"
METADATA = "zarr.json"
MAX_VARIABLES = 250

PENDING, DONE, FAILED, NOT_WANTED = range(4)
"""The values of ``STATUS``."""

_RESERVED = (REPLICATION, STATUS, "statistic", METADATA, JOURNAL)
_UNSAFE = re.compile(r"[/\\\x00-\x1f\x7f\ud800-\udfff]|^[.\s]|^__|[.\s]$|\.partial$")
_NOT_ON_WINDOWS = re.compile(
    r'[<>:"|?*]|^(?=(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[0-9¹²³]) *(\.|$)).', re.IGNORECASE
)


def check_name(name: str) -> None:
    """A name becomes a folder, so it must be one plain path component."""
    if not name or _UNSAFE.search(name) or len(name.encode()) > 200:
        raise InputError(
            f"{name!r} cannot name an array. Use up to 200 bytes with no slash or control character, "
            "no dot or space at either end, and no leading __."
        )
    if name.casefold() in _RESERVED:
        raise InputError(f"The name {name!r} is reserved in results. Choose another.")


def check_names(axes: Iterable[str], variables: Iterable[str]) -> None:
    """Axes and variables share one folder, which on some disks ignores letter case and how an accent is encoded."""
    axes, variables = list(axes), list(variables)
    if len(variables) > MAX_VARIABLES:
        raise InputError(f"{len(variables)} variables are past the limit of {MAX_VARIABLES}. Return fewer.")
    if shared := next((name for name in variables if name in axes), None):
        raise InputError(
            f"{shared!r} is both a result and an axis or formula of the sweep, and they share one set of names. "
            "Rename the result, or leave it out if it only repeats the parameter."
        )
    seen: dict[str, str] = {}
    for name in [*axes, *variables]:
        check_name(name)
        if (folded := unicodedata.normalize("NFD", name_on_windows(name)).casefold()) in seen:
            raise InputError(
                f"{seen[folded]!r} and {name!r} cannot both name an axis or a variable of the results, "
                "since some disks ignore letter case. Rename one."
            )
        seen[folded] = name


def name_on_windows(name: str) -> str:
    """With percent codes, as in a URL, for what a folder's name cannot have there: p%3C0.05 and %61ux."""
    return _NOT_ON_WINDOWS.sub(lambda found: f"%{ord(found[0]):02X}", name)


def value_key(value: Any) -> str:
    """The text that identifies a parameter's value. 2 and 2.0 share it; 1, true and "1" do not."""
    if isinstance(value, list):
        return f"[{', '.join(map(value_key, value))}]"
    if isinstance(value, float) and value.is_integer() and abs(value) <= 2**63:
        return str(int(value))
    return json.dumps(value, ensure_ascii=False)


def labels(values: list[Any]) -> np.ndarray:
    """An axis as a coordinate: booleans, integers or floats where all of its values are, and text otherwise."""
    kinds = set(map(type, values))
    if kinds == {bool} or kinds <= {int, float}:
        return np.array(values)
    return np.array([value if isinstance(value, str) else value_key(value) for value in values], dtype=object)
