"""What the commands write: UTF-8 when it is redirected, and never a terminal escape from users' text."""

import io
import sys

import click

from sure_dist.analysis.wording import without_escapes


def set_up_streams() -> None:
    """Write the same bytes to a file or a pipe on every system. A terminal keeps its own encoding."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            if not stream.isatty():
                stream.reconfigure(encoding="utf-8", newline="\n")
            stream.reconfigure(errors="backslashreplace")


def echo(message: object, err: bool = False) -> None:
    """For all that may quote a store, a job, a data file or users' code. Tables spell out such text themselves."""
    click.echo(without_escapes(str(message)), err=err)
