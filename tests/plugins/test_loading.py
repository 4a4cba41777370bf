from pathlib import Path

import pytest

from sure_dist.errors import InputError
from sure_dist.inputs.files import Files
from sure_dist.plugins.failures import error_line, user_traceback
from sure_dist.plugins.loading import load_plugin


def on_a_worker(source, name="f"):
    """The job carries the source, and the folder that it came from does not exist."""
    content = source if isinstance(source, bytes) else source.encode()
    return load_plugin(Files(Path("/no/such/folder"), {"mine.py": content}), f"mine.py:{name}")


def called(plugin):
    with plugin.scope:
        return plugin.target()


def test_a_traceback_shows_the_carried_source_even_where_the_file_differs(tmp_path):
    (tmp_path / "mine.py").write_text("# another\n# version\n# entirely\n")
    source = b"def f():\n    \x0c\n    return 1 / 0  # here\n"
    with pytest.raises(ZeroDivisionError) as caught:
        load_plugin(Files(tmp_path, {"mine.py": source}), "mine.py:f").target()
    assert 'mine.py", line 3, in f\n    return 1 / 0  # here' in user_traceback(caught.value)


def test_a_failure_at_load_shows_its_causes_and_none_of_our_frames():
    with pytest.raises(InputError) as caught:
        on_a_worker("try:\n    {}['a']\nexcept KeyError:\n    raise SystemExit('no')\n")
    text = str(caught.value)
    assert "KeyError" in text
    assert "SystemExit: no" in text
    assert "loading.py" not in text


@pytest.mark.parametrize(
    ("source", "name", "message"),
    [
        ("def f(:\n", "f", r'(?s)not valid Python.*mine.py", line 1'),
        (b"x = '\xff'\n", "f", "not valid Python"),
        (b"x = 1\x00", "f", "not valid Python"),
        ("return 1\n", "f", "not valid Python"),
        ("import os\ndef simulate(): pass\n", "simulat", "Did you mean simulate. Choose from: simulate."),
        ("import not_a_real_module\n", "f", "(?s)not_a_real_module.*Install"),
        ("def f(): pass\n", "", "as in mine.py:Name"),
    ],
)
def test_bad_files_are_refused_with_the_cause(source, name, message):
    with pytest.raises(InputError, match=message):
        on_a_worker(source, name)


@pytest.mark.parametrize(
    "source",
    [
        b"\xef\xbb\xbfdef f():\r\n    return 3\r\n",
        "# coding: latin-1\ndef f():\n    return len('été')\n".encode("latin-1"),
        b"from __future__ import annotations\nfrom dataclasses import dataclass\n"
        b"@dataclass\nclass A:\n    x: int = 3\ndef f():\n    return A().x\n",
        b"def f():\n    return 3\nif __name__ == '__main__':\n    raise RuntimeError\n",
    ],
)
def test_ordinary_python_loads(source):
    assert on_a_worker(source).target() == 3


def test_cached_numba_functions_work_without_the_file_and_follow_the_source(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    source = "import numba\nK = {}\n@numba.njit(cache=True)\ndef f():\n    return K\n"
    assert [called(on_a_worker(source.format(k))) for k in (1, 2, 1)] == [1, 2, 1]


@pytest.mark.parametrize("name", ["MINE.PY", "~no such user.py"])
def test_a_file_may_have_an_unusual_name(tmp_path, name):
    (tmp_path / name).write_text("f = 3\n")
    assert load_plugin(Files(tmp_path), f"{name}:f").target == 3


def test_two_loads_share_no_globals():
    plugin = on_a_worker("f = []\n")
    assert plugin.twin.target is not plugin.target


def test_a_folder_named_like_an_installed_package_does_no_harm(tmp_path):
    (tmp_path / "numpy").mkdir()
    (tmp_path / "mine.py").write_text("import numpy, sure_dist\nf = numpy.pi\n")
    assert load_plugin(Files(tmp_path), "mine.py:f").target > 3


def test_any_message_becomes_one_short_printable_line():
    class Unprintable(Exception):
        def __str__(self):
            raise RuntimeError

    line = error_line(ValueError("a\nb \ud800" + "c" * 10_000))
    assert line.startswith("ValueError: a b \\ud800")
    assert len(line.encode()) < 600
    assert error_line(Unprintable()).startswith("Unprintable")
