"""Build a scikit-build-core project's wheel in the kept build folder, and label it for dist/."""

import re
import shutil
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import build

from patchq.build.runner import run_step
from patchq.build.workspace import Workspace
from patchq.errors import BuildError, MachineError, PatchqError, UsageError


def build_wheel(workspace: Workspace, project_dir: Path, wheel_id: str) -> Path:
    with tempfile.TemporaryDirectory(dir=workspace.folder) as name:
        folder = Path(name)
        plain = _run_backend(workspace, project_dir, folder)
        return _publish(workspace, _label(workspace, plain, wheel_id, folder))


def _run_backend(workspace: Workspace, project_dir: Path, folder: Path) -> Path:
    def runner(cmd: Sequence[str], cwd: str | None = None, extra_environ: Mapping[str, str] | None = None) -> None:
        run_step(workspace, cmd, project_dir, extra_environ)

    environment, extra = workspace.environment, workspace.project.config.build.requires
    settings = {f"cmake.define.{name}": value for name, value in workspace.defines.items()}
    settings["build-dir"] = str(workspace.build_dir).replace("{", "{{").replace("}", "}}")  # it is a format string
    try:
        builder = build.ProjectBuilder(project_dir, str(environment.python), runner)
        requires = [*builder.build_system_requires, *extra]
        environment.require(requires)
        if environment.isolated:
            environment.require([*requires, *builder.get_requires_for_build("wheel", settings)])
        elif missing := builder.check_dependencies("wheel", settings):
            raise _not_installed(", ".join(sorted(chain[-1] for chain in missing)))
        workspace.reporter.step(f"Building for {workspace.options.target} (log: {workspace.log})")
        return Path(builder.build("wheel", folder, settings))
    except build.BuildBackendException as error:
        if isinstance(error.exception, PatchqError):
            raise error.exception from None
        if not environment.isolated and "not available" in str(error):
            raise _not_installed(", ".join(sorted(requires))) from None
        raise BuildError(f"the build backend failed: {error}", hint=f"See {workspace.log}.") from None
    except build.BuildException as error:
        raise UsageError(f"`build.project` cannot be built: {error}") from None


def _not_installed(requirements: str) -> MachineError:
    return MachineError(f"the build needs {requirements}", hint="Install that, or build without --no-isolation.")


def _label(workspace: Workspace, wheel: Path, wheel_id: str, folder: Path) -> Path:
    """Added afterwards, so that any project gets the label, and its own builds and sdists do not."""
    tool = [sys.executable, "-m", "wheel"]
    run_step(workspace, [*tool, "unpack", "--dest", "unpacked", str(wheel)], folder)
    wheel.unlink()
    label = f"{_version_form(workspace.options.target)}.{wheel_id}"
    run_step(workspace, [*tool, "pack", f"--local-version={label}", str(next(folder.glob("unpacked/*")))], folder)
    return next(folder.glob("*.whl"))


def _version_form(target: str) -> str:
    return ".".join(str(int(part)) if part.isdigit() else part for part in re.split("[._-]", target.lower()))


def _publish(workspace: Workspace, wheel: Path) -> Path:
    """Move the wheel to dist/ in place of this target's older ones."""
    dist = workspace.project.dist
    dist.mkdir(exist_ok=True)
    published = Path(shutil.move(wheel, dist / wheel.name))
    name, target = re.escape(wheel.name.partition("-")[0]), re.escape(_version_form(workspace.options.target))
    for other in dist.iterdir():
        if other != published and re.fullmatch(rf"{name}-[^-+]+\+{target}\.b[0-9a-f]{{11}}-.*\.whl", other.name):
            other.unlink()
    return published
