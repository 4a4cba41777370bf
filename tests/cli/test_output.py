"""Redirected output is the same UTF-8 on every system, and users' text never commands a terminal."""

import csv
import io
import json
import re
import sys

import pytest

from sure_dist.cli import main
from tests.stores import run

ESCAPES = "σ\x1b]0;title\x07\x9b2J\x1b[31m\x7f"
SPELT = r"σ\u001b]0;title\u0007\u009b2J\u001b[31m\u007f"
STUDY = f"""
def simulate(rng, label="a"):
    if label == "fails":
        raise ValueError({ESCAPES!r})
    return {{"σ": rng.normal()}}

def broken(rng):
    raise ValueError({ESCAPES!r})
"""
LABELS = [ESCAPES, "two\r\nlines", "fails"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory, client):
    path = tmp_path_factory.mktemp("output")
    (path / "mine.py").write_text(STUDY, encoding="utf-8")
    job = {"study": f"{path}/mine.py:simulate", "seed": 1, "replications": 5, "sweep": {"label": LABELS}}
    with pytest.warns(UserWarning, match="failed"):
        run(job, path / "store.zarr", client)
    rows = "".join(f"{k},{k * k % 7}\n" for k in range(20))
    (path / "data.csv").write_text(f"x,y{ESCAPES}\n{rows}", encoding="utf-8")
    return path


class Terminal(io.BytesIO):
    def isatty(self):
        return True


@pytest.fixture
def on_windows(folder, monkeypatch):
    """Run a command with the streams that Python has there, and return the bytes of both."""
    monkeypatch.chdir(folder)

    def written(*arguments, kind=io.BytesIO):
        streams = {name: io.TextIOWrapper(kind(), "cp1252", newline="\r\n") for name in ("stdout", "stderr")}
        with monkeypatch.context() as patch:
            for name, stream in streams.items():
                patch.setattr(sys, name, stream)
            with pytest.raises(SystemExit):
                main(arguments)
        return b"".join(stream.detach().getvalue() for stream in streams.values())

    return written


@pytest.mark.parametrize("command", [[], *([name] for name in main.list_commands(None))], ids=str)
def test_help_is_utf8(on_windows, cli, command):
    found = on_windows(*command, "--help").decode()
    assert "\r" not in found
    assert found.partition("Options:")[2].split() == cli(*command, "--help").stdout.partition("Options:")[2].split()


def test_a_terminal_that_lacks_a_letter_gets_it_spelt_out(on_windows):
    assert "σ".encode() in on_windows("list")
    assert rb"\u03c3" in on_windows("list", kind=Terminal)


def test_csv_keeps_its_line_ends_and_json_every_character(on_windows):
    text = on_windows("summarize", "store.zarr", "--format=csv").decode()
    assert text.count("\r") == 1
    lines = list(csv.reader(io.StringIO(text, newline="")))[1:4]
    assert [line[:2] for line in lines] == [[label, "σ"] for label in (SPELT, *LABELS[1:])]
    records, _ = json.JSONDecoder().raw_decode(on_windows("summarize", "store.zarr", "--format=json").decode())
    assert [record["label"] for record in records] == LABELS


@pytest.mark.parametrize(
    "command",
    [
        *(f"summarize store.zarr --format={form}" for form in ("table", "csv", "json", "markdown", "latex")),
        "summarize store.zarr --where=label=absent",
        "status store.zarr",
        "replay store.zarr --where=label=absent --replication=0",
        "check mine.py:broken",
        f"estimate data.csv --family=james_stein --sigma=1 --response=y{ESCAPES}",
        "estimate data.csv --family=ridge --response=absent",
    ],
)
def test_no_command_passes_on_an_escape(on_windows, command):
    text = on_windows(*command.split()).decode()
    assert "title" in text
    assert not re.search("[\x1b\x07\x9b\x7f]", text)
