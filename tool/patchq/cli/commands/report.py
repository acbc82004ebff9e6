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
    """Merge the saved reports of `check`'s shards and targets, or of `discover`'s shards, and write the result.

    It needs no project. The exit status is the one that a single `check` would have had, or 2 if a shard is missing.

    \b
    Example:
      patchq report shard-*.json --html report.html --junit report.xml
    """
    from patchq.gate.discover.report import Discovery, is_discovery, merge_discoveries
    from patchq.gate.report.formats import read_report
    from patchq.gate.report.merge import merge_reports
    from patchq.gate.report.model import Report

    if not is_discovery(files[0]):
        reports = {file: read_report(file, Report) for file in files}
        Output.take(console, options).finish(merge_reports(reports, strict=strict))
    elif strict or options["github"] or options["junit"] or options["markdown"]:
        raise click.UsageError("The reports of `discover` take only --json, --save and --html.")
    else:
        shards = {file: read_report(file, Discovery) for file in files}
        Output.take(console, options).finish_discovery(merge_discoveries(shards))
