"""A job as plain data, which can travel to a scheduler or a worker without running any of the user's code."""

import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from sure_dist.inputs.files import Files
from sure_dist.plugins.identity import is_python_file
from sure_dist.store.requests import Request


@dataclass(frozen=True)
class Work:
    """What every task of one run needs. ``identity`` is its store's, and ``token`` tells it from other runs."""

    study: str
    files: Files
    methods: list[str]
    seed: int
    identity: str
    timeout: float | None
    versions: dict[str, str]
    coordinates: tuple[str, ...] = ()
    """The names of the axes and formulas, which no variable may take."""
    sample: list[dict[str, Any]] = field(default_factory=list)
    """With the user's code, the parameters of some varied cells."""
    must_draw: bool = False
    """Whether the job asks for several replications of a cell, which would be copies if nothing were random."""
    replicated: bool = False
    """Whether the store holds several already. The job may then consist of the cells in which nothing is random."""
    token: str = field(default_factory=lambda: uuid.uuid4().hex)

    @property
    def has_user_code(self) -> bool:
        return any(map(is_python_file, self.files.contents))


class Span(NamedTuple):
    """The replications ``start`` to ``stop - 1`` of the job's cell number ``cell``."""

    cell: int
    start: int
    stop: int

    @property
    def length(self) -> int:
        return self.stop - self.start


def batch_boundary(start: int, count: int, grain: int) -> int:
    """The last multiple of ``grain`` within ``count`` replications of ``start``, or else the first one after it."""
    return max(start // grain + 1, (start + count) // grain) * grain


def varied(cells: Sequence[Mapping[str, Any]], count: int) -> list[int]:
    """The positions of up to ``count`` cells: first to cover all names, such as families, then numbers, then evenly."""
    chosen: dict[int, None] = {}
    seen: set[tuple[str, str]] = set()
    for kinds in (str, object):
        for position, cell in enumerate(cells):
            if len(chosen) == count:
                break
            pairs = {(name, repr(value)) for name, value in cell.items() if isinstance(value, kinds)}
            if not pairs <= seen:
                chosen[position] = None
                seen |= pairs
    evenly = np.linspace(0, len(cells) - 1, min(count, len(cells))).round().astype(int).tolist()
    return list(chosen | dict.fromkeys(evenly))[:count]


class Order(NamedTuple):
    """A span with what a worker must know of its cell."""

    span: Span
    axis_values: dict[str, Any]
    parameters: dict[str, Any]
    seconds_each: float
    grain: int = 1


@dataclass(frozen=True)
class Plan:
    """Lists are by cell number.

    ``cells`` has every key's value, ``costs`` the seconds a replication if the study knows, and ``grains`` the number
    of replications that are computed together.
    """

    work: Work
    request: Request
    cells: list[dict[str, Any] | None]
    parameter_names: list[str]
    costs: np.ndarray | None
    grains: list[int]
    precision: dict[str, float]
    replications: int

    def order(self, span: Span, seconds_each: float = 1.0) -> Order:
        cell = self.cells[span.cell]
        assert cell is not None, "the cell is excluded"
        axis_values = {name: cell[name] for name in self.request.axes}
        parameters = {name: cell[name] for name in self.parameter_names}
        return Order(span, axis_values, parameters, seconds_each, self.grains[span.cell])
