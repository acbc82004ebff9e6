from dataclasses import asdict
from pathlib import Path

import click

from patchq.cli.console import Console, count, say, say_json
from patchq.cli.options import json_option, pass_console
from patchq.config import find_project
from patchq.errors import listing


@click.command("undo")
@json_option
@pass_console
def command(console: Console, as_json: bool) -> None:
    """Take back the last change to pin, series and work tree.

    That is the last command that changed one of them, or the folder of `source --into`. Run it again for the one
    before. Your own edits and `init` are never taken back.

    \b
    Example:
      patchq undo
    """
    from patchq.stack.operations.undo import undo

    undone = undo(find_project(Path.cwd()), console)
    if as_json:
        say_json(asdict(undone))
        return
    for line in listing(undone.files).splitlines():
        say(line, label="  restored  ", colour="yellow")
    say(f"Undid `patchq {undone.command}`. {count(undone.steps_left, 'earlier step')} can be undone.")
