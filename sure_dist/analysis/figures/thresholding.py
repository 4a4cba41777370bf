"""The thresholding study: the law of the scaled error, the deletion probability and the scaled risk."""

import inspect
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from sure_dist.analysis.caveats import CAVEATS
from sure_dist.analysis.figures.histogram import FILL_KEY, bin_edges, draw_histogram
from sure_dist.analysis.figures.marks import log_spaced
from sure_dist.analysis.figures.roles import Roles, assign, caption, describe
from sure_dist.analysis.figures.style import (
    BLACK,
    BLUE,
    EXACT,
    SIZE,
    VERMILION,
    Sheet,
    grid,
    key,
    legend_below,
    set_title,
)
from sure_dist.analysis.figures.sweep import draw
from sure_dist.analysis.results import STATISTIC, axes_of, is_numeric, parameter
from sure_dist.analysis.summary import present, statistic
from sure_dist.theory.thresholding.law import ThresholdingLaw

_MOST_LAWS = 12
_CURVE_POINTS = 121


def law_sheet(results: xr.Dataset, summary: xr.Dataset) -> Sheet:
    roles = assign(summary, _counted(summary, "scaled_error"), without=["x", "colour"], most_panels=_MOST_LAWS)
    figure, panels = grid(roles.rows, roles.columns)
    parameters, counts = _parameters(summary), statistic(summary, "scaled_error", "count")
    for number, axes in enumerate(panels.flat):
        index = roles.index(roles.panels[number]) if number < len(roles.panels) else None
        if index is None or not counts[index]:
            axes.set_axis_off()
            continue
        law = ThresholdingLaw.from_parameters({name: values[index] for name, values in parameters.items()})
        right = _draw_law(axes, law, results.isel(dict(zip(roles.kept, index, strict=True))), float(counts[index]))
        set_title(axes, describe(summary, roles.panels[number]))
        last = number % roles.columns == roles.columns - 1
        if number % roles.columns == 0:
            axes.set_ylabel("density", fontsize=SIZE)
        if number + roles.columns >= len(roles.panels):
            axes.set_xlabel("scaled error", fontsize=SIZE)
        if last:
            right.set_ylabel("mass of the atom", fontsize=SIZE, color=VERMILION)
        right.tick_params(labelright=last)
    keys = {
        "simulated": FILL_KEY,
        "exact density": key(BLUE, linewidth=1.4),
        "least squares": key(**EXACT),
        "exact atom": key(VERMILION, marker="o", markerfacecolor="white", markersize=6),
        "simulated atom": key(BLACK, marker=".", linestyle=""),
    }
    legend_below(figure, keys)
    words = (
        "The law of α(estimate − θ)/σ. A deleted coefficient falls on the atom, whose mass is read on the right, and "
        "the density holds the rest. Least squares has the normal law that the oracle property suggests."
    )
    return Sheet("law", "The law of the scaled error", caption(summary, roles, words), roles.part, figure)


def _draw_law(axes: Axes, law: ThresholdingLaw, cell: xr.Dataset, count: float) -> Axes:
    """Returns the second vertical scale, which is for the atom."""
    atom, mass = float(law.atom), float(law.deletion_probability)
    sd = float(law.setting.alpha * law.setting.xi / np.sqrt(law.setting.n))
    # In view: the normal curve, nearly all of the law, and the atom if it has any mass to see.
    ends = [-3.5 * sd, 3.5 * sd, *map(float, law.interval(0.999)), *[atom] * (mass > 5e-4)]
    margin = 0.03 * np.ptp(ends)
    low, high = min(ends) - margin, max(ends) + margin

    deleted = draw_histogram(axes, cell, "scaled_error", bin_edges(low, high, count), count, apart=atom)
    x = np.union1d(np.linspace(low, high, 601), np.linspace(-3.5 * sd, 3.5 * sd, 101))
    axes.plot(x, np.exp(-0.5 * (x / sd) ** 2) / (sd * np.sqrt(2 * np.pi)), color=BLACK, **EXACT)
    axes.plot(x, law.pdf(x), color=BLUE, linewidth=1.4)
    axes.set(xlim=(low, high), ylim=(0, None))

    right = axes.twinx()
    right.plot([atom, atom], [0, mass], color=VERMILION, linewidth=1.4)
    if low <= atom <= high:
        right.plot(atom, mass, "o", color=VERMILION, markerfacecolor="white", markersize=6, clip_on=False)
        right.plot(atom, deleted, ".", color=BLACK, markersize=4, clip_on=False)
    right.set(ylim=(0, 1.04), yticks=[0, 0.5, 1])
    right.spines[["top", "left", "bottom"]].set_visible(False)
    right.spines["right"].set(color=VERMILION, linewidth=0.6)
    right.tick_params(labelsize=SIZE - 1, width=0.6, length=2.5, colors=VERMILION)
    return right


def risk_sheets(summary: xr.Dataset) -> Iterator[Sheet]:
    """Against θ or n if either is swept, or else another numeric axis. With none, against θ all the same."""
    sizes = {axis: summary.sizes[axis] for axis in axes_of(summary) if is_numeric(summary, axis)}
    x = max(sizes, key=lambda axis: (sizes[axis] > 2 and axis in ("theta", "n"), sizes[axis]), default=None)
    if x is None or sizes[x] == 1:
        x = None
        if len(thetas := set(parameter(summary, "theta").ravel().tolist()) - {None}) == 1:
            x = "theta"
            if x not in sizes:
                summary = summary.drop_vars(x, errors="ignore").expand_dims({x: list(thetas)})
    if "deleted" in present(summary):
        words, shown = "How often the estimate is exactly 0.", summary
        counted = summary["deleted"].sel({STATISTIC: "count"}) > 0
        if "rule" in summary.dims and (counted == counted.isel(rule=0)).all():
            words, shown = f"{words} It is the same for every rule.", summary.isel(rule=0)
        yield _risk_sheet(shown, "deleted", x, "deletion probability", words)
    if "squared_error" in present(summary):
        yield _risk_sheet(summary, "squared_error", x, "scaled risk", "n·MSE/(σξ)², which is 1 for least squares.")


def _risk_sheet(summary: xr.Dataset, quantity: str, x: str | None, label: str, words: str) -> Sheet:
    axes, parameters, counted = axes_of(summary), _parameters(summary), _counted(summary, quantity)
    n, sigma, xi = (parameters[name].astype(float) for name in ("n", "sigma", "xi"))
    factor = np.asarray(np.ones_like(n) if quantity == "deleted" else n / (sigma * xi) ** 2)
    values = summary[quantity].sel({STATISTIC: ["mean", "se", "exact", CAVEATS]}).transpose(*axes, STATISTIC)
    values = values.copy(data=values.values * np.where(values[STATISTIC] == CAVEATS, 1, factor[..., None]))
    roles = assign(summary, counted, x=x, without=["x"])
    if x == "theta":
        values, roles = _with_curves(values, roles, parameters, counted)
    level = None if quantity == "deleted" else ("least squares", 1)
    shown = values.to_dataset(name=quantity, promote_attrs=True)
    sheet = draw(shown, quantity, roles, label, words, level=level, probability=quantity == "deleted")
    return replace(sheet, name=label.replace(" ", "_"), title=label.capitalize())


def _with_curves(
    values: xr.DataArray, roles: Roles, parameters: dict[str, np.ndarray], counted: np.ndarray
) -> tuple[xr.DataArray, Roles]:
    """Add exact values between the simulated θ, or about the only one, unless other parameters move with θ."""
    thetas = values["theta"].values[roles.kept["theta"]].astype(float)
    if len(thetas) > _CURVE_POINTS or log_spaced(thetas):
        return values, roles
    curves = []
    for panel in roles.panels:
        for series in roles.series:
            index = roles.index(panel | series)
            found = {name: set(column[index][counted[index]]) for name, column in parameters.items() if name != "theta"}
            if any(len(distinct) > 1 for distinct in found.values()):
                return values, roles
            if counted[index].any():
                curves.append((index, {name: distinct.pop() for name, distinct in found.items()}))
    low, high = thetas.min(), thetas.max()
    if low == high:
        settings = [ThresholdingLaw.from_parameters(cell | {"theta": low}).setting for _, cell in curves]
        reach = max(1.2 * abs(low), *(float((2 * one.threshold + 4) * one.standard_error) for one in settings))
        low, high = 0, np.copysign(reach, low)
    thetas = np.union1d(np.linspace(low, high, _CURVE_POINTS), thetas)
    values = values.assign_coords(theta=values["theta"].astype(float)).reindex(theta=thetas)
    for index, cell in curves:
        law = ThresholdingLaw.from_parameters(cell | {"theta": thetas})
        exact = law.deletion_probability if values.name == "deleted" else law.mse() / law.setting.standard_error**2
        every_theta = tuple(slice(None) if isinstance(at, list) else at for at in index)
        values.sel({STATISTIC: "exact"}).values[every_theta] = exact
    return values, replace(roles, kept=roles.kept | {"theta": list(range(len(thetas)))})


def _counted(summary: xr.Dataset, quantity: str) -> np.ndarray:
    return statistic(summary, quantity, "count") > 0


def _parameters(summary: xr.Dataset) -> dict[str, Any]:
    return {name: parameter(summary, name) for name in inspect.signature(ThresholdingLaw).parameters}
