"""The user's own git repository, in which a project may lie. It is used with the user's settings."""

import os
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from patchq.config import FILE_NAME
from patchq.git import GitError, user_environment
from patchq.treepath import show
from patchq.urls import without_credentials


def top_folder(root: Path) -> Path:
    """Return the repository's top, from which GitHub counts paths; the project's root if there is no repository."""
    return next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)


def is_in_repository(folder: Path) -> bool:
    return is_repository(top_folder(folder))


def is_repository(folder: Path) -> bool:
    """Whether a folder is a repository's top. A copy of a submodule has a .git file that leads nowhere."""
    dot_git = folder / ".git"
    return dot_git.is_dir() or (
        dot_git.is_file() and git_agrees(Path("/"), "rev-parse", "--resolve-git-dir", str(dot_git))
    )


def ask_git(folder: Path, *args: str, stdin: bytes = b"", variables: Mapping[str, str] | None = None) -> bytes:
    # Without that variable `git status` writes the index, and leaves its lock behind if it is killed.
    env = {**user_environment(), "GIT_OPTIONAL_LOCKS": "0", **(variables or {})}
    result = subprocess.run(["git", *args], cwd=folder, env=env, input=stdin, capture_output=True)
    if result.returncode:
        name = next(word for word in args if not word.startswith("-") and "=" not in word)
        raise GitError(f"`git {name}` failed in {folder}", detail=without_credentials(show(result.stderr).strip()))
    return result.stdout


def git_agrees(folder: Path, *args: str) -> bool:
    """Return the answer of a git command that gives it as its exit code."""
    try:
        ask_git(folder, *args)
    except GitError:
        return False
    return True


def is_ignored(path: Path, *, is_folder: bool = False) -> bool:
    """Whether the repository around a path, which need not exist, ignores it. One that it tracks is not ignored."""
    if is_folder and not path.exists():
        name = f"{path}/"
    else:
        name = str(path)
    return is_in_repository(path) and git_agrees(top_folder(path), "check-ignore", "--quiet", name)


def gitlink_at(root: Path, path: str) -> str:
    """Return the commit that the index has for a submodule, or "" if that path is none."""
    try:
        entry = ask_git(root, "--literal-pathspecs", "ls-files", "--stage", "-z", "--", path).split(b"\0")[0]
    except GitError:
        return ""
    about, _, name = os.fsdecode(entry).partition("\t")
    if about.startswith("160000") and Path(name) == Path(path):
        return about.split()[1]
    return ""


def ask_paths(folder: Path, command: str, *args: str) -> list[str]:
    return [os.fsdecode(path) for path in ask_git(folder, command, "-z", *args).split(b"\0") if path]


@dataclass(frozen=True)
class RepositoryFiles:
    """All that the repository's folder holds. An entry may be a folder, such as a submodule."""

    tracked: list[Path]
    untracked: list[Path]
    ignored: list[Path]


def repository_files(root: Path) -> RepositoryFiles | None:
    """List the repository that the project lies in. None if there is none, or if it ignores the project."""
    top = top_folder(root)

    def listed(*options: str) -> list[Path]:
        return [top / path for path in ask_paths(top, "ls-files", *options)]

    try:
        tracked = listed("--cached")
        untracked = listed("--others", "--exclude-standard")
        ignored = listed("--others", "--ignored", "--exclude-standard", "--directory")
    except GitError:
        return None
    if root / FILE_NAME not in (*tracked, *untracked):
        return None
    return RepositoryFiles(tracked, untracked, ignored)
