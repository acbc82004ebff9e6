"""What a build depends on, as hashes: for the wheel's version, and to know when a result may be kept."""

import os
import sysconfig
from dataclasses import asdict
from pathlib import Path

from patchq.build.workspace import Workspace
from patchq.files import digest_of, sha256_of

# CMake reads these once and then keeps what it read, and scikit-build-core passes on the last ones.
_VARIABLES = (
    *("CC", "CXX", "CUDACXX", "CFLAGS", "CXXFLAGS", "CUDAFLAGS", "LDFLAGS", "MACOSX_DEPLOYMENT_TARGET", "ARCHFLAGS"),
    *("CMAKE_GENERATOR", "CMAKE_TOOLCHAIN_FILE", "CMAKE_ARGS", "SKBUILD_CMAKE_ARGS", "SKBUILD_CMAKE_DEFINE"),
    *("SKBUILD_CMAKE_BUILD_TYPE", "AUDITWHEEL_PLAT"),
)


def _settings(workspace: Workspace) -> list[object]:
    """Return the build's settings, without this machine's paths unless the user gave some."""
    toolchain, variables = workspace.toolchain, {name: os.environ.get(name) for name in _VARIABLES}
    chosen = [workspace.defines(filled=False), sorted(workspace.options.sanitizers), toolchain.unfilled_env]
    return [*chosen, toolchain.versions, variables, sysconfig.get_config_var("SOABI")]


def compilers_id(workspace: Workspace) -> str:
    """Return a digest of the compilers' versions. make and ninja do not notice one that is upgraded in place."""
    tools = workspace.toolchain.table.tools
    return digest_of({name: version for name, version in workspace.toolchain.versions.items() if tools[name].program})


def configuration_id(workspace: Workspace) -> str:
    """Return a digest of all that CMake's cache depends on."""
    launchers = {name: value for name, value in workspace.variables().items() if name.endswith("_COMPILER_LAUNCHER")}
    places = [workspace.defines(), workspace.toolchain.env, str(workspace.build_dir), str(workspace.source.path)]
    return digest_of(_settings(workspace), launchers, places)


def build_inputs(workspace: Workspace) -> str:
    """Return a digest of a build's inputs, without the source and whatever a `build.command` reads by itself."""
    settings, toolchain = workspace.project.config.build, workspace.toolchain
    files = _file_hashes(workspace, workspace.project.path(settings.project)) if settings.project else {}
    packing = [toolchain.dependencies, toolchain.table.external, toolchain.table.contains]
    pin = workspace.project.config.upstream
    what = [workspace.options.target, workspace.components, asdict(settings), pin.commit, pin.rev]
    return digest_of(what, _settings(workspace), packing, files)


def wheel_id(workspace: Workspace, inputs: str) -> str:
    """Return the wheel's id, which is the same on every machine. Its letter keeps it from being read as a number."""
    source = workspace.source.as_json() | {"source": None}
    # Beside the tree, these decide the wheel's bytes: its bill of materials, and the times of its members.
    statuses = {name: table.status for name, table in workspace.project.config.patches.items() if table.status}
    described = [[patch.digest for patch in workspace.source.patches], statuses, os.environ.get("SOURCE_DATE_EPOCH")]
    return "b" + digest_of(source, inputs, described)[:11]


def _file_hashes(workspace: Workspace, project_dir: Path) -> dict[str, str]:
    """Hash the build project's files. It may be the root, so derived and hidden files are left out."""
    project = workspace.project
    skipped = {project.worktree, project.patches, project.dist}
    hashes = {}
    for name, folders, files in os.walk(project_dir):
        here = Path(name)
        folders[:] = [f for f in folders if here / f not in skipped and not _is_derived(here / f)]
        for file in (here / f for f in files if not f.startswith(".")):
            if file.is_file():
                hashes[str(file.relative_to(project_dir))] = sha256_of(file)
    return hashes


def _is_derived(folder: Path) -> bool:
    marked = any((folder / marker).exists() for marker in ("pyvenv.cfg", "CMakeCache.txt"))
    return marked or folder.name.startswith(".") or folder.name == "__pycache__"
