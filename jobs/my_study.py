"""A study of your own. Try it with: sure-dist check my_study.py:simulate --set n=10"""

import numpy as np
from scipy.special import ndtri, stdtrit


def simulate(rng, n: int, skewed=False, interval="t", level=0.95):
    """One replication: does a confidence interval cover the true mean, which is 1?"""
    sample = rng.exponential(size=n) if skewed else rng.normal(1, size=n)
    quantile = stdtrit(n - 1, (1 + level) / 2) if interval == "t" else ndtri((1 + level) / 2)
    margin = quantile * sample.std(ddof=1) / np.sqrt(n)
    return {"covered": abs(sample.mean() - 1) <= margin, "width": 2 * margin}


def simulate_batch(rng, batch, n: int, skewed=False, interval="t", level=0.95):
    """The same for many replications at once, which is far faster: each result is an array of length batch."""
    samples = rng.exponential(size=(batch, n)) if skewed else rng.normal(1, size=(batch, n))
    quantile = stdtrit(n - 1, (1 + level) / 2) if interval == "t" else ndtri((1 + level) / 2)
    margin = quantile * samples.std(axis=-1, ddof=1) / np.sqrt(n)
    return {"covered": abs(samples.mean(axis=-1) - 1) <= margin, "width": 2 * margin}
