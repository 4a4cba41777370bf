"""The Q-measure study as the engine sees it."""

from functools import lru_cache

import numpy as np

from sure_dist.errors import ParameterError
from sure_dist.families.glm.responses import CLIP
from sure_dist.families.glm.selection import NestedModels
from sure_dist.numerics.arrays import Array
from sure_dist.numerics.keys import stream_key
from sure_dist.numerics.lanes import WIDTH
from sure_dist.numerics.sampling import GAUSSIAN
from sure_dist.studies.base import Simulation, Study
from sure_dist.studies.parameters import Cell
from sure_dist.studies.q_error.schema import MAX_PRODUCTS, PARAMETERS, VARIABLES
from sure_dist.studies.q_error.simulation import Replications
from sure_dist.studies.signals import signal_shape

_LARGEST_NORMAL = 7.0  # No design within the limits is likely to reach this many standard deviations.


class QError(Study):
    name = "q_error"
    description = "How much too low is the minimum of AIC, or of its kin, over nested logistic or Poisson models?"
    parameters = PARAMETERS
    variables = VARIABLES
    headline = ("tuning", "excess_optimism", "excess_optimism_fixed", "excess_optimism_bootstrap", "separated")

    def check(self, cell: Cell) -> None:
        n, p, poisson = cell["n"], cell["p"], cell["distribution"] == "poisson"
        if poisson and cell["measure"] == "zero_one":
            message = "0–1 error needs a response of 0 or 1. For poisson, use deviance or squared."
            raise ParameterError(message, "distribution", "measure")
        if n < p + 2:
            message = f"n is {n} but must be at least p + 2 = {p + 2}, or the largest model fits any data exactly."
            raise ParameterError(message, "n", "p")
        if (products := n * (p + 1) * (p + 2) // 2) > MAX_PRODUCTS:
            message = f"n × (p + 1)(p + 2)/2 is {products:,}, past the limit of {MAX_PRODUCTS:,}. Lower n or p."
            raise ParameterError(message, "n", "p")
        if (cell["fixed_size"] or 0) > p:
            raise ParameterError(
                f"fixed_size is {cell['fixed_size']} but cannot be more than p = {p}.", "fixed_size", "p"
            )
        if cell["signal"] == "zero":
            return
        if cell["amplitude"] and not signal_shape(cell["signal"], p).any():
            raise ParameterError(f"{cell['signal']} has no nonzero coefficient unless p is at least 3.", "signal", "p")
        if poisson and cell["amplitude"] * _LARGEST_NORMAL > CLIP:
            reach = cell["amplitude"] * _reach(n, p, cell["signal"], cell["design_seed"])
            if reach > CLIP:
                message = f"A true log mean is {reach:.1f}, but fitted ones are clipped at {CLIP:g}. Lower amplitude."
                raise ParameterError(message, "distribution", "amplitude", "signal", "n", "p", "design_seed")

    def cost(self, cell: Cell) -> float:
        """Measured seconds: each model has a factorisation, and means, gradients and a Hessian over the rows."""
        size, passes = cell["p"] + 1, 1 if cell["measure"] == "deviance" else 1.6
        fit = passes * size * (3e-8 + 1e-10 * size**3 + cell["n"] * (2.5e-9 + 1e-10 * size + 1e-11 * size**2))
        return 1.3 * fit + (cell["bootstrap_draws"] + -cell["bootstrap_draws"] % WIDTH) * fit

    def simulation(self, cell: Cell, seed: int) -> Simulation:
        x = design_matrix(cell["n"], cell["p"], cell["design_seed"])
        coefficients = cell["amplitude"] * _direction(cell["signal"], cell["p"])
        fixed_size = int(np.count_nonzero(coefficients)) if cell["fixed_size"] is None else cell["fixed_size"]
        models = NestedModels(x, cell["distribution"], cell["measure"], fixed_size)
        label = (self.name, seed, self.data(cell))
        return Replications(models, (x * coefficients).sum(axis=1), cell["bootstrap_draws"], label)


def design_matrix(n: int, p: int, seed: int) -> Array:
    """Independent standard normals. A larger n or p extends the same matrix."""
    return GAUSSIAN.draw(stream_key("design", seed), np.arange(p), n).T


def _direction(signal: str, p: int) -> Array:
    """The signal at length 1, which gives a standard normal row a linear predictor of variance 1."""
    shape = signal_shape(signal, p)
    return shape / (np.sqrt((shape**2).sum()) or 1)


@lru_cache(maxsize=4096)
def _reach(n: int, p: int, signal: str, seed: int) -> float:
    """The largest true linear predictor at amplitude 1."""
    return float((design_matrix(n, p, seed) @ _direction(signal, p)).max())
