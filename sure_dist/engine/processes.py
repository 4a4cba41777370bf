"""Child processes that never outlive their parent.

They are started with ``python -m``, not multiprocessing, which would run the user's script again in each of them.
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
from collections.abc import Collection
from contextlib import suppress
from typing import BinaryIO

import psutil

SERIAL = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"], "1")
"""In this environment, a library for linear algebra starts with one thread."""
_SET_PARENT_DEATH_SIGNAL, _SET_CHILD_SUBREAPER = 1, 36  # From <linux/prctl.h>.


def spawn(module: str) -> "subprocess.Popen[bytes]":
    """Run ``module`` with our import path, in a session of its own so that Ctrl-C reaches only us.

    On Linux the child ends with the calling thread.
    """
    path = os.pathsep.join(folder for folder in sys.path if folder and not _is_script_folder(folder))
    return subprocess.Popen(
        [sys.executable, "-P", "-m", module, str(os.getpid())],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | SERIAL | {"PYTHONPATH": path, "PYTHONHASHSEED": "0"},
        start_new_session=True,
    )


def kill_family(*process_ids: int) -> None:
    """Kill these processes and whatever they started."""
    for process_id in process_ids:
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(process_id)
            for member in [*process.children(recursive=True), process]:
                with suppress(psutil.NoSuchProcess):
                    member.kill()


def end(process: "subprocess.Popen[bytes]") -> None:
    """Kill ``process`` and whatever it started, wait for it and close its pipes."""
    if process.poll() is None:
        kill_family(process.pid)
    process.wait()
    for pipe in (process.stdin, process.stdout):
        with suppress(OSError):
            assert pipe is not None
            pipe.close()


def adopt_orphans() -> None:
    """On Linux, inherit the descendants whose parents die. A container may have no init to wait for them."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))


def reap_orphans(but: Collection[int]) -> None:
    """Wait for the adopted children that have ended. ``but`` are the ids of our own."""
    if sys.platform == "linux":
        with suppress(ChildProcessError):
            while (dead := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)) and dead.si_pid not in but:
                os.waitpid(dead.si_pid, 0)


def end_descendants() -> None:
    """Kill them all, and wait for them. Each round of deaths may leave us more orphans."""
    while children := psutil.Process().children():
        kill_family(*(child.pid for child in children))
        psutil.wait_procs(children)


def become_child() -> tuple[BinaryIO, BinaryIO]:
    """In a spawned process: follow the parent into death, and return the pipes from it and to it.

    Other code then reads nothing from standard input, and what it prints goes to standard error.
    """
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    collect_seldom(50_000)  # A study's garbage may hold large arrays.
    follow_parent(int(sys.argv[1]))
    return requests, replies


def follow_parent(parent_id: int) -> None:
    """Die when the parent does. Linux sees to that itself; elsewhere a thread does, when it gets the GIL."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, ctypes.c_ulong(signal.SIGKILL))
        if os.getppid() == parent_id:  # If not, it may have died already.
            return
    threading.Thread(target=_follow, args=[parent_id], daemon=True).start()


def collect_seldom(new_objects: int = 500_000) -> None:
    """Only for a process of our own. At its usual pace, the garbage collector takes a fifth of the time of imports.

    By default, so many ``new_objects`` come between collections that all the libraries are loaded without one.
    """
    gc.set_threshold(new_objects)
    atexit.register(gc.freeze)  # Spares the last collections, which visit every object of every library.


def _follow(parent_id: int) -> None:
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(parent_id)
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.25)
    kill_family(os.getpid())


def _is_script_folder(folder: str) -> bool:
    """A remote worker would not see the modules beside the user's script, so a local one does not either."""
    return folder == sys.path[0] and not os.path.isdir(os.path.join(folder, "sure_dist"))  # noqa: PTH112, PTH118
