"""The thresholding study: the law of the scaled error, the deletion probability and the scaled risk."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from sure_dist.analysis.figures.roles import assign, describe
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
    text,
)
from sure_dist.analysis.figures.sweep import caption, draw
from sure_dist.analysis.results import STATISTIC, axes_of, is_numeric, parameter
from sure_dist.analysis.stream import pieces
from sure_dist.analysis.summary import present, statistic
from sure_dist.theory.thresholding.law import ThresholdingLaw

_PARAMETERS = ("rule", "variance", "n", "k", "theta", "sigma", "xi", "eta", "alpha")
_LAWS, _CURVE, _FILL = 12, 121, "#B9D9EE"


def law_sheet(results: xr.Dataset, summary: xr.Dataset) -> Sheet:
    roles = assign(summary, statistic(summary, "scaled_error", "count") > 0, without=["x", "colour"], most_panels=_LAWS)
    figure, panels = grid(roles.rows, roles.columns)
    parameters, counts = _parameters(summary), statistic(summary, "scaled_error", "count")
    for number, axes in enumerate(panels.flat):
        index = roles.index(roles.panels[number]) if number < len(roles.panels) else None
        if index is None or not counts[index]:
            axes.set_axis_off()
            continue
        law = ThresholdingLaw.from_parameters({name: values[index] for name, values in parameters.items()})
        right = _draw_law(axes, law, results[["scaled_error"]].isel(dict(zip(roles.kept, index, strict=True))))
        set_title(axes, [text(words) for words in describe(summary, roles.panels[number])])
        last = number % roles.columns == roles.columns - 1
        axes.set_ylabel("density" * (number % roles.columns == 0), fontsize=SIZE)
        axes.set_xlabel("scaled error" * (number + roles.columns >= len(roles.panels)), fontsize=SIZE)
        right.set_ylabel("mass of the atom" * last, fontsize=SIZE, color=VERMILION)
        right.tick_params(labelright=last)
    keys = {
        "simulated": Patch(color=_FILL),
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


def _draw_law(axes: Axes, law: ThresholdingLaw, cell: xr.Dataset) -> Axes:
    """Returns the second vertical scale, which is for the atom."""
    atom, mass = float(law.atom), float(law.deletion_probability)
    sd = float(law.setting.alpha * law.setting.xi / np.sqrt(law.setting.n))
    ends = [-3.5 * sd, 3.5 * sd, *law.interval(0.999), *[atom] * (mass > 5e-4)]
    margin = 0.03 * np.ptp(ends)
    low, high = min(ends) - margin, max(ends) + margin

    edges = np.linspace(low, high, int(np.clip(np.sqrt(cell.sizes["replication"]) / 1.5, 15, 80)) + 1)
    tallies, deleted, total = np.zeros(len(edges) - 1), 0, 0
    for _, values in pieces(cell):
        errors = values["scaled_error"][~np.isnan(values["scaled_error"])]
        tallies += np.histogram(errors[errors != atom], len(tallies), (low, high))[0]
        deleted, total = deleted + np.count_nonzero(errors == atom), total + len(errors)
    axes.stairs(tallies / total / np.diff(edges), edges, fill=True, color=_FILL)

    x = np.union1d(np.linspace(low, high, 601), np.linspace(-3.5 * sd, 3.5 * sd, 101))
    axes.plot(x, np.exp(-0.5 * (x / sd) ** 2) / (sd * np.sqrt(2 * np.pi)), color=BLACK, **EXACT)
    axes.plot(x, law.pdf(x), color=BLUE, linewidth=1.4)
    axes.set(xlim=(low, high), ylim=(0, None))

    right = axes.twinx()
    right.plot([atom, atom], [0, mass], color=VERMILION, linewidth=1.4)
    if low <= atom <= high:
        right.plot(atom, mass, "o", color=VERMILION, markerfacecolor="white", markersize=6, clip_on=False)
        right.plot(atom, deleted / total, ".", color=BLACK, markersize=4, clip_on=False)
    right.set(ylim=(0, 1.04), yticks=[0, 0.5, 1])
    right.spines[["top", "left", "bottom"]].set_visible(False)
    right.spines["right"].set(color=VERMILION, linewidth=0.6)
    right.tick_params(labelsize=SIZE - 1, width=0.6, length=2.5, colors=VERMILION)
    return right


def risk_sheets(summary: xr.Dataset) -> Iterator[Sheet]:
    """Against θ or n if either is swept, or else another numeric axis. With none, the exact curve over θ shows."""
    swept = [axis for axis in axes_of(summary) if is_numeric(summary, axis) and summary.sizes[axis] > 1]
    x = max(
        swept, key=lambda axis: (summary.sizes[axis] > 2 and axis in ("theta", "n"), summary.sizes[axis]), default=None
    )
    parameters = _parameters(summary)
    n, sigma, xi = (parameters[name].astype(float) for name in ("n", "sigma", "xi"))
    for quantity, name, label, factor, words in (
        ("deleted", "deletion", "deletion probability", np.ones_like(n), "How often the estimate is exactly 0."),
        ("squared_error", "risk", "scaled risk", n / (sigma * xi) ** 2, "n·MSE/(σξ)², which is 1 for least squares."),
    ):
        if quantity not in present(summary):
            continue
        part = summary[[quantity]].sel({STATISTIC: ["mean", "se", "exact"]})
        part[quantity] = part[quantity] * xr.Variable(axes_of(summary), factor)
        counted = statistic(summary, quantity, "count") > 0
        roles = assign(part, counted, x=x, without=["x"])
        if x is None and len(set(parameters["theta"][counted].tolist())) == 1:
            part = _over_theta(part, quantity, parameters, factor, counted)
            kept = {axis: roles.kept.get(axis) or list(range(part.sizes[axis])) for axis in axes_of(part)}
            roles = replace(roles, x="theta", kept=kept | {"theta": list(range(part.sizes["theta"]))})
        sheet = draw(part, quantity, roles, label)
        yield replace(sheet, name=name, title=label.capitalize(), caption=f"{words} {sheet.caption}")


def _over_theta(
    part: xr.Dataset, quantity: str, parameters: dict[str, np.ndarray], factor: np.ndarray, counted: np.ndarray
) -> xr.Dataset:
    """``part`` with θ as an axis, on which only its own θ has simulated values."""
    cells = {
        index: {name: values[index] for name, values in parameters.items()}
        for index in map(tuple, np.argwhere(counted))
    }
    settings = [ThresholdingLaw.from_parameters(cell).setting for cell in cells.values()]
    theta = float(settings[0].theta)
    reach = max(1.2 * abs(theta), *(float((2 * one.threshold + 4) * one.standard_error) for one in settings))
    thetas = np.union1d(np.linspace(0, np.copysign(reach, theta), _CURVE), theta)
    table = np.full((*counted.shape, len(thetas), 3), np.nan)
    table[..., thetas.searchsorted(theta), :] = part[quantity].values
    for index, cell in cells.items():
        law = ThresholdingLaw.from_parameters(cell | {"theta": thetas})
        table[(*index, slice(None), 2)] = factor[index] * (
            law.deletion_probability if quantity == "deleted" else law.mse()
        )
    values = xr.Variable([*("" if axis == "theta" else axis for axis in axes_of(part)), "theta", STATISTIC], table)
    values = values.isel({"": 0}, missing_dims="ignore")
    return xr.Dataset(
        {quantity: values}, {name: part[name].values for name in values.dims if name != "theta"} | {"theta": thetas}
    )


def _parameters(summary: xr.Dataset) -> dict[str, Any]:
    return {name: parameter(summary, name) for name in _PARAMETERS}
