import re
import shlex
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from patchq.cli.console import Console, nearby, say, say_json
from patchq.cli.options import build_options, json_option, pass_console, verbose_option
from patchq.config import find_project
from patchq.errors import UsageError
from patchq.series.folder import read_series

if TYPE_CHECKING:
    from patchq.build.pipeline import BuildPlan


@click.command("build")
@build_options
@click.option("--dry-run", is_flag=True, help="Print the commands, and run none. It needs no toolchain.")
@json_option
@verbose_option
@pass_console
def command(console: Console, /, dry_run: bool, as_json: bool, **options: Any) -> None:
    """Build the patched source into a wheel in dist/.

    Applies first if the series has changed. The build folder is kept, so the next build compiles only what changed.
    Edits in the work tree are built as they stand, and the wheel says that it is dirty.

    \b
    Examples:
      patchq build
      patchq build --with server
      patchq build --target cuda -o arch=90-real
      patchq build --target metal --dry-run
    """
    from patchq.build.options import Options
    from patchq.build.pipeline import build, plan
    from patchq.build.workspace import open_workspace, plan_workspace

    project = find_project(Path.cwd())
    if not (project.config.build.project or project.config.build.command):
        raise UsageError("patchq.toml does not say how to build", hint="Set `project` or `command` under [build].")
    files = read_series(project)
    asked = Options(**options)
    if dry_run:
        _show_plan(console, plan(plan_workspace(project, files, asked, console)), as_json)
        return
    with open_workspace(project, files, asked, console) as workspace:
        built = build(workspace)
    console.clear()
    if as_json:
        result = {"wheel": built.wheel, "rebuilt": built.rebuilt, "build": workspace.build_dir, "log": workspace.log}
        say_json(result | workspace.as_json())
    else:
        console.step("Built:" if built.rebuilt else "Up to date:")
        say(nearby(built.wheel or workspace.build_dir))


def _show_plan(console: Console, plan: "BuildPlan", as_json: bool) -> None:
    if plan.missing:
        console.warn(f"this machine cannot build {plan.target}: it lacks {', '.join(plan.missing)}")
    if as_json:
        say_json(asdict(plan) | {"commands": [" ".join(words) for words in plan.commands]})
        return
    for name, value in plan.environment.items():
        if value is None:
            say(f"unset {name}")
        else:
            say(f"export {name}={shlex.quote(value)}")
    for words in plan.commands:
        line = words[0]
        for word in words[1:]:
            if re.match("'?-[-CD]", word):
                line += " \\\n   "
            line += f" {word}"
        say(f"\n{line}")
    if plan.dependencies:
        say(f"\n# Before packing, these become the wheel's dependencies: {', '.join(plan.dependencies)}")
