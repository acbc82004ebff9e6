"""The tables that say how to build. docs/targets.md describes those of a target."""

import re
from dataclasses import dataclass, field

from patchq.config.values import check_command, require

Defines = dict[str, str | bool | int]


def _check_pattern(key: str, pattern: str) -> None:
    try:
        re.compile(pattern)
    except re.error as error:
        require(False, f"`{key}` is not a regular expression: {error}: {pattern!r}")


@dataclass
class Build:
    project: str = ""
    command: str = ""
    requires: list[str] = field(default_factory=list)
    repair: bool = False

    def __post_init__(self) -> None:
        require(not (self.project and self.command), "`build` takes `project` or `command`, not both")
        require(self.project or not self.repair, "`build.repair` needs `build.project`, which makes the wheel")
        check_command("build.command", self.command)


@dataclass
class Probe:
    """Something to look for on this machine: the first program or file that exists and says what is expected."""

    program: list[str] = field(default_factory=list)
    file: list[str] = field(default_factory=list)
    args: list[str] = field(default_factory=lambda: ["--version"])
    match: str = ""
    help: str = ""

    def __post_init__(self) -> None:
        require(bool(self.program) != bool(self.file), "a tool or device takes exactly one of `program` and `file`")
        _check_pattern("match", self.match)


@dataclass
class Tool(Probe):
    install: str = ""
    option: str = ""
    defines: Defines = field(default_factory=dict)
    dependencies: list[str] = field(default_factory=list)
    otherwise: Defines | None = None


@dataclass
class Option:
    default: str | bool = ""
    help: str = ""
    define: str = ""
    pattern: str = ""
    choices: dict[str, Defines] = field(default_factory=dict)

    def __post_init__(self) -> None:
        _check_pattern("pattern", self.pattern)
        require(
            not self.choices or self.default in self.choices,
            f"an option's `default` must be one of its choices: {', '.join(self.choices)}",
        )


@dataclass
class Target:
    extends: str = ""
    system: str = ""
    runner: str = ""
    setup: str = ""
    defines: Defines = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)
    external: list[str] = field(default_factory=list)
    contains: list[str] = field(default_factory=list)
    options: dict[str, Option] = field(default_factory=dict)
    tools: dict[str, Tool] = field(default_factory=dict)
    devices: dict[str, Probe] = field(default_factory=dict)

    def __post_init__(self) -> None:
        require(self.system in ("", "linux", "macos"), f"a target's `system` is linux or macos, not {self.system!r}")
        self.runner = self.runner or ("macos-latest" if self.system == "macos" else "ubuntu-latest")


@dataclass
class Component:
    defines: Defines = field(default_factory=dict)
