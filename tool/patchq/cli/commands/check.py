from pathlib import Path
from typing import Any

import click

from patchq.cli.complete import patch_names
from patchq.cli.console import Console
from patchq.cli.options import build_options, cache_option, pass_console, shard_option, verbose_option
from patchq.cli.reports import Output, report_options
from patchq.config import find_project


@click.command("check")
@click.argument("references", metavar="[PATCH]...", nargs=-1, shell_complete=patch_names)
@click.option("--prove", is_flag=True, help="Also show that each patch's tests pass with it and fail without it.")
@click.option("--hunks", is_flag=True, help="With --prove: take out each hunk in turn, and see if a test notices.")
@click.option("--suite", is_flag=True, help="Also run upstream's own tests, and find the patch that breaks one.")
@click.option("--strict", is_flag=True, help="Fail if a patch's proof is not run.")
@click.option("--since", metavar="REV", help="Prove only the patches that the changes since this commit affect.")
@click.option("--needing", multiple=True, metavar="NAME", help="Take only patches that need this target or component.")
@shard_option
@cache_option
@build_options
@report_options
@verbose_option
@pass_console
def command(console: Console, /, **options: Any) -> None:
    """The CI gate: find what is wrong with the series, and with --prove, prove each patch's tests.

    By itself it builds nothing. With --prove, the series is built without each patch in turn, apart from your work
    tree and wheel. The exit status is 1 on an error, or on a patch that is failing, vacuous or broken.

    \b
    Examples:
      patchq check
      patchq check --prove --hunks --html report.html
      patchq check --suite
      patchq check --prove --since origin/main --shard 1/2 --save shard-1.json
    """
    from patchq.build.options import Options
    from patchq.gate.check import Request, check

    project = find_project(Path.cwd())
    output = Output.take(console, options)
    names = ("references", "prove", "hunks", "suite", "strict", "since", "needing", "shard", "reuse")
    request = Request(**{name: options.pop(name) for name in names}, outputs=tuple(output.files.values()))
    if request.hunks and not request.prove:
        raise click.UsageError("--hunks needs --prove.")
    if request.strict and not request.prove:
        console.warn("--strict has no effect without --prove")
    with output.as_plain_text():
        report = check(project, request, Options(**options), console)
    output.finish(report)
