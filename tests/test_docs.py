"""The manual's examples run, and its links lead somewhere."""

import ast
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import sure_dist
from tests.stores import ROOT, run

PAGES = sorted([ROOT / "README.md", *(ROOT / "docs").glob("*.md")])
NEED_MORE = ("clusters.md", "performance.md", "README.md")  # A cluster, an idle machine, or a fresh checkout.


def blocks(page):
    """The text before each fenced example, its language and its code."""
    return re.findall(r"(.*?)^```(\w+)\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_examples_parse(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text(encoding="utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
    for _, language, code in blocks(page):
        if language == "python":
            ast.parse(code)
        elif language == "toml" and "[sweep]" in code:
            assert sure_dist.Job(tomllib.loads(code)).included.any()


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p) and p.name not in NEED_MORE], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path, monkeypatch, client):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    shutil.copy(ROOT / "tests/estimation/diabetes.csv", ".")
    if "results/paper.zarr" in page.read_text(encoding="utf-8"):
        run(sure_dist.Job.load(ROOT / "jobs/paper.toml", {"replications": 50, "bootstrap_draws": 5}), None, client)

    names = {}
    for before, language, code in blocks(page):
        if saved := re.search(r"Save this as `(.*?)`", before):
            Path(saved[1]).write_text(code, encoding="utf-8")
        elif language == "python" and "sklearn" not in code:
            exec(code, names)
        elif language == "sh":
            subprocess.run(["bash", "-e", "-c", code], check=True)
        elif language == "console":
            command, _, shown = code.removeprefix("$ ").partition("\n")
            assert subprocess.run(command, shell=True, check=True, capture_output=True, text=True).stdout == shown
