from pathlib import Path

import click

from patchq.cli.complete import patch_names
from patchq.cli.console import Console, count, nearby, say, say_json
from patchq.cli.options import json_option, pass_console, verbose_option
from patchq.config import find_project
from patchq.errors import PatchError
from patchq.stack.operations.apply import apply_folder


@click.command("edit")
@click.argument("patch", shell_complete=patch_names)
@json_option
@verbose_option
@pass_console
def command(console: Console, patch: str, as_json: bool) -> None:
    """Stop the work tree at a patch, to change it.

    `patchq export` then writes the patch and carries the later ones over. `patchq apply` leaves without a change.
    A patch that does not apply is opened as a conflict.

    \b
    Example:
      patchq edit 3
    """
    project = find_project(Path.cwd())
    try:
        applied, series = apply_folder(project, console, patch, edit=True)
    except PatchError as error:
        from patchq.cli.changes import show_report
        from patchq.stack.operations.edit_broken import edit_broken

        show_report(console, edit_broken(project, patch, error, console), as_json, "")
        return
    record = applied.record
    later = [file.file for file in series[len(record.patches) :]]
    console.clear()
    if as_json:
        say_json({"worktree": project.worktree, "file": record.editing, "head": record.head, "later": later})
        return
    rest = ""
    if later:
        rest = f", before {count(len(later), 'later patch', 'later patches')}"
    say(f"{nearby(project.worktree)} is stopped at {record.editing}{rest}.")
    say("Change its files, or amend its commit with git. Then run `patchq export`.")
