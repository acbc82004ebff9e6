"""The commands of a build, as values: what `--dry-run` prints is what runs."""

import shlex
import sys
from dataclasses import dataclass
from pathlib import Path

from patchq.build.workspace import Workspace


@dataclass(frozen=True)
class Only:
    """The one thing that an earlier step leaves in a folder, whose name is not known before."""

    folder: Path

    def find(self) -> Path:
        return next(self.folder.iterdir())


Command = list[str | Only]


@dataclass(frozen=True)
class WheelSteps:
    """The commands that make a wheel. Each writes into a folder of `stage` that is named after it."""

    stage: Path
    build: Command
    repair: Command
    unpack: Command
    pack: Command
    repair_requires: list[str]
    label: str  # the local part of the wheel's version

    @property
    def all(self) -> list[Command]:
        return [step for step in (self.build, self.repair, self.unpack, self.pack) if step]

    def result(self, name: str) -> Path:
        return Only(self.stage / name).find()


def arguments(step: Command) -> list[str]:
    return [str(word.find()) if isinstance(word, Only) else word for word in step]


def shell_words(step: Command) -> list[str]:
    return [f"{shlex.quote(str(word.folder))}/*" if isinstance(word, Only) else shlex.quote(word) for word in step]


def backend_settings(workspace: Workspace) -> dict[str, str]:
    """Return scikit-build-core's settings. It has one of its own for the build type, and strips by default."""
    settings = {"build-dir": str(workspace.build_dir).replace("{", "{{").replace("}", "}}")}  # it is a format string
    defines = workspace.defines()
    if build_type := defines.pop("CMAKE_BUILD_TYPE", ""):
        settings["cmake.build-type"] = build_type
    if workspace.build_type:
        settings["install.strip"] = "false"
    return settings | {f"cmake.define.{name}": value for name, value in defines.items()}


def version_form(target: str) -> str:
    parts = target.lower().replace("_", ".").replace("-", ".").split(".")
    return ".".join(str(int(part)) if part.isdigit() else part for part in parts)


def wheel_steps(workspace: Workspace, wheel_id: str) -> WheelSteps:
    """Return the commands that make the wheel. Its label is added last, so the project need know nothing of it."""
    stage, settings = workspace.folder / "stage", workspace.project.config.build
    build: Command = [str(workspace.environment.python), "-m", "build", "--wheel", "--no-isolation"]
    build += ["--skip-dependency-check", f"--outdir={stage / 'build'}"]
    build += [f"-C{name}={value}" for name, value in backend_settings(workspace).items()]
    build += [str(workspace.project.build_project)]

    # A sanitized wheel needs its compiler's runtime, so it never leaves this machine.
    repair, requires = _repair(workspace, stage) if settings.repair and not workspace.options.sanitizers else ([], [])
    wheel, label = [sys.executable, "-m", "wheel"], f"{version_form(workspace.options.target)}.{wheel_id}"
    unpack: Command = [*wheel, "unpack", f"--dest={stage / 'unpack'}", Only(stage / ("repair" if repair else "build"))]
    pack: Command = [*wheel, "pack", f"--local-version={label}", f"--dest-dir={stage / 'pack'}", Only(stage / "unpack")]
    return WheelSteps(stage, build, repair, unpack, pack, requires, label)


def _repair(workspace: Workspace, stage: Path) -> tuple[Command, list[str]]:
    """Copy in each library that the platform does not promise and that is not `external`, and tag the wheel."""
    options = [f"--exclude={name}" for name in workspace.toolchain.table.external] + [f"--wheel-dir={stage / 'repair'}"]
    if workspace.toolchain.system == "macos":
        return ["delocate-wheel", "--sanitize-rpaths", *options, Only(stage / "build")], ["delocate>=0.13"]
    step: Command = ["auditwheel", "repair", "--zip-compression-level=0", *options, Only(stage / "build")]
    return step, ["auditwheel>=6.4", "patchelf>=0.17"]
