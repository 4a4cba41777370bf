"""Put observations in the form that a family works on, and take its estimate back to the user's terms."""

from functools import cached_property

import numpy as np

from sure_dist.errors import InputError
from sure_dist.estimation.observations import LARGEST, Observations
from sure_dist.families.design import Design
from sure_dist.numerics.arrays import Array, Flags

_ROUNDING = 1e-13  # As a share of the response.


class Regression:
    """The rows divided by their standard errors, if they have any, and then with the intercept taken out.

    A reflection turns the intercept's column into the first axis, which is dropped. That leaves n - 1 observations with
    independent noise, so a family needs to know nothing of the intercept, which adds exactly 1 to its df.
    """

    def __init__(self, data: Observations, intercept: bool, standardize: bool) -> None:
        self.data, self.intercept, self.standardize = data, intercept, standardize
        self.weights = np.ones(len(data.y)) if data.se is None else 1 / data.se
        self.size = len(data.y) - intercept
        if not self.size:
            raise InputError("One row is too few for a model with an intercept.")
        self.y = self.reduce(data.y[:, None])[:, 0]
        self.design = None if data.x is None else Design.of(self.reduce(data.x) / self._scales)

    @property
    def rounding(self) -> float:
        """The length up to which residuals are rounding, and not noise."""
        return max(_ROUNDING * float(np.linalg.norm(self.data.y)), 1 / LARGEST)

    def reduce(self, columns: Array) -> Array:
        """Columns of n values, in the form that ``y`` has."""
        if not self.intercept:
            return columns if self.data.se is None else columns / self.data.se[:, None]
        # Centring first changes nothing but the rounding, which would otherwise grow with the means.
        return self._reflect((columns - self._mean(columns)) * self.weights[:, None])[1:]

    def fitted(self, estimate: Array) -> Array:
        """The n fitted values, from an estimate of ``y``."""
        if not self.intercept:
            return estimate if self.data.se is None else estimate * self.data.se
        return self._mean(self.data.y) + self._reflect(np.append(0.0, estimate)[:, None])[:, 0] / self.weights

    def coefficients(self, estimate: Array, kept: Flags | None, least_norm: bool) -> tuple[float | None, Array]:
        """The intercept and the slopes, in the user's units, of an ``estimate`` in the span of the ``kept`` columns.

        Collinear columns allow many. ``least_norm`` takes ridge's; otherwise the choice does not depend on units.
        """
        design, x = self.design, self.data.x
        assert design is not None
        assert x is not None
        used = np.ones(design.p, dtype=bool) if kept is None else kept
        units = np.ones(design.p) if least_norm and design.rank < design.p else design.column_norms
        slopes = np.zeros(design.p)
        if used.any():
            solution = np.linalg.lstsq((design.coordinates / units)[:, used], estimate @ design.basis)[0]
            slopes[used] = solution / (units * self._scales)[used]
        return float(self._mean(self.data.y - x @ slopes)) if self.intercept else None, slopes

    @cached_property
    def _scales(self) -> Array:
        """Standard deviations with divisor n, as scikit-learn takes them. A constant column stays as it is."""
        x = self.data.x
        assert x is not None
        return np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), 1) if self.standardize else np.ones(x.shape[1])

    def _mean(self, values: Array) -> Array:
        return np.average(values, axis=0, weights=(self.weights / self.weights.max()) ** 2)

    def _reflect(self, columns: Array) -> Array:
        """Householder's reflection, which is its own inverse."""
        normal = self.weights / np.linalg.norm(self.weights)
        normal[0] += 1
        return columns - np.outer(normal, normal @ columns / normal[0])
