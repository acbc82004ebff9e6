"""Keep each resolution under a ref, and offer it when the same conflict comes again.

Such a ref is a commit of the resolved files. Its parent has the files with their markers, and below that is all that
the user staged or committed while resolving.
"""

import os
import re
from dataclasses import replace

from patchq.files import digest_of
from patchq.series.model import SUBMODULE
from patchq.stack.replay.model import Pick, Replay
from patchq.stack.replay.replay import merge_pick
from patchq.stack.store.merge import Merged, merge
from patchq.stack.store.objects import Store
from patchq.stack.worktree.worktree import RESOLUTIONS

_MARKED = re.compile(rb"^<{7,} .*?^>{7,} ", re.MULTILINE | re.DOTALL)


def remember(store: Store, replay: Replay, pick: Pick, resolved: str, work: str) -> str:
    """Keep the tree `resolved` as the pick's resolution, on top of the commit `work`, and return the ref."""
    marked = merge_pick(store, replay, pick, label="")
    commit = store.commit(
        resolved, store.commit(marked.tree, work, "A conflict\n"), f"A resolution of {pick.file or pick.old}\n"
    )
    folder = _folder(store, replay, pick, marked)
    earlier = _refs_in(store, folder)
    if earlier and store.ref(earlier[-1]) == commit:
        return earlier[-1]
    number = 1
    if earlier:
        number += int(earlier[-1].rpartition("/")[2])
    ref = f"{folder}/{number}"
    store.repository.references.create(ref, commit)
    return ref


def with_remembered(store: Store, replay: Replay, pick: Pick) -> Replay | None:
    """Return the stopped replay with the last resolution of the same conflict, if there is one that still fits."""
    marked = merge_pick(store, replay, pick, label="")
    earlier = _refs_in(store, _folder(store, replay, pick, marked))
    if not earlier:
        return None
    resolution = store.read_commit(store.ref(earlier[-1]))
    merged = merge(store, store.tree_of(resolution.parent), marked.tree, resolution.tree)
    if merged.stages:
        return None
    return replace(replay, marked=store.commit(merged.tree, replay.head, "A conflict\n"), is_remembered=True)


def _folder(store: Store, replay: Replay, pick: Pick, marked: Merged) -> str:
    """Return the refs' folder for a conflict, which is known by its marked lines, or else by its files' versions."""
    old = store.read_commit(pick.old)
    versions = store.tree_of(old.parent), store.tree_of(replay.head), old.tree
    parts = {}
    for name in {*pick.conflicts, *marked.conflicts}:
        path = os.fsencode(name)
        entry = store.leaf(marked.tree, path)
        blocks = []
        if entry and entry[0] != SUBMODULE:
            blocks = _MARKED.findall(store.data(entry[1]))
        parts[name] = [block.hex() for block in blocks] or [str(store.leaf(tree, path)) for tree in versions]
    return f"{RESOLUTIONS}/{digest_of(parts)[:12]}"


def _refs_in(store: Store, folder: str) -> list[str]:
    """Return the folder's refs, oldest first."""
    names = [name for name in store.repository.references if re.fullmatch(rf"{folder}/\d+", name)]
    return sorted(names, key=lambda name: (len(name), name))
