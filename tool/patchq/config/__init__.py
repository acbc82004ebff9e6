"""patchq.toml: what it may hold, and where a project's folders are."""

import os
import re
import tomllib
from dataclasses import dataclass, field, replace
from pathlib import Path

from patchq.config import schema
from patchq.config.build import Build, Component, Target
from patchq.config.gate import Bump, Check, Ci, PatchSettings, Test
from patchq.config.pin import Queue, Upstream
from patchq.config.presets import preset_folder, with_preset
from patchq.config.values import require
from patchq.errors import UsageError
from patchq.readings import read_input

FILE_NAME = "patchq.toml"


@dataclass
class Config:
    upstream: Upstream
    queue: Queue = field(default_factory=Queue)
    build: Build = field(default_factory=Build)
    test: Test = field(default_factory=Test)
    check: Check = field(default_factory=Check)
    bump: Bump = field(default_factory=Bump)
    ci: Ci = field(default_factory=Ci)
    targets: dict[str, Target] = field(default_factory=dict)
    components: dict[str, Component] = field(default_factory=dict)
    patches: dict[str, PatchSettings] = field(default_factory=dict)
    preset: str = ""
    """A preset, whose settings fill in those that the file leaves out. See docs/reference/configuration.md#presets."""

    def __post_init__(self) -> None:
        self.targets = {"cpu": Target()} | self.targets
        for name in self.targets:
            require(
                re.fullmatch(r"[A-Za-z0-9]+([._-][A-Za-z0-9]+)*", name),
                f"`targets.{name}`: a target's name goes into a wheel's version",
                "Use letters and digits, joined by `-`, `_` or `.`.",
            )


@dataclass(frozen=True)
class Project:
    """A patchq.toml and the folder that holds it."""

    root: Path
    config: Config

    def at(self, upstream: Upstream) -> "Project":
        """Return the same project with another pin."""
        return Project(self.root, replace(self.config, upstream=upstream))

    def path(self, configured: str) -> Path:
        return (self.root / os.path.expanduser(configured)).resolve()  # noqa: PTH111 - Path's raises on ~unknown

    @property
    def patches(self) -> Path:
        return self.path(self.config.queue.patches)

    @property
    def worktree(self) -> Path:
        return self.path(self.config.queue.worktree)

    @property
    def preset_folder(self) -> Path | None:
        """The folder of the files that ship with the preset."""
        if not self.config.preset:
            return None
        return preset_folder(self.config.preset)

    @property
    def build_project(self) -> Path | None:
        """The folder of the project that makes the wheel."""
        configured = self.config.build.project
        if configured == "{preset}" and self.preset_folder:
            return self.preset_folder
        if not configured:
            return None
        return self.path(configured)

    @property
    def dist(self) -> Path:
        return self.root / "dist"

    def scratch(self) -> Path:
        """Return the folder for build folders, environments, logs and locks. It hides itself from git."""
        folder = self.root / ".patchq"
        ignore = folder / ".gitignore"
        if not ignore.exists():
            folder.mkdir(exist_ok=True)
            ignore.write_text("*\n")
        return folder


def find_root(start: Path) -> Path:
    """Return the nearest folder at or above `start` that has a patchq.toml."""
    start = start.resolve()
    root = next((folder for folder in (start, *start.parents) if (folder / FILE_NAME).is_file()), None)
    if root is None:
        raise UsageError(
            f"no {FILE_NAME} in {start} or any folder above it",
            hint="Change to your project's folder, or run `patchq init` to start one here.",
        )
    return root


def find_project(start: Path) -> Project:
    root = find_root(start)
    return parse_project(root, read_input(root / FILE_NAME))


def load_config(settings: bytes) -> Config:
    """Return what the text of a patchq.toml says, with all that it takes from its preset."""
    return schema.load(Config, with_preset(tomllib.loads(settings.decode("utf-8-sig"))))


def parse_project(root: Path, settings: bytes) -> Project:
    """Return the project that has this text as its patchq.toml."""
    file = root / FILE_NAME
    try:
        project = Project(root, load_config(settings))
        check_folders(project)
    except UnicodeDecodeError as error:
        raise UsageError(f"{file} is not UTF-8: {error}", hint="Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        is_unmerged = re.search(rb"^<{7} ", settings, re.MULTILINE)
        hint = "A merge has left conflict markers in it. Run `patchq resolve`." if is_unmerged else ""
        raise UsageError(f"{file}: {error}", hint=hint) from None
    except UsageError as error:
        raise UsageError(f"{file}: {error.message}", hint=error.hint) from None
    return project


def check_folders(project: Project) -> None:
    worktree = project.worktree
    hint = "The work tree is remade from the pin and the patches, so it needs a folder of its own."
    require(not project.root.is_relative_to(worktree), "`queue.worktree` holds the project itself", hint)
    require(not project.patches.is_relative_to(worktree), "`queue.patches` lies inside `queue.worktree`", hint)
    for folder in (project.root / ".git", project.root / ".patchq", project.patches):
        require(not worktree.is_relative_to(folder), f"`queue.worktree` lies inside {folder.name}", hint)
    for overlay in project.config.upstream.overlays:
        folder = project.path(overlay.folder)
        is_apart = not (folder.is_relative_to(worktree) or worktree.is_relative_to(folder))
        is_apart = is_apart and not project.root.is_relative_to(folder)
        require(is_apart, f"the overlay `{overlay.folder}` holds the project or the work tree, or lies in that", hint)
