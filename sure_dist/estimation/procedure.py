"""``estimate``: check the request, tune the family, and correct its apparent error."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sure_dist.errors import InputError
from sure_dist.estimation.correction import Method
from sure_dist.estimation.frames import gather
from sure_dist.estimation.observations import LARGEST, observations
from sure_dist.estimation.recipe import Recipe, is_list, real_number
from sure_dist.estimation.regression import Regression
from sure_dist.estimation.result import Estimate
from sure_dist.families.base import Family
from sure_dist.families.limits import MAX_SIGNAL_TO_NOISE

_FEW_DEGREES = 20  # An estimate of σ from fewer degrees of freedom gets a caution.


def estimate(
    y: Any,
    family: str,
    x: Any = None,
    sigma: float | None = None,
    *,
    se: Any = None,
    response: str | None = None,
    predictors: Sequence[str] | None = None,
    ignore: Sequence[str] = (),
    factors: Sequence[str] = (),
    intercept: bool = True,
    standardize: bool | None = None,
    penalty: float | None = None,
    size: int | None = None,
    models: Sequence[Sequence[str | int]] | None = None,
    method: str = "auto",
    draws: int = 1000,
    seed: int = 0,
) -> Estimate:
    """Tune ``family`` by SURE on one data set, and estimate how far too low the minimum of SURE is.

    ``y`` is a vector, with predictors ``x`` as a matrix or DataFrame if there are any. Or it is a DataFrame whose
    columns ``response``, ``se``, ``predictors`` and ``ignore`` name. Rows with missing values are dropped. Text,
    and the predictors named in ``factors``, become dummies.

    The noise has standard deviation ``sigma``, or ``se`` for each row; with neither, it comes from least squares on all
    predictors. A design gets an unpenalised ``intercept``, and ridge ``standardize``s it unless told not to.
    ``penalty``, ``size`` and ``models`` are the family's options. A model lists predictors, by name or counted from 1,
    or where there are none, rows.

    ``method`` is ``stein``, ``bootstrap`` or ``perturbation``; ``auto`` takes Stein's formula where it is unbiased and
    the parametric bootstrap elsewhere, with ``draws`` draws from ``seed`` (Tibshirani and Rosset, section 6).
    """
    recipe = Recipe.named(family)
    name, kind = recipe.name, recipe.kind
    correction = Method.chosen(method, draws, seed, recipe)
    if sigma is not None:
        sigma = real_number("sigma", sigma, 1 / LARGEST, LARGEST)
        if se is not None:
            raise InputError("Give sigma or se, not both.")

    table, roles = gather(y, x, se, response, _names(predictors), _names(ignore) or (), _names(factors) or ())
    data = observations(table, roles, recipe.takes_every_column, intercept and recipe.plugin is None)
    if data.x is None and standardize:
        raise InputError("There are no predictors to standardize.")
    if name == "nearest_neighbors" and data.se is not None:
        raise InputError("nearest_neighbors averages the rows as equals, so it takes sigma and not se.")
    standardize = name == "ridge" if standardize is None else standardize
    regression = Regression(data, intercept and kind.projects and data.x is not None, standardize)

    notes = data.notes + recipe.notes(regression)
    full_model = regression if kind.projects or data.x is None else Regression(data, intercept, standardize=False)
    sigma, sigma_source = _noise_level(sigma, full_model, notes)
    if not np.abs(regression.y).max() <= MAX_SIGNAL_TO_NOISE * sigma:
        raise InputError(f"The noise is lost in rounding: {data.response} is over {MAX_SIGNAL_TO_NOISE:g} times it.")
    tuned = recipe.build(regression, sigma, penalty=penalty, size=size, models=models)
    return _tune(tuned, name, regression, sigma_source, correction, notes)


def _tune(
    family: Family, name: str, regression: Regression, sigma_source: str, method: Method, notes: list[str]
) -> Estimate:
    """Tune and correct in the family's coordinates, where the noise has variance 1, and report in the user's."""
    data, sigma, basis = regression.data, family.problem.sigma, family.basis
    whitened = regression.y / sigma
    y = (whitened if basis is None else whitened @ basis)[None]
    fit = family.tune(y)
    edf, mc_se = method.correct(family, y, fit)
    if shortfall := family.df_shortfall:
        notes.append(
            f"The df of {name} is about {abs(shortfall):.3g} too {'low' if shortfall > 0 else 'high'} at a fixed s, "
            "so SURE is biased before any tuning, and edf includes that bias. See `sure-dist check`."
        )
    inside = fit.estimate[0] if basis is None else basis @ fit.estimate[0]
    train_error = sigma**2 * float(np.sum((whitened - inside) ** 2))
    df_naive = float(fit.df[0]) + regression.intercept
    sure_min = train_error + 2 * sigma**2 * df_naive

    fitted = np.full(len(data.complete), np.nan)
    fitted[data.complete] = regression.fitted(sigma * inside)
    kept = None if (flags := family.kept(y, fit)) is None else flags[0]
    constant, coefficients, selected = None, None, None
    if basis is not None:
        constant, slopes = regression.coefficients(sigma * inside, kept, least_norm=name == "ridge")
        coefficients = dict(zip(data.names, slopes.tolist(), strict=True))
    if kept is not None:
        labels = data.row_numbers if data.x is None else np.array(data.names)
        selected = labels[kept].tolist()
    if dropped := int((~data.complete).sum()):
        counts = ", ".join(f"{column} {count}" for column, count in data.missing.items())
        notes.insert(0, f"Dropped {dropped} of {len(fitted)} rows for missing values ({counts}).")
    if method.draws:
        notes.append("The Monte Carlo error of edf leaves out the bootstrap's bias, which is often larger.")
    return Estimate(
        family=name,
        response=data.response,
        n=len(data.y),
        rows_dropped=dropped,
        missing=data.missing,
        sigma=sigma,
        sigma_source=sigma_source,
        tuning=float(fit.tuning[0]),
        selected=selected,
        train_error=train_error,
        df_naive=df_naive,
        sure_min=sure_min,
        method=method.name,
        draws=method.draws,
        seed=method.seed,
        edf=edf,
        edf_mc_se=mc_se,
        excess_optimism=2 * sigma**2 * edf,
        error_corrected=sure_min + 2 * sigma**2 * edf,
        intercept=constant,
        coefficients=coefficients,
        fitted=fitted,
        notes=notes,
        _tuned=(family, y, fit),
    )


def _noise_level(sigma: float | None, full_model: Regression, notes: list[str]) -> tuple[float, str]:
    """σ, and where it came from."""
    if full_model.data.se is not None:
        return 1.0, "se"
    if sigma is not None:
        return sigma, "given"
    sigma, degrees = full_model.estimate_sigma()
    if degrees < _FEW_DEGREES:
        notes.append(f"σ rests on only {degrees} degrees of freedom, and the correction treats it as known.")
    return sigma, "full_model"


def _names(names: Any) -> list[str] | None:
    """One name or several, as a list of text."""
    if names is None:
        return None
    return [str(name) for name in names] if is_list(names) else [str(names)]
