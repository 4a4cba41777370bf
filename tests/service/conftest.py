import signal
import threading

import pytest

from tests.service.jobs import write_jobs
from tests.service.processes import Processes, kill
from tests.stores import opened, run


@pytest.fixture
def processes(tmp_path, monkeypatch):
    """They and the test work in one folder, which holds the job files."""
    monkeypatch.chdir(tmp_path)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # If it were ignored here, children would ignore it too.
    write_jobs(tmp_path)
    with Processes(tmp_path) as started:
        watchdog = threading.Timer(150, lambda: kill(*started.started))  # A hang becomes a failure.
        watchdog.start()
        yield started
        watchdog.cancel()


def undisturbed(name, client, folder):
    write_jobs(folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        run(f"{name}.toml", "store", client)
    return opened(folder / "store")


@pytest.fixture(scope="session")
def busy(client, tmp_path_factory):
    return undisturbed("busy", client, tmp_path_factory.mktemp("busy"))


@pytest.fixture(scope="session")
def gated(client, tmp_path_factory):
    return undisturbed("gated", client, tmp_path_factory.mktemp("gated"))
