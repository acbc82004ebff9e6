"""Make commits of patches that do not apply, so that they can be merged as any others are.

Such a patch is put on a tree made for it, in which each hunk's old lines stand at their likeliest place.
"""

from dataclasses import replace

from patchq.errors import PatchError
from patchq.series.cursor import split_lines
from patchq.series.folder import PatchFile
from patchq.series.mismatch import likeliest_span
from patchq.series.model import REGULAR, Action, Blob, Commit, FileChange
from patchq.series.text import Remarks, apply_hunks
from patchq.stack.replay.model import Pick
from patchq.stack.store.apply_series import base_commit, patched, read_for
from patchq.stack.store.entry import Entry
from patchq.stack.store.objects import Store
from patchq.stack.store.record import APPLIER_VERSION, AppliedPatch, Record


def force_series(store: Store, pin: str, base_tree: str, files: list[PatchFile]) -> tuple[Record, list[Pick]]:
    """Return the series with a pick for each commit. The record's commits include the trees that were made up."""
    head, tree, applied, picks = base_commit(store, base_tree), base_tree, [], []
    for file in files:
        patch = read_for(store, tree, file)
        for index, commit in enumerate(patch.commits):
            try:
                tree = patched(store, tree, file.file, commit)[0]
            except PatchError:
                tree = store.edit(tree, _as_expected(store, tree, file.file, commit))
                head = store.commit(tree, head, f"The files that {file.file} expects\n")
                tree = patched(store, tree, file.file, commit)[0]
            head = store.commit(tree, head, commit.message, commit.author)
            picks.append(Pick(head, file.file, index))
        applied.append(AppliedPatch(file.file, file.digest, head, patch.strip, file.strip is not None))
    return Record(pin, base_tree, head, tree, applied, [], applier=APPLIER_VERSION), picks


def _as_expected(store: Store, tree: str, file: str, commit: Commit) -> dict[bytes, Entry]:
    """Return the changes to the tree that the commit needs to apply."""
    changes: dict[bytes, Entry] = {}
    for change in commit.changes:
        if change.action is not Action.MODIFY and change.action is not Action.DELETE:
            changes[change.path] = None
        if change.action is Action.CREATE or change.binary:
            continue
        path = next((path for path in (change.source, *change.other_paths) if store.leaf(tree, path)), change.source)
        entry = store.leaf(tree, path)
        data = store.data(entry[1]) if entry and change.action is not Action.DELETE else b""
        if change.hunks or not entry:
            changes[path] = store.add_blob(Blob(entry[0] if entry else REGULAR, _with_old_lines(file, change, data)))
    return changes


def _with_old_lines(file: str, change: FileChange, data: bytes) -> bytes:
    lines, done = split_lines(data), 0
    is_crlf = change.line_ends_lost and b"\r\n" in data
    for hunk in change.hunks:
        old = [line.replace(b"\n", b"\r\n") for line in hunk.old] if is_crlf else hunk.old
        try:
            apply_hunks(file, replace(change, hunks=(hunk,)), b"".join(lines), Remarks())
        except PatchError:
            start, end = likeliest_span(lines[done:], old, max(hunk.old_start - 1 - done, 0))
            above, below = lines[: done + start], lines[done + end :]
            is_last = hunk.lines[-1][:1] != b" " and hunk.lines[0][:1] == b" "  # both tools tie it to the file's end
            lines = [*above, *old, *([] if is_last else below)]
            done += start + len(old)
    return b"".join(lines)
