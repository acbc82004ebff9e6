"""Carry commits over to another base, one at a time. Only objects are written."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

from patchq.errors import PatchError
from patchq.series.folder import PatchFile
from patchq.series.model import Commit
from patchq.stack.replay.already_upstream import compare, has_later_form
from patchq.stack.replay.model import ConflictKind, Pick, PickOutcome, Replay
from patchq.stack.replay.proposals import with_proposal
from patchq.stack.store.apply_series import base_commit, offsets_giving, patched
from patchq.stack.store.diffs import stat_and_diff
from patchq.stack.store.merge import ANY_STYLE, Merged, is_text, merge
from patchq.stack.store.objects import Store, StoredCommit
from patchq.stack.store.record import Record
from patchq.stack.store.renames import Renames


def picks_of(store: Store, series: Record) -> list[Pick]:
    """Return every commit of an applied series."""
    picks = []
    below = base_commit(store, series.base_tree)
    for patch in series.patches:
        picks += [Pick(commit.id, patch.file, index) for index, commit in enumerate(store.chain(below, patch.commit))]
        below = patch.commit
    return picks


# Gets a pick that was just merged and is not upstream by its lines, the picks after it and its merge. It may overrule.
Review = Callable[[Pick, list[Pick], Merged], Pick]


def advance(
    store: Store, replay: Replay, files: list[PatchFile], *, past_conflicts: bool = False, review: Review | None = None
) -> Replay:
    """Replay up to the first conflict, or the end. With `past_conflicts`, each goes the patch's way."""
    by_name = {file.file: file for file in files}
    levels = replay.series.levels
    renames = Renames(store)
    for position, pick in enumerate(replay.picks):
        if pick.outcome != PickOutcome.WAITING:
            continue
        old = store.read_commit(pick.old)
        if store.tree_of(old.parent) == store.tree_of(replay.head):
            replay = _settle(store, replay, position, old.tree, PickOutcome.CLEAN)
            continue
        text = None
        if pick.file:
            text = by_name[pick.file].parse(levels[pick.file]).commits[pick.index]
        style = ANY_STYLE if past_conflicts else "merge"
        merged = merge_pick(store, replay, pick, style=style, renames=renames)
        tried, merged = _try(store, replay, position, text, merged, renames)
        if review and tried.outcome not in (PickOutcome.UPSTREAM, PickOutcome.SKIPPED):
            tried = review(tried, replay.picks[position + 1 :], merged)
        if tried.outcome == PickOutcome.UPSTREAM:
            merged = Merged(store.tree_of(replay.head))
        if tried.outcome != PickOutcome.CONFLICT:
            replay = _settle(store, replay, position, merged.tree, PickOutcome(tried.outcome))
            continue
        tried = replace(tried, marked=merged.tree)
        if replay.purpose.mixes_upstreams:
            tried = with_proposal(store, tried, store.tree_of(replay.head), merged)
        replay = replace(replay, picks=[*replay.picks[:position], tried, *replay.picks[position + 1 :]])
        if not past_conflicts:
            return replace(replay, marked=store.commit(merged.tree, replay.head, "A conflict\n"), stages=merged.stages)
        if merged.stages:
            merged = merge_pick(store, replay, pick, favour_theirs=True, renames=renames)
        replay = replace(replay, head=store.commit(merged.tree, replay.head, old.message, old.author))
    return replay


def resolved_as(store: Store, replay: Replay, tree: str) -> Replay:
    """Give the pick in conflict this tree as its result. The tree below it, which changes nothing, drops it."""
    assert replay.stopped_at
    return _settle(store, replay, replay.picks.index(replay.stopped_at), tree, PickOutcome.RESOLVED)


def merge_pick(
    store: Store,
    replay: Replay,
    pick: Pick,
    label: str | None = None,
    *,
    style: str = "merge",
    favour_theirs: bool = False,
    renames: Renames | None = None,
) -> Merged:
    """Merge a pick's commit onto the replay's head. By default the markers have its file's name, or its subject."""
    old = store.read_commit(pick.old)
    trees = store.tree_of(old.parent), store.tree_of(replay.head), old.tree
    if label is None:
        label = pick.file or old.subject
    return merge(store, *trees, label, style=style, favour_theirs=favour_theirs, renames=renames)


def _settle(store: Store, replay: Replay, position: int, tree: str, outcome: PickOutcome) -> Replay:
    picks = list(replay.picks)
    pick = picks[position]
    head = replay.head
    new = ""
    owner = next((index for index in reversed(range(position + 1)) if not picks[index].is_fixup), position)
    if tree == store.tree_of(head):
        if outcome is not PickOutcome.UPSTREAM:
            outcome = PickOutcome.SKIPPED
    elif owner == position:
        head = new = _commit_like(store, pick.old, tree, head)
    elif picks[owner].new:
        head = _commit_like(store, head, tree, store.read_commit(head).parent)
        picks[owner] = replace(picks[owner], new=head)
    else:  # the commit that it is a fixup of was dropped, and comes back with this change alone
        head = _commit_like(store, picks[owner].old, tree, head)
        picks[owner] = replace(picks[owner], new=head, outcome=PickOutcome.MERGED)
    picks[position] = Pick(pick.old, pick.file, pick.index, pick.is_fixup, outcome, new, origin=pick.origin)
    return replace(replay, head=head, picks=picks, marked="", stages=[], is_remembered=False)


def _commit_like(store: Store, model: str, tree: str, parent: str) -> str:
    commit = store.read_commit(model)
    return store.commit(tree, parent, commit.message, commit.author)


def _try(
    store: Store, replay: Replay, position: int, text: Commit | None, merged: Merged, renames: Renames
) -> tuple[Pick, Merged]:
    """Return a pick with its outcome, and the files that it gives. `text` is its patch, if it has one."""
    pick = replay.picks[position]
    old = store.read_commit(pick.old)
    base = store.tree_of(old.parent)
    ours = store.tree_of(replay.head)
    if replay.purpose.mixes_upstreams:
        comparison = compare(store, base, ours, old.tree, merged, text)
        later = _trees_built_on(store, old.tree, replay.picks[position + 1 :])
        if comparison.is_taken or (merged.stages and has_later_form(store, ours, old, later, renames)):
            if _is_upstreams_doing(store, replay, old):
                outcome = PickOutcome.UPSTREAM
            else:
                outcome = PickOutcome.SKIPPED
            return replace(pick, outcome=outcome), Merged(ours)
        pick = replace(pick, places=comparison.places)
        if pick.places and merged.tree == ours:  # so that going on keeps the patch, where its hunks still fit
            with suppress(PatchError):
                merged = Merged(patched(store, ours, pick.file, text or _as_text(store, old))[0], merged.stages)
    kinds = dict.fromkeys((place.path for place in pick.places), ConflictKind.LOOK_ALIKE)
    kinds |= _conflict_kinds(store, base, ours, old.tree, merged)
    if kinds:
        return replace(pick, outcome=PickOutcome.CONFLICT, conflicts=list(kinds), kinds=kinds), merged
    if text and offsets_giving(store, ours, merged.tree, pick.file, text) is not None:
        return replace(pick, outcome=PickOutcome.CLEAN), merged
    return replace(pick, outcome=PickOutcome.MERGED), merged


def _trees_built_on(store: Store, tree: str, picks: list[Pick]) -> Iterator[str]:
    """Yield the picks' trees while each was made from the one before. One from elsewhere is no later form."""
    for pick in picks:
        commit = store.read_commit(pick.old)
        if store.tree_of(commit.parent) != tree:
            return
        tree = commit.tree
        yield tree


def _as_text(store: Store, commit: StoredCommit) -> Commit:
    diff = stat_and_diff(store, store.tree_of(commit.parent), commit.tree)[1]
    return PatchFile(commit.id, diff).parse(1).commits[0]


def _is_upstreams_doing(store: Store, replay: Replay, commit: StoredCommit) -> bool:
    """Whether a commit with nothing left to do owes that to upstream, and not to the patches before it."""
    base = store.tree_of(commit.parent)
    bare = store.tree_of(replay.base)
    paths = store.changes(commit)
    is_by_hand = any(pick.outcome in (PickOutcome.RESOLVED, PickOutcome.CONFLICT) for pick in replay.picks)
    if replay.purpose.moves_pin and not is_by_hand:  # the patches before it do what they did
        return bool(paths)
    if all(store.leaf(bare, path) == store.leaf(store.tree_of(replay.head), path) for path in paths):
        return bool(paths)
    return compare(store, base, bare, commit.tree, merge(store, base, bare, commit.tree)).is_taken


def _conflict_kinds(store: Store, base: str, ours: str, theirs: str, merged: Merged) -> dict[str, ConflictKind]:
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
        if has_lines:
            return ConflictKind.BOTH_CHANGED
        return ConflictKind.BINARY
    if old and (upstream or patched):
        if upstream:
            return ConflictKind.DELETED_BY_PATCH
        return ConflictKind.DELETED_UPSTREAM
    if old:
        return ConflictKind.RENAMED_BY_BOTH
    if patched:
        if merged.sides(name)[1]:
            return ConflictKind.RENAMED_BY_PATCH
        return ConflictKind.RENAMED_BUT_DELETED
    return ConflictKind.RENAMED_UPSTREAM
