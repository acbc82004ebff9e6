"""The git program, run so that nothing around it decides what it does."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import IO

from patchq import posix
from patchq.errors import MachineError
from patchq.treepath import show

# What git exports to hooks to point at *their* repository: `git rev-parse --local-env-vars`, less the configuration.
_REPOSITORY_VARIABLES = frozenset(
    [
        "GIT_ALTERNATE_OBJECT_DIRECTORIES",
        "GIT_COMMON_DIR",
        "GIT_DIR",
        "GIT_GRAFT_FILE",
        "GIT_IMPLICIT_WORK_TREE",
        "GIT_INDEX_FILE",
        "GIT_NAMESPACE",
        "GIT_NO_REPLACE_OBJECTS",
        "GIT_OBJECT_DIRECTORY",
        "GIT_PREFIX",
        "GIT_QUARANTINE_PATH",
        "GIT_REPLACE_REF_BASE",
        "GIT_SHALLOW_FILE",
        "GIT_WORK_TREE",
    ]
)


class GitError(MachineError):
    """git failed. `detail` is what it said."""


def user_environment() -> dict[str, str]:
    """Return the user's environment, with credentials and proxies, but pointing at no repository."""
    return {name: value for name, value in os.environ.items() if name not in _REPOSITORY_VARIABLES}


class Git:
    """One repository, named outright, so that git never searches upward for an enclosing one."""

    def __init__(self, git_dir: Path, work_tree: Path | None = None) -> None:
        self.git_dir = git_dir
        self._cwd = work_tree
        self._program = ["git", f"--git-dir={git_dir}"]
        if work_tree:
            self._program.append(f"--work-tree={work_tree}")
        self._env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")} | {
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_LITERAL_PATHSPECS": "1",
            "LC_ALL": "C",
            "HOME": os.devnull,  # the personal ignore and attributes files are found without any configuration
            "XDG_CONFIG_HOME": os.devnull,
        }

    def init(self) -> None:
        """Make a repository in the formats that libgit2 reads. A git too old to know the variable has no other."""
        formats = {"GIT_DEFAULT_REF_FORMAT": "files"}
        self.run("init", "--quiet", "--bare", "--template=", "--object-format=sha1", variables=formats)

    def start(
        self,
        *args: str,
        stdin: int | IO[bytes] = subprocess.PIPE,
        stdout: IO[bytes] | None = None,
        env: Mapping[str, str] | None = None,
        detached: bool = False,
    ) -> subprocess.Popen[bytes]:
        """Start git with its output piped. `env` replaces the neutral environment.

        No signal to patchq's process group reaches a `detached` git, so it lives to remove its lock files.
        """
        try:
            return subprocess.Popen(
                [*self._program, *args],
                cwd=self._cwd,
                env=env or self._env,
                stdin=stdin,
                stdout=stdout or subprocess.PIPE,
                stderr=subprocess.PIPE,
                **(posix.OWN_GROUP if detached else {}),
                restore_signals=False,  # past a limit on file size, git then fails and cleans up, and is not killed
            )
        except FileNotFoundError:
            raise MachineError("git is not installed", hint="Install git and run the command again.") from None

    def run(
        self,
        *args: str,
        stdin: bytes | IO[bytes] = b"",
        stdout: IO[bytes] | None = None,
        index: Path | None = None,
        variables: Mapping[str, str] | None = None,
        success: tuple[int, ...] = (0,),
        detached: bool = False,
    ) -> bytes:
        """Run git and return its standard output, unless that goes to the file `stdout`."""
        env = dict(self._env)
        if index:
            env["GIT_INDEX_FILE"] = str(index)
        env.update(variables or {})
        source: int | IO[bytes]
        if isinstance(stdin, bytes):
            source = subprocess.PIPE
            data = stdin
        else:
            source = stdin
            data = None
        with self.start(*args, stdin=source, stdout=stdout, env=env, detached=detached) as process:
            out, err = process.communicate(data)
        if process.returncode not in success:
            name = next(word for word in args if word != "-c" and "=" not in word)
            raise GitError(f"`git {name}` failed in {self.git_dir}", detail=show(err).strip())
        return out or b""

    def exists(self) -> bool:
        """Whether git takes the folder for a repository."""
        return bool(self.run("rev-parse", "--git-dir", success=(0, 128)))

    def has_objects(self, *revisions: str) -> bool:
        """Whether everything that the revisions reach is there."""
        try:
            self.run("rev-list", "--objects", "--quiet", *revisions)
        except GitError:
            return False
        return True

    def line(self, *args: str, index: Path | None = None) -> str:
        return self.run(*args, index=index).decode().strip()
