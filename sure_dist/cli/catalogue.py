"""``sure-dist list``."""

import inspect
from collections.abc import Mapping
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from sure_dist.studies.parameters import Parameter


@click.command("list")
def list_all() -> None:
    """List the studies and families, with their parameters and defaults."""
    from sure_dist.engine.jobs.settings import SETTINGS
    from sure_dist.families.catalogue import FAMILIES, family_class
    from sure_dist.inputs.files import Files
    from sure_dist.studies.catalogue import STUDIES, load_study

    out = click.HelpFormatter(max_width=120)
    with out.section("Job settings"):
        out.write_dl(_described(SETTINGS))
    for name in STUDIES:
        study = load_study(name, Files())
        with out.section(f"Study {name}"):
            out.write_text(study.description)
            out.write_paragraph()
            out.write_dl(_described(study.parameters))
            out.write_paragraph()
            out.write_text(f"Records {', '.join(study.variables)}.")
    with out.section("Families of excess_optimism"):
        out.write_dl([(name, _summary(family_class(name))) for name in FAMILIES])
    click.echo(out.getvalue(), nl=False)


def _summary(family: type) -> str:
    """The first paragraph of its docstring, without markup."""
    return (inspect.getdoc(family) or "").partition("\n\n")[0].replace("``", "")


def _described(parameters: "Mapping[str, Parameter]") -> list[tuple[str, str]]:
    from sure_dist.engine.jobs.settings import shown
    from sure_dist.studies.parameters import REQUIRED

    def heading(name: str, default: object) -> str:
        if default is REQUIRED:
            return f"{name} (required)"
        return name if default in (None, [], {}) else f"{name} = {shown(default)}"

    return [(heading(name, parameter.default), parameter.description) for name, parameter in parameters.items()]
