"""From a cell's data parameters to the law of its data."""

import hashlib
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from sure_dist.errors import ParameterError
from sure_dist.families.base import Problem
from sure_dist.families.design import Design
from sure_dist.families.limits import MAX_DESIGN_VALUES, MAX_SIGNAL_TO_NOISE
from sure_dist.numerics.arrays import Array
from sure_dist.numerics.sampling import Noise
from sure_dist.studies.excess_optimism.designs import gaussian_design, orthogonal_design
from sure_dist.studies.excess_optimism.schema import MAX_N
from sure_dist.studies.parameters import Cell
from sure_dist.studies.signals import signal_shape


class Model:
    """Y = θ₀ + noise. Making one checks the parameters; the arrays are built when they are first needed."""

    def __init__(self, cell: Cell, read: Callable[[str], Array]) -> None:
        """``read`` gives the matrix in a file."""
        self.cell, self.sigma = cell, cell["sigma"]
        self.noise = Noise(cell["noise"], cell["noise_df"])
        self._matrix = None if cell["design_file"] is None else read(cell["design_file"])
        self._signal = self._read_signal(read)
        self.n, self.p = self._sizes()
        self._check_signal()

    @cached_property
    def problem(self) -> Problem:
        ratio = self.cell["sigma_ratio"]
        sigmas = None if ratio == 1 or self.n == 1 else self.sigma * np.geomspace(1, ratio, self.n)
        if not self._has_design:
            return Problem(self.n, self.sigma, sigmas)

        def whitened() -> Array:
            return self._raw_design() if sigmas is None else self._raw_design() * (self.sigma / sigmas)[:, None]

        orthogonal = self.cell["design"] == "orthogonal" and sigmas is None
        known = None if self._matrix is not None else orthogonal or self.p == 1
        return Problem(self.n, self.sigma, sigmas, Design(self.n, self.p, whitened, known))

    @cached_property
    def coefficients(self) -> Array | None:
        """β, which without a design is θ₀. None if the file gives n means for a design of other than n columns."""
        if self._signal is None:
            return self.cell["amplitude"] * signal_shape(self.cell["signal"], self.p)
        return self._signal if len(self._signal) == self.p else None

    @cached_property
    def mean(self) -> Array:
        """The n whitened means θ₀ᵢ/σᵢ."""
        design, sigmas = self.problem.design, self.problem.sigmas
        if design is not None and self.coefficients is not None:
            return design.matrix @ self.coefficients / self.sigma
        means = self.coefficients if self._signal is None else self._signal
        assert means is not None
        return means / (self.sigma if sigmas is None else sigmas)

    @cached_property
    def mean_outside(self) -> Array | None:
        """The part of ``mean`` that the design cannot fit, if there is any."""
        design = self.problem.design
        if design is None or self.coefficients is not None:
            return None
        rest = self.mean
        for _ in range(2):  # The second pass removes the rounding of the first.
            rest = rest - design.basis @ (rest @ design.basis)
        return rest if np.linalg.norm(rest) > 1e-12 * np.linalg.norm(self.mean) else None

    def file_contents(self) -> dict[str, str]:
        """Hashes of the numbers in the files, which key the data in place of the files' names and layout."""
        files = {"design_file": self._matrix, "signal_file": self._signal}
        return {
            name: f"{values.shape} {hashlib.sha256((values + 0.0).tobytes()).hexdigest()}"
            for name, values in files.items()
            if values is not None
        }

    @property
    def _has_design(self) -> bool:
        return self._matrix is not None or self.cell["design"] != "identity"

    def _raw_design(self) -> Array:
        if self._matrix is not None:
            return self._matrix
        generate = partial(orthogonal_design, condition=self.cell["condition"])
        if self.cell["design"] == "gaussian":
            generate = partial(gaussian_design, correlation=self.cell["correlation"])
        return generate(self.n, self.p, seed=self.cell["design_seed"])

    def _read_signal(self, read: Callable[[str], Array]) -> Array | None:
        name = self.cell["signal_file"]
        if (name is None) == (self.cell["signal"] is None):
            raise ParameterError('Give exactly one of signal (such as "zero") and signal_file.')
        if name is None:
            return None
        values = read(name)
        if min(values.shape) != 1:
            raise ParameterError(f"{name} has {values.shape[1]} columns; a signal is one column.", "signal_file")
        return values.ravel()

    def _sizes(self) -> tuple[int, int]:
        n, p, kind = self.cell["n"], self.cell["p"], self.cell["design"]
        if self._matrix is not None:
            if kind != "identity":
                raise ParameterError("Give design or design_file, not both.", "design", "design_file")
            for key, found, what in zip("np", self._matrix.shape, ("rows", "columns"), strict=True):
                if self.cell[key] not in (None, found):
                    message = f"{self.cell['design_file']} has {found} {what}. Leave {key} out."
                    raise ParameterError(message, key, "design_file")
            if not self._matrix.any():
                raise ParameterError(f"{self.cell['design_file']} holds only zeros.", "design_file")
            n, p = self._matrix.shape
        elif self._signal is not None:
            n, p = (n or len(self._signal), p) if kind == "identity" else (n, p or len(self._signal))
        if n is None:
            raise ParameterError("n is missing. Add it, as in n = 100.")
        if n > MAX_N:
            raise ParameterError(f"n = {n:,} is past the limit of {MAX_N:,}.", "n")
        if not self._has_design:
            return n, n
        if p is None:
            raise ParameterError(f'design = "{kind}" needs p, its number of columns.', "design")
        if kind == "orthogonal" and p > n:
            raise ParameterError("An orthogonal design cannot have more columns than rows.", "design", "n", "p")
        if n * p > MAX_DESIGN_VALUES:
            raise ParameterError(f"n × p is past the limit of {MAX_DESIGN_VALUES:,} for a design.", "n", "p")
        return n, p

    def _check_signal(self) -> None:
        height = abs(self.cell["amplitude"]) * (self.cell["signal"] != "zero")
        if self._signal is not None:
            if len(self._signal) not in (self.n, self.p):
                sizes = f"{self.p} coefficients or {self.n} means" if self.n != self.p else f"n = {self.n}"
                message = f"{self.cell['signal_file']} holds {len(self._signal)} numbers; expected {sizes}."
                raise ParameterError(message, "signal_file", "n", "p")
            height = np.abs(self._signal).max()
        if not 1e-100 <= self.sigma >= height / MAX_SIGNAL_TO_NOISE:
            message = (
                f"sigma is lost in rounding: it must be at least 1e-100, and {1 / MAX_SIGNAL_TO_NOISE:g} of the signal."
            )
            raise ParameterError(message, "sigma", "amplitude", "signal", "signal_file")
