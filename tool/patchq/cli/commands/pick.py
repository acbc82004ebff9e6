from pathlib import Path

import click

from patchq.cli.changes import show_report
from patchq.cli.console import Console
from patchq.cli.options import json_option, pass_console, verbose_option
from patchq.config import find_project


@click.command("pick")
@click.argument("revision", metavar="REV")
@json_option
@verbose_option
@pass_console
def command(console: Console, revision: str, as_json: bool) -> None:
    """Add commits of upstream to the end of the series.

    REV is a commit, a range FROM..TO, or a pull request as pull/N/head.

    \b
    Examples:
      patchq pick 3f2a9c1
      patchq pick pull/16016/head
    """
    from patchq.stack.operations.pick import pick

    report = pick(find_project(Path.cwd()), revision, console)
    closing = "Picked. Give each new patch a `Test:` trailer. `patchq undo` takes it back."
    show_report(console, report, as_json, closing)
