"""The ``sure-dist`` command. Each subcommand imports what it needs when it runs, so that ``--help`` is instant."""

import sys
from importlib import import_module
from typing import Any

import click

from sure_dist import __version__
from sure_dist.cli.output import echo, set_up_streams
from sure_dist.errors import InputError, SureDistError

# The module of each command, in the order that --help lists them.
_COMMANDS = {
    "init": "examples",
    "list": "catalogue",
    "submit": "submit",
    "status": "status",
    "cancel": "status",
    "summarize": "summarize",
    "report": "report",
    "replay": "replay",
    "estimate": "estimate",
    "check": "check",
}
_MEMORY_ADVICE = (
    "Use fewer --workers, smaller sizes or a machine with more memory. A job keeps what it has finished, and resumes."
)


class _Commands(click.Group):
    def main(self, *args: Any, **kwargs: Any) -> Any:
        set_up_streams()
        return super().main(*args, **kwargs)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        members = vars(import_module(f"{__name__}.{_COMMANDS[cmd_name]}")).values()
        return next(member for member in members if isinstance(member, click.Command) and member.name == cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Wrap each command's first sentence, which click would cut off at the end of the line."""
        commands = filter(None, (self.get_command(ctx, name) for name in _COMMANDS))
        with formatter.section("Commands"):
            formatter.write_dl([(str(command.name), command.get_short_help_str(sys.maxsize)) for command in commands])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except SureDistError as error:
            echo(f"Error: {error}", err=True)
            ctx.exit(2 if isinstance(error, InputError) else 1)
        except MemoryError as error:
            click.echo(f"Error: Out of memory. {error}".strip() + f"\n{_MEMORY_ADVICE}", err=True)
            ctx.exit(1)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(__version__, prog_name="sure-dist")
def main() -> None:
    """Monte Carlo studies of SURE-tuned estimators, on a laptop or a Dask cluster.

    A JOB is a TOML file that describes a sweep. Its results go to a STORE, a Zarr folder or URL. To start:

    \b
      sure-dist init quickstart
      sure-dist submit quickstart.toml
      sure-dist report results/quickstart.zarr
    """
