"""The parameters and variables of the excess-optimism study."""

from typing import Annotated

from pydantic import AfterValidator, Field

from sure_dist.families.catalogue import FAMILIES
from sure_dist.families.limits import MAX_DRAWS
from sure_dist.inputs.names import choose
from sure_dist.plugins.loading import is_plugin
from sure_dist.studies.parameters import TEXT, Parameter, number, one_of, whole
from sure_dist.studies.signals import SIGNALS

MAX_N = 10**7


def _family(name: str) -> str:
    return name if is_plugin(name) else choose(name, FAMILIES, "family")


PARAMETERS = {
    "family": Parameter(
        Annotated[TEXT, AfterValidator(_family)], "a built-in family, or file.py:Name for your own", data=False
    ),
    "n": Parameter(whole(1, MAX_N), "observations; a design_file or signal_file can supply it", None),
    "signal": Parameter(one_of(SIGNALS, "signal"), f"the true coefficients: {', '.join(SIGNALS)}", None),
    "signal_file": Parameter(TEXT, "in place of signal: a file of p coefficients, or of n means", None),
    "amplitude": Parameter(
        number(ge=-1e100, le=1e100), "the height of signal, absolute and not in units of sigma", 4.0
    ),
    "sigma": Parameter(number(gt=0, le=1e100), "the standard deviation of the noise", 1.0),
    "sigma_ratio": Parameter(number(ge=1e-12, le=1e12), "σ_i are log-spaced from sigma to sigma × this", 1.0),
    "noise": Parameter(
        one_of(["gaussian", "laplace", "student_t"], "noise"), "gaussian, laplace or student_t", "gaussian"
    ),
    "noise_df": Parameter(number(gt=2, le=1e6), "degrees of freedom of student_t noise", 5.0),
    "design": Parameter(
        one_of(["identity", "orthogonal", "gaussian"], "design"), "X: identity, orthogonal or gaussian", "identity"
    ),
    "design_file": Parameter(TEXT, "in place of design: a file that holds X", None),
    "p": Parameter(whole(1, MAX_N), "columns of a generated design", None),
    "condition": Parameter(number(ge=1e-12, le=1e12), "orthogonal: column norms are log-spaced from 1 to this", 1.0),
    "correlation": Parameter(number(gt=-1, lt=1), "gaussian: AR(1) correlation between neighbouring columns", 0.0),
    "design_seed": Parameter(whole(0), "seeds the one draw of X", 0),
    "penalty": Parameter(
        number(ge=0), "hard_threshold, best_subset: cost of a variable in units of σ², 2 if absent", None, data=False
    ),
    "size": Parameter(whole(0), "best_subset: the number of variables, in place of a penalty", None, data=False),
    "models": Parameter(
        Annotated[list[list[whole(1)]], Field(min_length=1)],  # type: ignore[misc,valid-type]
        "subsets: lists of columns, counted from 1, as { value = [[1], [1, 2]] }",
        None,
        data=False,
    ),
    "bootstrap": Parameter(
        one_of(["parametric", "perturbation", "residual"], "bootstrap"),
        "parametric, perturbation or residual",
        "parametric",
        data=False,
    ),
    "bootstrap_draws": Parameter(whole(0, MAX_DRAWS), "draws in each replication; 0 turns it off", 0, data=False),
    "bootstrap_scale": Parameter(number(gt=0, le=1), "perturbation: the share of σ² that is added", 0.1, data=False),
}

VARIABLES = {
    "tuning": "the tuned parameter ŝ; may be infinite",
    "true_positives": "kept coefficients that are truly nonzero",
    "false_positives": "kept coefficients that are truly zero",
    "sure_min": "SURE at ŝ: the apparent error",
    "train_error": "squared distance from the data to the tuned estimate",
    "test_error": "squared distance from fresh data to the tuned estimate: the true error",
    "loss": "squared distance from the true mean to the tuned estimate",
    "loss_oracle": "squared distance from the true mean to the oracle: the estimate at the fixed s of least risk",
    "df_naive": "degrees of freedom at ŝ, as if it had not been tuned",
    "edf_plain": "covariance term of the tuned estimate less df_naive; its mean is the excess degrees of freedom",
    "edf_fixed": "covariance term of the oracle's estimate less its df; its mean is 0 wherever SURE is unbiased",
    "edf": "excess degrees of freedom: edf_plain, less a control variate whose mean is 0",
    "df_shortfall": "where df is not proved unbiased: how far it falls short of the covariance at the oracle's s",
    "edf_observed": "(test_error − sure_min)/(2σ²)",
    "edf_stein": "divergence of the tuned estimate less df_naive; it misses any jumps",
    "edf_bootstrap": "bootstrap estimate of the excess degrees of freedom",
    "df_bootstrap": "bootstrap estimate of the degrees of freedom",
    "df": "df_naive + edf",
    "df_stein": "df_naive + edf_stein",
    "df_bootstrap_naive": "df_bootstrap − edf_bootstrap",
    "excess_optimism": "2σ²·edf: how far the apparent error is too low",
    "excess_risk": "loss − loss_oracle",
    "error_stein": "sure_min + 2σ²·edf_stein",
    "error_bootstrap": "sure_min + 2σ²·edf_bootstrap",
}
