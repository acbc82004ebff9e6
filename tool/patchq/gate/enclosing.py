"""The user's own git repository, in which a project may lie. It is only read, and with the user's settings."""

import os
import subprocess
from pathlib import Path

from patchq.config import FILE_NAME
from patchq.git import GitError, user_environment
from patchq.treepath import show


def top_folder(root: Path) -> Path:
    """The repository's top, from which GitHub counts paths; the project's root if there is no repository."""
    return next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)


def ask_git(folder: Path, *args: str) -> bytes:
    result = subprocess.run(["git", *args], cwd=folder, env=user_environment(), capture_output=True)
    if result.returncode:
        raise GitError(f"`git {args[0]}` failed in {folder}", detail=show(result.stderr).strip())
    return result.stdout


def ask_paths(folder: Path, command: str, *args: str) -> list[str]:
    return [os.fsdecode(path) for path in ask_git(folder, command, "-z", *args).split(b"\0") if path]


def unignored_files(root: Path) -> list[str] | None:
    """None if the project is in no repository, or in one that ignores it."""
    try:
        paths = ask_paths(root, "ls-files", "--cached", "--others", "--exclude-standard")
    except GitError:
        return None
    return paths if FILE_NAME in paths else None
