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
    """How a patch's tests and upstream's own are run. Patterns are read as in `.gitignore`."""

    command: str = ""
    """Runs once for each of a patch's tests, such as `pytest {tests}`. See docs/explanation/evidence.md#with-a-report.
    """
    prepare: str = ""
    """Compiles or collects before each test. See docs/explanation/evidence.md#prepare."""
    requires: list[str] = field(default_factory=list)
    """Python packages for the tests."""
    keep: list[str] = field(default_factory=list)
    """Patterns of upstream's paths whose changes stay when their patch is left out. See
    docs/explanation/gate.md#leaving-a-patch-out.
    """
    inputs: list[str] | None = None
    """Patterns of the shared files that cached verdicts depend on, such as `["tests/conftest.py", "../common"]`. The
    default is all of the repository. See docs/explanation/gate.md#the-cache.
    """
    variables: list[str] = field(default_factory=list)
    """Variables that count for the cache although they change with each run, such as `GITHUB_REF`."""
    timeout: int | None = None
    """Seconds for one run, in place of the default limits. See docs/explanation/evidence.md#time-limits."""
    suite: str = ""
    """The command that runs upstream's own tests. See docs/how-to/suite.md."""
    suite_test: str = ""
    """Runs one test of the suite where `command` cannot, for a value such as `Test: suite:test-sampling`. See
    docs/how-to/discover.md#a-suite-with-another-runner.
    """
    suite_components: list[str] = field(default_factory=list)
    """The components that the suite's build needs. The gate adds them where a patch's tests are the suite's."""

    def __post_init__(self) -> None:
        check_command("test.command", self.command)
        check_command("test.prepare", self.prepare)
        check_command("test.suite", self.suite)
        check_command("test.suite_test", self.suite_test)
        require(not self.suite_test or "{tests}" in self.suite_test, "`test.suite_test` needs `{tests}`")
        require("{tests}" not in self.suite, "`test.suite` runs all of upstream's tests, so it takes no `{tests}`")
        require(self.timeout is None or self.timeout > 0, "`test.timeout` must be at least 1 second")


@dataclass
class Check:
    """The settings of the gate's rules. An adopted series can start with some rules off. See
    docs/explanation/gate.md#rules.
    """

    rules: dict[str, str] = field(default_factory=dict)
    """`error`, `warning` or `off` for any rule, such as `{ no-test = "warning", no-status = "off" }`."""
    siblings: list[list[str]] = field(default_factory=list)
    """Lists of upstream's folders that do the same work, such as `[["ggml/src/ggml-cuda", "ggml/src/ggml-sycl"]]`."""

    def __post_init__(self) -> None:
        for rule, level in self.rules.items():
            _one_of("check.rules", rule, RULES, "a rule")
            _one_of(f"check.rules.{rule}", level, LEVELS, "a level")
        require(all(len(group) > 1 for group in self.siblings), "each list in `check.siblings` needs two folders")


@dataclass
class Bump:
    """The settings of `patchq bump`."""

    resolver: str = ""
    """A command that resolves conflicts. It runs as the build command does. See docs/how-to/bump.md#a-resolver."""
    timeout: int = DEFAULT_TIMEOUT
    """The seconds that the resolver gets for one conflict."""

    def __post_init__(self) -> None:
        check_command("bump.resolver", self.resolver)
        require(self.timeout > 0, "`bump.timeout` must be at least 1 second")


@dataclass
class Ci:
    """The settings of the generated workflows. See docs/how-to/ci.md#github-workflows."""

    install: str = ""
    """What pip installs to get patchq, which is on no index: a path, or `git+URL@COMMIT`. The default is the
    repository's variable `PATCHQ_INSTALL`.
    """
    shards: int = 1
    """How many runners share the gate's proofs."""
    publish: bool = False
    """Whether a tag publishes its wheels, with a pip index for each target. That replaces the repository's GitHub Pages
    site. See docs/how-to/wheels.md#publishing.
    """
    bump_tags: str = ""
    """A pattern such as `v*`, for the nightly `bump --tags`. By default the nightly follows upstream's head."""

    def __post_init__(self) -> None:
        require(1 <= self.shards <= 256, "`ci.shards` must be from 1 to 256")
        require(
            not re.fullmatch(r"\s*patchq\s*([\[<>=!~][^@]*)?", self.install, re.IGNORECASE),
            "`ci.install` names patchq alone, and a package of that name on an index is not this tool",
            "Give a path, or `git+URL@COMMIT`.",
        )


@dataclass
class PatchSettings:
    """Stands in for a patch's trailers, where you would rather not edit it. See docs/reference/patches.md#trailers.

    `NAME` is the patch's number, its name with or without the number, or a prefix of its name.
    """

    tests: str | list[str] | None = None
    """A `Test:` value, or a list of them."""
    status: str | None = None
    """Its `Upstream-Status:`."""
    needs: list[str] | None = None
    """Its `Test-Needs:`."""
    kind: str | None = None
    """Its `Kind:`."""
    depends: list[str] | None = None
    """Its `Depends-On:`."""
    mutants: list[str] = field(default_factory=list)
    """Its mutants: files, or shell patterns of files. See docs/explanation/gate.md#mutants."""
    allow: list[str] = field(default_factory=list)
    """Rules whose findings do not count for this patch."""
    untested_hunks: list[str] = field(default_factory=list)
    """More `Untested-Hunk:` values."""
    changes_tests: list[str] = field(default_factory=list)
    """More `Changes-Test:` values."""
    strip: int | None = None
    """Its `-p` level, which overrides that of a `series` file."""

    def __post_init__(self) -> None:
        check_strip("patches.NAME.strip", self.strip)
        _one_of("patches.NAME.kind", self.kind or "fix", KINDS, "a kind of patch")
        for rule in self.allow:
            _one_of("patches.NAME.allow", rule, RULES, "a rule")
