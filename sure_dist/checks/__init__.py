"""Hold a family or a user's study to its contract."""

import inspect
from collections.abc import Mapping
from typing import Any

from sure_dist.checks.report import Report, Result, run_checks
from sure_dist.inputs.files import Files
from sure_dist.plugins.loading import is_plugin, load_plugin

__all__ = ["Report", "Result", "check"]


def check(name: str, parameters: Mapping[str, Any] | None = None) -> Report:
    """Check ``file.py:Name``, a family or a study, or the built-in family of that name.

    ``parameters`` are those of a job's sweep, with one value each. A broken promise is a failed result in the report;
    a file that cannot be loaded, or a wrong parameter, raises ``InputError``.
    """
    files, parameters = Files(), dict(parameters or {})
    target = load_plugin(files, name).target if is_plugin(name) else None
    if callable(target) and not inspect.isclass(target) and not hasattr(target, "estimate"):
        from sure_dist.checks.study import StudyChecks

        return run_checks(name, StudyChecks(files, name, parameters))
    from sure_dist.checks.family import family_checks

    return run_checks(name, family_checks(files, name, parameters))
