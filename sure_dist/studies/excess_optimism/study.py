"""The excess-optimism study as the engine sees it."""

from functools import cache, lru_cache, partial

from sure_dist.families.base import Family
from sure_dist.families.catalogue import family_class
from sure_dist.families.tiles import across_centres
from sure_dist.inputs.files import Files
from sure_dist.numerics.arrays import Array
from sure_dist.numerics.lanes import WIDTH
from sure_dist.plugins.loading import is_plugin, load_plugin
from sure_dist.studies.base import Simulation, Study, Theory
from sure_dist.studies.excess_optimism.batches import Batches, batch_size
from sure_dist.studies.excess_optimism.caveats import SPARE_ROWS, UNBOUNDED
from sure_dist.studies.excess_optimism.model import Model
from sure_dist.studies.excess_optimism.schema import PARAMETERS, VARIABLES
from sure_dist.studies.excess_optimism.simulation import Replications
from sure_dist.studies.parameters import Cell

_OPTIONS = ("penalty", "size", "models")
_DATA = tuple(name for name, parameter in PARAMETERS.items() if parameter.data)


class ExcessOptimism(Study):
    name = "excess_optimism"
    description = "How much too low is the minimum of SURE, for a family of estimators tuned by it?"
    parameters = PARAMETERS
    variables = VARIABLES
    headline = ("sure_min", "test_error", "edf", "edf_bootstrap")

    def __init__(self, files: Files) -> None:
        super().__init__(files)
        self._matrix = cache(self._read_matrix)
        self._plugin = cache(partial(load_plugin, files))
        self._unbounded: dict[str, float] = {}
        # Neighbouring cells often share their data, and so one factorisation.
        self._model_of = lru_cache(maxsize=2)(lambda data: Model(dict(zip(_DATA, data, strict=True)), self._matrix))

    def check(self, cell: Cell) -> None:
        self.family(cell)

    def unused(self, cell: Cell) -> set[str]:
        generated = cell["design"] != "identity"
        used = {
            "amplitude": cell["signal"] is not None,
            "noise_df": cell["noise"] == "student_t",
            "p": generated or cell["design_file"] is not None or cell["p"] == cell["n"],
            "design_seed": generated,
            "condition": cell["design"] == "orthogonal",
            "correlation": cell["design"] == "gaussian",
            "bootstrap_scale": cell["bootstrap"] == "perturbation",
        } | {option: option in family_class(cell["family"]).options for option in _OPTIONS}
        return {name for name, is_used in used.items() if not is_used}

    def implied(self, cell: Cell) -> dict[str, float]:
        """A family's constructor may have to run for this, so only its first cell is asked."""
        found: dict[str, float] = {}
        if cell["bootstrap"] == "residual":
            found[SPARE_ROWS] = self.model(cell).n - self.model(cell).p
        if is_plugin(name := cell["family"]):
            if name not in self._unbounded:
                self._unbounded[name] = float(self.family(cell).unbounded)
            found[UNBOUNDED] = self._unbounded[name]
        return found

    def cost(self, cell: Cell) -> float | None:
        if is_plugin(cell["family"]):
            return None
        model, family = self.model(cell), self.family(cell)
        in_full = family.cost() + model.n * (2e-9 + (4e-11 * model.p if model.problem.design else 0))
        replication = 3e-7 + 4 * (family.cost() if model.noise.gaussian else in_full)
        draw = in_full if cell["bootstrap"] == "residual" else family.gaussian_cost()
        return replication + cell["bootstrap_draws"] * draw * family.tunes

    def grain_of(self, cell: Cell) -> int:
        n, draws = self.model(cell).n, cell["bootstrap_draws"]
        if is_plugin(cell["family"]):
            return batch_size(n, draws)
        return WIDTH if across_centres(draws, n) and self.family(cell).rows_in_lanes else 1

    def theory(self, cell: Cell) -> Theory:
        if is_plugin(cell["family"]):
            return Theory()
        from sure_dist.studies.excess_optimism.known import known_values

        return known_values(cell, self.model(cell), self.family(cell))

    def simulation(self, cell: Cell, seed: int) -> Simulation:
        model = self.model(cell)
        label = (self.name, seed, self.data(cell) | model.file_contents())
        set_up = partial(Replications, cell, model, self.family(cell), label)
        return Batches(set_up, self.grain_of(cell)) if is_plugin(cell["family"]) else set_up()

    def model(self, cell: Cell) -> Model:
        return self._model_of(tuple(cell[name] for name in _DATA))

    def family(self, cell: Cell) -> Family:
        model, kind = self.model(cell), family_class(cell["family"])
        options = {name: cell[name] for name in kind.options if cell[name] is not None}
        if is_plugin(cell["family"]):
            options |= {"plugin": self._plugin(cell["family"]), "typical": lambda: model.mean}
        return kind(model.problem, **options)

    def _read_matrix(self, name: str) -> Array:
        from sure_dist.inputs.tables import read_matrix

        return read_matrix(name, self.files.read(name))
