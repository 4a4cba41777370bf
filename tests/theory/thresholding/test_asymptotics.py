"""Each limit against the finite-sample laws that should approach it."""

import math

import numpy as np
import pytest
from scipy import integrate, stats

from sure_dist.errors import InputError
from sure_dist.thresholding import (
    RULES,
    ConsistentLimit,
    Regime,
    ThresholdingLaw,
    conservative_limit,
    oracle_limit,
    tuning_regime,
    uniform_rate,
    worst_case_risk,
)

SIGMA, XI = 2.0, 1.5
X = np.linspace(-3, 3, 26) + 0.013  # Off every atom, where weak convergence promises nothing.
every_rule = pytest.mark.parametrize("rule", RULES)
every_variance = pytest.mark.parametrize("degrees", ["known", "growing", 3])


def finite(rule, degrees, n, m, tau, alpha=None):
    k = n - degrees if isinstance(degrees, int) else n // 2
    variance, root = "known" if degrees == "known" else "unknown", math.sqrt(n)
    given = {"n": n, "k": k, "sigma": SIGMA, "xi": XI, "alpha": alpha}
    return ThresholdingLaw(rule, variance, theta=m * SIGMA * XI / root, eta=tau / root, **given)


def in_the_limit(degrees):
    return degrees if isinstance(degrees, int) else math.inf


def assert_approaches(law_at, limit, within=2e-3):
    """The cdf, deletion probability and moments are near the limit at n = 10¹⁴, and far nearer than at n = 100."""

    def describe(exact):
        return np.array([*exact.cdf(X), exact.deletion_probability, exact.mean(), exact.mean_square()])

    early, late = (np.abs(describe(law_at(n)) - describe(limit)).max() for n in (100, 10**14))
    assert late < within
    assert late < early / 20 + 1e-9


@every_rule
@every_variance
@pytest.mark.parametrize(("e", "nu"), [(1.5, 0), (1.5, -1.2), (0, 0.7), (1.5, math.inf), (1.5, -math.inf)])
def test_conservative_tuning(rule, degrees, e, nu):
    def law_at(n):
        m = nu + n**-0.5 if math.isfinite(nu) else math.copysign(0.1, nu) * math.sqrt(n)
        return finite(rule, degrees, n, m, e + n**-0.5)

    assert_approaches(law_at, conservative_limit(rule, e=e, nu=nu, degrees=in_the_limit(degrees)), within=1e-4)


def test_conservative_limits_in_closed_form():
    assert conservative_limit("hard", e=2, nu=0).deletion_probability == pytest.approx(2 * stats.norm.cdf(2) - 1)
    fixed = conservative_limit("hard", e=2, nu=1, degrees=4)
    assert fixed.deletion_probability == pytest.approx(stats.nct.cdf(2, 4, 1) - stats.nct.cdf(-2, 4, 1))
    far = conservative_limit("soft", e=2, nu=-math.inf, degrees=4)
    np.testing.assert_allclose(far.cdf(X), stats.nct.cdf(-2, 4, -X))
    np.testing.assert_allclose(far.cdf(far.ppf([0.1, 0.8])), [0.1, 0.8])
    assert (far.atom, far.deletion_probability) == (math.inf, 0)
    for rule in RULES:
        np.testing.assert_allclose(conservative_limit(rule, e=0, nu=1).pdf(X), stats.norm.pdf(X))
    for rule in ("hard", "adaptive_soft"):
        np.testing.assert_allclose(conservative_limit(rule, e=2, nu=math.inf, degrees=4).cdf(X), stats.norm.cdf(X))


@every_rule
@every_variance
@pytest.mark.parametrize("zeta", [0, 0.6, -1.4, math.inf, -math.inf])
def test_consistent_tuning(rule, degrees, zeta):
    def law_at(n):
        tau = n**0.25
        m = zeta * tau if math.isfinite(zeta) else math.copysign(math.sqrt(n), zeta)
        return finite(rule, degrees, n, m + 1, tau, alpha=math.sqrt(n) / (XI * tau))

    assert_approaches(law_at, ConsistentLimit(rule, zeta=zeta, degrees=in_the_limit(degrees)))


@every_rule
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("variance", ["known", "unknown"])
def test_consistent_tuning_on_the_boundary(rule, sign, variance):
    def law_at(n):
        tau, d = n**0.3, round(n**0.6)  # τ²/d → 1, so the noise in σ̂ counts.
        spread = 1 if variance == "known" else math.sqrt(1 + tau**2 / (2 * d))
        m = sign * (tau - 0.5 * spread)
        return finite(rule, "known" if variance == "known" else d, n, m, tau, alpha=math.sqrt(n) / (XI * tau))

    limit = ConsistentLimit(rule, zeta=sign, r=0.5)
    assert limit.deletion_probability == pytest.approx(stats.norm.cdf(0.5))
    assert_approaches(law_at, limit)


def test_consistent_limits_in_closed_form():
    limit = ConsistentLimit("adaptive_soft", zeta=-1.4, degrees=3)
    assert limit.deletion_probability == pytest.approx(stats.chi2.sf(3 * 1.4**2, 3))
    assert limit.cdf([-0.1, 0.5, limit.atom]) == pytest.approx([0, stats.chi2.cdf(3 * 0.7, 3), 1])
    assert ConsistentLimit("hard", zeta=[0.5, 2.0]).cdf([[-0.5], [-0.51], [0]]).tolist() == [[1, 0], [0, 0], [1, 1]]


@every_variance
@pytest.mark.parametrize(("rule", "omega"), [("hard", 0.8), ("adaptive_soft", 0.8), ("adaptive_soft", -2.0)])
def test_consistent_tuning_at_the_oracle_scale(degrees, rule, omega):
    limit = oracle_limit(rule, omega=omega, degrees=in_the_limit(degrees))
    assert_approaches(lambda n: finite(rule, degrees, n, math.sqrt(n) / omega, n**0.25), limit, within=1e-4)


def test_the_oracle_limit_in_closed_form():
    np.testing.assert_allclose(oracle_limit("adaptive_soft").cdf(X), stats.norm.cdf(X))
    wanted, _ = integrate.quad(lambda q: stats.norm.cdf(0.4 + 0.8 * q / 3) * stats.chi2.pdf(q, 3), 0, np.inf)
    limit = oracle_limit("adaptive_soft", omega=0.8, degrees=3)
    assert [limit.cdf(0.4), limit.mean(), limit.var()] == pytest.approx([wanted, -0.8, 1 + 0.64 * 2 / 3])


def test_the_soft_rule_diverges_at_the_oracle_scale():
    n = np.array([1e4, 1e8, 1e12])
    np.testing.assert_allclose(ThresholdingLaw("soft", "known", n=n, theta=1, eta=n**-0.25).median(), -(n**0.25))
    with pytest.raises(InputError, match="diverges"):
        oracle_limit("soft")


@pytest.mark.parametrize(
    ("a", "xi_exponent", "regime"),
    [
        (1.0, 0, Regime("conservative", 0, True, 0.5)),
        (0.5, 0, Regime("conservative", 2, True, 0.5)),
        (0.25, 0, Regime("consistent", math.inf, True, 0.25)),
        (0.0, 0, Regime("degenerate", math.inf, False, None)),
        (-0.1, 0, Regime("degenerate", math.inf, False, None)),
        (0.375, 0.125, Regime("consistent", math.inf, True, 0.25)),
        (0.25, 0.25, Regime("degenerate", math.inf, False, None)),
        (1.0, 0.5, Regime("conservative", 0, False, None)),
    ],
)
def test_regimes_describe_the_finite_sample_laws(a, xi_exponent, regime):
    assert tuning_regime(2, a, xi_exponent=xi_exponent) == regime
    n = 1e12
    exact = ThresholdingLaw("hard", "known", n=n, theta=[0, 0.5], eta=2 * n**-a, xi=n**xi_exponent)
    zero_deleted, signal_deleted = exact.deletion_probability
    assert (signal_deleted > 0.01) == (regime.selection == "degenerate")
    assert (zero_deleted < 0.99) == (regime.selection == "conservative")
    assert (exact.mse()[1] < 1e-6) == regime.estimator_consistent


@every_rule
@pytest.mark.parametrize("variance", ["known", "unknown"])
@pytest.mark.parametrize("a", [0.25, 0.5, 0.75])
def test_the_worst_case_risk_falls_at_the_uniform_rate(rule, variance, a):
    n = np.array([1e8, 1e12])
    worst = worst_case_risk(rule, variance, n=n, k=n - 4, eta=2 * n**-a, xi=XI).mse
    slope = np.log(worst[0] / worst[1]) / np.log(n[1] / n[0])
    assert slope / 2 == pytest.approx(tuning_regime(2, a).rate_exponent, abs=0.005)
    scaled = uniform_rate(n, 2 * n**-a, XI) ** 2 * worst
    assert ((scaled > 0.3) & (scaled < 1.3)).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tuning_regime(0, 0.5), "c must be a positive"),
        (lambda: tuning_regime(1, 1, xi_exponent=0.6), "at most 0.5"),
        (lambda: conservative_limit("hard", e=-1, nu=0), "e must be a number from 0"),
        (lambda: conservative_limit("hard", e=1, nu=0, degrees=0), "degrees must be a whole number"),
        (lambda: tuning_regime(2, [0.25, 0.5]), "a must be one number"),
        (lambda: conservative_limit("hard", e=1, nu=0, degrees=np.array([1, 2])), "degrees must be one number"),
        (lambda: ConsistentLimit("hard", zeta=math.nan), "zeta must be a number"),
        (lambda: ConsistentLimit("hard", zeta=-1), "Give r"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
