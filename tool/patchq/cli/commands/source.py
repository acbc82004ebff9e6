from pathlib import Path

import click

from patchq.cli.console import Console, say, say_json
from patchq.cli.options import json_option, pass_console, verbose_option
from patchq.config import find_project
from patchq.series.folder import read_series
from patchq.stack.operations.source import prepare_source


@click.command("source")
@json_option
@verbose_option
@pass_console
def command(console: Console, as_json: bool) -> None:
    """Print the patched tree's path, for another build system.

    Applies first if the series has changed. Unlike `apply`, it leaves edits in the work tree as they stand.

    \b
    Example:
      cmake -S "$(patchq source)" -B build
    """
    project = find_project(Path.cwd())
    source = prepare_source(project, read_series(project), console)
    console.clear()
    if as_json:
        say_json(source.as_json())
    else:
        say(str(source.path))
