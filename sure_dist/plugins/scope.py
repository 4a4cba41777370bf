"""Run a user's file as Python runs a script, but leave no trace of it in the process between calls."""

import ast
import os
import sys
import threading
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from sure_dist.inputs.files import Files
from sure_dist.plugins.identity import fingerprint, fingerprint_at
from sure_dist.plugins.inputs import MODULE, find_module
from sure_dist.plugins.places import input_name, is_hidden, is_installed, may_send
from sure_dist.plugins.randomness import imported_modules
from sure_dist.plugins.watching import Watch

_LOCK = threading.RLock()  # The working directory and Python's modules belong to the whole process.


class Scope:
    """Inside it, the working directory is the submitter's, modules beside ``file`` import, and inputs are seen.

    Those modules are its own: another scope, or the user's session, may have others of the same names.
    """

    def __init__(self, files: Files, file: str) -> None:
        self.files, self.watch = files, Watch(files)
        self.tree = ast.Module([], [])
        """The syntax of all the user's code that has been loaded."""
        folder, self._stem = files.path(file).parent, files.path(file).stem
        self._directory = str(directory) if (directory := files.path(files.directory)).is_dir() else None
        self._paths, self._depth = [str(folder)], 0
        self._modules: dict[str, ModuleType] = {}
        sys.path_importer_cache.pop(str(folder), None)
        tops = {name.partition(".")[0] for name in list(sys.modules)} - {"__main__"}
        own = {name for name in tops if PathFinder.find_spec(name, [str(folder)]) and not _is_library(name)}
        self._names = {name for name in list(sys.modules) if name.partition(".")[0] in own}
        # Under its own name, the file can be imported by the processes that its code starts, as joblib does.
        self.module_name = self._stem
        if "." in self._stem or _is_library(self._stem):
            self.module_name = f"sure_dist_plugin_{self._stem.replace('.', '_')}"
        self._names.add(self.module_name)

    def __enter__(self) -> None:
        _LOCK.acquire()
        if not self._depth:
            try:
                self._open()
            except BaseException:
                _LOCK.release()
                raise
        self._depth += 1

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
        try:
            if not self._depth:
                self._close()
        finally:
            _LOCK.release()

    def compiled(self, source: bytes, path: str) -> CodeType:
        tree = ast.parse(source, path)
        self.tree.body += tree.body
        if "numba" in imported_modules(tree):
            from sure_dist.plugins.numba_cache import cache_by_inputs

            cache_by_inputs(path, source, self.files)
        return compile(source, path, "exec", dont_inherit=True)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        """Python's import system calls this. A file of the user's never hides the standard library."""
        if name in sys.stdlib_module_names or name == self._stem != self.module_name:
            return PathFinder.find_spec(name, self._outer_paths)
        spec = find_module(name, path, sys.meta_path[sys.meta_path.index(self) + 1 :])
        places = [Path(place).absolute() for place in _places(spec)]
        if spec is None or not places or is_installed(places[0]):
            return spec
        # What lies beside the file, or in a folder that it adds to the path.
        added = {Path(entry).absolute() for entry in sys.path if entry in self._paths or entry not in self._outer_paths}
        top = places[0].parents[name.count(".") + (spec.has_location and spec.submodule_search_locations is not None)]
        if own := top in added or name.partition(".")[0] in self._names:
            self._names.add(name)
        if spec.has_location and not is_hidden(self.files, place := Path(os.path.normpath(places[0]))):
            file = input_name(self.files, place)
            names = [file] if file and (own or may_send(self.files, file)) else []
            names += [] if own else [MODULE + name]
            if type(spec.loader) is SourceFileLoader:
                spec.loader = _Loader(spec, self, names, own)
            elif found := fingerprint_at(place):
                self.watch.imported |= dict.fromkeys(names, found)
        return spec

    def _open(self) -> None:
        self._outer_directory = os.getcwd()  # noqa: PTH109
        if self._directory and self._directory != self._outer_directory:
            os.chdir(self._directory)
        self._outer_modules = {name: sys.modules.pop(name) for name in self._names if name in sys.modules}
        sys.modules.update(self._modules)
        self._outer_paths, sys.path = sys.path, self._paths + sys.path
        sys.meta_path.insert(sys.meta_path.index(PathFinder), self)
        self.watch.__enter__()

    def _close(self) -> None:
        sys.meta_path.remove(self)
        if sys.path != self._paths + self._outer_paths:
            self._paths = [entry for entry in sys.path if entry in self._paths or entry not in self._outer_paths]
        sys.path = self._outer_paths
        self._modules = {name: sys.modules.pop(name) for name in self._names if name in sys.modules}
        sys.modules.update(self._outer_modules)
        if (directory := os.getcwd()) != self._outer_directory:  # noqa: PTH109
            self._directory = directory
            os.chdir(self._outer_directory)
        self.watch.__exit__()


class _Loader(SourceFileLoader):
    """Records the very source that it runs. Python's compiled copy would miss an edit made within the same second."""

    def __init__(self, spec: ModuleSpec, scope: Scope, names: list[str], own: bool) -> None:
        super().__init__(spec.name, str(spec.origin))
        self._scope, self._names, self._own = scope, names, own

    def get_code(self, fullname: str | None) -> CodeType:
        source = self.get_data(self.path)
        self._scope.watch.imported |= dict.fromkeys(self._names, fingerprint(self.path, source))
        if self._own:
            return self._scope.compiled(source, self.path)
        return compile(source, self.path, "exec", dont_inherit=True)


def _places(spec: ModuleSpec | None) -> list[str]:
    """A module's file, or the folders of a package that has no ``__init__.py``."""
    if spec is None:
        return []
    return [str(spec.origin)] if spec.has_location else list(spec.submodule_search_locations or ())


def _is_library(name: str) -> bool:
    spec = getattr(sys.modules[name], "__spec__", None) if name in sys.modules else find_module(name)
    return name in sys.stdlib_module_names or any(is_installed(Path(place)) for place in _places(spec))
