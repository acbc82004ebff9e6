"""Open a patch that does not apply as a conflict."""

from dataclasses import replace

from patchq.config import Project
from patchq.errors import PatchError
from patchq.reporter import Reporter
from patchq.series.folder import read_series, select
from patchq.stack.operations.finish_replay import conclude
from patchq.stack.operations.series_report import SeriesReport
from patchq.stack.replay.conflict import refuse_conflict
from patchq.stack.replay.forced import force_series
from patchq.stack.replay.model import ConflictKind, PickOutcome, Purpose, Replay
from patchq.stack.replay.replay import advance, merge_pick
from patchq.stack.store.apply_series import base_commit
from patchq.stack.store.record import pin_of
from patchq.stack.transaction.transaction import transaction
from patchq.treepath import show


def edit_broken(project: Project, reference: str, error: PatchError, reporter: Reporter) -> SeriesReport:
    """Open the patch as a conflict. `error` is why the series does not apply, and is raised if it is about another."""
    with transaction(project, reporter) as change:
        refuse_conflict(change.worktree)
        store, files = change.store, read_series(change.project)
        if (file := select(files, reference)).file != error.file:
            raise error
        before = change.compute(files[: files.index(file)])
        change.refuse_losses(before.head)
        series, picks = force_series(store, pin_of(change.project), before.base_tree, files)
        base, upstream = base_commit(store, before.base_tree), change.project.config.upstream
        own = [pick for pick in picks if pick.file == file.file][-1]
        position = picks.index(own)
        replay = Replay(Purpose.EDIT, upstream, series, change.position(otherwise=before), base, base, picks[:position])
        replay = advance(store, replay, files)
        if replay.stopped_at:
            return conclude(change, replace(replay, picks=replay.picks + picks[position:]), files, [before.head])

        stopped = advance(store, replace(replay, picks=[*replay.picks, own]), files)
        if not stopped.stopped_at:  # it merges, but with stale context that is a guess, which the user should see
            merged = merge_pick(store, replay, own).tree
            paths = [show(path) for path in store.changes(store.read_commit(own.old))]
            kinds = dict.fromkeys(paths, ConflictKind.STALE)
            waiting = replace(own, outcome=PickOutcome.CONFLICT, conflicts=paths, kinds=kinds)
            marked = store.commit(merged, replay.head, "A conflict\n")
            stopped = replace(replay, picks=[*replay.picks, waiting], marked=marked)
        return conclude(change, replace(stopped, picks=stopped.picks + picks[position + 1 :]), files, [before.head])
