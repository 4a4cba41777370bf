"""Child processes that leave nothing running behind them, whoever dies first.

They are started with ``python -m``, not multiprocessing, which would run the user's script again in each of them.
Run as a program, this module is the supervisor that stands between a parent and such a child.
"""

import atexit
import ctypes
import gc
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import BinaryIO

import psutil

from sure_dist.engine.interrupts import DiscardingStream

SERIAL = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"], "1")
"""In this environment, a library for linear algebra starts with one thread."""
SIGNALLED = 128
"""As in a shell, the exit status of a child that a signal has killed is this plus the signal's number."""

_SET_CHILD_SUBREAPER = 36  # From <linux/prctl.h>.
_GRACE_SECONDS = 1


def spawn(module: str, *arguments: str) -> "subprocess.Popen[bytes]":
    """Run ``module`` with our import path, in a session of its own so that Ctrl-C reaches only us.

    Its output ends when it has died, and so has every process that it started.
    """
    path = os.pathsep.join(folder for folder in sys.path if folder and not _is_script_folder(folder))
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, str(os.getpid()), module, *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | SERIAL | {"PYTHONPATH": path, "PYTHONHASHSEED": "0"},
        start_new_session=True,
    )


def end(process: "subprocess.Popen[bytes]") -> None:
    """End what ``spawn`` has started, wait for it and close its pipes."""
    if sys.platform == "win32" and process.poll() is None:  # There, a process that is terminated cannot clean up.
        _end_descendants(process.pid)
    process.terminate()
    process.wait()
    _signal_group(process.pid, "SIGKILL")  # In case the supervisor itself was killed.
    for pipe in (process.stdin, process.stdout):
        with suppress(OSError):
            assert pipe is not None
            pipe.close()


def become_child() -> tuple[BinaryIO, BinaryIO]:
    """In a spawned process: return the pipes from the parent and to it.

    Other code then reads nothing from standard input, and what it prints goes to standard error.
    """
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr = DiscardingStream(sys.stderr)
    collect_seldom(50_000)  # A study's garbage may hold large arrays.
    return requests, replies


def collect_seldom(new_objects: int = 500_000) -> None:
    """Only for a process of our own. At its usual pace, the garbage collector takes a fifth of the time of imports.

    By default, so many ``new_objects`` come between collections that all the libraries are loaded without one.
    """
    gc.set_threshold(new_objects)
    atexit.register(gc.freeze)  # Spares the last collections, which visit every object of every library.


def adopt_orphans() -> None:
    """On Linux, inherit the descendants whose parents die. A container may have no init to wait for them."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))


def _supervise(parent_id: int, command: list[str]) -> None:
    """The child cannot do this for itself: it may crash, or never give up the GIL."""
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: threading.Thread(target=stop.set).start())
    adopt_orphans()
    # multiprocessing warns of the semaphores that it removes for a process that was killed.
    python = [sys.executable, "-P", "-W", "ignore:resource_tracker"]
    child = subprocess.Popen([*python, "-m", *command], stdin=sys.stdin, stdout=sys.stdout)

    def wait_for_child() -> None:
        while sys.platform == "linux" and (dead := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT)):
            if dead.si_pid == child.pid:
                break
            os.waitpid(dead.si_pid, 0)
        child.wait()
        stop.set()

    waiter = threading.Thread(target=wait_for_child)
    waiter.start()
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(parent_id)
        while not stop.wait(0.1) and parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            pass
    for process in psutil.Process().children(recursive=True):  # All at once, so that none has time to complain.
        with suppress(psutil.NoSuchProcess):
            process.kill() if process.pid == child.pid else process.terminate()
    waiter.join()
    _signal_group(os.getpid(), "SIGTERM")  # Off Linux, orphans are not our descendants.
    _end_descendants(os.getpid())
    os._exit(child.returncode if child.returncode >= 0 else SIGNALLED - child.returncode)


def _end_descendants(process_id: int) -> None:
    """Each round of deaths may leave us more orphans. Resource trackers ignore SIGTERM, tidy up and then exit."""
    deadline = time.monotonic() + _GRACE_SECONDS
    with suppress(psutil.NoSuchProcess):
        while descendants := psutil.Process(process_id).children(recursive=True):
            for process in descendants:
                with suppress(psutil.NoSuchProcess):
                    process.terminate() if time.monotonic() < deadline else process.kill()
            psutil.wait_procs(descendants, timeout=0.02)


def _signal_group(leader: int, name: str) -> None:
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(leader, getattr(signal, name))


def _is_script_folder(folder: str) -> bool:
    """A remote worker would not see the modules beside the user's script, so a local one does not either."""
    return folder == sys.path[0] and not os.path.isdir(os.path.join(folder, "sure_dist"))  # noqa: PTH112, PTH118


if __name__ == "__main__":
    _supervise(int(sys.argv[1]), sys.argv[2:])
