"""Whether this machine can build and run each target."""

from dataclasses import dataclass, replace
from pathlib import Path

from patchq.build.options import Options
from patchq.build.toolchain.probe import Found, find
from patchq.build.toolchain.tools import Toolchain, discover, examine_devices
from patchq.config import Project
from patchq.config.build import Option, Probe, Tool

_VERSION = r"(\d+(?:\.\d+)+)"
_COMMON = {
    "git": Probe(["git"], match=_VERSION, help="needed by every command"),
    "cmake": Probe(["cmake"], match=_VERSION, help="a wheel's build fetches its own where this is absent or too old"),
    "ccache": Probe(["ccache"], match=_VERSION, help="optional: it makes rebuilds and proofs much faster"),
}


@dataclass(frozen=True)
class Item:
    name: str
    path: Path | None
    version: str
    optional: bool
    help: str


@dataclass(frozen=True)
class TargetHealth:
    name: str
    can_build: bool
    can_run: bool
    missing: list[str]
    install: list[str]
    tools: list[Item]
    devices: list[Item]
    options: dict[str, Option]
    problems: list[str]  # why a device that is here cannot run the build


def _item(name: str, probe: Probe, found: Found | None) -> Item:
    optional = not isinstance(probe, Tool) or probe.otherwise is not None
    return Item(name, found.path if found else None, found.version if found else "", optional, probe.help)


def _tool(toolchain: Toolchain, name: str) -> Item:
    item = _item(name, toolchain.table.tools[name], toolchain.found[name])
    if toolchain.variable_that_hides(name) and not item.path:
        return replace(item, help=toolchain.describe_missing(name))
    return item


def common_tools(project: Project) -> list[Item]:
    return [_item(name, probe, find(probe, {"project": str(project.root)})) for name, probe in _COMMON.items()]


def examine(project: Project, options: Options) -> TargetHealth:
    """Say whether a target can be built and run here. One that lists no devices runs wherever its system does."""
    toolchain = discover(project, options)
    table, devices = toolchain.table, examine_devices(toolchain)
    here = not toolchain.wrong_system
    return TargetHealth(
        name=options.target,
        can_build=not toolchain.missing,
        can_run=here and (not devices or any(state.is_usable for state in devices.values())),
        missing=toolchain.missing,
        install=toolchain.install,
        tools=[_tool(toolchain, name) for name in toolchain.found if here],
        devices=[_item(name, table.devices[name], state.found) for name, state in devices.items() if here],
        options=table.options,
        problems=[problem for state in devices.values() for problem in state.problems],
    )
