"""The tables that say how to build."""

from dataclasses import dataclass, field

from patchq.config.values import check_command, require


@dataclass
class Build:
    project: str = ""
    command: str = ""
    requires: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        require(not (self.project and self.command), "`build` takes `project` or `command`, not both")
        check_command("build.command", self.command)


@dataclass
class Target:
    defines: dict[str, str | bool | int] = field(default_factory=dict)


@dataclass
class Component:
    defines: dict[str, str | bool | int] = field(default_factory=dict)
