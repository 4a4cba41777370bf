"""Real schedulers, workers and commands on loopback, which are ended by their process ids."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def wait_for(condition, seconds=60, pause=0.02):
    """The first true value of ``condition()``."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not so after {seconds} s"
        time.sleep(pause)
    return value


def family(process):
    """``process`` and its descendants, as psutil's processes."""
    with suppress(psutil.NoSuchProcess):
        if process.poll() is None:
            parent = psutil.Process(process.pid)
            return [parent, *parent.children(recursive=True)]
    return []


def local_workers(process_id):
    """Of the local cluster that a process has started: the children of its fork server."""
    found = []
    for member in psutil.Process(process_id).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if all("forkserver import" in " ".join(each.cmdline()) for each in (member, member.parent())):
                found.append(member)
    return found


def kill(*processes):
    """SIGKILL to ``processes`` and all that they started."""
    for member in [member for process in processes for member in family(process)]:
        with suppress(psutil.NoSuchProcess):
            member.kill()
    for process in processes:
        process.wait()


def finish(process, seconds=120):
    """The result of a command. Its descendants share its pipes, so this returns only once they have all ended too."""
    stdout, stderr = process.communicate(timeout=seconds)
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


class Processes:
    """A context manager. Processes run in ``folder``, with ``environment`` added to ours. Dask's logs go there too."""

    def __init__(self, folder, environment=None):
        self.folder, self.environment, self.started = Path(folder), environment or {}, []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        kill(*self.started)
        for process in self.started:
            for pipe in filter(None, (process.stdout, process.stderr)):
                pipe.close()

    def start(self, *command, environment=None, **options):
        """``options`` go to ``subprocess.Popen``. Output is captured as text, unless they say otherwise."""
        variables = {name: value for name, value in os.environ.items() if not name.startswith("DASK_")}
        variables |= {"DASK_TEMPORARY_DIRECTORY": str(self.folder)} | self.environment | (environment or {})
        usual = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        usual |= {"cwd": self.folder, "env": variables, "start_new_session": True}
        self.started.append(subprocess.Popen(list(map(str, command)), **usual | options))
        return self.started[-1]

    def command(self, *arguments, **options):
        """Start ``sure-dist``."""
        return self.start(sys.executable, "-m", "sure_dist", *arguments, **options)

    def run(self, *arguments, **options):
        """Run ``sure-dist`` to its end."""
        return finish(self.command(*arguments, **options))

    def scheduler(self, *arguments, **options):
        """A scheduler that is ready. It has the attributes ``address`` and ``file``."""
        file = self.folder / f"scheduler-{len(self.started)}.json"
        process = self._dask("scheduler", "--port", 0, "--scheduler-file", file, *arguments, **options)
        wait_for(lambda: file.exists() and file.read_text().endswith("}"))
        process.address, process.file = json.loads(file.read_text())["address"], file
        return process

    def worker(self, address, *arguments, **options):
        """A worker with one thread and no nanny, which may not have joined yet. ``prefix`` goes before the command."""
        return self._dask("worker", address, "--nthreads", 1, "--no-nanny", "--memory-limit", 0, *arguments, **options)

    def cluster(self, workers=2, **options):
        """A scheduler, with the attribute ``workers``, all of which have joined. ``options`` are the scheduler's."""
        scheduler = self.scheduler(**options)
        scheduler.workers = [self.worker(scheduler.address) for _ in range(workers)]
        self.joined(*scheduler.workers)
        return scheduler

    def joined(self, *workers):
        wait_for(lambda: all("Registered to" in worker.log.read_text() for worker in workers))

    def _dask(self, role, *arguments, prefix=(), **options):
        path = self.folder / f"{role}-{len(self.started)}.log"
        command = [*prefix, sys.executable, "-m", f"distributed.cli.dask_{role}", *arguments, *LOOPBACK]
        with path.open("w") as log:
            process = self.start(*command, stdout=log, stderr=log, **options)
        process.log = path
        return process


def with_own_disk(folder, size):
    """What to put before a command for it to see a new, empty disk at ``folder``. Skips the test if that is barred."""
    script = f'mount -t tmpfs -o size={size} none "$0" && exec "$@"'
    prefix = ["unshare", "--mount", "sh", "-c", script, str(folder)]
    if not shutil.which("unshare") or subprocess.run([*prefix, "true"], capture_output=True).returncode:
        pytest.skip("needs the right to mount a disk")
    return prefix
