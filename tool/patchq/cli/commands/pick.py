from pathlib import Path

import click

from patchq.cli.changes import PICKED, show_report
from patchq.cli.console import Console
from patchq.cli.options import json_option, pass_console, verbose_option
from patchq.config import find_project


@click.command("pick")
@click.argument("revisions", metavar="REV...", nargs=-1, required=True)
@click.option("--test", "tests", metavar="TEST", multiple=True, help="Give each new patch this `Test:` trailer.")
@json_option
@verbose_option
@pass_console
def command(console: Console, revisions: tuple[str, ...], tests: tuple[str, ...], as_json: bool) -> None:
    """Add commits of upstream to the end of the series.

    Each REV is a commit, a range FROM..TO, or a pull request as pull/N/head.

    \b
    Examples:
      patchq pick 3f2a9c1 b6512 --test tests/test_clamp.py
      patchq pick pull/16016/head
    """
    from patchq.stack.operations.pick import pick

    report = pick(find_project(Path.cwd()), list(revisions), list(tests), console)
    show_report(console, report, as_json, PICKED)
