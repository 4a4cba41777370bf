"""The study ``q_error`` against the same work in batched NumPy."""

from collections.abc import Iterator

import numpy as np

from benchmarks.harness import Row, cpu_seconds, ratio
from tests.simulate import simulate

# distribution, measure, n, p, signal, replications, bootstrap draws
CASES = [
    ("bernoulli", "deviance", 60, 2, "zero", 100, 200),
    ("bernoulli", "deviance", 400, 5, "weak_sparsity", 4000, 0),
    ("bernoulli", "deviance", 400, 5, "zero", 20, 200),
    ("bernoulli", "deviance", 3200, 5, "zero", 8, 100),
    ("bernoulli", "deviance", 2000, 20, "weak_sparsity", 2, 200),
    ("bernoulli", "deviance", 30_000, 10, "strong_sparsity", 160, 0),
    ("bernoulli", "squared", 200, 8, "constant", 20, 200),
    ("bernoulli", "zero_one", 1000, 10, "strong_sparsity", 4, 200),
    ("bernoulli", "squared", 20_000, 14, "weak_sparsity", 64, 0),
    ("poisson", "deviance", 50, 3, "constant", 100, 200),
    ("poisson", "deviance", 3200, 5, "zero", 8, 100),
    ("poisson", "squared", 1500, 30, "weak_sparsity", 1, 200),
]


class BatchedNumPy:
    """Newton's method as a careful NumPy user would write it.

    Batches are sized for the cache, each model starts from the one before, Hessians come from one matrix product with
    a table of column products, and the iteration stops at the same accuracy as the study's.
    """

    def __init__(self, x, poisson, measure):
        self.poisson, self.measure, self.rng = poisson, measure, np.random.default_rng(0)
        columns = np.vstack([np.ones(len(x)), x.T])
        nested = (columns[: k + 1] for k in range(len(columns)))
        self.models = [(kept, (kept[:, None] * kept).reshape(-1, len(x))) for kept in nested]
        self.batch = max(16, 32_768 // len(x))

    def moments(self, predictors):
        if self.poisson:
            means = np.exp(predictors)
            return means, means
        means = 1 / (1 + np.exp(-predictors))
        return means, means * (1 - means)

    def draw(self, means, count):
        shape = (count, len(means))
        return (self.rng.poisson(means, shape) if self.poisson else self.rng.random(shape) < means).astype(float)

    def error(self, y, predictors, means):
        if self.measure == "deviance":
            cumulant = means if self.poisson else -np.log(1 - means)
            return 2 * (cumulant.sum(axis=1) - np.vecdot(y, predictors))
        misses = y - (means if self.measure == "squared" else predictors > 0)
        return np.vecdot(misses, misses)

    def penalty(self, size, products, predictors, variances):
        if self.measure == "deviance":
            return np.full(len(predictors), 2.0 * size)
        inverse = np.linalg.inv((variances @ products.T).reshape(-1, size, size))
        spreads = inverse.reshape(len(inverse), -1) @ products
        if self.measure == "squared":
            return 2 * np.vecdot(variances**2, spreads)
        return (2 / np.pi) ** 0.5 * np.vecdot(variances * np.sqrt(spreads), np.exp(-0.5 * predictors**2 / spreads))

    def choose(self, y):
        """The chosen linear predictors and their penalty."""
        mean = y.mean(axis=1, keepdims=True)
        predictors = np.log(mean if self.poisson else mean / (1 - mean)) + np.zeros_like(y)
        means, variances = self.moments(predictors)
        least, chosen, estimate = np.full(len(y), np.inf), np.empty_like(y), np.empty(len(y))
        for size, (columns, products) in enumerate(self.models, 1):
            for _ in range(30 if size > 1 else 0):
                hessians = (variances @ products.T).reshape(-1, size, size)
                shifts = np.linalg.solve(hessians, ((y - means) @ columns.T)[..., None])[..., 0] @ columns
                predictors += shifts
                means, variances = self.moments(predictors)
                if max(shifts.max(), -shifts.min()) < 1e-3:
                    break
            clipped = np.clip(predictors, -10, 10) if max(predictors.max(), -predictors.min()) > 10 else predictors
            fit = (means, variances) if clipped is predictors else self.moments(clipped)
            penalty = self.penalty(size, products, clipped, fit[1])
            criterion = self.error(y, clipped, fit[0]) + penalty
            better = criterion < least
            least[better], chosen[better], estimate[better] = criterion[better], clipped[better], penalty[better]
        return chosen, estimate

    def trials(self, centre, count):
        """Yield the fitted predictors and the excess optimism terms of ``count`` data sets about ``centre``."""
        truth = self.moments(centre)[0]
        for start in range(0, count, self.batch):
            y = self.draw(truth, min(self.batch, count - start))
            chosen, estimate = self.choose(y)
            eta = chosen if self.measure == "deviance" else chosen > 0
            eta = self.moments(chosen)[0] if self.measure == "squared" else eta
            yield chosen, 2 * np.vecdot(eta, y - truth) - estimate


def plain_study(distribution, measure, n, p, signal, replications, draws):
    index = np.arange(1, p + 1)
    shape = {"zero": 0 * index, "weak_sparsity": index**-0.5, "strong_sparsity": index <= np.log(p)}.get(
        signal, index**0
    )
    x = np.random.default_rng(1).standard_normal((n, p))
    peer, truth = BatchedNumPy(x, distribution == "poisson", measure), x @ shape / (np.linalg.norm(shape) or 1)
    for chosen, _ in peer.trials(truth, replications):
        peer.error(peer.draw(peer.moments(truth)[0], len(chosen)), chosen, peer.moments(chosen)[0])
        for centre in chosen if draws else ():
            sum(terms.sum() for _, terms in peer.trials(centre, draws))


def _row(*case) -> Row:
    distribution, measure, n, p, signal, replications, draws = case
    given = {"distribution": distribution, "measure": measure, "n": n, "p": p, "signal": signal}
    return ratio(
        f"{distribution}, {measure}, n = {n}, p = {p}, {signal}, {draws} draws",
        ours=cpu_seconds(lambda: simulate(replications, "q_error", bootstrap_draws=draws, **given)),
        theirs=cpu_seconds(lambda: plain_study(*case), repeats=2),
        target=2,  # Each draw needs all n responses.
    )


def rows() -> Iterator[Row]:
    return (_row(*case) for case in CASES)
