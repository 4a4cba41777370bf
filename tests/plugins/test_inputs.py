"""What users' code reads is found by watching it, and only some of that may leave the machine."""

import hashlib
import pickle
import shutil
import sys
from pathlib import Path
from types import ModuleType

import pytest

from sure_dist.errors import InputError
from sure_dist.inputs.files import Files
from sure_dist.plugins import inputs
from sure_dist.plugins.loading import load_plugin
from sure_dist.store.location import JOURNAL
from tests.stores import write_files


def called(files, reference="mine.py:f"):
    files.directory = files.folder
    plugin = load_plugin(files, reference)
    with plugin.scope:
        return plugin.target()


def test_modules_and_data_are_found_however_they_are_reached(tmp_path):
    source = """
import importlib, sys
from pathlib import Path
import numpy as np
import pack.a
sys.path.insert(0, str(Path(__file__).parent / "lib"))
def f():
    import deep, loose.b
    late = importlib.import_module("late")
    data = np.loadtxt("d/a.csv") + int(Path(__file__).with_name("b").read_text())
    return pack.a.x + deep.x + loose.b.x + late.x + data
"""
    used = {"pack/__init__.py": "", "pack/a.py": "from .c import x", "pack/c.py": "x = 1", "lib/deep.py": "x = 2"}
    used |= {"loose/b.py": "x = 4", "late.py": "x = 8", "d/a.csv": "16", "b": "32"}
    files = Files(write_files(tmp_path, used | {"mine.py": source, "unused.py": "", "unused.csv": ""}))
    before = Path.cwd(), list(sys.path), list(sys.meta_path)
    assert called(files) == 63
    assert files.sent == {name: text.encode() for name, text in used.items()}
    assert files.inputs.keys() == used.keys()
    assert (Path.cwd(), sys.path, sys.meta_path) == before
    assert not {"mine", "pack", "pack.a", "deep", "loose", "late"} & sys.modules.keys()

    tmp_path.rename(tmp_path.with_name(f"{tmp_path.name}-gone"))
    there, _folder = inputs.unpack(pickle.loads(pickle.dumps(files)))
    assert called(there) == 63
    assert there.inputs == files.inputs


def test_a_relative_path_starts_where_the_job_is_submitted_on_any_worker(tmp_path, monkeypatch):
    texts = {"job/mine.py": "def f():\n    return open('job/x').read()", "job/x": "ours", "job/job/x": "other"}
    monkeypatch.chdir(write_files(tmp_path / "project", texts))
    files = Files(Path("job"))
    for _ in range(2):
        plugin = load_plugin(files, "mine.py:f")
        with plugin.scope:
            assert plugin.target() == "ours"
        monkeypatch.chdir(tmp_path)
        shutil.rmtree("project", ignore_errors=True)
        files, _folder = inputs.unpack(files)


def test_modules_of_one_name_never_mix(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "helper", theirs := ModuleType("helper"))
    plugins = []
    for number in range(3):  # The last edit keeps the size, and most likely the second, of a file.
        texts = {"mine.py": "def f():\n    import helper\n    return helper.x", "helper.py": f"x = {number}"}
        plugins.append(load_plugin(Files(write_files(tmp_path / str(min(number, 1)), texts)), "mine.py:f"))
        with plugins[-1].scope:
            assert plugins[-1].target() == number
    for number, plugin in enumerate(plugins):
        with plugin.scope:
            assert plugin.target() == number
    assert sys.modules["helper"] is theirs


@pytest.mark.parametrize("name", ["colorsys", "numpy", "a.b"])
def test_a_file_may_be_named_like_a_library(tmp_path, name):
    source = "import colorsys, numpy\ndef f():\n    return colorsys.ONE_THIRD * numpy.ones(1)[0]"
    assert called(Files(write_files(tmp_path, {f"{name}.py": source})), f"{name}.py:f") == 1 / 3


def test_what_is_hashed_and_what_is_sent(tmp_path, monkeypatch):
    monkeypatch.setattr(inputs, "MAX_SENT_BYTES", 100)
    outside, job = tmp_path / ".work/outside", tmp_path / ".work/job"  # A job may itself lie in a hidden folder.
    write_files(outside, {"far": "1", "linked": "2", ".aws/key": "3", "d/x": "4"})
    names = ["small", "large", ".env", ".git/config", "link", "folder/x", "to_key", "to_env", "../outside/far"]
    names += [str(outside / ".aws/key"), sys.modules["json"].__file__]
    source = f"def f():\n    for name in {names}: open(name).close()"
    write_files(job, {"mine.py": source, "small": "5", "large": "6" * 101, ".env": "7", ".git/config": "8"})
    links = {"link": outside / "linked", "folder": outside / "d", "to_key": outside / ".aws/key", "to_env": ".env"}
    for name, target in links.items():
        (job / name).symlink_to(target)
    called(files := Files(job))
    assert files.sent.keys() == {"small"}
    assert files.inputs.keys() == {"small", "large", "link", "folder/x", (outside / "far").as_posix()}
    assert files.inputs["link"] == hashlib.sha256(b"2").hexdigest()

    inputs.record(files, {".env": "a store names it", "../outside/far": "this too"})
    assert files.sent.keys() == {"small"}


def test_a_file_that_the_code_writes_is_no_input(tmp_path):
    source = """
import os, subprocess, sys, tempfile, traceback
def f():
    for name in ("cache", "moved"):
        if not os.path.exists(name):
            with open("partial" if name == "moved" else name, "w") as out: out.write("1")
    os.path.exists("partial") and os.replace("partial", "moved")
    subprocess.run([sys.executable, "-c", "import os; open('from_r', 'wb').write(os.urandom(8))"])
    with tempfile.NamedTemporaryFile(dir=".") as scratch:
        for name in ("cache", "moved", "from_r", scratch.name): open(name, "rb").close()
    with open("count", "r+") as count: count.write(count.read() + "1")
    traceback.format_stack()
"""
    files = Files(write_files(tmp_path, {"mine.py": source, "count": ""}))
    for _ in range(2):
        called(files)
    assert files.inputs == dict.fromkeys(["cache", "moved", "from_r", "count"])
    assert not files.sent


def test_a_module_on_the_path_is_hashed_under_its_own_name_and_not_sent(tmp_path, monkeypatch):
    write_files(tmp_path, {"src/in_progress/__init__.py": "", "src/in_progress/a.py": "def f(): return 1"})
    monkeypatch.syspath_prepend(tmp_path / "src")
    files = Files(write_files(tmp_path / "job", {"mine.py": "from in_progress.a import f"}))
    called(files)
    del sys.modules["in_progress"], sys.modules["in_progress.a"]
    assert (list(files.inputs), files.sent) == (["module in_progress", "module in_progress.a"], {})
    write_files(tmp_path, {"src/in_progress/a.py": "def f(): return 1  # One."})
    assert inputs.changed(files, files.inputs) == []
    write_files(tmp_path, {"src/in_progress/a.py": "def f(): return 2"})
    assert inputs.changed(files, files.inputs) == ["module in_progress.a"]


def test_listed_files(tmp_path):
    names = ["job/t/a.npy", "job/t/.b.npy", "job/t/c.txt", "job/d/e/f", "job/x[1]", "up", "job/.env"]
    files = Files(write_files(tmp_path, dict.fromkeys(names, "1")) / "job")
    inputs.record_listed(files, ["t/*.npy", "d", "x[1]", "../up"])
    assert list(files.sent) == list(files.inputs) == ["t/a.npy", "d/e/f", "x[1]", "../up"]
    for pattern, message in [(".env", "is hidden"), ("*.csv", "No file matches")]:
        with pytest.raises(InputError, match=message):
            inputs.record_listed(files, [pattern])


def test_a_store_is_listed_only_by_its_own_name(tmp_path):
    stored = [f"results/a.zarr/{JOURNAL}/seal.jsonl", "results/a.zarr/m/c/0"]
    others = ["x.csv", "results/data.zarr/zarr.json"]
    write_files(tmp_path, dict.fromkeys(stored + others, "1"))
    for pattern, expected in [(".", others), ("**/*", others), ("results", others[1:]), ("results/a.zarr", stored)]:
        inputs.record_listed(files := Files(tmp_path), [pattern])
        assert files.inputs.keys() == files.sent.keys() == set(expected)


def test_a_job_from_windows_runs_here(tmp_path):
    files = Files("C:/Users/me/job", {"code\\mine.py": b"import helper\ndef f(): return open('d/x').read() + helper.x"})
    files.sent = {"code/helper.py": b"x = 'b'", "d/x": b"a"}
    files.directory = files.folder
    there, _folder = inputs.unpack(files)
    assert called(there, "code\\mine.py:f") == "ab"
    assert there.inputs.keys() == files.sent.keys()
    assert b"pathlib" not in pickle.dumps(Files(tmp_path))


def test_numba_never_keeps_a_value_from_a_file_that_has_changed(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    source = "import numba\nK = int(open('k').read())\n@numba.njit(cache=True)\ndef f():\n    return K\n"
    assert [called(Files(write_files(tmp_path / "job", {"mine.py": source, "k": k}))) for k in "121"] == [1, 2, 1]
