"""Move pin and series to another upstream, and go on from a conflict or back."""

import os
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from patchq.config import Project
from patchq.config.pin import Upstream
from patchq.errors import ConflictError, UsageError, WouldLoseWorkError, listing
from patchq.overlays import read_overlays
from patchq.reporter import Reporter
from patchq.series.folder import PatchFile, read_series
from patchq.stack.operations.finish_replay import SeriesReport, carried, conclude
from patchq.stack.operations.undo import undo_last
from patchq.stack.replay.conflict import conflict_error, read_conflict, refuse_conflict
from patchq.stack.replay.model import Pick, PickOutcome, Position, Replay
from patchq.stack.replay.remembered import remember
from patchq.stack.replay.replay import advance, picks_of, settle
from patchq.stack.replay.resolution import resolved_tree
from patchq.stack.store.apply_series import base_commit, commit_series
from patchq.stack.store.base_tree import import_base, import_upstream
from patchq.stack.store.objects import Store
from patchq.stack.store.record import Record, pin_of
from patchq.stack.transaction.step import Step
from patchq.stack.transaction.transaction import Transaction, transaction
from patchq.stack.worktree.worktree import make_git_dir
from patchq.stack.writeback.merged_folder import mark_resolved
from patchq.stack.writeback.other_pins import moved_files
from patchq.treepath import show
from patchq.upstream.resolve import Wanted, resolve_pin


def new_pin(project: Project, revision: str, archive: str, subdir: str | None, reporter: Reporter) -> Upstream:
    old = project.config.upstream
    subdir = next((archive.subdir for archive in old.archives), "") if subdir is None else subdir
    new = resolve_pin(project.root, Wanted(old.git, revision, archive, subdir), reporter)
    if new.tree == old.tree or (new.commit and new.commit == old.commit):  # its archives are still good
        new = replace(new, archives=new.archives + [a for a in old.archives if a not in new.archives])
        new = replace(new, rev=new.rev or old.rev)
    return replace(old, commit=new.commit, tree=new.tree, archives=new.archives, rev=new.rev)


def rebase(project: Project, revision: str, archive: str, subdir: str | None, reporter: Reporter) -> SeriesReport:
    with transaction(project, reporter) as change:
        refuse_conflict(change.worktree)
        files = read_series(change.project)
        series = change.compute(files)
        change.refuse_losses(series.head)
        upstream = new_pin(change.project, revision, archive, subdir, reporter)
        moved_files(change.project, upstream)  # so that a place which cannot take it is known before any conflict
        _warn_of_hidden_changes(change, upstream)
        replay = _begin(change.store, upstream, change.base_tree(upstream), series, change.position(otherwise=series))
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


def dry_run(project: Project, upstream: Upstream, reporter: Reporter) -> SeriesReport:
    """Try a rebase in a temporary repository, so that it needs no work tree and changes nothing."""
    files = read_series(project)
    with tempfile.TemporaryDirectory() as folder:
        make_git_dir(git_dir := Path(folder, "git"))
        store = Store(git_dir)
        old_tree, new_tree = (import_base(side, store, reporter) for side in (project, project.at(upstream)))
        series = commit_series(store, pin_of(project), old_tree, files)
        replay = _begin(store, upstream, new_tree, series, Position.at(base_commit(store, old_tree), series))
        patches = carried(store, advance(store, replay, files, past_conflicts=True).picks)
    conflicts = sum(patch.outcome is PickOutcome.CONFLICT for patch in patches)
    hint = "Nothing has changed. Without `--dry-run`, the rebase stops at each for you to resolve it."
    error = ConflictError(f"{conflicts} of {len(patches)} patches would conflict", hint=hint) if conflicts else None
    return SeriesReport("rebase", upstream, patches, error=error)


def _begin(store: Store, upstream: Upstream, base_tree: str, series: Record, start: Position) -> Replay:
    base = base_commit(store, base_tree)
    return Replay("rebase", upstream, series, start, base, base, picks_of(store, series))


def go_on(project: Project, reporter: Reporter, *, skip: bool) -> SeriesReport:
    with transaction(project, reporter) as change:
        replay = _waiting(change)
        if skip and change.finished:  # this may be another conflict than the one that the user saw
            raise conflict_error(change.worktree, replay)
        return resume(change, replay, skip=skip)


def resume(change: Transaction, replay: Replay, *, skip: bool = False) -> SeriesReport:
    store, pick, files = change.store, replay.stopped_at, _unchanged_files(change, replay)
    assert pick
    known = [replay.start.files, replay.marked]
    if skip:
        replay = settle(store, replay, pick, store.tree_of(replay.head), PickOutcome.SKIPPED)
    else:
        tree = resolved_tree(change.worktree, change.survey, store, replay, pick)
        staged = _staged(change)
        _keep_resolution(change, replay, pick, tree, staged)
        known += [staged, store.commit(tree, change.survey.head, "A resolution\n")]
        for path in pick.deleted_upstream:
            if store.leaf(tree, os.fsencode(path)):
                change.reporter.warn(f"this resolution brings back {path}, which upstream deleted")
        replay = settle(store, replay, pick, tree, PickOutcome.RESOLVED)
    # Whatever the user had made of a conflict that is skipped is saved.
    report = conclude(change, advance(store, replay, files), files, known, force=skip)
    if replay.command == "resolve" and not report.error:
        mark_resolved(change.project)
    return report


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
        if replay.command == "resolve":  # which had taken the markers out of the patch files
            undo_last(change)
        return SeriesReport(replay.command, change.project.config.upstream)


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
