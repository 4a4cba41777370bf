"""``sure-dist estimate`` as a user runs it."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

import sure_dist
from sure_dist.cli import main

DIABETES = Path(__file__).parents[1] / "estimation" / "diabetes.csv"
FRAME = pd.read_csv(DIABETES, comment="#")
KEYS = ("sigma", "tuning", "selected", "sure_min", "df_naive", "edf", "edf_mc_se", "method", "error_corrected")


def run(*arguments, **options):
    return CliRunner().invoke(main, ["estimate", *map(str, arguments)], **options)


def as_json(*arguments, **options):
    result = run(*arguments, "--json", **options)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout, parse_constant=lambda word: pytest.fail(f"{word} is not JSON"))


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("pandas.csv", lambda path: FRAME.to_csv(path)),
        ("excel.csv", lambda path: FRAME.to_csv(path, sep=";", decimal=",", index=False, encoding="utf-8-sig")),
        ("r.tsv", lambda path: FRAME.to_csv(path, sep="\t", index_label=False, quoting=2)),
        ("book.xlsx", lambda path: FRAME.to_excel(path)),
    ],
)
def test_every_kind_of_file_gives_what_python_gives(tmp_path, name, write):
    write(tmp_path / name)
    found = as_json(tmp_path / name, "--family", "best_subset", "--response", "target", "--draws", 50, "--seed", 3)
    expected = sure_dist.estimate(FRAME, "best_subset", response="target", draws=50, seed=3)
    assert {key: found[key] for key in KEYS} == {key: expected[key] for key in KEYS}
    assert found["fitted"] == expected.fitted.tolist()


def test_infinity_and_dropped_rows_are_strict_json():
    found = as_json("-", "--family", "shrinkage", "--sigma", 5, input="y\n1.5\nNA\n-2\n")
    assert (found["tuning"], found["fitted"], found["rows_dropped"]) == ("Infinity", [0, None, 0], 1)


def test_results_go_to_standard_output_and_notes_to_standard_error():
    result = run(DIABETES, "--family", "subsets", "--response", "target", "--model", "age", "--model", "bmi, s5")
    assert "selected 2 predictors: bmi, s5" in result.stdout
    assert "leaves out the bootstrap's bias" in result.stderr
    assert "Note" not in result.stdout


@pytest.mark.parametrize("df", ["s * y.shape[1]", "undefined"])
def test_a_users_family_prints_to_standard_error_and_shows_its_traceback(tmp_path, df):
    methods = f"def estimate(self, y, s): return print('hello') or s * y\n    def df(self, y, s): return {df}"
    (tmp_path / "own.py").write_text(f"class Share:\n    s_grid = [0.5]\n    {methods}\n")
    result = run("-", "--family", f"{tmp_path}/own.py:Share", "--sigma", 1, "--json", input="y\n4\n2\n")
    assert "hello" in result.stderr
    if df == "undefined":
        assert (result.exit_code, 'own.py", line 4, in df' in result.stderr) == (1, True)
    else:
        assert json.loads(result.stdout)["fitted"] == [2, 1]


def test_a_name_may_hold_a_comma_or_a_dollar(tmp_path):
    FRAME.rename(columns={"bmi": "bmi, kg/m²", "target": "$_$"}).to_csv(file := tmp_path / "data.csv")
    arguments = ("--response", "$_$", "--predictors", "bmi, kg/m²", "--predictors", "bp,s5")
    found = as_json(file, "--family", "ridge", *arguments, "--plot", tmp_path / "sure.PNG")
    assert list(found["coefficients"]) == ["bmi, kg/m²", "bp", "s5"]
    assert (tmp_path / "sure.PNG").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((DIABETES, "--response", "traget"), "Did you mean target?"),
        ((DIABETES, "--response", "target", "--method", "stein"), "misses the jumps"),
        ((DIABETES, "--response", "target", "--plot", "sure.txt"), "must end in"),
        (("absent.csv",), "Cannot read absent.csv"),
    ],
)
def test_bad_input_exits_2(arguments, message):
    result = run(*arguments, "--family", "ridge")
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in " ".join(result.stderr.split())


@pytest.mark.parametrize(("data", "name"), [("-", "standard input"), (DIABETES, "diabetes.csv")])
def test_data_past_the_limit_are_refused(monkeypatch, data, name):
    monkeypatch.setattr("sure_dist.inputs.files.MAX_FILE_BYTES", 100)
    result = run(data, "--family", "ridge", input="1\n" * 51)
    assert result.exit_code == 2
    assert f"{name} is larger than the limit" in result.stderr


def test_it_loads_neither_the_cluster_nor_the_plotting_libraries():
    arguments = ["-X", "importtime", "-m", "sure_dist", "estimate", DIABETES, "--family", "ridge", "--response", "bp"]
    trace = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in trace.splitlines()}
    assert imported & {"numpy", "dask", "zarr", "xarray", "pandas", "matplotlib", "scipy.stats"} == {"numpy", "pandas"}


X, Y = [1.5, 2.7, 3.1, 4.8, 5.2, 6.9, 7.4, 8.3], [2.1, 3.9, 3.6, 6.4, 6.1, 8.8, 8.2, 10.5]
GROUPS = "abababba"


def lines(template, labels=GROUPS):
    return "".join(template.format(x=x, y=y, g=g) + "\n" for x, y, g in zip(X, Y, labels, strict=True))


@pytest.mark.parametrize(
    ("content", "options", "n", "sigma"),
    [
        (lines("{g},{x},{y}"), "--response 3", 8, 0.551471),
        (lines("{x} {y}"), "--response 2", 8, 0.513281),
        ("x y kind\n" + lines('{x}   {y}\t"{g}"'), "--response y", 8, 0.551471),
        (
            "g,x,y\n" + lines("{g},{x},{y}", ["0", "1", "2+", "0", "1", "2+", "0", "1"]),
            "--response y --factors g",
            8,
            0.601589,
        ),
        (
            "g,x,y\n" + lines("{g},{x},{y}", [{"a": "1. Yes", "b": "2. No"}[g] for g in GROUPS]),
            "--response y",
            8,
            0.551471,
        ),
        ("rownames,x,y\n" + lines("{g},{x},{y}", "12345678"), "--response y", 8, 0.513281),
        ("rownames,x,y\n" + lines("{g},{x},{y}", "12345678"), "--response y --ignore rownames", 8, 0.513281),
        (("°C,y\n" + lines("{x},{y}")).encode("cp1252"), "--response y", 8, 0.513281),
        (("°C\ty\n" + lines("{x}\t{y}")).encode("utf-16"), "--response y", 8, 0.513281),
        ("A trial of eight plants\n\nx y\n" + lines("{x} {y}").replace(".", ","), "--response y", 8, 0.513281),
        ("x,y\n" + lines("{x},{y}").replace("4.8,", "?,"), "--response y", 7, 0.525347),
    ],
    ids=range(11),
)
def test_published_layouts_are_read_and_the_note_gives_options_that_read_them_alike(content, options, n, sigma):
    arguments = ("-", "--family", "least_squares", *options.split())
    found = as_json(*arguments, input=content)
    assert (found["n"], found["sigma"]) == (n, pytest.approx(sigma, abs=1e-6))
    guesses = re.search(r"read with (.*)\. Give", "\n".join(found["notes"]))[1]
    assert as_json(*arguments, *shlex.split(guesses), input=content) == found


def test_one_message_names_every_doubtful_column_with_the_option_to_paste():
    labels = [f"{j},{name},2020-01-0{j},{j % 3 or 'none'}" for j, name in enumerate("abcdefgh", 1)]
    content = "id,full name,date,dose,x,y\n" + lines("{g},{x},{y}", labels)
    arguments = ("-", "--family", "least_squares", "--response", "y")
    message = run(*arguments, input=content).stderr
    assert all(f"column {name}" in message for name in ("id", "full name", "date", "dose"))
    cure = shlex.split(re.search(r"To leave out: (.*) \(", message)[1])
    assert as_json(*arguments, *cure, input=content)["sigma"] == pytest.approx(0.513281, abs=1e-6)


def test_a_cell_of_the_first_row_is_no_name_and_the_error_says_why():
    result = run("-", "--family", "ridge", "--response", "2.1", input=lines("{g},{x},{y}"))
    assert result.exit_code == 2
    assert "Row 1 is data, so the columns are named by number" in result.stderr
