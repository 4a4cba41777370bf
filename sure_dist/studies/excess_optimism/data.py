"""Draw a cell's data, whitened, in whichever coordinates a family works in.

Gaussian noise on a design is drawn as its coordinates in the span, and one χ² for the squared length of the rest. So
the cost does not grow with n, and a family that needs all n values still sees the very same data.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from sure_dist.families.base import Family
from sure_dist.numerics.arrays import Array, Integers
from sure_dist.numerics.jit import kernel
from sure_dist.numerics.keys import Key, stream_key
from sure_dist.numerics.lanes import WIDTH, fma, load_first, splat, total
from sure_dist.numerics.rows import row_dot, row_product
from sure_dist.numerics.sampling import GAUSSIAN, normal_and_chi_square
from sure_dist.studies.excess_optimism.model import Model


class Sample(NamedTuple):
    """The noise in the family's coordinates, and the squared length of the data outside them."""

    noise: Array
    outside: Array


class _Keys(NamedTuple):
    """The streams of one copy of the data: for its noise, and for the length and direction of that outside the span."""

    noise: Key
    length: Key
    direction: Key

    @classmethod
    def of(cls, label: Any) -> "_Keys":
        return cls(*(stream_key(label, use) for use in cls._fields))


class Source:
    """The data of one cell as ``family`` sees them. ``label`` names the data, and nothing of the method."""

    def __init__(self, model: Model, family: Family, label: Any) -> None:
        self.model, self.family = model, family
        self._training, self._test = _Keys.of(label), _Keys.of((label, "test"))
        self.centre = self._coordinates(model.mean[None])[0]
        unreached = None if family.basis is None else model.mean_outside
        self.bias_outside = 0.0 if unreached is None else float(unreached @ unreached)
        """The part of the loss that no estimate in the span can avoid."""

    def sample(self, replications: Integers) -> Sample:
        return self._sample(self._training, replications)

    def test_error(self, replications: Integers, estimate: Array) -> Array:
        """The squared distance from ``estimate`` to an independent copy of the data, which paired cells share."""
        errors, outside = self._sample(self._test, replications)
        return _squared_errors(self.centre, errors, np.ascontiguousarray(estimate)) + outside

    def residuals(self, replications: Integers, estimate: Array) -> Array:
        """The n differences between the data and ``estimate``."""
        if self.family.basis is None or not self.model.noise.gaussian:
            residuals = self._full_noise(self._training, replications)
            residuals += self.model.mean
            residuals -= self._in_full(estimate)
            return residuals
        # Taking the estimate off in the span spares a pass over the basis.
        (inside, rest), rank = self._gaussian_parts(self._training, replications), self.family.dimension
        misses = self.centre - estimate
        inside[:, :rank] += misses if self._rotation_rows is None else row_product(misses, self._rotation_rows)
        inside[:, rank:] += self.bias_outside**0.5
        return self._assembled(self._training, replications, inside, rest)

    def _sample(self, keys: _Keys, replications: Integers) -> Sample:
        if self.family.basis is not None and self.model.noise.gaussian:
            inside, rest = self._gaussian_parts(keys, replications)
            rank, rotation = self.family.dimension, self.family.rotation
            outside = rest + ((inside[:, rank:] + self.bias_outside**0.5) ** 2).sum(axis=1)
            inside = np.ascontiguousarray(inside[:, :rank])
            return Sample(inside if rotation is None else row_product(inside, rotation), outside)
        noise = self._full_noise(keys, replications)
        if self.family.basis is None:
            return Sample(noise, np.zeros(len(noise)))
        inside = self._coordinates(noise)
        if self.model.mean_outside is not None:
            noise += self.model.mean_outside
        return Sample(inside, np.maximum(row_dot(noise, noise) - row_dot(inside, inside), 0))

    @cached_property
    def _span(self) -> Array:
        """The design's basis, and one more column if the mean sticks out of it."""
        assert self.model.problem.design is not None
        basis, rest = self.model.problem.design.basis, self.model.mean_outside
        return basis if rest is None else np.column_stack([basis, rest / np.linalg.norm(rest)])

    @cached_property
    def _span_rows(self) -> Array:
        return np.ascontiguousarray(self._span.T)

    @cached_property
    def _rotation_rows(self) -> Array | None:
        return None if self.family.rotation is None else np.ascontiguousarray(self.family.rotation.T)

    def _gaussian_parts(self, keys: _Keys, replications: Integers) -> tuple[Array, Array]:
        n, size = self._span.shape
        _, rest = normal_and_chi_square(keys.length, replications, float(n - size))
        return GAUSSIAN.draw(keys.noise, replications, size), rest

    def _full_noise(self, keys: _Keys, replications: Integers) -> Array:
        if self.model.problem.design is None or not self.model.noise.gaussian:
            return self.model.noise.draw(keys.noise, replications, self.model.n)
        return self._assembled(keys, replications, *self._gaussian_parts(keys, replications))

    def _assembled(self, keys: _Keys, replications: Integers, inside: Array, rest: Array) -> Array:
        """Rows of n values with the coordinates ``inside`` in the span, and the squared length ``rest`` across it."""
        direction = GAUSSIAN.draw(keys.direction, replications, self.model.n)
        direction -= row_product(row_product(direction, self._span), self._span_rows)
        direction *= np.sqrt(rest / np.maximum(row_dot(direction, direction), 1e-300))[:, None]
        direction += row_product(inside, self._span_rows)
        return direction

    def _coordinates(self, rows: Array) -> Array:
        return rows if self.family.basis is None else row_product(rows, self.family.basis)

    def _in_full(self, rows: Array) -> Array:
        return rows if self.family.basis_rows is None else row_product(rows, self.family.basis_rows)


@kernel
def _squared_errors(centre: Array, noise: Array, estimate: Array) -> Array:
    """|centre + noise − estimate|² for each row, in one pass, since long rows do not stay in the cache."""
    count, size = noise.shape
    if estimate.shape != noise.shape or len(centre) != size:
        raise ValueError("the estimates must have the shape of the noise")
    out = np.empty(count)
    for row in range(count):
        sums = splat(0.0)
        for at in range(0, size, WIDTH):
            here, left = row * size + at, size - at
            error = load_first(centre, at, left) - load_first(estimate, here, left) + load_first(noise, here, left)
            sums = fma(error, error, sums)
        out[row] = total(sums)
    return out
