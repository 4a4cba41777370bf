"""Stores on a real S3 server. Whatever happens, the result is that of a local run, bit for bit."""

import json
import os
import re
import shutil
import socket
import sys
import threading
import time
from collections import Counter

import psutil
import pytest

import sure_dist
from sure_dist.errors import InputError
from sure_dist.store.location import Location
from tests.service.jobs import assert_complete
from tests.service.outside import free_ports, require
from tests.service.processes import Processes, finish, kill, wait_for
from tests.service.seaweed import BUCKET, KEY, READER_KEY, SECRET, Seaweed
from tests.stores import ROOT, assert_same_values, opened, run, small_job, stored_replications

pytestmark = pytest.mark.slow

QUICKSTART = ROOT / "jobs/quickstart.toml"


@pytest.fixture(scope="module", autouse=True)
def s3(tmp_path_factory):
    require(shutil.which("weed"), "needs weed, the S3 server of SeaweedFS")
    with Processes(tmp_path_factory.mktemp("s3")) as processes:
        server = Seaweed(processes)
        server.start()
        yield server


@pytest.fixture
def url(tmp_path):
    return f"s3://{BUCKET}/{tmp_path.name}/results.zarr"


@pytest.fixture
def gate(tmp_path):
    """gated.toml goes on until this file is removed."""
    (tmp_path / "gate").touch()
    return tmp_path / "gate"


def wait_until_begun(url):
    def begun():
        try:
            return sure_dist.status(url).done
        except InputError:
            return False

    wait_for(begun, 120, pause=0.2)


def assert_finished(url, job, tmp_path, client):
    run(job, tmp_path / "local.zarr", client)
    assert_complete(url, opened(tmp_path / "local.zarr"))


def test_the_server_listens_on_loopback_only(s3):
    listening = [found for found in psutil.Process(s3.process.pid).net_connections() if found.status == "LISTEN"]
    assert {found.laddr.ip for found in listening} == {"127.0.0.1"}


def test_every_command_gives_what_it_gives_for_a_folder(s3, url, cli, processes, tmp_path):
    def outputs(store):
        submitted = processes.run("submit", QUICKSTART, "--out", store, "--set", "replications=200", "--workers", 2)
        assert submitted.returncode == 0, submitted.stderr
        assert len(submitted.stderr.splitlines()) < 8
        cell = ["--where", "family=shrinkage", "--where", "signal=zero", "--where", "n=10"]
        results = [
            cli("status", store, "--json"),
            cli("cancel", store),
            cli("summarize", store, "--format", "csv"),
            cli("replay", store, *cell, "--replication", 17),
            cli("report", store, *cell, "--quantity", "edf"),
        ]
        assert [result.exit_code for result in results] == [0] * 5
        assert "stored)" not in cli("submit", QUICKSTART, "--out", f"{store}2", "--dry-run").stdout
        assert "1,600 stored" in cli("submit", QUICKSTART, "--out", store, "--dry-run").stdout
        return [result.stdout for result in results[:4]]

    assert outputs(url) == outputs("local.zarr")
    assert processes.run("summarize", url).stdout == cli("summarize", "local.zarr").stdout
    assert (tmp_path / "results-report/summary.csv").read_text() == (tmp_path / "local-report/summary.csv").read_text()
    assert not s3.contents(f"{url}2")
    assert not [name for name, held in s3.contents(url).items() if KEY.encode() in held or SECRET.encode() in held]

    plain = f"import xarray as x; assert x.open_zarr({url!r}).identical(x.open_zarr('local.zarr'))"
    opening = finish(processes.start(sys.executable, "-c", plain))
    assert (opening.returncode, opening.stderr) == (0, "")


def test_growing_computes_only_what_is_new(url, client, tmp_path):
    run(small_job(), url, client)
    larger = small_job(100, n=[5, 12, 40])
    assert_same_values(run(larger, f"{url}/", client), opened(url))
    assert_finished(url, larger, tmp_path, client)
    assert stored_replications(url) == 600


def test_results_too_large_to_load_are_read_from_the_bucket(url, client, tmp_path, monkeypatch):
    monkeypatch.setattr("sure_dist.api._LOADED_BYTES", 0)
    for job in (small_job(), small_job(100, n=[5, 12, 40])):
        assert_same_values(run(job, url, client), run(job, tmp_path / "local.zarr", client))


def test_a_killed_submit_resumes(url, gated, gate, processes, client):
    submit = processes.command("submit", "gated.toml", "--out", url, "--workers", 2)
    wait_until_begun(url)
    kill(submit)
    assert sure_dist.status(url).state == "stalled"
    gate.unlink()
    run("gated.toml", url, client)
    assert_complete(url, gated)
    assert stored_replications(url) == 800


def test_a_detached_job_can_be_summarized_cancelled_and_finished(url, gated, gate, processes, cli):
    detach = ["submit", "gated.toml", "--out", url, "--scheduler", processes.cluster().address, "--detach"]
    assert processes.run(*detach).returncode == 0
    wait_until_begun(url)
    assert "running" in cli("summarize", url).stderr
    assert "Another submit" in cli(*detach).stderr
    assert "Cancelled" in cli("cancel", url).stdout
    assert sure_dist.status(url).state == "cancelled"

    assert processes.run(*detach).returncode == 0
    gate.unlink()
    assert cli("status", url, "--watch").exit_code == 0
    assert_complete(url, gated)


def test_workers_without_the_keys_send_results_through_the_client(s3, url, processes, client, tmp_path):
    scheduler = processes.scheduler()
    processes.joined(processes.worker(scheduler.address, environment={"AWS_SECRET_ACCESS_KEY": "dummy-wrong-key"}))
    with pytest.raises(InputError, match="credentials on the cluster"):
        sure_dist.submit_detached(small_job(), url, scheduler=scheduler.address)
    assert not s3.contents(url)
    sure_dist.run(small_job(), url, scheduler=scheduler.address, progress=False)
    assert_finished(url, small_job(), tmp_path, client)


@pytest.mark.parametrize("detached", [False, True])
def test_a_run_waits_for_the_server_to_come_back(s3, url, gated, gate, processes, tmp_path, detached):
    where = ["--scheduler", processes.cluster().address, "--detach"] if detached else ["--workers", 2]
    log = tmp_path / "submit.log"
    with log.open("w") as file:
        submit = processes.command("submit", "gated.toml", "--out", url, *where, stderr=file)
    if detached:
        assert finish(submit).returncode == 0
    wait_until_begun(url)
    s3.kill()
    try:
        gate.unlink()
        time.sleep(8) if detached else wait_for(lambda: "Trying again" in log.read_text())
    finally:
        s3.start()
    assert submit.wait(120) == 0, log.read_text()
    assert not re.search("Traceback|Unclosed", log.read_text())
    wait_for(lambda: sure_dist.status(url).state not in ("running", "stalled"), 120, pause=0.5)
    assert_complete(url, gated)


def test_the_server_may_go_away_while_the_arrays_are_written(s3, url, client, tmp_path, monkeypatch):
    run(small_job(30), url, client)
    write, first, restart = Location.write, threading.Lock(), threading.Timer(3, s3.start)

    def interrupted(self, name, *parts, **options):
        if re.match("edf/[c0]", name) and first.acquire(blocking=False):
            s3.kill()
            restart.start()
        write(self, name, *parts, **options)

    monkeypatch.setattr(Location, "write", interrupted)
    try:
        run(small_job(), url, client)
    finally:
        restart.join()
    assert_finished(url, small_job(), tmp_path, client)


DAMAGE = {
    "deleted": None,
    "emptied": lambda content: b"",
    "halved": lambda content: content[: len(content) // 2],
    "flipped": lambda content: content[:-1] + bytes([content[-1] ^ 1]),
    "cut after the header": lambda content: content[: 16 + int.from_bytes(content[8:16], "little")],
}


@pytest.mark.parametrize(
    ("part", "damage"),
    [
        *((r"blocks/\d", damage) for damage in DAMAGE),
        ("edf/[c0]", "deleted"),
        ("edf/[c0]", "flipped"),
        ("requests/0", "halved"),
    ],
)
def test_a_damaged_object_is_noticed_and_repaired(s3, url, cli, client, part, damage):
    run(small_job(), url, client)
    whole = opened(url)
    path = next(path for path in s3.files.find(url) if re.search(f"/{part}", path))
    if DAMAGE[damage]:
        s3.files.pipe_file(path, DAMAGE[damage](s3.files.cat_file(path)))
    else:
        s3.files.rm_file(path)
    status = cli("status", url, "--json")
    assert (status.exit_code, json.loads(status.stdout)["state"]) == (1, "damaged")
    run(small_job(), url, client)
    assert_complete(url, whole)


def test_other_objects_are_left_alone(s3, url, client):
    s3.files.pipe_file(f"{url}/notes.txt", b"mine")
    for place in (url, f"{url}/notes.txt"):
        with pytest.raises(InputError, match="left alone"):
            run(small_job(), place, client)
    run(small_job(), url.removesuffix(".zarr"), client)
    assert s3.contents(url) == {"notes.txt": b"mine"}


def test_checking_a_store_takes_about_one_request_for_each_object(s3, url, client, monkeypatch):
    run(small_job(), url, client)
    objects, calls, call = s3.files.find(url), Counter(), type(s3.files)._call_s3

    def counted(self, method, *arguments, **options):
        calls[method] += 1
        return call(self, method, *arguments, **options)

    monkeypatch.setattr(type(s3.files), "_call_s3", counted)
    run(small_job(), url, client)
    assert calls.keys() == {"get_object", "list_objects_v2"}
    calls.clear()
    sure_dist.status(url)
    assert len(objects) / 2 < calls.total() < len(objects) + sum("/blocks/" in path for path in objects) + 16


@pytest.mark.parametrize("command", ["submit", "status", "cancel", "summarize", "report"])
@pytest.mark.parametrize("store", ["s3://no-such-bucket/results.zarr", "s3://no-such-bucket", "s3://", "s3://a b/c"])
def test_a_wrong_bucket_is_refused_and_not_created(s3, cli, command, store):
    result = cli(command, *[QUICKSTART, "--out"] * (command == "submit"), store)
    assert result.exit_code == 2
    assert "bucket" in result.stderr.replace(store, "")
    assert s3.files.ls("") == [BUCKET]


@pytest.mark.parametrize(
    "environment",
    [
        {"AWS_ACCESS_KEY_ID": "dummy-unknown-key"},
        {"AWS_SECRET_ACCESS_KEY": "dummy-wrong-key"},
        {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""},
        {"AWS_ACCESS_KEY_ID": READER_KEY},
    ],
)
def test_wrong_keys_are_refused_and_not_shown(s3, url, processes, environment):
    result = processes.run("submit", QUICKSTART, "--out", url, "--workers", 1, environment=environment)
    assert result.returncode == 2
    assert "Check your credentials" in result.stderr.splitlines()[-1]
    assert "dummy" not in result.stdout + result.stderr
    assert not s3.contents(url)


def test_keys_can_be_mended_without_restarting_python(url, client, monkeypatch):
    whole = run(small_job(), url, client)
    Location(url).filesystem.clear_instance_cache()
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy-wrong-key")
    with pytest.raises(InputError, match="credentials"):
        sure_dist.status(url)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
    assert_same_values(sure_dist.open_store(url), whole)


def test_an_endpoint_that_is_down_is_named_without_secrets(url, processes):
    (port,) = free_ports(1)
    result = processes.run("status", url, environment={"AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}/{SECRET}"})
    assert result.returncode == 1
    assert f"127.0.0.1:{port}" in result.stderr
    assert SECRET not in result.stderr
    assert len(result.stderr.splitlines()) == 1


def test_a_silent_endpoint_is_given_up_after_a_few_tries(url, processes):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        environment = {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{silent.getsockname()[1]}"}
        environment["FSSPEC_S3"] = json.dumps({"config_kwargs": {"read_timeout": 0.5}})
        result = processes.run("submit", QUICKSTART, "--out", url, environment=environment)
        silent.setblocking(False)
        tries = 0
        with pytest.raises(BlockingIOError):  # noqa: PT012
            while True:
                silent.accept()[0].close()
                tries += 1
    assert (result.returncode, tries) == (1, 4)
    assert "Check the network" in result.stderr


def test_the_missing_extra_is_named(url, processes, tmp_path):
    (tmp_path / "s3fs.py").write_text("raise ModuleNotFoundError('No module named s3fs')")
    result = processes.run("status", url, environment={"PYTHONPATH": os.fspath(tmp_path)})
    assert result.returncode == 2
    assert "pip install 'sure-dist[s3]'" in result.stderr
