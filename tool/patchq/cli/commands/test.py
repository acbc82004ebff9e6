from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from patchq.cli.complete import patch_names
from patchq.cli.console import Console, say, say_json
from patchq.cli.options import build_options, json_option, pass_console, verbose_option
from patchq.cli.reports import show_log
from patchq.config import find_project
from patchq.series.folder import read_series, select

_COLOURS = {"passed": "green", "failed": "red"}


@click.command("test")
@click.argument("references", metavar="[PATCH]...", nargs=-1, shell_complete=patch_names)
@click.option("--quick", is_flag=True, help="Only give the verdicts: make no wheel in dist/.")
@build_options
@json_option
@verbose_option
@pass_console
def command(console: Console, /, references: tuple[str, ...], quick: bool, as_json: bool, **options: Any) -> None:
    """Build if needed, run each patch's tests, and give one verdict per patch.

    PATCH is a number, a name without its number, or a prefix; the default is every patch. The verdicts are passed,
    failed, not run and waived. The exit status is 1 if any patch failed.

    \b
    Examples:
      patchq test
      patchq test 2 3 --quick
    """
    from patchq.build.options import Options
    from patchq.build.workspace import open_workspace
    from patchq.gate.selection import require_test_command
    from patchq.gate.testing import run_tests
    from patchq.lab.outcome import Verdict
    from patchq.process import log_lines
    from patchq.series.metadata import read_metadata

    project = find_project(Path.cwd())
    require_test_command(project.config)
    files = read_series(project)
    chosen = {select(files, reference).file for reference in references}
    patches = [patch for patch in read_metadata(files, project.config.patches) if patch.file in chosen or not chosen]
    results = []
    with open_workspace(project, files, Options(**options), console) as workspace:
        for result in run_tests(workspace, patches, quick=quick):
            results.append(result)
            if result.verdict is Verdict.FAILED and result.log:
                show_log(console, log_lines(result.log), result.log)
    console.clear()

    counts = Counter(result.verdict for result in results)
    if as_json:
        say_json(workspace.as_json() | {"patches": [asdict(result) for result in results]})
    else:
        width = max((len(result.file) for result in results), default=0)
        for result in results:
            colour = _COLOURS.get(result.verdict, "yellow")
            say(f"{result.file:{width}}  {result.reason}".rstrip(), label=f"{result.verdict:9}", colour=colour)
        summary = ", ".join(f"{counts[verdict]} {verdict}" for verdict in Verdict if counts[verdict])
        say(f"Patches: {summary or 'none'}.")
    if counts[Verdict.FAILED]:
        raise SystemExit(1)
