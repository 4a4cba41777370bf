"""``sure-dist init``."""

from pathlib import Path

import click

from sure_dist.errors import InputError
from sure_dist.inputs.names import choose

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the repository's jobs/ inside the package.
_EXAMPLES = _PACKAGE / "examples" if (_PACKAGE / "examples").is_dir() else _PACKAGE.parent / "jobs"


@click.command()
@click.argument("name", required=False)
def init(name: str | None) -> None:
    """Write an example job here, or list the examples.

    Writes NAME.toml and any file that it needs, and overwrites nothing. With no NAME, lists the names.
    """
    jobs = {path.stem: path for path in sorted(_EXAMPLES.glob("*.toml"))}
    if name is None:
        listing = click.HelpFormatter(max_width=120)
        listing.write_dl([(stem, _question(path)) for stem, path in jobs.items()])
        click.echo(listing.getvalue(), nl=False)
        return
    name = choose(name.removesuffix(".toml"), jobs, "example")
    contents = {Path(path.name): path.read_bytes() for path in sorted(_EXAMPLES.glob(f"{name}.*"))}
    try:
        for path, content in contents.items():
            if path.exists() and path.read_bytes() != content:
                raise InputError(f"{path} already exists, and is left alone. Rename it, or use another folder.")
        for path, content in contents.items():
            path.write_bytes(content)
    except OSError as error:
        raise InputError(f"Cannot write {error.filename}: {error.strerror}. Use another folder.") from None
    click.echo(f"Wrote {' and '.join(map(str, contents))}. Run it with: sure-dist submit {name}.toml")


def _question(job: Path) -> str:
    """The comment on its first line."""
    return job.read_text(encoding="utf-8").partition("\n")[0].lstrip("# ")
