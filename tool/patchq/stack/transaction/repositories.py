"""Read and move HEAD and index entries in the user's own repositories. Moving them twice is harmless."""

import os
import subprocess
import tempfile
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from patchq import posix
from patchq.config import Project
from patchq.enclosing import ask_git, git_agrees, top_folder
from patchq.errors import MachineError
from patchq.git import GitError, user_environment
from patchq.reporter import Reporter
from patchq.stack.transaction.step import GitChange, Head, IndexEntries
from patchq.stack.writeback.project_file import Gitlink
from patchq.treepath import show
from patchq.upstream.remote import GitSource, locate

_LOCK_SECONDS = 2  # for a `git status`, such as an editor's, to let go of the index


def head_of(checkout: Path) -> Head:
    """Return HEAD, which has no commit if the folder is not a repository's top or nothing is committed."""
    if not (checkout / ".git").exists():
        return Head("")
    try:
        lines = ask_git(checkout, "rev-parse", "HEAD", "--symbolic-full-name", "HEAD", "--").splitlines()
    except GitError:
        return Head("")
    if lines[1] == b"HEAD":
        return Head(lines[0].decode())
    return Head(lines[0].decode(), os.fsdecode(lines[1]))


def git_dir_of(top: Path) -> Path:
    return Path(os.fsdecode(ask_git(top, "rev-parse", "--absolute-git-dir").removesuffix(b"\n")))


def read_index(top: Path) -> IndexEntries:
    entries: IndexEntries = {}
    for line in os.fsdecode(ask_git(top, "ls-files", "--stage", "-z")).split("\0")[:-1]:
        entry, _, path = line.partition("\t")
        entries.setdefault(path, []).append(entry)
    return entries


def read_commit_entries(top: Path, commit: str) -> IndexEntries:
    """Return the index that a checkout of the commit would have."""
    entries = {}
    for line in os.fsdecode(ask_git(top, "ls-tree", "-r", "-z", commit)).split("\0")[:-1]:
        about, _, path = line.partition("\t")
        mode, _, object_id = about.split()
        entries[path] = [f"{mode} {object_id} 0"]
    return entries


def fetch_into(checkout: Path, source: GitSource) -> None:
    """Give a checkout the source's commit, if it lacks it. Only objects are added."""
    # A fetch that was cut off may have left the commit without its files.
    is_whole = ("rev-list", "--objects", "--quiet", "--missing=allow-promisor", source.commit, "--not", "--all")
    if git_agrees(checkout, "cat-file", "-e", source.commit) and git_agrees(checkout, *is_whole):
        return
    options = ["--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head"]
    if ask_git(checkout, "rev-parse", "--is-shallow-repository").strip() == b"true":
        options.append("--depth=1")
    ask_git(checkout, "fetch", *options, "--", source.location or "origin", source.commit, variables=source.variables)


def wait_for_index(git_dir: Path, folder: Path) -> None:
    lock = git_dir / "index.lock"
    deadline = time.monotonic() + _LOCK_SECONDS
    while lock.exists() and time.monotonic() < deadline:
        time.sleep(0.02)
    if lock.exists():
        raise MachineError(
            f"another git command is using {folder}",
            hint=f"Let it finish. If none is running, remove {lock}. Then run the command again.",
        )


def move_repository(top: Path, change: GitChange, command: str) -> None:
    """Set the index entries, and then HEAD. The files are the step's own business."""
    if change.entries:
        no_id = "0" * (len(change.before.commit) or 40)
        lines = [f"0 {no_id}\t{path}" for path in change.entries]
        lines += [f"{entry}\t{path}" for path, entries in change.entries.items() for entry in entries]
        _write(top, "update-index", "-z", "--index-info", lines=lines)
    if change.added:
        _write(top, "update-index", "--add", "--remove", "-z", "--stdin", lines=change.added)
    if change.before != change.after and head_of(top) != change.after:
        _keep_head(top)
        if _is_still_branch(top, change.after):
            _write(top, "symbolic-ref", "-m", f"patchq {command}", "HEAD", change.after.branch)
        else:
            _write(top, "update-ref", "--no-deref", "-m", f"patchq {command}", "HEAD", change.after.commit)
    with suppress(GitError):  # git's plumbing takes an entry for changed until it has the file's times
        _write(top, "update-index", "-q", "--unmerged", "--refresh")


def with_branch(root: Path, link: Gitlink) -> Gitlink:
    """Return the link with the branch that its checkout is on, for `undo` to go back to."""
    return replace(link, before_branch=head_of(root / link.path).branch)


def move_submodule(project: Project, link: Gitlink, reporter: Reporter) -> None:
    """Record the commit in the project's index. The checkout follows if it is at the old one and has no edits."""
    folder = project.root / link.path
    top = top_folder(project.root)
    _write(top, "update-index", "--add", "--cacheinfo", f"160000,{link.after},{folder.relative_to(top)}")
    head = head_of(folder).commit
    if head in ("", link.after):
        return
    with suppress(GitError):
        if head == link.before and not ask_git(folder, "status", "--porcelain", "--untracked-files=no"):
            fetch_into(folder, GitSource(locate(project.root, project.config.upstream.git), link.after))
            _keep_head(folder)
            target = ["--detach", link.after]
            if _is_still_branch(folder, Head(link.after, link.after_branch)):
                target = [link.after_branch.removeprefix("refs/heads/")]
            _write(folder, "checkout", "--quiet", "--no-overwrite-ignore", *target, "--")
            if not ask_git(folder, "status", "--porcelain", "--untracked-files=no"):  # or its own submodules lag
                return
    reporter.warn(
        f"the checkout in {link.path} is behind. Run `patchq source --into {link.path}` before you commit,\n"
        "as `git commit -a` and `git add` record whichever commit is checked out there."
    )


def _is_still_branch(top: Path, head: Head) -> bool:
    if not head.branch:
        return False
    return ask_git(top, "for-each-ref", "--format=%(objectname)", head.branch).decode().strip() == head.commit


def _keep_head(top: Path) -> None:
    """Give a ref to the commit that HEAD is about to leave, if none reaches it."""
    commit = head_of(top).commit
    if commit and not ask_git(top, "for-each-ref", "--count=1", "--contains", commit):
        _write(top, "update-ref", f"refs/patchq/left/{commit[:12]}", commit)


def _write(top: Path, *args: str, lines: list[str] | None = None) -> None:
    """Run a git command that writes. No signal to patchq reaches it, so it leaves no lock in the user's repository."""
    wait_for_index(git_dir_of(top), top)
    with tempfile.TemporaryFile() as stdin:  # a pipe would end in the middle of a path if patchq were killed
        stdin.write(b"".join(os.fsencode(line) + b"\0" for line in lines or ()))
        stdin.seek(0)
        pipes = {"stdin": stdin, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
        options = {"cwd": top, "env": user_environment(), "restore_signals": False, **pipes, **posix.OWN_GROUP}
        process = subprocess.Popen(["git", *args], **options)  # `run` would kill it on an interrupt
        said = process.communicate()[1]
    if process.returncode:
        raise GitError(f"`git {args[0]}` failed in {top}", detail=show(said).strip())
