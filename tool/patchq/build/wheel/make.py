"""Build a scikit-build-core project's wheel in the kept build folder, repair it, and label it for dist/."""

import os
import re
import shutil
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath

import build

from patchq.build.identity import list_sources, wheel_id
from patchq.build.incremental import HEADERS, SOURCES
from patchq.build.runner import run_step
from patchq.build.wheel.repair import drop_build_paths, repair, warn_of_new_glibc
from patchq.build.wheel.sbom import write_sbom
from patchq.build.wheel.steps import Command, WheelSteps, arguments, backend_settings, version_form, wheel_steps
from patchq.build.workspace import Workspace
from patchq.errors import BuildError, MachineError, PatchqError, UsageError
from patchq.files import content_of, digest_of
from patchq.json_state import read_state, write_state
from patchq.listing import Listing
from patchq.stack.store.objects import Store


@dataclass(frozen=True)
class _BackendRequires:
    key: str
    requires: list[str]


def build_wheel(workspace: Workspace, project_dir: Path, inputs: str) -> tuple[Path, str]:
    """Build the wheel to hand out, and return its path in dist/ and its id. `inputs` is from `build_inputs`."""
    steps = wheel_steps(workspace, "")
    before = list_sources(workspace)
    with _built(workspace, project_dir, steps, inputs):
        _refuse_edits_since(workspace, before)
        identity = wheel_id(workspace, inputs)  # only now has CMake said what it includes
        steps = wheel_steps(workspace, identity)
        is_repaired = bool(steps.repair) and repair(workspace, steps)
        _run(workspace, steps, steps.unpack)
        root = steps.result("unpack")
        _declare_dependencies(workspace, root)
        if is_repaired and workspace.toolchain.system == "linux":
            drop_build_paths(workspace, root)
        write_sbom(workspace, root)
        _label_data_folder(root, steps.label)
        _normalize_modes(root)
        (steps.stage / "pack").mkdir()
        _run(workspace, steps, steps.pack)
        return _publish(workspace, steps.result("pack")), identity


@contextmanager
def plain_wheel(workspace: Workspace, project_dir: Path, inputs: str) -> Iterator[Path]:
    """Yield the wheel as the build backend makes it, and remove it afterwards."""
    steps = replace(wheel_steps(workspace, ""), repair=[], repair_requires=[])
    with _built(workspace, project_dir, steps, inputs):
        yield steps.result("build")


@contextmanager
def _built(workspace: Workspace, project_dir: Path, steps: WheelSteps, inputs: str) -> Iterator[None]:
    """Run the backend, and keep the steps' folder until the block ends."""
    _install_requirements(workspace, project_dir, steps, inputs)
    shutil.rmtree(steps.stage, ignore_errors=True)
    steps.stage.mkdir(parents=True)
    try:
        if steps.repair and workspace.toolchain.system == "linux":
            warn_of_new_glibc(workspace)
        workspace.reporter.step(f"Building for {workspace.options.target} (log: {workspace.log})")
        _run(workspace, steps, steps.build)
        _require_members(workspace, steps.result("build"))
        yield
    finally:
        shutil.rmtree(steps.stage, ignore_errors=True)


def _refuse_edits_since(workspace: Workspace, before: Listing) -> None:
    """Raise if a source of the tree was edited during the build, as the wheel would then not have the tree it names."""
    store = Store(workspace.source.path / ".git")
    for name, _ in sorted(before.items() - list_sources(workspace).items()):
        path = os.fsencode(os.path.relpath(name, workspace.source.path))
        entry = store.leaf(workspace.source.tree, path) if path.endswith(SOURCES + HEADERS) else None
        if entry and store.data(entry[1]) != content_of(Path(name)):
            raise BuildError(f"{name} changed during the build", hint="Run the command again.")


def _run(workspace: Workspace, steps: WheelSteps, step: Command) -> None:
    run_step(workspace, arguments(step), steps.stage)


def _install_requirements(workspace: Workspace, project_dir: Path, steps: WheelSteps, inputs: str) -> None:
    def runner(cmd: Sequence[str], cwd: str | None = None, extra_environ: Mapping[str, str] | None = None) -> None:
        run_step(workspace, cmd, project_dir, extra_environ)

    environment = workspace.environment
    try:
        builder = build.ProjectBuilder(project_dir, str(environment.python), runner)
        requires = ["build>=1.2", *builder.build_system_requires, *workspace.project.config.build.requires]
        requires += steps.repair_requires
        if environment.isolated:
            environment.require(requires)
            environment.require([*requires, *_backend_requires(workspace, builder, inputs)])
        elif missing := _absent(requires) or _absent(_backend_requires(workspace, builder, inputs)):
            hint = "Install that, or build without --no-isolation."
            raise MachineError(f"the build needs {', '.join(missing)}", hint=hint)
    except build.BuildBackendException as error:
        if isinstance(error.exception, PatchqError):
            raise error.exception from None
        raise BuildError(f"the build backend failed: {error}", hint=f"See {workspace.log}.") from None
    except build.BuildException as error:
        raise UsageError(f"`build.project` cannot be built: {error}") from None


def _backend_requires(workspace: Workspace, builder: build.ProjectBuilder, inputs: str) -> list[str]:
    """Return what else the backend asks for, such as CMake. Asking takes half a second, so the answer is cached."""
    programs = [(path, Path(path).stat().st_mtime_ns) for path in map(shutil.which, ("cmake", "ninja")) if path]
    stamp = workspace.folder / "requires.json"
    key = digest_of(inputs, str(workspace.environment.python), programs)
    last = read_state(stamp, _BackendRequires)
    if last is None or last.key != key:
        last = _BackendRequires(key, sorted(builder.get_requires_for_build("wheel", backend_settings(workspace))))
        write_state(stamp, last)
    return last.requires


def _absent(requirements: list[str]) -> list[str]:
    """Return the requirements that patchq's own environment lacks. A path or URL is left to the build."""
    named = [item for item in requirements if re.match(r"\w[\w.-]*(?![\w.-]*[:/])", item)]
    return sorted({chain[-1] for item in named for chain in build.check_dependency(item)})


def _publish(workspace: Workspace, wheel: Path) -> Path:
    """Move the wheel to dist/ in place of this target's older ones."""
    dist = workspace.dist
    if not dist.is_dir():  # a folder that the user made is theirs to ignore
        dist.mkdir()
        (dist / ".gitignore").write_text("/.gitignore\n/*.whl\n")
    published = Path(shutil.move(wheel, dist / wheel.name))
    name, target = re.escape(wheel.name.partition("-")[0]), re.escape(version_form(workspace.options.target))
    for other in dist.iterdir():
        if other != published and re.fullmatch(rf"{name}-[^-+]+\+{target}\.b[0-9a-f]{{11}}-.*\.whl", other.name):
            other.unlink()
    return published


def _require_members(workspace: Workspace, wheel: Path) -> None:
    """Raise if the wheel lacks a file that its target must have, as when CMake has left a backend out."""
    with zipfile.ZipFile(wheel) as archive:
        files = [PurePosixPath(name) for name in archive.namelist()]
    members = {str(path) for file in files for path in (file, *file.parents[:-1])}
    for pattern in workspace.toolchain.table.contains:
        if not any(fnmatch(member, pattern) for member in members):
            raise BuildError(
                f"the build gave no {pattern}, so it is no wheel for {workspace.options.target}",
                hint=f"Look for a define that turns the backend off, and for warnings in {workspace.log}.",
            )


def _declare_dependencies(workspace: Workspace, root: Path) -> None:
    """Add the target's dependencies to METADATA. They go in as text, as the email package would refold the rest."""
    metadata = next(root.glob("*.dist-info/METADATA"))
    first, *rest = metadata.read_bytes().splitlines(keepends=True)
    added = [f"Requires-Dist: {dependency}\n".encode() for dependency in workspace.toolchain.dependencies]
    metadata.write_bytes(b"".join([first, *added, *rest]))


def _label_data_folder(root: Path, label: str) -> None:
    """Give the folder of scripts and data the version that `wheel pack` gives the rest. Only pip finds it otherwise."""
    unlabelled = next(root.glob("*.dist-info")).stem
    data = root / f"{unlabelled}.data"
    if data.is_dir():
        data.rename(root / f"{unlabelled.partition('+')[0]}+{label}.data")


def _normalize_modes(root: Path) -> None:
    """Give each file the mode that git would, so that the builder's umask does not show in the wheel."""
    for path in root.rglob("*"):
        path.chmod(0o755 if path.is_dir() or path.stat().st_mode & 0o100 else 0o644)
