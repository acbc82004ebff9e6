import textwrap
from dataclasses import asdict
from pathlib import Path

import click

from patchq.cli.console import Console, say, say_json
from patchq.cli.options import json_option, pass_console, verbose_option
from patchq.config import find_project


@click.command("diff")
@click.argument("revision", metavar="REV")
@json_option
@verbose_option
@pass_console
def command(console: Console, revision: str, as_json: bool) -> None:
    """Show how the series has changed since a commit of the project, as changes to the source.

    \b
    Example:
      patchq diff origin/main
    """
    from patchq.stack.operations.diff import diff

    changes = diff(find_project(Path.cwd()), revision, console)
    console.clear()
    if as_json:
        say_json(asdict(changes))
        return
    if changes.is_empty:
        say(f"The series does what it did at {revision}.")
    if changes.old_pin != changes.new_pin:
        say(f"The pin moves from {changes.old_pin or 'none'} to {changes.new_pin}.")
    for patch in changes.patches:
        was = ""
        if patch.was:
            was = f" from {patch.was}"
        say(f"{patch.file}{was}", label=f"{', '.join(patch.kinds)}: ", colour="yellow")
        for part in filter(None, (patch.message, patch.source)):
            say(textwrap.indent(part, "    "))
    if changes.overlays:
        say("overlays", label="changed: ", colour="yellow")
        say(textwrap.indent(changes.overlays, "    "))
