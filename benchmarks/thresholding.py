"""The thresholding study: replications a second, and the exact cdf against point-by-point quadrature."""

import math
import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy.integrate import quad

from benchmarks.harness import CORES, Row, command_seconds, cpu_seconds, ratio, script_seconds
from sure_dist.thresholding import RULES, ThresholdingLaw
from tests.simulate import simulate

REPLICATIONS = 10_000_000
JOB = f"""
study = "thresholding"
seed = 1
replications = {REPLICATIONS}

[sweep]
rule = ["hard", "soft", "adaptive_soft"]
variance = ["known", "unknown"]
n = 40
k = 35
theta = 0.16
eta = 0.05
"""


def quad_cdf(rule: str, mean: float, threshold: float, degrees: int, x: float) -> float:
    """E Φ(h(x + m, τS) − m) to 1e-10, over a range that fits S. ``math`` is quicker than NumPy on one number."""
    v = x + mean
    sign, constant = math.copysign(1, v), math.log(2) + degrees / 2 * math.log(degrees / 2) - math.lgamma(degrees / 2)
    inverse = {
        "hard": lambda t: sign * max(abs(v), t),
        "soft": lambda t: v + sign * t,
        "adaptive_soft": lambda t: (v + sign * math.sqrt(v * v + 4 * t * t)) / 2,
    }[rule]

    def integrand(s: float) -> float:
        density = math.exp(constant + (degrees - 1) * math.log(s) - degrees * s * s / 2)
        return density * math.erfc((mean - inverse(threshold * s)) / math.sqrt(2)) / 2

    low, high = max(0, 1 - 8 / math.sqrt(degrees)), 1 + 8 / math.sqrt(degrees)
    edges = sorted({low, 1, min(max(abs(v) / threshold, low), high), high})
    return sum(quad(integrand, a, b, epsabs=0, epsrel=1e-10, limit=200)[0] for a, b in pairwise(edges))


def cdf_rows() -> Iterator[Row]:
    x = np.linspace(-4, 4, 1000)
    for n, k, eta in ((40, 35, 0.05), (12, 11, 0.4), (100, 10, 0.2)):
        for rule in RULES:
            law = partial(ThresholdingLaw, rule, "unknown", n=n, k=k, theta=0.16, eta=eta)
            standard = (rule, 0.16 * math.sqrt(n), eta * math.sqrt(n), n - k)
            peer = np.vectorize(partial(quad_cdf, *standard), otypes="d")
            np.testing.assert_allclose(law().cdf(x), peer(x), rtol=1e-10)
            ours, theirs = cpu_seconds(lambda law=law: law().cdf(x), 10), cpu_seconds(partial(peer, x))
            case = f"cdf at 1000 points, {rule}, n − k = {n - k}, √n·η = {eta * math.sqrt(n):.2g}"
            yield ratio(case, ours=ours, theirs=theirs, target=50, peer="quad")


def rows() -> Iterator[Row]:
    yield from cdf_rows()
    for n, k in ((40, 35), (10**9, 10**6)):
        cell = {"rule": "adaptive_soft", "variance": "unknown", "n": n, "k": k, "theta": n**-0.5, "eta": n**-0.5}
        seconds = cpu_seconds(partial(simulate, 100_000, "thresholding", **cell))
        yield Row(f"one replication in the study, n = {n:,}, k = {k:,}", seconds * 1e4, "ns")
    with tempfile.TemporaryDirectory() as folder:
        job = Path(folder, "job.toml")
        job.write_text(JOB)
        command = command_seconds("submit", job, "--out", Path(folder, "command.zarr"), "--workers", CORES)
        for way, seconds in (("submit", command), ("run", script_seconds(job, Path(folder, "script.zarr")))):
            case, detail = f"{way} on two workers, storage included", f"{6 * REPLICATIONS:,} in {seconds:.3g} s"
            yield Row(case, 6 * REPLICATIONS / seconds, "a second", 5e6, detail=detail)
