"""The law of c·(g(W, τS) − m): one atom, where the coordinate is deleted, and a density."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from sure_dist.numerics.arrays import Array
from sure_dist.theory.normal import normal_density, normal_mass
from sure_dist.theory.thresholding import fixed
from sure_dist.theory.thresholding.interpolation import FEW, Corner, interpolate
from sure_dist.theory.thresholding.quadrature import maximise
from sure_dist.theory.thresholding.scale import Scale
from sure_dist.theory.thresholding.shapes import SHAPES, Shape

_FAR = 1e100  # Stands for an infinite argument: past every tail, yet safe to square.


class ErrorLaw:
    """The law of a scaled error, in the manner of a frozen ``scipy.stats`` distribution. Everything broadcasts.

    Above the atom, P(Y ≤ cu) = E Φ(h(u + m, τS) − m), where h inverts the rule. Below it, the law is the mirror image
    of the one for −m, so each formula is written for the upper side alone.
    """

    def __init__(
        self, rule: str, mean: Array, threshold: Array, degrees: Array | None, unit: Array, atom: Array
    ) -> None:
        """m, τ, d (None for known variance) and c, and the place −cm of the atom as the caller rounds it."""
        self.rule, self._degrees, self._scale = rule, degrees, Scale(degrees)
        self._mean, self._threshold, self._unit, self._atom, _ = np.broadcast_arrays(
            mean, threshold, unit, atom, self._scale.high
        )

    @property
    def atom(self) -> Array:
        """The value that a deleted coordinate gives."""
        return self._atom[()] + 0.0

    @cached_property
    def deletion_probability(self) -> Array:
        """The mass of the atom. It is the same for all three rules."""
        return np.minimum(self._moment(fixed.deletion, ceiling=1.0), 1.0)

    def pdf(self, x: ArrayLike) -> Array:
        """The density of the part outside the atom. It integrates to 1 − ``deletion_probability``."""

        def density(s: Array, u: Array, v: Array, threshold: Array) -> Array:
            t = threshold * s
            return normal_density(u + self._shape.gap(v, t)) * self._shape.slope(v, t)

        _, u, v = self._mirrored(x)
        return self._over_scale(density, self._scale, u, v, self._threshold) / self._unit

    def cdf(self, x: ArrayLike) -> Array:
        """P(Y ≤ x), with the atom included at x = ``atom``."""
        return self._cdf_and_sf(x)[0][()]

    def sf(self, x: ArrayLike) -> Array:
        """P(Y > x), accurate where 1 − cdf is not."""
        return self._cdf_and_sf(x)[1][()]

    def ppf(self, q: ArrayLike) -> Array:
        """The least x with cdf(x) ≥ q. NaN for q outside [0, 1]."""
        q = np.asarray(q, dtype=float)
        (before, _), (at, _) = self._around_atom
        return self._quantile(q, 1 - q, below=q <= before, above=q > at)

    def isf(self, q: ArrayLike) -> Array:
        """The least x with sf(x) ≤ q."""
        q = np.asarray(q, dtype=float)
        (_, before), (_, at) = self._around_atom
        return self._quantile(1 - q, q, below=q >= before, above=q < at)

    def median(self) -> Array:
        return self.ppf(0.5)

    def interval(self, confidence: ArrayLike) -> tuple[Array, Array]:
        """The ends of an interval with equal tails, which holds at least this probability."""
        tail = (1 - np.asarray(confidence, dtype=float)) / 2
        return self.ppf(tail), self.isf(tail)

    def support(self) -> tuple[Array, Array]:
        return self.interval(1.0)

    def mean(self) -> Array:
        return self._unit * self._bias

    def mean_square(self) -> Array:
        """E Y²."""
        return self._unit**2 * self._risk

    def var(self) -> Array:
        square = partial(fixed.mean_square, self._shape)
        return self._unit**2 * self._moment(square, np.abs(self._mean_estimate), np.abs(self._bias))

    def std(self) -> Array:
        return np.sqrt(self.var())

    def rvs(self, size: int | tuple[int, ...] | None = None, random_state: Any = None) -> Array:
        """Random values. ``random_state`` is a seed or a NumPy ``Generator``."""
        rng, size = np.random.default_rng(random_state), self._mean.shape if size is None else size
        z = rng.standard_normal(size)
        s = 1.0 if self._degrees is None else np.sqrt(rng.chisquare(self._degrees, size) / self._degrees)
        w, t = self._mean + z, self._threshold * s
        kept = z - np.sign(w) * self._shape.shrinkage(np.abs(w), t)
        return np.where(np.abs(w) > t, self._unit * kept, self._atom)[()]

    def kolmogorov_distance(self) -> Array:
        """sup |cdf(x) − Φ(x/c)|: the distance from N(0, c²), the normal law that the oracle property promises.

        For m ≥ 0 the difference is greatest above the atom, where it is P(u < Z ≤ u + gap). That falls for u > 0 and
        rises for u < −9. Between them it has at most one peak besides the atom itself.
        """

        def mass(s: Array, u: Array, v: Array, threshold: Array) -> Array:
            return normal_mass(u, self._shape.gap(v, threshold * s))

        def difference(u: Array) -> Array:
            return self._over_scale(mass, self._scale, u, u + size, self._threshold)

        size = np.abs(self._mean)
        _, peak = maximise(difference, np.maximum(-size, -9), np.zeros_like(size))
        return np.minimum(np.maximum(peak, difference(-size)), 1.0)

    @property
    def _shape(self) -> Shape:
        return SHAPES[self.rule]  # Looked up each time, so that a law can be pickled.

    @cached_property
    def _bias(self) -> Array:
        return 0.0 - np.sign(self._mean) * self._moment(partial(fixed.mean_shrinkage, self._shape))

    @cached_property
    def _risk(self) -> Array:
        return self._moment(partial(fixed.mean_square, self._shape), np.abs(self._mean), np.zeros(()))

    @cached_property
    def _mean_estimate(self) -> Array:
        return np.sign(self._mean) * self._moment(partial(fixed.mean_estimate, self._shape))

    def _moment(self, at_fixed: Callable[..., Array], *arguments: Array, ceiling: ArrayLike | None = None) -> Array:
        """E ``at_fixed(|m|, τS, *arguments)``. No rule moves W by more than τS, which gives the usual ceiling."""
        size = np.abs(self._mean)
        return self._scale.mean(
            lambda s, mean, threshold, *rest: at_fixed(mean, threshold * s, *rest),
            *(size, self._threshold, *arguments),
            breaks=self._scale.cliff(self._threshold, lambda z: size + z),
            ceiling=1 + (self._threshold * self._scale.high) ** 2 if ceiling is None else ceiling,
        )

    def _cdf_and_sf(self, x: ArrayLike) -> tuple[Array, Array]:
        """Many points of one law are interpolated, through Φ⁻¹(cdf): that is nearly straight, and keeps both tails."""

        def integrated(x: Array) -> tuple[Array, Array]:
            above, u, v = self._mirrored(x)
            within, beyond = self._tails(self._scale, u, v, self._threshold)
            return np.where(above, within, beyond), np.where(above, beyond, within)

        x = np.asarray(x, dtype=float)
        if self._degrees is None or self._mean.ndim or x.size <= 8 * FEW or not (np.abs(x) < _FAR).all():
            return integrated(x)
        reach = float(3 * self._threshold * self._unit)  # S is seldom above 3, so the law bends most within this.
        corner = Corner(float(self._atom), reach, self._shape.singular)
        z = interpolate(lambda x: _probit(*integrated(x)), x.ravel(), corner).reshape(x.shape)
        return ndtr(z), ndtr(-z)

    def _mirrored(self, x: ArrayLike) -> tuple[Any, Array, Array]:
        """Whether x is on the upper side; then x in standard units, mirrored if not; and its distance from the atom."""
        x = np.clip(np.asarray(x, dtype=float), -_FAR * self._unit, _FAR * self._unit)
        above = x >= self._atom
        distance = np.where(np.isinf(self._atom), np.abs(self._mean), np.abs(x - self._atom) / self._unit)
        return above, np.where(above, x, -x) / self._unit, distance

    def _over_scale(
        self, function: Callable[..., Array], scale: Scale, u: Array, v: Array, threshold: Array, *rest: Array
    ) -> Array:
        """E ``function(S, u, v, τ, *rest)``, for a function of z = u + gap(v, τS)."""
        known_v = np.fmax(v, 0)  # A NaN must not reach the edges of the quadrature.
        breaks = scale.cliff(threshold, lambda z: self._shape.threshold(known_v, np.fmax(z - u, 0)))
        breaks += [bend * known_v / np.maximum(threshold, 1 / _FAR) for bend in self._shape.bends]
        return scale.mean(function, u, v, threshold, *rest, breaks=breaks)

    def _tails(self, scale: Scale, u: Array, v: Array, threshold: Array) -> tuple[Array, Array]:
        """P(Y ≤ cu) and P(Y > cu) on the upper side. The smaller one, as judged at S = 1, is the one integrated."""

        def tail(s: Array, u: Array, v: Array, threshold: Array, sign: Array) -> Array:
            return ndtr(sign * (u + self._shape.gap(v, threshold * s)))

        lower = u + self._shape.gap(v, threshold) < 0
        small = self._over_scale(tail, scale, u, v, threshold, np.where(lower, 1.0, -1.0))
        return np.where(lower, small, 1 - small), np.where(lower, 1 - small, small)

    @cached_property
    def _around_atom(self) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
        """(cdf, sf) just before the atom, and at it."""
        u, zero = np.clip(self._atom / self._unit, -_FAR, _FAR), np.zeros(())
        within, beyond = self._tails(self._scale, -u, zero, self._threshold)
        return (beyond, within), self._tails(self._scale, u, zero, self._threshold)

    def _quantile(self, lower: Array, upper: Array, below: Any, above: Any) -> Array:
        """The x with these two tail probabilities, given its side of the atom."""
        inside = (lower > 0) & (upper > 0)
        solve = (below | above) & inside
        sign = np.where(above, 1.0, -1.0)
        columns = (sign * self._mean, self._threshold, np.where(above, lower, upper), np.where(above, upper, lower))
        mean, threshold, within, beyond = (np.broadcast_to(column, solve.shape)[solve] for column in columns)
        degrees = None if self._degrees is None else np.broadcast_to(self._degrees, solve.shape)[solve]
        u = np.zeros(solve.shape)
        u[solve] = self._solve(mean, threshold, degrees, within, beyond)
        x = sign * np.maximum(self._unit * u, sign * self._atom)
        ends = np.select([lower == 0, upper == 0], [-np.inf, np.inf], np.nan)
        return np.select([solve, inside], [x, self._atom], ends)[()] + 0.0

    def _solve(self, mean: Array, threshold: Array, degrees: Array | None, within: Array, beyond: Array) -> Array:
        """The u on the upper side that has the probabilities ``within`` below it and ``beyond`` above it."""

        def at_fixed(z: Array, t: Array) -> Array:
            w = np.maximum(mean + z, t)
            return np.maximum(z, t - mean) - self._shape.shrinkage(w, t)

        z = _probit(within, beyond)
        if degrees is None:
            return at_fixed(z, threshold)
        from scipy.optimize.elementwise import find_root

        def excess(u: Array, mean: Array, threshold: Array, degrees: Array, within: Array, beyond: Array) -> Array:
            tails = self._tails(Scale(degrees), u, np.maximum(u + mean, 0), threshold)
            found, wanted = np.where(within < beyond, tails[0], tails[1]), np.minimum(within, beyond)
            return np.where(within < beyond, 1, -1) * (np.log(np.maximum(found, 5e-324)) - np.log(wanted))

        # The estimate lies between W and what the largest threshold leaves of W.
        largest = threshold * Scale(degrees).most
        low, high = np.where(mean + z - 1 > largest, at_fixed(z - 1, largest), -mean), np.maximum(z, -mean) + 1
        tolerances = {"xatol": 1e-14, "xrtol": 1e-14, "fatol": 1e-14}
        root = find_root(excess, (low, high), args=(mean, threshold, degrees, within, beyond), tolerances=tolerances)
        return np.where(root.status == -1, low, root.x)  # No change of sign: within rounding of the atom's edge.


def _probit(lower: Array, upper: Array) -> Array:
    """The standard normal value with these two tail probabilities, or ±40 where one of them is 0."""
    return np.copysign(np.maximum(ndtri(np.minimum(lower, upper)), -40), lower - upper)
