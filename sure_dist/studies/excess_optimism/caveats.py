"""Which means of the excess-optimism study have no standard error, or do not estimate what their names suggest."""

from collections.abc import Iterator

import numpy as np

from sure_dist.numerics.arrays import Array, Flags
from sure_dist.studies.caveats import Applied, Caveat, Caveats, Parameters, ZeroMean

UNBOUNDED = "tuning_is_unbounded"
"""What a store records of a user's family: 0 if its range or grid is finite, and otherwise 1."""
SPARE_ROWS = "rows_less_columns"
"""What it records of a residual bootstrap: n - p, which a file may be alone in telling."""

_QUANTILES = "No standard error is given: use quantiles (--quantile)."
INFINITE_MEAN = Caveat("infinite_mean", f"The tuned s can be infinite, and then has no finite mean. {_QUANTILES}", True)
INFINITE_VARIANCE = Caveat(
    "infinite_variance",
    "This can grow as the squared noise, which has infinite variance for student_t with noise_df up to 4. "
    + _QUANTILES,
    withholds_se=True,
    unless_constant=True,
)
STEIN_JUMPS = Caveat("stein_jumps", "Biased if the tuned estimate jumps, as it may here: Stein's formula misses jumps.")
STEIN_NOISE = Caveat("stein_noise", "Not unbiased: Stein's formula needs Gaussian noise.")
NO_RESIDUALS = Caveat(
    "no_residuals",
    "Not a valid estimate: the residual bootstrap needs a design with more rows than columns, "
    "or its residuals are nothing like the noise.",
)

_STEIN = ("edf_stein", "df_stein", "error_stein")
_BOOTSTRAP = ("edf_bootstrap", "df_bootstrap", "df_bootstrap_naive", "error_bootstrap")


class _Cells:
    """What the parameters tell of each cell. Where they cannot tell, as of a design file's rank, assume the worse."""

    def __init__(self, parameters: Parameters) -> None:
        self.parameters, self._family = parameters, parameters("family").astype(str)
        self.users = np.char.find(self._family, ":") >= 0
        self.from_file = np.not_equal(parameters("design_file"), None)  # type: ignore[call-overload]
        self.no_design = (parameters("design") == "identity") & ~self.from_file
        n, p = self.number("n"), self.number("p")
        self.rank = np.where(self.no_design, n, np.fmin(n, p))
        self.full_rank = self.no_design | (~self.from_file & (p >= n))
        self.least_squares = self.family("least_squares") | (self.family("james_stein") & (self.rank <= 2))

    def family(self, *names: str) -> Flags:
        return np.isin(self._family, names)

    def number(self, name: str) -> Array:
        """NaN where a cell has none."""
        return self.parameters(name).astype(float)


def _known(parameters: Parameters) -> Iterator[Applied]:
    cells = _Cells(parameters)
    shrinks = cells.family("shrinkage", "james_stein", "ridge", "heteroskedastic_shrinkage") & ~cells.least_squares
    yield INFINITE_MEAN, {"tuning": shrinks | (cells.users & (cells.number(UNBOUNDED) != 0))}
    yield INFINITE_VARIANCE, _quadratic_in_heavy_noise(cells)
    yield STEIN_JUMPS, dict.fromkeys(_STEIN, _jumps(cells))
    not_gaussian = np.isin(parameters("noise").astype(str), ["laplace", "student_t"])
    yield STEIN_NOISE, dict.fromkeys(_STEIN, not_gaussian & ~cells.least_squares)
    no_spare_rows = cells.full_rank | (cells.number(SPARE_ROWS) <= 0)
    yield NO_RESIDUALS, dict.fromkeys(_BOOTSTRAP, (parameters("bootstrap") == "residual") & no_spare_rows)


def _quadratic_in_heavy_noise(cells: _Cells) -> dict[str, Flags]:
    """Follow one huge value M of the noise. A variable of order M² has no variance if M has no fourth moment.

    A tuned estimate follows M, so its loss and covariance term are of order M², as the test error always is. The oracle
    follows only a share of it, so differences from the oracle are too. Counts, df, thresholds and the terms of Stein
    and the bootstraps are of order M at most. So is SURE if the family can fit the data exactly, as it is then at most
    2n. Otherwise it holds the part of M² that cannot be fitted.
    """
    heavy = (cells.parameters("noise") == "student_t") & (cells.number("noise_df") <= 4)
    restricted = cells.users | cells.family("subsets") | (cells.family("best_subset") & (cells.number("size") >= 0))
    interpolates = cells.family("nearest_neighbors") | (cells.full_rank & ~restricted)
    always = ("test_error", "loss", "loss_oracle", "edf_plain", "edf_fixed", "edf_observed", "df_shortfall")
    return (
        dict.fromkeys(always, heavy)
        | dict.fromkeys(("edf", "df", "excess_optimism", "excess_risk"), heavy & ~cells.family("least_squares"))
        | dict.fromkeys(("train_error", "sure_min", "error_stein", "error_bootstrap"), heavy & ~interpolates)
    )


def _jumps(cells: _Cells) -> Flags:
    """SURE has one minimum if every coordinate shrinks alike. Of a user's family, nothing is known."""
    equal_noise = cells.number("sigma_ratio") == 1
    equal_columns = (cells.parameters("design") == "orthogonal") & (cells.number("condition") == 1) & equal_noise
    ridge = cells.family("ridge") & ~(cells.no_design | equal_columns)
    heteroskedastic = cells.family("heteroskedastic_shrinkage") & ~equal_noise
    return cells.users | ((ridge | heteroskedastic) & (cells.rank != 1))


def _shortfall_words(family: str, means: Array) -> str:
    low, high = (f"{float(f'{size:.2g}'):g}" for size in (abs(means).min(), abs(means).max()))
    verb = "falls short of" if (means > 0).all() else "exceeds" if (means < 0).all() else "differs from"
    amount = f"about {low}" if low == high else f"{low} to {high}"
    return f"The df of {family} {verb} the covariance by {amount} at a fixed s; edf includes that."


_HOLD_THE_SHORTFALL = (
    *("df_shortfall", "df_naive", "sure_min", "excess_optimism"),
    *("edf", "edf_plain", "edf_fixed", "edf_observed", "df_stein", "error_stein"),
)

CAVEATS = Caveats(
    _known, (ZeroMean("biased_df", "df_shortfall", 1e-3, _HOLD_THE_SHORTFALL, "family", _shortfall_words),)
)
