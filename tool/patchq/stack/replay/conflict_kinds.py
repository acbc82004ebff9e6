"""Say what kind of conflict a merge has at each path, from the three trees."""

import os

from patchq.stack.replay.model import ConflictKind
from patchq.stack.store.merge import Merged, is_text
from patchq.stack.store.objects import Store


def conflict_kinds(store: Store, base: str, ours: str, theirs: str, merged: Merged) -> dict[str, ConflictKind]:
    """Return the kind of each path's conflict. `ours` is upstream's tree, and `theirs` the patch's."""
    kinds = {name: _kind(store, base, ours, theirs, merged, name) for name in merged.conflicts}
    if ConflictKind.RENAMED_BY_BOTH in kinds.values():  # the file's two new names belong to that conflict
        halves = ConflictKind.RENAMED_UPSTREAM, ConflictKind.RENAMED_BUT_DELETED
        kinds |= {path: ConflictKind.RENAMED_BY_BOTH for path, kind in kinds.items() if kind in halves}
    return kinds


def _kind(store: Store, base: str, ours: str, theirs: str, merged: Merged, name: str) -> ConflictKind:
    path = os.fsencode(name)
    old, upstream, patched = (store.leaf(tree, path) for tree in (base, ours, theirs))
    # git may have moved such a file aside, to PATH~LABEL.
    if any(store.is_folder(tree, folder) for tree in (ours, theirs) for folder in (path, path.rpartition(b"~")[0])):
        return ConflictKind.FILE_AND_FOLDER
    if upstream and patched:
        if not old:
            return ConflictKind.BOTH_ADDED
        has_lines = all(is_text(store, entry) for entry in (old, upstream, patched))
        return ConflictKind.BOTH_CHANGED if has_lines else ConflictKind.BINARY
    if old and (upstream or patched):
        return ConflictKind.DELETED_BY_PATCH if upstream else ConflictKind.DELETED_UPSTREAM
    if old:
        return ConflictKind.RENAMED_BY_BOTH
    if patched:
        return ConflictKind.RENAMED_BY_PATCH if merged.sides(name)[1] else ConflictKind.RENAMED_BUT_DELETED
    return ConflictKind.RENAMED_UPSTREAM
