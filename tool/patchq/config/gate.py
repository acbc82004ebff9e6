"""The tables that say how patches are tested and checked."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from patchq.config.values import check_command, check_strip, require
from patchq.errors import suggest

LEVELS = ("error", "warning", "off")
DEFAULT_TIMEOUT = 1800
KINDS = ("fix", "feature")
# Each rule of `patchq check`, with its default level.
RULES = {
    "duplicate-number": "error",
    "malformed": "error",
    "empty": "error",
    "does-not-apply": "error",
    "conflict-markers": "error",
    "no-test": "error",
    "missing-test": "error",
    "series-file": "error",
    "other-pin": "error",
    "bad-trailer": "error",
    "bad-mutant": "error",
    "no-explanation": "warning",
    "no-status": "warning",
    "offset": "warning",
    "ambiguous": "warning",
    "unlisted": "warning",
    "undone": "warning",
    "untested-hunk": "warning",
    "forgotten-twin": "warning",
    "stale-workflow": "warning",
}


def _one_of(key: str, value: str, choices: Iterable[str], what: str) -> None:
    require(value in choices, f"`{key}`: `{value}` is not {what}", suggest(value, choices))


@dataclass
class Test:
    command: str = ""
    prepare: str = ""
    requires: list[str] = field(default_factory=list)
    keep: list[str] = field(default_factory=list)
    inputs: list[str] | None = None
    variables: list[str] = field(default_factory=list)
    timeout: int | None = None
    suite: str = ""
    suite_components: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        check_command("test.command", self.command)
        check_command("test.prepare", self.prepare)
        check_command("test.suite", self.suite)
        require("{tests}" not in self.suite, "`test.suite` runs all of upstream's tests, so it takes no `{tests}`")
        require(self.timeout is None or self.timeout > 0, "`test.timeout` must be at least 1 second")


@dataclass
class Check:
    rules: dict[str, str] = field(default_factory=dict)
    siblings: list[list[str]] = field(default_factory=list)

    def __post_init__(self) -> None:
        for rule, level in self.rules.items():
            _one_of("check.rules", rule, RULES, "a rule")
            _one_of(f"check.rules.{rule}", level, LEVELS, "a level")
        require(all(len(group) > 1 for group in self.siblings), "each list in `check.siblings` needs two folders")


@dataclass
class Bump:
    resolver: str = ""
    timeout: int = DEFAULT_TIMEOUT

    def __post_init__(self) -> None:
        check_command("bump.resolver", self.resolver)
        require(self.timeout > 0, "`bump.timeout` must be at least 1 second")


@dataclass
class Ci:
    install: str = ""
    shards: int = 1
    bump_tags: str = ""

    def __post_init__(self) -> None:
        require(1 <= self.shards <= 256, "`ci.shards` must be from 1 to 256")
        require(
            not re.fullmatch(r"\s*patchq\s*([\[<>=!~][^@]*)?", self.install, re.IGNORECASE),
            "`ci.install` names patchq alone, and a package of that name on an index is not this tool",
            "Give a path, or `git+URL@COMMIT`.",
        )


@dataclass
class PatchSettings:
    tests: str | list[str] | None = None
    status: str | None = None
    needs: list[str] | None = None
    kind: str | None = None
    depends: list[str] | None = None
    mutants: list[str] = field(default_factory=list)
    allow: list[str] = field(default_factory=list)
    untested_hunks: list[str] = field(default_factory=list)
    changes_tests: list[str] = field(default_factory=list)
    strip: int | None = None

    def __post_init__(self) -> None:
        check_strip("patches.NAME.strip", self.strip)
        _one_of("patches.NAME.kind", self.kind or "fix", KINDS, "a kind of patch")
        for rule in self.allow:
            _one_of("patches.NAME.allow", rule, RULES, "a rule")
