"""Find the work that a checkout would destroy: whatever is in neither the old series nor the new one."""

import re
from collections import defaultdict
from dataclasses import dataclass
from typing import TYPE_CHECKING

from patchq.errors import WouldLoseWorkError, listing
from patchq.series.model import SUBMODULE, Blob, blob_id
from patchq.stack.store import disk
from patchq.stack.store.entry import Entry
from patchq.stack.store.objects import Store, StoredCommit
from patchq.stack.worktree.operation import held_commits
from patchq.stack.worktree.worktree import APPLIED, BRANCH, PENDING, Survey, WorkTree
from patchq.treepath import show

if TYPE_CHECKING:
    import pygit2

_TRAILER = re.compile(r"[\w-]+: ")


@dataclass(frozen=True)
class Losses:
    operation: str
    commits: dict[str, list["pygit2.Commit"]]  # by the tip that they are reached from
    staged: dict[bytes, Entry]
    edited: list[bytes]
    in_the_way: list[bytes]

    def describe(self) -> list[str]:
        commits = {commit.id: commit for found in self.commits.values() for commit in found}
        lines = []
        if self.operation:
            lines.append(f"unfinished git operation  .git/{self.operation}")
        for commit in commits.values():
            subject = show(commit.raw_message).partition("\n")[0]
            lines.append(f"commit      {str(commit.id)[:10]} {subject}")
        lines += [f"edited      {show(path)}" for path in sorted({*self.staged, *self.edited})]
        lines += [f"in the way  {show(path)}" for path in self.in_the_way]
        return lines

    def refusal(self, worktree: WorkTree) -> WouldLoseWorkError:
        return WouldLoseWorkError(
            f"{worktree.root} has work that is in no patch:",
            detail=listing(self.describe()),
            hint="Commit it and run `patchq export`, or run `patchq apply --force`, which saves it first.",
        )


def find_losses(worktree: WorkTree, survey: Survey, store: Store, target: str, known: list[str]) -> Losses:
    """Find the work that a checkout of `target` would lose. What the `known` commits hold is no loss."""
    head = store.tree_of(survey.head)
    pending = store.tree_of(store.ref(PENDING))
    if pending:
        to_write = [pending, store.tree_of(target)]
    else:
        to_write = [store.tree_of(target)]
    kept = [head, *to_write, *map(store.tree_of, known)]

    def is_kept(path: bytes, entry: Entry) -> bool:
        return any(store.leaf(tree, path) == entry for tree in kept)

    def is_kept_on_disk(path: bytes) -> bool:
        blob = disk.read_file(worktree.root, path)
        entry = None
        if blob:
            entry = blob.mode, blob_id(blob.data)
        return is_kept(path, entry) or is_half_written(path, blob)

    def is_half_written(path: bytes, blob: Blob | None) -> bool:
        entry = store.leaf(pending, path)
        if entry is None or entry == store.leaf(head, path):
            return False
        return blob is None or store.data(entry[1]).startswith(blob.data)

    # Whatever is about to be replaced is read, as git does not report an edit to a file marked assume-unchanged.
    replaced = set()
    for tree in to_write:
        for path in (*store.differences(head, tree), *survey.edited):
            entry = store.leaf(tree, path)
            if entry and entry[0] != SUBMODULE:
                replaced.update(disk.obstacles(worktree.root, path))
            elif disk.read_file(worktree.root, path):
                replaced.add(path)
    lost = sorted(path for path in replaced.union(survey.edited) if not is_kept_on_disk(path))
    tracked = {*survey.edited, *(path for path in lost if store.leaf(head, path))}
    tips = [survey.head, store.ref(BRANCH)]
    if survey.operation:
        tips += held_commits(worktree, store)
    unexported = {tip: _unexported(store, tip, target, known) for tip in dict.fromkeys(tips) if tip}
    return Losses(
        operation=survey.operation,
        commits={tip: commits for tip, commits in unexported.items() if commits},
        staged={path: entry for path, entry in survey.staged.items() if not is_kept(path, entry)},
        edited=[path for path in lost if path in tracked],
        in_the_way=[path for path in lost if path not in tracked],
    )


def _unexported(store: Store, tip: str, target: str, known: list[str]) -> list["pygit2.Commit"]:
    """Return the commits below `tip` that are in no patch. `git format-patch` may have made one of any."""
    walker = store.repository.walk(tip)
    for safe in filter(None, (store.ref(APPLIED), store.ref(PENDING), target, *known)):
        walker.hide(safe)
    own = list(walker)
    if not own:
        return []
    applied = {commit.id for commit in store.chain("", store.ref(APPLIED))}
    by_tree = defaultdict(list)
    for patch in store.chain("", target):
        by_tree[patch.tree].append(patch)

    def is_exported(commit: StoredCommit) -> bool:
        return any(_says_the_same(patch, commit, patch.id not in applied) for patch in by_tree[commit.tree])

    return [
        commit for commit in own if len(commit.parent_ids) > 1 or not is_exported(store.read_commit(str(commit.id)))
    ]


def _says_the_same(patch: StoredCommit, commit: StoredCommit, is_new: bool) -> bool:
    """Whether the patch has the commit's author and message. A new one may add trailers, as `--signoff` does."""
    if patch.author != commit.author:
        return False
    lines = patch.message.rstrip().split("\n")
    while is_new and "\n".join(lines).split() != commit.message.split() and lines and _TRAILER.match(lines[-1]):
        lines.pop()
    return "\n".join(lines).split() == commit.message.split()
