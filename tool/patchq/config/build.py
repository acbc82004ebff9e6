"""The tables of patchq.toml that say how to build."""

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
    incremental: bool = False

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
class MajorVersion:
    """What is different for one major version of a tool."""

    defines: Defines = field(default_factory=dict)
    dependencies: list[str] | None = None


@dataclass
class Tool(Probe):
    install: str = ""
    option: str = ""
    replaces: list[str] = field(default_factory=list)
    defines: Defines = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)
    dependencies: list[str] = field(default_factory=list)
    otherwise: Defines | None = None
    major: dict[str, MajorVersion] = field(default_factory=dict)


@dataclass
class Minimum:
    """What one major version of a tool asks of a device."""

    tool: str
    version: str
    least: dict[str, str]
    remedy: str = ""


@dataclass
class Device(Probe):
    fields: str = ""
    minimums: list[Minimum] = field(default_factory=list)

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_pattern("fields", self.fields)
        for name in (name for minimum in self.minimums for name in minimum.least):
            require(name in re.compile(self.fields).groupindex, f"a device's `fields` has no group named `{name}`")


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
class Jobs:
    """How the generated workflows treat a target."""

    release_options: dict[str, str] = field(default_factory=dict)
    release_components: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    minutes: int = 120

    def __post_init__(self) -> None:
        require(1 <= self.minutes <= 360, "a target's `ci.minutes` must be from 1 to 360")
        for name, value in self.env.items():
            is_one_line = re.fullmatch(r"\w+", name) and not re.search(r"[\r\n]", value)
            require(is_one_line, f"a target's `ci.env` takes plain names and values of one line, unlike {name!r}")


@dataclass
class Target:
    extends: str = ""
    without: list[str] = field(default_factory=list)
    system: str = ""
    runner: str = ""
    setup: str = ""
    defines: Defines = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)
    external: list[str] = field(default_factory=list)
    contains: list[str] = field(default_factory=list)
    options: dict[str, Option] = field(default_factory=dict)
    tools: dict[str, Tool] = field(default_factory=dict)
    devices: dict[str, Device] = field(default_factory=dict)
    ci: Jobs = field(default_factory=Jobs)

    def __post_init__(self) -> None:
        require(self.system in ("", "linux", "macos"), f"a target's `system` is linux or macos, not {self.system!r}")
        self.runner = self.runner or ("macos-15" if self.system == "macos" else "ubuntu-24.04")


@dataclass
class Component:
    defines: Defines = field(default_factory=dict)
