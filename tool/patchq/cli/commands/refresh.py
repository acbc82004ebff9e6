from dataclasses import asdict
from pathlib import Path

import click

from patchq.cli.changes import changed_files, show_report
from patchq.cli.complete import patch_names
from patchq.cli.console import Console, say
from patchq.cli.options import json_option, pass_console, verbose_option
from patchq.config import find_project


@click.command("refresh")
@click.argument("patches", metavar="[PATCH]...", nargs=-1, shell_complete=patch_names)
@click.option(
    "--fuzz", type=click.IntRange(0), default=0, metavar="N", help="Let a hunk lose N context lines at each end."
)
@json_option
@verbose_option
@pass_console
def command(console: Console, patches: tuple[str, ...], fuzz: int, as_json: bool) -> None:
    """Rewrite patches, by default all, so that they fit the tree exactly.

    A patch that fits already stays byte for byte.

    \b
    Examples:
      patchq refresh
      patchq refresh 7 --fuzz 1
    """
    from patchq.stack.operations.refresh import refresh

    result = refresh(find_project(Path.cwd()), list(patches), fuzz, console)
    console.clear()
    if not as_json:
        for moved in result.offsets:
            say(f"{moved.file}:{moved.line}: hunk applied to {moved.path} at offset {moved.offset:+d}")
        for hunk in result.fuzzed:
            say(f"{hunk.file}:{hunk.line}: hunk applied to {hunk.path}:{hunk.at} with fuzz {hunk.fuzz}")
        for file in result.merged:
            say(f"{file}: merged from the files that it was made for")
    closing = f"Refreshed: {changed_files(result.report)} changed."
    if result.fuzzed:
        closing += " Check the places that needed fuzz. `patchq undo` takes it back."
    places = {"offsets": [asdict(item) for item in result.offsets], "fuzzed": [asdict(item) for item in result.fuzzed]}
    show_report(console, result.report, as_json, closing, merged=result.merged, **places)
