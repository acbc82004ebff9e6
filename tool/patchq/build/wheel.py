"""Build a scikit-build-core project's wheel in the kept build folder, repair it, and label it for dist/."""

import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

import build

from patchq.build import contents
from patchq.build.runner import run_step
from patchq.build.steps import Step, WheelSteps, arguments, backend_settings, version_form, wheel_steps
from patchq.build.workspace import Workspace
from patchq.errors import BuildError, MachineError, PatchqError, UsageError


def build_wheel(workspace: Workspace, project_dir: Path, wheel_id: str) -> Path:
    def run(step: Step) -> None:
        run_step(workspace, arguments(step), steps.stage)

    steps = wheel_steps(workspace, wheel_id)
    _install_requirements(workspace, project_dir, steps)
    shutil.rmtree(steps.stage, ignore_errors=True)
    (steps.stage / "pack").mkdir(parents=True)
    try:
        workspace.reporter.step(f"Building for {workspace.options.target} (log: {workspace.log})")
        for step in filter(None, (steps.build, steps.repair, steps.unpack)):
            run(step)
        [root] = (steps.stage / "unpack").iterdir()
        contents.require_members(workspace, root)
        contents.declare_dependencies(workspace, root)
        if steps.repair and workspace.toolchain.system == "linux":
            contents.drop_build_paths(workspace, root)
        run(steps.pack)
        return _publish(workspace, next((steps.stage / "pack").iterdir()))
    finally:
        shutil.rmtree(steps.stage, ignore_errors=True)


def _install_requirements(workspace: Workspace, project_dir: Path, steps: WheelSteps) -> None:
    def runner(cmd: Sequence[str], cwd: str | None = None, extra_environ: Mapping[str, str] | None = None) -> None:
        run_step(workspace, cmd, project_dir, extra_environ)

    environment, settings = workspace.environment, backend_settings(workspace)
    try:
        builder = build.ProjectBuilder(project_dir, str(environment.python), runner)
        requires = ["build>=1.2", *builder.build_system_requires, *workspace.project.config.build.requires]
        requires += steps.repair_requires
        if environment.isolated:
            environment.require(requires)
            environment.require([*requires, *builder.get_requires_for_build("wheel", settings)])
        elif missing := _absent(requires) or _absent([*builder.get_requires_for_build("wheel", settings)]):
            hint = "Install that, or build without --no-isolation."
            raise MachineError(f"the build needs {', '.join(missing)}", hint=hint)
    except build.BuildBackendException as error:
        if isinstance(error.exception, PatchqError):
            raise error.exception from None
        raise BuildError(f"the build backend failed: {error}", hint=f"See {workspace.log}.") from None
    except build.BuildException as error:
        raise UsageError(f"`build.project` cannot be built: {error}") from None


def _absent(requirements: list[str]) -> list[str]:
    """From the environment that patchq runs in. A path or URL cannot be looked up, and is left to the build."""
    named = [item for item in requirements if re.match(r"\w[\w.-]*(?![\w.-]*[:/])", item)]
    return sorted({chain[-1] for item in named for chain in build.check_dependency(item)})


def _publish(workspace: Workspace, wheel: Path) -> Path:
    """Move the wheel to dist/ in place of this target's older ones."""
    dist = workspace.dist
    dist.mkdir(exist_ok=True)
    published = Path(shutil.move(wheel, dist / wheel.name))
    name, target = re.escape(wheel.name.partition("-")[0]), re.escape(version_form(workspace.options.target))
    for other in dist.iterdir():
        if other != published and re.fullmatch(rf"{name}-[^-+]+\+{target}\.b[0-9a-f]{{11}}-.*\.whl", other.name):
            other.unlink()
    return published
