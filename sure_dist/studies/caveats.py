"""How a study says which of its means must not be taken at face value.

A study says it from its cells' parameters alone. So it can be asked before a run, and of any store, however old,
without importing a simulation or running a user's code.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any, TypeAlias

import numpy as np

from sure_dist.numerics.arrays import Array, Flags

_MODULES = {"excess_optimism": "sure_dist.studies.excess_optimism.caveats"}

Parameters: TypeAlias = Callable[[str], np.ndarray]
"""By name, each cell's value of a parameter, or of what ``Study.implied`` gives. None where it has none."""


@dataclass(frozen=True)
class Caveat:
    """A reason to mark a mean. Programs get the ``name``, and readers the ``text`` as a footnote."""

    name: str
    text: str
    withholds_se: bool = False
    unless_constant: bool = False
    """If so, it does not apply to a variable that turns out to have one value."""


@dataclass(frozen=True)
class ZeroMean:
    """A ``variable`` whose mean should be 0. Where it is measurably not, the ``affected`` variables get a caveat.

    ``words`` makes its text from one value of the parameter ``by`` and those cells' means. A mean that is smaller than
    ``negligible`` may be rounding.
    """

    name: str
    variable: str
    negligible: float
    affected: Collection[str]
    by: str
    words: Callable[[Any, Array], str]


Applied: TypeAlias = tuple[Caveat, Mapping[str, Flags]]
"""A caveat and, by variable, the cells in which it applies."""


@dataclass(frozen=True)
class Caveats:
    """All that one study has to say."""

    known: Callable[[Parameters], Iterable[Applied]] = lambda parameters: ()
    tested: tuple[ZeroMean, ...] = ()


def caveats_of(study: str) -> Caveats:
    """``thresholding`` has Gaussian noise and ``q_error`` clips its fits, so all their variances are finite."""
    return import_module(_MODULES[study]).CAVEATS if study in _MODULES else Caveats()
