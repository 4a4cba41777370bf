"""Match a name that a user typed against the valid ones."""

import difflib
from collections.abc import Iterable

from sure_dist.errors import InputError


def spelling(name: str, valid: Iterable[str]) -> str | None:
    """The valid name that ``name`` is, or else the only one that differs from it by letter case or outer spaces."""
    valid = list(valid)
    if name in valid:
        return name
    alike = [other for other in valid if other.casefold() == name.strip().casefold()]
    return alike[0] if len(alike) == 1 else None


def advice(name: str, valid: Iterable[str]) -> str:
    """The nearest valid name, if any is near, and the list."""
    valid = list(valid)
    nearest = difflib.get_close_matches(name.lower(), valid, n=1, cutoff=0.5)
    listed = ", ".join(valid[:40]) + (", ..." if len(valid) > 40 else "")
    return (f"Did you mean {nearest[0]}? " if nearest else "") + f"Choose from: {listed or '(there is none)'}."


def choose(name: str, valid: Iterable[str], kind: str) -> str:
    """The valid spelling of ``name``, or an error that says which ``kind`` of name is unknown."""
    valid = list(valid)
    found = spelling(name, valid)
    if found is None:
        raise InputError(f"Unknown {kind} {name!r}. {advice(name, valid)}")
    return found
