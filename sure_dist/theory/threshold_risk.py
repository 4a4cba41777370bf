"""The risk of a thresholding rule at a fixed threshold, and the threshold of least risk. The noise has variance 1."""

import math
from functools import cache, lru_cache
from typing import Literal, TypeAlias

import numpy as np
from scipy import special

from sure_dist.numerics.arrays import Array, Integers
from sure_dist.numerics.sampling import GAUSSIAN, Noise
from sure_dist.theory.normal import normal_density

Rule: TypeAlias = Literal["hard", "soft", "adaptive_soft"]

_ROOT_2 = math.sqrt(2)
_PAIRS = 2**8  # Pairs of a mean and a threshold in one quadrature, few enough to stay in the cache.
_SCAN = 32  # Thresholds tried at once.


def threshold_risk(rule: Rule, means: Array | float, threshold: Array | float, noise: Noise = GAUSSIAN) -> Array:
    """E (g(m + Z, t) - m)² for each mean m and threshold t, which broadcast. t may be 0 or infinite.

    g(w, t) is 0 for |w| ≤ t, and otherwise w (hard), w - t·sign(w) (soft) or w - t²/w (adaptive soft, the garrote).
    The first two have closed forms, and the last is a quadrature good to about 1e-12.
    """
    return _risk(rule, means, threshold, noise, step=1 / 24)


def total_risk(rule: Rule, means: Array, threshold: float, noise: Noise = GAUSSIAN) -> float:
    """The sum of ``threshold_risk`` over ``means``, to about 1e-11 of it, in a time that hardly grows with them."""
    nodes, weights = _condense(np.abs(means), fineness=4096)
    return float((threshold_risk(rule, nodes, threshold, noise) * weights).sum())


def oracle_threshold(rule: Rule, means: Array, noise: Noise = GAUSSIAN) -> float:
    """The t of least total risk over all ``means``, to about 1e-9 of that risk. It is infinite if none beats that."""
    return _best_threshold(rule, np.array(_condense(np.abs(means)), float).tobytes(), noise)


@lru_cache(maxsize=8)  # A cell's simulation and its exact values both ask, and so do its neighbours with the same data.
def _best_threshold(rule: Rule, condensed: bytes, noise: Noise) -> float:
    nodes, weights = np.frombuffer(condensed).reshape(2, -1)
    if not nodes.any():
        return math.inf

    def risks(thresholds: Array, step: float) -> Array:
        return (_risk(rule, nodes, thresholds[:, None], noise, step) * weights).sum(axis=1)

    # The grid's steps start at a fifth of the noise, and grow to a twentieth of t.
    grid, values = 4 * np.sinh(np.arange(20 * np.arcsinh(nodes.max() + 10)) / 20), np.empty(0)
    while len(values) < len(grid):
        values = np.append(values, risks(grid[len(values) : len(values) + _SCAN], 1 / 6))
        if _least_risk_beyond(rule, nodes, grid[len(values) - 1]) @ weights > values.min():
            break

    # Each promising valley is narrowed on three finer grids, and ends with the vertex of a parabola.
    best, least = math.inf, float(nodes**2 @ weights) * (1 - 1e-12)
    for index in _promising(values, least):
        low, high = grid[max(index - 1, 0)], grid[min(index + 1, len(grid) - 1)]
        for _ in range(3):
            thresholds = np.linspace(low, high, 11)
            found = risks(thresholds, 1 / 12)
            middle = min(max(int(found.argmin()), 1), 9)
            low, high = thresholds[middle - 1], thresholds[middle + 1]
        left, centre, right = found[middle - 1 : middle + 2]
        threshold, risk = thresholds[found.argmin()], found.min()
        if (curvature := left - 2 * centre + right) > 0:
            shift = min(max((left - right) / (2 * curvature), -1), 1)
            threshold = low + (1 + shift) * (high - low) / 2
            risk = centre + shift * (right - left + shift * curvature) / 2
        if risk < least:
            best, least = float(threshold), risk
    # The further digits mean nothing, and would differ between processors, as NumPy's exp and log do.
    return float(f"{best:.7g}")


def _promising(values: Array, at_infinity: float) -> Integers:
    """The local minima on the grid that could turn out best, if each dips by as much as its neighbours rise."""
    padded = np.concatenate([values[1:2], values, values[-1:]])
    lower, higher = np.minimum(padded[:-2], padded[2:]), np.maximum(padded[:-2], padded[2:])
    return np.flatnonzero((values <= lower) & (2 * values - higher <= min(values.min(), at_infinity)))


def _least_risk_beyond(rule: Rule, means: Array, threshold: float) -> Array:
    """A lower bound on the risk at any larger threshold: half of the time, the estimate is at most g(m, t)."""
    power = {"hard": np.inf, "soft": 1, "adaptive_soft": 2}[rule]
    return (means * (threshold / np.maximum(means, threshold)) ** power) ** 2 / 2


def _condense(sizes: Array, fineness: int = 256) -> tuple[Array, Array]:
    """Nodes and weights that stand for many sizes: two for each narrow bin, with its mean and variance."""
    if len(sizes) <= 64:
        nodes, counts = np.unique(sizes, return_counts=True)
        return nodes, counts.astype(float)
    bins = (np.log1p(sizes / 8) * fineness).astype(np.intp)
    counts = np.bincount(bins)
    centres = np.bincount(bins, sizes) / np.maximum(counts, 1)
    spreads = np.sqrt(np.bincount(bins, (sizes - centres[bins]) ** 2) / np.maximum(counts, 1))
    nodes, inverse = np.unique(np.abs([centres - spreads, centres + spreads])[:, counts > 0], return_inverse=True)
    return nodes, np.bincount(inverse.ravel(), np.tile(counts[counts > 0], 2)) / 2


def _risk(rule: Rule, means: Array | float, threshold: Array | float, noise: Noise, step: float) -> Array:
    """`threshold_risk`, with the ``step`` of the garrote's quadrature."""
    size, t = np.broadcast_arrays(np.abs(means, dtype=float), np.asarray(threshold, dtype=float))
    infinite = np.isinf(t)
    t, m = np.where(infinite, 0.0, t), np.stack([size, -size])
    # By symmetry, the part where w < -t is the part where w > t for the mean -m.
    edge = t - m
    outer, first, second = _tail_moments(np.abs(edge), noise)
    tail, second = np.where(edge > 0, outer, 1 - outer), np.where(edge > 0, second, 1 - second)
    deleted = np.where(edge[0] > 0, 1 - outer[0], outer[0]) - outer[1]
    if rule == "soft":
        second = second + t * (t * tail - 2 * first)
    elif rule == "adaptive_soft":
        second = second + _garrote_excess(m.ravel(), np.broadcast_to(t, m.shape).ravel(), noise, step).reshape(m.shape)
    return np.where(infinite, size**2, size**2 * deleted + second.sum(axis=0))


def _garrote_excess(means: Array, thresholds: Array, noise: Noise, step: float) -> Array:
    """E[(t²/w)(t²/w - 2z); w > t] with w = m + z: the garrote's risk less that of hard thresholding, on one side.

    The integral is over asinh z, in two pieces that meet at the density's peak, by the tanh-sinh rule, whose nodes
    crowd at the ends. That copes with heavy tails, Laplace's kink, and the pole at w = 0 when t is small.
    """
    shares, weights = _tanh_sinh(step)
    reach = {"gaussian": 10.0, "laplace": 32.0}.get(noise.name) or -special.stdtrit(noise.degrees, 1e-20)
    furthest = reach * (1001 if noise.name == "student_t" else 1)  # A piece that starts beyond this adds nothing.
    edges, out = thresholds - means, np.zeros(len(means))
    middles = np.maximum(edges, 0)
    for low, high in ((np.maximum(edges, -reach), middles), (middles, middles + reach * (1 + middles / 8))):
        live = np.flatnonzero((low < high) & (thresholds > 0) & (low < furthest))
        for at in range(0, len(live), _PAIRS):
            pairs = live[at : at + _PAIRS, None]
            start, t = np.arcsinh(low[pairs]), thresholds[pairs]
            length = np.arcsinh(high[pairs]) - start
            growth = np.exp(start + length * shares)
            z = (growth - 1 / growth) / 2
            pull = t * t / np.maximum(means[pairs] + z, t)
            values = pull * (pull - 2 * z) * _density(z, noise) * (growth - z) * weights
            out[pairs] += length * values.sum(axis=1, keepdims=True)
    return out


@cache
def _tanh_sinh(step: float) -> tuple[Array, Array]:
    """Nodes in (0, 1) and their weights (Takahasi and Mori, 1974)."""
    x = np.arange(-round(3 / step), round(3 / step) + 1) * step
    inner = np.pi * np.sinh(x)
    return special.expit(inner), step * np.pi * np.cosh(x) * special.expit(inner) * special.expit(-inner)


def _density(z: Array, noise: Noise) -> Array:
    if noise.name == "gaussian":
        return normal_density(z)
    if noise.name == "laplace":
        return np.exp(-_ROOT_2 * np.abs(z)) / _ROOT_2
    degrees = noise.degrees
    peak = special.poch(degrees / 2, 0.5) / math.sqrt(math.pi * (degrees - 2))
    return peak * np.exp(np.log1p(z * z / (degrees - 2)) * (-(degrees + 1) / 2))


def _tail_moments(edge: Array, noise: Noise) -> tuple[Array, Array, Array]:
    """E[Z^j; Z > edge] for j = 0, 1, 2 and edge ≥ 0."""
    density = _density(edge, noise)
    if noise.name == "gaussian":
        tail = special.ndtr(-edge)
        return tail, density, tail + edge * density
    if noise.name == "laplace":
        tail = density / _ROOT_2
        return tail, tail * (edge + 1 / _ROOT_2), tail * (edge * (edge + _ROOT_2) + 1)
    # The first moment is itself the density of Student's t with two degrees fewer, so the second follows by parts.
    degrees = noise.degrees
    first = density * (degrees - 2 + edge * edge) / (degrees - 1)
    tail = special.stdtr(degrees, -edge * math.sqrt(degrees / (degrees - 2)))
    return tail, first, edge * first + special.stdtr(degrees - 2, -edge)
