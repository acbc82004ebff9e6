from pathlib import Path

import click

from patchq.cli.changes import changed_files, show_report
from patchq.cli.console import Console
from patchq.cli.options import json_option, pass_console
from patchq.config import find_project


@click.command("renumber")
@json_option
@pass_console
def command(console: Console, as_json: bool) -> None:
    """Number the patches from 1 in their order, without duplicates or gaps.

    \b
    Example:
      patchq renumber
    """
    from patchq.stack.operations.renumber import renumber

    report = renumber(find_project(Path.cwd()), console)
    if report.changes:
        closing = f"Renamed {changed_files(report)}."
    else:
        closing = "The numbers have no duplicates or gaps."
    show_report(console, report, as_json, closing)
