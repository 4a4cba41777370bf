"""``cache=True`` in users' files saves compiling, and never makes them fail."""

from pathlib import Path

import numba
import pytest
from numba.core import caching, event

from sure_dist.inputs.files import Files
from sure_dist.plugins.loading import load_plugin

DECORATORS = """
import numba, numpy as np

@numba.njit(cache=True)
def one(x):
    return x + 1

@numba.vectorize(["f8(f8)"], cache=True)
def two(x):
    return one(x) + 1

@numba.guvectorize(["void(f8[:], f8[:])"], "(n)->(n)", cache=True)
def three(x, out):
    out[0] = x[0] + 3

@numba.cfunc("f8(f8)", cache=True)
def four(x):
    return x + 4

result = [one(0.0), two(0.0), three(np.zeros(1))[0], four.ctypes(0.0)]
"""
RECOMPILED = """
import numba
K = 1

@numba.njit(cache=True)
def f():
    return K

result = [f()]
K = 2
f.recompile()
result.append(f())
"""


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    numba.config.reload_config()
    yield tmp_path / "cache"
    monkeypatch.undo()
    numba.config.reload_config()


def loaded(folder, source):
    """The file's result, and the names of the functions that had to be compiled."""
    (folder / "mine.py").write_text(source)
    files = Files(folder)
    with event.install_recorder("numba:compile") as recorder:
        result = load_plugin(files, "mine.py:result").target
    assert set(files.inputs) <= {"mine.py"}
    return result, {seen.data["dispatcher"].py_func.__name__ for _, seen in recorder.buffer}


def test_every_decorator_is_cached_and_survives_damage(tmp_path, home):
    assert loaded(tmp_path, DECORATORS)[0] == [1, 2, 3, 4]
    assert loaded(tmp_path, DECORATORS) == ([1, 2, 3, 4], set())
    kept = list(home.glob("*/*/*"))
    assert len(kept) == 4
    for file in kept:
        file.write_bytes(file.read_bytes()[:100])
    result, compiled = loaded(tmp_path, DECORATORS)
    assert result == [1, 2, 3, 4]
    assert "one" in compiled


def test_nothing_needs_to_be_writable(tmp_path, home):
    home.touch()  # Even root cannot make a folder below it.
    assert loaded(tmp_path, RECOMPILED)[0] == [1, 2]
    assert not Path(tmp_path, "__pycache__").exists()


def test_recompiling_neither_uses_nor_spoils_what_is_kept(tmp_path):
    assert [loaded(tmp_path, RECOMPILED)[0] for _ in range(2)] == [[1, 2], [1, 2]]


def test_other_files_keep_the_cache_of_numba(tmp_path):
    loaded(tmp_path, RECOMPILED)
    assert isinstance(numba.njit(cache=True)(loaded)._cache, caching.FunctionCache)
