from dataclasses import asdict
from pathlib import Path

import click

from patchq.cli.complete import patch_names
from patchq.cli.console import Console, count, nearby, say, say_json
from patchq.cli.options import json_option, pass_console, verbose_option
from patchq.config import find_project
from patchq.series.unlisted import find_unlisted
from patchq.stack.operations.apply import apply_folder


@click.command("apply")
@click.option("--to", metavar="PATCH", shell_complete=patch_names, help="Stop after this patch: its number or name.")
@click.option("--force", is_flag=True, help="Save edits, commits and files that are in the way, then overwrite them.")
@json_option
@verbose_option
@pass_console
def command(console: Console, to: str | None, force: bool, as_json: bool) -> None:
    """Make the work tree equal the pin plus the series.

    Nothing is written unless every patch applies, and then only the files that change.

    \b
    Examples:
      patchq apply
      patchq apply --to 2
    """
    project = find_project(Path.cwd())
    applied, series = apply_folder(project, console, to, force=force)
    record = applied.record
    for note in find_unlisted(project.patches, series):
        console.warn(f"{note.file}: {note.message}")
    console.clear()
    if as_json:
        say_json(
            {
                "worktree": project.worktree,
                "changed": applied.changed,
                "files_written": applied.files_written,
                "head": record.head,
                "tree": record.tree,
                "patches": [{"file": patch.file, "commit": patch.commit} for patch in record.patches],
                "offsets": [asdict(offset) for offset in record.offsets],
                "notes": [asdict(note) for note in record.notes],
                "saved": [asdict(saved) for saved in applied.saved],
            }
        )
        return
    share = ""
    if len(record.patches) < len(series):
        share = f"{len(record.patches)} of "
    patches = share + count(len(series), "patch", "patches")
    where = nearby(project.worktree)
    if applied.changed:
        say(f"Applied {patches} to {where}: {count(applied.files_written, 'file')} changed, tree {record.tree[:12]}.")
    else:
        say(f"Up to date: {where} has {patches}, tree {record.tree[:12]}.")
