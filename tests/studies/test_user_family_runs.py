"""A user's family gives one answer however it is cut, and its failures and mistakes are never hidden."""

from pathlib import Path

import numpy as np
import pytest

from sure_dist.errors import InputError
from sure_dist.inputs.files import Files
from sure_dist.plugins.failures import raising
from sure_dist.studies.excess_optimism.study import ExcessOptimism
from tests.simulate import assert_mean, make_cell

FAMILIES = (Path(__file__).parents[1] / "plugins/families.py").read_text()


def simulation(body, base="Shrinkage", **given):
    source = f"{FAMILIES}\nclass Mine({base}):\n" + "".join(f"    {line}\n" for line in body.split("\n"))
    study = ExcessOptimism(Files(contents={"mine.py": source.encode()}))
    given = {"family": "mine.py:Mine", "n": 10, "signal": "zero"} | given
    return study.simulation(make_cell(study, **given), 0)


BY_BATCH = "def estimate(self, y, s):\n    return y / (1 + s) * (1 + 1e-14 * (len(y) % 7))"
RAISES = "linear = False\ndef estimate(self, y, s):\n    assert (y[:, 0] < 1.5).all(), 'high'\n    return y / (1 + s)"
NOT_FINITE = "def estimate(self, y, s):\n    return np.where(y[:, :1] < 1.5, y / (1 + s), np.nan)"


@pytest.mark.parametrize("body", [BY_BATCH, RAISES])
@pytest.mark.parametrize("draws", [0, 4])
def test_results_do_not_depend_on_the_cut_although_last_bits_depend_on_the_batch(body, draws):
    whole = simulation(body, n=1500, bootstrap_draws=draws)(0, 60)
    again = simulation(body, n=1500, bootstrap_draws=draws)
    assert len(whole.failures) < 40
    for start, stop in [(50, 60), (3, 4), (20, 47)]:
        block = again(start, stop)
        assert block.failures.keys() == whole.failures.keys() & set(range(start, stop))
        for name, values in block.values.items():
            np.testing.assert_array_equal(values, whole.values[name][start:stop])


@pytest.mark.parametrize("every", [7, 101])
def test_an_exception_that_passes_changes_no_bit(every):
    """It strikes the survey, the oracle and the replications alike."""
    flaky = BY_BATCH.replace("return", f"self.calls += 1\n    1 / (self.calls % {every})\n    return")
    found, expected = (simulation(f"calls = 0\n{body}", n=1500)(0, 1000) for body in (flaky, BY_BATCH))
    assert not found.failures
    for name, values in expected.values.items():
        np.testing.assert_array_equal(found.values[name], values)


@pytest.mark.parametrize(("body", "message"), [(RAISES, "AssertionError: high"), (NOT_FINITE, "not finite at s")])
def test_a_failure_belongs_to_its_own_replication(body, message):
    # With n = 1 and no signal, an estimate that is fixed at 1 gives away the data: edf_plain = y.
    peek = "def estimate(self, y, s):\n    return 1 + 0 * y\ndef df(self, y, s):\n    return 0 * y[:, 0]"
    y = simulation(peek, n=1)(0, 100).values["edf_plain"]
    sound, block = simulation("pass", n=1)(0, 100), simulation(body, n=1)(0, 100)
    assert sorted(block.failures) == list(np.flatnonzero(y >= 1.5)) != []
    assert all(message in failure.message for failure in block.failures.values())
    np.testing.assert_allclose(block.values["sure_min"][y < 1.5], sound.values["sure_min"][y < 1.5])


def test_only_the_failure_that_was_asked_for_propagates():
    run = simulation(RAISES, n=2000)
    failed = run(0, 100).failures
    with raising():
        assert not run(*(start := min(set(range(100)) - failed.keys()), start + 1)).failures
        with pytest.raises(AssertionError, match="high"):
            run(min(failed), min(failed) + 1)


@pytest.mark.parametrize("method", ["__init__(self)", "estimate(self, y, s)", "df(self, y, s)"])
@pytest.mark.parametrize("base", ["Shrinkage", "Nested"])
def test_code_that_always_fails_shows_only_its_own_traceback(method, base):
    block = simulation(f"def {method}:\n    raise SystemExit('never')", base)(5, 9)
    assert sorted(block.failures) == [5, 6, 7, 8]
    assert block.failures[5].message == "SystemExit: never"
    assert block.failures[5].traceback.count("File ") == 1


@pytest.mark.parametrize("out", ["(y.shape, y + 0)", "(y.shape, y + 0)[:]", "((y.shape, self.calls % 2), y + 0)"])
def test_code_may_return_an_array_that_it_will_write_into_again(out):
    body = "held, calls = {}, 0\ndef estimate(self, y, s):\n    self.calls += 1\n"
    body += f"    return np.divide(y, 1 + s, out=self.held.setdefault{out})"
    found, expected = (simulation(text, signal="constant")(0, 50).values for text in (body, "pass"))
    for name in expected:
        np.testing.assert_array_equal(found[name], expected[name])


def test_a_family_is_given_what_it_asks_for_in_the_users_units(tmp_path):
    np.save(tmp_path / "x.npy", np.arange(6.0).reshape(3, 2) ** 2)
    body = """def __init__(self, n, sigma, sigmas, x, other=5):
    assert (n, sigma, other) == (3, 2, 5)
    np.testing.assert_allclose(sigmas, [2, 6, 18])
    np.testing.assert_allclose(x, [[0, 1], [4, 9], [16, 25]])"""
    assert not simulation(body, n=3, sigma=2, sigma_ratio=9, design_file=str(tmp_path / "x.npy"))(0, 1).failures


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("df = None", "lacks df"),
        ("def __init__(self, X): pass", "Did you mean x"),
        ("s_range = None", "exactly one of"),
        ("s_grid = [1]", "exactly one of"),
        ("s_range = (1, 0)", "lower first"),
        ("s_range, s_grid = None, []", "list of 1 to"),
        ("s_range, s_grid = None, ['a']", "list of 1 to"),
        ("s_range, s_grid = None, [1, 2]", "has a grid"),
        ("linear = 'no'", "True or False"),
        ("def df(self, y, s): return (y > s).sum()", r"df returned shape \(\) for y of shape \(16, 10\)"),
        ("def df(self, y, s): pass", "df returned None"),
        ("def estimate(self, y, s): return y.T", r"estimate returned shape \(10, 16\)"),
        ("def estimate(self, y, s):\n    y /= 1 + s\n    return y", "(?s)writes into y.*y /= 1 . s"),
        ("def estimate(self, y, s): return y / (1 + s) + y.mean()", "another value in a batch"),
        ("def estimate(self, y, s): return y / (1 + s[0])", "another value in a batch"),
        ("def estimate(self, y, s): return y / (1 + s) if s < 9 else 0 * y", "(?s)s is a column.*ambiguous"),
        ("def estimate(self, y, s): return y / (1 + s) + np.random.rand()", "global random state"),
        ("def __init__(self): self.a = np.random.rand()\ndef df(self, y, s): return self.a / (1 + s)", "two different"),
        ("def estimate(self, y, s): return np.tanh(y) / (1 + s)", "not linear"),
        ("linear = False\ndef df(self, y, s): return (abs(y) > s).sum(axis=-1)", "jumps as s changes"),
    ],
)
def test_mistakes_stop_the_job_with_their_cure(body, message):
    with pytest.raises(InputError, match=message):
        simulation(body)(0, 5)


def test_a_df_that_misses_the_jumps_does_not_bias_edf():
    body = "s_grid = [2**0.5]\ndef estimate(self, y, s):\n    return y * (abs(y) > s)\n"
    body += "def df(self, y, s):\n    return (abs(y) > s).sum(axis=-1)"
    values = simulation(body, base="object")(0, 4000).values
    assert_mean(values["edf"], 10 * 0.41511, sees=0.4)  # 2tφ(t) for each null coordinate.
