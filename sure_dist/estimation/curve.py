"""SURE against s, for one data set."""

from collections.abc import Iterable
from functools import singledispatch
from typing import Any

import numpy as np

from sure_dist.estimation.result import Curve
from sure_dist.families.base import Family, Fit
from sure_dist.families.ridge.family import DiagonalShrinkage
from sure_dist.families.shrinkage import Shrinkage
from sure_dist.families.smoothers import NearestNeighbors
from sure_dist.families.subsets import BestSubset, NestedSubsets, Subsets
from sure_dist.families.threshold import SoftThreshold
from sure_dist.families.user.domain import Grid
from sure_dist.families.user.family import UserFamily
from sure_dist.numerics.arrays import Array, Integers

_POINTS = 400
_MARGIN = 300.0  # A range of s reaches this factor past the scales at which SURE changes.


def sure_curve(family: Family, y: Array, fit: Fit, sure_min: float) -> Curve:
    """``y`` is one row in the family's coordinates; tuning on it gave ``fit``, whose SURE in full is ``sure_min``."""
    curve = _whitened(family, y, fit)
    order = np.argsort(curve.s, kind="stable")
    above = curve.sure[order] - _sure(y, fit.estimate, fit.df)
    return curve._replace(s=curve.s[order], sure=sure_min + family.problem.sigma**2 * above)


@singledispatch
def _whitened(family: Family, y: Array, fit: Fit) -> Curve:
    """The curve in units of σ², without the part of the data that lies outside the design."""
    raise TypeError(f"No curve is registered for {type(family).__name__}.")


@_whitened.register
def _shrinkage(family: Shrinkage, y: Array, fit: Fit) -> Curve:
    s = _log_grid(np.ones(1), fit)
    return Curve(s, _at(family, y, 1 / (1 + s[:, None])), fit.tuning[0], "s, in the factor 1/(1 + s)", log=True)


@_whitened.register
def _ridge(family: DiagonalShrinkage, y: Array, fit: Fit) -> Curve:
    eigenvalues = family.singular_values**2
    s = _log_grid(eigenvalues, fit)
    sure = [_sure(y, shares * y, shares) for shares in (eigenvalues / (eigenvalues + value) for value in s)]
    return Curve(s, np.array(sure), fit.tuning[0], "penalty s", log=True)


@_whitened.register
def _threshold(family: SoftThreshold, y: Array, fit: Fit) -> Curve:
    """SURE drops at each |y| and climbs in between, so take both sides of those nearest to the minimum."""
    sizes, sigma = np.abs(y[0]), family.problem.sigma
    tuned = fit.tuning[0] / sigma
    even = np.linspace(0, min(1.05 * sizes.max(), 2 * tuned + 4) or 1, _POINTS)
    near = sizes[np.argsort(np.abs(sizes - tuned))[: _POINTS // 2]]
    near = near[near <= even[-1]]
    t = np.unique(np.concatenate([even, near, np.nextafter(near, 0)]))
    label = "threshold" if family.problem.sigmas is None else "threshold, in standard errors"
    return Curve(t * sigma, _at(family, y, t[:, None]), fit.tuning[0], label)


@_whitened.register
def _neighbors(family: NearestNeighbors, y: Array, fit: Fit) -> Curve:
    sure = family.train_errors(y)[:, 0] + 2 * family.traces
    return Curve(np.arange(1.0, len(sure) + 1), sure, fit.tuning[0], "neighbours", log=True, discrete=True)


@_whitened.register
def _nested(family: NestedSubsets, y: Array, fit: Fit) -> Curve:
    ranks = _sizes(family.full_rank, fit.df[0])
    collinear = family.design is not None and family.design.rank < family.design.p
    label = "rank of the model" if collinear else "size of the model"
    return Curve(ranks.astype(float), _at(family, y, ranks[:, None]), fit.df[0], label, discrete=True)


@_whitened.register
def _listed(family: Subsets, y: Array, fit: Fit) -> Curve:
    positions = np.arange(len(family.models))
    sure = _at(family, y, positions[:, None])
    return Curve(positions.astype(float) + 1, sure, fit.tuning[0], "position of the model in the list", discrete=True)


@_whitened.register
def _best_subset(family: BestSubset, y: Array, fit: Fit) -> Curve:
    """The best model of each size."""
    unrotated = y if family.rotation is None else y @ family.rotation.T
    sizes, sure = _sizes(family.full_rank, fit.tuning[0]), []
    for size in sizes.tolist():
        other = BestSubset(family.problem, size=size)
        row = unrotated if other.rotation is None else unrotated @ other.rotation
        sure.append(_sure(row, *other.tune(row)[:2]))
    return Curve(sizes.astype(float), np.array(sure), fit.tuning[0], "size of the best model", discrete=True)


@_whitened.register
def _users(family: UserFamily, y: Array, fit: Fit) -> Curve:
    domain, plan = family.domain, family.pilot.plan
    if isinstance(domain, Grid):
        positions = np.arange(float(len(domain.values)))
    else:
        assert plan is not None
        knots = np.append(plan.knots, fit.detail.positions)
        knots = np.unique(knots[np.isfinite(knots)])
        positions = np.union1d(np.interp(np.linspace(0, len(knots) - 1, _POINTS), range(len(knots)), knots), knots)
    s = domain.tuning(positions)
    log = bool(s.min() > 0 and s.max() > 1000 * s.min())
    return Curve(s, _at(family, y, positions[:, None]), fit.tuning[0], "s", log, discrete=isinstance(domain, Grid))


def _at(family: Family, y: Array, choices: Iterable[Any]) -> Array:
    return np.array([_sure(y, *family.fixed(y[None], choice)) for choice in choices])


def _sure(y: Array, estimate: Array, df: Array) -> float:
    return float(np.sum((y - estimate) ** 2) + 2 * np.sum(df))


def _log_grid(scales: Array, fit: Fit) -> Array:
    tuned = fit.tuning[(fit.tuning > 0) & np.isfinite(fit.tuning)]
    ends = np.append(scales, tuned)
    return np.append(np.geomspace(ends.min() / _MARGIN, ends.max() * _MARGIN, _POINTS), tuned)


def _sizes(largest: int, tuned: float) -> Integers:
    """Every size from 0, or where there are too many, an even spread and those next to the tuned one."""
    near = np.arange(max(tuned - _POINTS // 8, 0), min(tuned + _POINTS // 8, largest) + 1)
    return np.unique(np.concatenate([np.linspace(0, largest, _POINTS // 2).round(), near, [tuned]])).astype(np.int64)
