"""Read single paths of the work tree, never through a symlink."""

import os
import stat
from pathlib import Path

from patchq.series.model import EXECUTABLE, REGULAR, SYMLINK, Blob
from patchq.treepath import parents


def _mode(root: Path, path: bytes) -> int:
    try:
        return (root / os.fsdecode(path)).lstat().st_mode
    except FileNotFoundError:
        return 0


def obstacles(root: Path, path: bytes) -> list[bytes]:
    """Return the files and symlinks that would have to go for a file to be written at `path`."""
    for step in (*parents(path), path):
        mode = _mode(root, step)
        if not mode:
            return []
        if not stat.S_ISDIR(mode):
            return [step]
    names = (os.fsencode(child.name) for child in (root / os.fsdecode(path)).iterdir())
    return [found for name in sorted(names) for found in obstacles(root, path + b"/" + name)]


def read_file(root: Path, path: bytes) -> Blob | None:
    if not all(stat.S_ISDIR(_mode(root, parent)) for parent in parents(path)):
        return None
    file = root / os.fsdecode(path)
    mode = _mode(root, path)
    if stat.S_ISLNK(mode):
        return Blob(SYMLINK, os.readlink(os.fsencode(file)))  # noqa: PTH115 - Path would normalise the target
    if stat.S_ISREG(mode):
        return Blob(EXECUTABLE if mode & stat.S_IXUSR else REGULAR, file.read_bytes())
    return None
