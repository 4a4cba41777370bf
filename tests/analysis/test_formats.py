import csv
import io
import json
import math
import re
import shutil
import subprocess

import numpy as np
import pytest
from markdown_it import MarkdownIt

from sure_dist import InputError, compare, quantiles, summarize, table
from sure_dist.analysis.results import select
from sure_dist.analysis.tables import as_headline
from sure_dist.store.names import DONE, FAILED, NOT_WANTED
from tests.analysis.datasets import AWKWARD, noise, read, results

FORMATS = ["table", "csv", "json", "markdown", "latex"]


def small(**attributes):
    """The means are -2, 2, 8 and 12, each with a standard error of 1."""
    means = np.array([[-2, 2], [8, 12]])[..., None]
    return results({"x": means + np.array([-1, 1])}, {"n": [5, 50], "family": ["a_1", "b"]}, **attributes)


def awkward():
    return noise(
        {"<m_1>|%": AWKWARD, "quantity": [1e-9, -2.5]}, names=[f"{name}." for name in AWKWARD], data_parameters=[]
    )


def markdown_rows(text):
    """The table as a reader sees it. Any markup in it is an error."""
    rows = []
    for token in MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(text):
        if token.type == "tr_open":
            rows.append([])
        elif token.type == "inline":
            assert {child.type for child in token.children} <= {"text"}
            rows[-1] += ["".join(child.content for child in token.children)] * (token.level > 1)
    return rows


def test_markdown_has_mean_and_se_with_a_choice_of_the_axis_across():
    assert markdown_rows(table(small(), "markdown")) == [
        ["n", "quantity", "family = a_1", "family = b"],
        ["5", "x", "-2.0 (1.0)", "2.0 (1.0)"],
        ["50", "x", "8.0 (1.0)", "12.0 (1.0)"],
    ]
    assert markdown_rows(table(small(), "markdown", across="n"))[1] == ["a_1", "x", "-2.0 (1.0)", "8.0 (1.0)"]
    assert markdown_rows(table(small(), "markdown", across="quantity"))[::4] == [
        ["n", "family", "x"],
        ["50", "b", "12.0 (1.0)"],
    ]
    with pytest.raises(InputError, match="Did you mean family"):
        table(small(), "markdown", across="famly")
    with pytest.raises(InputError, match="Use across with"):
        table(small(), "csv", across="n")


def test_latex_is_a_booktabs_tabular():
    assert table(small(), "latex").splitlines()[1:] == [
        r"\begin{tabular}{rlrr}",
        r"\toprule",
        r"& & \multicolumn{2}{c}{family} \\",
        r"\cmidrule(l){3-4}",
        r"n & quantity & a\_1 & b \\",
        r"\midrule",
        r"5 & x & $-$2.0 (1.0) & 2.0 (1.0) \\",
        r"50 & x & 8.0 (1.0) & 12.0 (1.0) \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]


def test_a_long_latex_table_is_cut_into_parts_that_each_have_the_head():
    parts = table(noise({"n": list(range(61))}), "latex").split("\n\n")
    assert [part.count(r"n & x \\") for part in parts] == [1, 1, 1]
    assert [int(n) for part in parts for n in re.findall(r"^(\d+) &", part, re.MULTILINE)] == list(range(61))


def test_csv_and_json_hold_every_bit():
    summary = summarize(noise({"eta": [0.1 + 0.2, math.inf], "on": [True]}, exact={"x": [1 / 3, None]}))
    text = table(summary, "csv")
    assert text.startswith("eta,on,quantity,mean,se,count,failed,exact,")
    lines, records = list(csv.DictReader(io.StringIO(text))), json.loads(table(summary, "json"))
    for name, value in read(summary, eta=0.1 + 0.2, on=True).items():
        assert math.isnan(value) or name == "caveats" or float(lines[0][name]) == records[0][name] == value
    assert [lines[1][key] for key in ("eta", "on", "exact", "count")] == ["inf", "true", "", "30"]
    assert [records[1][key] for key in ("eta", "on", "exact")] == ["Infinity", True, None]
    assert json.loads(table(results({"x": [1, -math.inf]}), "json"))[0]["mean"] == "-Infinity"


def test_users_names_stay_text():
    data, names = awkward(), [f"{name}." for name in AWKWARD]
    rows = markdown_rows(table(data, "markdown", across="quantity"))
    assert rows[0] == ["<m_1>|%", "sweep.quantity", *names]
    assert [row[0] for row in rows[1::2]] == AWKWARD
    assert {record["<m_1>|%"] for record in json.loads(table(data, "json"))} == set(AWKWARD)
    fields = {line[0] for line in csv.reader(io.StringIO(table(data, "csv")))}
    assert fields == {"<m_1>|%", "'=1+1", *AWKWARD} - {"=1+1"}
    assert all(name in table(data) for name in AWKWARD)


def test_control_characters_never_break_a_line():
    data = noise({"m": ['a\n"b",\r', "\x1b[31m"]})
    for form in ("table", "markdown", "latex"):
        assert all(line.isprintable() for line in table(data, form).split("\n"))
    labels = [line[0] for line in csv.reader(io.StringIO(table(data, "csv"), newline=""))]
    assert labels == ["m", data["m"].values[0], r"\u001b[31m"]


@pytest.mark.parametrize("form", ["table", "markdown", "latex"])
def test_tables_own_up_to_what_is_not_in_a_mean(form):
    values = [[1, 2, math.inf], [1, 2, math.nan], [math.nan] * 3, [math.nan] * 3]
    status = [[DONE] * 3, [DONE, DONE, FAILED], [DONE] * 3, [NOT_WANTED] * 3]
    text = table(
        results({"x": values}, {"m": ["a", "b", "c", "excluded"]}, status),
        form,
        across=None if form == "table" else "quantity",
    )
    assert all(words in text for words in ("1 infinite", "1 failed", "n/a"))
    assert "excluded" not in text


@pytest.mark.parametrize("form", FORMATS)
def test_every_format_says_whether_a_difference_is_paired(form):
    data = small(data_parameters=["theta"], cell_parameters={"theta": [0, 0, 0, 1]})
    text = table(compare(data, "family=b"), form)
    if form in ("csv", "json"):
        records = json.loads(text) if form == "json" else csv.DictReader(io.StringIO(text))
        found = [(str(record["paired"]).lower(), record["versus"]) for record in records]
        assert found == [("true", "family=b"), ("false", "family=b")]
    else:
        assert "Differences from family = b" in text
        assert text.count("unpaired") == 2
        assert "unpaired" not in table(compare(data.sel(n=[5]), "family=b"), form)
        assert "are unpaired" in table(compare(data.sel(n=[50]), "family=b"), form)


@pytest.mark.parametrize("form", ["table", "markdown", "latex"])
def test_a_difference_that_is_missing_is_not_called_unpaired(form):
    status = [[[DONE], [DONE]], [[DONE], [NOT_WANTED]]]
    data = small(data_parameters=["theta"], cell_parameters={"theta": [0, 0, 1, None]}, status=status)
    text = table(compare(data.where(data["replication_status"] == DONE), "family=b"), form)
    assert ("n/a" in text, "are paired." in text, "unpaired" in text) == (True, True, False)


@pytest.mark.parametrize("form", FORMATS)
def test_one_cell_quantiles_and_parts_of_summaries_have_tables(form):
    one = results({"x": np.arange(1, 1001)})
    assert "500.5" in table(one, form)
    assert "500.5" in table(summarize(one).sel(statistic=["mean", "se"]), form)
    assert all(value in table(quantiles(one), form) for value in ("0.25", "250", "750"))


@pytest.mark.parametrize("form", FORMATS)
def test_a_table_says_what_it_holds_however_it_was_cut_out(form):
    data = small(data_parameters=["n"])
    for whole in (compare(data, "family=b"), quantiles(data)):
        assert table(whole["x"], form) == table(whole, form)
    assert table(data.sel(n=50), form) == table(data.sel(n=[50]), form)
    assert "0.75" in table(quantiles(data).sel(quantile=0.75), form)


def test_quantities_come_in_the_studys_order_unless_another_is_asked_for():
    def order(data):
        return [record["quantity"] for record in json.loads(table(data, "json"))]

    as_zarr_gives_it = noise({}, names="abc").assign_attrs(variables=json.dumps(["c", "a", "b"]))
    assert order(as_zarr_gives_it) == list("cab")
    assert order(as_zarr_gives_it.assign(_=as_zarr_gives_it["a"])) == list("cab_")
    assert order(as_zarr_gives_it[["b", "c"]]) == list("bc")
    assert order(select(as_zarr_gives_it, quantities=["a", "b", "c"])) == list("abc")


def test_the_headline_says_how_many_cells_it_shows():
    lines = as_headline(summarize(noise({"n": list(range(100))}, names=list("abcdef")))).splitlines()
    assert lines[0].split() == ["n", "a", "(se)", "b", "(se)", "c", "(se)", "d", "(se)"]
    assert (len(lines), lines[-1]) == (27, "(24 of 100 cells)")


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs texlive-latex-recommended")
def test_latex_compiles_with_only_booktabs_and_runs_nothing_of_the_users(tmp_path):
    every = [chr(code) + "x" for code in (*range(0x180), *range(0x391, 0x3CA), 0x2074, 0x2212, 0x221E, 0x1F600)]
    extreme = results({"x": [[1e-30, 3e-30], [-math.inf, 1], [-1e40, -3e40]]}, {"m": [r"\errmessage{x}", "[1pt]", "*"]})
    tables = [table(awkward(), "latex", across=axis) for axis in ("quantity", "<m_1>|%")]
    tables += [table(compare(awkward(), {"<m_1>|%": AWKWARD[2]}), "latex"), table(quantiles(small()), "latex")]
    tables += [table(data, "latex", across="quantity") for data in (extreme, noise({"m": every}), noise({}))]
    tables += [table(compare(noise({"n": list(range(60)), "m": ["a", "b", "c"]}), "m=a"), "latex")]
    start = r"\documentclass[12pt]{article}\usepackage{booktabs}\begin{document}"
    source = "\n\n".join([start, *tables, r"\end{document}"])
    (tmp_path / "t.tex").write_text(source, "ascii")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-no-shell-escape", "t.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace", timeout=120)
    assert done.returncode == 0, done.stdout[-2000:]
    assert not re.search(r"Missing character|Overfull \\vbox", (tmp_path / "t.log").read_text(errors="replace"))
