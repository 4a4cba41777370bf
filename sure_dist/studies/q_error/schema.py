"""The parameters and variables of the Q-measure study."""

from sure_dist.studies.parameters import Parameter, number, one_of, whole
from sure_dist.studies.signals import SIGNALS

MAX_N = 100_000
MAX_P = 200
MAX_PRODUCTS = 3 * 10**7  # The products of each pair of columns are held in memory.

PARAMETERS = {
    "distribution": Parameter(
        one_of(["bernoulli", "poisson"], "distribution"), "of the response: bernoulli or poisson"
    ),
    "measure": Parameter(
        one_of(["deviance", "squared", "zero_one"], "measure"),
        "the error: deviance, squared, or for bernoulli zero_one",
        "deviance",
        data=False,
    ),
    "n": Parameter(whole(1, MAX_N), "observations"),
    "p": Parameter(whole(1, MAX_P), "nested predictors, after the intercept"),
    "signal": Parameter(one_of(SIGNALS, "signal"), f"the shape of the true coefficients: {', '.join(SIGNALS)}"),
    "amplitude": Parameter(number(ge=0, le=100), "the standard deviation of the true linear predictor", 1.0),
    "design_seed": Parameter(whole(0), "seeds the one draw of X", 0),
    "fixed_size": Parameter(
        whole(0), "predictors in the fixed model; if absent, the fewest that hold the truth", None, data=False
    ),
    "bootstrap_draws": Parameter(whole(0, 10**6), "draws in each replication; 0 turns it off", 0, data=False),
}

VARIABLES = {
    "tuning": "the number of predictors chosen, not counting the intercept",
    "criterion_min": "train_error + optimism_estimate: the apparent error",
    "train_error": "the measure's error of the chosen fit on its own data",
    "test_error": "the same on fresh responses: the true error",
    "optimism": "covariance term of the chosen fit; its mean is that of test_error − train_error",
    "optimism_estimate": "first-order estimate of optimism for the chosen model, as if it had not been chosen",
    "excess_optimism": "optimism − optimism_estimate: how far the apparent error is too low",
    "excess_optimism_fixed": "the same difference for the fixed model: the estimate's own bias",
    "excess_optimism_net": "excess_optimism − excess_optimism_fixed",
    "excess_optimism_observed": "test_error − criterion_min",
    "excess_optimism_bootstrap": "bootstrap estimate of excess_optimism",
    "excess_optimism_fixed_bootstrap": "bootstrap estimate of excess_optimism_fixed",
    "optimism_bootstrap": "bootstrap estimate of optimism",
    "error_bootstrap": "criterion_min + excess_optimism_bootstrap",
    "separated": "1 if a linear predictor of the chosen fit was clipped at ±10",
    "separated_any": "1 if that happened in any of the p + 1 fits",
    "separated_bootstrap": "the share of bootstrap draws whose chosen fit was clipped",
}
