"""Work out what one commit's changes do to a tree, without touching that tree."""

import re
from dataclasses import dataclass, field, replace
from typing import Protocol

from patchq import limits
from patchq.errors import PatchError
from patchq.series.binary import apply_binary
from patchq.series.model import REGULAR, SYMLINK, Action, Blob, Commit, FileChange, blob_id
from patchq.series.offset import Note
from patchq.series.text import Remarks, apply_hunks
from patchq.treepath import parents, show


class Tree(Protocol):
    def read(self, path: bytes) -> Blob | None:
        """Return the file or symlink at `path`, or None."""

    def files_at(self, path: bytes) -> list[bytes]:
        """List the files below `path`, or `path` itself if it is not a folder."""

    def is_leaf(self, path: bytes) -> bool:
        """Whether there is a file, symlink or submodule at `path`."""

    def is_folder(self, path: bytes) -> bool: ...


@dataclass
class AppliedChanges:
    """What a commit does to a tree: `removed` goes first, and then `written` is written."""

    removed: set[bytes] = field(default_factory=set)
    written: dict[bytes, Blob] = field(default_factory=dict)
    remarks: Remarks = field(default_factory=Remarks)


@dataclass
class Growth:
    """The bytes that a series adds by copies and binary patches, a few lines of which can ask for any amount."""

    total: int = 0

    def add(self, size: int, file: str, change: FileChange) -> None:
        self.total += size
        if self.total > limits.SERIES_GROWTH.most:
            cause = f"with {show(change.path)} the series adds more than the limit of {limits.SERIES_GROWTH}"
            raise PatchError(file, change.line, cause)


def apply_commit(file: str, commit: Commit, tree: Tree, growth: Growth, fuzz: int = 0) -> AppliedChanges:
    result = AppliedChanges()
    for change in commit.changes:  # before anything is inflated
        if change.binary and change.binary.size <= limits.BINARY_FILE_SIZE.most:
            growth.add(change.binary.size, file, change)
    # git lists changes by name, so a file may be created before the one that had its name is renamed away.
    vacated = {c.source for c in commit.changes if c.action in (Action.DELETE, Action.RENAME)}
    changes = []
    for written in commit.changes:
        change = _settled(file, written, tree, result)
        changes.append(change)
        old = _source(file, change, tree, result)
        if change.action not in (Action.MODIFY, Action.DELETE):
            in_tree = tree.is_leaf(change.path) and change.path not in vacated
            if in_tree or change.path in result.written:
                raise PatchError(file, change.line, f"cannot create {show(change.path)}: it exists already")
        data = _new_content(file, change, old.data, result, fuzz)
        new = Blob(change.mode or old.mode, data, old.stored_as if data is old.data else "")
        may_grow = change.action is Action.COPY
        if change.binary:
            may_grow = change.binary.is_delta
        if may_grow:
            growth.add(len(new.data), file, change)
        if change.action is Action.DELETE:
            if new.data:
                raise PatchError(file, change.line, f"cannot delete {show(change.path)}: it has lines besides these")
            result.written.pop(change.path, None)
        elif new.mode == SYMLINK and (not 0 < len(new.data) < 4096 or b"\0" in new.data):
            raise PatchError(file, change.line, f"the symlink {show(change.path)} has no valid target")
        else:
            result.written[change.path] = new
        if change.action in (Action.DELETE, Action.RENAME):
            result.removed.add(change.source)
    for change in changes:
        if change.action is not Action.MODIFY and change.path in result.written:
            _check_room(file, change, tree, result)
    return result


def _settled(file: str, change: FileChange, tree: Tree, result: AppliedChanges) -> FileChange:
    """Return the change with the path that the tree has, of those that its headers name, or as one that makes it."""
    may_create = change.action is Action.MODIFY and len(change.hunks) == 1 and not change.hunks[0].old
    if change.action not in (Action.MODIFY, Action.DELETE) or not (change.other_paths or may_create):
        return change
    paths = (change.path, *change.other_paths)
    found = [path for path in paths if path in result.written or (path not in result.removed and tree.is_leaf(path))]
    if not found:
        if may_create:
            return replace(change, action=Action.CREATE)
        return change
    if len(found) > 1:
        message = f"this diff names both {show(found[0])} and {show(found[1])}, and was applied to the first"
        result.remarks.notes.append(Note(file, change.line, message))
    return replace(change, source=found[0], path=found[0])


def _source(file: str, change: FileChange, tree: Tree, result: AppliedChanges) -> Blob:
    """Return the file that a change starts from. Renames and copies do not see the commit's earlier changes."""
    if change.action is Action.CREATE:
        return Blob(REGULAR, b"")
    if change.action in (Action.RENAME, Action.COPY):
        blob = tree.read(change.source) or result.written.get(change.source)
    else:
        blob = result.written.get(change.source)
        if blob is None and change.source not in result.removed:
            blob = tree.read(change.source)
    if blob is None:
        cause = f"cannot {change.action.value} {show(change.source)}: there is no such file"
        raise PatchError(file, change.line, cause, remedy=_other_level(change, tree))
    return blob


def _other_level(change: FileChange, tree: Tree) -> str:
    """Say how to give the -p level, if the tree has the file under a name with more or fewer leading folders."""
    parts = re.split(rb"/+", b"".join(change.prefixes[:1]) + change.source)
    for level in range(min(len(parts), limits.STRIP.most + 1)):
        path = b"/".join(parts[level:])
        if path != change.source and tree.is_leaf(path):
            return (
                f"The tree has {show(path)}. If that is meant, set `strip = {level}` in patchq.toml, under [queue]\n"
                "or in the patch's table."
            )
    return ""


def _new_content(file: str, change: FileChange, old: bytes, result: AppliedChanges, fuzz: int) -> bytes:
    if change.action is Action.DELETE and old and not (change.hunks or change.binary) and len(change.old_id) >= 7:
        if not blob_id(old).startswith(change.old_id):  # `git diff -D` leaves a deleted file's lines out
            raise PatchError(file, change.line, f"cannot delete {show(change.path)}: it is another version of the file")
        return b""
    if change.binary is None:
        return apply_hunks(file, change, old, result.remarks, fuzz)
    try:
        if change.action is not Action.CREATE and not blob_id(old).startswith(change.old_id):
            raise ValueError("it was made for another version of the file")
        new = apply_binary(old, change.binary)
        if change.action is not Action.DELETE and not blob_id(new).startswith(change.new_id):
            raise ValueError("the result is not the file that its `index` line names")
    except ValueError as error:
        raise PatchError(file, change.line, f"the change to {show(change.path)} does not apply: {error}") from None
    return new


def _check_room(file: str, change: FileChange, tree: Tree, result: AppliedChanges) -> None:
    """Raise if a new file would lie below a file or symlink, or take the place of a folder that keeps files."""
    name = show(change.path)
    for parent in parents(change.path):
        if parent in result.written or (parent not in result.removed and tree.is_leaf(parent)):
            raise PatchError(file, change.line, f"cannot create {name}: {show(parent)} is a file or symlink")
    if not result.removed.issuperset(tree.files_at(change.path)):
        raise PatchError(file, change.line, f"cannot create {name}: a folder has that name")
