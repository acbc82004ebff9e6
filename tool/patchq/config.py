"""patchq.toml: what it may hold, and where a project's folders are. docs/configuration.md describes each key."""

import os
import re
import shlex
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

from patchq import schema
from patchq.errors import UsageError

FILE_NAME = "patchq.toml"


def _require(condition: object, message: str, hint: str = "") -> None:
    if not condition:
        raise UsageError(message, hint=hint)


def _checked_hex(key: str, value: str, digits: int) -> str:
    _require(
        not value or re.fullmatch(f"[0-9a-fA-F]{{{digits}}}", value),
        f"`{key}` must be {digits} hexadecimal digits, not {value!r}",
        "A pin is exact: branch names, tags and short ids can come to mean something else.",
    )
    return value.lower()


def _check_command(key: str, command: str) -> None:
    try:
        _require(not command or shlex.split(command), f"`{key}` is blank")
    except ValueError as error:
        raise UsageError(f"`{key}` cannot be split into words: {error}") from None


@dataclass
class Archive:
    sha256: str
    pypi: str = ""
    url: str = ""
    path: str = ""
    subdir: str = ""

    def __post_init__(self) -> None:
        self.sha256 = _checked_hex("upstream.archives.sha256", self.sha256, 64)
        _require(self.sha256, "`upstream.archives.sha256` is empty")
        sources = [source for source in (self.pypi, self.url, self.path) if source]
        _require(len(sources) == 1, "each of `upstream.archives` needs exactly one of `pypi`, `url` and `path`")
        _require(
            not self.pypi or re.fullmatch(r"\w[\w.-]*==[\w.!+-]+", self.pypi),
            f"`upstream.archives.pypi` must be NAME==VERSION, not {self.pypi!r}",
        )


@dataclass
class Upstream:
    git: str = ""
    commit: str = ""
    tree: str = ""
    archives: list[Archive] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.commit = _checked_hex("upstream.commit", self.commit, 40)
        self.tree = _checked_hex("upstream.tree", self.tree, 40)
        _require(self.git or self.archives, "`upstream` needs `git` or `archives`")
        _require(self.commit or not self.git, "`upstream.git` needs `upstream.commit`")
        _require(
            self.tree or not self.archives,
            "`upstream.archives` needs `upstream.tree`, to check what the archive holds",
            "In a clone of upstream, `git rev-parse 'COMMIT^{tree}'` prints it.",
        )


@dataclass
class Queue:
    patches: str = "patches"
    worktree: str = "third_party/upstream"


@dataclass
class Build:
    project: str = ""
    command: str = ""
    requires: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        _require(not (self.project and self.command), "`build` takes `project` or `command`, not both")
        _check_command("build.command", self.command)


@dataclass
class Test:
    command: str = ""
    requires: list[str] = field(default_factory=list)
    keep: list[str] = field(default_factory=list)
    timeout: int = 1800

    def __post_init__(self) -> None:
        _check_command("test.command", self.command)
        _require(self.timeout > 0, "`test.timeout` must be at least 1 second")


@dataclass
class Target:
    defines: dict[str, str | bool | int] = field(default_factory=dict)


@dataclass
class Component:
    defines: dict[str, str | bool | int] = field(default_factory=dict)


@dataclass
class PatchSettings:
    tests: str | list[str] | None = None
    status: str | None = None
    needs: list[str] | None = None


@dataclass
class Config:
    upstream: Upstream
    queue: Queue = field(default_factory=Queue)
    build: Build = field(default_factory=Build)
    test: Test = field(default_factory=Test)
    targets: dict[str, Target] = field(default_factory=dict)
    components: dict[str, Component] = field(default_factory=dict)
    patches: dict[str, PatchSettings] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.targets = {"cpu": Target()} | self.targets
        for name in self.targets:
            _require(
                re.fullmatch(r"[A-Za-z0-9]+([._-][A-Za-z0-9]+)*", name),
                f"`targets.{name}`: a target's name goes into a wheel's version",
                "Use letters and digits, joined by `-`, `_` or `.`.",
            )


@dataclass(frozen=True)
class Project:
    """A patchq.toml and the folder that holds it."""

    root: Path
    config: Config

    def path(self, configured: str) -> Path:
        return (self.root / os.path.expanduser(configured)).resolve()  # noqa: PTH111 - Path's raises on ~unknown

    @property
    def patches(self) -> Path:
        return self.path(self.config.queue.patches)

    @property
    def worktree(self) -> Path:
        return self.path(self.config.queue.worktree)

    @property
    def dist(self) -> Path:
        return self.root / "dist"

    def scratch(self) -> Path:
        """The folder for build folders, environments, logs and locks. It hides itself from git."""
        folder = self.root / ".patchq"
        if not (ignore := folder / ".gitignore").exists():
            folder.mkdir(exist_ok=True)
            ignore.write_text("*\n")
        return folder


def find_project(start: Path) -> Project:
    """The nearest project at or above `start`."""
    start = start.resolve()
    root = next((folder for folder in (start, *start.parents) if (folder / FILE_NAME).is_file()), None)
    if root is None:
        raise UsageError(
            f"no {FILE_NAME} in {start} or any folder above it",
            hint=f"Change to your project's folder, or write a {FILE_NAME} with [upstream] `git` and `commit`.",
        )
    file = root / FILE_NAME
    try:
        project = Project(root, schema.load(Config, tomllib.loads(file.read_text(encoding="utf-8-sig"))))
        _check_folders(project)
    except UnicodeDecodeError as error:
        raise UsageError(f"{file} is not UTF-8: {error}", hint="Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{file}: {error}") from None
    except UsageError as error:
        raise UsageError(f"{file}: {error.message}", hint=error.hint) from None
    return project


def _check_folders(project: Project) -> None:
    worktree = project.worktree
    hint = "The work tree is remade from the pin and the patches, so it needs a folder of its own."
    _require(not project.root.is_relative_to(worktree), "`queue.worktree` holds the project itself", hint)
    _require(not project.patches.is_relative_to(worktree), "`queue.patches` lies inside `queue.worktree`", hint)
    for folder in (project.root / ".git", project.root / ".patchq", project.patches):
        _require(not worktree.is_relative_to(folder), f"`queue.worktree` lies inside {folder.name}", hint)
