"""A design matrix and its one factorisation."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial

import numpy as np

from sure_dist.numerics.arrays import Array
from sure_dist.numerics.keys import stream_key
from sure_dist.numerics.sampling import GAUSSIAN


class Design:
    """An n × p matrix X = ``basis @ coordinates``. Nothing is built or factorised until it is needed."""

    def __init__(self, n: int, p: int, build: Callable[[], Array], orthogonal: bool | None = None) -> None:
        """``orthogonal`` says whether the columns are, where that is known without looking."""
        self.n, self.p, self._build, self._orthogonal = n, p, build, orthogonal

    @classmethod
    def of(cls, matrix: Array) -> "Design":
        return cls(matrix.shape[0], matrix.shape[1], partial(np.asarray, matrix))

    @cached_property
    def matrix(self) -> Array:
        return np.ascontiguousarray(self._build(), dtype=np.float64)

    @cached_property
    def column_norms(self) -> Array:
        # Powers of two scale exactly, and keep the squares from overflowing or vanishing.
        scales = np.ldexp(1.0, np.frexp(np.abs(self.matrix).max(axis=0))[1] - 1)
        return scales * np.linalg.norm(self.matrix / scales, axis=0)

    @cached_property
    def orthogonal(self) -> bool:
        """Whether the columns are nonzero and at right angles to each other."""
        if self._orthogonal is not None:
            return self._orthogonal
        if self.p > self.n or not self.column_norms.all():
            return False
        unit = self._unit_columns()
        return bool(np.abs(unit.T @ unit - np.eye(self.p)).max() < 1e-10)

    @cached_property
    def basis(self) -> Array:
        """Orthonormal columns that span those of X, n × rank. For independent columns, those of Gram–Schmidt.

        The rank is decided on unit columns, so that it does not depend on their units.
        """
        unit = self._unit_columns()
        if self.orthogonal:
            return unit
        basis, triangle = np.linalg.qr(unit)
        left, singular_values, _ = np.linalg.svd(triangle, full_matrices=False)
        kept = singular_values > singular_values[0] * max(self.n, self.p) * np.finfo(float).eps
        if kept.sum() < self.p:
            return fixed_basis(basis @ left[:, kept])
        return np.ascontiguousarray(basis * np.sign(np.diag(triangle)))

    @cached_property
    def coordinates(self) -> Array:
        """The columns of X in ``basis``, rank × p."""
        return np.diag(self.column_norms) if self.orthogonal else self.basis.T @ self.matrix

    @property
    def rank(self) -> int:
        return self.p if self.orthogonal else self.basis.shape[1]

    def _unit_columns(self) -> Array:
        return self.matrix / np.where(self.column_norms > 0, self.column_norms, 1)


def fixed_basis(columns: Array, splits: Sequence[int] = ()) -> Array:
    """Other orthonormal columns with the same span between each two ``splits``, which depend on those spans alone.

    LAPACK's choice within a span, even of a sign, turns on the processor's rounding, and the basis decides what is
    drawn. This one is Gram–Schmidt on the projections of fixed random vectors.
    """
    groups = np.split(columns, list(splits), axis=1)
    vectors = GAUSSIAN.draw(stream_key("basis"), np.arange(max(group.shape[1] for group in groups)), len(columns))
    turned = []
    for group in groups:
        turn, triangle = np.linalg.qr((vectors[: group.shape[1]] @ group).T)
        turned.append(group @ (turn * np.sign(np.diag(triangle))))
    return np.ascontiguousarray(np.hstack(turned))
