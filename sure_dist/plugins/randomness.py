"""Signs that users' code draws random numbers from somewhere other than the stream that it is given."""

import ast
import pickle
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

OTHER_GENERATORS = "the global random state of np.random or random, or from a new default_rng()"

_SOURCES = {"default_rng", "RandomState", "SeedSequence", "urandom"}
_STATES: dict[str, Callable[[], object]] = {
    "np.random": lambda: pickle.dumps(np.random.get_state(legacy=False)),  # noqa: NPY002
    "random": random.getstate,
}


def global_states(tree: ast.Module | None) -> dict[str, object]:
    """The state of each generator that the whole process shares, by the name that users know it by.

    Dask's threads draw from ``random`` at any time, so that one counts only if the user's source imports it.
    """
    names = ["np.random", "random"] if tree and "random" in imported_modules(tree) else ["np.random"]
    return {name: _STATES[name]() for name in names}


def disturbed(before: dict[str, object]) -> list[str]:
    """The shared generators that have been used since ``before``, by any thread."""
    return [name for name, state in before.items() if _STATES[name]() != state]


@contextmanager
def fresh_global_state() -> Iterator[None]:
    """Code that seeds ``np.random`` in each call leaves it as the last call did, and would seem not to use it."""
    before = np.random.get_state(legacy=False)  # noqa: NPY002
    np.random.seed()  # noqa: NPY002
    try:
        yield
    finally:
        np.random.set_state(before)  # noqa: NPY002


def generators_used(work: Callable[[], object], tree: ast.Module | None) -> list[str]:
    """The shared generators that ``work`` draws from. ``random`` counts only if this very thread calls it."""
    before = global_states(tree)
    work()
    return [name for name in disturbed(before) if name != "random" or _calls_random(work)]


def _calls_random(work: Callable[[], object]) -> bool:
    called, shared, profiler = False, getattr(random.random, "__self__", None), sys.getprofile()

    def watch(frame: object, event: str, function: object) -> None:
        nonlocal called
        called |= event == "c_call" and getattr(function, "__self__", None) is shared

    sys.setprofile(watch)
    try:
        work()
    finally:
        sys.setprofile(profiler if callable(profiler) else None)
    return called


def imported_modules(tree: ast.Module) -> set[str]:
    """The top-level modules that the file imports anywhere, inside functions too."""
    found = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            found |= {node.module} if node.module else {alias.name for alias in node.names}
    return {name.partition(".")[0] for name in found}


def names_other_generators(tree: ast.Module) -> bool:
    """Whether the source mentions one. That shows what no state does: a new generator, or numba's own."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and "random" in (node.module or ""):
            return True
        if isinstance(node, ast.Call) and _SOURCES & set(path := ast.unparse(node.func).split(".")):
            return True
        if isinstance(node, ast.Call) and "random" in path[:-1]:
            return True
    return bool({"random", "secrets"} & imported_modules(tree))
