"""The default cluster, from a shell, a script and a notebook."""

import gc
import ipaddress
import os
import pty
import random
import re
import signal
import sys
import threading
import time
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path

import numpy as np
import psutil
import pytest

import sure_dist
from sure_dist.engine.isolation.processes import SERIAL
from sure_dist.engine.isolation.simulator import Simulator
from sure_dist.engine.running import local
from tests.service.jobs import KILL_WORKER, assert_complete, assert_ended, blocks, wait_for_arrays_being_written
from tests.service.jobs import wait_for_more_blocks as progress_in
from tests.service.processes import family, finish, wait_for
from tests.stores import ROOT, opened, run, small_job, stored_replications

SUBMIT_GATED = ("submit", "gated.toml", "--out", "store")
SUBMIT_BUSY = ("submit", "busy.toml", "--out", "store", "--workers", 2)


def test_a_run_listens_on_loopback_alone_stops_at_ctrl_c_and_resumes(processes, gated):
    Path("gate").touch()
    Path("tmp").mkdir()
    submit = processes.command(*SUBMIT_GATED, "--workers", 2, environment={"TMPDIR": str(Path("tmp").absolute())})
    progress_in("store", 3)
    sockets = [socket for member in family(submit) for socket in member.net_connections("inet")]
    assert sum(socket.status == "LISTEN" for socket in sockets) >= 3
    assert all(ipaddress.ip_address(end.ip).is_loopback for s in sockets for end in (s.laddr, s.raddr) if end)

    os.killpg(submit.pid, signal.SIGINT)
    assert_ended(finish(submit, 10), 1, "the same command resumes")
    assert not list(Path("tmp").iterdir())
    status = sure_dist.status("store")
    assert (status.state, int(opened("store")["x"].count())) == ("cancelled", status.done)

    Path("gate").unlink()
    result = processes.run(*SUBMIT_GATED, "--workers", 1)
    assert_ended(result, 0, f"Resuming: {status.done} of 800")
    assert "\x1b" not in result.stderr
    assert_complete("store", gated)
    assert stored_replications("store") == 800


def http_status(port, path):
    """None if the port does not speak HTTP."""
    with closing(HTTPConnection("127.0.0.1", port, timeout=30)) as connection, suppress(OSError, HTTPException):
        connection.request("GET", path)
        return connection.getresponse().status


def test_the_local_cluster_has_nannies_and_memory_limits_and_refuses_a_client_without_its_keys():
    from distributed import Client, Security

    with local.head_start(likely=True) as launcher:
        address, keys, _ = launcher.start(workers=2)
        with Client(address, security=keys, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)
            assert client.submit(abs, -1).result() == 1
            info = client.scheduler_info()
        workers = info["workers"].values()
        assert all(0 < worker["memory_limit"] <= max(2e9, psutil.virtual_memory().total / 2) for worker in workers)

        other = Security.temporary()
        other.tls_ca_file = keys.tls_ca_file  # It trusts the cluster, so any refusal is the cluster's.
        for place, security in [(address, other), (address.replace("tls:", "tcp:"), Security())]:
            with pytest.raises(OSError, match=r"closed|Timed out"):
                Client(place, security=security, timeout=0.5, set_as_default=False)
        assert all(place.startswith("tls://127.0.0.1:") for place in [*info["workers"], *(w["nanny"] for w in workers)])
        for server in (info, *workers):
            for path in ("/", "/status", "/metrics", "/json/identity.json", "/info/main/logs.html", "/api/v1"):
                assert http_status(server["services"]["dashboard"], path) == 404


@pytest.mark.slow
def test_the_dashboard_is_served_on_request(processes):
    Path("gate").touch()
    submit = processes.command(*SUBMIT_GATED, "--workers", 1, "--dashboard")
    port = int(re.fullmatch(r"The dashboard is at http://127.0.0.1:(\d+)/status\n", submit.stderr.readline())[1])
    assert [http_status(port, path) for path in ("/status", "/statics/css/base.css", "/proxy/1/a/")] == [200, 200, 404]
    Path("gate").unlink()
    assert_ended(finish(submit), 0)


@pytest.mark.slow
def test_a_closed_pipe_fails_neither_the_command_nor_a_study_that_prints(processes):
    Path("loud.py").write_text("def f(rng):\n    print('hello', flush=True)\n    return {'x': rng.random()}")
    Path("job.toml").write_text('study = "loud.py:f"\nreplications = 50')
    reader, writer = os.pipe()
    os.close(reader)
    submit = processes.command("submit", "job.toml", "--out", "store", stdout=writer, stderr=writer)
    os.close(writer)
    assert submit.wait() == 0
    assert sure_dist.status("store").state == "complete"


@pytest.mark.slow
def test_a_temporary_folder_too_deep_for_a_socket_will_do(processes):
    folder = Path("deep" * 30).absolute()
    folder.mkdir()
    assert_ended(processes.run(*SUBMIT_GATED, "--workers", 1, environment={"TMPDIR": str(folder)}), 0)


def test_running_out_of_memory_gives_advice(cli, client, monkeypatch):
    monkeypatch.setattr(Simulator, "run", lambda *_: np.empty(2**60, np.uint8))
    result = cli("submit", ROOT / "jobs/quickstart.toml", "--scheduler", client.scheduler.address)
    assert result.exit_code == 1
    assert re.search(r"Out of memory. Unable to allocate .*\nUse fewer --workers", result.stderr)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"cpu.max": "250000 100000\n"}, 3),
        ({"cpu.max": "max 100000\n"}, 64),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64),
    ],
)
def test_a_containers_quota_sets_the_number_of_workers(tmp_path, monkeypatch, files, expected):
    monkeypatch.setattr("dask.system.CPU_COUNT", 64)
    monkeypatch.setattr(local, "_CGROUP", tmp_path)
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert local.cores() == expected


NOTEBOOK_CELL = f"""
import threading, psutil, sure_dist
before = set(threading.enumerate())
results = sure_dist.run({small_job()}, "store", workers=1)
shared = ("Dask-Offload", "zarr_io", "asyncio_")  # Dask and Zarr keep these, idle, for the whole process.
left = [thread.name for thread in set(threading.enumerate()) - before if not thread.name.startswith(shared)]
print(int(results["edf"].count()), left, psutil.Process().children(recursive=True))
"""


@pytest.mark.slow
def test_run_needs_no_main_guard_works_inside_an_event_loop_and_leaves_nothing(processes):
    source = f"import asyncio\nprint('once')\nasync def cell():\n    exec({NOTEBOOK_CELL!r}, {{}})\nasyncio.run(cell())"
    Path("script.py").write_text(source)
    result = finish(processes.start(sys.executable, "script.py"))
    assert_ended(result, 0)
    assert result.stdout == "once\n240 [] []\n"


@pytest.mark.slow
def test_run_in_a_notebook_can_be_interrupted_and_run_again(processes, gated):
    manager = pytest.importorskip("jupyter_client.manager")
    pytest.importorskip("ipykernel")
    kernel, notebook = manager.start_new_kernel(cwd=str(processes.folder))
    try:
        Path("gate").touch()
        notebook.execute("import sure_dist; sure_dist.run('gated.toml', 'gated')", stop_on_error=False)
        progress_in("gated")
        kernel.interrupt_kernel()
        # A kernel that was slow to start has been asked for its details more than once.
        while (reply := notebook.get_shell_msg(timeout=10))["msg_type"] == "kernel_info_reply":
            pass
        assert reply["content"]["ename"] == "KeyboardInterrupt"
        Path("gate").unlink()
        said = []
        for cell in ("sure_dist.run('gated.toml', 'gated');", NOTEBOOK_CELL):
            reply = notebook.execute_interactive(cell, timeout=60, output_hook=said.append)
            assert reply["content"]["status"] == "ok"
    finally:
        notebook.stop_channels()
        kernel.shutdown_kernel(now=True)
    assert "240 [] []" in "".join(message["content"].get("text", "") for message in said)
    assert_complete("gated", gated)


@pytest.mark.slow
def test_a_terminal_gets_a_bar_with_the_time_left(processes):
    ours, theirs = pty.openpty()
    submit = processes.command(
        *SUBMIT_GATED, "--set", "replications=1500", stderr=theirs, environment={"TERM": "xterm"}
    )
    os.close(theirs)
    shown = b""
    with os.fdopen(ours, "rb", buffering=0) as terminal, suppress(OSError):
        while more := terminal.read(4096):
            shown += more
    assert finish(submit).returncode == 0
    assert re.search(r"━.* of 3,000 replications, \d+ s left", shown.decode())
    assert shown.rfind(b"\x1b[?25h") > shown.rfind(b"\x1b[?25l"), "the cursor is left hidden"


@pytest.mark.slow
def test_signals_at_any_moment_end_the_run_cleanly(processes, busy):
    rng = random.Random(1)
    for number in range(8):
        submit = processes.command(*SUBMIT_BUSY)
        wait_for(lambda: "numpy" in str(family(submit)[0].memory_maps()))  # noqa: B023  Python itself has started.
        if number < 7:
            time.sleep(rng.uniform(0, 0.3 * number))
        else:
            wait_for_arrays_being_written("store")
        os.killpg(submit.pid, [signal.SIGINT, signal.SIGTERM][number % 2])
        result = finish(submit, 15)
        assert_ended(result, 1, "Interrupted")
        assert not re.sub(r"(?m)^(Error: Interrupted|Resuming|[0-9,]+ of).*\n", "", result.stderr)
    assert_ended(processes.run(*SUBMIT_BUSY), 0)
    assert_complete("store", busy)


@pytest.mark.slow
def test_with_nowhere_to_keep_kernels_a_run_can_be_stopped_while_compiling_and_still_finishes(processes, busy):
    Path("file").touch()  # Even root cannot make a folder below it.
    nowhere = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(Path("file/home").absolute()))
    submit = processes.command(*SUBMIT_BUSY, environment=nowhere)
    wait_for(lambda: any(Path("store").glob("sure-dist-journal/requests-copy/0*.json")))
    time.sleep(1)
    assert not blocks("store")
    submit.terminate()
    assert_ended(finish(submit, 10), 1, "Interrupted")
    assert_ended(processes.run(*SUBMIT_BUSY[:-1], 1, environment=nowhere), 0)
    assert_complete("store", busy)


def test_a_dry_run_counts_and_writes_nothing(processes, cli):
    result = cli(*SUBMIT_BUSY, "--dry-run", "--set", "n=[5, 6, 7]", "--set", "replications=1000")
    assert result.exit_code == 0
    assert re.match(
        r"cells +6\nreplications +6,000\ntasks +about \d+\nstore size .*MB.*\ntime .* 2 workers", result.stdout
    )
    assert not Path("store").exists()


@pytest.mark.parametrize(
    ("arguments", "cure"),
    [
        (["--workers", 0], "from 1 to"),
        (["--workers", 1, "--scheduler", "tcp://127.0.0.1:1"], "only one of"),
        (["--scheduler", "missing.json"], "neither a scheduler file"),
        (["--scheduler", "busy.toml"], "--scheduler-file"),
        (["--scheduler", ""], "is empty"),
        (["--scheduler", "nonsense://127.0.0.1:1"], "Cannot use the scheduler"),
        (["--dashboard", "--scheduler", "tcp://127.0.0.1:1"], "serves its own"),
        (["--detach"], "pass --scheduler"),
        (["--set", "sigma=-1"], "sigma"),
    ],
)
def test_bad_options_exit_2_and_write_nothing(processes, cli, arguments, cure):
    result = cli(*SUBMIT_GATED, *arguments)
    assert (result.exit_code, cure in result.stderr) == (2, True), result.stderr
    assert not Path("store").exists()


ADOPTING = """
import psutil, sure_dist
from sure_dist.engine.isolation.processes import adopt_orphans
adopt_orphans()  # Like a container's first process, which gets all the orphans and waits for none.
sure_dist.run({"study": "parricide.py:simulate", "replications": 20}, "store", workers=1)
print(psutil.Process().children(recursive=True))
"""
PARRICIDE = f"""
import pathlib, psutil
def simulate(rng):
    if not pathlib.Path("killed").exists():
        pathlib.Path("killed").touch()
        {KILL_WORKER}
    return dict(x=rng.normal())
"""


@pytest.mark.slow
def test_the_children_that_run_a_users_study_are_waited_for_even_if_their_worker_dies(processes):
    Path("parricide.py").write_text(PARRICIDE)
    result = finish(processes.start(sys.executable, "-c", ADOPTING))
    assert_ended(result, 0)
    assert result.stdout == "[]\n"


def test_a_refused_run_leaves_no_process(tmp_path):
    before = set(psutil.Process().children())
    with pytest.raises(sure_dist.InputError):
        sure_dist.run({"replications": -1}, tmp_path / "store")
    assert set(psutil.Process().children()) <= before


def test_a_run_leaves_the_garbage_collector_to_its_caller(tmp_path, client, monkeypatch):
    monkeypatch.setattr("sure_dist.engine.running.driver.load_libraries", lambda: seen.append(gc.get_threshold()[0]))
    seen, usual = [], gc.get_threshold()
    gc.set_threshold(1234)
    try:
        run(small_job(), tmp_path / "store", client)
        assert [*seen, gc.get_threshold()[0]] == [1234, 1234]
    finally:
        gc.set_threshold(*usual)


def test_ctrl_c_waits_for_the_libraries_that_are_being_loaded(tmp_path, client, monkeypatch):
    def load_libraries():
        time.sleep(0.2)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        time.sleep(0.2)
        events.append("loaded")

    events = []
    run(small_job(), tmp_path / "store", client)
    (tmp_path / "store/zarr.json").unlink()  # Only the arrays are left to write, so the driver has to wait.
    monkeypatch.setattr("sure_dist.engine.running.driver.load_libraries", load_libraries)
    monkeypatch.setattr("sure_dist.engine.running.driver.write_arrays", lambda *_: events.append("written"))
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
    try:
        with pytest.raises(KeyboardInterrupt):
            run(small_job(), tmp_path / "store", client)
    finally:
        signal.signal(signal.SIGINT, usual)
    assert events == ["loaded", "written"]


LOADING_SCIPY_LATE = """
from threadpoolctl import threadpool_info
from sure_dist.engine.isolation.simulator import serial_blas
with serial_blas():
    import scipy.linalg
    print({library["num_threads"] for library in threadpool_info()})
"""


@pytest.mark.slow
@pytest.mark.parametrize("serial", [(), ("OPENBLAS_NUM_THREADS",), tuple(SERIAL)])
def test_every_blas_is_serial_in_a_study_however_the_worker_was_started(processes, serial):
    environment = {name: "1" if name in serial else "2" for name in SERIAL}
    result = finish(processes.start(sys.executable, "-c", LOADING_SCIPY_LATE, environment=environment))
    assert result.stdout == "{1}\n"
