"""The thresholding study: one coefficient of hard, soft or adaptive soft thresholded least squares.

Least squares is normal and σ̂² is an independent χ², so two draws make a replication at any n and k.
"""

import hashlib
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from sure_dist.errors import InputError, ParameterError
from sure_dist.families.design import Design
from sure_dist.families.thresholded import LeastSquaresMap, apply_rule
from sure_dist.inputs.files import Files
from sure_dist.numerics.arrays import Array
from sure_dist.numerics.keys import stream_key
from sure_dist.numerics.sampling import normal_and_chi_square
from sure_dist.studies.base import Block, Simulation, Study, Theory
from sure_dist.studies.parameters import TEXT, Cell, Parameter, number, one_of, whole
from sure_dist.theory.arguments import MAX_COUNT
from sure_dist.theory.thresholding.setting import RULES, VARIANCES, Setting

PARAMETERS = {
    "rule": Parameter(one_of(RULES, "rule"), "hard, soft or adaptive_soft", data=False),
    "variance": Parameter(one_of(VARIANCES, "variance"), "known: the threshold is σξη; unknown: it is σ̂ξη", data=False),
    "n": Parameter(whole(1, MAX_COUNT), "observations; a design_file can supply it", None),
    "k": Parameter(whole(1, MAX_COUNT), "regressors, needed for unknown variance; a design_file can supply it", None),
    "theta": Parameter(number(), "the true coefficient"),
    "sigma": Parameter(number(gt=0), "the standard deviation of the noise", 1.0),
    "xi": Parameter(number(gt=0), "√(n·[(X'X)⁻¹]_ii), so least squares has the standard error σξ/√n", 1.0),
    "eta": Parameter(number(gt=0), "the tuning parameter; √n·η is the threshold in standard errors", data=False),
    "alpha": Parameter(number(gt=0), "the factor in scaled_error, √n/ξ if absent", None, data=False),
    "design_file": Parameter(TEXT, "in place of n, k and xi: a file that holds X", None),
    "coordinate": Parameter(whole(1), "design_file: the column whose coefficient is studied, counted from 1", None),
}

VARIABLES = {
    "estimate": "the thresholded least-squares coefficient",
    "scaled_error": "α(estimate − θ)/σ",
    "deleted": "1 if the estimate is 0, else 0; its mean is the deletion probability",
    "squared_error": "(estimate − θ)²; its mean is the mean squared error",
}


@dataclass(frozen=True)
class _DesignFile:
    """All that matters of the user's X. ``digest`` names its numbers, whatever the file's name and layout."""

    n: int
    xi: Array
    digest: str


class Thresholding(Study):
    name = "thresholding"
    description = "How far is thresholded least squares from the normal law that the oracle property suggests?"
    parameters = PARAMETERS
    variables = VARIABLES
    headline = ("deleted", "scaled_error", "squared_error")

    def __init__(self, files: Files) -> None:
        super().__init__(files)
        self._design = cache(self._read_design)

    def check(self, cell: Cell) -> None:
        self._setting(cell)

    def cost(self, cell: Cell) -> float:
        return 4e-8

    def implied(self, cell: Cell) -> dict[str, float]:
        """n, k, xi and alpha, as the design file and the defaults make them. k is left out if nothing gives it."""
        sizes = {name: value for name, value in self._sizes(cell).items() if value is not None}
        return sizes | {"alpha": float(self._setting(cell).alpha)}

    def theory(self, cell: Cell) -> Theory:
        from sure_dist.theory.thresholding.law import ThresholdingLaw

        law = ThresholdingLaw.from_parameters({**cell, **self._sizes(cell)})
        exact = (law.mean_estimate(), law.mean(), law.deletion_probability, law.mse())
        return Theory(dict(zip(VARIABLES, map(float, exact), strict=True)))

    def simulation(self, cell: Cell, seed: int) -> Simulation:
        setting, data = self._setting(cell), self.data(cell)
        if cell["design_file"] is not None:
            data |= {"design_file": self._design(cell["design_file"]).digest, "n": None, "k": None}
        key = stream_key(self.name, seed, data)
        degrees = 0.0 if setting.degrees is None else float(setting.degrees)
        threshold = setting.sigma * setting.xi * setting.eta

        def simulate(start: int, stop: int) -> Block:
            normals, chi_squares = normal_and_chi_square(key, np.arange(start, stop), degrees)
            thresholds = threshold * np.sqrt(chi_squares / degrees) if degrees else np.full(stop - start, threshold)
            estimate = apply_rule(setting.rule, setting.theta + setting.standard_error * normals, thresholds)
            values = (estimate, setting.scaled_error(estimate), 1.0 * (estimate == 0), (estimate - setting.theta) ** 2)
            return Block(dict(zip(VARIABLES, values, strict=True)))

        return simulate

    def _setting(self, cell: Cell) -> Setting:
        names = ("rule", "variance", "theta", "sigma", "eta", "alpha")
        return Setting.of(**{name: cell[name] for name in names}, **self._sizes(cell))

    def _sizes(self, cell: Cell) -> dict[str, Any]:
        """n, k and xi, from the cell or from its design file."""
        name, coordinate = cell["design_file"], cell["coordinate"]
        if name is None:
            if coordinate is not None:
                raise ParameterError("coordinate picks a column of design_file, which is missing.", "coordinate")
            if cell["n"] is None:
                raise ParameterError("n is missing. Add it, as in n = 100, or give a design_file.")
            return {key: cell[key] for key in ("n", "k", "xi")}
        design = self._design(name)
        k = len(design.xi)
        if coordinate is None or coordinate > k:
            message = f"Set coordinate to the column of {name} to study, from 1 to {k}."
            raise ParameterError(message, "coordinate", "design_file")
        sizes = {"n": design.n, "k": k, "xi": float(design.xi[coordinate - 1])}
        for key, found in sizes.items():
            if cell[key] not in (PARAMETERS[key].default, found):
                raise ParameterError(f"{name} gives {key} = {found:g}. Leave {key} out.", key, "design_file")
        return sizes

    def unused(self, cell: Cell) -> set[str]:
        return set() if cell["design_file"] is None else {"xi"}

    def _read_design(self, name: str) -> _DesignFile:
        from sure_dist.inputs.tables import read_matrix

        matrix = read_matrix(name, self.files.read(name))
        try:
            xi = LeastSquaresMap(Design.of(matrix), name).xi
        except InputError as error:
            raise ParameterError(str(error), "design_file") from None
        return _DesignFile(len(matrix), xi, f"{matrix.shape} {hashlib.sha256((matrix + 0.0).tobytes()).hexdigest()}")
