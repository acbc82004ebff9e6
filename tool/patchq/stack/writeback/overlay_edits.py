"""Take the work tree's changes to overlays' files out of its commits, and write them to those files."""

import os
from dataclasses import replace

from patchq.config import Project
from patchq.errors import PatchqError
from patchq.overlays import OverlayFile, is_left_out, read_overlays, source_of
from patchq.reporter import Reporter
from patchq.stack.replay.model import Pick, Replay
from patchq.stack.store.apply_series import base_commit
from patchq.stack.store.base_tree import import_upstream
from patchq.stack.store.entry import Entry
from patchq.stack.store.objects import Store
from patchq.stack.writeback.project_file import Contents, project_file
from patchq.treepath import parents, show


def with_overlay_edits_apart(project: Project, store: Store, replay: Replay, last: str, reporter: Reporter) -> Replay:
    """Return the replay with those changes in its base. `last` is the tree of the work tree's last commit."""
    files = read_overlays(project)
    if not files:
        return replay
    base = replay.series.base_tree
    series = replay.series.tree

    def is_overlays(path: bytes) -> bool:
        """Whether a file is an overlay's. A new one is if the nearest folder above it has only such files."""
        if path in files or store.entry(base, path) or store.entry(series, path):
            return path in files
        folder = next((parent for parent in reversed(parents(path)) if store.is_folder(base, parent)), None)
        entry = folder and store.entry(base, folder)
        if not (folder and entry):
            return False
        if not all(other in files for other in store.differences("", entry[1], folder + b"/")):
            return False
        source = source_of(project, path)
        return source is not None and not is_left_out(project, source)

    edits = {path: store.leaf(last, path) for path in store.differences(base, last) if is_overlays(path)}
    if not all(edits.values()):
        _check_deletions(project, store, files, edits, reporter)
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


def _check_deletions(
    project: Project, store: Store, files: dict[bytes, OverlayFile], edits: dict[bytes, Entry], reporter: Reporter
) -> None:
    """Raise if a new clone would not give the committed tree, once the deleted files have left their overlays."""
    upstream = import_upstream(project, store, reporter)
    deleted = [path for path, entry in edits.items() if entry is None]
    for path in deleted:
        if store.entry(upstream, path):
            raise PatchqError(
                f"a commit deletes {show(path)}, but without {files[path].source} upstream's file would be back",
                hint="Nothing has changed. Take the deletion out of the commit, and export. Then remove the overlay's\n"
                "file, run `patchq apply`, and delete upstream's file in a commit.",
            )
    left = [file.source for path, file in files.items() if path not in deleted]
    left += filter(None, (source_of(project, path) for path in edits if path not in files))
    for overlay in project.config.upstream.overlays:
        folder = project.path(overlay.folder)
        loses_files = any(folder in files[path].source.parents for path in deleted)
        if loses_files and not any(folder in source.parents for source in left):
            raise PatchqError(
                f"a commit deletes all files of the overlay `{overlay.folder}`, and git keeps no empty folder",
                hint="Nothing has changed. Take the deletion out of the commit, and export. Then remove the overlay\n"
                "from patchq.toml.",
            )


def overlays_after(project: Project, store: Store, replay: Replay) -> tuple[dict[bytes, OverlayFile], Contents]:
    """Return the overlays' files as they will be, and the change that makes them so."""
    files = read_overlays(project)
    contents: Contents = {}
    for path in map(os.fsencode, replay.overlaid):
        source = source_of(project, path)
        if path in files:
            source = files[path].source
        assert source
        entry = store.leaf(store.tree_of(replay.base), path)
        if entry:
            files[path] = OverlayFile(source, entry[0], store.data(entry[1]))
            contents[source] = project_file(entry[0], files[path].data)
        else:
            del files[path]
            contents[source] = None
    return files, contents
