"""Turn the series into commits. Only objects are written; no ref and no file changes."""

from patchq.series.apply import apply_commit
from patchq.series.folder import PatchFile
from patchq.stack.objects import Store, TreeView
from patchq.stack.record import AppliedPatch, Record
from patchq.stack.worktree import Entry


def base_commit(store: Store, base_tree: str) -> str:
    """Made from the tree alone, as an archive and a git repository must give the same id."""
    return store.commit(base_tree, "", "Upstream at the pin\n")


def commit_series(store: Store, pin: str, base_tree: str, files: list[PatchFile]) -> Record:
    tree, head = base_tree, base_commit(store, base_tree)
    applied, offsets = [], []
    for file in files:
        for commit in file.parse().commits:
            result = apply_commit(file.file, commit, TreeView(store, tree))
            changes: dict[bytes, Entry] = dict.fromkeys(result.removed)
            tree = store.edit(tree, changes | {path: store.add_blob(blob) for path, blob in result.written.items()})
            head = store.commit(tree, head, commit.message, commit.author)
            offsets += result.offsets
        applied.append(AppliedPatch(file.file, file.digest, head))
    return Record(pin, base_tree, head, tree, applied, offsets)
