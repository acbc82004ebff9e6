"""Move pin and series to another upstream, and go on from a conflict or back."""

import os
from contextlib import suppress
from dataclasses import replace

from patchq.config import Project
from patchq.config.pin import Upstream
from patchq.errors import ConflictError, UsageError, WouldLoseWorkError, listing
from patchq.overlays import read_overlays
from patchq.reporter import Reporter
from patchq.series.folder import PatchFile, read_series
from patchq.stack.operations.finish_replay import conclude
from patchq.stack.operations.series_report import SeriesReport
from patchq.stack.operations.undo import take_back_half, undo_last
from patchq.stack.replay.conflict import conflict_error, read_conflict, refuse_conflict, revival
from patchq.stack.replay.model import Pick, PickOutcome, Purpose, Replay
from patchq.stack.replay.remembered import remember
from patchq.stack.replay.replay import advance, begin_rebase, resolved_as
from patchq.stack.replay.resolution import resolved_tree
from patchq.stack.store.base_tree import import_upstream
from patchq.stack.transaction.step import Step
from patchq.stack.transaction.transaction import Transaction, transaction
from patchq.stack.writeback.other_pins import moved_files, without_branch
from patchq.treepath import show
from patchq.upstream.resolve import new_pin


def rebase(project: Project, revision: str, archive: str, subdir: str | None, reporter: Reporter) -> SeriesReport:
    with transaction(project, reporter) as change:
        refuse_conflict(change.worktree)
        files = read_series(change.project)
        series = change.compute(files)
        change.refuse_losses(series.head)
        upstream = without_branch(change.project, new_pin(change.project, revision, archive, subdir, reporter))
        moved_files(change.project, upstream)  # so that a place which cannot take it is known before any conflict
        _warn_of_hidden_changes(change, upstream)
        replay = begin_rebase(change.store, series, upstream, change.base_tree(upstream))
        replay = replace(replay, start=change.position(otherwise=series))
        return conclude(change, advance(change.store, replay, files), files, [series.head])


def _warn_of_hidden_changes(change: Transaction, upstream: Upstream) -> None:
    """Name each file that upstream has changed and that an overlay replaces."""
    if not (overlays := read_overlays(change.project)):
        return
    sides = (change.project, change.project.at(upstream))
    old, new = (import_upstream(side, change.store, change.reporter) for side in sides)
    for path, file in overlays.items():
        if change.store.entry(old, path) != change.store.entry(new, path):
            change.reporter.warn(f"upstream has changed {show(path)}, which {file.source} replaces")


def go_on(project: Project, reporter: Reporter, *, skip: bool) -> SeriesReport:
    with transaction(project, reporter) as change:
        if _has_just_ended(change):
            return SeriesReport(None, change.project.config.upstream)
        replay = _waiting(change)
        if skip and change.finished:  # this may be another conflict than the one that the user saw
            raise conflict_error(change.worktree, replay)
        return resume(change, replay, skip=skip)


def resume(change: Transaction, replay: Replay, *, skip: bool = False) -> SeriesReport:
    store, pick, files = change.store, replay.stopped_at, _unchanged_files(change, replay)
    assert pick
    known = [replay.start.files, replay.marked]
    if skip:
        replay = resolved_as(store, replay, store.tree_of(replay.head))
    else:
        tree = resolved_tree(change.worktree, change.survey, store, replay, pick)
        staged = _staged(change)
        _keep_resolution(change, replay, pick, tree, staged)
        known += [staged, store.commit(tree, change.survey.head, "A resolution\n")]
        for path in pick.deleted_upstream:
            if store.leaf(tree, os.fsencode(path)):
                change.reporter.warn(f"this resolution {revival(replay, path)}")
        replay = resolved_as(store, replay, tree)
    # Whatever the user had made of a conflict that is skipped is saved.
    return conclude(change, advance(store, replay, files), files, known, force=skip)


def _staged(change: Transaction) -> str:
    """Return a commit of the index, on top of HEAD."""
    store, survey = change.store, change.survey
    return store.commit(store.edit(store.tree_of(survey.head), survey.staged), survey.head, "Staged changes\n")


def _keep_resolution(change: Transaction, replay: Replay, pick: Pick, tree: str, staged: str) -> None:
    """Remember the resolution. Commits that were made on the way become part of the patch, so say where they stay."""
    ref = remember(change.store, replay, pick, tree, staged)
    if commits := change.store.chain(replay.head, change.survey.head):
        subjects = listing(f"  {commit.id[:10]} {commit.subject}" for commit in commits)
        change.reporter.warn(
            f"these commits are folded into the resolved patch. Their messages are kept in {ref}:\n{subjects}"
        )


def abort(project: Project, reporter: Reporter) -> SeriesReport:
    """Put the work tree back, and save any resolutions. The pin and the patch files have not changed yet."""
    with transaction(project, reporter) as change:
        if change.finished == "rebase --abort":
            take_back_half(change)
            return SeriesReport(None, change.project.config.upstream)
        replay = _waiting(change)
        assert replay.stopped_at
        with suppress(ConflictError):  # it is not resolved
            tree = resolved_tree(change.worktree, change.survey, change.store, replay, replay.stopped_at)
            if tree != change.store.tree_of(replay.marked):
                remember(change.store, replay, replay.stopped_at, tree, _staged(change))
        known = [replay.start.files]
        if any(pick.outcome == PickOutcome.RESOLVED for pick in replay.picks):
            known.append(change.store.commit(change.store.tree_of(replay.marked), "", "A conflict\n"))
        else:
            known.append(replay.marked)
        change.commit(Step("rebase --abort", None, replay.start, known=known, is_undoable=False), force=True)
        if replay.purpose is Purpose.RESOLVE:  # which had taken the markers out of the patch files
            undo_last(change)
        return SeriesReport(replay.purpose, change.project.config.upstream)


def _has_just_ended(change: Transaction) -> bool:
    """Whether this command had been cut off, and finishing it has left no conflict."""
    return bool(change.finished) and not change.worktree.conflict_path.exists()


def _waiting(change: Transaction) -> Replay:
    if not change.has_worktree or (replay := read_conflict(change.worktree)) is None:
        editing = change.record and change.record.editing
        hint = (
            f"`patchq export` ends the edit of {editing}." if editing else "`patchq status` shows where things stand."
        )
        raise UsageError("no conflict is waiting", hint=hint)
    return replay


def _unchanged_files(change: Transaction, replay: Replay) -> list[PatchFile]:
    files = read_series(change.project)
    if not replay.series.is_of(change.project, files):
        raise WouldLoseWorkError(
            f"the pin or the patch files have changed since `patchq {replay.command}` began",
            hint="Put them back, or run `patchq rebase --abort` and begin again.",
        )
    return files
