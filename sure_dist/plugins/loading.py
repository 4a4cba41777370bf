"""Load ``file.py:Name`` from the source that a job carries."""

import ast
import hashlib
import importlib.metadata
import linecache
import sys
from dataclasses import dataclass
from functools import cached_property
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType
from typing import Any

from sure_dist.errors import InputError
from sure_dist.inputs.files import Files
from sure_dist.inputs.names import advice
from sure_dist.plugins.failures import USER_ERRORS, user_traceback

MODULE_PREFIX = "sure_dist_plugin_"


@dataclass(frozen=True)
class Plugin:
    """``target`` is the object that has ``name`` in the file whose syntax is ``tree``."""

    name: str
    target: Any
    tree: ast.Module
    files: Files
    reference: str

    @cached_property
    def twin(self) -> "Plugin":
        """The same source run a second time, as another worker would have it."""
        return load_plugin(self.files, self.reference)


def is_plugin(name: str) -> bool:
    return ":" in name or is_python_file(name)


def load_plugin(files: Files, reference: str) -> Plugin:
    """Run the file afresh, so that no two threads or jobs share its global variables."""
    file, _, name = reference.rpartition(":")
    if not is_python_file(file) or not name:
        file = reference.rstrip(":") if is_python_file(reference.rstrip(":")) else "file.py"
        raise InputError(f"{reference!r} must name a Python file and something in it, as in {file}:Name.")
    source, path = files.read(file), files.path(file)
    module = ModuleType(MODULE_PREFIX + hashlib.sha256(source).hexdigest()[:16])
    module.__file__ = str(path)
    try:
        tree = ast.parse(source, str(path))
        code = compile(source, str(path), "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        raise InputError(f"{file} is not valid Python:\n{user_traceback(error, frames=False)}") from None
    imported = imported_modules(tree)
    _refuse_local_modules(file, imported, path.parent)
    if "numba" in imported:
        from sure_dist.plugins.numba_cache import cache_by_source

        cache_by_source(MODULE_PREFIX)
    # With no modification time, linecache never replaces these lines by those of a file on this machine.
    lines = [line + "\n" for line in decode_source(source).split("\n")]
    linecache.cache[str(path)] = (len(source), None, lines, str(path))
    sys.modules[module.__name__] = module  # Dataclasses, pickle and numba look a module up by its name.
    try:
        exec(code, vars(module))
    except USER_ERRORS as error:
        cure = "\nInstall what it imports wherever the job runs." if isinstance(error, ImportError) else ""
        raise InputError(f"{file} failed while it was being loaded:\n{user_traceback(error)}{cure}") from None
    if name not in vars(module):
        own = [key for key, value in vars(module).items() if getattr(value, "__module__", None) == module.__name__]
        raise InputError(f"{file} defines no {name}. {advice(name, own)}")
    return Plugin(name, vars(module)[name], tree, files, reference)


def imported_modules(tree: ast.Module) -> set[str]:
    """The top-level modules that the file imports anywhere, inside functions too."""
    found = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            found |= {node.module} if node.module else {alias.name for alias in node.names}
    return {name.partition(".")[0] for name in found}


def is_python_file(name: str) -> bool:
    return name.lower().endswith(".py")


def _refuse_local_modules(file: str, modules: set[str], folder: Path) -> None:
    """Such a module would neither reach a remote worker nor be hashed into the store."""
    for name in sorted(modules - sys.stdlib_module_names):
        places = [home / entry for home in (folder, Path.cwd()) for entry in (f"{name}.py", name)]
        local = next((place for place in places if place.exists()), None)
        if local is not None and not _installed(name):
            raise InputError(
                f"{file} imports {name}, which is the local {local}. Only {file} itself is sent to the workers and "
                f"recorded with the results. Move that code into {file}, or install it as a package on every machine."
            )


def _installed(module: str) -> bool:
    # An editable install lists no modules, but usually has the name of its one package.
    return any(importlib.metadata.distributions(name=module)) or module in importlib.metadata.packages_distributions()
