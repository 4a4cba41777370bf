"""A real S3 server (SeaweedFS) on loopback, and an environment in which no client can find any other."""

import json
import os
from contextlib import suppress

from tests.service.outside import free_ports
from tests.service.processes import kill, wait_for

BUCKET = "studies"
KEY, SECRET = "dummy-access-key", "dummy-secret-key"
READER_KEY = "dummy-reader-key"

_PORTS = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]


def confine_clients(endpoint):
    """This is never undone, so that not even a thread that outlives its test falls back on Amazon's addresses."""
    import fsspec

    for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
        del os.environ[name]
    os.environ.update(
        dict.fromkeys(
            ["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG", "FSSPEC_CONFIG_DIR"], os.devnull
        ),
        AWS_ENDPOINT_URL=endpoint,
        AWS_EC2_METADATA_DISABLED="true",
        AWS_ACCESS_KEY_ID=KEY,
        AWS_SECRET_ACCESS_KEY=SECRET,
        AWS_DEFAULT_REGION="us-east-1",
    )
    fsspec.config.conf.clear()


class Seaweed:
    """``KEY`` may do anything, and the server creates any bucket that it writes to. ``READER_KEY`` may only read."""

    def __init__(self, processes):
        import s3fs

        self.processes, self.ports = processes, dict(zip(_PORTS, free_ports(len(_PORTS)), strict=True))
        self.endpoint = f"http://127.0.0.1:{self.ports['s3.port']}"
        confine_clients(self.endpoint)
        options = {"use_listings_cache": False, "config_kwargs": {"retries": {"total_max_attempts": 1}}}
        self.files = s3fs.S3FileSystem(endpoint_url=self.endpoint, key=KEY, secret=SECRET, **options)
        identities = [
            {"name": key, "credentials": [{"accessKey": key, "secretKey": SECRET}], "actions": actions}
            for key, actions in {KEY: ["Admin"], READER_KEY: ["Read", "List"]}.items()
        ]
        (processes.folder / "s3.json").write_text(json.dumps({"identities": identities}))

    def start(self):
        """Also after ``kill``, with the same ports and data."""
        options = self.ports | {
            "dir": ".",
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "master.telemetry": "false",
            "master.electionTimeout": "1s",
            "master.volumeSizeLimitMB": 1000,
            "volume.max": 100,
            "volume.minFreeSpace": "100MiB",
            "filer.localSocket": "filer.sock",
            "s3": "true",
            "s3.config": "s3.json",
            "s3.ip.bind": "127.0.0.1",
            "s3.localSocket": "s3.sock",
            "s3.port.iceberg": 0,
        }
        arguments = [f"-{name}={value}" for name, value in options.items()]
        with (self.processes.folder / "weed.log").open("a") as log:
            self.process = self.processes.start("weed", "-logdir=.", "server", *arguments, stdout=log, stderr=log)
        wait_for(self._works, 120)

    def kill(self):
        kill(self.process)

    def contents(self, url):
        """Every object below ``url``, by its name there."""
        folder = url.removeprefix("s3://") + "/"
        paths = [path for path in self.files.find(url) if path.startswith(folder) and not path.endswith("/")]
        return {path.removeprefix(folder): self.files.cat_file(path) for path in paths}

    def _works(self):
        assert self.process.poll() is None, (self.processes.folder / "weed.log").read_text()
        with suppress(Exception):
            self.files.makedirs(BUCKET, exist_ok=True)
            self.files.pipe_file(f"{BUCKET}/ready", b"ready")
            return True
        return False
