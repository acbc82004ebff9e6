import re
from pathlib import Path
from typing import Any

import click

from patchq.cli.complete import patch_names
from patchq.cli.console import Console
from patchq.cli.options import build_options, pass_console, verbose_option
from patchq.cli.reports import Output, report_options
from patchq.config import find_project


def _parse_shard(_context: click.Context, _: click.Parameter, value: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"([0-9]{1,6})/([0-9]{1,6})", value)) or not 1 <= int(match[1]) <= int(match[2]):
        raise click.BadParameter(f"{value!r} is not K/N with K from 1 to N, such as 2/3")
    return int(match[1]), int(match[2])


@click.command("check")
@click.argument("references", metavar="[PATCH]...", nargs=-1, shell_complete=patch_names)
@click.option("--prove", is_flag=True, help="Also show that each patch's tests pass with it and fail without it.")
@click.option("--strict", is_flag=True, help="Fail if a patch's proof is not run.")
@click.option("--since", metavar="REV", help="Prove only the patches that the changes since this commit affect.")
@click.option("--needing", multiple=True, metavar="NAME", help="Take only patches that need this target or component.")
@click.option("--shard", default="1/1", metavar="K/N", callback=_parse_shard, help="Take the Kth of N shares.")
@click.option(
    "--cache/--no-cache", "reuse", default=True, help="Use earlier runs' results (the default), or run again."
)
@build_options
@report_options
@verbose_option
@pass_console
def command(console: Console, /, **options: Any) -> None:
    """The CI gate: find what is wrong with the series, and with --prove, prove each patch's tests.

    Without --prove nothing is built. With it, the series is built without each patch in turn, apart from your work
    tree and wheel. The exit status is 1 on an error, or on a patch that is failing, vacuous or broken.

    \b
    Examples:
      patchq check
      patchq check --prove --html report.html
      patchq check --prove --since origin/main --shard 1/2 --save shard-1.json
    """
    from patchq.build.options import Options
    from patchq.gate.check import Request, check

    project = find_project(Path.cwd())
    output = Output.take(console, options)
    asked = {
        name: options.pop(name) for name in ("references", "prove", "strict", "since", "needing", "shard", "reuse")
    }
    request = Request(**asked, outputs=tuple(output.files.values()))
    if request.strict and not request.prove:
        console.warn("--strict has no effect without --prove")
    with output.as_plain_text():
        report = check(project, request, Options(**options), console)
    output.finish(report)
