"""Cp among nested regression models (Tibshirani and Rosset, section 5.4). Everything here needs Gaussian noise.

``means`` is μ = Vᵀθ₀/σ, where V holds the columns of the design, orthonormalised in their order.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from sure_dist.errors import InputError
from sure_dist.numerics.arrays import Array, Integers
from sure_dist.theory.arguments import count, numbers, vector
from sure_dist.theory.chi_square import density, distribution
from sure_dist.theory.means import Means

MAX_MODELS = 2001
_PAIRS_AT_ONCE = 2**14  # Keeps the temporaries in the processor's cache.
_LAST_TERM = 300  # Under the null the terms fall like (2/e)^(k/2), so later ones are lost in rounding.


def gaussian_surface_area(dimension: ArrayLike, radius: ArrayLike, distance: ArrayLike = 0.0) -> Array:
    """The standard normal density integrated over a sphere whose centre is at ``distance`` from the origin.

    It is 2·radius times the density of χ²_dimension(distance²) at radius². The arguments broadcast.
    """
    checked = (
        numbers("dimension", dimension, 1, 1e8, whole=True),
        numbers("radius", radius, 1e-100, 2e4),
        numbers("distance", distance, 0),
    )
    try:
        dimension, radius, distance = np.broadcast_arrays(*checked)
    except ValueError:
        shapes = ", ".join(str(values.shape) for values in checked)
        raise InputError(
            f"dimension, radius and distance must broadcast together; their shapes are {shapes}."
        ) from None
    return 2 * radius * density(radius**2, dimension, distance**2)


def two_models_edf(means: ArrayLike) -> float:
    """The exact edf for two nested models, given the ``means`` of the d variables that only the larger has.

    It is √(2d) times the Gaussian surface area of the ball of radius √(2d) about them (equation 60). For one variable
    of mean u that is √2·[φ(√2 - u) + φ(√2 + u)] (Remark 10).
    """
    means = vector("means", means)
    return float(_jump(np.array([float(len(means))]), np.array([means @ means]))[0])


def nested_null_means(p: int) -> Means:
    """The exact means for the models of sizes 0 to p, when none of them fits any of θ₀.

    Cp is then a random walk, and Spitzer's identity gives E size = Σ P(χ²_k > 2k) and
    edf = Σ [P(χ²_{k+2} > 2k) - P(χ²_k > 2k)], over k = 1..p.
    """
    p = count("p", p)
    k = np.arange(1.0, min(p, _LAST_TERM) + 1)
    size, risk = float(special.chdtrc(k, 2 * k).sum()), float(special.chdtrc(k + 2, 2 * k).sum())
    return Means(risk - size, size, p - risk, risk, 0.0, risk)


def nested_null_bound(p: int) -> float:
    """The bound on edf of equation 62, always under 10, for the models of sizes 0 to p when all fit θ₀ alike."""
    d = np.arange(1.0, min(count("p", p), _LAST_TERM) + 1)
    return float((1 + 1 / d) @ _jump(d, 0 * d))


def nested_window_bound(means: ArrayLike) -> float:
    """The bound on edf of equation 61, for the models of sizes 0 to p and any θ₀.

    For each d it takes the largest surface area over all p - d + 1 runs of d neighbouring means. The paper's range of
    runs is too short, and can give 0 where edf is not.
    """
    means = vector("means", means)
    return Pairs(means**2, np.arange(len(means) + 1)).window_bound()


def nested_pair_bound(means: ArrayLike, sizes: ArrayLike | None = None) -> float:
    """The bound on edf of equation 63, for the nested models of the given ``sizes`` (0 to p) and any θ₀.

    It adds the edf of each pair j < k alone, times the chance that j beats the smallest model and k the largest. The
    first is P(W_j > 2j), as equation 94 gives, and tighter than the printed 2(j - 1). For two models it is exact.
    """
    means = vector("means", means)
    given = np.arange(len(means) + 1) if sizes is None else vector("sizes", sizes, 0, len(means), whole=True)
    ranks = np.unique(given).astype(int)
    if len(ranks) == 1:
        return 0.0
    return Pairs(np.add.reduceat(means[: ranks[-1]] ** 2, ranks[:-1]), ranks).pair_bound()


class Pairs:
    """Every pair of nested models of increasing ``ranks``, and in ``jumps`` the edf of that pair alone.

    ``energies`` holds the sum of the squared means that each model adds to the one before.
    """

    def __init__(self, energies: Array, ranks: Integers) -> None:
        if len(ranks) > MAX_MODELS:
            raise InputError(
                f"These bounds add over all pairs of models, and {len(ranks):,} models is past the limit of "
                f"{MAX_MODELS:,}. Without a signal, nested_null_bound takes any number."
            )
        self._energies, self._ranks = energies, ranks
        self._smaller, self._larger = np.triu_indices(len(ranks), 1)
        # Each run is summed from its own start, so that one huge mean does not swallow the small ones after it.
        runs = np.concatenate([np.cumsum(energies[start:]) for start in range(len(energies))])
        gaps = (ranks[self._larger] - ranks[self._smaller]).astype(float)
        parts = [slice(at, at + _PAIRS_AT_ONCE) for at in range(0, len(runs), _PAIRS_AT_ONCE)]
        self.jumps = np.concatenate([_jump(gaps[part], runs[part]) for part in parts])

    def window_bound(self) -> float:
        """Equation 61. Each model must be one larger than the one before."""
        largest = np.zeros(len(self._ranks))
        np.maximum.at(largest, self._larger - self._smaller, self.jumps)
        return float(largest @ np.arange(1, len(largest) + 1))

    def pair_bound(self) -> float:
        """Equation 63."""
        energies, ranks = self._energies, self._ranks
        below, above = (ranks[1:] - ranks[0]).astype(float), (ranks[-1] - ranks[:-1]).astype(float)
        beats_smallest = np.append(1.0, 1 - distribution(2 * below, below, np.cumsum(energies)))
        beats_largest = np.append(distribution(2 * above, above, np.cumsum(energies[::-1])[::-1]), 1.0)
        return float((beats_smallest[self._smaller] * beats_largest[self._larger]) @ self.jumps)


def _jump(gap: Array, energy: Array) -> Array:
    """The edf of two nested models ``gap`` columns apart, whose squared means add up to ``energy`` (equation 60)."""
    return 4 * gap * density(2.0 * gap, gap, energy)
