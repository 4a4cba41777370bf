"""A store refuses what changes its values, and only that."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from contextlib import chdir

import numpy as np
import pytest

import sure_dist
from sure_dist import InputError, Job
from sure_dist.engine.isolation.child import IsolatedSimulator
from sure_dist.engine.isolation.simulator import Simulator
from sure_dist.engine.jobs import job as job_module
from sure_dist.engine.running.agreement import disagreements
from sure_dist.engine.running.inputs import discover_inputs
from sure_dist.engine.running.reproduction import Comparison, _beyond_rounding
from sure_dist.store.blocks import UNKNOWN_ORIGIN
from tests.stores import contents, opened, run, write_files

LATE = """
import numpy as np
import helper
X = np.loadtxt("cov.csv")

def simulate(rng, k: int):
    u = rng.random()
    if k == 2 and u < 0.05:
        import rare
        return {"m": rare.x + np.loadtxt("rare.csv")}
    return {"m": helper.pick(rng, X)}
"""
READ = {"cov.csv": "1\n2\n9999\n", "helper.py": "def pick(rng, x):\n    return rng.choice(x)\n"}
READ |= {"rare.py": "x = 10\n", "rare.csv": "20\n"}


def job_in(folder, replications=200, sweep=None, **settings):
    document = {"study": "mine.py:simulate", "replications": replications, "sweep": sweep or {}, **settings}
    with chdir(folder):
        return Job(document, path=folder / "job.toml")


def test_edits_to_anything_that_was_read_are_refused_but_comments_are_not(client, tmp_path):
    folder, store, sweep = write_files(tmp_path / "job", READ | {"mine.py": LATE}), tmp_path / "store", {"k": [1, 2]}
    results = run(job_in(folder, 200, sweep), store, client)
    assert set(results["m"].values.ravel()) == {1, 2, 9999, 30}
    assert json.loads(results.attrs["files"]).keys() == {"mine.py", *READ}
    before = contents(store)
    for name, text in READ.items():
        write_files(folder, {name: text + ("y = 1\n" if name.endswith(".py") else "4\n")})
        for replications in (200, 400):
            with pytest.raises(InputError, match=f"{name} has changed"):
                run(job_in(folder, replications, sweep), store, client)
        with pytest.raises(InputError, match=f"{name} has changed"):
            sure_dist.replay(store, {"k": 1}, 0)
        write_files(folder, {name: text})
    assert contents(store) == before

    for path in folder.glob("*.py"):
        path.write_text(f'"""Mended."""\n# A comment.\n{path.read_text()}\n\n')
    moved = folder.rename(tmp_path / "moved")
    rare = int(np.argmax(results["m"].values[1] == 30))
    with chdir(moved):
        assert sure_dist.replay(store, {"k": 2}, rare, job=moved).values == {"m": 30}
    np.testing.assert_array_equal(run(job_in(moved, 300, sweep), store, client)["m"][:, :200], results["m"])
    assert not any(b"rng.choice" in (store / name).read_bytes() for name in contents(store))


@pytest.mark.parametrize("reading", ["X = read()", "X = None"], ids=["on loading", "in a replication"])
def test_a_copy_of_a_project_is_held_to_the_data_beside_its_job_folder(client, tmp_path, reading):
    """The edited value is never drawn, so computing replications again cannot show it."""
    source = f"read = lambda: open('../data/x').read()\n{reading}\n"
    source += "def simulate(rng):\n    return {'u': rng.random() + int((X or read())[0])}"
    write_files(tmp_path / "first", {"jobs/mine.py": source, "data/x": "12"})
    run(job_in(tmp_path / "first/jobs", 5), tmp_path / "store", client)
    copy = shutil.copytree(tmp_path / "first", tmp_path / "copy")
    write_files(copy, {"data/x": "13"})
    with pytest.raises(InputError, match=r"copy/data/x, which the results"):
        run(job_in(copy / "jobs", 10), tmp_path / "store", client)
    write_files(copy, {"data/x": "12"})
    assert run(job_in(copy / "jobs", 10), tmp_path / "store", client)["u"].count() == 10


def test_files_that_a_pattern_finds_may_not_come_or_go(client, tmp_path):
    source = "import glob\nX = [open(name).read() for name in glob.glob('*.csv')]\n"
    source += "def simulate(rng):\n    return {'u': rng.random()}"
    folder = write_files(tmp_path / "job", {"mine.py": source, "a.csv": "1", "b.csv": "2"})
    run(job_in(folder, 5), tmp_path / "store", client)
    write_files(folder, {"c.csv": "3"})
    with pytest.raises(InputError, match=r"reads c\.csv"):
        run(job_in(folder, 5), tmp_path / "store", client)
    for name in ("b.csv", "c.csv"):
        (folder / name).unlink()
    with pytest.raises(InputError, match=r"b\.csv has changed"):
        run(job_in(folder, 5), tmp_path / "store", client)


def test_new_cells_may_read_new_files_and_the_job_file_is_no_input(client, tmp_path):
    source = "def simulate(rng, k):\n    return {'u': rng.random() + int(open(f'{k}.txt').read())}"
    folder = write_files(tmp_path / "job", {"mine.py": source, "1.txt": "1", "2.txt": "2", "job.toml": "# One cell"})
    run(job_in(folder, 5, {"k": [1]}, files=["*.toml"]), tmp_path / "store", client)
    write_files(folder, {"job.toml": "# Another"})
    (folder / "1.txt").unlink()
    assert run(job_in(folder, 5, {"k": [2]}, files=["*.toml"]), tmp_path / "store", client)["u"].min() > 2


def test_a_worker_without_the_folder_gets_what_a_trial_reads_and_what_is_listed(tmp_path):
    source = LATE.replace("    u =", "    open(f'{k}.txt').close()\n    u =")
    folder = write_files(tmp_path / "job", READ | {"mine.py": source, "1.txt": "", "2.txt": ""})
    plan = job_in(folder, 200, {"k": [1, 2]}, files=["rare.py"]).plan()
    discover_inputs(plan)
    assert plan.work.files.sent.keys() == {"cov.csv", "helper.py", "1.txt", "2.txt", "rare.py"}
    shutil.rmtree(folder)
    simulator = IsolatedSimulator(plan.work)
    simulator.prepare({"k": 2})
    failures = simulator.run(0, 200).failures
    simulator.close()
    assert 0 < len(failures) < 30
    assert all("rare.csv" in each.message and "under files" in each.message for each in failures.values())


@pytest.mark.slow
@pytest.mark.parametrize("reading", ["float(open('x').read())", "read_once()"])
def test_a_file_that_changes_during_a_run_stops_it_unmixed(client, tmp_path, reading):
    """The study plays the editor too, unseen. Code that reads only once meets the new file after a crash."""
    source = f"""
import ctypes, functools, itertools, os
calls = itertools.count()  # The edit comes after the first values are stored.
read_once = functools.cache(lambda: float(open('x').read()))
def simulate(rng):
    u, x = rng.random(), {reading}
    if next(calls) > 2000 and ctypes.CDLL(None).rename(b"next", b"x") == 0 and {reading == "read_once()"}:
        os._exit(1)
    return {{"x": x}}
"""
    folder = write_files(tmp_path / "job", {"mine.py": source, "x": "1", "next": "2"})
    with pytest.raises(InputError, match="x has changed since the job began"):
        run(job_in(folder, 20_000), tmp_path / "store", client)
    values = sure_dist.open_store(tmp_path / "store")["x"].values
    assert set(values[~np.isnan(values)]) == {1}


@pytest.mark.slow
def test_a_cache_may_change_and_libraries_are_recorded(client, tmp_path):
    source = """
import os, mpmath
if not os.path.exists("cache"):
    with open("cache", "wb") as out: out.write(os.urandom(8))
open("cache").close()
def simulate(rng):
    return {"u": rng.random()}
"""
    folder = write_files(tmp_path / "job", {"mine.py": source})
    run(job_in(folder, 5), tmp_path / "store", client)
    (folder / "cache").write_text("another")
    attributes = run(job_in(folder, 10), tmp_path / "store", client).attrs
    assert list(json.loads(attributes["files"])) == ["mine.py"]
    assert json.loads(attributes["versions"])["mpmath"] == pytest.importorskip("mpmath").__version__
    assert len(json.loads(attributes["processors"])) == 1


def test_a_store_that_hashed_the_bytes_of_code_still_replays_and_grows(client, tmp_path, monkeypatch):
    folder = write_files(tmp_path / "job", {"mine.py": "def simulate(rng):\n    return {'u': rng.random()}"})
    with monkeypatch.context() as patch:
        patch.setattr(job_module, "fingerprint", lambda _, content: hashlib.sha256(content).hexdigest())
        run(job_in(folder, 5), tmp_path / "store", client)
    assert sure_dist.replay(tmp_path / "store", {}, 3).identical
    assert run(job_in(folder, 10), tmp_path / "store", client)["u"].count() == 10


def test_an_unseen_change_to_a_rare_outcome_is_refused(client, tmp_path, monkeypatch):
    source = "import os\ndef simulate(rng):\n    return {'hit': rng.random() < 0.05 + 0.003 * os.path.exists('more')}"
    folder = write_files(tmp_path / "job", {"mine.py": source})
    run(job_in(folder, 3000), tmp_path / "store", client)
    (folder / "more").touch()
    with pytest.raises(InputError, match=r"no longer reproduces.*hit = 0.0 there and 1.0 here"):
        run(job_in(folder, 4000), tmp_path / "store", client)


def test_rounding_is_judged_by_the_size_of_each_variable():
    rng = np.random.default_rng(0)
    stored = {"small": 1e-3 * rng.normal(size=500), "wild": rng.standard_cauchy(500) ** 9, "flag": np.zeros(500)}
    stored |= {
        "huge": np.full(500, 1e20),
        "residue": 1e-16 * rng.normal(size=500),
        "odd": np.resize([np.inf, np.nan], 500),
    }
    now = {name: values * (1 + 1e-10 * rng.normal(size=500)) for name, values in stored.items()}
    now["residue"] *= -2
    assert not np.any(list(disagreements(stored, now).values()))
    for name in stored:
        at, changed = np.abs(np.nan_to_num(stored[name])).argmin(), now[name].copy()
        changed[at] = np.nan_to_num(changed[at]) * 1.001 + 1e-4
        assert np.flatnonzero(disagreements(stored, now | {name: changed})[name]).tolist() == [at]


@pytest.mark.parametrize(
    ("cells", "other_rounding", "accepted"),
    [
        ([(5000, 2), (5000, 0)], True, True),
        ([(5000, 1), (5000, 0)], False, False),
        ([(5000, 25)], True, False),
        ([(1, 1), (5000, 0)], True, False),
        ([(50, 1)] * 24, True, False),
    ],
)
def test_only_rare_flips_pass_for_ties(cells, other_rounding, accepted):
    comparisons = [Comparison(*cell, "", other_rounding, UNKNOWN_ORIGIN) for cell in cells]
    assert (_beyond_rounding(comparisons) is None) == accepted


def draws_checked(folder, body):
    source = f"import copy, random\nimport numpy as np\ndef simulate(rng, k):\n    return {{'x': {body}}}"
    plan = job_in(write_files(folder, {"mine.py": source}), 10, {"k": [0, 1, 2]}).plan()
    simulator = Simulator(plan.work)
    for k in range(3):
        simulator.prepare({"k": k})
        simulator.run(0, 1)
        simulator.check_draws()


@pytest.mark.parametrize(
    "body",
    [
        "rng.random() < 1e-12",
        "rng.spawn(1)[0].random() < 1e-12",
        "copy.deepcopy(rng).random() < 1e-12",
        "np.random.Generator(rng.bit_generator.jumped()).random()",
        "np.random.seed(rng.integers(2**32)) or np.random.random()",
        "rng.random() if k == 2 else np.random.default_rng(0).random()",
    ],
)
def test_a_study_may_draw_in_any_way_and_in_only_some_cells(tmp_path, body):
    draws_checked(tmp_path, body)


@pytest.mark.parametrize(
    "body",
    [
        "k",
        "np.random.seed(1) or np.random.random()",
        "np.random.default_rng(1).random()",
        "random.Random(1).random()",
        "rng.random() if k < 2 else np.random.seed(1) or np.random.random()",
    ],
)
def test_a_study_that_never_draws_is_stopped(tmp_path, body):
    with pytest.raises(InputError, match="never draws from rng"):
        draws_checked(tmp_path, body)


def test_a_study_that_seeds_itself_stores_nothing_unless_it_runs_once(client, tmp_path):
    source = "import numpy as np\ndef simulate(rng):\n    np.random.seed(1)\n    return {'x': np.random.normal()}"
    folder = write_files(tmp_path / "job", {"mine.py": source})
    with pytest.raises(InputError, match="never draws from rng"):
        run(job_in(folder), tmp_path / "store", client)
    assert sure_dist.status(tmp_path / "store").done == 0
    assert run(job_in(folder, 1), tmp_path / "once", client)["x"].count() == 1


@pytest.mark.slow
def test_joblib_calls_a_function_of_the_study(client, tmp_path):
    source = """
from joblib import Parallel, delayed
from helper import square
def twice(v):
    return 2 * square(v)
def simulate(rng):
    u = rng.random()
    return {"error": sum(Parallel(n_jobs=2)(delayed(twice)(u) for _ in range(2))) - 4 * u * u}
"""
    folder = write_files(tmp_path / "job", {"mine.py": source, "helper.py": "def square(v):\n    return v * v"})
    assert run(job_in(folder, 2), tmp_path / "store", client)["error"].values.tolist() == [0, 0]


@pytest.mark.slow
def test_a_store_grows_on_another_kind_of_processor(tmp_path):
    if not np._core._multiarray_umath.__cpu_features__.get("AVX512_SKX"):
        pytest.skip("OpenBLAS's SkylakeX kernels need AVX-512")
    family = """
import numpy as np
class Ridge:
    s_range = (0, np.inf)
    def __init__(self, x):
        self.u, self.d, _ = np.linalg.svd(x, full_matrices=False)
    def estimate(self, y, s):
        return (y @ self.u / (1 + s / self.d**2)) @ self.u.T
    def df(self, y, s):
        return (1 / (1 + s / self.d**2)).sum(axis=-1)
"""
    sweep = "family = ['ridge', 'mine.py:Ridge']\ndesign = 'gaussian'\nn = 60\np = 20\nsignal = 'weak_sparsity'"
    write_files(tmp_path, {"job.toml": f"[sweep]\n{sweep}", "mine.py": family})

    def command(kernel, *arguments):
        environment = os.environ | {"OPENBLAS_CORETYPE": kernel}
        line = [sys.executable, "-m", "sure_dist", *arguments]
        done = subprocess.run(line, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stderr

    for kernel, count in [("Haswell", 500), ("SkylakeX", 1000), ("Haswell", 1500)]:
        command(kernel, "submit", "job.toml", "--out=store", "--workers=1", f"--set=replications={count}")
    assert "Equal to rounding" in command("SkylakeX", "replay", "store", "--where=family=ridge", "--replication=1")
    processors = json.loads(opened(tmp_path / "store").attrs["processors"])
    assert [name.rpartition(" ")[2] for name in processors] == ["Haswell", "SkylakeX"]
