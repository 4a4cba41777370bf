"""Load ``file.py:Name`` from the source that a job carries."""

import ast
import linecache
import sys
from dataclasses import dataclass
from functools import cached_property
from importlib.util import decode_source
from types import ModuleType
from typing import Any

from sure_dist.errors import InputError
from sure_dist.inputs.files import Files
from sure_dist.inputs.names import advice
from sure_dist.plugins.failures import USER_ERRORS, user_traceback
from sure_dist.plugins.identity import is_python_file
from sure_dist.plugins.inputs import NOT_SENT
from sure_dist.plugins.scope import Scope

_RELATIVE = "A relative path starts from {}. For a file beside your code, use Path(__file__).parent / name."


@dataclass(frozen=True)
class Plugin:
    """``target`` is the object that has ``name`` in the user's file. Call it only inside ``with plugin.scope``."""

    name: str
    target: Any
    scope: Scope
    reference: str

    @property
    def tree(self) -> ast.Module:
        """The syntax of the file and of the modules beside it that it has imported."""
        return self.scope.tree

    @cached_property
    def twin(self) -> "Plugin":
        """The same source run a second time, as another worker would have it."""
        return load_plugin(self.scope.files, self.reference)


def is_plugin(name: str) -> bool:
    return ":" in name or is_python_file(name)


def load_plugin(files: Files, reference: str) -> Plugin:
    """Run the file afresh, so that no two threads or jobs share its global variables."""
    file, _, name = reference.rpartition(":")
    if not is_python_file(file) or not name:
        file = reference.rstrip(":") if is_python_file(reference.rstrip(":")) else "file.py"
        raise InputError(f"{reference!r} must name a Python file and something in it, as in {file}:Name.")
    source, path, scope = files.read(file), files.path(file), Scope(files, file)
    module = ModuleType(scope.module_name)
    module.__file__ = str(path)
    try:
        code = scope.compiled(source, str(path))
    except (SyntaxError, ValueError) as error:
        raise InputError(f"{file} is not valid Python:\n{user_traceback(error, frames=False)}") from None
    # With no modification time, linecache never replaces these lines by those of a file on this machine.
    lines = [line + "\n" for line in decode_source(source).split("\n")]
    linecache.cache[str(path)] = (len(source), None, lines, str(path))
    with scope:
        sys.modules[module.__name__] = module  # Dataclasses, pickle and numba look a module up by its name.
        try:
            exec(code, vars(module))
        except USER_ERRORS as error:
            cure = "\nInstall what it imports wherever the job runs." if isinstance(error, ImportError) else ""
            if isinstance(error, FileNotFoundError):
                cure = f"\n{NOT_SENT if files.root else _RELATIVE.format(files.directory)}"
            raise InputError(f"{file} failed while it was being loaded:\n{user_traceback(error)}{cure}") from None
    if name not in vars(module):
        own = [key for key, value in vars(module).items() if getattr(value, "__module__", None) == module.__name__]
        raise InputError(f"{file} defines no {name}. {advice(name, own)}")
    return Plugin(name, vars(module)[name], scope, reference)
