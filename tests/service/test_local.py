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
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

import sure_dist
from sure_dist.engine.processes import SERIAL
from tests.service.jobs import assert_complete, assert_ended, blocks, wait_for_arrays_being_written
from tests.service.jobs import wait_for_more_blocks as progress_in
from tests.service.processes import family, finish, wait_for
from tests.stores import opened, run, small_job, stored_replications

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
    wait_for(Path("store/zarr.json").exists)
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
from sure_dist.engine.processes import adopt_orphans
adopt_orphans()  # Like a container's first process, which gets all the orphans and waits for none.
sure_dist.run({"study": "parricide.py:simulate", "replications": 20}, "store", workers=1)
print(psutil.Process().children(recursive=True))
"""
PARRICIDE = """
import os, pathlib, signal
def simulate(rng):
    if not pathlib.Path("killed").exists():
        pathlib.Path("killed").touch()
        os.kill(os.getppid(), signal.SIGKILL)
    return {"x": rng.normal()}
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
    monkeypatch.setattr("sure_dist.engine.driver.load_libraries", lambda: seen.append(gc.get_threshold()[0]))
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
    monkeypatch.setattr("sure_dist.engine.driver.load_libraries", load_libraries)
    monkeypatch.setattr("sure_dist.engine.driver.write_arrays", lambda *_: events.append("written"))
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
    try:
        with pytest.raises(KeyboardInterrupt):
            run(small_job(), tmp_path / "store", client)
    finally:
        signal.signal(signal.SIGINT, usual)
    assert events == ["loaded", "written"]


LOADING_SCIPY_LATE = """
from threadpoolctl import threadpool_info
from sure_dist.engine.simulator import serial_blas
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
