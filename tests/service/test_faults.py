"""Whatever goes wrong, the results end up bit for bit those of an undisturbed run."""

import os
import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest

import sure_dist
from sure_dist.engine.running import driver
from tests.service.jobs import (
    KILL_WORKER,
    assert_complete,
    assert_ended,
    blocks,
    wait_for_arrays_being_written,
    wait_for_more_blocks,
    wait_for_state,
)
from tests.service.processes import family, finish, kill, local_workers, wait_for, with_own_disk
from tests.stores import opened, run

pytestmark = pytest.mark.slow

SUBMIT = ("submit", "busy.toml", "--out", "store")


def wait_until(moment, seed):
    if moment == "writing":
        wait_for_arrays_being_written("store")
    else:
        wait_for_more_blocks("store") if moment == "computing" else wait_for(Path("store").exists)
        time.sleep(random.Random(seed).uniform(0, 0.15))


@pytest.mark.parametrize("victim", ["worker", "scheduler", "client", "all"])
def test_sigkill_on_a_cluster(processes, busy, victim):
    scheduler = processes.cluster()
    for moment in ("computing", "writing"):
        submit = processes.command(*SUBMIT, "--scheduler", scheduler.address)
        wait_until(moment, victim)
        workers, kept = scheduler.workers, blocks("store")
        victims = {"worker": workers[-1:], "scheduler": [scheduler], "client": [submit]}
        kill(*victims.get(victim, [scheduler, submit, *workers]))
        result = finish(submit, 60)
        if victim == "worker" or (victim, moment) == ("scheduler", "writing"):
            assert_ended(result, 0)
            assert_complete("store", busy)
            Path("store").rename(moment)
            workers.pop()
            continue
        if victim == "scheduler":
            assert_ended(result, 1, "connection to the scheduler was lost")
            assert "distributed" not in result.stderr
        assert sure_dist.status("store").state == ("failed" if victim == "scheduler" else "stalled")
        assert kept <= blocks("store")
        if victim != "client" and moment == "computing":
            scheduler = processes.cluster()
    if Path("store").exists():
        assert_ended(processes.run(*SUBMIT), 0)
        assert_complete("store", busy)


@pytest.mark.parametrize("detached", [False, True])
def test_sigkill_to_the_process_that_drives_the_job_again_and_again(processes, busy, detached):
    for seed, moment in enumerate(["starting", "computing", "writing"]):
        if detached:
            victim = processes.cluster(1)
            sure_dist.submit_detached("busy.toml", "store", scheduler=victim.address)
        else:
            victim = processes.command(*SUBMIT, "--workers", 2)
        wait_until(moment, seed)
        victim.kill()
        finish(victim, 10)
    assert sure_dist.status("store").state == "stalled"
    assert_ended(processes.run(*SUBMIT), 0)
    assert_complete("store", busy)
    assert not list(Path("store").rglob("*.partial"))


def test_local_workers_that_are_killed_are_replaced(processes, busy):
    submit = processes.command(*SUBMIT, "--workers", 2)
    wait_until("computing", 0)
    for victim in wait_for(lambda: local_workers(submit.pid)):
        victim.kill()
    assert_ended(finish(submit), 0)
    assert_complete("store", busy)


def test_a_local_scheduler_that_is_killed_stops_the_job_and_leaves_no_process(processes, gated):
    Path("gate").touch()
    submit = processes.command("submit", "gated.toml", "--out", "store", "--workers", 2)
    wait_for_more_blocks("store")
    local_workers(submit.pid)[0].parent().parent().kill()
    assert_ended(finish(submit, 30), 1, "connection to the scheduler was lost")
    Path("gate").unlink()
    assert_ended(processes.run("submit", "gated.toml", "--out", "store"), 0)
    assert_complete("store", gated)


def test_of_two_submits_at_once_one_finishes_the_job(processes, gated):
    Path("gate").touch()
    both = [processes.command("submit", "gated.toml", "--out", "store", "--workers", 1) for _ in range(2)]
    loser = wait_for(lambda: next((submit for submit in both if submit.poll() is not None), None))
    assert "Another submit" in finish(loser).stderr
    Path("gate").unlink()
    assert_ended(finish(both[1 - both.index(loser)]), 0)
    assert_complete("store", gated)


def test_a_submit_that_wakes_after_another_has_taken_over_leaves_the_store_alone(processes, client, gated, monkeypatch):
    monkeypatch.setattr("sure_dist.store.runs.SILENT_SECONDS", 3)
    Path("gate").touch()
    sleeper = processes.command("submit", "gated.toml", "--out", "store", "--workers", 1)
    wait_for_more_blocks("store")
    sleeper.send_signal(signal.SIGSTOP)
    Path("gate").unlink()
    run("gated.toml", "store", client)
    sleeper.send_signal(signal.SIGCONT)
    assert_ended(finish(sleeper), 1, "taken over")
    assert_complete("store", gated)


@pytest.mark.parametrize("local", [True, False])
def test_the_tasks_of_a_frozen_worker_run_elsewhere(processes, gated, local):
    Path("gate").touch()
    scheduler = None if local else processes.cluster(environment={"DASK_DISTRIBUTED__SCHEDULER__WORKER_TTL": "7s"})
    where = ["--workers", 1] if local else ["--scheduler", scheduler.address]
    submit = processes.command("submit", "gated.toml", "--out", "store", *where)
    wait_for_more_blocks("store", 3)
    frozen = local_workers(submit.pid)[0] if local else scheduler.workers[0]
    frozen.send_signal(signal.SIGSTOP)
    Path("gate").unlink()
    assert_ended(finish(submit, 90), 0)
    if not local:
        frozen.send_signal(signal.SIGCONT)
        frozen.wait(60)
    assert_complete("store", gated)


def test_a_run_that_is_suspended_for_longer_than_any_timeout_goes_on(processes, gated):
    Path("gate").touch()
    submit = processes.command("submit", "gated.toml", "--out", "store", "--workers", 2)
    wait_for_more_blocks("store", 3)
    os.killpg(submit.pid, signal.SIGSTOP)
    Path("gate").unlink()
    time.sleep(90)
    os.killpg(submit.pid, signal.SIGCONT)
    result = finish(submit, 40)
    assert_ended(result, 0)
    assert "Waiting" not in result.stderr
    assert_complete("store", gated)


WAITING = """
import os, pathlib, time
def f(rng):
    pathlib.Path(f"{os.getpid()}.began").touch()
    while os.path.exists("gate"):
        time.sleep(0.05)
    return {"x": rng.random()}
"""


def test_a_machine_that_sleeps_twice_during_the_same_tasks_goes_on(processes):
    """On waking, the scheduler may take every worker for frozen."""
    Path("gate").touch()
    Path("waiting.py").write_text(WAITING)
    Path("job.toml").write_text('study = "waiting.py:f"\nreplications = 20')
    submit = processes.command("submit", "job.toml", "--out", "store", "--workers", 2)
    for began in (2, 4):
        wait_for(lambda: len(list(Path().glob("*.began"))) >= began)  # noqa: B023
        workers = local_workers(submit.pid)
        scheduler = workers[0].parent().parent()
        for process in (scheduler, *workers):
            process.suspend()
        time.sleep(8)
        scheduler.resume()
        wait_for(lambda: not any(worker.is_running() for worker in workers))  # noqa: B023
    Path("gate").unlink()
    assert_ended(finish(submit), 0)


def test_a_frozen_scheduler_gives_a_message_and_can_be_interrupted(processes):
    Path("gate").touch()
    scheduler = processes.cluster(1)
    submit = processes.command("submit", "gated.toml", "--out", "store", "--scheduler", scheduler.address)
    wait_for_more_blocks("store")
    scheduler.send_signal(signal.SIGSTOP)
    wait_for_state("store", "stalled", "scheduler does not answer")
    submit.terminate()
    assert_ended(finish(submit, 15), 1, "scheduler does not answer")


@pytest.mark.parametrize(("room", "message"), [(5, "Make room"), (80, "No space left"), (240, "No space left")])
def test_a_full_disk(processes, client, room, message):
    """A replication takes 160 bytes in the journal, and as many in the arrays."""
    Path("wide.py").write_text("def f(rng, batch):\n    return {f'x{i}': rng.random(batch) for i in range(20)}")
    job = {"study": "wide.py:f", "replications": 100_000}
    Path("disk").mkdir()
    holder = processes.start(*with_own_disk(Path("disk").absolute(), 40_000_000), "sh", "-c", "echo; exec sleep 600")
    holder.stdout.readline()
    disk = Path(f"/proc/{holder.pid}/root{processes.folder}/disk")
    (disk / "ballast").write_bytes(bytes(40_000_000 - 100_000 * room))
    with pytest.raises(sure_dist.SureDistError, match=message):
        run(job, disk / "store", client)
    if room > 5:
        assert sure_dist.status(disk / "store").state == "failed"
    kept = blocks(disk / "store")
    (disk / "ballast").unlink()
    run(job, disk / "store", client)
    run(job, "reference", client)
    assert kept <= blocks(disk / "store")
    assert_complete(disk / "store", opened("reference"))


HOSTILE = """
import os
def f(rng):
    u = rng.random()
    if os.path.exists("gate") and u < 0.05:
        os._exit(3) if u < 0.025 else sum(range(10**15))
    return {"u": u}
"""


def test_code_that_crashes_or_hangs_is_recorded_and_harms_no_worker(processes, client):
    Path("hostile.py").write_text(HOSTILE)
    Path("job.toml").write_text('study = "hostile.py:f"\nreplications = 100\ntimeout = 0.5')
    uniforms = run("job.toml", "reference", client)["u"].values
    crashes, hangs = np.sum(uniforms < 0.025), np.sum((uniforms >= 0.025) & (uniforms < 0.05))
    assert min(crashes, hangs) > 0
    scheduler = processes.cluster()
    submit = "submit", "job.toml", "--out", "store", "--scheduler", scheduler.address
    Path("gate").touch()
    result = processes.run(*submit)
    assert_ended(result, 1, f"{hangs} × Timeout")
    assert_ended(result, 1, f"{crashes} × The process running it died")
    assert all(worker.poll() is None for worker in scheduler.workers)
    Path("gate").unlink()
    assert_ended(processes.run(*submit), 0)
    assert_complete("store", opened("reference"))


def test_a_cell_that_takes_every_worker_down_stops_the_run(processes):
    Path("fatal.py").write_text(f"import psutil, time\ndef f(rng):\n    {KILL_WORKER}\n    time.sleep(60)")
    Path("job.toml").write_text('study = "fatal.py:f"')
    assert_ended(processes.run("submit", "job.toml", "--out", "store", "--workers", 1), 1, "Workers keep dying,")
    assert sure_dist.status("store").state == "failed"


POOL = """
import os, pathlib, time
from concurrent.futures import ProcessPoolExecutor

def fit(study, fault):
    pathlib.Path(f"pool-{os.getpid()}").touch()
    if fault == "crash":
        os.kill(study, 11)
    time.sleep(1000 if fault else 0)

def f(rng, fault):
    with ProcessPoolExecutor(2) as pool:
        pool.submit(fit, os.getpid(), fault).result()
    return {"x": 1}
"""


def pool_is_gone():
    return not any(psutil.pid_exists(int(path.name.removeprefix("pool-"))) for path in Path().glob("pool-*"))


def test_a_study_with_a_process_pool_can_time_out_or_crash_and_leaves_no_process(processes):
    Path("pool.py").write_text(POOL)
    Path("job.toml").write_text(
        'study = "pool.py:f"\nreplications = 2\ntimeout = 3\nsweep.fault = ["", "hang", "crash"]'
    )
    result = processes.run("submit", "job.toml", "--scheduler", processes.cluster().address)
    assert_ended(result, 1, "2 × Timeout")
    assert_ended(result, 1, "2 × The process running it died (signal 11")
    assert pool_is_gone()


def test_a_studys_process_pool_ends_with_its_worker(processes):
    Path("pool.py").write_text(POOL)
    scheduler = processes.cluster(1)
    sure_dist.submit_detached({"study": "pool.py:f", "sweep": {"fault": "hang"}}, "store", scheduler=scheduler.address)
    wait_for(lambda: not pool_is_gone())
    scheduler.workers[0].kill()
    wait_for(pool_is_gone)


ENDLESS = "import pathlib\ndef f(rng):\n    pathlib.Path('begun').touch()\n    return {'x': sum(range(10**15))}"


@pytest.mark.parametrize("local", [True, False])
def test_endless_code_with_no_timeout_ends_when_its_client_is_killed(processes, local):
    Path("endless.py").write_text(ENDLESS)
    Path("job.toml").write_text('study = "endless.py:f"')
    scheduler = None if local else processes.cluster(1)
    submit = processes.command("submit", "job.toml", *(["--workers", 1] if local else ["--scheduler", scheduler.file]))
    wait_for(Path("begun").exists)
    submit.kill()
    finish(submit, 10)
    if scheduler:
        wait_for(lambda: len(family(scheduler.workers[0])) == 1, 10)


def test_endless_code_with_no_timeout_is_reported_and_can_be_cancelled(processes, client, monkeypatch):
    monkeypatch.setattr(driver, "_QUIET_SECONDS", 1)
    Path("endless.py").write_text(ENDLESS)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(run, {"study": "endless.py:f"}, "store", client)
        try:
            wait_for_state("store", "running", "set timeout")
        finally:
            sure_dist.cancel("store")
        assert "cancelled" in str(running.exception())
    assert client.gather([client.submit(abs, -1, workers=[w], pure=False) for w in client.nthreads()]) == [1, 1]
