"""Clusters that someone else started."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import sure_dist
from tests.service.jobs import assert_complete, assert_ended, wait_for_more_blocks, wait_for_state
from tests.service.processes import finish, kill, wait_for, with_own_disk
from tests.stores import ROOT, opened, run, write_files

pytestmark = pytest.mark.slow


def test_a_cluster_is_found_by_address_file_configuration_or_client(processes, gated):
    from distributed import Client

    scheduler = processes.cluster()
    ways = [
        (["--scheduler", scheduler.address.removeprefix("tcp://")], {}),
        (["--scheduler", scheduler.file], {}),
        ([], {"DASK_SCHEDULER_ADDRESS": scheduler.address}),
    ]
    for number, (arguments, environment) in enumerate(ways, 1):
        growing = "--out", "store", "--set", f"replications={100 * number}"
        assert_ended(processes.run("submit", "gated.toml", *growing, *arguments, environment=environment), 0)
        assert scheduler.log.read_text().count("Receive client connection") == number
    with Client(scheduler.address, set_as_default=False) as client:
        run("gated.toml", "store", client)
        assert client.submit(abs, -1).result() == 1
        wait_for(lambda: not client.who_has())
    assert_complete("store", gated)
    with pytest.raises(sure_dist.InputError, match="closed"):
        run("gated.toml", "other", client)


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_tls_comes_from_dasks_settings_attached_and_detached(processes, gated):
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -days 1 -keyout key.pem -out cert.pem"
    subprocess.run(make.split(), check=True, capture_output=True)

    def settings(role):
        tls = {"CA_FILE": "cert.pem", f"{role}__CERT": "cert.pem", f"{role}__KEY": "key.pem"}
        tls = {f"DASK_DISTRIBUTED__COMM__TLS__{name}": value for name, value in tls.items()}
        return tls | {"DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION": "True"}

    scheduler = processes.scheduler("--protocol", "tls", environment=settings("SCHEDULER"))
    processes.joined(processes.worker(scheduler.address, "--protocol", "tls", environment=settings("WORKER")))
    assert scheduler.address.startswith("tls://")
    submit = "submit", "gated.toml", "--out", "store"
    assert_ended(processes.run(*submit, "--scheduler", scheduler.address), 2, "TLS")
    for options in (
        ["--set", "replications=50", "--workers", 1],
        ["--set", "replications=100", "--scheduler", scheduler.address],
        ["--scheduler", scheduler.address, "--detach"],
    ):
        assert_ended(processes.run(*submit, *options, environment=settings("CLIENT")), 0)
    wait_for_state("store", "complete")
    assert_complete("store", gated)


def test_a_worker_with_other_versions_is_named_before_anything_is_written(processes):
    for name, version in {"sure_dist": "0.0.1", "numpy": "2.0.9"}.items():
        Path(f"old/{name}-{version}.dist-info").mkdir(parents=True)
        Path(f"old/{name}-{version}.dist-info/METADATA").write_text(f"Name: {name}\nVersion: {version}\n")
    scheduler = processes.cluster(1)
    processes.joined(processes.worker(scheduler.address, environment={"PYTHONPATH": "old"}))
    result = processes.run("submit", "gated.toml", "--out", "store", "--scheduler", scheduler.address)
    differences = (
        f"sure-dist 0.0.1 (submitted with {sure_dist.__version__}), numpy 2.0.9 (submitted with {np.__version__})"
    )
    assert_ended(result, 2, f": {differences}\n")
    assert len(result.stderr.splitlines()) == 2
    assert not Path("store").exists()


def test_workers_that_see_neither_the_files_nor_the_store_join_late_and_results_come_back(processes, client):
    Path("laptop").mkdir()
    blind = with_own_disk(Path("laptop").absolute(), "50m")
    np.save("laptop/means.npy", np.linspace(0, 3, 5000))  # Too large to travel with each task.
    shutil.copy(ROOT / "jobs/my_family.py", "laptop")
    Path("laptop/job.toml").write_text(
        'replications = 300\n[sweep]\nfamily = ["shrinkage", "my_family.py:ShrinkToMean"]\nsignal_file = "means.npy"'
    )
    scheduler = processes.scheduler(prefix=blind)
    arguments = "submit", "laptop/job.toml", "--out", "laptop/store", "--scheduler", scheduler.address
    submit = processes.command(*arguments)
    wait_for_state("laptop/store", "stalled", "no workers")
    first = processes.worker(scheduler.address, prefix=blind)
    wait_for_more_blocks("laptop/store")
    kill(first)
    assert sure_dist.status("laptop/store").done < 600
    second = processes.worker(scheduler.address, prefix=blind)
    assert_ended(finish(submit), 0, "The cluster has no workers")
    assert not list(Path(f"/proc/{second.pid}/root{processes.folder}/laptop").iterdir())
    run("laptop/job.toml", "reference", client)
    assert_complete("laptop/store", opened("reference"))


ADAPTIVE = """
import pathlib, threading, time
import sure_dist
from distributed import Client, LocalCluster

def until(condition):
    while not condition():
        time.sleep(0.1)

options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0", "processes": False}
with LocalCluster(n_workers=0, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
    cluster.adapt(maximum=6)
    job = threading.Thread(target=sure_dist.run, args=["gated.toml", "store"], kwargs={"client": client})
    job.start()
    until(lambda: len(client.nthreads()) == 6)
    print(sure_dist.status("store").done)
    pathlib.Path("gate").unlink()
    job.join()
    until(lambda: not client.nthreads())
"""


def test_an_adaptive_cluster_grows_from_no_workers_and_shrinks_to_none_with_default_settings(processes, gated):
    Path("script.py").write_text(ADAPTIVE)
    Path("gate").touch()
    result = finish(processes.start(sys.executable, "script.py"))
    assert result.returncode == 0
    assert int(result.stdout) < 100, "it was at its full size only after an eighth of the job"
    assert_complete("store", gated)


def test_a_late_worker_without_the_package_is_named_and_unharmed(processes):
    Path("bare/sure_dist").mkdir(parents=True)
    Path("bare/sure_dist/__init__.py").touch()
    Path("bare/sure_dist-0.0.1.dist-info").mkdir()
    Path("bare/sure_dist-0.0.1.dist-info/METADATA").write_text("Name: sure_dist\nVersion: 0.0.1\n")
    scheduler = processes.scheduler()
    submit = processes.command("submit", "gated.toml", "--out", "store", "--scheduler", scheduler.address)
    wait_for_state("store", "stalled", "no workers")
    worker = processes.worker(scheduler.address, environment={"PYTHONPATH": "bare"})
    assert_ended(finish(submit), 2, "sure-dist 0.0.1 (submitted with")
    assert worker.poll() is None


def test_an_absent_scheduler_gives_a_message(processes):
    scheduler = processes.scheduler()
    kill(scheduler)
    impatient = {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "1s"}
    result = processes.run("submit", "gated.toml", "--scheduler", scheduler.file, environment=impatient)
    assert_ended(result, 1, "Cannot reach the scheduler")
    assert not Path("results").exists()


def test_modules_and_data_reach_a_worker_with_no_shared_disk(processes):
    source = "import helper\ndef f(rng, k):\n    return {'x': helper.read(f'data/{k}') + 0 * rng.random()}"
    texts = {
        "mine.py": source,
        "helper.py": "def read(name):\n    return int(open('laptop/' + name).read())",
        ".env": "KEY=1",
    }
    texts |= {"data/1": "10", "data/2": "20", "job.toml": 'study = "mine.py:f"\nreplications = 9\nsweep.k = [1, 2]'}
    laptop = write_files(Path("laptop").absolute(), texts)
    scheduler = processes.scheduler()
    processes.worker(scheduler.address, prefix=with_own_disk(laptop, "1m"))
    result = processes.run("submit", "laptop/job.toml", "--out", "laptop/store", "--scheduler", scheduler.address)
    assert_ended(result, 0, "Sending to the workers: mine.py, helper.py, data/1, data/2\n")
    assert opened("laptop/store")["x"].values.tolist() == [[10] * 9, [20] * 9]


@pytest.mark.filterwarnings("error:Sending large graph")
def test_a_large_input_file_travels_without_a_warning_from_dask(tmp_path, client):
    np.save(tmp_path / "x.npy", np.random.default_rng(0).normal(size=(100_000, 15)))
    sweep = {"family": "shrinkage", "design_file": str(tmp_path / "x.npy"), "signal": "zero"}
    assert run({"replications": 2, "sweep": sweep}, tmp_path / "store", client)["edf"].count() == 2
