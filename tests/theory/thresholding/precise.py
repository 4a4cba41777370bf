"""The textbook formulas in 60-digit arithmetic, in standard units: m = θ/se, τ = √n·η and d = n − k or None."""

from itertools import pairwise

import mpmath
import numpy as np

from sure_dist.thresholding import ThresholdingLaw

mp = mpmath.mp.clone()
mp.dps = 60

N = 4**24  # A power of four, so that √n is exact.


def law(rule, m, tau, d=None):
    """The law with se = 1 and c = 1."""
    variance, k = ("known", None) if d is None else ("unknown", N - d)
    return ThresholdingLaw(rule, variance, n=N, k=k, theta=m, xi=2.0**24, eta=np.divide(tau, 2.0**24))


def over_scale(function, d, marks=()):
    """E function(S), by Gauss's rule on fine panels, wherever a scan finds the integrand within e⁻⁴⁵ of its peak."""
    if d is None:
        return function(mp.one)
    half = mp.mpf(d) / 2
    constant = mp.log(2) + half * mp.log(half) - mp.loggamma(half)

    def integrand(s):
        return mp.exp(constant + (d - 1) * mp.log(s) - half * s * s) * function(s)

    spread = 1 / np.sqrt(2 * d)
    grid = np.concatenate([1 + spread * np.arange(-60, 61, 1.5), np.geomspace(1e-14, 1, 40 if d < 2000 else 1), marks])
    grid = np.unique(np.clip(grid, max(1e-30, 1 - 60 * spread), 1 + 60 * spread))
    heights = [abs(integrand(mp.mpf(s))) * s for s in grid]
    floor = max(heights) * mp.exp(-45)
    roots, weights = np.polynomial.legendre.leggauss(20)
    total = mp.zero
    for i, (a, b) in enumerate(pairwise(grid)):
        if max(heights[i : i + 2]) > floor:
            nodes = (mp.mpf(a) + (b - a) / 2 * (1 + mp.mpf(root)) for root in roots)
            total += (b - a) / 2 * mp.fdot(weights, map(integrand, nodes))
    return total


def inverse(rule, v, t):
    """The largest w with g(w, t) ≤ v, and its derivative in v."""
    sign = 1 if v >= 0 else -1
    if rule == "hard":
        return sign * max(abs(v), t), int(abs(v) > t)
    if rule == "soft":
        return v + sign * t, 1
    root = mp.sqrt(v * v + 4 * t * t)
    return (v + sign * root) / 2, (1 + abs(v) / root) / 2


def at_point(what, rule, m, tau, d, x):
    """The "cdf", "sf" or "pdf" at x."""
    v = mp.mpf(x) + m

    def given(s):
        w, slope = inverse(rule, v, tau * s)
        return mp.npdf(w - m) * slope if what == "pdf" else mp.ncdf(w - m if what == "cdf" else m - w)

    size = abs(float(v))
    w = np.maximum(np.sign(float(v) or 1) * m + np.arange(-40, 41, 0.5), size)
    t = {"hard": w, "soft": w - size, "adaptive_soft": np.sqrt(w * (w - size))}[rule]
    return over_scale(given, d, np.append(t, size * (1 - 1e-15)) / tau)


def fixed_moments(rule, m, t):
    """The deletion probability, bias and risk at the threshold t, in closed form."""
    m, t = mp.mpf(m), mp.mpf(t)
    upper, lower = t - m, -t - m
    deleted = mp.ncdf(t - abs(m)) - mp.ncdf(-t - abs(m))
    kept, edges = mp.ncdf(-upper) + mp.ncdf(lower), mp.npdf(upper) + mp.npdf(lower)
    bias = -m * deleted + mp.npdf(upper) - mp.npdf(lower)
    risk = m * m * deleted + kept + upper * mp.npdf(upper) - lower * mp.npdf(lower)
    if rule == "soft":
        bias, risk = bias - t * (mp.ncdf(-upper) - mp.ncdf(lower)), risk + t * t * kept - 2 * t * edges
    if rule == "adaptive_soft":
        top = max(t, abs(m))
        points = sorted({t, *(max(t, top + step) for step in (-14, -5, 0, 0.1, 1, 5, 14))})
        height = mp.npdf(top - abs(m))
        j = height * mp.quad(lambda w: (mp.npdf(w - m) - mp.npdf(w + m)) / (w * height), points)
        bias, risk = bias - t * t * j, risk + t**3 * edges - (2 * t * t + t**4) * (kept - m * j)
    return deleted, bias, risk


def moment(index, rule, m, tau, d):
    return over_scale(lambda s: fixed_moments(rule, m, tau * s)[index], d, (abs(m) + np.arange(-40, 41, 1.0)) / tau)
