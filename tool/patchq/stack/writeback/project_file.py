"""A file of the project as it is on disk: its bytes, its mode, and whether it is a link."""

import os
import stat
from dataclasses import dataclass
from pathlib import Path

from patchq import posix


@dataclass(frozen=True)
class ProjectFile:
    data: bytes  # of a link, its target
    mode: int  # as `lstat` gives it

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.mode)


# The new state of a project's files; None removes one.
Contents = dict[Path, ProjectFile | None]


@dataclass(frozen=True)
class Gitlink:
    """A submodule of the project, with its commits, and the branches that its checkout is on at each."""

    path: str  # from the project's root
    before: str
    after: str
    before_branch: str = ""
    after_branch: str = ""

    def backward(self) -> "Gitlink":
        return Gitlink(self.path, self.after, self.before, self.after_branch, self.before_branch)


def read_project_file(path: Path) -> ProjectFile | None:
    if path.is_symlink():
        return ProjectFile(os.readlink(os.fsencode(path)), path.lstat().st_mode)  # noqa: PTH115 - Path would tidy it
    if not path.exists():
        return None
    return ProjectFile(path.read_bytes(), path.stat().st_mode)


def new_file(data: bytes) -> ProjectFile:
    """Return a file with the mode that the user's umask gives."""
    return ProjectFile(data, stat.S_IFREG | 0o666 & ~posix.umask())


def project_file(mode: int, data: bytes) -> ProjectFile:
    """Return a file of a tree as a checkout would write it."""
    if stat.S_ISLNK(mode):
        return ProjectFile(data, stat.S_IFLNK | 0o777)
    if mode & stat.S_IXUSR:
        return ProjectFile(data, stat.S_IFREG | 0o777 & ~posix.umask())
    return new_file(data)


def with_data(path: Path, data: bytes) -> Contents:
    """Return the change that gives a file these bytes. It keeps its mode, and a link stays one."""
    target = path.resolve()
    if not target.exists():
        return {target: new_file(data)}
    return {target: ProjectFile(data, target.stat().st_mode)}
