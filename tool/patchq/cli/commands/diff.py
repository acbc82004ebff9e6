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
    from patchq.series.folder import read_series
    from patchq.stack.replay.series_diff import diff_since
    from patchq.stack.store.project_history import commit_of
    from patchq.stack.transaction.transaction import transaction

    project = find_project(Path.cwd())
    commit = commit_of(project.root, revision)
    with transaction(project, console) as change:
        changes = diff_since(change.project, change.store, read_series(change.project), commit, console)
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
