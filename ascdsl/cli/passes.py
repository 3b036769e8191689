"""`ascdsl passes`."""

import sys

import click

from ascdsl.api.settings import Settings
from ascdsl.cli.options import compiler_options


@click.command("passes")
@compiler_options
def command(settings: Settings) -> None:
    """List the passes in the order that they run, each with its group and the level of IR that it takes."""
    from ascdsl.passes.pipeline import steps

    order = steps(settings.plugins)
    width = max(len(step.name) for step in order)
    groups = max(len(step.group) for step in order)
    for step in order:
        definition = step.definition
        own = definition.__doc__ if step.plugin else None
        summary = (own or sys.modules[definition.__module__].__doc__ or "").strip().partition("\n")[0]
        origin = "(plug-in) " if step.plugin else ""
        click.echo(f"{step.name:{width}}  {step.group:{groups}}  {step.level:6}  {origin}{summary}".rstrip())
