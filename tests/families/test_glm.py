"""The nested GLM kernels against a plain fit of one data set and one model at a time."""

import numpy as np
import pytest
from scipy import optimize, special, stats

from sure_dist.families.glm.algebra import vectors
from sure_dist.families.glm.selection import NestedModels
from sure_dist.numerics.keys import stream_key
from sure_dist.numerics.lanes import WIDTH

PAIRS = [
    ("bernoulli", "deviance"),
    ("bernoulli", "squared"),
    ("bernoulli", "zero_one"),
    ("poisson", "deviance"),
    ("poisson", "squared"),
]


def mean_of(distribution, predictor):
    return np.exp(predictor) if distribution == "poisson" else special.expit(predictor)


def variance_of(distribution, predictor):
    return np.exp(predictor) if distribution == "poisson" else special.expit(predictor) * special.expit(-predictor)


def separated_points(distribution, x, y):
    """The observations whose predictor goes to infinity, by a linear programme (Albert and Anderson, 1984)."""
    n, size = x.shape
    free = y == 0 if distribution == "poisson" else np.ones(n, bool)
    signed = x * np.where(y > 0, 1, -1)[:, None]
    found = optimize.linprog(
        np.append(np.zeros(size), -np.ones(n)),
        A_ub=np.hstack([-signed, np.eye(n)]),
        b_ub=np.zeros(n),
        A_eq=np.hstack([x, np.zeros((n, n))])[~free],
        b_eq=np.zeros((~free).sum()),
        bounds=[(None, None)] * size + [(0, 1)] * n,
    )
    return found.x[size:] > 0.5


def plain_fit(distribution, x, y):
    """Clipped predictors: infinite on the separated points, and from damped Newton steps on the others."""
    out = np.where(y > 0, 10.0, -10.0)
    rest = ~separated_points(distribution, x, y) if len(y) < 100 else np.ones(len(y), bool)
    if not rest.any():
        return out
    x, y, predictor = x[rest], y[rest], np.zeros(rest.sum())

    def loss(predictor):
        cumulant = np.exp(np.minimum(predictor, 99)) if distribution == "poisson" else np.logaddexp(0, predictor)
        return (cumulant - y * predictor).sum()

    for _ in range(200):
        hessian = x.T * variance_of(distribution, predictor) @ x
        step = x @ np.linalg.lstsq(hessian, x.T @ (y - mean_of(distribution, predictor)), rcond=1e-14)[0]
        if np.abs(step).max() < 1e-10:
            break
        while loss(predictor + step) > loss(predictor) + 1e-7:
            step /= 2
        predictor = predictor + step
    out[rest] = np.clip(predictor, -10, 10)
    return out


def plain_error(distribution, measure, y, predictor):
    mean = mean_of(distribution, predictor)
    if measure != "deviance":
        return ((y - (mean if measure == "squared" else mean > 0.5)) ** 2).sum()
    if distribution == "poisson":
        return 2 * (stats.poisson.logpmf(y, y) - stats.poisson.logpmf(y, mean)).sum()
    return -2 * stats.bernoulli.logpmf(y, mean).sum()


def plain_estimate(distribution, measure, x, predictor):
    variance = variance_of(distribution, predictor)
    spread = np.einsum("ij,ji->i", x, np.linalg.solve(x.T * variance @ x, x.T))
    factor = {"deviance": 1, "squared": variance, "zero_one": stats.norm.pdf(predictor, scale=np.sqrt(spread))}
    return 2 * (variance * spread * factor[measure]).sum()


def plain_eta(distribution, measure, predictor):
    mean = mean_of(distribution, predictor)
    return {"deviance": predictor, "squared": mean - 0.5, "zero_one": (mean > 0.5) - 0.5}[measure]


def choose(models, y, truth):
    packs = np.ascontiguousarray(y.reshape(-1, WIDTH, y.shape[1]).transpose(0, 2, 1))
    centres = models.centres(truth[None], np.zeros(len(packs), dtype=np.int64))
    choice, predictors = models.choose(packs, centres, vectors(*packs.shape[:2]))
    return choice, predictors.transpose(0, 2, 1).reshape(y.shape), models.errors(packs, predictors)


def problem(distribution, n, p, amplitude, rows, intercept=0.0):
    rng = np.random.default_rng([n, p])
    x = rng.standard_normal((n, p))
    truth = intercept + amplitude * x[:, :2].sum(axis=1) / 2**0.5
    mean = np.tile(mean_of(distribution, truth), (rows, 1))
    return x, truth, (rng.poisson(mean) if distribution == "poisson" else rng.random(mean.shape) < mean) * 1.0


@pytest.mark.parametrize("distribution", ["bernoulli", "poisson"])
@pytest.mark.parametrize(
    ("n", "p", "amplitude", "intercept"),
    [(9, 5, 1, -1), (6, 2, 0, -2), (23, 4, 3, 0), (23, 20, 3, 0), (50, 3, 0, 0), (301, 9, 1, 0), (1002, 2, 2, 1)],
)
def test_the_choice_is_that_of_plain_fits(distribution, n, p, amplitude, intercept):
    x, truth, y = problem(distribution, n, p, amplitude, WIDTH, intercept)
    designs = [np.column_stack([np.ones(n), x[:, :k]]) for k in range(p + 1)]
    all_fits = [[plain_fit(distribution, design, row) for design in designs] for row in y]
    for measure in (measure for name, measure in PAIRS if name == distribution):
        choice, predictors, errors = choose(NestedModels(x, distribution, measure, p - 1), y, truth)
        assert not choice.unconverged.any()
        for row, fits in enumerate(all_fits):
            train = [plain_error(distribution, measure, y[row], fit) for fit in fits]
            estimates = [plain_estimate(distribution, measure, *pair) for pair in zip(designs, fits, strict=True)]
            shifts = plain_eta(distribution, measure, np.array(fits)) - plain_eta(distribution, measure, truth)
            terms = 2 * shifts @ (y[row] - mean_of(distribution, truth))
            criteria, k = np.add(train, estimates), int(choice.size[row])
            assert criteria[k] == pytest.approx(criteria.min(), rel=1e-9, abs=1e-6)
            assert predictors[row] == pytest.approx(fits[k], abs=1e-5)
            found = [errors, choice.estimate, choice.optimism, choice.fixed_estimate, choice.fixed_optimism]
            expected = [train[k], estimates[k], terms[k], estimates[p - 1], terms[p - 1]]
            assert [values[row] for values in found] == pytest.approx(expected, rel=1e-5, abs=1e-5)
            assert choice.clipped[row] == (np.abs(fits[k]).max() == 10)
            assert choice.any_clipped[row] == (np.abs(fits).max() == 10)


@pytest.mark.parametrize("distribution", ["bernoulli", "poisson"])
def test_means_are_accurate_far_into_the_tails(distribution):
    predictors = np.r_[0.0, -0.0, np.linspace(-40, 40, 100 * WIDTH - 2)].reshape(-1, 1, WIDTH)
    models = NestedModels(np.ones((1, 1)), distribution, "squared", 0)
    misses = np.sqrt(models.errors(np.zeros_like(predictors), predictors))
    np.testing.assert_allclose(misses, mean_of(distribution, predictors.ravel()), rtol=2e-14)


@pytest.mark.parametrize(("distribution", "measure"), PAIRS)
@pytest.mark.parametrize(("n", "p"), [(12, 4), (24, 20), (45, 6), (700, 3)])
def test_a_data_set_does_not_feel_its_neighbours(distribution, measure, n, p):
    x, truth, y = problem(distribution, n, p, 2, 8 * WIDTH)
    y[0], y[1] = 0, 1
    models, order = NestedModels(x, distribution, measure, 1), np.random.default_rng(0).permutation(len(y))
    (choice, predictors, _), (shuffled, shuffled_predictors, _) = (
        choose(models, y, truth),
        choose(models, y[order], truth),
    )
    assert np.array_equal(np.array(choice)[:, order], shuffled)
    assert np.array_equal(predictors[order], shuffled_predictors)


@pytest.mark.parametrize(
    ("distribution", "predictor"),
    [("bernoulli", -3.0), ("bernoulli", 0.4), *(("poisson", value) for value in (-4.0, 0.0, 4.3, 4.5, 10.0))],
)
def test_responses_have_their_law(distribution, predictor):
    n, packs = 250, 10
    models = NestedModels(np.ones((n, 1)), distribution, "deviance", 0)
    centres = models.centres(np.full((1, n), predictor), np.zeros(packs, dtype=np.int64))
    numbers = np.arange(packs * WIDTH).reshape(packs, WIDTH)
    y = models.draw(centres, stream_key("law"), numbers // 7, numbers % 7, vectors(packs, n)).ravel()
    law = getattr(stats, distribution)(mean_of(distribution, predictor))
    uniforms = law.cdf(y - 1) + np.random.default_rng(0).random(len(y)) * law.pmf(y)
    assert stats.kstest(uniforms, "uniform").pvalue > 1e-4
    assert abs(y.mean() - law.mean()) < 4 * law.std() / len(y) ** 0.5
