"""What this machine has of a target's tools and devices, and the defines and dependencies that follow."""

import platform
import re
import sys
from dataclasses import dataclass, replace

from patchq.build.options import Options
from patchq.build.toolchain.probe import Found, fill, find, toolchain_folder
from patchq.build.toolchain.target import (
    option_defines,
    option_values,
    require_table,
    setup_command,
    target_table,
    tools_for,
)
from patchq.config import Project
from patchq.config.build import Defines, Device, Minimum, Target, Tool
from patchq.errors import MachineError, UsageError

SYSTEM = {"darwin": "macos"}.get(sys.platform, sys.platform)
_SYSTEM_NAMES = {"macos": "macOS", "linux": "Linux"}


@dataclass(frozen=True)
class Toolchain:
    target: str
    table: Target
    values: dict[str, str | bool]  # of each option
    found: dict[str, Found | None]  # for each tool that these values call for
    placeholders: dict[str, str]

    @property
    def system(self) -> str:
        return self.table.system or SYSTEM

    @property
    def wrong_system(self) -> str:
        """The name of the system that the target needs, if this is another."""
        return _SYSTEM_NAMES[self.system] if self.system != SYSTEM else ""

    @property
    def missing(self) -> list[str]:
        if self.wrong_system:
            return [self.wrong_system]
        return [name for name, tool in self._tools() if not self.found[name] and tool.otherwise is None]

    @property
    def install(self) -> list[str]:
        """The commands that install what is missing."""
        commands = []
        for name, tool in self._tools():
            if name not in self.missing or (tool.kit and self.variable_that_hides(name)):
                continue
            if tool.install and not tool.option:
                commands.append(tool.install)
            elif tool.install or tool.kit or self.table.setup:
                commands.append(setup_command(self.target, self.table, self.values))
        return list(dict.fromkeys(commands))

    def variable_that_hides(self, name: str) -> str:
        """Return the variable which decides where a tool is looked for, so that no kit's would be found, or ""."""
        tool = self.table.tools[name]
        places = tool.program or tool.file
        for other, found in self.found.items():
            if found and all(place.startswith(f"{{{other}.") for place in places):
                return found.variable
        return ""

    def describe_missing(self, name: str) -> str:
        text = self.table.tools[name].help or "not found"
        variable = self.variable_that_hides(name)
        return f"{text}. ${variable} names a folder that lacks it: complete that, or unset it" if variable else text

    @property
    def versions(self) -> dict[str, str]:
        return {name: found.version for name, found in self.found.items() if found}

    @property
    def env(self) -> dict[str, str]:
        return {name: fill(value, self.placeholders) for name, value in self.unfilled_env.items()}

    @property
    def unfilled_env(self) -> dict[str, str]:
        return self.table.env | {name: value for _, tool in self._tools() for name, value in tool.env.items()}

    @property
    def test_env(self) -> dict[str, str]:
        tools = [tool for name, tool in self._tools() if self.found[name]]
        return {name: fill(value, self.placeholders) for tool in tools for name, value in tool.test_env.items()}

    @property
    def dependencies(self) -> list[str]:
        return [fill(item, self.placeholders) for _, tool in self._tools() for item in tool.dependencies]

    def defines(self, *, filled: bool = True) -> Defines:
        """Return the CMake variables. If not `filled`, they keep their placeholders, and so hold no local path."""
        defines = dict(self.table.defines)
        for name, tool in self._tools():
            defines |= tool.defines if self.found[name] or tool.otherwise is None else tool.otherwise
        known = self.placeholders if filled else {}
        defines = {name: fill(value, known) if isinstance(value, str) else value for name, value in defines.items()}
        return defines | option_defines(self.table, self.values)

    def _tools(self) -> list[tuple[str, Tool]]:
        return [(name, _for_version(self.table.tools[name], found)) for name, found in self.found.items()]

    def require(self, *, after_setup: bool = False) -> None:
        """Refuse a build that would fail later, or that would quietly leave its backend out."""
        if self.wrong_system:
            message = f"the target {self.target} can only be built on {self.wrong_system}"
            raise MachineError(message, hint=f"`patchq build --target {self.target} --dry-run` shows its plan.")
        if self.missing:
            lines = [f"{name}: {self.describe_missing(name)}" for name in self.missing]
            commands = [line for line in self.install if not (after_setup and line.startswith("patchq setup "))]
            install = "".join(f"To install: {command}\n" for command in commands)
            raise MachineError(
                f"the target {self.target} needs {', '.join(self.missing)}, which this machine lacks:",
                detail="\n".join(lines),
                hint=f"{install}patchq.toml or its preset says where to look, and `patchq doctor` what is found.",
            )
        _check_dependencies(self.dependencies)


def discover(project: Project, options: Options) -> Toolchain:
    table = target_table(project.config, options.target)
    for name in options.components:
        require_table("components", name, project.config.components)
    values = option_values(options.target, table, options.values)
    placeholders = {"project": str(project.root), "toolchains": str(toolchain_folder()), "machine": platform.machine()}
    if project.preset_folder:
        placeholders["preset"] = str(project.preset_folder)
    upstream = project.config.upstream
    placeholders |= {"pin.commit": upstream.commit, "pin.rev": upstream.rev, "pin.number": upstream.number}
    found: dict[str, Found | None] = {}
    for name, tool in tools_for(table, values).items():
        leader = found.get(tool.same_major)
        major = leader.major if leader else ""
        found[name] = here = find(tool, placeholders, major) if table.system in ("", SYSTEM) else None
        placeholders |= here.placeholders(name) if here else {}
    return Toolchain(options.target, table, values, found, placeholders)


def _for_version(tool: Tool, found: Found | None) -> Tool:
    """Return the tool's table with what is different for the major version that was found."""
    differences = tool.major.get(found.major) if found else None
    if not differences:
        return tool
    dependencies = tool.dependencies if differences.dependencies is None else differences.dependencies
    return replace(tool, defines=tool.defines | differences.defines, dependencies=dependencies)


def _check_dependencies(dependencies: list[str]) -> None:
    for dependency in dependencies:
        from packaging.requirements import InvalidRequirement, Requirement

        try:
            Requirement(dependency)
        except InvalidRequirement as error:
            raise UsageError("one of a tool's `dependencies` is not a requirement:", detail=str(error)) from None


@dataclass(frozen=True)
class DeviceState:
    found: Found | None
    problems: list[str]

    @property
    def is_usable(self) -> bool:
        return self.found is not None and not self.problems


def examine_devices(toolchain: Toolchain) -> dict[str, DeviceState]:
    states = {}
    for name, device in toolchain.table.devices.items():
        found = None if toolchain.wrong_system else find(device, toolchain.placeholders)
        states[name] = DeviceState(found, _problems(name, device, found, toolchain) if found else [])
    return states


def lack_of_device(project: Project, options: Options) -> str:
    """Say that none of the target's devices is usable here, or return "". A missing tool is left to the build."""
    if not target_table(project.config, options.target).devices:
        return ""
    toolchain = discover(project, options)
    states = examine_devices(toolchain).values()
    if toolchain.missing or any(state.is_usable for state in states):
        return ""
    return f"no usable device for {options.target} was found; see `patchq doctor --target {options.target}`"


def _problems(name: str, device: Device, found: Found, toolchain: Toolchain) -> list[str]:
    """Say why no device of this kind can run the build. Before a tool is installed, any of its versions may serve."""
    applying = []
    for minimum in device.minimums:
        tool = toolchain.found.get(minimum.tool)
        if tool is None or tool.major == minimum.version:
            applying.append(minimum)
    units = [match.groupdict("") for match in re.finditer(device.fields, found.text)] or [{}]
    pairs = [(minimum, _shortfalls(minimum, unit)) for minimum in applying for unit in units]
    if not all(shortfalls for _, shortfalls in pairs):
        return []
    lines = (
        f"{name}: {minimum.tool} {minimum.version} needs {', and '.join(shortfalls)}. {minimum.remedy}".rstrip()
        for minimum, shortfalls in pairs
    )
    return list(dict.fromkeys(lines))


def _shortfalls(minimum: Minimum, unit: dict[str, str]) -> list[str]:
    return [
        f"{field} {least} or later, where this has {unit.get(field) or 'none that can be read'}"
        for field, least in minimum.least.items()
        if _numbers(unit.get(field, "")) < _numbers(least)
    ]


def _numbers(version: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d+", version)]
