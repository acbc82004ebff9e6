"""The git checkouts in a folder that `source --into` writes to: whose they are, and how they get to the pin."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from patchq.config import FILE_NAME
from patchq.enclosing import ask_git, ask_paths, git_agrees, is_repository
from patchq.errors import MachineError, WouldLoseWorkError
from patchq.git import Git, GitError
from patchq.series.model import SUBMODULE
from patchq.stack.store.base_tree import submodule_sources
from patchq.stack.transaction.repositories import fetch_into, git_dir_of, head_of, read_commit_entries
from patchq.stack.transaction.step import GitChange, Head, IndexEntries
from patchq.stack.transaction.transaction import Transaction
from patchq.stack.worktree.worktree import unfinished_operation
from patchq.upstream.cache import import_pin, import_source
from patchq.upstream.remote import GitSource, is_on_a_branch, locate
from patchq.upstream.resolve import reading

Files = dict[bytes, str]  # each file's id, by its path


@dataclass(frozen=True)
class Checkout:
    """The folder itself, or a submodule in it. It is at a commit of upstream's."""

    top: Path
    prefix: bytes  # its path in the folder with a slash, or nothing for the folder itself
    head: Head
    entries: IndexEntries  # of its HEAD
    target: GitSource | None  # where it must go, if the pin says

    @classmethod
    def at(cls, top: Path, prefix: bytes, head: Head, target: GitSource | None) -> "Checkout":
        return cls(top, prefix, head, read_commit_entries(top, head.commit), target)

    def files(self) -> Files:
        files = {}
        for path, (entry,) in self.entries.items():
            mode, object_id, _ = entry.split()
            if int(mode, 8) != SUBMODULE:
                files[self.prefix + os.fsencode(path)] = object_id
        return files

    def changed_modes(self) -> list[bytes]:
        """Return the files whose mode differs from HEAD's. git knows whether this file system keeps modes."""
        options = ("--porcelain=v2", "--no-renames", "--ignore-submodules", "--untracked-files=no")
        rows = [line.split(" ", 8) for line in ask_paths(self.top, "status", *options) if line.startswith("1 ")]
        return [self.prefix + os.fsencode(row[8]) for row in rows if {row[3], row[5]} == {"100644", "100755"}]

    def submodules(self) -> dict[bytes, str]:
        """Return the commit that HEAD has for each submodule, by its path in this checkout."""
        links = {}
        for path, (entry,) in self.entries.items():
            mode, commit, _ = entry.split()
            if int(mode, 8) == SUBMODULE:
                links[os.fsencode(path)] = commit
        return links


def find_checkouts(change: Transaction, folder: Path, last_pin: str, *, is_known: bool) -> list[Checkout]:
    """Return the folder's checkout and those of its submodules. Raise if one is at a commit that upstream lacks.

    `last_pin` is the commit that the folder was last brought to, and `is_known` says that it has been written before.
    """
    project = change.project
    upstream = project.config.upstream
    location = locate(project.root, upstream.git)
    head = head_of(folder)
    if not head.commit:
        if is_repository(folder):
            git_dir_of(folder)  # which raises if git cannot read it, as when it is another user's
        return []
    tree = import_pin(project, Git(change.store.git_dir), change.reporter)
    if location:
        is_upstreams = head.commit in (upstream.commit, last_pin) or _was_a_pin(project.root, head.commit)
    else:
        is_upstreams = is_known or _has_most_files(change, Checkout.at(folder, b"", head, None), tree)
    if not is_upstreams:
        _require_upstreams(change, folder, head.commit, GitSource(location, upstream.commit))
    if not upstream.commit:  # so the checkout's commit stays, and says nothing of the files
        return [Checkout(folder, b"", head, {}, None)]
    outer = Checkout.at(folder, b"", head, GitSource(location, upstream.commit))
    return _with_submodules(change, outer, tree, location)


def _with_submodules(change: Transaction, outer: Checkout, tree: str, location: str) -> list[Checkout]:
    """Return a checkout and those inside it. `tree` is the one that it must get, and `location` is its upstream."""
    store = change.store
    sources = submodule_sources(change.project, store, tree, location, outer.prefix)
    recorded = outer.submodules()
    found = [outer]
    for path in sorted({*sources, *recorded}):
        top = outer.top / os.fsdecode(path)
        head = head_of(top)
        if not head.commit or top.resolve() != top:
            continue
        prefix = outer.prefix + path + b"/"
        source = sources.get(path)
        entry = store.entry(tree, path)
        if source:
            if head.commit not in (source.commit, recorded.get(path)):
                _require_upstreams(change, top, head.commit, source)
            inner_tree = import_source(source, Git(store.git_dir), change.reporter)
            found += _with_submodules(change, Checkout.at(top, prefix, head, source), inner_tree, source.location)
        elif entry and entry[0] == SUBMODULE:
            if entry[1] != head.commit:
                change.reporter.warn(f"{top} is left out of the tree, so it is not moved to commit {entry[1][:12]}")
        elif head.commit == recorded[path]:  # upstream has removed it, so its files go
            found += _with_submodules(change, Checkout.at(top, prefix, head, None), "", "")
    return found


def _was_a_pin(root: Path, commit: str) -> bool:
    with suppress(GitError):
        return bool(ask_git(root, "log", "-1", "--format=%H", f"-S{commit}", "--", FILE_NAME))
    return False


def _has_most_files(change: Transaction, checkout: Checkout, tree: str) -> bool:
    """Whether most of the checkout's files are in the tree. Where the pin has no repository, nothing else can tell."""
    files = checkout.files()
    return 2 * sum(1 for path in files if change.store.leaf(tree, path)) > len(files)


def _require_upstreams(change: Transaction, top: Path, commit: str, source: GitSource) -> None:
    """Raise unless upstream has the commit. What the checkout knows comes first, as that needs no network."""
    if source.commit and git_agrees(top, "merge-base", "--is-ancestor", commit, source.commit):
        return
    for remote in _remotes_at(top, source.location):
        if ask_git(top, "for-each-ref", "--count=1", "--contains", commit, f"refs/remotes/{remote}/"):
            return
    _require_on_a_branch(change, top, commit, source)


def _require_on_a_branch(change: Transaction, top: Path, commit: str, source: GitSource) -> None:
    with reading(source.name):
        if source.location and is_on_a_branch(source, commit, change.reporter):
            return
    raise WouldLoseWorkError(
        f"{top} is at commit {commit[:12]}, which upstream does not have",
        hint="Nothing has changed. If it is another project's checkout, give another folder. If it has commits of\n"
        "yours, make patches of them, and check out the pin there. Then run the command again.",
    )


def _remotes_at(top: Path, location: str) -> list[str]:
    """Return the names of the checkout's remotes that are this repository."""
    names = []
    with suppress(GitError):  # it has no remote
        for setting in ask_paths(top, "config", "--get-regexp", r"^remote\..*\.url$"):
            key, _, url = setting.partition("\n")
            if url.rstrip("/").removesuffix(".git") == location.rstrip("/").removesuffix(".git"):
                names.append(key.removeprefix("remote.").removesuffix(".url"))
    return names


def moves(root: Path, checkouts: list[Checkout]) -> list[GitChange]:
    """Fetch the commit that each checkout must go to, and return the changes to their HEADs and indexes."""
    changes = []
    for checkout in checkouts:
        top = checkout.top
        target = checkout.target
        if target is None or target.commit == checkout.head.commit:
            continue
        operation = unfinished_operation(git_dir_of(top))
        if operation:
            raise WouldLoseWorkError(
                f"a git operation is unfinished in {top}: {operation}",
                hint="Nothing has changed. Finish or abort it, then run the command again.",
            )
        try:
            fetch_into(top, target)
        except GitError as error:
            raise MachineError(f"cannot fetch commit {target.commit[:12]} into {top}", detail=error.detail) from None
        old = checkout.entries
        new = read_commit_entries(top, target.commit)
        entries = {path: new.get(path, []) for path in sorted({*old, *new}) if old.get(path) != new.get(path)}
        changes.append(GitChange(os.path.relpath(top, root), checkout.head, Head(target.commit), entries))
    return changes
