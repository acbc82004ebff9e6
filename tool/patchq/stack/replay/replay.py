"""Carry commits over to another base, one at a time. Only objects are written."""

from contextlib import suppress
from dataclasses import replace

from patchq.errors import PatchError
from patchq.series.folder import PatchFile
from patchq.series.model import Commit
from patchq.stack.replay.already_upstream import compare, has_later_form
from patchq.stack.replay.conflict_kinds import conflict_kinds
from patchq.stack.replay.model import ConflictKind, Pick, PickOutcome, Replay
from patchq.stack.store.apply_series import base_commit, offsets_giving, patched
from patchq.stack.store.merge import Merged, merge
from patchq.stack.store.objects import Store, StoredCommit
from patchq.stack.store.record import Record


def picks_of(store: Store, series: Record) -> list[Pick]:
    """Return every commit of an applied series."""
    picks, below = [], base_commit(store, series.base_tree)
    for patch in series.patches:
        picks += [Pick(commit.id, patch.file, index) for index, commit in enumerate(store.chain(below, patch.commit))]
        below = patch.commit
    return picks


def settle(store: Store, replay: Replay, pick: Pick, tree: str, outcome: PickOutcome) -> Replay:
    """Give the pick this tree as its result. If that changes nothing, it is dropped."""
    picks, head = list(replay.picks), replay.head
    position = picks.index(pick)
    last = next((i for i in reversed(range(position)) if not picks[i].is_fixup), None)
    new = ""
    if tree == store.tree_of(head):
        outcome = outcome if outcome is PickOutcome.UPSTREAM else PickOutcome.SKIPPED
    elif pick.is_fixup and last is not None and picks[last].new:
        top = store.read_commit(head)
        head = store.commit(tree, top.parent, top.message, top.author)
        picks[last] = replace(picks[last], new=head)
    else:
        old = store.read_commit(pick.old)
        head = new = store.commit(tree, head, old.message, old.author)
    picks[position] = replace(pick, outcome=outcome, new=new, conflicts=[], kinds={}, places=[])
    return replace(replay, head=head, picks=picks, marked="", stages=[], is_remembered=False)


def advance(store: Store, replay: Replay, files: list[PatchFile], *, past_conflicts: bool = False) -> Replay:
    """Replay up to the first conflict, or the end. With `past_conflicts`, each goes the patch's way."""
    by_name, levels = {file.file: file for file in files}, replay.series.levels
    for position, pick in enumerate(replay.picks):
        if pick.outcome != PickOutcome.WAITING:
            continue
        text = None
        if pick.file and _has_moved(store, replay, pick):
            text = by_name[pick.file].parse(levels[pick.file]).commits[pick.index]
        tried, merged = _try(store, replay, position, text)
        if tried.outcome != PickOutcome.CONFLICT:
            replay = settle(store, replay, pick, merged.tree, PickOutcome(tried.outcome))
            continue
        replay = replace(replay, picks=[*replay.picks[:position], tried, *replay.picks[position + 1 :]])
        if not past_conflicts:
            return replace(replay, marked=store.commit(merged.tree, replay.head, "A conflict\n"), stages=merged.stages)
        stand_in = merge_pick(store, replay, pick, favour_theirs=True) if merged.stages else merged
        old = store.read_commit(pick.old)
        replay = replace(replay, head=store.commit(stand_in.tree, replay.head, old.message, old.author))
    return replay


def merge_pick(
    store: Store, replay: Replay, pick: Pick, label: str = "", *, style: str = "merge", favour_theirs: bool = False
) -> Merged:
    """Merge a pick's commit onto the replay's head."""
    old, ours = store.read_commit(pick.old), store.tree_of(replay.head)
    return merge(store, store.tree_of(old.parent), ours, old.tree, label, style=style, favour_theirs=favour_theirs)


def _has_moved(store: Store, replay: Replay, pick: Pick) -> bool:
    return store.tree_of(store.read_commit(pick.old).parent) != store.tree_of(replay.head)


def _try(store: Store, replay: Replay, position: int, text: Commit | None) -> tuple[Pick, Merged]:
    """Return a pick with its outcome, and the files that it gives. `text` is its patch, if its base has changed."""
    pick = replay.picks[position]
    old, ours = store.read_commit(pick.old), store.tree_of(replay.head)
    base = store.tree_of(old.parent)
    merged = merge_pick(store, replay, pick, pick.file or old.subject)
    if text and replay.base != base_commit(store, replay.series.base_tree):
        comparison = compare(store, base, ours, old.tree, merged)
        later = [other.old for other in replay.picks[position + 1 :]] if merged.stages else []
        if comparison.is_taken or has_later_form(store, ours, old, later):
            outcome = PickOutcome.UPSTREAM if _is_upstreams_doing(store, replay, old) else PickOutcome.SKIPPED
            return replace(pick, outcome=outcome), Merged(ours)
        pick = replace(pick, places=comparison.places)
        if pick.places and merged.tree == ours:  # so that going on keeps the patch, where its hunks still fit
            with suppress(PatchError):
                merged = Merged(patched(store, ours, pick.file, text)[0], merged.stages)
    kinds = dict.fromkeys((place.path for place in pick.places), ConflictKind.LOOK_ALIKE)
    kinds |= conflict_kinds(store, base, ours, old.tree, merged)
    if kinds:
        return replace(pick, outcome=PickOutcome.CONFLICT, conflicts=list(kinds), kinds=kinds), merged
    is_clean = offsets_giving(store, ours, merged.tree, pick.file, text) is not None if text else base == ours
    return replace(pick, outcome=PickOutcome.CLEAN if is_clean else PickOutcome.MERGED), merged


def _is_upstreams_doing(store: Store, replay: Replay, commit: StoredCommit) -> bool:
    """Whether a commit with nothing left to do owes that to upstream, and not to an earlier resolution."""
    base, bare, paths = store.tree_of(commit.parent), store.tree_of(replay.base), store.changes(commit)
    is_by_hand = any(pick.outcome in (PickOutcome.RESOLVED, PickOutcome.CONFLICT) for pick in replay.picks)
    if not is_by_hand or all(store.leaf(bare, path) == store.leaf(store.tree_of(replay.head), path) for path in paths):
        return bool(paths)
    return compare(store, base, bare, commit.tree, merge(store, base, bare, commit.tree)).is_taken
