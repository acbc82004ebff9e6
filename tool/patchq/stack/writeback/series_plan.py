"""All the files of the project that a finished replay changes. Nothing is written."""

import os
from dataclasses import replace

from patchq.config import Project
from patchq.series.folder import PatchFile
from patchq.series.metadata import with_dependencies
from patchq.stack.replay.model import Purpose, Replay
from patchq.stack.store.objects import Store
from patchq.stack.writeback.other_pins import moved_files
from patchq.stack.writeback.overlay_edits import overlays_after
from patchq.stack.writeback.patch_folder import FolderChange, FolderPlan, follow, named, plan
from patchq.stack.writeback.patch_text import Rendered, Wishes, render


def plan_series(project: Project, store: Store, replay: Replay, files: list[PatchFile]) -> FolderPlan:
    old = project.config.upstream
    moves_pin = replace(replay.upstream, rev=old.rev) != old
    known = None
    if moves_pin or replay.purpose is Purpose.RESOLVE:
        known = set(replay.series.offsets)
    wishes = Wishes(replay.series.levels, project.config.queue.strip, known, replay.refreshed)
    rendered = render(store, replay.picks, files, wishes)
    series = named(project, files, rendered)
    if replay.purpose.moves_pin:
        series = _following_dependencies(files, series)
    new = plan(project, files, series, replay.upstream if replay.upstream != old else None)
    overlaid = overlays_after(project, store, replay)[1]
    changes = []
    for path, file in overlaid.items():
        if not file:
            kind = "removed"
        elif os.path.lexists(path):
            kind = "changed"
        else:
            kind = "new"
        changes.append(FolderChange(kind, os.path.relpath(path, project.patches)))
    other_pins = {}
    if replay.purpose.moves_pin:
        other_pins = moved_files(project, replay.upstream)
    return replace(new, contents=new.contents | overlaid | other_pins, changes=new.changes + changes)


def _following_dependencies(old: list[PatchFile], series: list[Rendered]) -> list[Rendered]:
    """Return the patches with each `Depends-On:` still meaning the same ones, less those that are dropped."""
    files = [item.new for item in series]
    renames = {item.old.file: item.new for item in series if item.old}

    def rename(reference: str) -> str | None:
        return follow(reference, old, files, renames)

    return [replace(item, new=replace(item.new, data=with_dependencies(item.new.data, rename))) for item in series]
