"""Turn the series into commits. Only objects are written; no ref and no file changes."""

from patchq.errors import PatchError
from patchq.series.apply import Growth, apply_commit
from patchq.series.folder import PatchFile
from patchq.series.model import Commit
from patchq.series.text import Offset
from patchq.stack.objects import Store, TreeView
from patchq.stack.record import AppliedPatch, Record
from patchq.stack.worktree import Entry


def base_commit(store: Store, base_tree: str) -> str:
    """Made from the tree alone, as an archive and a git repository must give the same id."""
    return store.commit(base_tree, "", "Upstream at the pin\n")


def patched(
    store: Store, tree: str, file: str, commit: Commit, growth: Growth | None = None
) -> tuple[str, list[Offset]]:
    """The tree with one commit of a patch file applied."""
    result = apply_commit(file, commit, TreeView(store, tree), growth or Growth())
    changes: dict[bytes, Entry] = dict.fromkeys(result.removed)
    changes |= {path: store.add_blob(blob) for path, blob in result.written.items()}
    return store.edit(tree, changes), result.offsets


def offsets_giving(store: Store, before: str, after: str, file: str, commit: Commit) -> list[Offset] | None:
    """None unless the commit's text, as it stands, turns the one tree into the other."""
    try:
        tree, offsets = patched(store, before, file, commit)
    except PatchError:
        return None
    return offsets if tree == after else None


def commit_series(
    store: Store, pin: str, base_tree: str, files: list[PatchFile], growth: Growth | None = None
) -> Record:
    growth = growth or Growth()
    tree, head = base_tree, base_commit(store, base_tree)
    applied, offsets = [], []
    for file in files:
        for commit in file.parse().commits:
            tree, moved = patched(store, tree, file.file, commit, growth)
            head = store.commit(tree, head, commit.message, commit.author)
            offsets += moved
        applied.append(AppliedPatch(file.file, file.digest, head))
    return Record(pin, base_tree, head, tree, applied, offsets)
