"""What a build depends on, as hashes: for the wheel's version, and to know when a result may be kept."""

import hashlib
import os
import shutil
import stat
import subprocess
import sysconfig
from dataclasses import asdict
from functools import cache
from pathlib import Path

from patchq.build.included import included_files
from patchq.build.workspace import Workspace
from patchq.config import Project
from patchq.files import digest_of, sha256_of
from patchq.listing import Listing, describe, list_folder

# CMake reads these once and then keeps what it read, and scikit-build-core passes on the last ones.
_VARIABLES = (
    *("CC", "CXX", "CUDACXX", "CFLAGS", "CXXFLAGS", "CUDAFLAGS", "LDFLAGS", "MACOSX_DEPLOYMENT_TARGET", "ARCHFLAGS"),
    *("CMAKE_GENERATOR", "CMAKE_TOOLCHAIN_FILE", "CMAKE_ARGS", "SKBUILD_CMAKE_ARGS", "SKBUILD_CMAKE_DEFINE"),
    *("SKBUILD_CMAKE_BUILD_TYPE", "AUDITWHEEL_PLAT"),
)
# The system's packages keep their files' times, so these folders need not be read.
_PACKAGED = ("/usr/bin", "/usr/sbin", "/bin", "/sbin")


def _settings(workspace: Workspace) -> list[object]:
    """Return the build's settings, without this machine's paths unless the user gave some."""
    toolchain, variables = workspace.toolchain, {name: os.environ.get(name) for name in _VARIABLES}
    chosen = [workspace.defines(filled=False), sorted(workspace.options.sanitizers), toolchain.unfilled_env]
    if workspace.options.coverage:
        chosen.append("coverage")
    return [*chosen, toolchain.versions, variables, sysconfig.get_config_var("SOABI")]


def program_id(path: Path) -> str:
    """Return what tells a program from another build of it, and is the same on each machine. "" if it is no program."""
    try:
        found = path.stat()
        if not stat.S_ISREG(found.st_mode) or not found.st_mode & 0o111:
            return ""
        if str(path.parent) in _PACKAGED:
            return f"{found.st_size} {int(found.st_mtime)}"
        with path.open("rb") as stream:  # the start of a large one has its build id
            return f"{found.st_size} {hashlib.sha256(stream.read(1 << 16)).hexdigest()}"
    except OSError:
        return ""


@cache
def compiler_id(name: str) -> list[str]:
    """Return a compiler's identity, with the version that it gives, as it may be a wrapper around another."""
    path = shutil.which(name)
    if not path:
        return []
    try:
        said = subprocess.run([path, "--version"], stdin=subprocess.DEVNULL, capture_output=True, timeout=60).stdout
    except (OSError, subprocess.TimeoutExpired):
        said = b""
    return [program_id(Path(path).resolve()), said.hex()]


def _default_compilers() -> list[list[str]]:
    """Return the identities of the C and C++ compilers that CMake takes where no target chooses others."""
    words = f"{os.environ.get('CC', 'cc')} {os.environ.get('CXX', 'c++')}".split()
    return [compiler_id(word) for word in words if not word.startswith("-")]


def compilers_id(workspace: Workspace) -> str:
    """Return a digest of the compilers. make and ninja do not notice one that is upgraded in place."""
    tools = workspace.toolchain.table.tools
    versions = {name: version for name, version in workspace.toolchain.versions.items() if tools[name].program}
    return digest_of(versions, _default_compilers())


def configuration_id(workspace: Workspace) -> str:
    """Return a digest of all that CMake's cache depends on."""
    launchers = {name: value for name, value in workspace.variables().items() if name.endswith("_COMPILER_LAUNCHER")}
    places = [workspace.defines(), workspace.toolchain.env, str(workspace.build_dir), str(workspace.source.path)]
    return digest_of(_settings(workspace), launchers, places)


def build_inputs(workspace: Workspace) -> str:
    """Return a digest of a build's inputs, without the source and whatever a `build.command` reads by itself."""
    settings, toolchain = workspace.project.config.build, workspace.toolchain
    files = {name: sha256_of(file) for name, file in _project_files(workspace).items()}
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
    included = [(name, sha256_of(file)) for name, file in included_files(workspace).items()]
    return "b" + digest_of(source, inputs, described, *included)[:11]


def list_sources(workspace: Workspace) -> Listing:
    """List the tree and the build project, in enough detail to notice any write."""
    tree = workspace.source.path
    files = [*_project_files(workspace).values(), *included_files(workspace).values()]
    own = {str(file): describe(file.stat()) for file in files}
    return list_folder(tree, but=[tree / ".git"]) | own


def _project_files(workspace: Workspace) -> dict[str, Path]:
    """Return the files of `build.project`, and those of the preset, which it may include."""
    project = workspace.project
    if not project.build_project:
        return {}
    found = _files_below(project.build_project, project)
    if project.preset_folder:
        found |= {f"{{preset}}/{name}": file for name, file in _files_below(project.preset_folder, project).items()}
    return found


def _files_below(folder: Path, project: Project) -> dict[str, Path]:
    """Return a folder's files by their relative paths. It may be the root, so derived and hidden files are left out."""
    skipped = {project.worktree, project.patches, project.dist}
    found = {}
    for name, folders, files in os.walk(folder):
        here = Path(name)
        folders[:] = [f for f in folders if here / f not in skipped and not _is_derived(here / f)]
        for file in (here / f for f in files if not f.startswith(".")):
            if file.is_file():
                found[str(file.relative_to(folder))] = file
    return found


def _is_derived(folder: Path) -> bool:
    marked = any((folder / marker).exists() for marker in ("pyvenv.cfg", "CMakeCache.txt"))
    return marked or folder.name.startswith(".") or folder.name == "__pycache__"
