from pathlib import Path
from typing import Any

import click

from patchq.cli.console import Console
from patchq.cli.options import pass_console
from patchq.cli.reports import Output, report_options


@click.command("report")
@click.argument(
    "files", metavar="FILE...", nargs=-1, required=True, type=click.Path(exists=True, dir_okay=False, path_type=Path)
)
@click.option("--strict", is_flag=True, help="Fail if a patch's proof has run in none of the reports.")
@report_options
@pass_console
def command(console: Console, /, files: tuple[Path, ...], strict: bool, **options: Any) -> None:
    """Merge the saved reports of `check`'s shards and targets, and write the result in any format.

    It needs no project. The exit status is the one that a single `check` would have had, or 2 if a shard is missing.

    \b
    Example:
      patchq report shard-*.json --html report.html --junit report.xml
    """
    from patchq.gate.report.formats import read_report
    from patchq.gate.report.merge import merge_reports

    Output.take(console, options).finish(merge_reports({file: read_report(file) for file in files}, strict=strict))
