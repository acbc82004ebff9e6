"""All the files of the project that a finished replay changes. Nothing is written."""

import os
from dataclasses import replace

from patchq.config import Project
from patchq.series.folder import PatchFile
from patchq.stack.replay.model import Purpose, Replay
from patchq.stack.store.objects import Store
from patchq.stack.writeback.other_pins import moved_files
from patchq.stack.writeback.overlay_edits import overlays_after
from patchq.stack.writeback.patch_folder import FolderChange, FolderPlan, named, plan
from patchq.stack.writeback.patch_text import Wishes, render


def plan_series(project: Project, store: Store, replay: Replay, files: list[PatchFile]) -> FolderPlan:
    old = project.config.upstream
    moves_pin = replace(replay.upstream, rev=old.rev) != old
    known = set(replay.series.offsets) if moves_pin or replay.purpose is Purpose.RESOLVE else None
    wishes = Wishes(replay.series.levels, project.config.queue.strip, known, replay.refreshed)
    rendered = render(store, replay.picks, files, wishes)
    new = plan(project, files, named(project, files, rendered), replay.upstream if replay.upstream != old else None)
    overlaid = overlays_after(project, store, replay)[1]
    changes = [
        FolderChange(
            "removed" if not file else "changed" if os.path.lexists(path) else "new",
            os.path.relpath(path, project.patches),
        )
        for path, file in overlaid.items()
    ]
    other_pins = moved_files(project, replay.upstream) if replay.purpose.moves_pin else {}
    return replace(new, contents=new.contents | overlaid | other_pins, changes=new.changes + changes)
