"""Figures of results, as matplotlib figures that belong to no window."""

from collections.abc import Iterator

import xarray as xr
from matplotlib.figure import Figure

from sure_dist.analysis.figures.histogram import histogram_sheet
from sure_dist.analysis.figures.optimism import PLANS, optimism_sheets
from sure_dist.analysis.figures.roles import MAX_PANELS
from sure_dist.analysis.figures.style import Sheet, wrapped
from sure_dist.analysis.figures.sweep import sweep_sheet
from sure_dist.analysis.quantiles import quantiles
from sure_dist.analysis.results import Conditions, Results, opened, recorded, replications, select
from sure_dist.analysis.summary import present, require_cells, statistic, summarize, summarized
from sure_dist.errors import InputError

_ALL_PANELS = 120  # Drawing is slow, so the figures of single quantities share these, down to four each.
_OWN_UNITS = "Families may tune different things, such as a threshold or a penalty, whose sizes do not compare."


def plot(
    results: Results,
    quantity: str | None = None,
    *,
    x: str | None = None,
    color: str | None = None,
    where: Conditions = (),
) -> Figure:
    """One quantity against the sweep, from results, a summary, a comparison or quantiles.

    The axis ``x`` runs across, ``color`` gives the colours and the others the panels. Those not named are chosen.
    """
    results = select(opened(results), where, quantity or ())
    if len(results.data_vars) != 1:
        raise InputError(f"Name the quantity to plot: one of {', '.join(map(str, results.data_vars))}.")
    require_cells(summary := summarized(results))
    return _noted(sweep_sheet(summary, str(next(iter(results.data_vars))), x=x, colour=color))


def figures(results: Results, *, where: Conditions = ()) -> dict[str, Figure]:
    """The figures of the report, by name."""
    results = select(replications(results), where)
    require_cells(summary := summarize(results))
    return {sheet.name: _noted(sheet) for sheet in sheets(results, summary, tuning_quartiles(results))}


def tuning_quartiles(results: xr.Dataset) -> xr.Dataset | None:
    """ŝ may be infinite, and then has no mean."""
    if results.attrs.get("study") == "excess_optimism" and "tuning" in results:
        return quantiles(results[["tuning"]])
    return None


def sheets(results: xr.Dataset, summary: xr.Dataset, tuning: xr.Dataset | None, every: bool = False) -> Iterator[Sheet]:
    """The study's own figures, and then single quantities against the sweep, its main ones first.

    The studies of optimism have so many that only a few follow their own figures, unless ``every`` is set.
    """
    study, main = results.attrs.get("study"), recorded(results, "headline", [])
    names = sorted(present(summary), key=lambda name: name not in main)
    if (plan := PLANS.get(str(study))) and plan.fits(summary):
        yield from optimism_sheets(summary, plan)
        names = names if every else [name for name in plan.singles if name in names]
    elif study == "thresholding":
        from sure_dist.analysis.figures.thresholding import law_sheet, risk_sheets

        if "scaled_error" in names:
            yield law_sheet(results, summary)
        yield from risk_sheets(summary)
        names = [name for name in names if name not in ("deleted", "squared_error")]
    most_panels = min(MAX_PANELS, max(4, _ALL_PANELS // max(1, len(names))))
    for name in names:
        if statistic(summary, name, "count").size == 1:
            yield histogram_sheet(results, summary, name)
        elif name == "tuning" and tuning is not None:
            medians = tuning.sel({tuning.attrs["quantile_axis"]: [0.5]})
            remark = _OWN_UNITS if summary.sizes.get("family", 1) > 1 else ""
            yield sweep_sheet(medians, name, most_panels=most_panels, remark=remark)
        else:
            yield sweep_sheet(summary, name, most_panels=most_panels)


def _noted(sheet: Sheet) -> Figure:
    """A figure on its own has no caption to say that it shows only a part, so it says so itself."""
    if sheet.part:
        sheet.figure.suptitle(wrapped(sheet.part, sheet.figure.get_figwidth()), fontsize=8)
    return sheet.figure
