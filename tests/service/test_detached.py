"""Jobs that are left on a cluster, and followed through their store alone."""

import json
from pathlib import Path

import pytest

import sure_dist
from tests.service.jobs import assert_complete, assert_ended, blocks, wait_for_more_blocks, wait_for_state
from tests.service.processes import family, finish, kill, wait_for, with_own_disk
from tests.stores import contents

pytestmark = pytest.mark.slow


def detach(processes, scheduler, store, *options):
    return processes.run("submit", "gated.toml", "--out", store, "--scheduler", scheduler.address, "--detach", *options)


def test_a_job_finishes_with_no_client_although_every_worker_is_lost(processes, gated):
    Path("gate").touch()
    scheduler = processes.cluster()
    assert_ended(detach(processes, scheduler, "store"), 0)
    watch = processes.command("status", "store", "--watch", "--json")
    wait_for_more_blocks("store", 3)
    assert_ended(detach(processes, scheduler, "store"), 2, "Another submit")
    summary = processes.run("summarize", "store")
    assert_ended(summary, 0, "of 800 replications done")
    assert "running: " in summary.stderr

    kill(*scheduler.workers)
    assert wait_for_state("store", "stalled", "no workers").active
    states = iter(lambda: json.loads(watch.stdout.readline())["state"], None)
    assert next(states) == "running"
    assert "stalled" in states
    Path("gate").unlink()
    processes.worker(scheduler.address)
    assert "complete" in states
    assert finish(watch).returncode == 0
    assert_complete("store", gated)


def test_cancel_stops_one_job_and_leaves_the_other(processes, gated):
    Path("gate").touch()
    scheduler = processes.cluster()
    for store in ("first", "second"):
        sure_dist.submit_detached("gated.toml", store, scheduler=scheduler.address)
    wait_for(lambda: blocks("first") and blocks("second"))
    watch = processes.command("status", "first", "--watch")
    assert "Cancelled" in processes.run("cancel", "first").stdout
    before = contents("first")
    assert sure_dist.status("second").state == "running"
    watched = finish(watch)
    assert (watched.returncode, "cancelled: " in watched.stdout) == (1, True)

    Path("gate").unlink()
    wait_for_state("second", "complete")
    assert_complete("second", gated)
    assert contents("first") == before
    assert not sure_dist.cancel("second")
    wait_for(lambda: all(len(family(worker)) == 1 for worker in scheduler.workers))
    sure_dist.submit_detached("gated.toml", "first", scheduler=scheduler.address)
    wait_for_state("first", "complete")
    assert_complete("first", gated)


def test_a_job_whose_scheduler_died_is_stalled_and_can_be_left_on_one_that_has_no_workers_yet(processes, gated):
    Path("gate").touch()
    scheduler = processes.cluster(1)
    sure_dist.submit_detached("gated.toml", "store", scheduler=scheduler.address)
    wait_for_more_blocks("store")
    kill(scheduler)
    assert not wait_for_state("store", "stalled", "is gone").active

    Path("gate").unlink()
    scheduler = processes.scheduler()
    assert_ended(detach(processes, scheduler, "store"), 0)
    wait_for_state("store", "stalled", "no workers")
    processes.worker(scheduler.address)
    wait_for_state("store", "complete")
    assert_complete("store", gated)


SLOW_ARRAYS = """
import time
from sure_dist.engine.running import driver
from sure_dist.store.arrays import write_arrays as write
driver.write_arrays = lambda journal, *rest: (time.sleep(12 if journal.entries else 0), write(journal, *rest))
"""


def test_an_idle_timeout_ends_the_scheduler_only_after_the_arrays_are_written(processes, gated):
    from distributed import Client

    Path("slow_arrays.py").write_text(SLOW_ARRAYS)
    scheduler = processes.scheduler("--preload", "slow_arrays.py")
    processes.joined(processes.worker(scheduler.address))
    sure_dist.submit_detached("gated.toml", "store", scheduler=scheduler.address)
    with Client(scheduler.address, set_as_default=False) as client:  # Until now, a slow start would count as idling.
        client.run_on_scheduler(lambda dask_scheduler: setattr(dask_scheduler, "idle_timeout", 5))
    scheduler.wait(120)
    assert_complete("store", gated)


def test_what_went_wrong_with_no_client_is_in_the_store(processes):
    scheduler = processes.cluster(1)
    for name, test in {"always": "True", "sometimes": "rng.random() < 0.2"}.items():
        Path(f"{name}.py").write_text(f"def f(rng):\n    if {test}: raise KeyError('lost')\n    return {{'x': 1}}")
        sure_dist.submit_detached({"study": f"{name}.py:f", "replications": 500}, name, scheduler=scheduler.address)
    assert wait_for_state("always", "failed", "KeyError").done == 0
    status = wait_for_state("sometimes", "failed", "Some replications failed")
    assert status.failures == {"KeyError: 'lost'": 500 - status.done}


@pytest.mark.parametrize("blind", ["scheduler", "worker"])
def test_a_store_out_of_the_clusters_reach_is_refused_with_nothing_written(processes, blind):
    Path("laptop").mkdir()
    options = {"scheduler": {}, "worker": {}} | {blind: {"prefix": with_own_disk(Path("laptop").absolute(), "1m")}}
    scheduler = processes.scheduler(**options["scheduler"])
    processes.joined(processes.worker(scheduler.address, **options["worker"]))
    result = detach(processes, scheduler, "laptop/results/store")
    assert_ended(result, 2, "leave out --detach")
    assert ("reach of the scheduler" in result.stderr) == (blind == "scheduler")
    assert not list(Path("laptop").iterdir())
