"""Folders of the project that are copied into upstream's tree, below the series."""

import os
import stat
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from patchq.config import Project
from patchq.errors import UsageError
from patchq.readings import note_input
from patchq.treepath import is_git_metadata, show

_NOT_COPIED = (".git", "__pycache__", ".DS_Store")


@dataclass(frozen=True)
class OverlayFile:
    source: Path
    mode: int  # as git has it
    data: bytes  # of a link, its target


def read_overlays(project: Project) -> dict[bytes, OverlayFile]:
    """Return each file by its path in the tree."""
    files: dict[bytes, OverlayFile] = {}
    for overlay in project.config.upstream.overlays:
        folder = project.path(overlay.folder)
        if not folder.is_dir():
            hint = "Create it, or correct `upstream.overlays` in patchq.toml."
            raise UsageError(f"the overlay {folder} is not a folder", hint=hint)
        for source in _files_below(folder):
            path = os.fsencode(PurePosixPath(overlay.to) / source.relative_to(folder))
            if is_git_metadata(path) or path in files:
                problem = f"{files[path].source} goes there too" if path in files else "that is git's own"
                raise UsageError(f"{source} cannot be copied to {show(path)}: {problem}")
            files[path] = _read(source)
            note_input(files[path].data, source)
    return files


def source_of(project: Project, path: bytes) -> Path | None:
    """Return where the innermost overlay that covers a path of the tree would have its file."""
    name = PurePosixPath(os.fsdecode(path))
    covering = [overlay for overlay in project.config.upstream.overlays if name.is_relative_to(overlay.to)]
    overlay = max(covering, key=lambda overlay: len(PurePosixPath(overlay.to).parts), default=None)
    return project.path(overlay.folder) / name.relative_to(overlay.to) if overlay else None


def _files_below(folder: Path) -> list[Path]:
    found = []
    for path in sorted(folder.iterdir()):
        if path.name not in _NOT_COPIED:
            found += _files_below(path) if path.is_dir() and not path.is_symlink() else [path]
    return found


def _read(path: Path) -> OverlayFile:
    mode = path.lstat().st_mode
    if stat.S_ISLNK(mode):
        return OverlayFile(path, stat.S_IFLNK, os.readlink(os.fsencode(path)))  # noqa: PTH115 - Path would tidy it
    if not stat.S_ISREG(mode):
        raise UsageError(f"{path} is a special file, which an overlay cannot hold")
    return OverlayFile(path, stat.S_IFREG | (0o755 if mode & stat.S_IXUSR else 0o644), path.read_bytes())
