"""Job files: what they expand to, and what is refused."""

import tomllib

import numpy as np
import pytest

from sure_dist import InputError, Job
from sure_dist.engine.jobs.formulas import Formula
from sure_dist.engine.jobs.ranges import expand_range
from tests.stores import ROOT, small_job


def cells(job):
    return [cell for cell in job.sweep.cells if cell is not None]


def test_the_paper_job_has_the_papers_sizes():
    job = Job.load(ROOT / "jobs/paper.toml")
    assert job.sweep.axes["n"] == [10, 20, 40, 79, 158, 316, 630, 1257, 2507, 5000]
    assert list(job.sweep.axes) == ["family", "signal", "n"]
    assert (len(cells(job)), job.replications, job.sweep.fixed["bootstrap_draws"]) == (60, 5000, 1000)


@pytest.mark.parametrize("path", sorted((ROOT / "jobs").glob("*.toml")), ids=lambda path: path.stem)
def test_every_example_is_valid(path):
    assert cells(Job.load(path))


def test_ranges_give_the_values_that_one_would_type():
    assert expand_range({"lin_space": [-0.3, 0.3], "count": 7}, False, 99) == [-0.3, -0.2, -0.1, 0, 0.1, 0.2, 0.3]
    assert expand_range({"log_space": [1e-3, 1e3], "count": 7}, False, 99) == [0.001, 0.01, 0.1, 1, 10, 100, 1000]


def test_formulas_use_axes_defaults_helper_keys_and_each_other():
    sweep = {"amplitude": {"formula": "sigma * n ** -power"}, "n": {"formula": "floor(10 * m)"}, "m": [1.0, 2.55]}
    job = Job(small_job(family="shrinkage", power=0.5, **sweep))
    assert [(cell["n"], cell["amplitude"]) for cell in cells(job)] == [(10, 10**-0.5), (25, 0.2)]
    assert "power" not in job.parameters(0)


@pytest.mark.parametrize(
    "text", ["__import__('os').getcwd()", "n.real", "[1][0]", "n if n else 1", "n ^ 2", "'a'", "max(n, 1)", "", "True"]
)
def test_a_formula_is_only_arithmetic(text):
    with pytest.raises(InputError, match="not a"):
        Formula(text)


@pytest.mark.parametrize("text", ["9 ** 9 ** 9 ** 9", "1 / 0", "log(-1)", "(-8) ** 0.5", "1e308 * 10"])
def test_a_formula_without_a_finite_value_says_so(text):
    with pytest.raises(InputError, match="no finite value"):
        Formula(text)({})


def test_exclusions_drop_cells_before_their_formulas_are_worked_out():
    document = small_job(n=[1, 5, 40], sigma={"formula": "1 / log(n)"})
    job = Job(document | {"exclude": [{"n": 1}, {"family": "james_stein", "n": [5.0, 999]}]})
    assert [(cell["family"][0], cell["n"]) for cell in cells(job)] == [("s", 5), ("s", 40), ("j", 40)]


def test_cells_without_meaning_are_refused_with_the_tables_that_drop_them_and_no_others():
    document = small_job(design=["orthogonal", "gaussian"], p=[3, 10, 50])
    with pytest.raises(InputError, match="more columns than rows") as refusal:
        Job(document)
    advice = str(refusal.value)
    kept = cells(Job(document | tomllib.loads(advice[advice.index("[[exclude]]") :])))
    assert len(kept) == 2 * (6 + 3)
    assert "family" not in advice


def test_how_a_job_is_typed_does_not_change_it(tmp_path):
    text = 'Seed = 3.0\r\n\r\nREPLICATIONS = 6e1\r\n[Sweep]\r\nFamily = ["Shrinkage", "JAMES_STEIN"]\r\n'
    text += 'signal = "weak_sparsity "\r\nN = [5.0, 40]\r\nbootstrap_draws = 20\r\nsigma = 1\r\n'
    (tmp_path / "job.toml").write_text(text, encoding="utf-8-sig", newline="")
    typed, clean = Job.load(tmp_path / "job.toml"), Job(small_job(n=np.array([5, 40])))
    assert (typed.request.identity, typed.sweep.cells) == (clean.request.identity, clean.sweep.cells)


GOOD = '[sweep]\nfamily = "shrinkage"\nsignal = "zero"\n'
BAD = {
    "unknown key": (GOOD + "n = 5\nsigmma = 1", "sigmma", "Did you mean sigma?"),
    "unknown top key": ("replicatons = 5\n" + GOOD + "n = 5", "replicatons", "Did you mean replications?"),
    "misplaced key": (GOOD + "n = 5\nseed = 1", "seed", "above [sweep]"),
    "unknown family": ('[sweep]\nfamily = "lasso"\nsignal = "zero"\nn = 5', "sweep.family", "soft_threshold, garrote"),
    "unknown study": ('study = "threshold"', "study", "Did you mean thresholding?"),
    "missing key": ('[sweep]\nsignal = "zero"\nn = 5', "sweep.family", "missing"),
    "missing n": (GOOD, "n is missing", "Add it"),
    "text for a number": (GOOD + 'n = "5"', "sweep.n", "integer"),
    "fraction": (GOOD + "n = 5.5", "sweep.n", "integer"),
    "boolean": (GOOD + "n = true", "sweep.n", "integer"),
    "date": (GOOD + "n = 2020-01-01", "sweep.n", "integer"),
    "n below 1": (GOOD + "n = [3, 0]", "sweep.n", "equal to 1"),
    "sigma zero": (GOOD + "n = 5\nsigma = 0", "sweep.sigma", "greater than 0"),
    "sigma infinite": (GOOD + "n = 5\nsigma = inf", "sweep.sigma", "finite"),
    "sigma nan": (GOOD + "n = 5\nsigma = nan", "sweep.sigma", "finite"),
    "empty axis": (GOOD + "n = []", "sweep.n", "at least one"),
    "repeated value": (GOOD + "n = [2, 2.0]", "sweep.n", "twice"),
    "range that repeats": (GOOD + "n = { log_space = [1, 3], count = 9 }", "sweep.n", "Lower the count"),
    "range without count": (GOOD + "n = { log_space = [1, 3] }", "sweep.n", "count = 10"),
    "misspelt range": (GOOD + "n = { logspace = [1, 3], count = 2 }", "sweep.n", "Did you mean log_space?"),
    "unused key": (GOOD + "n = 5\nnoise_df = 4", "sweep.noise_df", "no effect"),
    "circular formulas": (GOOD + 'n = { formula = "p" }\np = { formula = "n" }', "circle", "Give one a value"),
    "fractional formula": (GOOD + 'n = { formula = "7 / 2" }', "sweep.n", "floor"),
    "all excluded": (GOOD + "n = [5]\n[[exclude]]\nn = 5", "[[exclude]]", "every cell"),
    "unknown exclusion": (GOOD + "n = [5]\n[[exclude]]\nfamly = 5", "[[exclude]]", "Did you mean family?"),
    "unknown precision": ("precision = { edg = 1 }\n" + GOOD + "n = 5", "precision", "Did you mean edf?"),
    "no replications": ("replications = 0\n" + GOOD + "n = 5", "replications", "equal to 1"),
    "broken TOML": (GOOD + "n = [5", "not valid TOML", "key = value"),
    "missing input": (GOOD + 'design_file = "absent.csv"', "absent.csv", "Check the path"),
    "n past its limit": (GOOD + "n = 1e12", "sweep.n", "10000000"),
    "too many cells": (GOOD + "n = [1, 2]\nsigma = { lin_space = [1, 2], count = 60000 }", "sweep.sigma", "100,000"),
    "too many values": ("replications = 1e10\n" + GOOD + "n = 5", "replications", "stored values"),
}  # fmt: skip


@pytest.mark.parametrize(("text", "key", "cure"), BAD.values(), ids=BAD)
def test_bad_input_names_the_file_the_key_and_the_cure_and_writes_nothing(cli, tmp_path, text, key, cure):
    (tmp_path / "bad.toml").write_text(text)
    result = cli("submit", "bad.toml")
    assert (result.exit_code, result.stdout) == (2, "")
    assert all(part in result.stderr for part in ("bad.toml", key, cure)), result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["bad.toml"]


def test_a_formula_cannot_use_a_default_that_a_file_overrides(tmp_path):
    (tmp_path / "x.csv").write_text("a\n2\n3\n7\n")
    sweep = {"rule": "hard", "variance": "known", "eta": 0.3, "theta": {"formula": "0.3 * xi"}}
    assert cells(Job({"study": "thresholding", "sweep": sweep | {"n": 3, "xi": 2}}))[0]["theta"] == 0.6
    with pytest.raises(InputError, match="xi comes from a file"):
        Job({"study": "thresholding", "sweep": sweep | {"design_file": str(tmp_path / "x.csv"), "coordinate": 1}})


def test_random_edits_to_a_job_are_accepted_or_refused_but_never_crash():
    odd = [0, -1, 1.5, 1e308, 10**30, "", "x", True, [], [[]], [1, "a"], {}, {"value": []}, {"formula": 3}, None]
    odd += [{"formula": "n"}, {"lin_space": [0, "a"], "count": 2}, {"log_space": [1, 2], "count": 0}, [{"n": {}}]]
    keys = ["study", "seed", "replications", "precision", "timeout", "methods", "sweep", "exclude", "family", "n"]
    keys += ["sigma", "p", "design", "models", "penalty", "signal_file", "noise", "bootstrap_draws", "x"]
    rng, refused = np.random.default_rng(0), 0
    for _ in range(1500):
        edits = {keys[rng.integers(len(keys))]: odd[rng.integers(len(odd))] for _ in range(rng.integers(1, 3))}
        try:
            Job(small_job(), edits).plan()
        except InputError:
            refused += 1
    assert 1000 < refused < 1500
