"""What tests of programs outside Python share."""

import os
import socket
from contextlib import ExitStack

import pytest


def require(present, reason):
    """Skip without a service, except in CI, which must have them all."""
    if not present:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{reason}; .ci/with-services provides it")


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]
