"""A summary in long form, and the words for what its numbers leave out."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import xarray as xr

from sure_dist.analysis.results import STATISTIC, axes_of
from sure_dist.analysis.summary import COUNTS

_WHOLE = (*COUNTS, "versus_count")


class Lines:
    """A line for each of ``quantities`` in each cell that the job has, held as columns."""

    def __init__(self, summary: xr.Dataset, quantities: Sequence[str]) -> None:
        self.summary, self.axes, self.quantities = summary, axes_of(summary), list(quantities)
        names, shape = summary[STATISTIC].values.tolist(), [summary.sizes[axis] for axis in self.axes]
        table = np.empty((*shape, len(quantities), len(names)))
        for i, quantity in enumerate(quantities):
            table[..., i, :] = summary.variables[quantity].transpose(*self.axes, STATISTIC).values
        counts = [names.index(name) for name in COUNTS if name in names]
        asked = table[..., counts].any(axis=-1) if counts else np.ones(table.shape[:-1], bool)
        self.positions = np.array(np.nonzero(asked))
        """For each axis and last for the quantity, the position on it of each line."""
        self.statistics = {name: table[..., i][asked] for i, name in enumerate(names)}
        self.statistics |= {name: self.statistics[name].astype(np.int64) for name in _WHOLE if name in names}

    def __len__(self) -> int:
        return self.positions.shape[1]

    def __getitem__(self, name: str) -> np.ndarray:
        """One statistic. If the summary lacks it, a count is 0 and anything else NaN."""
        return self.statistics.get(name, np.full(len(self), 0 if name in _WHOLE else np.nan))

    def pairing(self) -> list[str]:
        """Whether each difference is "paired" or "unpaired", and an empty text for a line that has none."""
        paired = np.where(self.statistics.get("count", 1), self["paired"], np.nan)
        return [{1: "paired", 0: "unpaired"}.get(value, "") for value in paired.tolist()]

    def labels(self, texts_of: Callable[[str], Sequence[Any]], quantities: Sequence[Any]) -> Iterator[list[Any]]:
        """The columns that name the lines, from the texts for each axis's values and for the quantities."""
        for texts, positions in zip([*map(texts_of, self.axes), quantities], self.positions, strict=True):
            yield [texts[position] for position in positions.tolist()]

    def notes(self, brief: bool = False) -> list[str]:
        """What a reader must know of the replications that are not plainly in each estimate."""
        columns = np.array([self[name] for name in ("infinite", "undefined", "failed", "pending", "count")])
        if "value" in self.statistics and brief:
            columns[0] = 0  # A quantile is none the worse for infinite values.
        notes, finite_means = [""] * len(self), self["finite_mean"]
        noted = np.flatnonzero(columns[:-1].any(axis=0))
        for i, (infinite, undefined, failed, pending, count) in zip(noted, columns.T[noted].tolist(), strict=True):
            parts = []
            if infinite:
                rest = "" if brief or np.isnan(finite_means[i]) else f", mean of the rest {finite_means[i]:.3g}"
                parts.append(f"{infinite} infinite{rest}")
            if undefined and (count or not brief):
                parts.append(f"{undefined} undefined" if count else "not defined here")
            parts += [f"{number} {name}" for number, name in ((failed, "failed"), (pending, "pending")) if number]
            notes[i] = "; ".join(parts)
        return notes
