"""The seam between the engine and whatever is simulated. Readers of results need only that in ``caveats``."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from sure_dist.inputs.files import Files
from sure_dist.numerics.arrays import Array
from sure_dist.studies.parameters import Cell, Parameter


@dataclass(frozen=True)
class Failure:
    """Why a replication has no values: one line, and the user's part of the traceback."""

    message: str
    traceback: str = ""


@dataclass(frozen=True)
class Block:
    """Consecutive replications of one cell.

    ``values`` holds one number for each replication, and leaves out the variables that the cell lacks. ``failures`` is
    keyed by replication number; whatever ``values`` holds for those is ignored.
    """

    values: Mapping[str, Array]
    failures: Mapping[int, Failure] = field(default_factory=dict)


@dataclass(frozen=True)
class Theory:
    """By variable: its exact mean, and a proved upper bound on its mean, where one is known."""

    exact: Mapping[str, float] = field(default_factory=dict)
    bound: Mapping[str, float] = field(default_factory=dict)


Simulation: TypeAlias = Callable[[int, int], Block]
"""Computes the replications ``start`` to ``stop - 1``.

Each value depends only on the seed, the cell and its replication number, bit for bit: never on ``start`` or ``stop``.
An exception stops the whole job, so the failure of a single replication belongs in the block.
"""


class Study(ABC):
    """One kind of simulation. It is built once where the job is validated, and once in each worker thread."""

    name: str
    description: str
    parameters: Mapping[str, Parameter]

    variables: Mapping[str, str] = {}
    """The description of each variable, in the order of tables. Others may turn up in blocks."""

    headline: tuple[str, ...] = ()
    """The variables for the short table at the end of a run. None listed means the first few."""

    grain: int = 1
    """Replications are computed in whole batches of this size, so tasks are cut at its multiples."""

    def __init__(self, files: Files) -> None:
        """A study reads input files only through ``files``, and does so in ``check`` at the latest."""
        self.files = files

    def parameter(self, name: str) -> Parameter | None:
        """The declaration of ``name``, if the study takes it."""
        return self.parameters.get(name)

    def identity(self) -> dict[str, Any]:
        """What else determines the values, beyond the seed, the cell and the input files. A store records it."""
        return {}

    def check(self, cell: Cell) -> None:  # noqa: B027
        """Raise ``ParameterError`` if the values have no meaning together. Called for each cell, so keep it quick."""

    def unused(self, cell: Cell) -> set[str]:
        """The parameters that have no effect on this cell. A job that sets one that no cell uses is refused."""
        return set()

    def implied(self, cell: Cell) -> dict[str, float]:
        """Parameters that the cell leaves to a file or to other values. A store records them for its readers."""
        return {}

    def cost(self, cell: Cell) -> float | None:
        """Rough seconds for one replication, or None if only trying can tell."""
        return None

    def grain_of(self, cell: Cell) -> int:
        """``grain``, for a study in which it depends on the cell."""
        return self.grain

    def theory(self, cell: Cell) -> Theory:
        return Theory()

    def data(self, cell: Cell) -> dict[str, Any]:
        """The part of ``cell`` that keys its data stream."""
        return {name: value for name, value in cell.items() if (known := self.parameter(name)) and known.data}

    @abstractmethod
    def simulation(self, cell: Cell, seed: int) -> Simulation:
        """Set ``cell`` up. The result may be called many times."""
