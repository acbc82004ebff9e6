from pathlib import Path
from typing import Any

import click

from patchq.cli.console import Console, nearby, say, say_json
from patchq.cli.options import build_options, json_option, pass_console, verbose_option
from patchq.config import find_project
from patchq.errors import UsageError
from patchq.series.folder import read_folder


@click.command("build")
@build_options
@json_option
@verbose_option
@pass_console
def command(console: Console, /, as_json: bool, **options: Any) -> None:
    """Build the patched source into a wheel in dist/.

    Applies first if the series has changed. The build folder is kept, so the next build compiles only what changed.
    Edits in the work tree are built as they stand, and the wheel says that it is dirty.

    \b
    Examples:
      patchq build
      patchq build --with server
      patchq build --target cpu -D GGML_NATIVE=ON
    """
    from patchq.build.pipeline import build
    from patchq.build.workspace import Options, open_workspace

    project = find_project(Path.cwd())
    if not (project.config.build.project or project.config.build.command):
        raise UsageError("patchq.toml does not say how to build", hint="Set `project` or `command` under [build].")
    with open_workspace(project, read_folder(project.patches), Options(**options), console) as workspace:
        built = build(workspace)
    console.clear()
    if as_json:
        result = {"wheel": built.wheel, "rebuilt": built.rebuilt, "build": workspace.build_dir, "log": workspace.log}
        say_json(result | workspace.as_json())
    else:
        console.step("Built:" if built.rebuilt else "Up to date:")
        say(nearby(built.wheel or workspace.build_dir))
