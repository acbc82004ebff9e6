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
    """How the patched tree is built."""

    project: str = ""
    """The folder of a scikit-build-core project, which is built into a wheel. `{preset}` is the preset's own."""
    command: str = ""
    """Or any other build command. It runs on every `build` and `test`, and need not make a wheel."""
    requires: list[str] = field(default_factory=list)
    """More Python packages for the build."""
    repair: bool = False
    """Runs auditwheel, or delocate on macOS. That copies in the libraries that the platform does not promise, drops
    search paths into the build machine, and tags the wheel for that machine's glibc or later. See
    docs/how-to/wheels.md#systems-that-are-too-new.
    """
    incremental: bool = False
    """Set it if your build notices every change to a C or C++ file. Proofs and `test --quick` are then much faster. See
    docs/explanation/gate.md#incremental-builds.
    """

    def __post_init__(self) -> None:
        require(not (self.project and self.command), "`build` takes `project` or `command`, not both")
        require(self.project or not self.repair, "`build.repair` needs `build.project`, which makes the wheel")
        check_command("build.command", self.command)


@dataclass
class Probe:
    """Something to look for on this machine: the first program or file that exists and says what is expected."""

    program: list[str] = field(default_factory=list)
    """Places to look, in order: a name on PATH, `$VARIABLE`, or a path with `~`, variables and wildcards. Of a
    wildcard's matches, the highest version comes first.
    """
    file: list[str] = field(default_factory=list)
    """Or such places for a file, such as a header."""
    args: list[str] = field(default_factory=lambda: ["--version"])
    """The program's arguments."""
    match: str = ""
    """A regular expression that the program's output, or the file's first MiB, must match. Its groups, joined by dots,
    are the version.
    """
    help: str = ""
    """What `doctor` and errors say of it."""

    def __post_init__(self) -> None:
        require(bool(self.program) != bool(self.file), "a tool or device takes exactly one of `program` and `file`")
        _check_pattern("match", self.match)


@dataclass
class MajorVersion:
    """What is different for one major version of a tool."""

    defines: Defines = field(default_factory=dict)
    """CMake variables that are added to the tool's."""
    dependencies: list[str] | None = None
    """Requirements that replace the tool's."""


@dataclass
class Tool(Probe):
    """A program or file that the target's build needs.

    These placeholders are filled in later tools' places, in defines, `env` and dependencies, and in the build and test
    commands: `{TOOL}` (its path), `{TOOL.dir}`, `{TOOL.root}` (the folder above that), `{TOOL.version}`,
    `{TOOL.major}`, `{TOOL.minor}`, `{toolchains}`, `{project}`, `{preset}` (the folder of its files), `{machine}`
    (such as `x86_64`), and the three of the pin. Any other text in braces stays as it is.
    """

    install: str = ""
    """The command that installs it, if that is not the target's `setup`. For a tool that has an `option`,
    `patchq setup` runs it. Otherwise it is only shown.
    """
    kit: str = ""
    """Or the toolchain that `patchq setup` installs for it. See docs/how-to/targets.md#patchq-setup."""
    option: str = ""
    """The tool is needed only when this option is set."""
    same_major: str = ""
    """An earlier tool. A place that has another major version than that tool is passed over."""
    replaces: list[str] = field(default_factory=list)
    """Tools that are not needed while this one is."""
    defines: Defines = field(default_factory=dict)
    """CMake variables, which override the target's."""
    env: dict[str, str] = field(default_factory=dict)
    """Variables for the build and test commands."""
    test_env: dict[str, str] = field(default_factory=dict)
    """Variables for the test commands alone, such as those that choose a driver."""
    dependencies: list[str] = field(default_factory=list)
    """Requirements that are added to the wheel's."""
    otherwise: Defines | None = None
    """Makes the tool optional. When it is missing, these defines apply in place of `defines`."""
    major: dict[str, MajorVersion] = field(default_factory=dict)


@dataclass
class Minimum:
    """What one major version of a tool asks of a device."""

    tool: str
    """The tool's name."""
    version: str
    """Its major version."""
    least: dict[str, str]
    """The least version for each of the device's `fields`, such as `{ driver = "580" }`."""
    remedy: str = ""
    """What to tell a user whose device falls short."""


@dataclass
class Device(Probe):
    """Something that the target runs on, such as a GPU.

    `doctor` says that a target can run if one of its devices is found and meets its minimums, or if it lists none.
    Otherwise the patches' tests are `not run`. See docs/how-to/targets.md#tests-with-no-device.
    """

    fields: str = ""
    """A regular expression with named groups. It matches once for each such device, in the same text as `match`."""
    minimums: list[Minimum] = field(default_factory=list)

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_pattern("fields", self.fields)
        for name in (name for minimum in self.minimums for name in minimum.least):
            require(name in re.compile(self.fields).groupindex, f"a device's `fields` has no group named `{name}`")


@dataclass
class Option:
    """A setting of the target, which `-o NAME=VALUE` changes."""

    default: str | bool = ""
    """A string, or true or false for a switch."""
    help: str = ""
    """What `doctor` and errors say of it."""
    define: str = ""
    """A CMake variable that gets the value, unless that is empty."""
    pattern: str = ""
    """A regular expression that a value must match."""
    choices: dict[str, Defines] = field(default_factory=dict)
    """For each allowed value, a table of defines."""
    excludes: dict[str, str | bool] = field(default_factory=dict)
    """Values of other options that are refused while this one is set, such as `{ cpu = "native" }`."""

    def __post_init__(self) -> None:
        _check_pattern("pattern", self.pattern)
        require(
            not self.choices or self.default in self.choices,
            f"an option's `default` must be one of its choices: {', '.join(self.choices)}",
        )


@dataclass
class Jobs:
    """How the generated workflows treat a target. It does not take this table from the target that it extends."""

    release_options: dict[str, str] = field(default_factory=dict)
    """The options of released wheels. The job's `patchq setup` gets them too."""
    release_components: list[str] = field(default_factory=list)
    """The components of released wheels."""
    on_push: bool = True
    """Whether each push to the main branch builds its wheel. If not, only a tag or a run by hand does."""
    nightly_runners: list[str] = field(default_factory=list)
    """GitHub runners on which the nightly workflow runs `patchq test` for this target."""
    nightly_options: dict[str, str] = field(default_factory=dict)
    """The options of those tests, and of the nightly proofs of the patches that need this target."""
    env: dict[str, str] = field(default_factory=dict)
    """Variables for the target's jobs, such as one that picks a device."""
    minutes: int = 120
    """Each job's time limit."""

    def __post_init__(self) -> None:
        require(1 <= self.minutes <= 360, "a target's `ci.minutes` must be from 1 to 360")
        for name, value in self.env.items():
            is_one_line = re.fullmatch(r"\w+", name) and not re.search(r"[\r\n]", value)
            require(is_one_line, f"a target's `ci.env` takes plain names and values of one line, unlike {name!r}")


@dataclass
class Target:
    """One kind of build. `cpu` always exists. See docs/how-to/targets.md."""

    extends: str = ""
    """Another target, whose keys this one adds to or overrides."""
    without: list[str] = field(default_factory=list)
    """Options of that target which this one lacks, with their tools."""
    system: str = ""
    """`linux` or `macos`. By default any system will do."""
    runner: str = ""
    """The GitHub runner for workflows. The default is `ubuntu-24.04`, or `macos-15`."""
    setup: str = ""
    """The command that installs the toolchain. `patchq setup` runs it with bash, and no other command does. Here and
    in a tool's `install`, placeholders such as `{toolchains}` are filled in and quoted, so put no quotes around them.
    """
    defines: Defines = field(default_factory=dict)
    """CMake variables. A tool's override them, then an option's, a component's and `-D`."""
    env: dict[str, str] = field(default_factory=dict)
    """Variables for the build and test commands. An empty value unsets one."""
    external: list[str] = field(default_factory=list)
    """Libraries that `build.repair` leaves out: patterns for auditwheel, substrings for delocate."""
    contains: list[str] = field(default_factory=list)
    """Patterns that members of the wheel must match, or the build fails. So a CPU wheel cannot pass for another."""
    options: dict[str, Option] = field(default_factory=dict)
    tools: dict[str, Tool] = field(default_factory=dict)
    devices: dict[str, Device] = field(default_factory=dict)
    ci: Jobs = field(default_factory=Jobs)

    def __post_init__(self) -> None:
        require(self.system in ("", "linux", "macos"), f"a target's `system` is linux or macos, not {self.system!r}")
        self.runner = self.runner or ("macos-15" if self.system == "macos" else "ubuntu-24.04")


@dataclass
class Component:
    """An optional part of the build, which `--with NAME` adds.

    It is built in the target's folder, so nothing else is compiled again.
    """

    defines: Defines = field(default_factory=dict)
    """CMake variables, which override the target's."""
