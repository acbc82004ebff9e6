"""Check a wheel's members, and change them while it is unpacked."""

import os
import subprocess
import zipfile
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath

from patchq.build.runner import run_step
from patchq.build.workspace import Workspace
from patchq.errors import BuildError

ELF_MAGIC = b"\x7fELF"


def require_members(workspace: Workspace, wheel: Path) -> None:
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


def declare_dependencies(workspace: Workspace, root: Path) -> None:
    """Add the target's dependencies to METADATA. They go in as text, as the email package would refold the rest."""
    metadata = next(root.glob("*.dist-info/METADATA"))
    first, *rest = metadata.read_bytes().splitlines(keepends=True)
    added = [f"Requires-Dist: {dependency}\n".encode() for dependency in workspace.toolchain.dependencies]
    metadata.write_bytes(b"".join([first, *added, *rest]))


def normalize_modes(root: Path) -> None:
    """Give each file the mode that git would, so that the builder's umask does not show in the wheel."""
    for path in root.rglob("*"):
        path.chmod(0o755 if path.is_dir() or path.stat().st_mode & 0o100 else 0o644)


def drop_build_paths(workspace: Workspace, root: Path) -> None:
    """Remove the build machine's folders from each library's search path, which auditwheel may leave there."""
    env = workspace.variables()
    for path in filter(_is_elf, sorted(root.rglob("*"))):
        printed = subprocess.run(["patchelf", "--print-rpath", path], capture_output=True, env=env).stdout
        entries = os.fsdecode(printed).strip()  # empty for a static program, too
        kept = ":".join(entry for entry in entries.split(":") if entry.startswith(("$ORIGIN", "${ORIGIN}")))
        if kept != entries:
            change = ["--force-rpath", "--set-rpath", kept] if kept else ["--remove-rpath"]
            run_step(workspace, ["patchelf", *change, str(path)], root)


def _is_elf(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == ELF_MAGIC
