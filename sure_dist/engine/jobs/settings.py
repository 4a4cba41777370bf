"""The top level of a job file, and ``--set``."""

import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import numpy as np

from sure_dist.errors import InputError
from sure_dist.inputs.files import read_file
from sure_dist.inputs.names import advice, spelling
from sure_dist.store.names import value_key
from sure_dist.studies.parameters import TEXT, Parameter, number, whole

MAX_REPLICATIONS = 10**10
_LONGEST_LIST = 10**7

SETTINGS = {
    "study": Parameter(TEXT, "a built-in study, or file.py:function", "excess_optimism"),
    "seed": Parameter(whole(0, 2**63 - 1), "the one source of all randomness", 0),
    "replications": Parameter(whole(1, MAX_REPLICATIONS), "for each cell; the cap, where precision is set", 1000),
    "precision": Parameter(dict[str, number(gt=0)], "standard errors at which a cell stops, by variable", {}),  # type: ignore[misc,valid-type]
    "min_replications": Parameter(whole(2, MAX_REPLICATIONS), "with precision: no cell stops before this", 1000),
    "timeout": Parameter(number(gt=0), "seconds after which a call of your own code counts as failed", None),
    "methods": Parameter(list[TEXT], "your own study: the parameters that leave the data as they are", []),  # type: ignore[valid-type]
    "files": Parameter(list[TEXT], "more files that your own code reads, to hash and send; * matches any name", []),  # type: ignore[valid-type]
    "sweep": Parameter(dict[str, Any], "the parameters: a list or a range is an axis", {}),
    "exclude": Parameter(list[dict[str, Any]], "tables of values; the cells that match one are dropped", []),
}


@contextmanager
def about(subject: str) -> Iterator[None]:
    """Put ``subject`` before the message of any bad input inside."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{subject}: {error}") from None


def shown(value: Any) -> str:
    """``value`` much as it would stand in a job file, cut short if it is long."""
    if isinstance(value, dict):
        text = "{ " + ", ".join(f"{key} = {shown(item)}" for key, item in value.items()) + " }"
    elif isinstance(value, list):
        text = f"[{', '.join(map(shown, value[:20]))}]"
    else:
        text = value_key(value) if isinstance(value, str | bool) else str(value)
    return text if len(text) <= 80 else text[:77] + "..."


def read_job_file(path: Path) -> dict[str, Any]:
    content = read_file(path)
    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. Each line is key = value, with text in straight quotes, "
            "a decimal point in numbers, and each key once."
        ) from None


def parse_assignment(text: str) -> tuple[str, Any]:
    """KEY=VALUE with a TOML value. A bare word is text, since the shell takes quotes away."""
    key, equals, value = (part.strip() for part in text.partition("="))
    if not (key and equals and value):
        raise InputError(f"--set {text}: write KEY=VALUE, as in --set n=100.")
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except ValueError:
        if value[0] in "[{\"'":
            raise InputError(
                f"--set {text}: the value is not valid TOML. Text inside a list needs quotes that survive the shell, "
                """as in --set 'family=["shrinkage", "ridge"]'."""
            ) from None
        return key, value


def validated(document: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Every top-level setting, with ``overrides`` of top-level or sweep keys applied and defaults filled in."""
    given: dict[str, Any] = {}
    for key, value in _plain(document).items():
        name = spelling(key, SETTINGS)
        if name is None:
            raise InputError(
                f"Unknown key {key!r} at the top level; parameters go under [sweep]. {advice(key, SETTINGS)}"
            )
        if name in given:
            raise InputError(f"{name} is given twice. Keep one.")
        given[name] = value
    for key, value in _plain(overrides).items():
        if name := spelling(key, SETTINGS):
            given[name] = value
        elif isinstance(sweep := given.setdefault("sweep", {}), dict):
            sweep[key.removeprefix("sweep.")] = value
    settings = {name: setting.default for name, setting in SETTINGS.items()}
    for name, value in given.items():
        with about(f"{name} = {shown(value)}"):
            if value is not None or SETTINGS[name].default is not None:
                settings[name] = SETTINGS[name].convert(value)
    return settings


def _plain(value: Any) -> Any:
    """A copy in TOML's types, from a job that was built in Python."""
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, list | tuple | range):
        if len(value) > _LONGEST_LIST:
            raise InputError(f"A list of {len(value):,} values is past the limit of {_LONGEST_LIST:,}.")
        return [_plain(item) for item in value]
    return fspath(value) if isinstance(value, PathLike) else value
