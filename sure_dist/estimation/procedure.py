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
from sure_dist.estimation.sigma import ask_for_sigma, differences, full_model, residuals
from sure_dist.families.base import Family
from sure_dist.families.limits import MAX_SIGNAL_TO_NOISE
from sure_dist.numerics.keys import stream_key
from sure_dist.numerics.sampling import GAUSSIAN

_FEW_DEGREES = 20  # An estimate of σ from fewer degrees of freedom than this, or than predictors, gets a caution.
_OFF_SPAN = 1e-3  # Fitted values this many σ from the span of the design are not in it.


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

    The noise has standard deviation ``sigma``, or ``se`` for each row. With neither, it comes from least squares on all
    predictors, or for nearest_neighbors from the differences between nearest rows. A design gets an unpenalised
    ``intercept``, and ridge and nearest_neighbors ``standardize`` it unless told not to.
    ``penalty``, ``size`` and ``models`` are the family's options. A model lists predictors, by name or counted from 1,
    or where there are none, rows.

    ``method`` is ``stein``, ``bootstrap`` or ``perturbation``; ``auto`` takes Stein's formula where it is unbiased and
    perturbation elsewhere, with ``draws`` draws from ``seed`` (Tibshirani and Rosset, section 6).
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
    if data.se is not None and not kind.weights_rows:
        raise InputError(f"{name} averages the rows as equals, so it takes sigma and not se.")
    standardize = kind.standardized if standardize is None else standardize
    regression = Regression(data, intercept and kind.projects and data.x is not None, standardize)

    options = {"penalty": penalty, "size": size, "models": models}
    notes = data.notes + recipe.notes(regression)
    source = "se" if data.se is not None else "given" if sigma is not None else kind.sigma_estimate
    linear_model = regression
    if source == "full_model" and data.x is not None and not kind.projects:
        linear_model = Regression(data, intercept, standardize=False)
    if source == "differences":
        recipe.build(regression, 1.0, **options)  # Too many rows are refused before all their pairs are compared.
    if sigma is None:
        sigma = 1.0 if source == "se" else _estimate_sigma(source, linear_model, notes)
    if not np.abs(regression.y).max() <= MAX_SIGNAL_TO_NOISE * sigma:
        raise InputError(f"The noise is lost in rounding: {data.response} is over {MAX_SIGNAL_TO_NOISE:g} times it.")
    tuned = recipe.build(regression, sigma, **options)
    if linear_model is not regression and not _fits_are_linear(tuned, linear_model):
        raise ask_for_sigma(f"{name} fits more than a linear model, whose residuals would count signal as noise.")
    return _tune(tuned, name, regression, source, correction, notes)


def _tune(
    family: Family, name: str, regression: Regression, sigma_source: str, method: Method, notes: list[str]
) -> Estimate:
    """Tune and correct in the family's coordinates, where the noise has variance 1, and report in the user's."""
    data, sigma, basis = regression.data, family.problem.sigma, family.basis
    whitened = regression.y / sigma
    y = (whitened if basis is None else whitened @ basis)[None]
    fit = family.tune(y)
    edf, mc_se = (float(values[0]) for values in method.correct(family, y, fit))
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
        constant, slopes = regression.coefficients(sigma * inside, kept, least_norm=family.least_norm)
        coefficients = dict(zip(data.names, slopes.tolist(), strict=True))
    if kept is not None:
        labels = data.row_numbers if data.x is None else np.array(data.names)
        selected = labels[kept].tolist()
    if dropped := int((~data.complete).sum()):
        counts = ", ".join(f"{column} {count}" for column, count in data.missing.items())
        notes.insert(0, f"Dropped {dropped} of {len(fitted)} rows for missing values ({counts}).")
    if method.draws:
        notes.append("The Monte Carlo error of edf leaves out the bootstrap's bias, and the chance in your data.")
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


def _estimate_sigma(source: str, regression: Regression, notes: list[str]) -> float:
    y, design = regression.y, regression.design
    if source == "differences":
        points = np.arange(float(len(y)))[:, None] if design is None else design.matrix
        sigma, degrees = differences(y, points, regression.rounding)
    elif design is not None:
        sigma, degrees = full_model(y, design, regression.rounding)
    else:
        raise InputError(
            "Without predictors the noise cannot be told from the signal. Give its standard deviation with "
            "--sigma or a column of standard errors with --se or, if the family can use them, name --predictors "
            "(sigma=, se= or predictors= in Python)."
        )
    if degrees < max(_FEW_DEGREES, 0 if design is None else design.p):
        notes.append(
            f"σ rests on only {degrees} degrees of freedom. The correction takes it as known, and may fall short."
        )
    return sigma


def _fits_are_linear(family: Family, model: Regression) -> bool:
    """Whether the fits of a family that works on all n rows lie in the span of the linear ``model``.

    Too large a σ can tune a smoother down to a constant. So it is also tuned on noisier data, which it then follows.
    """
    assert model.design is not None
    y = model.data.y / family.problem.sigma
    noise = GAUSSIAN.draw(stream_key("span"), np.arange(3), len(y)) * np.array([[0], [1], [4]])
    fits = family.tune(y + noise).estimate
    outside = residuals(model.reduce(fits.T).T, model.design)
    return bool(np.abs(outside).max() <= _OFF_SPAN + np.abs(fits).max() / MAX_SIGNAL_TO_NOISE)


def _names(names: Any) -> list[str] | None:
    """One name or several, as a list of text."""
    if names is None:
        return None
    return [str(name) for name in names] if is_list(names) else [str(names)]
