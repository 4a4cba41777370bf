"""The repository's own docker-compose.yml, as a project with a name, image, ports and folders of its own."""

import json
import os
import shutil
import subprocess
import time
import uuid
from http.client import HTTPConnection

import pytest

import sure_dist
from tests.service.jobs import assert_complete, assert_ended
from tests.service.outside import free_ports, require
from tests.service.processes import Processes, wait_for
from tests.stores import ROOT, opened

pytestmark = pytest.mark.slow

USER = 4321  # Not the image's own user, as on most hosts.
GATED = """
import pathlib
import socket
import time

def simulate(rng, scale):
    while scale > 1 and not pathlib.Path("/study/results/gate").exists():
        pathlib.Path("/study/results/waiting-" + socket.gethostname()).touch()
        time.sleep(0.05)
    return {"value": scale * rng.standard_normal()}
"""


def call(*command, check=True, **options):
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=900, **options)
    assert result.returncode == 0 or not check, result.stdout + result.stderr
    return result


def inspect(container):
    return json.loads(call("docker", "container", "inspect", container).stdout)[0]


def eventually(condition):
    return wait_for(condition, 240, pause=0.5)


class Project:
    def __init__(self, folder):
        self.name = f"sure-dist-test-{uuid.uuid4().hex[:12]}"
        self.results, self.jobs = folder / "results", shutil.copytree(ROOT / "jobs", folder / "jobs")
        self.port, self.dashboard_port = free_ports(2)
        ours = ("AWS_", "COMPOSE_", "SURE_DIST_")
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
        settings = {"IMAGE": self.name, "RESULTS": self.results, "JOBS": self.jobs}
        settings |= {"UID": os.getuid() or USER, "PORT": self.port, "DASHBOARD_PORT": self.dashboard_port}
        self.environment |= {f"SURE_DIST_{name}": str(value) for name, value in settings.items()}
        plugin = call("docker", "compose", "version", check=False).returncode == 0
        require(plugin or shutil.which("docker-compose"), "needs Docker Compose")
        (folder / "empty.env").touch()
        self.command = ["docker", "compose"] if plugin else ["docker-compose"]
        self.command += ["--project-name", self.name, "--env-file", folder / "empty.env"]

    def compose(self, *arguments, **options):
        return call(*self.command, *arguments, cwd=ROOT, env=self.environment, **options)

    def client(self, *arguments):
        return self.compose("run", "--rm", "-T", "client", *arguments)

    def containers(self, *services):
        return self.compose("ps", "--quiet", *services).stdout.split()

    def dashboard(self, path):
        connection = HTTPConnection("127.0.0.1", self.dashboard_port, timeout=60)
        try:
            connection.request("GET", path)
            return connection.getresponse().read().decode()
        except OSError:
            return ""
        finally:
            connection.close()

    def workers(self):
        return json.loads(self.dashboard("/json/counts.json") or "{}").get("workers")

    def wait_until_healthy(self):
        eventually(lambda: self.workers() == 2)
        containers = self.containers("scheduler", "worker")
        assert len(containers) == 3
        eventually(lambda: all(inspect(each)["State"]["Health"]["Status"] == "healthy" for each in containers))


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    require(os.environ.get("BASE_IMAGE"), "needs Docker, and BASE_IMAGE naming a base for the Dockerfile")
    started = Project(tmp_path_factory.mktemp("compose"))
    try:
        started.compose("up", "--detach", "--build", "--scale", "worker=2")
        yield started
    finally:
        started.compose("--profile", "client", "down", "--volumes", "--timeout", "2", check=False)
        call("docker", "image", "rm", started.name, check=False)


@pytest.fixture(autouse=True)
def _healthy(project):
    project.wait_until_healthy()


@pytest.fixture
def begin(project):
    """Detach a job, and return a worker that is in the middle of it and stays so until the file ``gate`` exists."""
    (project.jobs / "gated.py").write_text(GATED)
    (project.jobs / "gated.toml").write_text('study = "gated.py:simulate"\nreplications = 5000\nsweep.scale = [1, 2]\n')
    for path in [project.results / "gate", *project.results.glob("waiting-*")]:
        path.unlink(missing_ok=True)

    def submit(store):
        project.client("submit", "jobs/gated.toml", "--out", f"results/{store}", "--detach")
        # The client leaves its mark too, as it tries the study to find what to send.
        marks = {worker: project.results / f"waiting-{worker[:12]}" for worker in project.containers("worker")}
        return eventually(lambda: next((worker for worker, mark in marks.items() if mark.exists()), None))

    return submit


def assert_as_if_undisturbed(project, store):
    project.client("submit", "jobs/gated.toml", "--out", "results/undisturbed.zarr")
    assert_complete(project.results / store, opened(project.results / "undisturbed.zarr"))


def test_the_cluster_is_unprivileged_and_published_on_loopback(project):
    assert "Bokeh.embed" in project.dashboard("/status")
    published = []
    for container in project.containers("scheduler", "worker"):
        assert call("docker", "exec", container, "id", "-u").stdout.strip() != "0"
        ports = inspect(container)["NetworkSettings"]["Ports"].values()
        published += [binding["HostIp"] for bindings in ports for binding in bindings or ()]
    assert published == ["127.0.0.1"] * 2


def test_only_the_owner_of_the_keys_can_submit_from_the_host(project, tmp_path):
    from distributed import Client, Security

    fetch = "run --rm -T --entrypoint cat client /keys/cluster.pem"
    assert fetch in (ROOT / "docs/clusters.md").read_text()
    keys, address = tmp_path / "cluster.pem", f"tls://127.0.0.1:{project.port}"
    keys.write_text(project.compose(*fetch.split()).stdout)
    mode = call("docker", "exec", *project.containers("scheduler"), "stat", "-c", "%a", "/keys/cluster.pem").stdout
    assert mode == "600\n"

    other = Security.temporary()
    other.tls_ca_file = str(keys)  # It trusts the cluster, so any refusal is the cluster's.
    for place, security in [(address, other), (address.replace("tls:", "tcp:"), Security())]:
        with pytest.raises(OSError, match=r"closed|Timed out"):
            Client(place, security=security, timeout=2, set_as_default=False)
    assert all("404" in project.dashboard(path) for path in ("/proxy/1/a/", "/info/main/logs.html", "/api/v1"))

    settings = {f"DASK_DISTRIBUTED__COMM__TLS__{name}": str(keys) for name in ("CA_FILE", "CLIENT__CERT")}
    with Processes(tmp_path, settings) as host:
        assert_ended(host.run("submit", ROOT / "jobs/quickstart.toml", "--scheduler", address), 0)
    assert opened(tmp_path / "results/quickstart.zarr").edf.count() == 8 * 2000


def test_the_image_serves_other_launchers(project):
    script = "id -u && dask-scheduler --help && dask-worker --help && python -c 'import s3fs'"
    assert call("docker", "run", "--rm", "--network", "none", project.name, "sh", "-c", script).stdout[:5] == "1000\n"


def test_the_documented_command_leaves_results_on_the_host(project):
    assert "docker compose run --rm client submit jobs/quickstart.toml" in (ROOT / "docs/clusters.md").read_text()
    assert "edf" in project.client("submit", "jobs/quickstart.toml").stdout
    store = project.results / "quickstart.zarr"
    assert opened(store).edf.count() == 8 * 2000
    for path in (store, *store.rglob("*")):
        assert path.stat().st_uid == (os.getuid() or USER)
        assert path.stat().st_mode & 0o004
    assert "Receive client connection" in call("docker", "logs", *project.containers("scheduler")).stderr
    for worker in project.containers("worker"):
        assert call("docker", "exec", worker, "find", "/cache", "-name", "*.nbc").stdout


def test_a_job_outlives_a_worker_that_is_cut_off_the_network(project, begin):
    worker, network = begin("cut.zarr"), f"{project.name}_default"
    call("docker", "network", "disconnect", network, worker)
    try:
        (project.results / "gate").touch()
        eventually(lambda: not sure_dist.status(project.results / "cut.zarr").active)
        eventually(lambda: project.workers() == 1 and inspect(worker)["RestartCount"] > 0)
        time.sleep(5)  # The new worker process starts with no network.
    finally:
        call("docker", "network", "connect", network, worker)
    project.wait_until_healthy()
    assert not [name for name in json.loads(project.dashboard("/json/identity.json"))["workers"] if "//127." in name]
    assert_as_if_undisturbed(project, "cut.zarr")


def test_the_cluster_comes_back_after_its_scheduler_is_killed(project, begin):
    begin("killed.zarr")
    (scheduler,) = project.containers("scheduler")
    kill = "import psutil; psutil.Process(1).children()[0].kill()"
    call("docker", "exec", scheduler, "python", "-c", kill, check=False)
    eventually(lambda: sure_dist.status(project.results / "killed.zarr").state == "stalled")
    (project.results / "gate").touch()
    project.wait_until_healthy()
    assert inspect(scheduler)["RestartCount"] == 1
    project.client("submit", "jobs/gated.toml", "--out", "results/killed.zarr")
    assert_as_if_undisturbed(project, "killed.zarr")
