"""The commands that need no cluster."""

import subprocess
import sys

import pytest

from sure_dist import Job
from sure_dist.families.catalogue import FAMILIES
from sure_dist.studies.catalogue import STUDIES
from tests.stores import ROOT


def test_help_imports_nothing_heavy():
    code = "import sys; from sure_dist.cli import main; main(['--help'], standalone_mode=False); print(*sys.modules)"
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "summarize" in printed
    assert not {"numpy", "numba", "dask", "pydantic", "xarray", "rich"} & set(printed.split())


def test_help_cuts_no_summary_short(cli):
    listed = cli("--help").stdout.partition("Commands:")[2]
    assert "..." not in listed
    assert "correct its Cp or SURE for the tuning." in " ".join(listed.split())


def test_list_names_every_study_and_family_with_defaults(cli):
    result = cli("list")
    assert result.exit_code == 0
    assert all(name in result.stdout for name in [*STUDIES, *FAMILIES, "amplitude = 4.0", "family (required)"])
    assert "`" not in result.stdout


def test_init_writes_a_job_with_the_files_it_needs_and_overwrites_nothing(cli, tmp_path):
    assert "my_family" in cli("init").stdout
    assert cli("init", "my_family").exit_code == 0
    assert list(Job.load("my_family.toml").files.contents) == ["my_family.py"]
    (tmp_path / "my_family.py").write_text("mine")
    assert cli("init", "my_family").exit_code == 2
    assert (tmp_path / "my_family.py").read_text() == "mine"
    assert "Did you mean quickstart?" in cli("init", "quikstart").stderr


def test_a_dry_run_applies_overrides_and_writes_nothing(cli, tmp_path):
    overrides = ["--set", "replications=7", "--set", "signal=constant", "--set", "n=[3, 4, 5]"]
    result = cli("submit", ROOT / "jobs/paper.toml", "--dry-run", *overrides)
    assert result.exit_code == 0
    lines = {line[:14].strip(): line[14:] for line in result.stdout.splitlines()}
    assert list(lines) == ["cells", "replications", "tasks", "store size", "time"]
    assert (lines["cells"], lines["replications"]) == ("6", "42")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "cure"),
    [
        (["submit", "absent.toml"], "Check the path"),
        (["submit", ROOT / "jobs/paper.toml", "--set", "n"], "KEY=VALUE"),
        (["submit", ROOT / "jobs/paper.toml", "--set", "family=[ridge]"], "quotes"),
        (["submit", ROOT / "jobs/paper.toml", "--workers", "0"], "from 1 to"),
        (["submit", ROOT / "jobs/paper.toml", "--detach"], "--scheduler"),
        (["status", "absent.zarr"], "not a sure-dist store"),
        (["summarize", "."], "not a sure-dist store"),
    ],
)
def test_bad_arguments_exit_2_with_the_cure(cli, tmp_path, arguments, cure):
    result = cli(*arguments)
    assert result.exit_code == 2
    assert cure in result.stderr
    assert not list(tmp_path.iterdir())
