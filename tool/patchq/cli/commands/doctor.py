import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from patchq.cli.console import say, say_json
from patchq.cli.options import json_option, values_option
from patchq.config import Config, find_project
from patchq.errors import MachineError, UsageError

if TYPE_CHECKING:
    from patchq.build.toolchain.doctor import Item, TargetHealth


@click.command("doctor")
@click.option("--target", metavar="NAME", help="Only this target, and exit with 3 if it cannot be built.")
@values_option
@json_option
def command(target: str | None, values: dict[str, str], as_json: bool) -> None:
    """Show which targets this machine can build and run, and how to install what is missing.

    \b
    Examples:
      patchq doctor
      patchq doctor --target sycl -o onednn=on
    """
    from patchq.build.options import Options
    from patchq.build.toolchain.doctor import common_tools, examine

    if values and not target:
        raise UsageError("--option needs --target")
    project = find_project(Path.cwd())
    tools = common_tools(project)
    names = list(project.config.targets)
    if target:
        names = [target]
    targets = [examine(project, Options(name, values=values)) for name in names]
    if as_json:
        found = {"tools": [asdict(tool) for tool in tools], "targets": [asdict(health) for health in targets]}
        say_json(found | {"preset": project.config.preset or None, "settings": _in_force(project.config)})
    else:
        for tool in tools:
            say(_line(tool))
        if project.config.preset:
            say(f"\nIn force, with the preset {project.config.preset}:")
            for key, value in _in_force(project.config).items():
                say(f"  {key} = {json.dumps(value, ensure_ascii=False)}")
        for health in targets:
            _show(health)
    if target and not targets[0].can_build:
        raise SystemExit(MachineError.exit_code)


def _in_force(config: Config) -> dict[str, Any]:
    """Return the keys of [build] and [test] that are set, by the file or by its preset."""
    tables = {"build": asdict(config.build), "test": asdict(config.test)}
    return {f"{name}.{key}": value for name, table in tables.items() for key, value in table.items() if value}


def _line(item: "Item") -> str:
    if item.path:
        return f"{item.name:14} {item.version or 'found':12} {item.path}"
    state = "not found" if item.optional else "MISSING"
    return f"{item.name:14} {state:12} {item.help}".rstrip()


def _show(health: "TargetHealth") -> None:
    if health.can_build:
        build = "can be built"
    else:
        build = f"cannot be built without {', '.join(health.missing)}"
    run = "can run here" if health.can_run else "cannot run here"
    if not health.can_run and health.devices and not health.problems:
        run = "has no device here"
    say("")
    say(f"{build}; {run}", label=f"{health.name}: ", colour="green" if health.can_build else "red")
    for tool in health.tools:
        say(f"  {_line(tool)}")
    for device in health.devices:
        if device.path:
            state = device.version or "found"
        else:
            state = "not found"
        say(f"  {device.name:14} {state:12} {device.help}".rstrip())
    for problem in health.problems:
        say(f"  {problem}")
    for name, option in health.options.items():
        if isinstance(option.default, bool):
            default = "on" if option.default else "off"
        else:
            default = option.default
        say(f"  {f'-o {name}={default}':27} {option.help}".rstrip())
    for install in health.install:
        say(f"  To install: {install}")
