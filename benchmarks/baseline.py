"""The yardstick: the parametric bootstrap in careful NumPy, batched for the cache, with no I/O or scheduling."""

import time

import numpy as np

from sure_dist.studies.signals import signal_shape

PAPER_SIZES = (10, 20, 40, 79, 158, 316, 630, 1257, 2507, 5000)
PAPER_SIGNALS = ("zero", "weak_sparsity", "strong_sparsity")
BATCH_VALUES = 2**14


def shrinkage(y):
    n = y.shape[1]
    factor = np.maximum(1 - n / np.einsum("ij,ij->i", y, y), 0)
    return factor[:, None] * y, n * factor


def soft_threshold(y):
    count, n = y.shape
    candidates = np.zeros((count, n + 1))  # Squared thresholds: 0, and each y².
    np.square(y, out=candidates[:, 1:])
    candidates.sort(axis=1)
    dropped = (candidates.cumsum(axis=1) + np.arange(n, -1, -1) * (candidates + 2)).argmin(axis=1)
    threshold = np.sqrt(candidates[np.arange(count), dropped])[:, None]
    return y - y.clip(-threshold, threshold), n - dropped


def bootstrap_edf(fit, centre, draws, rng):
    rows, edf = max(1, BATCH_VALUES // len(centre)), 0.0
    for done in range(0, draws, rows):
        noise = rng.standard_normal((min(rows, draws - done), len(centre)))
        estimate, df = fit(centre + noise)
        edf += np.einsum("ij,ij->", estimate, noise) - df.sum()
    return edf / draws


def core_seconds(sizes=PAPER_SIZES, signals=PAPER_SIGNALS, replications=5000, draws=1000, timed=3):
    """What the whole sweep would take on one core, from ``timed`` replications of each cell.

    Each cell counts at the quickest of several rounds, so that a disturbance cannot flatter us.
    """
    rng, means = np.random.default_rng(0), [4 * signal_shape(signal, n) for signal in signals for n in sizes]

    def seconds(fit, mean):
        began = time.process_time()
        for y in mean + rng.standard_normal((timed, len(mean))):
            bootstrap_edf(fit, fit(y[None])[0][0], draws, rng)
        return time.process_time() - began

    rounds = [[seconds(fit, mean) for fit in (shrinkage, soft_threshold) for mean in means] for _ in range(3)]
    return float(np.min(rounds, axis=0).sum()) * replications / timed
