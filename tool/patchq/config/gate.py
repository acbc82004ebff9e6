"""The tables that say how patches are tested and checked."""

from dataclasses import dataclass, field

from patchq.config.values import check_command, require


@dataclass
class Test:
    command: str = ""
    requires: list[str] = field(default_factory=list)
    keep: list[str] = field(default_factory=list)
    timeout: int = 1800

    def __post_init__(self) -> None:
        check_command("test.command", self.command)
        require(self.timeout > 0, "`test.timeout` must be at least 1 second")


@dataclass
class PatchSettings:
    tests: str | list[str] | None = None
    status: str | None = None
    needs: list[str] | None = None
