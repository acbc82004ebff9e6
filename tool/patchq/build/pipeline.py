"""The one way from a workspace to its build: a wheel from `build.project`, or whatever `build.command` makes."""

import json
import os
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from patchq.build import incremental
from patchq.build.identity import build_inputs, compilers_id, configuration_id, list_sources, wheel_id
from patchq.build.runner import run_step
from patchq.build.toolchain.tools import examine_devices
from patchq.build.wheel.steps import Command, shell_words, wheel_steps
from patchq.build.workspace import Workspace
from patchq.files import digest_of, write_whole
from patchq.json_state import read_state, write_state
from patchq.listing import Listing
from patchq.stack.store.objects import Store


@dataclass(frozen=True)
class Built:
    wheel: Path | None
    rebuilt: bool


@dataclass(frozen=True)
class _Configuration:
    id: str
    compilers: str


@dataclass(frozen=True)
class _LastWheel:
    id: str
    wheel: str
    compilers: str = ""


@dataclass(frozen=True)
class _Sources:
    files: Listing  # as the last build found them


def build(workspace: Workspace) -> Built:
    """Build the wheel, or run the build command. With neither under [build], nothing is done."""
    settings = workspace.project.config.build
    write_info(workspace)
    if settings.project:
        return _build_project(workspace, workspace.project_folder())
    if settings.command:
        _begin(workspace)
        workspace.environment.require(settings.requires)
        workspace.reporter.step(f"Building for {workspace.options.target} (log: {workspace.log})")
        run_step(workspace, workspace.words(settings.command), workspace.project.root)
    return Built(None, rebuilt=bool(settings.command))


def write_info(workspace: Workspace) -> None:
    """Write the file that PATCHQ_INFO names."""
    write_whole(workspace.folder / "info.json", json.dumps(workspace.as_json(), indent=2).encode() + b"\n")


def _begin(workspace: Workspace) -> None:
    """Start a new log, and see to it that nothing stale in the build folder passes for current.

    If options or CMake's files have changed, CMake forgets its cache. Objects that they do not affect are kept.
    """
    changed = [] if workspace.is_for_proofs else _renew_changed_sources(workspace)
    workspace.log.write_bytes(b"")
    _warn_of_devices(workspace)
    stamp = workspace.folder / "configuration.json"
    last = read_state(stamp, _Configuration)
    current = _Configuration(configuration_id(workspace), compilers_id(workspace))
    if last and last.compilers != current.compilers:
        workspace.reporter.step("The compiler has changed, so everything is compiled again")
        shutil.rmtree(workspace.build_dir)
        workspace.build_dir.mkdir()
    if last != current or any(path.endswith(("/CMakeLists.txt", ".cmake")) for path in changed):
        (workspace.build_dir / "CMakeCache.txt").unlink(missing_ok=True)
        write_state(stamp, current)


def _renew_changed_sources(workspace: Workspace) -> list[str]:
    """Return the sources that have changed since the last build, and give them the time of now.

    make and ninja go by a file's time, which `mv FILE.bak FILE` and `cp -p` set back.
    """
    # The first goes wherever the build folder is restored from, and the second outlives a command that empties it.
    stamps = [workspace.build_dir / ".patchq-sources.json", workspace.folder / "sources.json"]
    last = read_state(stamps[0], _Sources) or read_state(stamps[1], _Sources)
    files = list_sources(workspace)
    changed = [path for path, state in files.items() if not last or last.files.get(path) != state]
    if changed and any(workspace.build_dir.iterdir()):
        shipped = workspace.project.preset_folder  # other projects share it, and it may be read-only
        for path in filter(Path.is_file, map(Path, changed)):
            if not (shipped and path.is_relative_to(shipped)):
                os.utime(path)
        files = list_sources(workspace)
    for stamp in stamps:
        write_state(stamp, _Sources(files))
    return changed


def _warn_of_devices(workspace: Workspace) -> None:
    """Say, before anything is compiled, if this machine's device could not run it. It may be meant for another."""
    if any(device.minimums for device in workspace.toolchain.table.devices.values()):
        for state in examine_devices(workspace.toolchain).values():
            for problem in state.problems:
                workspace.reporter.warn(f"this build will not run here. {problem}")


def _build_project(workspace: Workspace, project_dir: Path) -> Built:
    inputs = build_inputs(workspace)
    stamp = workspace.folder / "wheel.json"
    identity = wheel_id(workspace, inputs)
    compilers = compilers_id(workspace)
    last = read_state(stamp, _LastWheel)
    if last and (last.id, last.compilers) == (identity, compilers) and (workspace.dist / last.wheel).is_file():
        return Built(workspace.dist / last.wheel, rebuilt=False)

    from patchq.build.wheel.make import build_wheel

    stamp.unlink(missing_ok=True)  # from here on, the build folder no longer matches the old wheel
    (workspace.folder / "quick.json").unlink(missing_ok=True)  # nor the last quick build
    _begin(workspace)
    wheel, identity = build_wheel(workspace, project_dir, inputs)
    write_state(stamp, _LastWheel(identity, wheel.name, compilers))
    return Built(wheel, rebuilt=True)


@dataclass(frozen=True)
class _LastBuild:
    tree: str


def build_quickly(workspace: Workspace, suspects: Iterable[bytes] = ()) -> None:
    """Build `build.project`, and install it with the tests' requirements. `suspects` are as for `rebuild`."""
    project_dir, inputs = workspace.project_folder(), build_inputs(workspace)
    requires, stamp = workspace.project.config.test.requires, workspace.folder / "quick.json"
    mark = f"quick {digest_of(inputs, configuration_id(workspace), requires)}"
    write_info(workspace)
    _begin(workspace)
    last = read_state(stamp, _LastBuild)
    can_go_on = last and workspace.environment.holds(mark) and _is_incremental(workspace, last.tree)
    if can_go_on and (steps := incremental.read_steps(workspace)):
        workspace.reporter.step(f"Building for {workspace.options.target} (log: {workspace.log})")
        incremental.rebuild(workspace, steps, suspects)
        return

    from patchq.build.wheel.make import plain_wheel  # late, as the build front end is slow to load

    stamp.unlink(missing_ok=True)
    with plain_wheel(workspace, project_dir, inputs) as wheel:
        workspace.environment.unpack_wheel(wheel, [*workspace.toolchain.dependencies, *requires], mark)
    write_state(stamp, _LastBuild(workspace.source.tree))


def _is_incremental(workspace: Workspace, last_tree: str) -> bool:
    """Whether CMake alone can bring the backend's last build, which was of that tree, up to date."""
    if not workspace.project.config.build.incremental:
        return False
    store = Store(workspace.source.path / ".git")
    return last_tree in store.repository and incremental.only_sources_differ(store, last_tree, workspace.source.tree)


@dataclass(frozen=True)
class BuildPlan:
    target: str
    components: list[str]
    options: dict[str, str | bool]
    missing: list[str]
    defines: dict[str, str]
    dependencies: list[str]
    environment: dict[str, str | None]  # what differs from the user's; None is unset
    commands: list[list[str]]  # each word is quoted for a shell


def plan(workspace: Workspace) -> BuildPlan:
    settings, toolchain, env = workspace.project.config.build, workspace.toolchain, workspace.variables()
    steps: list[Command] = (
        wheel_steps(workspace, "ID").all if settings.project else [[*workspace.words(settings.command)]]
    )
    changed = {name: env.get(name) for name in sorted({*env, *os.environ}) if env.get(name) != os.environ.get(name)}
    return BuildPlan(
        target=workspace.options.target,
        components=workspace.components,
        options=toolchain.values,
        missing=toolchain.missing,
        defines=workspace.defines(),
        dependencies=toolchain.dependencies,
        environment=changed,
        commands=[shell_words(step) for step in steps],
    )
