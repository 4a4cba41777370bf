"""Disks and servers that misbehave: outages, old listings, files that are held open, and each cloud's own errors."""

import errno
import signal
import threading
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from fsspec.implementations.local import LocalFileSystem
from fsspec.implementations.memory import MemoryFileSystem

import sure_dist
from sure_dist.errors import InputError
from sure_dist.store import arrays, blocks, lease, location, runs
from sure_dist.store.journal import Journal
from sure_dist.store.location import Location, StorageError
from tests.service.processes import wait_for
from tests.stores import assert_same_values, block_files, made_up_store, opened, run, small_job


def ones(_, count):
    return {"x": np.ones(count)}


@pytest.fixture
def url():
    return f"memory://bucket/{uuid.uuid4().hex}.zarr"


@pytest.fixture
def server(monkeypatch):
    """Writes to memory:// fail while ``refuses(path)``, and are counted in ``tries``."""
    server, pipe = SimpleNamespace(refuses=lambda path: False, tries=Counter()), MemoryFileSystem.pipe_file

    def write(self, path, content):
        server.tries[path] += 1
        if server.refuses(path):
            raise ConnectionError("no answer")
        pipe(self, path, content)

    monkeypatch.setattr(location, "_replace_on_server", write)
    monkeypatch.setattr(location, "_OUTAGE_PAUSE", 0.01)
    monkeypatch.setattr(lease, "BEAT_SECONDS", 0.02)
    return server


def test_only_the_file_that_failed_is_written_again(url, server):
    journal, told = made_up_store(url, [5], ones), []
    server.refuses = lambda path: path.endswith("/x/0.0") and server.tries[path] < 4
    with journal.location.waiting_out_outages(told.append):
        arrays.write_arrays(journal)
    assert [(path[-5:], count) for path, count in server.tries.items() if count > 1] == [("x/0.0", 4)]
    assert ["Trying again" in text for text in told] == [True, True, True, False]
    assert sure_dist.status(url).state == "complete"


def test_each_outage_has_its_own_ten_minutes_however_many_files_wait(url, server, monkeypatch):
    clock, place = SimpleNamespace(now=1.0), Location(url)
    monkeypatch.setattr(location, "time", SimpleNamespace(monotonic=lambda: clock.now))

    def wait(trouble):
        clock.now += 60 * bool(trouble)

    def write_all():
        with place.waiting_out_outages(wait):
            for back in (500, 1000):
                server.refuses = lambda path, back=back: clock.now < back
                place.write("early", b"")
            clock.now, server.refuses = 5000, lambda path: True
            place.each(place.write, map(str, range(100)))

    with pytest.raises(StorageError, match=r"no answer.*submit again"):
        write_all()
    assert 5600 <= clock.now <= 5600 + 8 * 60


def test_a_run_that_waits_for_its_store_is_stalled_and_can_be_cancelled(url, server, client):
    expected = run(small_job(5), url, client)
    server.refuses = lambda path: "/edf/" in path
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(run, small_job(6), url, client)
        try:
            wait_for(lambda: (now := sure_dist.status(url)).state == "stalled" and "no answer" in now.message)
        finally:
            sure_dist.cancel(url)
        assert "cancelled" in str(running.exception())
    assert_same_values(opened(url), expected)


def test_ctrl_c_does_not_wait_for_the_end_of_an_outage(url, server):
    place, once = Location(url), threading.Lock()
    server.refuses = lambda path: True

    def interrupt(_):
        if server.tries.total() > 10 and once.acquire(blocking=False):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    with pytest.raises(KeyboardInterrupt), place.waiting_out_outages(interrupt):
        place.each(place.write, ["a", "b"])
    assert server.tries.total() < 1000


def test_a_day_long_run_writes_its_record_seldom_and_yet_is_alive_and_prompt(url, monkeypatch):
    clock, place, writes = SimpleNamespace(now=0.0), Location(url), []
    heartbeat = lease.Heartbeat(runs.Run("000001-" + "0" * 32), place)
    monkeypatch.setattr(lease, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(
        runs.Run, "save", lambda _, __, state, ___, interval: writes.append((clock.now, state, interval))
    )
    monkeypatch.setattr(runs.Run, "reason_to_stop", lambda *_: "cancelled" if clock.now >= 86_400 else None)

    def wait(seconds):
        clock.now += seconds
        heartbeat.news = ("stalled" if 50_003 <= clock.now < 50_100 else "running"), ""

    heartbeat._ended = SimpleNamespace(wait=wait, is_set=lambda: heartbeat._reason)
    heartbeat.run()
    times, states, intervals = zip(*writes, strict=True)
    assert len(writes) < 3000
    assert (np.diff(times) <= np.add(intervals[:-1], runs.BEAT_SECONDS)).all()
    assert times[states.index("stalled")] <= 50_008
    assert times[-1] <= 86_402


@pytest.mark.parametrize(("silent", "alive"), [(45, True), (55, False)])
def test_a_run_is_gone_only_once_its_next_write_is_overdue(url, monkeypatch, silent, alive):
    place, now = Location(url), time.time()
    runs.Run("000001-" + "0" * 32).save(place, interval=30)
    monkeypatch.setattr(runs, "time", SimpleNamespace(time=lambda: now + silent))
    assert runs.last_run(place).alive == alive


def test_following_a_long_run_lists_only_its_latest_blocks(tmp_path, monkeypatch):
    journal, now = made_up_store(tmp_path, [1], ones), time.time()
    request, listed, names = journal.grid.latest, [], Location.names

    def add_block(replication, age):
        monkeypatch.setattr(blocks, "time", SimpleNamespace(time=lambda: now - age))
        builder = blocks.BlockBuilder(request.identity)
        builder.add(blocks.Segment({"k": 0}, replication, replication + 1, ["x"]), {"x": 1.0})
        path, parts = builder.finish()
        journal.location.write(path, *parts, durable=False)

    for replication in range(1, 200):
        add_block(replication, 50 * replication)
    assert max(Counter(path.parent for path in block_files(tmp_path)).values()) <= 3
    record = runs.start_run(journal.location)
    watcher = Journal(Location(tmp_path))
    add_block(200, 0)
    add_block(201, 5000)  # It was held up on its way.
    monkeypatch.setattr(Location, "names", lambda self, folder: listed.append(folder) or names(self, folder))
    watcher.refresh(recent=True)
    assert watcher.missing(0, 202) == [(201, 202)]
    assert sum(folder.startswith(f"{blocks.FOLDER}/") for folder in listed) <= 4
    record.save(journal.location, "finished")
    watcher.refresh(recent=True)
    assert watcher.missing(0, 202) == []


def freeze_listings(monkeypatch, store, *folders):
    """As NFS may: what is in these folders of the journal is listed as it is now, but files open by name."""
    ls = LocalFileSystem.ls
    paths = [path for folder in folders for path in Path(store, "sure-dist-journal").glob(folder)]
    frozen = {path.as_posix(): [inner.as_posix() for inner in path.iterdir()] for path in paths if path.is_dir()}
    monkeypatch.setattr(
        LocalFileSystem, "ls", lambda self, path, **options: frozen.get(path) or ls(self, path, **options)
    )


def test_a_stale_listing_is_not_damage_to_the_run_or_to_a_reader(tmp_path, client, monkeypatch):
    run(small_job(5), tmp_path, client)
    with monkeypatch.context() as patch:
        freeze_listings(patch, tmp_path, "blocks", "blocks/*")
        run(small_job(6), tmp_path, client)
    freeze_listings(monkeypatch, tmp_path, "blocks", "blocks/*", "requests*")
    with monkeypatch.context() as patch:  # Another machine, which sees the truth.
        patch.setattr(LocalFileSystem, "ls", lambda self, path, **_: list(map(str, Path(path).glob("*"))))
        expected = run(small_job(7), tmp_path, client)
    assert not expected["edf"].isnull().any()
    assert sure_dist.status(tmp_path).state == "complete"
    assert_same_values(sure_dist.open_store(tmp_path), expected)


def test_a_listing_that_still_names_a_removed_block_is_not_damage(tmp_path, monkeypatch):
    arrays.write_arrays(made_up_store(tmp_path, [3], ones))
    (removed := block_files(tmp_path)[0].with_name("0" * 32)).touch()
    assert sure_dist.status(tmp_path).state == "damaged"
    freeze_listings(monkeypatch, tmp_path, "blocks/*")
    removed.unlink()
    assert sure_dist.status(tmp_path).state == "complete"


@pytest.mark.parametrize(("windows", "held", "works"), [(True, 3, True), (True, 10**9, False), (False, 1, False)])
def test_on_windows_a_rename_waits_for_a_reader_to_let_go(tmp_path, monkeypatch, windows, held, works):
    place, tries, replace = Location(tmp_path), iter(range(10**9)), Path.replace
    place.write("record", b"old")

    def held_open(path, target):
        if next(tries) < held:
            raise PermissionError(errno.EACCES, "Access is denied")
        replace(path, target)

    monkeypatch.setattr(location, "WINDOWS", windows)
    monkeypatch.setattr(location, "_BUSY_SECONDS", 60 if works else 0.1)
    monkeypatch.setattr(Path, "replace", held_open)
    if works:
        place.write("record", b"new")
    else:
        with pytest.raises(StorageError, match="Access is denied"):
            place.write("record", b"new")
    assert (place.read("record"), place.names("")) == (b"new" if works else b"old", ["record"])


@pytest.mark.parametrize("field", ["code", "status_code"], ids=["gcsfs", "adlfs"])
def test_a_range_past_the_end_of_a_file_is_a_short_block_and_other_errors_are_not(url, monkeypatch, field):
    journal, cat, status = made_up_store(url, [3], ones), MemoryFileSystem.cat_file, 416
    (header,) = journal.headers.values()
    journal.location.write(header.path, journal.location.read(header.path, 0, header.offset))

    def strict(self, path, start=None, end=None):
        if start and start >= self.size(path):
            raise type("HttpError", (Exception,), {field: status})("The range is not satisfiable")
        return cat(self, path, start, end)

    monkeypatch.setattr(MemoryFileSystem, "cat_file", strict)
    assert sure_dist.status(url).damaged == [header.path]
    status = 503
    with pytest.raises(StorageError):
        sure_dist.status(url)


def test_a_folder_that_a_file_browser_has_only_looked_at_is_empty(tmp_path):
    (tmp_path / ".DS_Store").write_bytes(b"\0")
    arrays.write_arrays(made_up_store(tmp_path, [3], ones))
    assert sure_dist.status(tmp_path).state == "complete"


@pytest.mark.parametrize("path", ["a//x.zarr", "a/../x.zarr", "./x.zarr"])
def test_a_url_whose_path_servers_read_differently_is_refused(path):
    with pytest.raises(InputError, match="Leave it out"):
        Location(f"memory://bucket/{path}")
