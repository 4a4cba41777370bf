"""What a search among subsets provides, and the family that is built on one."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from sure_dist.families.base import Drawn, Draws, Family, Fit, Tiles
from sure_dist.numerics.arrays import Array, Flags, Integers
from sure_dist.numerics.keys import Key
from sure_dist.numerics.sampling import Noise


def anchor_penalty(penalty: float, variance: Any) -> Any:
    """At this penalty a centre picks the model of least mean criterion: each variable fits one variance of noise."""
    return np.maximum(penalty - variance, 0.0)


class Search(ABC):
    """Finds the model of least residual sum of squares plus a penalty for each variable.

    A choice is an array with one entry for each row, in whatever form suits the search.
    """

    @abstractmethod
    def choose(self, y: Array, penalties: Array) -> Any:
        """The best model for each row of ``y`` at that row's penalty."""

    @abstractmethod
    def project(self, y: Array, choice: Any) -> tuple[Array, Array]:
        """The projections of ``y`` (choices × draws × d) on the chosen models, and the ranks of those."""

    @abstractmethod
    def tuning(self, choice: Any, ranks: Array) -> Array:
        """The number that stands for each chosen model."""

    @abstractmethod
    def members(self, choice: Any) -> Flags:
        """The columns of each chosen model, choices × p."""

    def can_scan(self, centres: Array) -> Flags:
        """For which centres ``scan`` is available."""
        return np.zeros(len(centres), dtype=bool)

    def scan(self, tiles: Tiles, penalty: float) -> None:
        """As ``Family.scan``."""
        raise NotImplementedError

    def scan_rows(self, centres: Array, anchors: Any, variances: Array, noise: Array, penalty: float) -> Draws | None:
        """As ``Family.scan_rows``."""
        return None

    def can_draw(self, centres: Array) -> Flags:
        """For which centres ``draw`` is available."""
        return np.zeros(len(centres), dtype=bool)

    def draw(
        self, centres: Array, penalty: float, variance: float, key: Key, replications: Integers, draws: int
    ) -> Drawn:
        """Choose for Gaussian draws about each centre, with less work than a scan of all their coordinates."""
        raise NotImplementedError


class SearchedFamily(Family):
    """Least squares on the model that ``search`` finds at ``penalty``, which is in units of σ²."""

    penalty = 2.0

    @property
    @abstractmethod
    def search(self) -> Search: ...

    @property
    def columns(self) -> int:
        """p, which is n without a design."""
        return self.problem.n if self.design is None else self.design.p

    @property
    def orthogonal(self) -> bool:
        """Whether each column is one coordinate of a row."""
        return self.design is None or self.design.orthogonal

    def tune(self, y: Array) -> Fit:
        choice = self.search.choose(y, np.full(len(y), self.penalty))
        estimate, ranks = self.search.project(y[:, None], choice)
        return Fit(estimate[:, 0], ranks, self.search.tuning(choice, ranks), choice)

    def anchor(self, centres: Array, variances: Array) -> Any:
        return self.search.choose(centres, anchor_penalty(self.penalty, variances))

    def oracle(self, centre: Array, noise: Noise) -> Any:
        """The risk of a model is its squared bias plus its rank."""
        return self.search.choose(centre[None], np.ones(1))

    def fixed(self, y: Array, choice: Any) -> tuple[Array, Array]:
        estimate, ranks = self.search.project(np.ascontiguousarray(y), choice)
        return estimate, ranks[:, None]

    def kept(self, y: Array, fit: Fit) -> Flags:
        return self.search.members(fit.detail)

    def which_shortcut(self, centres: Array, draws: int) -> Flags:
        return self.search.can_draw(centres)

    def shortcut(self, centres: Array, variance: float, key: Key, replications: Integers, draws: int) -> Drawn:
        return self.search.draw(centres, self.penalty, variance, key, replications, draws)

    def can_scan(self, centres: Array) -> Flags:
        return self.search.can_scan(centres)

    def scan(self, tiles: Tiles) -> None:
        self.search.scan(tiles, self.penalty)

    def scan_rows(self, centres: Array, anchors: Any, variances: Array, noise: Array) -> Draws | None:
        return self.search.scan_rows(centres, anchors, variances, noise, self.penalty)
