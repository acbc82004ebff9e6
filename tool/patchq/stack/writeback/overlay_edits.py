"""Take the work tree's changes to overlays' files out of its commits, and write them to those files."""

import os
import stat
from dataclasses import replace

from patchq.config import Project
from patchq.overlays import OverlayFile, read_overlays, source_of
from patchq.stack.replay.model import Pick, Replay
from patchq.stack.store.apply_series import base_commit
from patchq.stack.store.objects import Store
from patchq.stack.writeback.project_file import Contents, ProjectFile, new_file
from patchq.treepath import parents


def with_overlay_edits_apart(project: Project, store: Store, replay: Replay, last: str) -> Replay:
    """Return the replay with those changes in its base. `last` is the tree of the work tree's last commit."""
    if not (files := read_overlays(project)):
        return replay
    base, series = replay.series.base_tree, replay.series.tree

    def is_overlays(path: bytes) -> bool:
        """Whether a file is an overlay's. A new one is if the nearest folder above it has only such files."""
        if path in files or store.entry(base, path) or store.entry(series, path):
            return path in files
        folder = next((parent for parent in reversed(parents(path)) if store.is_folder(base, parent)), None)
        if folder is None or (entry := store.entry(base, folder)) is None:
            return False
        return all(other in files for other in store.differences("", entry[1], folder + b"/"))

    edits = {path: store.leaf(last, path) for path in store.differences(base, last) if is_overlays(path)}
    edits = {path: entry for path, entry in edits.items() if path in files or source_of(project, path)}
    kept = {path: store.leaf(base, path) for path in files} | edits
    new_base = store.edit(base, edits)

    def without_edits(pick: Pick) -> Pick:
        old = store.read_commit(pick.old)
        parent = store.commit(store.edit(store.tree_of(old.parent), kept), "", "Before\n")
        return replace(pick, old=store.commit(store.edit(old.tree, kept), parent, old.message, old.author))

    if not any(kept.keys() & store.changes(store.read_commit(pick.old)).keys() for pick in replay.picks):
        return replay
    start = base_commit(store, new_base)
    return replace(
        replay,
        series=replace(replay.series, base_tree=new_base),
        base=start,
        head=start,
        picks=[without_edits(pick) for pick in replay.picks],
        overlaid=[os.fsdecode(path) for path in edits],
    )


def overlays_after(project: Project, store: Store, replay: Replay) -> tuple[dict[bytes, OverlayFile], Contents]:
    """Return the overlays' files as they will be, and the change that makes them so."""
    files = read_overlays(project)
    contents: Contents = {}
    for path in map(os.fsencode, replay.overlaid):
        source = files[path].source if path in files else source_of(project, path)
        assert source
        if entry := store.leaf(store.tree_of(replay.base), path):
            files[path] = OverlayFile(source, entry[0], store.data(entry[1]))
            contents[source] = project_file(entry[0], files[path].data)
        else:
            del files[path]
            contents[source] = None
    return files, contents


def project_file(mode: int, data: bytes) -> ProjectFile:
    """Return a file of a tree as a checkout would write it."""
    if stat.S_ISLNK(mode):
        return ProjectFile(data, stat.S_IFLNK | 0o777)
    plain = new_file(data)
    return replace(plain, mode=plain.mode | (plain.mode & 0o444) >> 2) if mode & stat.S_IXUSR else plain
