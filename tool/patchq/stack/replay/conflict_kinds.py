"""Say what kind of conflict a merge has at each path, from the three trees."""

import os

from patchq.series.model import EXECUTABLE, REGULAR
from patchq.stack.replay.model import ConflictKind
from patchq.stack.store.merge import Merged
from patchq.stack.store.objects import Store

_BINARY_PROBE = 8000  # the bytes in which git looks for a NUL


def conflict_kinds(store: Store, base: str, ours: str, theirs: str, merged: Merged) -> dict[str, ConflictKind]:
    """Return the kind of each path's conflict. `ours` is upstream's tree, and `theirs` the patch's."""
    sides = {path: set[str]() for path in merged.conflicts}
    for stage in merged.stages:
        fields, _, path = stage.partition("\t")
        sides[path].add(fields.split()[2])
    kinds = {path: _kind(store, base, ours, theirs, os.fsencode(path), sides[path]) for path in sides}
    if ConflictKind.RENAMED_BY_BOTH in kinds.values():  # the file's two new names belong to that conflict
        halves = ConflictKind.RENAMED_UPSTREAM, ConflictKind.RENAMED_BUT_DELETED
        kinds |= {path: ConflictKind.RENAMED_BY_BOTH for path, kind in kinds.items() if kind in halves}
    return kinds


def _kind(store: Store, base: str, ours: str, theirs: str, path: bytes, sides: set[str]) -> ConflictKind:
    """Return a conflict's kind. `sides` are the index's stages for the path: 2 is upstream's, and 3 the patch's."""
    old, upstream, patched = (store.leaf(tree, path) for tree in (base, ours, theirs))
    # git may have moved such a file aside, to PATH~LABEL.
    if any(store.is_folder(tree, name) for tree in (ours, theirs) for name in (path, path.rpartition(b"~")[0])):
        return ConflictKind.FILE_AND_FOLDER
    if upstream and patched:
        if not old:
            return ConflictKind.BOTH_ADDED
        is_text = all(
            mode in (REGULAR, EXECUTABLE) and b"\0" not in store.data(id_)[:_BINARY_PROBE]
            for mode, id_ in (old, upstream, patched)
        )
        return ConflictKind.BOTH_CHANGED if is_text else ConflictKind.BINARY
    if old and (upstream or patched):
        return ConflictKind.DELETED_BY_PATCH if upstream else ConflictKind.DELETED_UPSTREAM
    if old:
        return ConflictKind.RENAMED_BY_BOTH
    if patched:
        return ConflictKind.RENAMED_BY_PATCH if "2" in sides else ConflictKind.RENAMED_BUT_DELETED
    return ConflictKind.RENAMED_UPSTREAM
