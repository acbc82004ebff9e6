"""Read what the user has made of a conflict, and refuse it while it is unfinished."""

import os
import re
from collections import Counter

from patchq.errors import ConflictError, listing
from patchq.series.model import SUBMODULE
from patchq.stack.replay.conflict import conflicted_paths, revival_warnings, title_of
from patchq.stack.replay.model import Pick, Replay
from patchq.stack.store.entry import Entry
from patchq.stack.store.objects import Store
from patchq.stack.worktree.worktree import Survey, WorkTree
from patchq.treepath import show

_MARKER = re.compile(rb"^(?:(?:<{7}|>{7}|\|{7})(?: .*)?|={7})\r?$", re.MULTILINE)


def tree_at_conflict(worktree: WorkTree, survey: Survey, store: Store, replay: Replay, pick: Pick) -> str:
    """Return the tracked files as they stand, staged or committed or neither."""
    if (
        survey.on_branch
        or survey.operation
        or replay.head not in {commit.id for commit in store.chain("", survey.head)}
    ):
        raise ConflictError(
            f"the work tree is no longer at the conflict in {title_of(replay, pick)}",
            hint="Finish any git operation there, or run `patchq rebase --abort`.",
        )
    return worktree.tree_on_disk(untracked=False)


def refuse_markers(worktree: WorkTree, store: Store, replay: Replay, pick: Pick, tree: str) -> None:
    ours = store.tree_of(replay.head)
    # A line like a marker may be source: a heading's underline, or a test of merges.
    theirs = sum(
        (_markers(store, entry) for entry in store.changes(store.read_commit(pick.old)).values()), Counter[bytes]()
    )
    found = []
    for path in store.differences(ours, tree):
        entry = store.leaf(tree, path)
        if not entry:
            continue
        extra = _markers(store, entry) - _markers(store, store.leaf(ours, path)) - theirs
        if extra:
            data = store.data(entry[1])
            starts = (marker.start() for marker in _MARKER.finditer(data) if marker[0] in extra)
            for start in starts:
                line = data.count(b"\n", 0, start) + 1
                found.append(f"{worktree.root / show(path)}:{line}")
    if found:
        raise ConflictError(
            f"conflict markers are left in {title_of(replay, pick)}:",
            detail=listing(found),
            hint="Remove them, then run `patchq rebase --continue`.",
        )


def resolved_tree(worktree: WorkTree, survey: Survey, store: Store, replay: Replay, pick: Pick) -> str:
    """Return the tracked files as they stand, if no conflict is left in them."""
    tree = tree_at_conflict(worktree, survey, store, replay, pick)
    refuse_markers(worktree, store, replay, pick, tree)
    marked = store.tree_of(replay.marked)
    undecided = [path for path in survey.unmerged if store.leaf(tree, path) == store.leaf(marked, path)]
    if undecided and not replay.is_remembered:
        advice = "Edit or delete each, or keep it as it is with `git add`. Then run `patchq rebase --continue`."
        raise ConflictError(
            f"{title_of(replay, pick)} has conflicts about whole files, which are binary, or were deleted or moved:",
            detail=conflicted_paths(worktree, replay, pick, [os.fsdecode(path) for path in undecided]),
            hint="\n".join([*revival_warnings(replay, pick), advice]),
        )
    return tree


def _markers(store: Store, entry: Entry) -> Counter[bytes]:
    if not entry or entry[0] == SUBMODULE:
        return Counter()
    return Counter(_MARKER.findall(store.data(entry[1])))
