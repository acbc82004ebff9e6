"""Turn the series into commits. Only objects are written; no ref and no file changes."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace

from patchq.errors import PatchError
from patchq.series.apply import Growth, apply_commit
from patchq.series.folder import PatchFile
from patchq.series.level import has_known_level, read_to_fit
from patchq.series.model import Commit, Patch
from patchq.series.offset import Fuzzed, Offset
from patchq.series.text import Remarks
from patchq.stack.store.apply_cache import ApplyCache, FileEffects
from patchq.stack.store.entry import Entry
from patchq.stack.store.objects import Store, TreeView
from patchq.stack.store.record import APPLIER_VERSION, AppliedPatch, Record
from patchq.treepath import show

Steps = list[tuple[FileEffects, str]]  # for each commit of a patch: its effect, and the tree that it gives


@dataclass
class Fuzz:
    """How the hunks of some patches may be placed where they do not fit exactly, and which were."""

    most: dict[str, int] = field(default_factory=dict)  # by file, the context lines that may go at each end
    used: list[Fuzzed] = field(default_factory=list)
    # What is tried next for those files. It gets a tree and a commit that does not apply, and may give the next tree.
    merge: Callable[[str, str, Commit], str | None] = lambda tree, file, commit: None
    merged: list[str] = field(default_factory=list)


def base_commit(store: Store, base_tree: str) -> str:
    """Return the pin's commit. It is made from the tree alone, so that an archive and a repository give one id."""
    return store.commit(base_tree, "", "Upstream at the pin\n")


def patched(store: Store, tree: str, file: str, commit: Commit) -> tuple[str, Remarks]:
    """Return the tree with one commit of a patch file applied."""
    remarks = Remarks()
    return store.edit(tree, _effect(store, tree, file, commit, Growth(), remarks, 0).changes), remarks


def offsets_giving(store: Store, before: str, after: str, file: str, commit: Commit) -> list[Offset] | None:
    """Return the offsets at which the commit's text turns the one tree into the other, or None if it does not."""
    try:
        tree, remarks = patched(store, before, file, commit)
    except PatchError:
        return None
    if tree == after:
        return remarks.offsets
    return None


def read_for(store: Store, tree: str, file: PatchFile, fuzz: int = 0) -> Patch:
    """Read a patch at the -p level that fits this tree."""

    def result(patch: Patch) -> str:
        return _apply(store, tree, patch, Growth(), Remarks(), Fuzz({file.file: fuzz}))[-1][1]

    return read_to_fit(file, TreeView(store, tree), result)


def commit_series(
    store: Store,
    pin: str,
    base_tree: str,
    files: list[PatchFile],
    growth: Growth | None = None,
    cache: ApplyCache | None = None,
    fuzz: Fuzz | None = None,
) -> Record:
    growth = growth or Growth()
    fuzz = fuzz or Fuzz()
    record = Record(pin, base_tree, base_commit(store, base_tree), base_tree, [], [], applier=APPLIER_VERSION)
    tree = base_tree
    head = record.head
    for file in files:
        strip = 1 if file.strip is None else file.strip
        may_keep = True
        steps = []
        if cache:
            steps = _repeat(store, tree, cache.recall(file))
        if not steps:
            grown = growth.total
            remarks = Remarks()
            most = fuzz.most.get(file.file, 0)
            patch = read_for(store, tree, file, most)
            steps = _apply(store, tree, patch, growth, remarks, fuzz)
            strip = patch.strip
            record.notes.extend([*patch.notes, *remarks.notes])
            fuzz.used += remarks.fuzzed
            # A patch that counts toward the limit, or that gave a warning, is not cached, as both must recur.
            is_plain = growth.total == grown and not (patch.notes or remarks.notes or remarks.fuzzed)
            may_keep = is_plain and file.file not in fuzz.merged and has_known_level(file, patch)
        for effect, tree in steps:
            head = store.commit(tree, head, effect.message, effect.author)
            record.offsets.extend(effect.offsets)
        if cache and may_keep:
            cache.keep(file, [effect for effect, _ in steps])
        record.patches.append(AppliedPatch(file.file, file.digest, head, strip, file.strip is not None))
    return replace(record, head=head, tree=tree)


def refuse_changes_to(store: Store, reserved: Collection[bytes], record: Record) -> None:
    """Raise if a patch changes one of these files, which are overlays'."""
    below = base_commit(store, record.base_tree)
    if not reserved:
        return
    for patch in record.patches:
        changed = store.differences(store.tree_of(below), store.tree_of(patch.commit))
        path = next((path for path in changed if path in reserved), None)
        if path:
            remedy = "Make that change in the overlay's file, and take it out of the patch."
            raise PatchError(patch.file, 1, f"it changes {show(path)}, which comes from an overlay", remedy=remedy)
        below = patch.commit


def _effect(
    store: Store, tree: str, file: str, commit: Commit, growth: Growth, remarks: Remarks, fuzz: int
) -> FileEffects:
    view = TreeView(store, tree)
    result = apply_commit(file, commit, view, growth, fuzz)
    changes: dict[bytes, Entry] = dict.fromkeys(result.removed)
    changes |= {path: store.add_blob(blob) for path, blob in result.written.items()}
    remarks.offsets += result.remarks.offsets
    remarks.notes += result.remarks.notes
    remarks.fuzzed += result.remarks.fuzzed
    return FileEffects(view.seen, changes, commit.message, commit.author, result.remarks.offsets)


def _apply(store: Store, tree: str, patch: Patch, growth: Growth, remarks: Remarks, fuzz: Fuzz) -> Steps:
    steps = []
    for commit in patch.commits:
        try:
            effect = _effect(store, tree, patch.file, commit, growth, remarks, fuzz.most.get(patch.file, 0))
        except PatchError:
            merged = None
            if patch.file in fuzz.most:
                merged = fuzz.merge(tree, patch.file, commit)
            if merged is None:
                raise
            fuzz.merged.append(patch.file)
            changes = {path: store.leaf(merged, path) for path in store.differences(tree, merged)}
            effect = FileEffects({}, changes, commit.message, commit.author, [])
        tree = store.edit(tree, effect.changes)
        steps.append((effect, tree))
    return steps


def _repeat(store: Store, tree: str, effects: list[FileEffects]) -> Steps:
    """Apply a patch by replaying its cached effect. Return nothing if a file that it read has changed."""
    steps = []
    for effect in effects:
        if not effect.holds_for(store, tree):
            return []
        tree = store.edit(tree, effect.changes)
        steps.append((effect, tree))
    return steps
