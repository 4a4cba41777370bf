import re
from pathlib import Path

import pytest
from click.testing import CliRunner

from sure_dist.checks import check
from sure_dist.cli.check import check as command
from sure_dist.errors import InputError
from sure_dist.families.catalogue import FAMILIES
from sure_dist.families.shrinkage import Shrinkage
from sure_dist.plugins import randomness

ROOT = Path(__file__).parents[2]
COPIES = ROOT / "tests/plugins/families.py"


def failed(report):
    return [result.name for result in report.results if result.outcome == "failed"]


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("given", [{}, {"sigma_ratio": 3, "n": 15}])
def test_built_in_families_pass(name, given):
    report = check(name, given)
    assert report.passed, str(report)


@pytest.mark.slow
def test_other_threads_draws_from_the_random_module_are_not_blamed_on_the_code(monkeypatch):
    states = iter(range(10**6))  # As if one of Dask's threads drew from it all the time.
    monkeypatch.setitem(randomness._STATES, "random", lambda: next(states))
    for name, given in [(f"{COPIES}:Tanh", {}), (f"{ROOT}/jobs/my_study.py:simulate", {"n": 5})]:
        assert failed(check(name, given)) == []


def test_the_checks_would_catch_a_built_in_family(monkeypatch):
    monkeypatch.setattr(
        Shrinkage, "fixed", lambda self, y, s: (s[:, None, None] * y, (self.dimension - 1) * s[:, None])
    )
    assert failed(check("shrinkage")) == ["df matches the covariance"]


@pytest.mark.parametrize("name", ["NanAtInfinity", "Soft", "Ridge", "Heteroskedastic", "Nested", "Tanh"])
def test_sound_families_pass(name):
    report = check(f"{COPIES}:{name}")
    assert report.passed, str(report)


@pytest.mark.parametrize(
    ("base", "body", "broken"),
    [
        ("Soft", "def df(self, y, s): return (abs(y) > s).sum()", "shapes"),
        ("Soft", "def df(self, y, s): return undefined", "shapes"),
        ("Soft", "def df(self, y, s): return y.sort() or (abs(y) > s).sum(-1)", "inputs unchanged"),
        ("Soft", "def df(self, y, s): return np.random.rand(len(y))", "repeatable"),
        ("Soft", "def df(self, y, s): return np.random.default_rng().random(len(y))", "repeatable"),
        ("Shrinkage", "def df(self, y, s): return 24 / (1 + s) + 0 * np.random.rand()", "repeatable"),
        ("Nested", "def df(self, y, s): return (abs(y) > s).sum()", "batch equals its rows"),
        ("Soft", "linear = True", "linear, if declared"),
        ("Soft", "smooth = True", "smooth, if declared"),
    ],
)
def test_each_broken_family_fails_the_right_check(tmp_path, base, body, broken):
    (tmp_path / "mine.py").write_text(f"{COPIES.read_text()}\nclass Mine({base}):\n    {body}\n")
    report = check(f"{tmp_path}/mine.py:Mine")
    assert failed(report) == [broken], str(report)
    assert not report


@pytest.mark.parametrize(
    ("base", "body"),
    [
        ("Shrinkage", "def df(self, y, s): return 23.5 / (1 + s)"),
        ("Soft", "def estimate(self, y, s): return y * (abs(y) > s)"),
        ("Nested", "def df(self, y, s): return s + (s == 4)"),
    ],
)
def test_a_biased_df_is_a_finding_and_the_other_checks_still_run(tmp_path, base, body):
    (tmp_path / "mine.py").write_text(f"{COPIES.read_text()}\nclass Mine({base}):\n    {body}\n")
    report = check(f"{tmp_path}/mine.py:Mine")
    others = [(result.name, result.outcome) for result in report.results if result.outcome != "passed"]
    assert others == [("df matches the covariance", "finding")]
    assert report.passed


def test_a_family_that_is_too_rough_to_search_is_told_to_use_a_grid(tmp_path):
    (tmp_path / "mine.py").write_text(f"""{COPIES.read_text()}
class Mine(Share):
    def estimate(self, y, s): return y * (1 - 0.05 * s - 0.5 * np.exp(-(((s - 0.47) / 0.003) ** 2)))
    def df(self, y, s): return self.estimate(24, s)
""")
    assert failed(check(f"{tmp_path}/mine.py:Mine")) == ["tuning finds the minimum"]


@pytest.mark.parametrize(
    ("result", "broken"),
    [
        ("{'x': rng.random()}", None),
        ("{'x': rng.random() > 2}", None),
        ("{'x': 1 / int(rng.integers(9))}", None),
        ("{'x': rng.spawn(1)[0].random()}", None),
        ("1 / 0", "shapes"),
        ("{'x': rng.random(2)}", "shapes"),
        ("{'a/b': rng.random()}", "shapes"),
        ("{'x' if rng.random() < 0.98 else 'y': 1}", "shapes"),
        ("{'x': rng.random() + items.pop()}", "inputs unchanged"),
        ("{'x': np.random.rand()}", "repeatable"),
        ("{'x': random.random() > 2}", "repeatable"),
        ("{'x': np.random.default_rng().random()}", "repeatable"),
        ("{'x': rng.random() + next(COUNTER)}", "repeatable"),
        ("{'x': rng.random() + AT_LOAD}", "repeatable"),
        ("{'x': np.random.default_rng(1).random()}", "draws from rng"),
    ],
)
def test_each_study_fails_the_right_check(tmp_path, result, broken):
    top = "import itertools, random\nimport numpy as np\nCOUNTER, AT_LOAD = itertools.count(), random.random()"
    (tmp_path / "mine.py").write_text(f"{top}\ndef f(rng, items=[1, 2]):\n    return {result}\n")
    report = check(f"{tmp_path}/mine.py:f")
    assert failed(report) == ([broken] if broken else []), str(report)


def test_missing_and_unknown_parameters_are_bad_input():
    with pytest.raises(InputError, match="Add --set n="):
        check(f"{ROOT}/jobs/my_study.py:simulate")
    with pytest.raises(InputError, match="Did you mean level"):
        check(f"{ROOT}/jobs/my_study.py:simulate", {"n": 5, "levels": 0.9})


@pytest.mark.parametrize(
    ("arguments", "code", "text"),
    [
        (["my_family.py:ShrinkToMean", "--set", "n=7"], 0, "n = 7"),
        (["my_study.py:simulate_batch", "--set", "n=5", "--set", "interval=normal"], 0, "passed   repeatable"),
        (["my_study.py:simulate", "--set", "n=-1"], 1, "FAILED   shapes"),
    ],
)
def test_the_command(monkeypatch, arguments, code, text):
    monkeypatch.chdir(ROOT / "jobs")
    result = CliRunner().invoke(command, arguments)
    assert (result.exit_code, text in result.stdout) == (code, True), result.output


def test_what_a_study_prints_stays_out_of_the_report(tmp_path):
    (tmp_path / "mine.py").write_text("def f(rng):\n    print('hello')\n    return {'x': rng.random()}\n")
    result = CliRunner().invoke(command, [f"{tmp_path}/mine.py:f"])
    assert (result.exit_code, "hello" in result.stdout, "hello" in result.stderr) == (0, False, True)


def test_the_examples_in_the_manual_pass(tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/your-own-code.md").read_text(), re.DOTALL)
    for block, name in zip(blocks[:3], ["MyRidge", "simulate", "simulate"], strict=True):
        (tmp_path / "mine.py").write_text(block)
        report = check(f"{tmp_path}/mine.py:{name}", {"n": 20})
        assert report.passed, str(report)


def test_draws_from_random_in_another_thread_are_not_blamed_on_the_study(tmp_path):
    """Dask's threads make them at any time."""
    (tmp_path / "mine.py").write_text(
        "import random, threading\n"
        "def f(rng):\n"
        "    (thread := threading.Thread(target=random.random)).start()\n"
        "    thread.join()\n"
        "    return {'x': rng.random()}\n"
    )
    assert failed(check(f"{tmp_path}/mine.py:f")) == []
