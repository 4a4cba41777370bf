"""Distributed Monte Carlo for the excess optimism of SURE-tuned estimators.

Names are imported when they are first used, so that a command loads only what it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sure_dist.errors import InputError, SureDistError

if TYPE_CHECKING:
    from sure_dist.analysis.comparison import compare as compare
    from sure_dist.analysis.figures import figures as figures
    from sure_dist.analysis.figures import plot as plot
    from sure_dist.analysis.formats import table as table
    from sure_dist.analysis.quantiles import quantiles as quantiles
    from sure_dist.analysis.report import report as report
    from sure_dist.analysis.summary import summarize as summarize
    from sure_dist.api import cancel as cancel
    from sure_dist.api import open_store as open_store
    from sure_dist.api import replay as replay
    from sure_dist.api import run as run
    from sure_dist.api import status as status
    from sure_dist.api import submit_detached as submit_detached
    from sure_dist.engine.jobs.job import Job as Job
    from sure_dist.estimation import estimate as estimate

__version__ = "0.1.0"

_HOMES = {
    "Job": "engine.jobs.job",
    "run": "api",
    "submit_detached": "api",
    "status": "api",
    "cancel": "api",
    "open_store": "api",
    "replay": "api",
    "summarize": "analysis.summary",
    "compare": "analysis.comparison",
    "quantiles": "analysis.quantiles",
    "table": "analysis.formats",
    "plot": "analysis.figures",
    "figures": "analysis.figures",
    "report": "analysis.report",
    "estimate": "estimation",
}
_MODULES = ("theory", "thresholding")

__all__ = ["InputError", "SureDistError", *_HOMES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_MODULES]
