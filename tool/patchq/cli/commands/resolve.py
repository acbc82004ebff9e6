from pathlib import Path

import click

from patchq.cli.changes import RESOLVED, show_report
from patchq.cli.console import Console
from patchq.cli.options import json_option, pass_console, verbose_option
from patchq.config import find_root


@click.command("resolve")
@click.option("--pin", type=click.Choice(["ours", "theirs"]), help="Whose pin counts, if both sides have moved it.")
@json_option
@verbose_option
@pass_console
def command(console: Console, pin: str | None, as_json: bool) -> None:
    """Finish a git merge, rebase or stash that left patch files or the pin in conflict.

    It merges the patched sources, and writes the patches again from those.

    \b
    Example:
      git merge topic || patchq resolve
    """
    from patchq.stack.operations.resolve import resolve

    show_report(console, resolve(find_root(Path.cwd()), pin, console), as_json, RESOLVED)
