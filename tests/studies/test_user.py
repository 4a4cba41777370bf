from pathlib import Path

import numpy as np
import pytest
import scipy.stats

from sure_dist.errors import InputError
from sure_dist.inputs.files import Files
from sure_dist.plugins.failures import raising
from sure_dist.studies.user import UserStudy
from tests.simulate import assert_mean, make_cell, simulate

JOBS = Path(__file__).parents[2] / "jobs"


def study_of(source, methods=()):
    return UserStudy(Files(contents={"mine.py": f"import numpy as np\n{source}\n".encode()}), "mine.py:f", methods)


def run(source, start=0, stop=20, seed=0, methods=(), **given):
    study = study_of(source, methods)
    return study.simulation(make_cell(study, **given), seed)(start, stop)


SINGLE = """
def f(rng, a=1, method="x"):
    half = rng.integers(2**31, dtype=np.uint32)  # This leaves half a word in the generator.
    return {"half": half, "x": rng.random(), "child": rng.spawn(2)[1].random(), "next": rng.spawn(1)[0].random()}
"""
BATCHED = """
def f(rng, batch=7, a=1, method="x"):
    x = rng.random(batch)
    return {"x": x, "centred": x - x.mean(), "child": rng.spawn(1)[0].random(batch)}
"""


@pytest.mark.parametrize("source", [SINGLE, BATCHED])
def test_values_do_not_depend_on_the_cut_or_the_order(source):
    whole, study = run(source, 0, 40).values, study_of(source)
    simulation = study.simulation(make_cell(study), 0)
    for start, stop in [(33, 40), (0, 1), (5, 23), (5, 23), (14, 21)]:
        for name, values in simulation(start, stop).values.items():
            np.testing.assert_array_equal(values, whole[name][start:stop])


@pytest.mark.parametrize("source", [SINGLE, BATCHED])
def test_only_the_seed_and_the_data_parameters_key_the_stream(source):
    def draws(**given):
        values = run(source, **{"methods": ["method"]} | given).values
        return {*values["x"], *values["child"]}

    assert len(draws()) == 40
    assert draws() == draws(method="y") == draws(a=1.0)
    for other in (draws(seed=1), draws(a=2), draws(a=True), draws(method="y", methods=[])):
        assert not draws() & other


def test_streams_are_uniform_and_independent():
    values = run(SINGLE, stop=4000).values
    columns = np.array([values["x"][1:], values["x"][:-1], values["child"][1:], values["next"][1:]])
    assert min(scipy.stats.kstest(column, "uniform").pvalue for column in columns) > 1e-3
    assert np.abs(np.corrcoef(columns) - np.eye(4)).max() < 4 / np.sqrt(4000)


def test_the_batch_size_is_recorded():
    assert (study_of(BATCHED).identity(), study_of(BATCHED).grain) == ({"batch": 7}, 7)
    assert study_of("def f(rng, batch): pass").grain == 1000
    assert study_of("def f(rng, batch, **more): pass").parameter("batch") is None


@pytest.mark.parametrize(
    ("declared", "received", "rounds"),
    [
        ("a", "2", False),
        ("**a", "{'a': 2}", False),
        ("a: float = 1", "2.0", False),
        ("a: 'float | None' = None", "2.0", False),
        ("a: int", "2", True),
        ("a=1.0", "2.0", False),
        ("a=100", "2", True),
        ("a=0", "2", False),
        ("a=1", "2", False),
        ("a: int = 1", "2", True),
    ],
)
def test_equal_numbers_arrive_in_one_form(declared, received, rounds):
    source = f"def f(rng, {declared}):\n    return {{'same': repr(a) == {received!r}}}"
    assert run(source, a=2).values["same"].all()
    assert run(source, a=2.0).values["same"].all()
    assert study_of(source).parameter("a").integer == rounds


def test_only_an_annotation_refuses_a_value():
    assert run("def f(rng, a=1):\n    return {'a': a}", a=0.5).values["a"][0] == 0.5
    for declared, value in [("int", 0.5), ("float", "x"), ("float", True), ("str", {"a": 1}), ("float", np.nan)]:
        with pytest.raises(InputError, match="It must be"):
            run(f"def f(rng, a: {declared}): pass", a=value)


def test_one_call_cannot_change_what_the_next_receives():
    source = """
def f(rng, given, default=[0], table={"k": 0}, array=np.zeros(1), pair=(1.0, 2.0), function=abs):
    given[0].append(1); default.append(1); table["k"] += 1; array += 1
    return {"sizes": len(given[0]) + len(default) + table["k"] + array[0], "kept": pair == (1, 2) and function(-1)}
"""
    values = run(source, given=[[5]]).values
    assert set(values["sizes"]) == {6}
    assert values["kept"].all()


@pytest.mark.parametrize("batch", ["", ", batch=5"])
def test_a_function_may_return_the_same_objects_every_time(batch):
    shape = "5" if batch else "()"
    source = f"OUT = {{'x': np.zeros({shape})}}\ndef f(rng{batch}):\n    rng.random(out=OUT['x'])\n    return OUT"
    assert len(set(run(source).values["x"])) == 20


def test_names_may_come_in_any_order():
    values = run("def f(rng):\n    return dict([('a', True), ('b', 2)][:: rng.choice([-1, 1])])").values
    assert (set(values["a"]), set(values["b"])) == ({1}, {2})


FLAKY = "def f(rng):\n    x = rng.random()\n    if x < {}:\n        raise {}('low')\n    return {{'x': x}}"


@pytest.mark.parametrize("error", ["ValueError", "SystemExit"])
def test_a_failure_belongs_to_its_own_replication(error):
    x, block = run(FLAKY.format(0, error), 10, 60).values["x"], run(FLAKY.format(0.3, error), 10, 60)
    assert sorted(block.failures) == list(10 + np.flatnonzero(x < 0.3))
    np.testing.assert_array_equal(block.values["x"][x >= 0.3], x[x >= 0.3])
    failure = block.failures[min(block.failures)]
    assert failure.message == f"{error}: low"
    assert failure.traceback.count("File ") == 1
    assert 'mine.py", line 5, in f' in failure.traceback


def test_a_failed_batch_fails_only_the_replications_asked_for():
    assert sorted(run("def f(rng, batch=10):\n    1 / 0", 8, 13).failures) == [8, 9, 10, 11, 12]


def test_failures_propagate_on_request_and_interrupts_always():
    with raising(), pytest.raises(ValueError, match="low"):
        run(FLAKY.format(1, "ValueError"))
    with pytest.raises(KeyboardInterrupt):
        run(FLAKY.format(1, "KeyboardInterrupt"))


@pytest.mark.parametrize(
    ("arguments", "result", "message"),
    [
        ("", "None", "expected a dict"),
        ("", "{}", "expected a dict"),
        ("", "{1: 2}", "expected a dict"),
        ("", "{rng.choice(['a', 'b']): 1}", "same names every time"),
        ("", "{'a': '1.5'}", "expected real numbers"),
        ("", "{'a': None}", "expected real numbers"),
        ("", "{'a': 1j}", "expected real numbers"),
        ("", "{'a': 10**400}", "expected real numbers"),
        ("", "{'a': np.zeros(1) if rng.random() < 0.2 else 0.0}", r"shape \(1,\) for 'a'; expected one number"),
        ("batch=5", "{'a': 1.0}", r"shape \(\) for 'a'; expected \(5,\)"),
        ("batch=5", "{'a': np.zeros((5, 2))}", r"shape \(5, 2\)"),
        ("batch=2", "{'a': [[1], [1, 2]]}", "expected real numbers"),
    ],
)
def test_bad_outputs_get_a_clear_error(arguments, result, message):
    with pytest.raises(InputError, match=message):
        run(f"def f(rng, {arguments}):\n    return {result}")


def test_masked_values_are_not_read_as_numbers():
    values = run("def f(rng, batch=2):\n    return {'a': np.ma.array([1, 2], mask=[0, 1])}", stop=2).values
    np.testing.assert_array_equal(values["a"], [1, np.nan])


@pytest.mark.parametrize("source", ["f = 1", "def f(): pass", "def f(n, rng): pass", "def f(rng, batch=0): pass"])
def test_bad_signatures_are_refused(source):
    with pytest.raises(InputError, match=r"def f\(rng|batch size"):
        study_of(source)


def test_an_unknown_method_is_refused():
    with pytest.raises(InputError, match="Did you mean method"):
        study_of(SINGLE, ["metod"])


@pytest.mark.parametrize(
    ("top", "value"),
    [
        ("", "np.random.normal()"),
        ("", "np.random.default_rng().normal()"),
        ("import random", "random.random()"),
        ("import scipy.stats", "scipy.stats.norm.rvs()"),
        ("OWN = np.random.default_rng(0)", "OWN.normal()"),
        ("X = np.random.default_rng().normal()", "X + rng.normal()"),
    ],
)
def test_other_generators_stop_the_job(top, value):
    with pytest.raises(InputError, match="global random state"):
        run(f"{top}\ndef f(rng):\n    return {{'x': {value}}}")


@pytest.mark.parametrize(
    "value",
    ["np.random.default_rng(0).random() + rng.random()", "np.random.seed(rng.integers(2**32)) or np.random.rand()"],
)
def test_other_generators_may_be_used_repeatably(value):
    assert len(set(run(f"def f(rng):\n    return {{'x': {value}}}").values["x"])) == 20


@pytest.mark.parametrize("name", ["simulate", "simulate_batch"])
def test_the_example_study_finds_the_exact_coverage(name):
    covered = simulate(10_000, f"my_study.py:{name}", folder=JOBS, n=5, interval="normal")["covered"]
    assert_mean(covered, 1 - 2 * scipy.stats.t.sf(scipy.stats.norm.ppf(0.975), 4), sees=0.02)


def test_repeats_stop_when_their_time_is_spent():
    study = study_of("CALLS = []\ndef f(rng):\n    CALLS.append(np.random.default_rng(0))\n    return {'x': 1}")
    simulation, calls = study.simulation({}, 0), study.plugin.target.__globals__["CALLS"]
    simulation(0, 5)
    assert len(calls) == 10
    study.spare_seconds = -1
    simulation(5, 10)
    assert len(calls) == 15
