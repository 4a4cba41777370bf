"""What ``estimate`` returns, as an object, as JSON and as text."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, NamedTuple

from sure_dist.families.base import Family, Fit
from sure_dist.numerics.arrays import Array
from sure_dist.numerics.strict_json import json_number

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SHOWN = 40  # Predictors or rows that the text lists.
_METHODS = {"stein": "Stein's formula", "bootstrap": "parametric bootstrap", "perturbation": "perturbation bootstrap"}
_SOURCES = {
    "given": "given",
    "full_model": "from the full model",
    "differences": "from differences between nearest rows",
    "se": "errors are weighted by 1/se²",
}


class Curve(NamedTuple):
    """SURE in the user's units at increasing values of s. ``log`` says that those are best seen on a log scale.

    ``chosen`` is the value of s at which the tuned fit lies.
    """

    s: Array
    sure: Array
    chosen: float
    label: str
    log: bool = False
    discrete: bool = False


@dataclass(frozen=True, eq=False)
class Estimate:
    """A family tuned on one data set. Errors are sums over the ``n`` rows; ``result["edf"]`` is ``result.edf``."""

    family: str
    response: str
    n: int
    rows_dropped: int
    missing: dict[str, int]
    """For each column in use that lacks values, how many."""
    sigma: float
    sigma_source: str
    """``given``, ``full_model``, ``differences`` or ``se``: then sigma is 1, and squared errors are divided by se²."""
    tuning: float
    selected: list[str] | list[int] | None
    """The predictors that are kept or, without any, the rows, counted from 1. None if the family does not select."""
    train_error: float
    df_naive: float
    sure_min: float
    """The apparent error: train_error + 2σ²·df_naive."""
    method: str
    draws: int
    seed: int
    edf: float
    edf_mc_se: float
    """The Monte Carlo standard error of ``edf``. It leaves out the bootstrap's bias and the chance in the data."""
    excess_optimism: float
    error_corrected: float
    """sure_min + 2σ²·edf."""
    intercept: float | None
    coefficients: dict[str, float] | None
    fitted: Array
    """One value for each row of the input, and NaN for those that were dropped."""
    notes: list[str]
    _tuned: tuple[Family, Array, Fit] = field(repr=False)

    def __getitem__(self, key: str) -> Any:
        if key not in self.keys():
            raise KeyError(key)
        return getattr(self, key)

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def keys(self) -> list[str]:
        return [entry.name for entry in fields(self) if entry.repr]

    def to_json(self) -> str:
        """Strict JSON: an infinite ``tuning`` is the string "Infinity", and the fit of a dropped row is null."""
        values = {key: self[key] for key in self.keys()}
        values["tuning"] = json_number(self.tuning)
        values["fitted"] = list(map(json_number, self.fitted.tolist()))
        lines = (f"  {json.dumps(key)}: {json.dumps(value, allow_nan=False)}" for key, value in values.items())
        return "{\n" + ",\n".join(lines) + "\n}"

    def curve(self) -> Curve:
        """SURE against s."""
        from sure_dist.estimation.curve import sure_curve

        return sure_curve(*self._tuned, self.sure_min)

    def plot(self) -> "Figure":
        """SURE against s, with its minimum and the corrected error."""
        from sure_dist.estimation.figure import sure_figure

        return sure_figure(self)

    def __str__(self) -> str:
        how = _METHODS[self.method]
        if self.draws:
            how = f"± {self.edf_mc_se:.2g} Monte Carlo error; {how}, {self.draws} draws, seed {self.seed}"
        rows = [
            ("n", str(self.n), f"{self.rows_dropped} dropped for missing values" if self.rows_dropped else ""),
            ("sigma", f"{self.sigma:.6g}", _SOURCES[self.sigma_source]),
            ("tuning", f"{self.tuning:.6g}", ""),
            ("df_naive", f"{self.df_naive:.6g}", "" if self.intercept is None else "with the intercept"),
            ("edf", f"{self.edf:.4g}", how),
            ("sure_min", f"{self.sure_min:.7g}", f"apparent error; {self.sure_min / self.n:.5g} a row"),
            ("excess_optimism", f"{self.excess_optimism:.7g}", "2σ²·edf"),
            ("error_corrected", f"{self.error_corrected:.7g}", f"{self.error_corrected / self.n:.5g} a row"),
        ]
        lines = [f"{self.family} on {self.response}", "", *_aligned(rows)]
        if self.selected is not None:
            kind = ("predictor" if self.coefficients else "row") + "s" * (len(self.selected) != 1)
            lines += ["", f"selected {len(self.selected)} {kind}: {_first(self.selected) or 'none'}"]
        if self.coefficients is not None:
            slopes = {} if self.intercept is None else {"(intercept)": self.intercept}
            slopes |= {name: value for name, value in self.coefficients.items() if value}
            lines += ["", *_aligned([(name, f"{value:.6g}", "") for name, value in list(slopes.items())[:_SHOWN]])]
            lines += [f"... and {len(slopes) - _SHOWN} more coefficients"] * (len(slopes) > _SHOWN)
        return "\n".join(lines)

    __repr__ = __str__


def _first(items: list[str] | list[int]) -> str:
    return ", ".join(map(str, items[:_SHOWN])) + ", ..." * (len(items) > _SHOWN)


def _aligned(rows: list[tuple[str, str, str]]) -> list[str]:
    left, middle = (max((len(row[j]) for row in rows), default=0) for j in range(2))
    return [f"{name:<{left}}  {value:>{middle}}  {remark}".rstrip() for name, value, remark in rows]
