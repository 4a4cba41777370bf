"""The exact means and proved bounds that apply to a cell."""

from sure_dist.families.base import Family
from sure_dist.studies.base import Theory
from sure_dist.studies.excess_optimism.model import Model
from sure_dist.studies.parameters import Cell


def known_values(cell: Cell, model: Model, family: Family) -> Theory:
    return Theory()
