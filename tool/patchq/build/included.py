"""The repository's files that CMake read from outside the build project, such as `../options.cmake`."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from patchq.build.workspace import Workspace
from patchq.enclosing import top_folder
from patchq.json_state import read_state


@dataclass(frozen=True)
class _CMakeFiles:
    """A reply of CMake's file API, which scikit-build-core asks for."""

    inputs: list[dict[str, Any]]
    kind: Any
    paths: Any
    version: Any
    globsDependent: Any = None  # since CMake 3.30


def included_files(workspace: Workspace) -> dict[str, Path]:
    """Return them by their paths from the project's root, as of the last time that CMake configured."""
    project = workspace.project
    if not project.build_project:
        return {}
    top = top_folder(project.root)
    covered = [project.build_project, workspace.source.path, project.root / ".patchq", project.preset_folder]
    found = {}
    for file in workspace.build_dir.glob(".cmake/api/v1/reply/cmakeFiles-v1-*.json"):
        reply = read_state(file, _CMakeFiles)
        for entry in reply.inputs if reply else []:
            if entry.get("isExternal") and not entry.get("isCMake"):
                path = Path(os.path.normpath(entry["path"]))
                is_covered = any(folder and path.is_relative_to(folder) for folder in covered)
                if path.is_relative_to(top) and not is_covered and path.is_file() and not _is_installed(path, top):
                    found[os.path.relpath(path, project.root)] = path
    return dict(sorted(found.items()))


def _is_installed(path: Path, top: Path) -> bool:
    """Whether it lies in an environment, which differs from one machine to the next."""
    folders = (folder for folder in path.parents if folder.is_relative_to(top))
    return any((folder / marker).exists() for folder in folders for marker in ("pyvenv.cfg", "conda-meta"))
