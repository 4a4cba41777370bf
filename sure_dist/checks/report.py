"""Run a list of named checks, and say how they went."""

import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from sure_dist.engine.jobs.settings import about, shown
from sure_dist.errors import InputError, SureDistError
from sure_dist.families.user.code import CodeFailure
from sure_dist.inputs.names import choose
from sure_dist.plugins.promises import Breach, Promise
from sure_dist.studies.base import Study
from sure_dist.studies.parameters import REQUIRED


class Finding(SureDistError):
    """Something to know about the code that makes no result wrong. The other checks go on."""


class Checks(Protocol):
    """A check raises if it fails, and may return a note. ``setting`` holds the parameters that they run with."""

    setting: Mapping[str, Any]

    def listed(self) -> Mapping[Promise, Callable[[], str | None]]: ...


@dataclass(frozen=True)
class Result:
    name: str
    outcome: Literal["passed", "finding", "failed", "not run"]
    message: str = ""


@dataclass(frozen=True)
class Report:
    """It is true if every check ran and none failed, and prints as the command shows it."""

    subject: str
    parameters: Mapping[str, Any]
    results: tuple[Result, ...]

    @property
    def passed(self) -> bool:
        return all(result.outcome in ("passed", "finding") for result in self.results)

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        setting = ", ".join(f"{key} = {shown(value)}" for key, value in self.parameters.items())
        lines = [f"{self.subject} with {setting}" if setting else self.subject]
        for result in self.results:
            lines.append(f"  {'FAILED' if result.outcome == 'failed' else result.outcome:8} {result.name}")
            if result.message:
                lines.append(textwrap.indent(result.message, " " * 11))
        return "\n".join(lines)


def run_checks(subject: str, checks: Checks) -> Report:
    """Each check relies on those before it, so the first failure ends the run."""
    listed = checks.listed()
    results = {name: Result(name.value, "not run") for name in listed}
    for name, run in listed.items():
        try:
            results[name] = Result(name.value, "passed", run() or "")
        except Finding as finding:
            results[name] = Result(name.value, "finding", str(finding))
        except SureDistError as error:
            broken = error.promise if isinstance(error, Breach) else name
            message = error.traceback if isinstance(error, CodeFailure) else ""
            results[broken] = Result(broken.value, "failed", message or str(error))
            break
    return Report(subject, checks.setting, tuple(results.values()))


def cell_of(study: Study, given: Mapping[str, Any]) -> dict[str, Any]:
    """The one cell with these values. A list is one value here, with or without a job's ``{ value = [...] }``."""
    cell = {name: parameter.default for name, parameter in study.parameters.items()}
    for key, value in given.items():
        name = key if study.parameter(key) else choose(key, study.parameters, "parameter")
        parameter = study.parameter(name)
        assert parameter is not None
        with about(f"{name} = {shown(value)}"):
            cell[name] = parameter.convert(value.get("value", value) if isinstance(value, dict) else value)
    if missing := [name for name, value in cell.items() if value is REQUIRED]:
        options = " ".join(f"--set {name}=..." for name in missing)
        raise InputError(f"{study.name} needs a value for {', '.join(missing)}. Add {options}")
    study.check(cell)
    return cell
