"""Mark the means that must not be taken at face value, and give each reason one footnote.

A summary's attribute ``caveats`` lists the reasons, and its statistic ``caveats`` adds 2ⁱ where reason i applies.
Tables and figures know nothing more of them.
"""

import json
from collections.abc import Mapping
from functools import cache
from statistics import NormalDist
from string import ascii_lowercase

import numpy as np
import xarray as xr

from sure_dist.analysis.results import Columns, parameter, recorded, study_caveats
from sure_dist.numerics.arrays import Flags
from sure_dist.numerics.moments import is_constant, may_hide_outcomes, rests_on_few
from sure_dist.studies.caveats import Applied, Caveat, ZeroMean

CAVEATS = "caveats"

FEW_REPLICATIONS = Caveat(
    "few_replications",
    "The variance rests on a few replications, so the standard error may be far too small. Run more.",
)
NO_VARIATION = Caveat(
    "no_variation", "Every replication gave this value. The standard error does not allow for outcomes too rare to see."
)

_FALSE_ALARMS = 1e-4  # The chance that any cell's mean is wrongly found not to be 0.
_FEW_MARGIN = 4  # So many times as many standard errors are needed, if they rest on a few replications.


class Marker:
    """The caveats of the cells of ``results``. ``means`` has the statistics of the variables that the study tests."""

    def __init__(self, results: xr.Dataset, means: Mapping[str, Columns]) -> None:
        self._parameter = cache(lambda name: parameter(results, name).ravel())
        study = study_caveats(results)
        self._applied = list(study.known(self._parameter))
        tested = [self._test(test, means[test.variable]) for test in study.tested if test.variable in means]
        self._applied += tested
        reasons = [FEW_REPLICATIONS, NO_VARIATION, *(caveat for caveat, _ in self._applied)]
        self.attributes = {CAVEATS: json.dumps({caveat.name: caveat.text for caveat in reasons})}
        if found := [caveat.text for caveat, _ in tested if caveat.text]:
            self.attributes["findings"] = json.dumps(found)

    def marked(self, name: str, columns: Columns, partners: np.ndarray | None = None) -> Columns:
        """The statistics of a variable with its caveats. A difference also has those of the cells ``partners``."""
        counted, constant = columns["count"] > 0, is_constant(columns["mean"], columns["sd"])
        withheld, applying = np.zeros_like(counted), []
        for caveat, by_variable in self._applied:
            cells = by_variable.get(name, np.zeros_like(counted))
            cells = (cells if partners is None else cells | cells[partners]) & counted
            applying.append(cells & ~constant if caveat.unless_constant else cells)
            withheld |= applying[-1] & caveat.withholds_se
        few = rests_on_few(columns["effective_count"], columns["count"]) & ~constant
        unvaried = may_hide_outcomes(columns["mean"], columns["sd"], columns["exact"])
        rows = np.array([few & ~withheld, unvaried & ~withheld, *applying])
        bits = 2 ** np.arange(len(rows)) @ rows
        return columns | {key: np.where(withheld, np.nan, columns[key]) for key in ("se", "sd")} | {CAVEATS: bits}

    def _test(self, test: ZeroMean, columns: Columns) -> Applied:
        columns = self.marked(test.variable, columns)
        off = _not_zero(columns) & (abs(columns["mean"]) > test.negligible)
        groups = self._parameter(test.by)
        sentences = [
            test.words(group, columns["mean"][off & (groups == group)]) for group in dict.fromkeys(groups[off])
        ]
        return Caveat(test.name, " ".join(sentences)), dict.fromkeys(test.affected, off)


def _not_zero(columns: Columns) -> Flags:
    """A t test with Bonferroni's correction. Wallace's approximation turns t into a normal deviate."""
    limit = -NormalDist().inv_cdf(_FALSE_ALARMS / 2 / max(1, int(np.count_nonzero(columns["count"]))))
    margin = np.where(rests_on_few(columns["effective_count"], columns["count"]), _FEW_MARGIN, 1)
    degrees = columns["count"] - 1
    with np.errstate(all="ignore"):
        t = columns["mean"] / (margin * columns["se"])
        return (degrees - 0.5) * np.log1p(t**2 / degrees) > limit**2


class Footnotes:
    """A letter for each reason that occurs in ``shown``, the values of ``caveats`` in one table or figure."""

    def __init__(self, summary: xr.Dataset, shown: np.ndarray) -> None:
        used = int(np.bitwise_or.reduce(_whole(shown), axis=None))
        reasons = [(2**i, *reason) for i, reason in enumerate(recorded(summary, CAVEATS, {}).items()) if used & 2**i]
        self._letters = {bit: letter for letter, (bit, _, _) in zip(ascii_lowercase, reasons, strict=False)}
        self._names = {bit: name for bit, name, _ in reasons}
        self.texts = {self._letters[bit]: text for bit, _, text in reasons}
        """By letter."""
        self.unmarked = [text for text in findings(summary) if text not in self.texts.values()]
        """The findings that concern none of the values shown."""

    def letters(self, values: np.ndarray) -> list[str]:
        """For each value, a text such as "a,c"."""
        return _spelt(values, self._letters, ",")

    def names(self, values: np.ndarray) -> list[str]:
        return _spelt(values, self._names, " ")

    @property
    def lines(self) -> list[str]:
        return [*(f"[{letter}] {text}" for letter, text in self.texts.items()), *self.unmarked]


def findings(summary: xr.Dataset) -> list[str]:
    """What the study's tests have found. A reader is told whichever quantities are shown."""
    return recorded(summary, "findings", [])


def _spelt(values: np.ndarray, words: Mapping[int, str], between: str) -> list[str]:
    distinct, positions = np.unique(_whole(values).ravel(), return_inverse=True)
    texts = [between.join(word for bit, word in words.items() if bits & bit) for bits in distinct.tolist()]
    return np.array(texts, dtype=object)[positions].tolist()


def _whole(values: np.ndarray) -> np.ndarray:
    return np.nan_to_num(values).astype(np.int64)
