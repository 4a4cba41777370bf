"""Compiled code is kept and never stale, and no state of the disk makes a kernel fail or hang."""

import errno
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numba
import pytest
from filelock import FileLock

from sure_dist.numerics import code_cache, jit
from tests.stores import ROOT

posix = pytest.mark.skipif(sys.platform == "win32", reason="imitates a POSIX file system")


def double(x):
    return 2 * x


double.__module__ = "sure_dist.imagined"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    numba.config.reload_config()
    yield tmp_path / "cache" / "sure-dist"
    monkeypatch.undo()
    numba.config.reload_config()


def compiles(x=21):
    """Call the kernel as a new process would, and say whether it had to be compiled."""
    fresh = jit.kernel(double)
    found = fresh(x)
    assert (found, type(found)) == (2 * x, type(x))
    return bool(fresh.stats.cache_misses)


def kept(home):
    return [path for path in home.glob("*/*") if path.suffix != ".lock"]


def refuse(number):
    def refusing(*_, **__):
        raise OSError(number, os.strerror(number))

    return refusing


def test_each_signature_is_compiled_once():
    assert [compiles(x) for x in (21, 1.5, 21, 1.5)] == [True, True, False, False]


def test_closures_of_one_function_are_told_apart():
    def times(factor):
        dispatcher = numba.njit(lambda x: factor * x)
        dispatcher._cache = code_cache.CodeCache(dispatcher.py_func, "sources")
        return dispatcher(1), bool(dispatcher.stats.cache_hits)

    assert [times(2), times(3), times(2)] == [(2, False), (3, False), (2, True)]


@pytest.mark.parametrize(
    "damage",
    [lambda _: b"", lambda data: data[: len(data) // 2], lambda data: data[:900] + bytes([data[900] ^ 1]) + data[901:]],
    ids=["empty", "cut short", "one bit"],
)
def test_a_damaged_file_is_replaced(home, damage):
    compiles()
    (file,) = kept(home)
    file.write_bytes(damage(file.read_bytes()))
    assert [compiles(), compiles()] == [True, False]


def test_the_code_of_another_signature_is_not_run(home):
    compiles(21)
    (first,) = kept(home)
    compiles(1.5)
    (second,) = set(kept(home)) - {first}
    shutil.copy(first, second)
    assert compiles(1.5)


@posix
@pytest.mark.parametrize("number", [errno.ENOLCK, errno.ENOSYS])
def test_without_locks_a_dead_machines_lock_file_is_ignored_and_code_is_still_kept(home, monkeypatch, number):
    compiles()
    (file,) = kept(home)
    file.unlink()
    file.with_suffix(".lock").write_text("4242\nanother-machine\n")
    monkeypatch.setattr("fcntl.flock", refuse(number))
    monkeypatch.setattr(code_cache, "WAIT_SECONDS", 10**6)
    assert [compiles(), compiles()] == [True, False]


@posix
def test_a_disk_that_fills_during_a_write_is_left_clean(home):
    import resource

    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, usual[1]))
    try:
        compiles()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert not kept(home)
    assert [compiles(), compiles()] == [True, False]


@pytest.mark.parametrize("step", ["mkdir", "write_bytes", "replace"])
def test_a_full_quota_costs_only_the_compiling(home, monkeypatch, step):
    monkeypatch.setattr(Path, step, refuse(errno.EDQUOT))
    assert [compiles(), compiles()] == [True, True]
    assert not kept(home)


def test_a_read_only_folder_is_read(monkeypatch):
    compiles(21)
    for step in ("os.utime", "os.open", "os.mkdir", "pathlib.Path.write_bytes"):
        monkeypatch.setattr(step, refuse(errno.EROFS))
    assert [compiles(21), compiles(1.5)] == [False, True]


@pytest.mark.parametrize("frozen", [False, True])
def test_a_process_waits_for_one_that_is_compiling_but_not_for_ever(home, monkeypatch, frozen):
    compiles()
    (file,) = kept(home)
    code, other = file.read_bytes(), FileLock(file.with_suffix(".lock"), thread_local=False)
    file.unlink()
    with other:
        if frozen:
            monkeypatch.setattr(code_cache, "WAIT_SECONDS", 0.1)
        else:
            threading.Timer(0.5, lambda: (file.write_bytes(code), other.release())).start()
        assert compiles() == frozen


def test_the_process_that_compiles_holds_the_lock(home):
    cache, context = code_cache.CodeCache(double, "sources"), numba.njit(double).targetctx
    with cache.in_turn((), context), pytest.raises(TimeoutError):
        FileLock(next(home.glob("*/*.lock"))).acquire(blocking=False)
    with FileLock(cache._path((), context).with_suffix(".lock"), blocking=False):
        pass


def test_only_the_folders_that_were_used_last_are_kept(home):
    compiles()
    (used,) = home.iterdir()
    old = [home / f"{age}.nbc" for age in range(40)]
    for age, folder in enumerate([*old, home / "not ours", used]):
        folder.mkdir(exist_ok=True)
        os.utime(folder, (10**9 - age, 10**9 - age))
    assert not compiles()
    new = numba.njit(double)
    new._cache = code_cache.CodeCache(double, "another version")
    new(1)
    assert set(home.iterdir()) > {used, home / "not ours", *old[: code_cache.FOLDERS_KEPT - 2]}
    assert len(list(home.glob("*.nbc"))) == code_cache.FOLDERS_KEPT


def test_nothing_is_kept_by_a_process_whose_package_has_changed_under_it(home, monkeypatch):
    monkeypatch.setattr(jit, "_SOURCES", "before the edit")
    compiles()
    assert not kept(home)


def test_a_change_to_a_callee_is_seen_however_it_is_imported(tmp_path):
    package = tmp_path / "sure_dist"
    shutil.copytree(ROOT / "sure_dist", package, ignore=shutil.ignore_patterns("__pycache__"))
    start = "from sure_dist.numerics import jit\n"
    (package / "outer.py").write_text(f"{start}from . import inner\n@jit.kernel\ndef f(): return inner.g()\n")
    script = "from sure_dist.outer import f; print(f(), len(f.stats.cache_misses))"

    def run(value):
        (package / "inner.py").write_text(f"{start}@jit.inline\ndef g(): return {value}\n")
        return subprocess.check_output([sys.executable, "-B", "-c", script], cwd=tmp_path, text=True).split()

    assert [run(1), run(2), run(1)] == [["1", "1"], ["2", "1"], ["1", "0"]]
