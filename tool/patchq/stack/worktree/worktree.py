"""The work tree as it stands on disk, seen through the git program."""

import shlex
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from patchq.git import Git, GitError, user_environment
from patchq.json_state import read_state
from patchq.stack.store.entry import Entry
from patchq.stack.store.record import Record

BRANCH = "refs/heads/patchq"
BASE = "refs/tags/upstream"
APPLIED = "refs/patchq/applied"  # the last commit that apply checked out
PENDING = "refs/patchq/pending"  # exists while files are being written
SAVED = "refs/patchq/saved"
RESOLUTIONS = "refs/patchq/resolutions"
UNDO = "refs/patchq/undo"  # keep what `undo` needs from git's garbage collection
RESTORED = "refs/patchq/restored"  # where the last `undo` left the files
REPLAYED = "refs/patchq/replayed"  # keeps the commits that wait behind a conflict

_OPERATIONS = (
    "rebase-merge",
    "rebase-apply",
    "MERGE_HEAD",
    "CHERRY_PICK_HEAD",
    "REVERT_HEAD",
    "BISECT_LOG",
    "sequencer",
    "MERGE_AUTOSTASH",
)


@dataclass
class Survey:
    head: str = ""
    on_branch: bool = False
    operation: str = ""  # the file that marks an unfinished rebase, merge or the like
    edited: list[bytes] = field(default_factory=list)  # tracked paths where the index or the file differs from HEAD
    staged: dict[bytes, Entry] = field(default_factory=dict)
    unmerged: list[bytes] = field(default_factory=list)
    untracked: list[bytes] = field(default_factory=list)

    def is_exactly(self, commit: str) -> bool:
        return self.head == commit and self.on_branch and not self.edited and not self.operation


class WorkTree:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.git_dir = root / ".git"
        self.record_path = self.git_dir / "patchq" / "record.json"
        self.edit_path = self.git_dir / "patchq" / "edit.json"
        self.conflict_path = self.git_dir / "patchq" / "conflict.json"
        self.git = Git(self.git_dir, root)

    def read_record(self) -> Record | None:
        """Return what the last apply made, or None if that is not known."""
        return read_state(self.record_path, Record) or read_state(self.edit_path, Record)

    def git_command(self, *words: str) -> str:
        """Return a git command for the user to run on this work tree, from any folder."""
        return shlex.join(["git", "-C", str(self.root), *words])

    def is_vacant(self) -> bool:
        return not self.root.exists() or (self.root.is_dir() and not any(self.root.iterdir()))

    def has_its_objects(self) -> bool:
        """Whether git has all that the refs reach. `undo` checks its own, which may be fifty times as many."""
        return self.git.has_objects(f"--exclude={UNDO}/*", "--all")

    def survey(self, *, untracked: bool = False) -> Survey | None:
        """Return the work tree's state, or None unless patchq made it and git can still read it."""
        if self.git_dir.is_symlink() or not self.record_path.parent.is_dir():
            return None
        output = self._status(untracked)
        if output is None:
            return None
        survey = Survey(operation=unfinished_operation(self.git_dir))
        for line in output.split(b"\0"):
            if line.startswith(b"# branch.oid ") and not line.endswith(b"(initial)"):
                survey.head = line.split()[2].decode()
            elif line.startswith(b"# branch.head "):
                survey.on_branch = b"refs/heads/" + line.split()[2] == BRANCH.encode()
            elif line.startswith(b"1 "):
                _, states, _, _, mode, _, _, object_id, path = line.split(b" ", 8)
                survey.edited.append(path)
                if not states.startswith(b"."):
                    if int(mode, 8):
                        survey.staged[path] = (int(mode, 8), object_id.decode())
                    else:
                        survey.staged[path] = None
            elif line.startswith(b"u "):
                survey.unmerged.append(line.split(b" ", 10)[10])
                survey.edited.append(survey.unmerged[-1])
            elif line.startswith(b"? "):
                survey.untracked.append(line[2:])
        return survey

    def _status(self, untracked: bool) -> bytes | None:
        """Run `git status`. It refreshes the index to keep the next one fast, but on a full disk must do without."""
        options = ["--porcelain=v2", "--branch", "-z", "--no-renames", "--ignore-submodules"]
        options.append(f"--untracked-files={'all' if untracked else 'no'}")
        for may_refresh in (True, False):
            with suppress(GitError):
                variables = {"GIT_OPTIONAL_LOCKS": "1" if may_refresh else "0"}
                return self.git.run("status", *options, variables=variables, detached=True)
        return None

    def tree_on_disk(self, *, untracked: bool = True) -> str:
        """Return the tree that a commit of all but the ignored files would have. The index stays as it is."""
        import shutil  # late, as an apply with nothing to do has no time for these
        import tempfile

        with tempfile.TemporaryDirectory() as folder:
            index = Path(folder) / "index"
            if (self.git_dir / "index").exists():
                shutil.copy2(self.git_dir / "index", index)
            self.git.run("add", "--all" if untracked else "--update", index=index)
            return self.git.line("write-tree", index=index)


def unfinished_operation(git_dir: Path) -> str:
    """Return the name of the file that marks an unfinished rebase, merge or the like, if there is one."""
    return next((name for name in _OPERATIONS if (git_dir / name).exists()), "")


def make_git_dir(git_dir: Path) -> None:
    """Make a work tree's repository, in which no attribute or user setting changes a file's bytes."""
    Git(git_dir).init()
    (git_dir / "HEAD").write_text(f"ref: {BRANCH}\n")
    config = (git_dir / "config").read_text().replace("bare = true", "bare = false")
    (git_dir / "config").write_text(f"{config}[core]\n\tautocrlf = false\n\tlogAllRefUpdates = true\n")
    (git_dir / "info").mkdir()
    (git_dir / "info" / "attributes").write_text("* -text -ident -filter -working-tree-encoding\n")
    (git_dir / "patchq").mkdir()


def conflict_style(git_dir: Path) -> str:
    """Return the `merge.conflictStyle` that the user's own git has in this repository."""
    with Git(git_dir).start("config", "--get", "merge.conflictStyle", env=user_environment()) as process:
        style = process.communicate()[0].decode(errors="replace").strip()
    if style in ("diff3", "zdiff3"):
        return style
    return "merge"
