from dataclasses import replace
from pathlib import Path

import click

from patchq.cli.changes import changed_files, show_report
from patchq.cli.console import Console
from patchq.cli.options import json_option, pass_console, verbose_option
from patchq.config import find_project
from patchq.errors import PatchqError, listing


@click.command("export")
@click.option("--check", is_flag=True, help="Write nothing, and exit with 1 if work tree and series differ.")
@json_option
@verbose_option
@pass_console
def command(console: Console, check: bool, as_json: bool) -> None:
    """Write the work tree's commits back as patches.

    A patch that has not changed stays as it is, byte for byte.

    \b
    Examples:
      patchq export
      patchq export --check
    """
    from patchq.stack.operations.export import check_export, export

    project = find_project(Path.cwd())
    if not check:
        report = export(project, console)
        if report.changes:
            closing = f"Exported: {changed_files(report)} changed."
        else:
            closing = "The series has no changes."
        show_report(console, report, as_json, closing)
        return
    report, others = check_export(project, console)
    if report.changes or others:
        hint = "`patchq export` writes the work tree's commits as patches, and `patchq apply` does the reverse."
        report = replace(report, error=PatchqError("work tree and series differ", detail=listing(others), hint=hint))
    show_report(console, report, as_json, "The work tree equals the series.", other_differences=others)
