"""What the engine does with code that raises, crashes or hangs, and replaying it."""

import os
import textwrap

import numpy as np
import pytest

import sure_dist
from sure_dist import InputError, SureDistError
from tests.stores import assert_same_values, contents, opened, run, small_job


def study(folder, body, replications=40, parameters="", **settings):
    source = f"import os, time\n\ndef simulate(rng{parameters}):\n    u = rng.random()\n"
    (folder / "mine.py").write_text(source + textwrap.indent(textwrap.dedent(body), "    ") + "\n    return {'u': u}\n")
    return {"study": f"{folder / 'mine.py'}:simulate", "replications": replications, **settings}


@pytest.fixture(scope="module")
def uniforms(client, tmp_path_factory):
    folder = tmp_path_factory.mktemp("uniforms")
    return run(study(folder, ""), folder / "store", client)["u"].values


def test_a_failure_is_recorded_and_then_retried_on_the_same_stream(client, tmp_path, uniforms):
    broken = tmp_path / "broken"
    broken.touch()
    job = study(tmp_path, f"if u < 0.3 and os.path.exists({str(broken)!r}): raise OSError('disk hiccup')")
    failed = int(np.sum(uniforms < 0.3))
    with pytest.warns(UserWarning, match=f"{failed} of 40 replications failed.*disk hiccup") as warned:
        results = run(job, tmp_path / "store", client)
    assert warned.pop(UserWarning).filename == run.__code__.co_filename  # The caller of sure_dist.run.
    np.testing.assert_array_equal(results["u"], np.where(uniforms < 0.3, np.nan, uniforms))
    status = sure_dist.status(tmp_path / "store")
    assert (status.state, status.done, status.failures) == ("failed", 40 - failed, {"OSError: disk hiccup": failed})
    with pytest.raises(OSError, match="disk hiccup"):
        sure_dist.replay(tmp_path / "store", {}, int(np.argmin(uniforms)))

    broken.unlink()
    np.testing.assert_array_equal(run(job, tmp_path / "store", client)["u"], uniforms)
    assert sure_dist.status(tmp_path / "store").state == "complete"


@pytest.mark.parametrize(
    ("fault", "message"),
    [("os._exit(7)", "exit status 7"), ("os.kill(os.getpid(), 9)", "signal 9"), ("sum(range(10**15))", "Timeout")],
)
@pytest.mark.slow
def test_a_crash_or_a_hang_costs_only_its_own_replication(client, tmp_path, uniforms, fault, message):
    job = study(tmp_path, f"if u == {float(uniforms[25])!r}: {fault}", timeout=1)
    with pytest.warns(UserWarning, match=f"1 of 40 replications failed.*{message}"):
        results = run(job, tmp_path / "store", client)
    np.testing.assert_array_equal(results["u"], np.where(np.arange(40) == 25, np.nan, uniforms))


def test_a_crash_while_a_store_is_checked_leaves_it_untouched(client, tmp_path):
    job = study(tmp_path, f"if os.path.exists({str(tmp_path / 'broken')!r}): os._exit(7)")
    run(job, tmp_path / "store", client)
    before = contents(tmp_path / "store")
    (tmp_path / "broken").touch()
    with pytest.raises(SureDistError, match=r"could not be recomputed.*exit status 7"):
        run(job | {"replications": 50}, tmp_path / "store", client)
    assert contents(tmp_path / "store") == before


FAMILY = """
import os

class Rare:
    s_grid = [0.0, 0.5]

    def estimate(self, y, s):
        if (abs(abs(y) - {value!r}) < 1e-12).any():
            {fault}
        return y * s

    def df(self, y, s):
        return y.shape[1] * s
"""


@pytest.mark.parametrize(("fault", "message"), [("os._exit(7)", "exit status 7"), ("sum(range(10**15))", "Timeout")])
@pytest.mark.slow
def test_a_family_that_crashes_or_hangs_loses_one_batch_at_once(client, tmp_path, fault, message):
    """With n = 1 and no signal, the training error at s = 0 gives the data away."""
    path, log = tmp_path / "rare.py", tmp_path / "faults"
    job = {"replications": 10_000, "timeout": 1, "sweep": {"family": f"{path}:Rare", "signal": "zero", "n": 1}}
    path.write_text(FAMILY.format(value=0.0, fault="pass"))
    whole = run(job, tmp_path / "whole", client)
    number = 4096 + int(np.argmax(whole["tuning"].values[4096:] == 0))
    size = float(np.sqrt(whole["train_error"].values[number]))
    path.write_text(FAMILY.format(value=size, fault=f"print(file=open({str(log)!r}, 'a'), flush=True); {fault}"))
    with pytest.warns(UserWarning, match=f"4,096 of 10,000 replications failed.*{message}.*whole batch"):
        results = run(job, tmp_path / "store", client)
    np.testing.assert_array_equal(results["edf"], whole["edf"].where(whole["replication"] // 4096 != 1))
    assert len(log.read_text()) <= 2


def test_code_that_always_fails_stops_at_once_with_its_own_traceback_and_can_be_mended(client, tmp_path, uniforms):
    with pytest.raises(SureDistError, match=r"(?s)mine\.py.*u / zero.*NameError") as stop:
        run(study(tmp_path, "u / zero", replications=10**7), tmp_path / "store", client)
    assert f"sure_dist{os.sep}" not in str(stop.value)
    status = sure_dist.status(tmp_path / "store")
    assert status.state == "failed"
    assert 0 < status.failed < 1000
    np.testing.assert_array_equal(run(study(tmp_path, ""), tmp_path / "store", client)["u"], uniforms)


def test_one_broken_cell_does_not_stop_the_others(client, tmp_path):
    job = study(tmp_path, "u / k", replications=300, parameters=", k", sweep={"k": [0, 1]})
    with pytest.warns(UserWarning, match="300 of 600"):
        assert run(job, tmp_path / "store", client)["u"].count("replication").values.tolist() == [0, 300]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("if u < 0.02: return {'v': u}", "same names"),
        ("return {'../up': u}", "cannot name"),
        ("return {'k': u}", "'k' is both a result and an axis.*Rename"),
        ("return {'K': u}", "letter case.*Rename"),
    ],
)
def test_outputs_that_cannot_be_stored_get_a_clear_error(client, tmp_path, body, message):
    job = study(tmp_path, body, replications=500, parameters=", k", sweep={"k": [1]})
    with pytest.raises(InputError, match=message):
        run(job, tmp_path / "store", client)
    assert {path.name for path in tmp_path.iterdir()} <= {"mine.py", "store"}


def test_a_secret_in_a_message_is_not_stored(client, tmp_path, monkeypatch):
    monkeypatch.setenv("SERVICE_SECRET", "hunter2hunter2")
    body = "if u < 0.5: raise ValueError(os.environ['SERVICE_SECRET'] + ' at db://me:' + 'sesame'[::-1] + '@host')"
    with pytest.warns(UserWarning, match=r"\*\*\* at db://\*\*\*@host"):
        run(study(tmp_path, body), tmp_path / "store", client)
    stored = b"".join((tmp_path / "store" / name).read_bytes() for name in contents(tmp_path / "store"))
    assert b"hunter2" not in stored
    assert b"emases" not in stored


def test_changed_code_is_refused_by_submit_and_by_replay(client, tmp_path):
    job = study(tmp_path, "")
    results = run(job, tmp_path / "store", client)
    assert sure_dist.replay(tmp_path / "store", {}, 3).values == {"u": results["u"].values[3]}
    study(tmp_path, "u = 1 - u")
    with pytest.raises(InputError, match=r"mine\.py has changed"):
        run(job, tmp_path / "store", client)
    with pytest.raises(InputError, match=r"mine\.py has changed"):
        sure_dist.replay(tmp_path / "store", {}, 3)
    assert_same_values(opened(tmp_path / "store"), results)


def test_replay_never_takes_code_from_inside_the_store(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run(study(tmp_path, "") | {"study": "mine.py:simulate"}, "store", client)
    (tmp_path / "mine.py").rename(tmp_path / "store/mine.py")
    with pytest.raises(InputError, match=r"mine\.py is not where"):
        sure_dist.replay("store", {}, 0, job="store")


def test_the_replay_command_shows_both_values(cli, client):
    stored = run(small_job(sigma={"formula": "n / 8"}), "store", client).sel(family="james_stein", n=40, replication=7)
    result = cli("replay", "store", "--where", "family=james_stein", "--where", "n=40", "--replication", 7)
    assert result.exit_code == 0
    assert ["edf_bootstrap", *[repr(stored["edf_bootstrap"].item())] * 2] in map(str.split, result.stdout.splitlines())
    for arguments, cure in [
        (["--replication", 7], "--where n=5"),
        (["--where", "n=5", "--replication", 60], "0 to 59"),
    ]:
        result = cli("replay", "store", "--where", "family=shrinkage", *arguments)
        assert result.exit_code == 2
        assert cure in result.stderr
